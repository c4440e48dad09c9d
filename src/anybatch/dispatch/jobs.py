"""A job as an engine's adapter hands it over."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from anybatch.dispatch.state import Job, Outcome
from anybatch.planning import Plan
from anybatch.rundir import nfs
from anybatch.rundir.messages import Traits


@dataclass(slots=True)
class Command(Traits):
    """What a job runs."""

    argv: list[str]
    module: str | None = None
    """If set, `argv` holds the arguments of `python -m module`, and the job may start warm."""
    environment: dict[str, str | None] = field(default_factory=dict)
    warn: bool = False
    """Send it SIGUSR2 shortly before the time limit."""

    def refresh(self) -> None:
        nfs.refresh([*self.outputs, *self.paths], self.updated)


@dataclass(slots=True, eq=False)
class QueuedJob(Job):
    """A job with its command, which the dispatcher's decisions never look at."""

    command: Command = field(default_factory=lambda: Command([]))
    log: str = os.devnull
    on_end: Callable[["QueuedJob", Outcome], None] = lambda job, outcome: None


@dataclass(slots=True)
class JobSpec:
    name: str
    label: str
    plan: Plan
    command: Command
    on_end: Callable[[Outcome, str], None]
    """Called from another thread, with the outcome and, after a failure, the whole message for the user."""
    key: Hashable = None
    """Equal for a job and its retry."""
    title: str | None = None
    log: str | None = None
    retell: Callable[[Plan], Command] | None = None
    """The command for a plan that a retry has changed."""

    def __str__(self) -> str:
        return f"{self.name} ({self.label})" if self.label else self.name
