"""Decides what to submit, offer, ask and cancel, and when. It does no I/O and reads no clock: a `World` does."""

from collections.abc import Iterable
from dataclasses import dataclass

from anybatch.dispatch.allowance import Allowance
from anybatch.dispatch.ledger import Ledger, largest_first
from anybatch.dispatch.line import Line
from anybatch.dispatch.pool import Pool
from anybatch.dispatch.runners import Runners
from anybatch.dispatch.state import Allocation, Job, Outcome, World
from anybatch.dispatch.supply import Supply
from anybatch.dispatch.watch import Watch
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape

# Engines hand ready jobs over one by one. A pause this long means that the batch is complete.
_PAUSE_SECONDS = 0.03
_MOST_GATHERING_SECONDS = 0.5
_TIDY_SECONDS = 0.1


@dataclass(frozen=True)
class Limits:
    poll_interval: float = 60
    array_limit: int = 1000
    most_allocations: int | None = None
    linger: float = 0
    """Keep a runner with nothing to do for this long, rather than for a moment."""
    elements_have_ids: bool = True
    """If not, a job that needs a real id of its own cannot be part of an array."""


class Dispatcher:
    def __init__(self, world: World, limits: Limits) -> None:
        self._world = world
        self.ledger = ledger = Ledger(world)
        self.line = line = Line(world)
        self._runners = Runners(ledger, limits.linger)
        self._supply = Supply(
            ledger, line, Allowance(limits.most_allocations), limits.array_limit, limits.elements_have_ids
        )
        self._watch = Watch(ledger, line, self._runners, limits.poll_interval)
        self._unplaced: dict[Job, None] = {}
        self._gathering: tuple[float, float] | None = None
        """When the first and the latest job of the present batch arrived."""
        self._tidied = float("-inf")

    def add(self, job: Job) -> None:
        now = self._world.now
        self.ledger.note_arrival()
        self._gathering = (self._gathering[0] if self._gathering else now, now)
        if self.ledger.pool_for(job.shape):
            self.ledger.enqueue(job)
        else:
            self._unplaced[job] = None

    def inherit(self, number: int, name: str, id: str | None, shape: Shape, jobs: Iterable[Job]) -> Allocation:
        """Follow a dead leader's allocation, and the jobs that it has claimed. Its reports are read from the start."""
        ledger = self.ledger
        ledger.next_allocation = max(ledger.next_allocation, number + 1)
        allocation = Allocation(number, Pool(shape), name, self._world.now, id, time_limit=shape.walltime)
        ledger.allocations[number] = ledger.live[number] = allocation
        for job in jobs:
            job.allocation, allocation.offers[job.ticket] = allocation, job
        self._runners.hear(number)
        return allocation

    def kill(self, job: Job) -> None:
        """The job is finished as cancelled once it is certainly dead."""
        job.killed = True
        if allocation := job.allocation:
            self.ledger.recall(allocation)
            if job.allocation:
                self.ledger.stop(allocation)
        elif job.pool or job in self._unplaced:
            self._unplaced.pop(job, None)
            self.ledger.finish(job, Outcome(Cause.CANCELLED, "by the workflow"))

    def close(self, jobs: Iterable[Job]) -> None:
        """Kill these, which are all that remain, and give every allocation back."""
        ledger = self.ledger
        ledger.closing = True
        self.line.hurry()
        for job in jobs:
            self.kill(job)
        for allocation in list(ledger.live.values()):
            if allocation.started is None or allocation.job or allocation.offers:
                ledger.cancel(allocation)
            else:
                ledger.stop(allocation)

    @property
    def closed(self) -> bool:
        return self.ledger.closing and not self.ledger.allocations and not self._supply.unclear

    @property
    def reasons(self) -> dict[str, int]:
        """Why allocations wait, as last heard."""
        return self._watch.reasons

    def step(self, rung: Iterable[int] = ()) -> None:
        """`rung` are the allocations whose runners say that they have reported."""
        now, runners, supply = self._world.now, self._runners, self._supply
        runners.answer(rung)
        gathered = self._place_batch()
        runners.match()
        # The rest walks over every runner, so it is done less often the more there are.
        if (
            gathered
            or self.ledger.closing
            or now - self._tidied >= _TIDY_SECONDS * (1 + len(self.ledger.started) / 100)
        ):
            self._tidied = now
            runners.go_round()
            self._watch.settle()
            runners.match()
            runners.tidy(crowded=supply.crowded)
            supply.trim()
            runners.match()
            for talk in (supply.search, supply.cancel, self._watch.poll):
                if self.line.free:
                    talk()
            if self.line.free and not self._gathering:
                supply.submit()

    def wake(self) -> None:
        """The scheduler has answered, so the next call need not wait."""
        self._tidied = float("-inf")

    def _place_batch(self) -> bool:
        if self._gathering is None:
            return False
        first, latest = self._gathering
        now = self._world.now
        if now - latest < _PAUSE_SECONDS and now - first < _MOST_GATHERING_SECONDS:
            return False
        for job in sorted(self._unplaced, key=largest_first):
            self.ledger.enqueue(job)
        self._unplaced.clear()
        self._gathering = None
        return True
