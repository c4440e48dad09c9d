"""What a launcher is given, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from anybatch.errors import RequestError
from anybatch.model.shape import Shape


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    variables: Mapping[str, str] = field(default_factory=dict)
    """Added to its environment."""
    unset: tuple[str, ...] = ()


@dataclass(frozen=True)
class Ranks:
    """`count` consecutive ranks that run the same command."""

    count: int
    argv: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    shape: Shape
    hosts: Mapping[str, int]
    """How many ranks each host gets, in rank order. Empty where there is no scheduler: all run on this machine."""
    remote: bool = False
    """Some ranks run on another host than the job's script, and so do not see its temporary directory."""

    @property
    def slots(self) -> list[str]:
        """Each rank's host."""
        hosts = self.hosts or {"localhost": self.shape.processes}
        return [host for host, ranks in hosts.items() for _ in range(ranks)]


@dataclass(frozen=True)
class Launcher(ABC):
    program: str
    flags: tuple[str, ...]
    """The site's, then the task's. They come after ours."""
    environment: Mapping[str, str]

    joins_ranks: ClassVar[bool] = True
    """Whether the processes it starts form one MPI world."""

    @abstractmethod
    def command(self, layout: Layout, programs: Sequence[Ranks], files: Path, exported: Sequence[str]) -> Command:
        """Host lists and the like are written into `files`. The variables named in `exported` must reach each rank."""

    def _unless_given(self, *option: str, aliases: Sequence[str] = ()) -> tuple[str, ...]:
        """One of our options with its values, or nothing if the user's flags set it."""
        names = {name.partition("=")[0].lstrip("-") for name in (option[0], *aliases)}
        given = {flag.partition("=")[0].lstrip("-") for flag in self.flags if flag.startswith("-")}
        return () if names & given else option

    def _only(self, programs: Sequence[Ranks]) -> Ranks:
        if len(programs) > 1:
            raise RequestError(f"{self.program} cannot start several programs as one job. Use runner='mpirun'.")
        return programs[0]


@dataclass(frozen=True)
class LaunchSupport:
    """One scheduler's part in launching."""

    host_slots: Callable[[Mapping[str, str], Shape], dict[str, int]]
    """From a job's environment: each of its hosts, in order, and how many of the shape's processes fit there."""
    variables: str
    """A pattern for the start of the names that describe an allocation to launchers."""
    launchers: Mapping[str, type[Launcher]] = field(default_factory=dict)
    """Those that work under this scheduler only, by program name."""
    default_launcher: Callable[[Mapping[str, str]], str] = lambda environment: "mpirun"
    script_runs_apart: Callable[[Mapping[str, str]], bool] = lambda environment: False
    """Whether the job's script is on a host that takes no ranks."""


def required(environment: Mapping[str, str], name: str) -> str:
    if not environment.get(name):
        raise RequestError(
            f"{name} is not set, so the allocation's hosts are unknown. "
            "Whatever starts the task must pass the scheduler's variables on."
        )
    return environment[name]
