"""Jobs, allocations and pools as the dispatcher sees them."""

import sys
from collections import OrderedDict
from dataclasses import dataclass, field
from enum import IntEnum, auto
from math import ceil

from anybatch.dispatch import tuning
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.rundir.messages import Alive, Ended, Left
from anybatch.schedulers.base import Status


@dataclass(frozen=True)
class Limits:
    poll_interval: float = 60
    array_limit: int = 1000
    most_allocations: int | None = None
    linger: float = 0
    """Keep a runner with nothing to do for this long, rather than for a moment."""
    elements_have_ids: bool = True
    """If not, a job that needs a real id of its own cannot be part of an array."""


class Phase(IntEnum):
    """An allocation's. docs/architecture.md draws the transitions, and `Tracker` makes them."""

    NEW = auto()
    PENDING = auto()
    """Asked for, and stands for a waiting job."""
    IDLE = auto()
    BUSY = auto()
    """It holds a job or an offer."""
    RETIRED = auto()
    """It gets no further job, though it may finish one."""
    RELEASED = auto()
    """It holds no resources any more, or soon will not."""
    ENDED = auto()
    """The scheduler has finished with it."""
    FORGOTTEN = auto()


NEXT_PHASES = {
    Phase.NEW: {Phase.PENDING, Phase.RETIRED},
    Phase.PENDING: {Phase.IDLE, Phase.RETIRED},
    Phase.IDLE: {Phase.BUSY, Phase.RETIRED},
    Phase.BUSY: {Phase.IDLE, Phase.RETIRED},
    Phase.RETIRED: {Phase.RELEASED, Phase.FORGOTTEN},
    Phase.RELEASED: {Phase.ENDED, Phase.FORGOTTEN},
    Phase.ENDED: {Phase.FORGOTTEN},
    Phase.FORGOTTEN: {Phase.RELEASED},
}


@dataclass(slots=True, eq=False)
class Job:
    number: int
    name: str
    """Jobs of one name are expected to take about as long."""
    shape: Shape
    title: str | None = None
    """What to call an allocation made for it, if not its name."""
    ticket: int = 0
    pool: "Pool | None" = None
    """Where it waits, while it does."""
    allocation: "Allocation | None" = None
    """Where it is offered or runs."""
    started: float = 0.0
    losses: int = 0
    cold: bool = False
    warns: bool = False
    """It is to get a signal shortly before its time limit."""
    killed: bool = False
    inherited: bool = False
    """From a leader that died: it can be followed, but not run again."""


@dataclass(slots=True, eq=False)
class Allocation:
    number: int
    pool: "Pool"
    name: str
    submitted: float
    id: str | None = None
    phase: Phase = Phase.NEW
    started: float | None = None
    host: str | None = None
    heard: float = 0.0
    """When its runner last reported."""
    silent: bool = False
    """It has missed a report since then."""
    offers: dict[int, Job] = field(default_factory=dict)
    changed: float = 0.0
    """When it was last offered work, took it or finished it."""
    job: Job | None = None
    jobs_done: int = 0
    spent: float = 0.0
    """How much of its time was gone when `job` started, by its runner's clock."""
    warm: bool = False
    """`job` was forked from an imported engine."""
    alive: Alive = field(default_factory=Alive)
    ended: Ended | None = None
    """The report on `job`, while the scheduler's word is awaited."""
    left: Left | None = None
    stopped: float | None = None
    cancelled: float | None = None
    status: Status | None = None
    misses: int = 0
    listed: bool = False
    """Some answer of the scheduler's has shown it."""
    seen_waiting: bool = False
    """It was listed as waiting after its start, so a later ending may be that of a second start."""
    avoids: bool = False
    """It was asked to keep off some nodes."""
    final: Status | None = None
    """The scheduler's last word."""
    final_at: float = 0.0
    time_limit: int | None = None

    @property
    def job_came_late(self) -> bool:
        """Whether `job` started with less time left than it declared."""
        assert self.job is not None
        declared = self.job.shape.walltime or self.time_limit
        if not (declared and self.time_limit):
            return self.spent > tuning.LATE
        return declared - (max(self.time_limit, declared) - self.spent) > min(tuning.LATE, declared / 10 + 2)


