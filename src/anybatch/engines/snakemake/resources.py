"""A Snakemake job's threads and resources as layers."""

import re
from functools import lru_cache
from typing import Any

from anybatch.engines.snakemake.groups import group_resources
from anybatch.errors import RequestError
from anybatch.model.layers import GPUS, MEMORY, SCRATCH, Layer, merge
from anybatch.model.request import ALIASES, KEYS, MISTAKES, Request
from anybatch.model.units import nearest
from anybatch.planning import Planner
from anybatch.planning.planner import CACHE_SIZE
from anybatch.schedulers.dialect import Dialect
from anybatch.schedulers.registry import native_keys, read_request
from anybatch.tasks.described import check_rule

# Snakemake fills these in from mem_mb and disk_mb, or keeps them for itself.
_DERIVED = frozenset({"mem", "mem_mib", "disk", "disk_mib", "tmpdir", "_cores", "_nodes"})
_OURS = frozenset({*KEYS, *ALIASES, *native_keys()} - {"mem", "native"})
# The stock plugins hand the mem_mb figure to schedulers that read it as MiB, and rules are tuned to that.
_ENGINE = {"mem_mb": ("mem_per_node", 2**20), "disk_mb": ("scratch_per_node", 10**6), "runtime": ("walltime", 60)}
_KNOWN = _OURS | {*_ENGINE, "mpi", "launch"}
_IN_A_RULE = {"cpus_per_process": "threads:", "mem_per_node": "mem_mb", "walltime": "runtime"}
_UNSET_AT_ZERO = ("tasks", "tasks_per_node", "cpus_per_task", "mem_mb_per_cpu")


def layers_of(job: Any, planner: Planner) -> list[Layer]:
    """The job's own keys, then the values that Snakemake may have filled in. Raises `RequestError`."""
    members: list[Any] = list(job.jobs) if job.is_group() else [job]
    declared = [_known_now(member) for member in members]
    for member, resources in zip(members, declared, strict=True):
        if "launch" in resources:
            check_rule(member.name, resources["launch"], planner.scheduler.name)
    try:
        resources = group_resources(job, _known_now(job), declared) if job.is_group() else declared[0]
        layers, warnings = _read(tuple(resources.items()), job.threads, planner.dialect)
        launches = job.is_group() or ("launch" in resources and members[0].container_img_url)
        if launches and _has_several_processes(layers[0].request):
            raise RequestError(
                "a rule with several processes needs an allocation of its own, so take it out of its group"
                if job.is_group()
                else "'container:' would put the launcher of its processes inside the container. "
                "Give the task a container instead, as in Mpi(..., container=IMAGE)"
            )
    except RequestError as error:
        raise RequestError(f"{job.name}: {error}") from None
    for warning in warnings:
        planner.tell(job.name, warning)
    return list(layers) if job.is_group() else [*_typed(job, resources, planner.dialect), *layers]


def _typed(job: Any, resources: dict[str, Any], dialect: Dialect) -> list[Layer]:
    """The values that `--set-resources` and `--set-threads` give."""
    settings = job.dag.workflow.resource_settings
    # Snakemake 8 has them ready under the shorter names.
    named = getattr(settings, "_parsed_overwrite_resources", settings.overwrite_resources).get(job.name, ())
    threads = job.name in getattr(settings, "_parsed_overwrite_threads", settings.overwrite_threads)
    if not (named or threads):
        return []
    names = {re.sub(r"^(mem|disk)(_mib)?$", r"\1_mb", name) for name in named}
    whole = merge(_read(tuple(resources.items()), job.threads, dialect)[0])
    own, cpus, *amounts = _read(tuple(item for item in resources.items() if item[0] in names), job.threads, dialect)[0]
    # Among the rule's values the usual order holds: its own key still beats an engine's word that was typed.
    layers = [
        layer
        for layer in ([cpus] if threads else []) + amounts
        if all(key in whole.values and whole.values[key].from_engine for key in layer.request.declared)
    ]
    return [layer._replace(typed=True) for layer in (own, *layers)]


def _known_now(job: Any) -> dict[str, Any]:
    """`<TBD>` is a string that is false, and so is left out along with empty text."""
    return {
        name: value if isinstance(value, int) else str(value)
        for name, value in job.resources.items()
        if name not in _DERIVED and (isinstance(value, int) or value)
    }


def _has_several_processes(request: Request) -> bool:
    return request.scale_by_cu or max(request.nodes or 1, request.processes or 1, request.processes_per_node or 1) > 1


@lru_cache(CACHE_SIZE)
def _read(items: tuple[tuple[str, Any], ...], threads: int, dialect: Dialect) -> tuple[list[Layer], list[str]]:
    resources = dict(items)
    dialect.from_snakemake(resources, threads)
    try:
        layers = [Layer("the rule's resources", read_request(_own_keys(resources)))]
    except RequestError as error:
        raise RequestError(f"{error} (from the rule's resources)") from None
    layers.append(Layer("the rule's threads", Request(cpus_per_process=max(threads, 1)), from_engine=True))
    for name, (key, unit) in _ENGINE.items():
        amount = resources.get(name, 0)
        if not isinstance(amount, int) or amount < 0:
            raise RequestError(f"{name}={amount!r}: expected a whole number, zero or more (from the rule's resources)")
        if amount:
            layers.append(Layer(f"the rule's {name}", Request.from_dict({key: amount * unit}), from_engine=True))
    return layers, [warning for name in resources if name not in _KNOWN and (warning := _near_miss(name))]


def _own_keys(resources: dict[str, Any]) -> dict[str, Any]:
    keys = {
        name: value
        for name, value in resources.items()
        if name in _OURS
        # An alias often comes from --default-resources, so the key itself wins.
        and ALIASES.get(name) not in resources
        and not (name in _UNSET_AT_ZERO and isinstance(value, int) and value <= 0)
    }
    for name in keys.keys() & {*MEMORY, "mem_total", *SCRATCH, "walltime"}:
        # In a rule, nobody means bytes or seconds by a bare number.
        keys[name] = str(keys[name])
    has_gpus = not keys.keys().isdisjoint({*GPUS, "gpu"}) or "gpu" in str(keys.get("gres"))
    if "gpu_model" in keys and not has_gpus:
        keys["gpus"] = 1
    tasks, nodes = keys.get("tasks"), keys.get("nodes")
    if "mpi" in resources and "tasks_per_node" not in keys and isinstance(tasks, int) and isinstance(nodes, int):
        # The rule starts its own ranks, so spare slots do no harm, and the stock plugin takes an uneven count.
        keys["tasks"] = tasks + -tasks % max(nodes, 1)
    return keys


@lru_cache(CACHE_SIZE)
def _near_miss(name: str) -> str | None:
    """Any other name is a counter of the user's own, and none of our business."""
    meant = MISTAKES.get(name) or nearest(name.lower(), _KNOWN, cutoff=0.85)
    if name in ("node", "slurm_nodes"):
        meant = "nodes"
    return (
        meant and f"the resource {name!r} asks the scheduler for nothing; to ask, use {_IN_A_RULE.get(meant, meant)!r}"
    )
