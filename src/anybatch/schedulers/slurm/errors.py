"""What a failed Slurm command means."""

import re
import signal

from anybatch.schedulers.base import LimitReached, Rejected, SchedulerError, Unavailable, Unexplained
from anybatch.schedulers.commands import NOT_FOUND, Reply

PASSING = re.compile(
    r"timed out|Unable to contact slurm|connect(ion)? (failure|refused|reset)|Zero Bytes were transmitted"
    r"|Transport endpoint|Communication \w+ failure|Message (send|receive) failure|Unexpected (missing socket|message)"
    r"|Broken pipe|No route to host|standby mode|Protocol authentication error|Munge (en|de)code failed"
    r"|Invalid authentication credential|I/O error writing script|System submissions disabled|rate limit"
    r"|Problem talking to (the )?database|temporarily|try again|Can't find an address",
    re.IGNORECASE,
)
# https://slurm.schedmd.com/resource_limits.html
TOO_MANY_JOBS = re.compile(r"(Max|Grp)SubmitJob|temporarily unable to accept job|job queue full|MaxJobCount")
POLICY = "Job violates accounting/QOS policy"
NAMED_POLICY = re.compile(r"error: (QOS|Assoc|Max)\w+\s*$", re.MULTILINE)
# For a request that Slurm took earlier in the run, these mean maintenance rather than a mistake.
CLOSED = re.compile(
    r"Required partition not available|Required node not available|can't be reached now"
    r"|configuration source|Unable to process configuration file"
)
REFUSED_FOR_GOOD = re.compile(r".*(Invalid (qos|account|partition)|not permitted|permission denied).*", re.I)


def submit_error(reply: Reply, *, is_array: bool, accepted_before: bool) -> SchedulerError:
    """`accepted_before` says that Slurm has taken this very request earlier."""
    text = reply.text or f"sbatch ended with status {reply.code} and said nothing"
    # A site's notices may hold any words, so go by sbatch's own last line where there is one.
    last_line = text.rpartition("Batch job submission failed:")[2]
    if reply.code is None or reply.code <= 0 or 128 < reply.code <= 128 + signal.NSIG:
        return Unavailable(text)
    if not reply.text:
        return Unexplained(text)
    if "cli_filter" in text:
        return Rejected(text)
    reason_is_above = POLICY in last_line or "temporarily unavailable" in last_line
    if TOO_MANY_JOBS.search(text if reason_is_above else last_line):
        return LimitReached(text)
    if PASSING.search(last_line):
        return Unavailable(text)
    if accepted_before and (reply.code == NOT_FOUND or CLOSED.search(last_line)):
        return Unavailable(text)
    if is_array and "Invalid job array specification" in last_line:
        return LimitReached(text)
    if POLICY in last_line and not NAMED_POLICY.search(text) and (is_array or accepted_before):
        return LimitReached(text)
    return Rejected(text)


def cancel_failed(reply: Reply) -> bool:
    """scancel complains about jobs that have ended, and can exit 0 without having reached the controller."""
    if reply.code is None or PASSING.search(reply.stderr):
        return True
    ended = re.compile(r"Invalid job id|already (completing or completed|finished)", re.IGNORECASE)
    errors = [line for line in reply.stderr.splitlines() if "error" in line]
    return reply.code != 0 and not (errors and all(map(ended.search, errors)))
