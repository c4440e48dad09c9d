"""What the dispatcher needs from a scheduler."""

import re
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import ClassVar

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.model.site import Site
from anybatch.rundir.messages import Names
from anybatch.schedulers import overrides
from anybatch.schedulers.commands import Commands, Reply
from anybatch.schedulers.dialect import Dialect
from anybatch.schedulers.launch.base import LaunchSupport
from anybatch.settings import Settings

# Any scheduler may have set these for the allocation that the leader itself runs in.
ALLOCATED_DEVICES = "CUDA_VISIBLE_DEVICES|ROCR_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"


@dataclass(frozen=True)
class Submission:
    """`count` alike allocations, sent in one call. With a count of 1 it is a plain job, not an array."""

    name: str
    """Unique to this submission: a letter, then at most 99 letters, digits, `_`, `.` and `-`."""
    shape: Shape
    count: int = 1
    script: str = ""
    """A bash script with no directives in it. It redirects its own output, and changes to its own directory."""
    output: str = "/dev/null"
    """An existing directory's file, for whatever the scheduler itself prints. Array elements may share it."""
    avoid: tuple[str, ...] = ()
    """Nodes to keep off, where the scheduler can say so."""


class State(StrEnum):
    PENDING = "pending"
    HELD = "held"
    RUNNING = "running"
    """Also while it is being started, or torn down."""
    SUSPENDED = "suspended"
    UNREACHABLE = "unreachable"
    """The scheduler lost touch with the host. The job may well be alive."""
    ENDED = "ended"
    GONE = "gone"
    """The scheduler answered, and does not know this id."""


@dataclass(frozen=True)
class Status:
    state: State
    cause: Cause | None = None
    """Why it ended. `SUCCESS` speaks of the script only, and never makes a job a success."""
    detail: str = ""
    """The scheduler's own words: why it waits, who cancelled it, which limit it met."""
    hopeless: bool = False
    """It waits, and will never start unless someone steps in."""
    exit_code: int | None = None
    time_limit: int | None = None
    """Seconds granted, if the answer says."""
    host: str | None = None
    """The first node, as `Submission.avoid` would name it."""


def read_signal(text: str) -> int | None:
    """By its number, or its name with or without SIG."""
    number = int(text) if text.isdecimal() else signal.Signals.__members__.get(f"SIG{text.upper().removeprefix('SIG')}")
    return int(number) if number else None


class SchedulerError(Exception):
    """A command did not do its work. The text is the scheduler's own."""


class Rejected(SchedulerError):
    """The submission was refused, and would be again."""


class LimitReached(SchedulerError):
    """The submission was refused for its size, or because the user has too many jobs. Fewer, or later, may work."""


class Unavailable(SchedulerError):
    """No clear answer. After a submission, the jobs may or may not exist."""


class Unexplained(Unavailable):
    """A submission failed in words that mean nothing to us: an outage, or a refusal by the site's own filter."""


class Scheduler(ABC):
    """Methods block, and are called under `lock`. None retries: the dispatcher does that."""

    name: ClassVar[str]
    names: ClassVar[Names]
    site_keys: ClassVar[overrides.SiteKeys] = {"array_limit": overrides.COUNT}
    """The findings that the `site` setting can override."""

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        self.settings = settings
        self.lock = threading.Lock()
        if self.names.id[0] in environment:
            inherited = re.compile(f"{self.names.allocation}|{ALLOCATED_DEVICES}")
            environment = {name: value for name, value in environment.items() if not inherited.fullmatch(name)}
        self.commands = Commands(environment, settings.command_timeout)
        overrides.check(settings.site, self.site_keys, self.name)

    @cached_property
    def site(self) -> Site:
        return self.discover()

    def avoiding(self, submission: Submission, node_of: Callable[[str], str] = str) -> Submission:
        """With the `exclude_nodes` setting added. `node_of` names a bad host's node, or gives nothing."""
        named = self.settings.exclude_nodes
        learned = (node_of(host) for host in submission.avoid if host not in named)
        return replace(submission, avoid=(*named, *filter(None, learned)))

    def try_out(self, shape: Shape) -> str | None:
        """The queue that a request would go to, if that can be had without submitting it. Raises `Rejected`."""
        return None

    @staticmethod
    def warning_signal(shape: Shape) -> int | None:
        """The signal that the job's own options ask for ahead of its time limit."""
        return None

    @abstractmethod
    def discover(self) -> Site:
        """Learn about the site in few calls. What cannot be read is assumed, so this also works with no cluster."""

    @abstractmethod
    def submit_command(self, submission: Submission) -> list[str]:
        """The command that takes the script on its standard input. Raises `RequestError` for what it cannot express."""

    @abstractmethod
    def submit(self, submission: Submission) -> list[str]:
        """Return one id per allocation, in index order. Raises `Rejected`, `LimitReached` or `Unavailable`."""

    @abstractmethod
    def find(self, submission: Submission) -> list[str]:
        """What `submit` would have returned, looked up by name: empty if it made no job. Raises `Unavailable`."""

    @abstractmethod
    def status(self, names: Mapping[str, str]) -> dict[str, Status]:
        """Ask about ids, each given with its submission's name, in one batched call where possible.

        An id left out of the answer means no news. Raises `Unavailable` if there is no answer at all.
        """

    @abstractmethod
    def cancel(self, ids: Sequence[str]) -> None:
        """Cancel in as few calls as possible. Ids that have ended are no error. Raises `Unavailable`."""


Probe = Callable[..., Reply]


@dataclass(frozen=True)
class Descriptor:
    """All that the registry knows of a scheduler."""

    name: str
    scheduler: str
    """Its class, as `module:name`. That is imported only when the scheduler is used."""
    programs: tuple[str, ...] = ()
    """It is detected where all of these are on PATH, and never if there are none."""
    dialect: Dialect = Dialect()  # noqa: RUF009
    launch: LaunchSupport | None = None
    objection: Callable[[Probe], str | None] = lambda run: None
    """Why the programs on PATH are another scheduler's."""
    answers: Callable[[Probe], bool] = lambda run: True
    """Whether its server is up. Asked only when several schedulers are found."""
