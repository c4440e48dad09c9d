"""What `bsub` and `bkill` mean by what they print. Their exit status proves little."""

import re

from anybatch.schedulers.base import LimitReached, Rejected, Unavailable, Unexplained
from anybatch.schedulers.commands import NOT_FOUND, Reply

_SUBMITTED = re.compile(r"Job <([1-9][0-9]*)> is submitted")
_LIMIT = re.compile(r"threshold reached|array index too large|No job Id can be used", re.I)
_REFUSED = re.compile(r"not submitted|^Usage:|illegal option|invalid option", re.I | re.M)
_WAITING = re.compile(r"^.*(Please wait|still trying|\.\.\. *retrying).*\n?", re.I | re.M)
_TROUBLE = re.compile(
    r"Connection (refused|reset|timed out)|not responding|is down|try (again )?later|Cannot (connect|locate master)"
    r"|LSF library call|Communication time|Timeout on connect|Server is not connected|daemon (internal|cannot)"
    r"|XDR|System call failed|End of file|query limit",
    re.I,
)
# A job that we may not signal is someone else's: the id has been given out again.
_NOTHING_LEFT_TO_DO = re.compile(r"is being|in progress|already finished|No matching job|permission denied", re.I)


def submitted_number(reply: Reply) -> str:
    """The job's number. Sites print lines of their own around it, and some refuse a job with status 0."""
    if found := _SUBMITTED.search(reply.text):
        return found[1]
    said = _WAITING.sub("", reply.text).strip()
    # Stopped between two tries, bsub may have got through on the last one.
    if reply.code is None or reply.code < 0:
        raise Unavailable(reply.text)
    if _LIMIT.search(said):
        raise LimitReached(said)
    if reply.code == NOT_FOUND or (_REFUSED.search(said) and not _TROUBLE.search(said)):
        raise Rejected(said)
    unclear = Unavailable if _TROUBLE.search(reply.text) else Unexplained
    raise unclear(reply.text or f"bsub exited with status {reply.code} and printed no job id")


def check_killed(reply: Reply) -> None:
    """Raises `Unavailable` unless every job is ending or has ended."""
    if reply.code == 0:
        return
    answers = re.findall(r"^(?:Job <.*?>|No matching job).*", reply.text, re.M)
    if reply.code is None or not answers or not all(map(_NOTHING_LEFT_TO_DO.search, answers)):
        raise Unavailable(reply.text or f"bkill exited with status {reply.code}")
