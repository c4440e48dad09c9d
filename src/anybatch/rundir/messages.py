"""What the leader and a runner tell each other. Each allocation has a file of orders and a file of reports."""

import json
import os
from dataclasses import asdict, dataclass, field

# An offer that waited behind a job for longer than this is void: the leader that made it may have died since.
BACKLOG_SECONDS = 1.0
ALIVE_SECONDS = 15.0

# A runner that cannot write its reports has only its exit code left to speak with.
CANNOT_WRITE = 96
CANNOT_WRITE_SUCCESS = 95
"""The last job that it was heard to take has succeeded."""

PROOF_VARIABLE = "ANYBATCH_PROOF"


@dataclass(slots=True)
class Briefing:
    """What holds for all of a run's jobs."""

    directory: str
    umask: int
    setup: str | None
    id_variable: str
    environment: dict[str, str] | None
    """The leader's, if the scheduler does not carry it."""
    allocation_variables: str

    def write(self, path: str) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            json.dump(asdict(self), file)

    @classmethod
    def read(cls, path: str) -> "Briefing":
        with open(path, "rb") as file:
            return cls(**json.load(file))


@dataclass(slots=True)
class Offer:
    """Run this job, if you win the claim on its ticket. Each attempt to place a job has a new ticket."""

    ticket: int
    job: int
    argv: list[str]
    log: str
    environment: dict[str, str] = field(default_factory=dict)
    module: str | None = None
    """If set, `argv` holds the arguments of `python -m module`."""
    warm: bool = False
    """The module may be imported once, and forked for each job."""
    memory: int | None = None
    scratch: str | None = None
    warn_at: float | None = None
    """Send the job SIGUSR2 when the allocation is this many seconds old."""
    outputs: list[str] = field(default_factory=list)
    """What to remove if the job exits 0 and yet has failed."""
    fingerprint: str | None = None
    """Equal for a restarted engine's job if, and only if, this one's result will do for it."""
    paths: list[str] = field(default_factory=list)
    """What else the job reads or writes, and other machines may have changed."""
    updated: list[str] = field(default_factory=list)
    """Files and trees that jobs change in place."""
    proves: bool = False
    """Exit code 0 counts only if the job has made the file that `PROOF_VARIABLE` names."""


@dataclass(slots=True)
class Leave:
    """Finish the job you hold, and take no other."""


@dataclass(slots=True)
class Stop:
    """End this job if you hold it."""

    ticket: int


Order = Offer | Leave | Stop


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

    @property
    def succeeded(self) -> bool:
        cut_short = self.interrupted or self.warned or self.stopped
        return self.exit_code == 0 and not (cut_short or self.out_of_memory or self.fault)


@dataclass(slots=True)
class Left:
    """The allocation has no job's process left, and will start none."""

    crash: str | None = None


Report = Hello | Took | Alive | Ended | Left
