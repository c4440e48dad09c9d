"""Where every job and allocation stands, and the steps by which that changes."""

import logging
from collections import Counter
from itertools import count

from anybatch.dispatch.durations import Durations
from anybatch.dispatch.pool import Pool
from anybatch.dispatch.state import Allocation, Job, Outcome, World
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.rundir import record
from anybatch.rundir.messages import Leave, Stop
from anybatch.schedulers.base import Status

_STRIKES_TO_AVOID = 2


class Ledger:
    def __init__(self, world: World) -> None:
        self.world = world
        self.durations = Durations()
        self.pools: dict[Pool, None] = {}
        self.allocations: dict[int, Allocation] = {}
        """All that the scheduler has not been seen to finish with."""
        self.live: dict[int, Allocation] = {}
        """Those that count against limits: not yet left, cancelled or ended."""
        self.started: dict[int, Allocation] = {}
        """Those whose runner may still report."""
        self.unsettled: dict[int, Allocation] = {}
        """Those that ended badly, while the evidence is gathered."""
        self.to_cancel: dict[int, Allocation] = {}
        self.changed: dict[Pool, None] = {}
        """Pools in which a job and a runner may now match."""
        self.strikes: Counter[str] = Counter()
        self.next_allocation = 1
        self.closing = False
        self.reaction: float | None = None
        """About the longest that the engine has lately taken to answer a job's end with a new job."""
        self._finished: float | None = None
        self._families: dict[Shape, list[Pool]] = {}
        self._serving: dict[Shape, list[Pool]] = {}
        self._tickets = count(1)
        self._real_ids: set[str] = set()

    def pool_for(self, shape: Shape) -> Pool | None:
        """The best of the existing pools that may run a job of this shape."""
        if (pools := self._serving.get(shape)) is None:
            family = self._families.get(shape.family, ())
            pools = self._serving[shape] = [pool for pool in family if pool.shape.serves(shape)]
        if len(pools) == 1:
            return pools[0]
        return max(pools, key=lambda pool: (bool(pool.idle), len(pool.runners), pool.shape == shape), default=None)

    def open_pool(self, shape: Shape) -> Pool:
        pool = Pool(shape)
        self.pools[pool] = None
        self._families.setdefault(shape.family, []).append(pool)
        self._serving.clear()
        return pool

    def close_pool(self, pool: Pool) -> None:
        """No further job joins it. It is dropped once it is empty."""
        if pool in (family := self._families.get(pool.shape.family, [])):
            family.remove(pool)
            self._serving.clear()
        if not (pool.waiting or pool.pending or pool.runners):
            self.pools.pop(pool, None)

    def note_arrival(self) -> None:
        if self._finished is not None:
            self.reaction = max(min(self.world.now - self._finished, 1), 0.9 * (self.reaction or 0))
            self._finished = None

    def enqueue(self, job: Job, *, first: bool = False) -> None:
        job.allocation = None
        if job.killed:
            self.finish(job, Outcome(Cause.CANCELLED, "by the workflow"))
            return
        if job.name in self._real_ids:
            job.shape = job.shape.with_real_id()
        pool = self.pool_for(job.shape) or self.open_pool(job.shape)
        pool.add(job, first=first)
        self.changed[pool] = None

    def give_real_ids(self, name: str) -> None:
        """From now on, to every job of this name."""
        self._real_ids.add(name)
        for pool in [pool for pool in self.pools if not pool.shape.real_id]:
            for job in list(pool.waiting.get(name, ())):
                pool.remove(job)
                self.enqueue(job)

    def offer(self, job: Job, runner: Allocation) -> None:
        runner.pool.remove(job)
        runner.pool.idle.pop(runner.number, None)
        job.ticket, job.allocation = next(self._tickets), runner
        if not runner.offers and not runner.job:
            runner.changed = self.world.now
        runner.offers[job.ticket] = job
        self.world.offer(runner, job)

    def recall(self, runner: Allocation) -> None:
        """Take back the offers that the runner has not claimed."""
        for job in reversed(list(runner.offers.values())):
            if self.world.revoke(job.ticket):
                del runner.offers[job.ticket]
                self.enqueue(job, first=True)
        self.mark_if_idle(runner)

    def mark_if_idle(self, runner: Allocation) -> None:
        pool = runner.pool
        if runner.number in pool.runners and not runner.job:
            self.changed[pool] = None
            if not runner.offers:
                pool.idle[runner.number] = runner

    def finish(self, job: Job, outcome: Outcome) -> None:
        if job.pool:
            job.pool.remove(job)
        job.allocation = None
        self._note_end(job, outcome, again=False)
        self._finished = self.world.now
        self.world.finish(job, outcome)

    def run_again(self, job: Job, outcome: Outcome, why: str) -> None:
        self._note_end(job, outcome, again=True)
        self.world.say(logging.WARNING, f"A job of {job.name} runs again, at no cost in retries: {why}.")
        self.enqueue(job, first=True)

    def _note_end(self, job: Job, outcome: Outcome, *, again: bool) -> None:
        entry = record.JobEnded(self.world.now, job.number, outcome.cause, outcome.detail, again)
        if ended := outcome.ended:
            entry.exit_code, entry.seconds = ended.exit_code, round(ended.seconds, 4)
            entry.cpu_seconds, entry.peak_memory = ended.cpu_seconds, ended.peak_memory
        elif outcome.allocation:
            entry.peak_memory = outcome.allocation.alive.peak_memory
        self.world.note(entry)

    def refuse(self, pool: Pool, outcome: Outcome) -> None:
        """Fail the jobs that asked for the pool's very shape. Smaller ones may yet be granted theirs."""
        self.close_pool(pool)
        # Allocations that were granted earlier still stand for a job each.
        for job in sorted(pool.jobs(), key=largest_first)[len(pool.pending) :]:
            if job.shape == pool.shape:
                self.finish(job, outcome)
            else:
                pool.remove(job)
                self.enqueue(job)

    def add_allocation(self, pool: Pool, name: str) -> Allocation:
        allocation = Allocation(self.next_allocation, pool, name, self.world.now, time_limit=pool.shape.walltime)
        self.next_allocation += 1
        for index in (self.allocations, self.live, pool.pending):
            index[allocation.number] = allocation
        return allocation

    def withdraw(self, allocation: Allocation) -> None:
        """Count on it for no further job."""
        pool = allocation.pool
        for index in (pool.pending, pool.runners, pool.idle):
            index.pop(allocation.number, None)
        self.recall(allocation)

    def dismiss(self, runner: Allocation) -> None:
        self.withdraw(runner)
        self.world.tell(runner.number, Leave())

    def stop(self, runner: Allocation) -> None:
        """End whatever job it holds."""
        if runner.stopped is None:
            runner.stopped = self.world.now
            self.dismiss(runner)
            for job in filter(None, (runner.job, *runner.offers.values())):
                self.world.tell(runner.number, Stop(job.ticket))

    def cancel(self, allocation: Allocation) -> None:
        self.withdraw(allocation)
        if allocation.cancelled is None and allocation.final is None:
            self.to_cancel[allocation.number] = allocation

    def release(self, allocation: Allocation) -> None:
        """It holds no resources any more, or soon will not."""
        if self.live.pop(allocation.number, None):
            self.world.note(record.AllocationEnded(self.world.now, allocation.number))

    def end(self, allocation: Allocation, status: Status) -> None:
        """The scheduler has finished with it. What became of its job is still to be settled."""
        if allocation.final is None:
            allocation.final, allocation.final_at = status, self.world.now
            self.withdraw(allocation)
            self.release(allocation)
            self.to_cancel.pop(allocation.number, None)
            self.unsettled[allocation.number] = allocation

    def forget(self, allocation: Allocation) -> None:
        self.withdraw(allocation)
        self.release(allocation)
        for index in (self.allocations, self.started, self.unsettled, self.to_cancel):
            index.pop(allocation.number, None)

    def strike(self, host: str | None) -> None:
        if host:
            self.strikes[host] += 1
            if self.strikes[host] == _STRIKES_TO_AVOID:
                self.world.say(logging.WARNING, f"Runners keep failing on node {host}, so it is avoided from now on.")

    @property
    def avoided(self) -> tuple[str, ...]:
        return tuple(host for host, strikes in self.strikes.items() if strikes >= _STRIKES_TO_AVOID)


def largest_first(job: Job) -> tuple[int, int]:
    """In this order, jobs of many sizes need the fewest pools."""
    return -(job.shape.memory or 0), -(job.shape.walltime or 0)
