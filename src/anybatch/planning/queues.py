"""Whether a shape fits a queue's limits, and which queue suits it best."""

import math
import re
from dataclasses import replace
from typing import Literal, NamedTuple

from humanfriendly import format_size, format_timespan
from humanfriendly.text import pluralize

from anybatch.model.layers import CPUS, GEOMETRY, GPUS, MEMORY
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType, Queue

Resource = Literal["memory", "walltime"]
NOT_ALLOWED = "and is picked only if the choose_from setting names it"
# Schedulers have no field for a queue's purpose, but sites name them alike.
_PURPOSES = {
    "tests": "debug|dbg|test|testing|dev|devel|develop|development",
    "interactive work": "interactive|inter|int|interact|viz|vis|visualization|jupyter|ood",
    "transfers": "transfer|xfer|copy|copyq|datamover|dtn|archive",
    "jobs that may be preempted": "preempt|preemptable|preemptible|scavenge|scavenger|spot|killable|requeue|standby",
}


class Misfit(NamedTuple):
    limit: str
    """Completes "queue X ...". It quotes nothing of the job, so that alike jobs share one notice."""
    keys: tuple[str, ...] = ()
    """The request keys that it is about."""


def barred(shape: Shape, queue: Queue) -> Misfit | None:
    """Why a queue that nobody asked for must not be picked, whatever its size."""
    if not queue.usable:
        return Misfit("is closed to you")
    # Slurm holds accounts in lower case. With none given, the default queue is left to judge the user's default one.
    account = shape.account and shape.account.lower()
    admitted = queue.accounts is None or account in [name.lower() for name in queue.accounts]
    if not admitted and (account or not queue.default):
        return Misfit(f"admits only the accounts {', '.join(queue.accounts or ())}", ("account",))
    if account in queue.denied_accounts:
        return Misfit("denies that account", ("account",))
    if shape.qos and queue.qos is not None and shape.qos.lower() not in queue.qos:
        return Misfit(f"admits only the QOS {', '.join(queue.qos)}", ("qos",))
    if shape.nodes < queue.min_nodes and not queue.default:
        return Misfit(f"takes only jobs of at least {queue.min_nodes} nodes", GEOMETRY)
    return None


def unsuitable(shape: Shape, queue: Queue, usual: Queue) -> Misfit | None:
    """Why a user would not want a queue picked in place of the `usual` one, though the job fits it."""
    words = set(re.findall("[a-z]+", queue.name.lower()))
    fills_a_node = shape.exclusive or any(shape.cpus_per_node >= (node.cpus or math.inf) for node in queue.node_types)
    reasons = {
        **{f"is meant for {purpose}": not words.isdisjoint(names.split("|")) for purpose, names in _PURPOSES.items()},
        "is meant for jobs with GPUs": _for_gpus(queue) and not _for_gpus(usual) and not shape.gpus_per_node,
        "is preemptible": queue.preemptible and not usual.preemptible,
        "hands out whole nodes": queue.whole_nodes and not usual.whole_nodes and not fills_a_node,
        # A job that needs GPUs has no cheaper place to go.
        "costs more": queue.cpu_price > usual.cpu_price and not shape.gpus_per_node,
    }
    return next((Misfit(f"{reason}, {NOT_ALLOWED}") for reason, holds in reasons.items() if holds), None)


def _for_gpus(queue: Queue) -> bool:
    has_gpus = [bool(node.gpus) for node in queue.node_types if node.gpus is not None]
    return all(has_gpus) if has_gpus else "gpu" in queue.name.lower()


def exceeded(shape: Shape, queue: Queue) -> Misfit | None:
    """The first of the queue's limits that the shape is over."""
    # A QOS or a reservation can lift a queue's limits, though it cannot enlarge a node.
    liftable = shape.qos or shape.reservation
    if not liftable and _over(shape.walltime, queue.max_walltime):
        return Misfit(f"allows at most {format_timespan(queue.max_walltime or 0)}", ("walltime",))
    if shape.resource_spec:
        return None
    return (None if liftable else _over_job_limit(shape, queue)) or _over_node_size(shape, queue)


def _over(asked: int | None, limit: int | None) -> bool:
    return asked is not None and limit is not None and asked > limit


