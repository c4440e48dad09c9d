"""What to ask for, which job goes where, and when to let go. These functions only read, so they can change alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import ceil

from anybatch.dispatch import tuning
from anybatch.dispatch.state import Allocation, Durations, Job, Pool


def largest_first(job: Job) -> tuple[int, int]:
    """In this order, jobs of many sizes need the fewest pools."""
    return -(job.shape.memory or 0), -(job.shape.walltime or 0)


def best_pool(pools: Sequence[Pool], job: Job) -> Pool | None:
    return max(pools, key=lambda pool: (bool(pool.idle), len(pool.serving), pool.shape == job.shape), default=None)


def next_request(
    pools: Iterable[Pool], durations: Durations, now: float, has_room: Callable[[Pool], bool]
) -> tuple[Pool, int] | None:
    """The pool whose turn it is, and how many allocations it lacks. Pools that have none go first."""
    waiting = [pool for pool in pools if pool.waiting]
    by_name: Counter[str] = Counter()
    for pool in waiting:
        by_name.update({name: len(jobs) for name, jobs in pool.waiting.items()})
    new_names = sum(name not in durations for name in by_name)
    wave = max(1, min(tuning.FIRST_WAVE, tuning.FIRST_WAVES // max(1, new_names)))
    for pool in sorted(waiting, key=lambda pool: (bool(pool.pending or pool.serving), pool.submitted)):
        too_soon = (pool.pending or pool.serving) and now - pool.submitted < tuning.BETWEEN_SUBMISSIONS
        if not too_soon and has_room(pool) and (count := _shortfall(pool, durations, by_name, wave, now)) > 0:
            return pool, count
    return None


def _shortfall(pool: Pool, durations: Durations, waiting_by_name: Mapping[str, int], wave: int, now: float) -> int:
    """Few allocations for short jobs, and one each for long ones. All pools share a name's first wave."""
    uncovered = pool.count - len(pool.pending)
    if uncovered <= 0 or not pool.shape.reuse:
        return uncovered

    working: Counter[str] = Counter()
    overdue: Counter[str] = Counter()
    for allocation in pool.serving.values():
        if job := allocation.job or next(iter(allocation.offers.values()), None):
            (overdue if allocation.job and now - job.started >= tuning.LONG_JOB else working)[job.name] += 1
    soon_free = len(pool.serving) - overdue.total()
    oldest = next(iter(pool.pending.values()), None)
    stalled = oldest is not None and not soon_free and now - oldest.submitted >= tuning.LONG_JOB

    # Allocations for jobs of unknown length, those that known work would keep busy, and how far long jobs lift the cap.
    first_waves = for_unknown = for_known = above_cap = 0.0
    for name in pool.waiting.keys() | working.keys():
        waiting = len(pool.waiting.get(name, ()))
        jobs = waiting + working[name]
        if name in durations:
            seconds = durations.expected(name)
            for_known += jobs * min(1, seconds / tuning.WORTH_AN_ALLOCATION)
            if seconds >= tuning.LONG_JOB:
                above_cap += jobs * min(1, seconds / tuning.OWN_ALLOCATION)
            else:
                for_unknown += min(waiting, tuning.OVERDUE_FACTOR * overdue[name])
        elif stalled or name in overdue:
            for_unknown += jobs
        else:
            first_waves += min(jobs, wave * (waiting / waiting_by_name[name] if waiting else 1))
    # First waves beyond one count against the cap for short jobs.
    cap = tuning.MOST_FOR_SHORT_JOBS - max(0, first_waves - tuning.FIRST_WAVE) + above_cap
    wanted = ceil(first_waves + for_unknown + min(for_known, max(0, cap)))
    return min(uncovered, wanted - soon_free - len(pool.pending))


def in_order_of_use(pool: Pool) -> list[Allocation]:
    """Its idle allocations, the most recently used first: they are warm, and the others can then leave."""
    return sorted(pool.idle.values(), key=lambda allocation: (not allocation.jobs_done, -allocation.changed))


def next_job(allocation: Allocation, durations: Durations, now: float) -> Job | None:
    """The longest kind of job that fits, since the last to finish decides when the workflow does."""
    pool = allocation.pool
    names = list(pool.waiting)
    if allocation.jobs_done:
        limit = allocation.time_limit or tuning.ASSUMED_TIME_LIMIT
        left = limit - max(allocation.spent, now - (allocation.started or 0))
        names = [name for name in names if _fits(durations, name, pool.oldest(name).shape.walltime or limit, left)]
    elif own := [name for name in names if f"{name}." in allocation.name and name not in durations]:
        names = own
    return pool.oldest(max(names, key=durations.expected)) if names else None


def _fits(durations: Durations, name: str, declared: float, left: float) -> bool:
    """Nine tenths of its time is left, or several runs have shown that far less will do."""
    if left >= declared - min(declared / 10, 600):
        return True
    seen = durations.get(name)
    trusted = seen is not None and seen.count >= tuning.RUNS_TO_TRUST and seen.trusted
    return bool(seen and trusted and 2 * seen.longest + min(60, declared / 4) <= left)


def offers_ahead(pool: Pool, durations: Durations) -> int:
    """How many offers each allocation may hold beside its job."""
    if any(durations.expected(name) < tuning.WORK_AHEAD for name in pool.waiting):
        return min(tuning.MOST_OFFERS_AHEAD, pool.count // max(1, len(pool.serving)))
    return 0


def job_ahead(allocation: Allocation, durations: Durations, now: float) -> Job | None:
    """One more very short job, for an allocation that is getting through such jobs."""
    if allocation.jobs_done and now - allocation.changed <= tuning.SLOW_TO_TAKE:
        job = next_job(allocation, durations, now)
        work = sum(durations.expected(each.name) for each in filter(None, (*allocation.offers.values(), job)))
        return job if work <= tuning.WORK_AHEAD else None
    return None


def idle_time(allocation: Allocation, reaction: float | None, linger: float, *, queued: bool) -> float:
    """How long an idle allocation is worth keeping: longer for a slow engine, and after a long wait in the queue."""
    needed = tuning.LONGEST_IDLE if reaction is None else 3 * reaction
    if queued:
        return min(needed, tuning.IDLE_WHILE_QUEUED)
    waited = (allocation.started or 0) - allocation.submitted
    return linger or min(max(needed, waited / 20, tuning.SHORTEST_IDLE), tuning.LONGEST_IDLE)
