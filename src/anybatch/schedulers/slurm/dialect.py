"""What users of Snakemake's Slurm plugin and of Toil's `slurm` batch system have typed."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from anybatch.errors import RequestError
from anybatch.model.layers import CPUS, MEMORY, Merged
from anybatch.model.site import Site
from anybatch.model.units import parse_count, parse_size, parse_switch
from anybatch.schedulers.dialect import Arguments, Dialect, ToilJob
from anybatch.schedulers.slurm.arguments import SBATCH
from anybatch.schedulers.slurm.units import read_time

_KEY_OF = {
    "--partition": "queue",
    "--account": "account",
    "--qos": "qos",
    "--reservation": "reservation",
    "--clusters": "cluster",
    "--ntasks": "processes",
    "--ntasks-per-node": "processes_per_node",
    "--cpus-per-task": "cpus_per_process",
}
_GPU_KEY_OF = {"--gpus": "gpus", "--gpus-per-node": "gpus_per_node", "--gpus-per-task": "gpus_per_process"}
_MEMORY_KEY_OF = {"--mem": "mem_per_node", "--mem-per-cpu": "mem_per_cpu", "--mem-per-gpu": "mem_per_node"}
_GRES = re.compile(r"(\w+)(?::(?![0-9]+[KMGTP]?$)([\w.-]+))?(?::([0-9]+[KMGTP]?))?", re.IGNORECASE)


class SlurmDialect(Dialect):
    title = "Slurm"
    aliases: ClassVar[Mapping[str, str]] = {
        "slurm_partition": "queue",
        "slurm_qos": "qos",
        "slurm_reservation": "reservation",
        "clusters": "cluster",
        "slurm_cluster": "cluster",
    }
    other_keys = (
        "slurm_account",
        "slurm_time",
        "slurm_all_memory",
        "constraint",
        "gres",
        "cpus_per_gpu",
        "tasks_per_gpu",
    )
    extra_keys: ClassVar[Mapping[str, str]] = {"slurm_args": "quotes", "slurm_extra": "shell"}
    skip_key = "slurm_skip"
    memory_options = ("--mem", "--mem-per-cpu")
    props_are_features = True

    def from_snakemake(self, resources: dict[str, Any], threads: int) -> None:
        wants_gpus = resources.get("gpu") or "gpu" in str(resources.get("gres", ""))
        if wants_gpus and "tasks" in resources and "mpi" not in resources:
            resources.setdefault("tasks_per_gpu", resources.pop("tasks"))
        cpus = resources.get("cpus_per_task") or (resources.get("cpus_per_gpu") if wants_gpus else None)
        if isinstance(cpus, int) and cpus < 0:
            resources[self.skip_key] = f"{resources.get(self.skip_key, '')},--cpus-per-task"
        if "cluster" in resources:
            resources["clusters"] = resources["cluster"]

    def from_toil(self, config: object, environment: Mapping[str, str], job: ToilJob) -> Iterator[tuple[str, str, str]]:
        seconds = getattr(config, "slurm_time", None)
        if seconds:
            yield "--slurmTime", "slurm_time", f"0:{seconds}"
        # Where two flags give the same name, the earlier one wins.
        for flag, attribute, name, applies in (
            ("--slurmArgs", "slurm_args", "slurm_args", True),
            ("--slurmGPUPartition", "slurm_gpu_partition", "slurm_partition", job.gpus),
            ("--slurmPE", "slurm_pe", "slurm_partition", job.cores > 1),
            ("--slurmPartition", "slurm_partition", "slurm_partition", True),
            ("--slurmGPUQOS", "slurm_gpu_qos", "slurm_qos", job.gpus),
            ("--slurmQOS", "slurm_qos", "slurm_qos", True),
            ("--slurmDefaultAllMem", "slurm_default_all_mem", "slurm_all_memory", not job.declares_memory),
        ):
            if applies and (value := getattr(config, attribute, None)):
                yield flag, name, str(value)
        if not getattr(config, "slurm_allocate_mem", True):
            yield "--slurmAllocateMem", self.skip_key, ",".join(self.memory_options)

    def interpret(self, keys: dict[str, Any], native: dict[str, str]) -> None:
        if "slurm_account" in native:
            keys["account"] = re.split(r"[,\s]", native.pop("slurm_account"))[0]
        if "slurm_time" in native:
            keys["walltime"] = _seconds(native.pop("slurm_time"))
        if "gres" in native:
            native["gres"] = _take_gpus(native["gres"], keys)
        if "slurm_all_memory" in native:
            native["slurm_all_memory"] = "true" if parse_switch(native["slurm_all_memory"]) else ""
        gpus = keys.get("gpus") or keys.get("gpus_per_node", 0) * keys.get("nodes", 1)
        tasks, cpus = (_per_gpu(name, native) * gpus for name in ("tasks_per_gpu", "cpus_per_gpu"))
        if tasks and "processes_per_node" not in keys:
            keys.setdefault("processes", tasks)
        if cpus and keys.keys().isdisjoint(CPUS):
            processes = keys.get("processes") or keys.get("nodes", 1) * keys.get("processes_per_node", 1)
            keys["cpus_per_process"] = math.ceil(cpus / processes)

    def read_extra(self, words: Sequence[str], arguments: Arguments, site: Site) -> None:
        keys = arguments.keys
        for option in SBATCH.parse(words):
            flag, value = option.flag, option.value or ""
            if flag in _KEY_OF:
                keys[_KEY_OF[flag]] = value
            elif flag in _MEMORY_KEY_OF:
                for form in MEMORY:
                    keys.pop(form, None)
                keys[_MEMORY_KEY_OF[flag]] = None if flag == "--mem-per-gpu" else _bytes(value)
            elif flag in _GPU_KEY_OF:
                model, _, count = value.rpartition(":")
                keys.update({_GPU_KEY_OF[flag]: parse_count(count, least=0)}, gpu_model=model)
            elif option.name == "gpu":
                _take_gpus(value[value.index("gpu") :], keys)
            elif flag == "--time":
                keys["walltime"] = _seconds(value)
            elif flag == "--nodes" and value.isdecimal():
                keys["nodes"] = value
            elif flag == "--exclusive" and not value:
                keys["exclusive"] = True

    def complete(self, merged: Merged, arguments: Arguments) -> None:
        if spec := merged.values.get("resource_spec"):
            raise RequestError(
                f"{spec}: Slurm has no resource string. Give it as pbs_resource_spec or lsf_resource_spec, "
                "and options for Slurm as slurm_extra"
            )
        given = (merged.native[name] for name in ("constraint", "gres") if name in merged.native)
        arguments.native = {source.key: source.value for source in given if source.value}
        all_memory = merged.native.get("slurm_all_memory")
        declared = any(not memory.from_engine for memory in merged.among(MEMORY))
        overruled = "--mem" in arguments.skip or not arguments.keys.keys().isdisjoint(MEMORY)
        if all_memory and all_memory.value and not declared and not overruled:
            arguments.extra.append("--mem=0")
            arguments.keys["mem_per_node"] = None
            arguments.sources.append(all_memory)


def _per_gpu(name: str, native: dict[str, str]) -> int:
    text = native.pop(name, "0")
    if not re.fullmatch("-?[0-9]+", text):
        raise ValueError(f"{name}={text!r}: expected a whole number")
    return max(int(text), 0)


def _take_gpus(gres: str, keys: dict[str, Any]) -> str:
    """Put a list's GPUs in `keys`, and return the rest of it."""
    items = gres.split(",")
    matches = [_GRES.fullmatch(item) for item in items]
    if not all(matches):
        raise ValueError(f"gres={gres!r}: expected name[:type][:count], such as gpu:2 or gpu:a100:1")
    gpus = [match for match in matches if match and match[1] == "gpu"]
    if len(gpus) != 1:
        return gres
    keys["gpus_per_node"] = parse_count(gpus[0][3] or 1, least=0)
    if gpus[0][2]:
        keys["gpu_model"] = gpus[0][2]
    return ",".join(item for item in items if item != gpus[0][0])


def _seconds(text: str) -> int | None:
    """No limit is `None`."""
    if read_time(text) is None and text.upper() not in ("UNLIMITED", "INFINITE", "-1"):
        raise ValueError(f"{text!r} is not a Slurm time, such as 90, 1:30:00 or 2-12")
    return read_time(text) or None


def _bytes(text: str) -> int | None:
    """Slurm's sizes are binary, and MiB if bare. Zero, the whole node, is `None`."""
    match = re.fullmatch(r"([0-9]+)(?:([KMGT])B?)?", text, re.IGNORECASE)
    if not match:
        raise ValueError(f"{text!r} is not a Slurm size, such as 4000 or 4G")
    return parse_size(f"{match[1]}{match[2] or 'M'}iB", least=0) or None
