"""Jobs and allocations as the dispatcher sees them, and the world that it acts on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil
from typing import TYPE_CHECKING, Any, Protocol

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.rundir.messages import Alive, Ended, Left, Order, Report
from anybatch.rundir.record import Entry
from anybatch.schedulers.base import Scheduler, Status, Submission

if TYPE_CHECKING:
    from anybatch.dispatch.pool import Pool

# Schedulers enforce a limit no more exactly than this.
_LATE_SECONDS = 15
_WARNING_SECONDS = 30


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
    """The report on `job`, while the scheduler's verdict is awaited."""
    left: Left | None = None
    stopped: float | None = None
    cancelled: float | None = None
    status: Status | None = None
    misses: int = 0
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
            return self.spent > _LATE_SECONDS
        return declared - (max(self.time_limit, declared) - self.spent) > min(_LATE_SECONDS, declared / 10 + 2)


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
    return limit - min(_WARNING_SECONDS, limit / 10)


class World(Protocol):
    """All of the dispatcher's I/O and its clock. No method raises, and none waits for the scheduler."""

    now: float
    files_failed: float
    """When the run directory last refused a write. Runners may be silent for the same reason."""

    def submission(self, title: str, shape: Shape, first: int, count: int, avoid: tuple[str, ...]) -> Submission: ...

    def call(self, work: Callable[[Scheduler], Any], then: Callable[[Any], None]) -> None:
        """Later, `then` gets what `work` returned, or the error that it raised."""

    def offer(self, allocation: Allocation, job: Job) -> None: ...

    def tell(self, allocation: int, order: Order) -> None: ...

    def revoke(self, ticket: int) -> bool:
        """True only if no runner has taken the ticket, and none ever will."""

    def reports(self, allocation: int, *, final: bool = False) -> list[Report]:
        """What its runner has said since the last call."""

    def redirect(self, allocation: int, successor: int) -> None:
        """When it starts again, it is to go by another number."""

    def output(self, allocation: int) -> str:
        """The last of what its script printed."""

    def finish(self, job: Job, outcome: Outcome) -> None: ...

    def note(self, entry: Entry) -> None: ...

    def say(self, level: int, text: str) -> None: ...
