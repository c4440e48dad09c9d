"""What is known about a cluster."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NodeType:
    """The size of some of a queue's nodes. `None` is unknown."""

    cpus: int | None = None
    memory: int | None = None
    gpus: int | None = None
    gpu_models: tuple[str, ...] = ()


@dataclass(frozen=True)
class Queue:
    """A queue and its limits for one job, in bytes and seconds. `None` is no limit, or none known."""

    name: str
    default: bool = False
    usable: bool = True
    """False when it is closed, or known to be forbidden to this user."""
    accounts: tuple[str, ...] | None = None
    """The only accounts that may use it."""
    priority: int = 0
    max_walltime: int | None = None
    default_walltime: int | None = None
    max_nodes: int | None = None
    max_cpus: int | None = None
    max_memory: int | None = None
    """For the whole job."""
    max_gpus: int | None = None
    node_types: tuple[NodeType, ...] = ()
    """Empty when unknown."""
    min_nodes: int = 1
    denied_accounts: tuple[str, ...] = ()
    qos: tuple[str, ...] | None = None
    """The only qualities of service that may use it."""
    preemptible: bool = False
    whole_nodes: bool = False
    cpu_price: float = 1
    """What the site bills for a CPU here."""


@dataclass(frozen=True)
class Finding:
    """One fact about the site. The user overrides it by giving `key` in the `site` setting."""

    key: str
    value: str
    source: str
    """The command or file that said so, "the site setting", or "assumed"."""


@dataclass(frozen=True)
class Site:
    version: str = "unknown version"
    array_limit: int = 1000
    """The most elements in one submission. 1 means no arrays."""
    queues: tuple[Queue, ...] = ()
    """Empty when they could not be read."""
    findings: tuple[Finding, ...] = ()
    routes: bool = False
    """A filter of the site's sees each submission, and may send it to another queue."""
