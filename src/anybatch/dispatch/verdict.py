"""How a job ended, from its runner's report and the scheduler's last word."""

import signal

from humanfriendly import format_size, format_timespan

from anybatch.dispatch.state import Allocation, Outcome
from anybatch.model.cause import Cause
from anybatch.rundir.messages import CANNOT_WRITE, Ended

_SCHEDULERS_DOING = {Cause.OUT_OF_MEMORY, Cause.TIME_LIMIT, Cause.CANCELLED, Cause.PREEMPTED, Cause.NODE_LOST}


def speaks_for_itself(ended: Ended) -> bool:
    """Whether the scheduler could have nothing to add. A shell reports a child's death by signal as 128 and more."""
    if ended.out_of_memory or ended.warned or ended.error:
        return True
    return not (ended.interrupted or ended.doubtful) and (
        ended.stopped or (ended.exit_code is not None and ended.exit_code < 128)
    )


def judge(allocation: Allocation) -> Outcome:
    cause, detail = _cause(allocation)
    shape = allocation.pool.shape
    if cause is Cause.TIME_LIMIT and allocation.time_limit:
        detail = _join(f"the limit was {format_timespan(allocation.time_limit)}", detail)
    elif cause is Cause.OUT_OF_MEMORY and shape.memory:
        detail = _join(f"the limit was {format_size(shape.memory, binary=True)}", detail)
    return Outcome(cause, detail, allocation.ended, allocation)


def _cause(allocation: Allocation) -> tuple[Cause, str]:
    ended, final = allocation.ended, allocation.final
    if ended and ended.succeeded:
        if not ended.doubtful or (final and final.cause is Cause.SUCCESS):
            return Cause.SUCCESS, ""
        if not final or final.cause not in _SCHEDULERS_DOING:
            return Cause.UNKNOWN, "it ended on a signal that may have been its warning or a cancel"
    if ended and ended.error:
        return Cause.NEVER_STARTED, ended.error
    if ended and ended.out_of_memory:
        return Cause.OUT_OF_MEMORY, "the kernel killed one of its processes"
    if ended and ended.warned:
        return Cause.TIME_LIMIT, ""
    if final and final.cause in _SCHEDULERS_DOING:
        return final.cause, final.detail
    if ended and ended.stopped:
        return Cause.NODE_LOST, "the scheduler had given its allocation up"

    interrupted = ended.interrupted if ended else allocation.alive.interrupted
    age = allocation.heard - (allocation.started or allocation.heard)
    if interrupted and allocation.time_limit and age >= 0.95 * allocation.time_limit:
        return Cause.TIME_LIMIT, ""
    peak = (ended.peak_memory if ended else allocation.alive.peak_memory) or 0
    killed = not ended or ended.signal == signal.SIGKILL or interrupted
    if killed and peak > (allocation.pool.shape.memory or float("inf")):
        return Cause.OUT_OF_MEMORY, f"it was killed while it used {format_size(peak, binary=True)}"
    if not ended and final and final.exit_code == CANNOT_WRITE:
        return Cause.NODE_LOST, "its runner could not write in the run directory. Is the disk or the quota full?"
    if not ended:
        crash = allocation.left and allocation.left.crash
        return Cause.NODE_LOST, _join(crash or "its runner vanished", final.detail if final else "")
    if number := interrupted or ended.signal:
        return Cause.SIGNAL, f"{number}, {signal.strsignal(number)}"
    return Cause.EXIT_CODE, f"0, but {ended.fault}" if ended.fault else str(ended.exit_code)


def _join(*parts: str) -> str:
    return "; ".join(filter(None, parts))
