"""A run as its record tells it: jobs and allocations, each with its times."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape


class JobState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    RETRIED = "retried"
    """It did not succeed, and a later attempt took its place."""


class RunState(StrEnum):
    RUNNING = "running"
    ENDED = "ended"
    ABANDONED = "abandoned"
    """The record has no last line, and the leader shows no sign of life."""


@dataclass(slots=True)
class Allocation:
    number: int
    name: str = field(default="", kw_only=True)
    """Its submission's."""
    shape: Shape | None = None
    id: str | None = None
    host: str | None = None
    submitted: float | None = None
    started: float | None = None
    ended: float | None = None


@dataclass(slots=True)
class Job:
    """One attempt at one job."""

    number: int
    name: str
    label: str
    shape: Shape
    log: str | None
    queued: float
    state: JobState = JobState.WAITING
    started: float | None = None
    ended: float | None = None
    allocation: Allocation | None = None
    cause: str | None = None
    detail: str = ""
    again: bool = False
    """It was cut short through no fault of its own."""
    exit_code: int | None = None
    seconds: float | None = None
    cpu_seconds: float | None = None
    peak_memory: int | None = None

    @property
    def title(self) -> str:
        return f"{self.name} ({self.label})" if self.label else self.name

    @property
    def failed(self) -> bool:
        """Whether this attempt failed, whatever became of later ones."""
        return self.state in (JobState.FAILED, JobState.RETRIED)

    @property
    def why(self) -> str:
        """The cause of its end, and what more is known."""
        if self.cause and self.cause not in self.detail.lower():
            return f"{self.cause}: {self.detail}" if self.detail else self.cause
        return self.detail

    @property
    def parallel(self) -> bool:
        """Launchers start ranks outside the job's process tree, so its CPU and memory figures miss most of the work."""
        return self.shape.processes > 1

    @property
    def wait(self) -> float | None:
        return None if self.started is None else max(self.started - self.queued, 0)

    @property
    def cpus_used(self) -> float | None:
        """How many CPUs it kept busy on average."""
        if self.cpu_seconds is None or not self.seconds or self.parallel:
            return None
        return self.cpu_seconds / self.seconds

    @property
    def memory_used(self) -> int | None:
        return None if self.parallel else self.peak_memory

    @property
    def granted(self) -> Shape:
        """The limits it ran under, which a shared allocation may set a little above its request."""
        return (self.allocation and self.allocation.shape) or self.shape

    def died_of(self, cause: Cause) -> bool:
        return self.cause == cause and not self.again


@dataclass
class Run:
    name: str
    path: str
    """The run's directory."""
    engine: str = "unknown engine"
    scheduler: str = "unknown scheduler"
    directory: str = ""
    host: str = ""
    pid: int | None = None
    state: RunState = RunState.RUNNING
    started: float = 0
    until: float = 0
    """The end; or, for a run without one, the latest moment that anything is known about."""
    jobs: list[Job] = field(default_factory=list)
    allocations: dict[int, Allocation] = field(default_factory=dict)
    unanswered: dict[int, int] = field(default_factory=dict)
    """Submissions with no recorded answer: each one's first allocation, and its count."""
    reasons: dict[str, int] = field(default_factory=dict)
    calls: dict[str, int] = field(default_factory=dict)
    damaged: int = 0
    """How many lines of the record were passed over."""

    @property
    def seconds(self) -> float:
        return max(self.until - self.started, 0)

    def span(self, part: Job | Allocation) -> float:
        """How long a job or an allocation has run."""
        if isinstance(part, Job) and part.seconds is not None:
            return part.seconds
        if part.started is None:
            return 0
        return max((self.until if part.ended is None else part.ended) - part.started, 0)


def by_name(jobs: Iterable[Job]) -> dict[str, list[Job]]:
    """Jobs by rule, the rules in order of first appearance."""
    rules = defaultdict(list)
    for job in jobs:
        rules[job.name].append(job)
    return dict(rules)
