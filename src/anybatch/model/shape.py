"""A resolved request: what one allocation must provide, before any scheduler's spelling."""

from dataclasses import dataclass, replace

from humanfriendly import format_size, format_timespan


@dataclass(frozen=True)
class Scratch:
    """Node-local space of one kind that the site defines."""

    kind: str
    resource: str | None = None
    """The scheduler's name for it. With none, no size is sent."""
    path: str | None = None
    """Where a job's own directory is made. Variables in it are expanded on the node."""
    size: int | None = None
    """Bytes per node."""


@dataclass(frozen=True)
class Shape:
    """Sizes are bytes and times are seconds. `None` leaves the choice to the site."""

    nodes: int = 1
    processes_per_node: int = 1
    cpus_per_process: int = 1
    free_placement: bool = False
    """Only a process count was declared, so the scheduler may spread this one "node" over several hosts."""
    memory: int | None = None
    """Per node."""
    memory_is_per_cpu: bool = False
    """It was declared per CPU, so `memory` is a whole multiple of `cpus_per_node`."""
    gpus_per_node: int = 0
    gpu_model: str | None = None
    walltime: int | None = None
    exclusive: bool = False
    queue: str | None = None
    account: str | None = None
    qos: str | None = None
    reservation: str | None = None
    cluster: str | None = None
    props: tuple[tuple[str, bool | str], ...] = ()
    scratch: Scratch | None = None
    resource_spec: str | None = None
    native: tuple[tuple[str, str], ...] = ()
    """Values that only the scheduler in use understands, such as a raw constraint expression."""
    extra: tuple[str, ...] = ()
    """More arguments for the submit command, already split into words."""
    skip: tuple[str, ...] = ()
    """Names of generated options or resources to leave out."""
    reuse: bool = True
    """Whether the job may share an allocation with others, one after another."""
    real_id: bool = False
    """It goes by the scheduler's own id, never by an alias. See `with_real_id`."""

    @property
    def processes(self) -> int:
        return self.nodes * self.processes_per_node

    @property
    def cpus_per_node(self) -> int:
        return self.processes_per_node * self.cpus_per_process

    @property
    def cpus(self) -> int:
        return self.nodes * self.cpus_per_node

    @property
    def family(self) -> "Shape":
        """What jobs must have in common to share an allocation: all but the amounts that `serves` compares."""
        return replace(self, memory=None, walltime=None, scratch=self.scratch and replace(self.scratch, size=None))

    def with_real_id(self) -> "Shape":
        return replace(self, reuse=False, real_id=True)

    def serves(self, job: "Shape") -> bool:
        """Whether an allocation of this shape may run a job of the same family: never less, at most a quarter more."""
        if not job.reuse:
            return self == job
        return (
            _close_above(self.memory, job.memory)
            and _close_above(self.walltime, job.walltime)
            and _close_above(self.scratch.size if self.scratch else None, job.scratch.size if job.scratch else None)
        )

    def __str__(self) -> str:
        per_node = " per node" if self.nodes > 1 else ""
        parts = [
            f"{self.nodes} nodes" if self.nodes > 1 else "",
            f"{self.processes} processes" if self.processes > 1 else "",
            f"{self.cpus} CPU{'s' if self.cpus > 1 else ''}",
            f"{format_size(self.memory, binary=True)} memory{per_node}" if self.memory else "",
            f"{self.gpus_per_node} GPU{'s' if self.gpus_per_node > 1 else ''}{per_node}" if self.gpus_per_node else "",
            format_timespan(self.walltime) if self.walltime else "",
            f"queue {self.queue}" if self.queue else "",
            f"account {self.account}" if self.account else "",
        ]
        return ", ".join(filter(None, parts))


def _close_above(granted: int | None, asked: int | None) -> bool:
    if granted is None or asked is None:
        return granted == asked
    return asked <= granted and 4 * granted <= 5 * asked
