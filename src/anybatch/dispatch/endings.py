"""What follows when a job or an allocation ends: a verdict, a free second run, or a failed start."""

from dataclasses import replace

from anybatch.dispatch import script
from anybatch.dispatch.ledger import Ledger
from anybatch.dispatch.state import Allocation, Job, Outcome
from anybatch.dispatch.verdict import judge
from anybatch.model.cause import Cause

MOST_LOSSES = 3
# What a warm start and the runner can hold of an allocation's memory, and the limits beside which that counts.
_OUR_MEMORY = 64 * 2**20
_SMALL_MEMORY = 2 * 2**30
_WARM_SECONDS = 60
_MOST_FAILED_STARTS = 4
# Where jobs have run before, the fault is more likely a node's than the set-up's.
_MOST_FAILED_RESTARTS = 8


def conclude(ledger: Ledger, allocation: Allocation) -> None:
    """The allocation's job is certainly dead, and all the evidence there will be is in."""
    job = allocation.job
    assert job is not None
    outcome = judge(allocation)
    late = allocation.job_came_late and (allocation.jobs_done > 0 or job.losses < MOST_LOSSES)
    allocation.job = allocation.ended = None
    allocation.jobs_done += 1
    if outcome.succeeded and outcome.ended:
        ledger.durations.observe(job.name, outcome.ended.seconds)
        ledger.finish(job, outcome)
    elif job.killed:
        ledger.finish(job, replace(outcome, cause=Cause.CANCELLED, detail="by the workflow"))
    elif not job.inherited and (why := _free_run(ledger, job, outcome, allocation, late=late)):
        ledger.run_again(job, outcome, why)
    else:
        ledger.finish(job, outcome)
    if outcome.cause in (Cause.NODE_LOST, Cause.NEVER_STARTED) and not job.killed and not _needs_real_id(outcome):
        ledger.strike(_host(allocation))


def _free_run(ledger: Ledger, job: Job, outcome: Outcome, allocation: Allocation, *, late: bool) -> str | None:
    """If the failure was not the job's own, prepare it to run again and say why."""
    where = f"allocation {allocation.id} on {_host(allocation)}"
    seconds = outcome.ended.seconds if outcome.ended else allocation.heard - job.started
    if _needs_real_id(outcome) and not job.shape.real_id:
        ledger.give_real_ids(job.name)
        return "it needs the scheduler's own job id, so each job of that name now gets an allocation to itself"
    if outcome.cause in (Cause.NODE_LOST, Cause.PREEMPTED, Cause.NEVER_STARTED) and job.losses < MOST_LOSSES:
        job.losses += 1
        return f"{outcome.cause} ({where}{': ' if outcome.detail else ''}{outcome.detail})"
    if outcome.cause is Cause.TIME_LIMIT and late and seconds < (job.shape.walltime or float("inf")):
        ledger.durations.distrust(job.name)
        job.losses += not job.shape.reuse
        job.shape = replace(job.shape, reuse=False)
        return f"{where} had used some of its time before the job started"
    if outcome.cause is Cause.OUT_OF_MEMORY and allocation.warm:
        peak, limit = (outcome.ended or allocation.alive).peak_memory or 0, job.shape.memory or float("inf")
        if peak <= limit + _OUR_MEMORY and (seconds <= _WARM_SECONDS or limit <= _SMALL_MEMORY):
            job.cold, job.shape = True, replace(job.shape, reuse=False)
            return f"it ran out of memory while the preloaded engine held some, in {where}"
    return None


def _needs_real_id(outcome: Outcome) -> bool:
    return bool(outcome.ended and outcome.ended.needs_real_id) and outcome.cause in (
        Cause.EXIT_CODE,
        Cause.NEVER_STARTED,
    )


def never_worked(ledger: Ledger, allocation: Allocation) -> None:
    """An allocation that was still wanted has ended, or will never start, without having taken a job."""
    pool, status = allocation.pool, allocation.final or allocation.status
    assert status is not None
    if status.cause is Cause.PREEMPTED or allocation.submitted <= ledger.world.files_failed:
        # Neither this nor a full disk is a fault of the node's or the set-up's.
        return
    if status.cause is Cause.CANCELLED:
        # It stood for a job. Asking for it again would fight whoever cancelled it.
        if pool.count > len(pool.pending) and not pool.runners:
            ledger.finish(next(pool.jobs()), Outcome(Cause.CANCELLED, status.detail, allocation=allocation))
        return
    ledger.strike(_host(allocation))
    if allocation.submitted >= pool.failed_at:
        pool.failed_starts, pool.failed_at = pool.failed_starts + 1, ledger.world.now
    if status.hopeless and not pool.has_run:
        detail = f"it could never start: {status.detail}"
    elif pool.failed_starts >= (_MOST_FAILED_RESTARTS if pool.has_run else _MOST_FAILED_STARTS):
        said = "; ".join(filter(None, (status.detail, ledger.world.output(allocation.number))))
        detail = f"{script.advice(status.exit_code)} ({said or 'the scheduler no longer knows it'})"
    else:
        return
    for other in list(pool.pending.values()):
        ledger.cancel(other)
    ledger.refuse(pool, Outcome(Cause.NEVER_STARTED, detail, allocation=allocation))


def _host(allocation: Allocation) -> str | None:
    """By the scheduler's name for it, where that is known."""
    return (allocation.status and allocation.status.host) or allocation.host