def _over_job_limit(shape: Shape, queue: Queue) -> Misfit | None:
    if _over(shape.nodes, queue.max_nodes):
        return Misfit(f"allows at most {pluralize(queue.max_nodes or 0, 'node')}", GEOMETRY)
    if _over(shape.cpus, queue.max_cpus):
        return Misfit(f"allows at most {pluralize(queue.max_cpus or 0, 'CPU')}", CPUS + GEOMETRY)
    if _over(shape.nodes * (shape.memory or 0), queue.max_memory):
        return Misfit(f"allows at most {format_size(queue.max_memory or 0, binary=True)} of memory", MEMORY)
    if _over(shape.nodes * shape.gpus_per_node, queue.max_gpus):
        return Misfit(f"allows at most {pluralize(queue.max_gpus or 0, 'GPU')}", GPUS)
    return None


def _smallest_node(shape: Shape) -> NodeType:
    """What one host must have. Processes that may be spread need only fit one at a time."""
    parts = shape.processes_per_node if shape.free_placement else 1
    return NodeType(
        cpus=shape.cpus_per_node // parts,
        memory=(shape.memory or 0) // parts,
        gpus=math.ceil(shape.gpus_per_node / parts),
    )


def _over_node_size(shape: Shape, queue: Queue) -> Misfit | None:
    nodes = list(queue.node_types)
    if not nodes:
        return None
    needed = _smallest_node(shape)
    which = "nodes"
    if shape.gpu_model:
        model = shape.gpu_model.lower()
        models = sorted({name for node in nodes for name in node.gpu_models})
        nodes = [node for node in nodes if model in map(str.lower, node.gpu_models) or _may_have_any_model(node)]
        if not nodes:
            return Misfit(f"has only {', '.join(models)} GPUs" if models else "has no GPUs", ("gpu_model", *GPUS))
    for amount, keys in (("gpus", GPUS), ("cpus", CPUS + GEOMETRY), ("memory", MEMORY)):
        enough = [node for node in nodes if not _over(getattr(needed, amount), getattr(node, amount))]
        if not enough:
            most = max(getattr(node, amount) for node in nodes)
            if amount == "gpus" and not most:
                return Misfit("has no GPUs", keys)
            text = (
                f"{format_size(most, binary=True)} of memory" if amount == "memory" else f"{most} {amount[:3].upper()}s"
            )
            return Misfit(f"has {which} of at most {text}", keys)
        if len(enough) < len(nodes):
            nodes, which = enough, "otherwise suitable nodes"
    return None


def _may_have_any_model(node: NodeType) -> bool:
    return not node.gpu_models and node.gpus != 0


def preference(shape: Shape, queue: Queue) -> tuple[bool, bool, float, float, int, str]:
    """Least is best: spare the GPU and large-memory nodes, then take the shortest queue, which tends to start first."""
    wastes_gpus = not shape.gpus_per_node and any(node.gpus for node in queue.node_types)
    memory = max((node.memory or math.inf for node in queue.node_types), default=math.inf)
    # A job that declares no time lives on the queue's default, so there the longest is the safest.
    time = queue.max_walltime or math.inf
    # The user's default QOS is unknown, and Slurm takes a job that it bars, only to keep it waiting.
    may_bar = queue.qos is not None and not shape.qos
    return (
        may_bar,
        wastes_gpus,
        memory,
        time if shape.walltime else -(queue.default_walltime or time),
        -queue.priority,
        queue.name,
    )


def most_granted(shape: Shape, queue: Queue, resource: Resource, wanted: int) -> int:
    """The most of a resource, up to `wanted`, with which the shape fits the queue. Zero if it never does."""
    limits = [queue.max_walltime]
    if resource == "memory":
        limits = [queue.max_memory and queue.max_memory // shape.nodes, *(node.memory for node in queue.node_types)]
    amounts = [amount for amount in (wanted, *limits) if amount and amount <= wanted]

    def sized(amount: int) -> Shape:
        return replace(shape, memory=amount) if resource == "memory" else replace(shape, walltime=amount)

    return max((amount for amount in amounts if not exceeded(sized(amount), queue)), default=0)
