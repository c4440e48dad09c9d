"""How a job or an allocation ended, and what follows: a result, a free second run, or a failed start."""

import signal
from dataclasses import replace

from humanfriendly import format_size, format_timespan

from anybatch.dispatch import script, tuning
from anybatch.dispatch.state import Allocation, Job, Outcome
from anybatch.dispatch.tracker import Tracker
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

    return _deduced_cause(allocation)


def _deduced_cause(allocation: Allocation) -> tuple[Cause, str]:
    """Neither the runner nor the scheduler names one."""
    ended, final = allocation.ended, allocation.final
    interrupted = ended.interrupted if ended else allocation.alive.interrupted
    # The leader may have heard of its start late, while the runner has its own clock.
    age = allocation.spent + ended.seconds if ended else allocation.heard - (allocation.started or allocation.heard)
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


def conclude(tracker: Tracker, allocation: Allocation) -> None:
    """The allocation's job is certainly dead, and all the evidence there will be is in."""
    job = allocation.job
    assert job is not None
    outcome = judge(allocation)
    late = allocation.job_came_late and (allocation.jobs_done > 0 or job.losses < tuning.MOST_LOSSES)
    allocation.job = allocation.ended = None
    allocation.jobs_done += 1
    if outcome.succeeded and outcome.ended:
        tracker.durations.observe(job.name, outcome.ended.seconds)
        tracker.finish(job, outcome)
    elif job.killed:
        tracker.finish(job, replace(outcome, cause=Cause.CANCELLED, detail="by the workflow"))
    elif not job.inherited and (why := _free_run(tracker, job, outcome, allocation, late=late)):
        tracker.run_again(job, outcome, why)
    else:
        tracker.finish(job, outcome)
    # A scratch path that cannot be made is more likely the user's mistake than the node's.
    blameless = (
        job.killed
        or _needs_real_id(outcome)
        or (outcome.cause is Cause.NEVER_STARTED and job.shape.scratch and job.shape.scratch.path)
    )
    if outcome.cause in (Cause.NODE_LOST, Cause.NEVER_STARTED) and not blameless:
        tracker.count_failure_on(_host(allocation))


def _free_run(tracker: Tracker, job: Job, outcome: Outcome, allocation: Allocation, *, late: bool) -> str | None:
    """If the failure was not the job's own, prepare it to run again and say why."""
    where = f"allocation {allocation.id} on {_host(allocation)}"
    seconds = outcome.ended.seconds if outcome.ended else allocation.heard - job.started
    if _needs_real_id(outcome) and not job.shape.real_id:
        tracker.give_real_ids(job.name)
        return "it needs the scheduler's own job id, so each job of that name now gets an allocation to itself"
    if outcome.cause in (Cause.NODE_LOST, Cause.PREEMPTED, Cause.NEVER_STARTED) and job.losses < tuning.MOST_LOSSES:
        job.losses += 1
        return f"{outcome.cause} ({where}{': ' if outcome.detail else ''}{outcome.detail})"
    if outcome.cause is Cause.TIME_LIMIT and late and seconds < (job.shape.walltime or float("inf")):
        tracker.durations.distrust(job.name)
        job.losses += not job.shape.reuse
        job.shape = replace(job.shape, reuse=False)
        return f"{where} had used some of its time before the job started"
    if outcome.cause is Cause.OUT_OF_MEMORY and allocation.warm:
        peak, limit = (outcome.ended or allocation.alive).peak_memory or 0, job.shape.memory or float("inf")
        if peak <= limit + tuning.WARM_MEMORY and (seconds <= tuning.WARM_TIME or limit <= tuning.SMALL_MEMORY):
            job.cold, job.shape = True, replace(job.shape, reuse=False)
            return f"it ran out of memory while the preloaded engine held some, in {where}"
    return None


def _needs_real_id(outcome: Outcome) -> bool:
    return bool(outcome.ended and outcome.ended.needs_real_id) and outcome.cause in (
        Cause.EXIT_CODE,
        Cause.NEVER_STARTED,
    )


def never_worked(tracker: Tracker, allocation: Allocation) -> None:
    """An allocation that was still wanted has ended, or will never start, without having taken a job."""
    pool, status = allocation.pool, allocation.final or allocation.status
    assert status is not None
    if status.cause is Cause.PREEMPTED or allocation.submitted <= tracker.io.files_failed:
        # Neither this nor a full disk is a fault of the node's or the set-up's.
        return
    if status.cause is Cause.CANCELLED:
        # Someone cancelled it on purpose, so the job that it stood for fails and is not submitted again.
        if pool.count > len(pool.pending) and not pool.serving:
            tracker.finish(pool.jobs()[0], Outcome(Cause.CANCELLED, status.detail, allocation=allocation))
        return
    tracker.count_failure_on(_host(allocation))
    if allocation.submitted >= pool.failed_at:
        pool.failed_starts, pool.failed_at = pool.failed_starts + 1, tracker.io.now
    if status.hopeless and not pool.has_run:
        detail = f"it could never start: {status.detail}"
    elif pool.failed_starts >= (tuning.MOST_FAILED_RESTARTS if pool.has_run else tuning.MOST_FAILED_STARTS):
        said = "; ".join(filter(None, (status.detail, tracker.io.output(allocation.number))))
        detail = f"{script.advice(status.exit_code)} ({said or 'the scheduler no longer knows it'})"
    else:
        return
    for other in list(pool.pending.values()):
        tracker.cancel(other)
    tracker.fail_waiting(pool, Outcome(Cause.NEVER_STARTED, detail, allocation=allocation))


def _host(allocation: Allocation) -> str | None:
    """By the scheduler's name for it, where that is known."""
    return (allocation.status and allocation.status.host) or allocation.host
