"""Putting right what Snakemake does to a group's resources: it adds up every integer, even an account."""

from collections.abc import Mapping, Sequence
from math import ceil
from types import SimpleNamespace
from typing import Any, NamedTuple

from anybatch.errors import RequestError
from anybatch.model.layers import CPUS, GPUS, MEMORY, SCRATCH
from anybatch.model.request import ALIASES, KEYS
from anybatch.model.units import MIB, parse_size, parse_switch
from anybatch.schedulers.registry import native_keys

_LARGEST = frozenset({"nodes", "processes", "processes_per_node", "tasks_per_gpu"})
_CPU_NAMES = (*CPUS, "cpus_per_task", "cpus_per_gpu")
_MEMORY_PER_CPU = ("mem_mb_per_cpu", "mem_per_cpu")
# Each member's are worked out first, and then added up.
_BY_MEMBER = frozenset({*_CPU_NAMES, *_MEMORY_PER_CPU, "scratch_per_cpu"})
_NOT_ADDED_AS_TEXT = frozenset({*MEMORY, *SCRATCH, "walltime"})


class Need(NamedTuple):
    cpus: int
    memory: int
    """MiB"""
    disk: int
    """MB"""


def need_of(resources: Mapping[str, Any], threads: int) -> Need:
    """One member's totals, from figures that may be given for each CPU or GPU."""

    def count(name: str) -> int:
        value = resources.get(name)
        return max(int(value), 0) if value and str(value).lstrip("-").isdecimal() else 0

    def size(name: str, unit: int) -> int:
        return ceil(parse_size(str(resources[name])) / unit) if resources.get(name) else 0

    named = [*map(count, _CPU_NAMES[:-1]), count("cpus_per_gpu") * max(map(count, (*GPUS, "gpu")))]
    cpus = next(filter(None, named), threads)
    per_cpu = count("mem_mb_per_cpu") or size("mem_per_cpu", MIB)
    return Need(cpus, per_cpu * cpus or count("mem_mb"), size("scratch_per_cpu", 10**6) * cpus or count("disk_mb"))


def need_together(group: Any) -> Need:
    """Added up as Snakemake adds threads: over members that run side by side, in the layers that it would run."""
    from snakemake.resources import GroupResources

    def measured(member: Any) -> SimpleNamespace:
        resources = dict(member.resources.items())
        need = {f"anybatch_{name}": amount for name, amount in need_of(resources, member.threads)._asdict().items()}
        return SimpleNamespace(resources=resources | need, pipe_group=member.pipe_group)

    layers = [list(map(measured, siblings)) for siblings in group.toposorted]
    total = GroupResources.basic_layered(layers, group.global_resources, False, ["runtime"], ["runtime"])
    return Need(*(total[f"anybatch_{name}"] for name in Need._fields))


def group_resources(group: Any, summed: Mapping[str, Any], members: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    resources = {name: value for name, value in summed.items() if name not in _BY_MEMBER}
    for name in list(resources):
        key = ALIASES.get(name, name)
        values = [member[name] for member in members if name in member]
        if values and (key in KEYS or key in native_keys()):
            try:
                resources[name] = _combine(key, summed[name], values, len(members))
            except (TypeError, ValueError) as error:
                raise RequestError(f"{name}={values[0]!r} in a group: {error}") from None
    if given := _BY_MEMBER & summed.keys():
        try:
            need = need_together(group)
        except ValueError as error:
            raise RequestError(f"{', '.join(sorted(given))} in a group: {error}") from None
        if not given.isdisjoint(_CPU_NAMES):
            # Below zero, it leaves the CPUs to the site.
            unsent = all(str(member.get("cpus_per_task")).startswith("-") for member in members)
            resources["cpus_per_task"] = -1 if unsent else max(need.cpus, group.threads)
        resources |= {"mem_mb": need.memory, "disk_mb": need.disk}
        if all(any(member.get(name) for name in _MEMORY_PER_CPU) for member in members):
            # Some sites take memory in no other form.
            resources["mem_mb_per_cpu"] = ceil(need.memory / max(need.cpus, group.threads, 1))
    return resources


def _combine(key: str, summed: Any, values: list[Any], size: int) -> Any:
    if key in _NOT_ADDED_AS_TEXT and size > 1:
        raise ValueError("Snakemake cannot add it up over the members; use runtime, mem_mb or disk_mb")
    if key in GPUS:
        return summed
    if key in _LARGEST:
        return max(map(int, values))
    if key in ("exclusive", "scale_by_cu", "reuse"):
        return (all if key == "reuse" else any)(map(parse_switch, values))
    if len(set(map(str, values))) > 1:
        raise ValueError(f"its members disagree ({', '.join(sorted(set(map(str, values))))})")
    return values[0]
