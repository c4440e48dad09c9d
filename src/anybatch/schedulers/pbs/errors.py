"""What the complaints of qsub, qstat and qdel mean."""

import re

from anybatch.schedulers.base import LimitReached, Rejected, SchedulerError, Unavailable, Unexplained
from anybatch.schedulers.commands import Reply
from anybatch.schedulers.pbs.ids import ID

NO_CONNECTION = re.compile(r"(cannot|can not|couldn't|could not|unable to) (connect|communicate)", re.IGNORECASE)
PASSING = re.compile(
    rf"{NO_CONNECTION.pattern}|connection (refused|reset|closed)|\btimed? ?out\b|communication (failure|error)|"
    r"end of file|protocol (error|failure)|DIS based|broken pipe|(to|from|on|in) socket|no free connections|"
    r"shutting down|system error|internal (server )?error|server (is )?(too |currently too )?busy|"
    r"temporarily unavailable|invalid credential|pbs_iff|trqauthd|queue is (not enabled|currently not available)|"
    r"failed to save",
    re.IGNORECASE,
)
TOO_MANY = re.compile(
    r"would exceed .*limit|maximum number of jobs|array job exceeds|array size too large|does not allow job arrays",
    re.IGNORECASE,
)
UNKNOWN_JOB = re.compile(r"unknown (job|array) id|unable to find array|job not found|nonexistent job id", re.IGNORECASE)
IN_HISTORY = re.compile(r"job has finished", re.IGNORECASE)
NO_HISTORY = "not configured to maintain job history"
ALREADY_OVER = re.compile(
    rf"{UNKNOWN_JOB.pattern}|{IN_HISTORY.pattern}|finished array subjob|invalid for state of job|already in exit state",
    re.IGNORECASE,
)


def words_of(reply: Reply, program: str) -> str:
    """What a failed command said, without its usage text and without repeats."""
    said = reply.stderr.partition("\nusage:")[0].strip() or reply.stdout.strip()
    return "\n".join(dict.fromkeys(said.splitlines()))[:1000] or f"{program} ended with status {reply.code}"


def server_is_away(reply: Reply) -> bool:
    """If so, further calls would only wait in vain."""
    return reply.code is None or (reply.code != 0 and bool(NO_CONNECTION.search(reply.stderr)))


def submit_error(reply: Reply) -> SchedulerError:
    """The exit status is an error number modulo 256, and differs between versions, so the words decide."""
    words = words_of(reply, "qsub")
    if reply.code is None or reply.code < 0:
        return Unavailable(words)
    if reply.code == 0:
        return Unexplained(f"qsub printed no job id: {reply.text[:1000]}")
    if TOO_MANY.search(words):
        return LimitReached(words)
    # A site's hook may refuse a job in any words at all.
    return Unavailable(words) if PASSING.search(words) else Rejected(words) if reply.text else Unexplained(words)


def ids_said_to_be(pattern: re.Pattern[str], reply: Reply) -> list[str]:
    lines = filter(pattern.search, reply.stderr.splitlines())
    return [word for line in lines for word in line.split() if ID.fullmatch(word)]


def cancel_failed(reply: Reply) -> bool:
    """qdel carries on past jobs that have ended, and its exit status speaks of only one of them."""
    if reply.code is None or reply.code < 0:
        return True
    complaints = [line for line in reply.stderr.splitlines() if line.startswith("qdel") or PASSING.search(line)]
    return reply.code != 0 and not (complaints and all(map(ALREADY_OVER.search, complaints)))