@dataclass(frozen=True, slots=True)
class Outcome:
    cause: Cause
    detail: str = ""
    ended: Ended | None = None
    allocation: Allocation | None = None

    @property
    def succeeded(self) -> bool:
        return self.cause is Cause.SUCCESS


def warning_time(limit: int) -> float:
    """An allocation's age when its job is warned of the limit. Schedulers count in minutes."""
    limit = ceil(limit / 60) * 60
    return limit - min(tuning.WARNING, limit / 10)


class ArraySizes:
    """After an array is refused, a single job shows whether its size was the reason. Sizes then double."""

    def __init__(self) -> None:
        self.most = sys.maxsize
        self._granted = 0
        self._refused = sys.maxsize

    def granted(self, count: int) -> None:
        self._granted = max(self._granted, count)
        if count == self.most and 2 * count < self._refused:
            self.most = 2 * count

    def refused(self, count: int) -> bool:
        """Returns whether a smaller submission is worth a try."""
        if count > 1:
            self._granted = self._granted if self._granted < count else 0
            self._refused, self.most = count, max(1, self._granted)
        return count > 1


class Pool:
    """The allocations of one shape, and the jobs that wait for them."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.waiting: dict[str, OrderedDict[Job, None]] = {}
        """By name, oldest first."""
        self.pending: OrderedDict[int, Allocation] = OrderedDict()
        self.serving: dict[int, Allocation] = {}
        """Those that are idle or busy."""
        self.idle: dict[int, Allocation] = {}
        self.submitted = float("-inf")
        self.has_run = False
        self.failed_starts = 0
        """The rounds of allocations that have ended without a job, since a job last started."""
        self.failed_at = float("-inf")
        self.unexplained = 0
        """Refusals in unknown words, since a submission last worked."""
        self.avoids_nodes = True
        """False once keeping off the run's bad nodes may have kept its jobs from running."""
        self.arrays = ArraySizes()
        self.surplus: tuple[float, int] | None = None
        """Since when, and at least how many, pending allocations have had no job to wait for."""

    @property
    def count(self) -> int:
        return sum(map(len, self.waiting.values()))

    @property
    def empty(self) -> bool:
        return not (self.waiting or self.pending or self.serving)

    def add(self, job: Job, *, first: bool = False) -> None:
        jobs = self.waiting.setdefault(job.name, OrderedDict())
        jobs[job] = None
        if first:
            jobs.move_to_end(job, last=False)
        job.pool = self

    def remove(self, job: Job) -> None:
        jobs = self.waiting[job.name]
        del jobs[job]
        if not jobs:
            del self.waiting[job.name]
        job.pool = None

    def oldest(self, name: str) -> Job:
        return next(iter(self.waiting[name]))

    def jobs(self) -> list[Job]:
        return [job for jobs in self.waiting.values() for job in jobs]


@dataclass(slots=True)
class Seen:
    count: int = 0
    mean: float = 0.0
    """Of about the last ten."""
    longest: float = 0.0
    trusted: bool = True
    """False once a job of this name was cut short in an allocation that it was expected to fit."""


class Durations(dict[str, Seen]):
    """How long the jobs of each name have taken so far."""

    def observe(self, name: str, seconds: float) -> None:
        seen = self.setdefault(name, Seen())
        seen.count += 1
        seen.mean += (seconds - seen.mean) / min(seen.count, 10)
        seen.longest = max(seen.longest, seconds)

    def expected(self, name: str) -> float:
        """A name not seen to finish may take any time."""
        return seen.mean if (seen := self.get(name)) else float("inf")

    def distrust(self, name: str) -> None:
        if seen := self.get(name):
            seen.trusted = False
