"""From merged values to the shape of one node."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from anybatch.errors import RequestError
from anybatch.model.layers import CPUS, GEOMETRY, GPUS, MEMORY, SCRATCH, Merged
from anybatch.model.shape import Scratch, Shape
from anybatch.model.units import Props


class Geometry(NamedTuple):
    nodes: int
    processes: int
    processes_per_node: int


def infer(nodes: int | None, processes: int | None, processes_per_node: int | None) -> Geometry:
    """Complete the declared counts, each at least 1, so that `processes = nodes * processes_per_node`."""
    if processes is None:
        nodes, processes_per_node = nodes or 1, processes_per_node or 1
        return Geometry(nodes, nodes * processes_per_node, processes_per_node)
    if nodes and processes_per_node and processes != nodes * processes_per_node:
        raise RequestError(f"processes={processes} is not nodes={nodes} x processes_per_node={processes_per_node}")
    for key, divisor in (("nodes", nodes), ("processes_per_node", processes_per_node)):
        if divisor and processes % divisor:
            raise RequestError(f"processes={processes} is not a multiple of {key}={divisor}")
    nodes = nodes or processes // (processes_per_node or processes)
    return Geometry(nodes, processes, processes // nodes)


IN_PLACE = ("input_dir", "job_dir")


@dataclass(frozen=True)
class ScratchKind:
    """Node-local space as a site defines it."""

    resource: str | None = None
    path: str | None = None
    props: Props = ()
    """Node properties that asking for this kind implies."""


def resolve(merged: Merged, scratch_kinds: Mapping[str, ScratchKind]) -> tuple[Shape, list[str]]:
    """The shape, and warnings about values that it cannot carry."""
    geometry = _geometry(merged)
    per_node = geometry.processes_per_node
    cpus = _count_per_node(merged, CPUS, geometry, default=1)
    if cpus % per_node:
        raise RequestError(
            f"{merged.among(CPUS)[0]} gives a node {cpus} CPUs, which is not divisible by its {per_node} processes"
        )
    gpus = _count_per_node(merged, GPUS, geometry, default=0)
    if merged.get("scale_by_cu"):
        per_node = cpus
    kind_name, kind = _scratch_kind(merged, scratch_kinds)
    scratch_size = _size_per_node(merged, SCRATCH, geometry, cpus) if kind.resource else None
    shape = Shape(
        nodes=geometry.nodes,
        processes_per_node=per_node,
        cpus_per_process=cpus // per_node,
        free_placement=per_node > 1 and [value.key for value in merged.among(GEOMETRY)] == ["processes"],
        memory=_size_per_node(merged, MEMORY, geometry, cpus),
        memory_is_per_cpu="mem_per_cpu" in merged.values,
        gpus_per_node=gpus,
        gpu_model=merged.get("gpu_model") if gpus else None,
        walltime=merged.get("walltime"),
        exclusive=merged.get("exclusive", False),
        queue=merged.get("queue"),
        account=merged.get("account"),
        qos=merged.get("qos"),
        reservation=merged.get("reservation"),
        cluster=merged.get("cluster"),
        props=tuple({**dict(kind.props), **dict(merged.get("props", ()))}.items()),
        scratch=Scratch(kind_name, kind.resource, kind.path, scratch_size) if kind_name not in IN_PLACE else None,
        resource_spec=merged.get("resource_spec"),
        extra=merged.get("extra", ()),
        skip=merged.get("skip", ()),
        reuse=merged.get("reuse", True),
    )
    warnings = [
        f"{size.key} (from {size.origin}) is not sent, because scratch kind {kind_name} has no scheduler resource. "
        "Name a scratch_kind that has a 'resource' under 'scratch' in anybatch.yaml"
        for size in merged.among(SCRATCH)
        if size.value and not size.from_engine and not kind.resource
    ]
    unsent = [name for name, asked in (("GPUs", gpus), ("props", shape.props), ("nodes", shape.nodes > 1)) if asked]
    if shape.resource_spec and unsent:
        warnings.append(f"{merged.values['resource_spec']} is sent in place of the job's {' and '.join(unsent)}")
    return shape, warnings


def _geometry(merged: Merged) -> Geometry:
    try:
        return infer(merged.get("nodes"), merged.get("processes"), merged.get("processes_per_node"))
    except RequestError as error:
        raise RequestError(f"{error} (from {merged.values['processes'].origin})") from None


def _count_per_node(merged: Merged, group: tuple[str, str, str], geometry: Geometry, default: int) -> int:
    total, per_node, per_process = group
    if merged.get(total, 0) % geometry.nodes:
        origin = merged.among(GEOMETRY)[0].origin
        raise RequestError(f"{merged.values[total]} is not divisible by {geometry.nodes} nodes (from {origin})")
    if total in merged.values:
        return int(merged.get(total) // geometry.nodes)
    return int(merged.get(per_node, merged.get(per_process, default) * geometry.processes_per_node))


def _size_per_node(merged: Merged, group: tuple[str, str, str], geometry: Geometry, cpus: int) -> int | None:
    total, per_node, per_cpu = (merged.get(key, 0) for key in group)
    return -(-total // geometry.nodes) or per_node or per_cpu * cpus or None


def _scratch_kind(merged: Merged, defined: Mapping[str, ScratchKind]) -> tuple[str, ScratchKind]:
    kinds = {**defined, **dict.fromkeys(IN_PLACE, ScratchKind())}
    wanted = _plain(merged.get("scratch_kind", IN_PLACE[0]))
    for name, kind in kinds.items():
        if _plain(name) == wanted:
            return name, kind
    raise RequestError(
        f"{merged.values['scratch_kind']} is not defined. The kinds are: {', '.join(kinds)}. "
        "Others are defined under 'scratch' in anybatch.yaml"
    )


def _plain(kind: str) -> str:
    return re.sub("[-_]", "", kind.lower())
