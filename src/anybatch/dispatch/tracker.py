"""Where every job and allocation stands. Only this class changes that, and it decides nothing."""

import logging
from collections import Counter
from itertools import count

from anybatch.dispatch import policy, tuning
from anybatch.dispatch.io import DispatcherIO
from anybatch.dispatch.state import NEXT_PHASES, Allocation, Durations, Job, Outcome, Phase, Pool
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.rundir import record
from anybatch.rundir.messages import Leave, Stop
from anybatch.schedulers.base import Status

logger = logging.getLogger(__name__)


class Tracker:
    def __init__(self, io: DispatcherIO) -> None:
        self.io = io
        self.durations = Durations()
        self.pools: dict[Pool, None] = {}
        self.allocations: dict[int, Allocation] = {}
        """All that are not forgotten."""
        self.live: dict[int, Allocation] = {}
        """Those that are not released, and so count against limits."""
        self.reporting: dict[int, Allocation] = {}
        """Those whose runner has reported in, and has not left."""
        self.to_explain: dict[int, Allocation] = {}
        """Those for which the scheduler's word, or a time of silence, is awaited."""
        self.to_cancel: dict[int, Allocation] = {}
        self.to_match: dict[Pool, None] = {}
        """Pools in which a job and an idle allocation may now meet."""
        self.node_failures: Counter[str] = Counter()
        self.next_allocation = 1
        self.closing = False
        self.reaction: float | None = None
        """About the longest that the engine has lately taken to answer a job's end with a new job."""
        self._finished: float | None = None
        self._families: dict[Shape, list[Pool]] = {}
        self._serving: dict[Shape, list[Pool]] = {}
        self._tickets = count(1)
        self._real_ids: set[str] = set()

    def pools_for(self, shape: Shape) -> list[Pool]:
        """The open pools that may run a job of this shape."""
        if (pools := self._serving.get(shape)) is None:
            family = self._families.get(shape.family, ())
            pools = self._serving[shape] = [pool for pool in family if pool.shape.serves(shape)]
        return pools

    def close_pool(self, pool: Pool) -> None:
        """No further job joins it. It is dropped once it is empty."""
        if pool in (family := self._families.get(pool.shape.family, [])):
            family.remove(pool)
            self._serving.clear()
        if pool.empty:
            self.pools.pop(pool, None)

    def note_arrival(self) -> None:
        if self._finished is not None:
            self.reaction = max(min(self.io.now - self._finished, 1), 0.9 * (self.reaction or 0))
            self._finished = None

    def enqueue(self, job: Job, *, first: bool = False) -> None:
        job.allocation = None
        if job.killed:
            self.finish(job, Outcome(Cause.CANCELLED, "by the workflow"))
            return
        if job.name in self._real_ids:
            job.shape = job.shape.with_real_id()
        if (pool := policy.best_pool(self.pools_for(job.shape), job)) is None:
            pool = Pool(job.shape)
            self.pools[pool] = None
            self._families.setdefault(job.shape.family, []).append(pool)
            self._serving.clear()
        pool.add(job, first=first)
        self.to_match[pool] = None

    def give_real_ids(self, name: str) -> None:
        """From now on, to every job of this name."""
        self._real_ids.add(name)
        for pool in [pool for pool in self.pools if not pool.shape.real_id]:
            for job in list(pool.waiting.get(name, ())):
                pool.remove(job)
                self.enqueue(job)

    def offer(self, job: Job, allocation: Allocation) -> None:
        allocation.pool.remove(job)
        self._move(allocation, Phase.BUSY)
        job.ticket, job.allocation = next(self._tickets), allocation
        if not allocation.offers and not allocation.job:
            allocation.changed = self.io.now
        allocation.offers[job.ticket] = job
        self.io.offer(allocation, job)

    def take_offers_back(self, allocation: Allocation) -> None:
        """Those that its runner has not claimed."""
        for job in reversed(list(allocation.offers.values())):
            if self.io.revoke(job.ticket):
                del allocation.offers[job.ticket]
                self.enqueue(job, first=True)
        self.note_if_free(allocation)

    def start(self, allocation: Allocation, ticket: int) -> None:
        job = allocation.job = allocation.offers.pop(ticket)
        job.started = allocation.changed = self.io.now
        allocation.pool.has_run, allocation.pool.failed_starts = True, 0
        self.io.note(record.JobStarted(self.io.now, job.number, allocation.number))

    def finish(self, job: Job, outcome: Outcome) -> None:
        if job.pool:
            job.pool.remove(job)
        job.allocation = None
        self._note_end(job, outcome, again=False)
        self._finished = self.io.now
        self.io.finish(job, outcome)

    def run_again(self, job: Job, outcome: Outcome, why: str) -> None:
        self._note_end(job, outcome, again=True)
        self.io.say(logging.WARNING, f"A job of {job.name} runs again, at no cost in retries: {why}.")
        self.enqueue(job, first=True)

    def _note_end(self, job: Job, outcome: Outcome, *, again: bool) -> None:
        entry = record.JobEnded(self.io.now, job.number, outcome.cause, outcome.detail, again)
        if ended := outcome.ended:
            entry.exit_code, entry.seconds = ended.exit_code, round(ended.seconds, 4)
            entry.cpu_seconds, entry.peak_memory = ended.cpu_seconds, ended.peak_memory
        elif outcome.allocation:
            entry.peak_memory = outcome.allocation.alive.peak_memory
        self.io.note(entry)

    def fail_waiting(self, pool: Pool, outcome: Outcome) -> None:
        """Fail the jobs that asked for the pool's very shape. Smaller ones may yet be granted theirs."""
        self.close_pool(pool)
        # Allocations that were granted earlier still stand for a job each.
        for job in sorted(pool.jobs(), key=policy.largest_first)[len(pool.pending) :]:
            if job.shape == pool.shape:
                self.finish(job, outcome)
            else:
                pool.remove(job)
                self.enqueue(job)

    def add(self, pool: Pool, name: str, phase: Phase = Phase.PENDING, number: int = 0) -> Allocation:
        """Only an allocation of a dead leader's comes with a phase and a number."""
        allocation = Allocation(number or self.next_allocation, pool, name, self.io.now, time_limit=pool.shape.walltime)
        self.next_allocation = max(self.next_allocation, allocation.number + 1)
        self._move(allocation, phase)
        return allocation

    def note_start(self, allocation: Allocation, host: str) -> None:
        allocation.started, allocation.changed, allocation.host = self.io.now, self.io.now, host
        self.reporting[allocation.number] = allocation
        self.io.note(record.AllocationStarted(self.io.now, allocation.number, host))
        if allocation.phase is Phase.PENDING:
            self._move(allocation, Phase.IDLE)
            self.note_if_free(allocation)
        else:
            self.send_away(allocation)

    def note_if_free(self, allocation: Allocation) -> None:
        if allocation.phase in (Phase.IDLE, Phase.BUSY) and not allocation.job:
            self.to_match[allocation.pool] = None
            if not allocation.offers:
                self._move(allocation, Phase.IDLE)

    def retire(self, allocation: Allocation) -> None:
        """It gets no further job."""
        self._move(allocation, max(allocation.phase, Phase.RETIRED))
        self.take_offers_back(allocation)

    def send_away(self, allocation: Allocation) -> None:
        """Retire it, and tell its runner to leave after its job."""
        self.retire(allocation)
        self.io.tell(allocation.number, Leave())

    def stop_job(self, allocation: Allocation) -> None:
        """Send it away, and have its runner end whatever job it holds."""
        if allocation.stopped is None:
            allocation.stopped = self.io.now
            self.send_away(allocation)
            for job in filter(None, (allocation.job, *allocation.offers.values())):
                self.io.tell(allocation.number, Stop(job.ticket))

    def cancel(self, allocation: Allocation) -> None:
        """Retire it, and have the scheduler end it. One that was forgotten has turned out to exist."""
        if allocation.phase is Phase.FORGOTTEN:
            self._move(allocation, Phase.RELEASED)
        self.retire(allocation)
        if allocation.cancelled is None and allocation.final is None:
            self.to_cancel[allocation.number] = allocation

    def note_cancelled(self, allocation: Allocation) -> None:
        allocation.cancelled = self.io.now
        self.to_cancel.pop(allocation.number, None)
        if allocation.started is None:
            self._release(allocation)

    def note_left(self, allocation: Allocation) -> None:
        self._release(allocation)
        self.reporting.pop(allocation.number, None)

    def note_ended(self, allocation: Allocation, status: Status) -> None:
        """The scheduler has finished with it. What became of its job is still to be explained."""
        if allocation.final is None:
            allocation.final, allocation.final_at = status, self.io.now
            self._release(allocation)
            self._move(allocation, max(allocation.phase, Phase.ENDED))
            self.to_cancel.pop(allocation.number, None)
            self.doubt(allocation)

    def forget(self, allocation: Allocation) -> None:
        self.retire(allocation)
        self._move(allocation, Phase.FORGOTTEN)
        for waiting in (self.reporting, self.to_explain, self.to_cancel):
            waiting.pop(allocation.number, None)

    def doubt(self, allocation: Allocation) -> None:
        self.to_explain[allocation.number] = allocation

    def end_doubt(self, allocation: Allocation) -> None:
        self.to_explain.pop(allocation.number, None)

    def _release(self, allocation: Allocation) -> None:
        self.retire(allocation)
        if allocation.phase is Phase.RETIRED:
            self._move(allocation, Phase.RELEASED)
            self.io.note(record.AllocationEnded(self.io.now, allocation.number))

    def _move(self, allocation: Allocation, phase: Phase) -> None:
        """The one place where a phase changes. The indexes follow from it."""
        if phase is allocation.phase:
            return
        assert phase in NEXT_PHASES[allocation.phase], f"from {allocation.phase.name} to {phase.name}"
        logger.debug(
            "Allocation %s (%s) is %s", allocation.number, allocation.id or allocation.name, phase.name.lower()
        )
        allocation.phase, pool = phase, allocation.pool
        for index, belongs in (
            (self.allocations, phase < Phase.FORGOTTEN),
            (self.live, phase < Phase.RELEASED),
            (pool.pending, phase is Phase.PENDING),
            (pool.serving, phase in (Phase.IDLE, Phase.BUSY)),
            (pool.idle, phase is Phase.IDLE),
        ):
            if belongs:
                index[allocation.number] = allocation
            else:
                index.pop(allocation.number, None)

    def count_failure_on(self, host: str | None) -> None:
        if host:
            self.node_failures[host] += 1
            if self.node_failures[host] == tuning.FAILURES_TO_AVOID_NODE:
                self.io.say(logging.WARNING, f"Runners keep failing on node {host}, so it is avoided from now on.")

    @property
    def avoided(self) -> tuple[str, ...]:
        return tuple(host for host, count in self.node_failures.items() if count >= tuning.FAILURES_TO_AVOID_NODE)
