"""What the leader and a runner tell each other. Each allocation has a file of orders and a file of reports."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

# An offer that waited behind a job for longer than this is void: the leader that made it may have died since.
BACKLOG_SECONDS = 1.0
ALIVE_SECONDS = 15.0

# A runner that cannot write its reports has only its exit code left to speak with.
CANNOT_WRITE = 96
CANNOT_WRITE_SUCCESS = 95
"""The last job that it was heard to take has succeeded."""

PROOF_VARIABLE = "ANYBATCH_PROOF"
SHARED_TMPDIR_VARIABLE = "ANYBATCH_SHARED_TMPDIR"
"""The temporary directory that a job would have without us."""
EXPORTED_VARIABLE = "ANYBATCH_EXPORTED"
"""Set for the submit command, to the run's tag. Where it arrives, so has the rest of the environment."""


@dataclass(frozen=True, slots=True)
class Names:
    """How a scheduler tells a job about itself."""

    id: Sequence[str]
    """The variables that hold its id. The first is always set."""
    index: str
    """Inside an array element, its index, counted from 1. Unset or 0 in a plain job."""
    allocation: str
    """A pattern for the whole names of variables that describe one allocation, and so must not reach another."""
    array: str
    """A pattern for those that only an array element has."""
    no_array: dict[str, str] = field(default_factory=dict)
    """What a plain job has in their place."""
    title: Sequence[str] = ()
    """The variables that hold its name, with an element's index in brackets."""
    elements_have_ids: bool = False
    """Each array element's id is its own, and looks like a plain job's."""
    element: str = ""
    """How commands name an element, with variables in braces, if that is not by its id."""
    id_has_host: bool = False
    commands: Sequence[str] = ()
    """Those that take a job's id, from their arguments or their environment."""
    in_steps: dict[str, str] = field(default_factory=dict)
    """Variables with which those commands pass an alias on to what they start. A space is written %20."""
    export: str = ""
    """A variable with which a limited export would go on to limit what the job starts."""


@dataclass(slots=True)
class RunnerConfig:
    """What holds for all of a run's jobs."""

    directory: str
    """Where the engine was launched, and jobs start."""
    workdir: str
    """What the paths in an offer are relative to."""
    umask: int
    setup: str | None
    names: Names
    environment: dict[str, str]
    tmpdir: str | None
    """The user's own."""
    first_alias: int

    def write(self, path: str) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            json.dump(asdict(self), file)

    @classmethod
    def read(cls, path: str) -> "RunnerConfig":
        with open(path, "rb") as file:
            values = json.load(file)
        return cls(**values | {"names": Names(**values["names"])})


@dataclass(slots=True, kw_only=True)
class Traits:
    """What an engine says of a job, and its runner needs to know."""

    outputs: list[str] = field(default_factory=list)
    """What to remove if the job exits 0 and yet has failed."""
    fingerprint: str | None = None
    """Equal for a restarted engine's job if, and only if, this one's result will do for it."""
    paths: list[str] = field(default_factory=list)
    """What else it reads or writes. Its node looks at these afresh before it, and the leader after."""
    updated: list[str] = field(default_factory=list)
    """Files and trees that it, or a job before it, changes in place."""
    proves: bool = False
    """Exit code 0 counts only if the job has made the file that `PROOF_VARIABLE` names."""
    logs: list[str] = field(default_factory=list)
    """Where its tools write their messages."""
    starts_tools: bool = False
    """Its main process is the engine's, and only starts the user's programs."""


@dataclass(slots=True)
class Offer(Traits):
    """Run this job, if you win the claim on its ticket. Each attempt to place a job has a new ticket."""

    ticket: int
    job: int
    argv: list[str]
    log: str
    environment: dict[str, str | None] = field(default_factory=dict)
    """Changes to the run's. None unsets a variable."""
    module: str | None = None
    """If set, `argv` holds the arguments of `python -m module`."""
    warm: bool = False
    """The module may be imported once, and forked for each job."""
    memory: int | None = None
    scratch: str | None = None
    warn_at: float | None = None
    """Ask the leader about the time limit when the allocation is this many seconds old."""
    warning_signal: int | None = None
    """The user has asked the scheduler to send this ahead of the time limit."""


@dataclass(slots=True)
class Leave:
    """Finish the job you hold, and take no other."""


@dataclass(slots=True)
class Stop:
    """End this job if you hold it."""

    ticket: int


@dataclass(slots=True)
class Warn:
    """A new `warn_at`. If it answers the runner's question and has passed, send the job SIGUSR2."""

    ticket: int
    at: float | None


Order = Offer | Leave | Stop | Warn


@dataclass(slots=True)
class Hello:
    host: str


@dataclass(slots=True)
class Took:
    ticket: int
    warm: bool = False
    age: float = 0.0
    """The allocation's, in seconds."""


@dataclass(slots=True)
class Alive:
    """Sent while a job runs, now and then and whenever something here changes."""

    warm: bool = False
    """The imported engine still takes up some of the allocation's memory."""
    peak_memory: int | None = None
    interrupted: int | None = None
    near_limit: bool = False
    """The job is due its warning, unless the scheduler has changed the limit."""


@dataclass(slots=True)
class Ended:
    """The job has no process left."""

    ticket: int
    seconds: float
    exit_code: int | None = None
    signal: int | None = None
    """What the job's main process died of."""
    interrupted: int | None = None
    """A signal that came for the whole allocation while the job ran."""
    warned: bool = False
    stopped: bool = False
    out_of_memory: bool = False
    error: str | None = None
    """Why it could not be started."""
    cpu_seconds: float | None = None
    peak_memory: int | None = None
    kept: str | None = None
    """The scratch directory of a failed job."""
    fault: str | None = None
    """Why an exit code of 0 is not to be believed."""
    doubtful: bool = False
    """It got the warning signal that the user asked for, which is one that a cancel also sends."""
    needs_real_id: bool = False
    """It could not be given an alias for the allocation's id, or has failed with a message about its alias."""
    last: bool = False
    """The runner takes no other job."""

    @property
    def succeeded(self) -> bool:
        cut_short = self.interrupted or self.warned or self.stopped
        return self.exit_code == 0 and not (cut_short or self.out_of_memory or self.fault)


@dataclass(slots=True)
class Left:
    """The allocation has no job's process left, and will start none."""

    crash: str | None = None


Report = Hello | Took | Alive | Ended | Left
