"""What a Snakemake job is told of its threads and resources: what it has, whatever changed that."""

import base64
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from anybatch.engines.snakemake import files
from anybatch.engines.snakemake.groups import need_of
from anybatch.model.layers import CPUS
from anybatch.model.shape import Shape
from anybatch.model.units import MIB
from anybatch.planning import Plan

_ENCODED = "base64//"


def threads(job: Any, plan: Plan) -> int:
    """A rule that names both threads and CPUs means both."""
    shape = plan.shape
    changed = any(not plan.values[key].origin.startswith("the rule's") for key in CPUS if key in plan.values)
    told: int = shape.cpus_per_process if changed and not job.is_group() else min(job.threads, shape.cpus)
    return max(1, told)


def amounts(job: Any, shape: Shape) -> dict[str, int]:
    """The shape in a rule's words. Names that not every job has are given only if the job has them."""
    memory = shape.memory and shape.memory // MIB
    usual = {
        "mem_mb": memory,
        "disk_mb": shape.scratch and shape.scratch.size and shape.scratch.size // 10**6,
        "runtime": shape.walltime and max(1, shape.walltime // 60),
    }
    others = {
        "mem_mb_per_cpu": memory and memory // shape.cpus_per_node,
        "cpus_per_task": shape.cpus_per_process,
        "gpu": shape.gpus_per_node * shape.nodes,
    }
    named = {name: amount for name, amount in others.items() if _is_amount(job.resources.get(name))}
    return {name: amount for name, amount in (usual | named).items() if amount}


def by_rule(job: Any, shape: Shape, declared: Callable[[], int]) -> dict[str, dict[str, int]]:
    """A group's members share a change of its memory from the `declared` MiB in proportion."""
    if not job.is_group():
        return {job.name: amounts(job, shape)}
    needs = defaultdict(set)
    for member in files.members(job):
        needs[member.name].add(need_of(dict(member.resources.items()), member.threads).memory)
    has, asked = (shape.memory or 0) // MIB, declared()
    if not (has and asked):
        return {}
    # Snakemake sets resources by rule, so members of one rule that differ keep their own, within the group's.
    alike = {name: sizes.pop() for name, sizes in needs.items() if len(sizes) == 1}
    return {name: {"mem_mb": max(1, size * has // asked)} for name, size in alike.items() if size}


def overrule(argv: list[str], flag: str, values: dict[str, int]) -> list[str]:
    """Add `NAME=VALUE` words to a flag's, in place of those that give the same amount in any unit."""
    if not values:
        return argv
    start = argv.index(flag) if flag in argv else len(argv)
    end = next((at for at in range(start + 1, len(argv)) if argv[at].startswith("--")), len(argv))
    ours = set(map(_amount_name, values))
    kept = [word for word in argv[start + 1 : end] if _amount_name(_decoded(word).partition("=")[0]) not in ours]
    return [*argv[:start], flag, *kept, *(f"{name}={value}" for name, value in values.items()), *argv[end:]]


def _amount_name(name: str) -> str:
    return name.removesuffix("_mb").removesuffix("_mib") if ":" in name else name


def _decoded(word: str) -> str:
    return base64.b64decode(word.removeprefix(_ENCODED)).decode() if word.startswith(_ENCODED) else word


def _is_amount(value: object) -> bool:
    return type(value) is int and value > 0
