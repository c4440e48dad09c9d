"""What users of Snakemake's LSF plugin and of Toil's `lsf` batch system have typed."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from anybatch.model.layers import GPUS, Merged
from anybatch.model.site import Site
from anybatch.model.units import parse_count, parse_size
from anybatch.schedulers.dialect import Arguments, Dialect, ToilJob
from anybatch.schedulers.lsf.arguments import BsubSyntax

_NAMES = {"-q": "queue", "-P": "account", "-U": "reservation"}


class LsfDialect(Dialect):
    title = "LSF"
    aliases: ClassVar[Mapping[str, str]] = {
        "lsf_queue": "queue",
        "lsf_project": "account",
        "lsf_resource_spec": "resource_spec",
    }
    other_keys = ("span", "ptile")
    extra_keys: ClassVar[Mapping[str, str]] = {"lsf_args": "spaces", "lsf_extra": "shell"}
    skip_key = "lsf_skip"
    memory_options = ("mem",)

    def from_snakemake(self, resources: dict[str, Any], threads: int) -> None:
        times = [resources.pop(name) for name in ("time", "time_min") if name in resources]
        if "walltime" in resources or (times and "runtime" not in resources):
            resources["walltime"] = _plugin_time(str(resources.get("walltime") or times[0]))
        counted = resources.keys() & {"tasks", "tasks_per_node", "processes", "processes_per_node", "nodes"}
        layout = resources.keys() & {"span", "ptile", "cpus_per_node"}
        if "mpi" not in resources:
            resources.pop("span", None)
            resources.pop("ptile", None)
        elif layout and not counted:
            # That plugin gives an MPI job one slot per thread, and takes mem_mb for the whole job.
            resources["processes"] = resources.pop("cpus_per_task", 0) or threads
            resources["cpus_per_process"] = 1
            if "cpus_per_node" in resources:
                resources.setdefault("ptile", resources.pop("cpus_per_node"))
            if resources.get("mem_mb") and resources.keys().isdisjoint({"mem_mb_per_cpu", "mem_total"}):
                resources["mem_total"] = f"{resources['mem_mb']}MiB"

    def from_toil(self, config: object, environment: Mapping[str, str], job: ToilJob) -> Iterator[tuple[str, str, str]]:
        if args := environment.get("TOIL_LSF_ARGS"):
            yield "TOIL_LSF_ARGS", "lsf_args", args

    def interpret(self, keys: dict[str, Any], native: dict[str, str]) -> None:
        ptile = native.pop("ptile", "")
        span = re.sub(r"^span\[(.*)\]$", r"\1", native.pop("span", ptile and f"ptile={ptile}"))
        tile = re.fullmatch(r"ptile=([0-9]+)", span)
        one_slot_each = keys.keys() & {"nodes", "processes", "processes_per_node"} == {"processes"}
        if (
            tile
            and one_slot_each
            and keys.get("cpus_per_process") == 1
            and not keys["processes"] % parse_count(tile[1])
        ):
            keys["processes_per_node"] = tile[1]
        elif span:
            native["span"] = span

    def read_extra(self, words: Sequence[str], arguments: Arguments, site: Site) -> None:
        keys = arguments.keys
        found = {finding.key: finding.value for finding in site.findings}
        unit = found.get("unit", "unset")
        for option in BsubSyntax().parse(words):
            flag, value = option.flag, option.value or ""
            if flag in _NAMES:
                keys[_NAMES[flag]] = value
            elif flag == "-W":
                keys["walltime"] = _seconds(value)
            elif flag == "-n" and value.isdecimal():
                keys["cpus"] = value
            elif flag == "-gpu":
                if count := re.search(r"\bnum=([0-9]+)", value):
                    keys["gpus_per_node"] = count[1]
            elif flag == "-M":
                # The limit leaves the reservation alone. Where it counts per slot, or in doubt, it says too little.
                known = unit != "unset" and found.get("memory_limit") in ("node", "job")
                arguments.memory_cap = _bytes(value, unit if known else None) or math.inf
            elif flag == "-R" and (reserved := re.search(r"rusage\[[^\]]*?\bmem\s*=\s*([\w.]+)", value)):
                per_slot = found.get("memory_reservation") == "slot"
                keys["mem_per_cpu" if per_slot else "mem_per_node"] = _bytes(reserved[1], unit.replace("unset", "MB"))
            elif flag == "-x":
                keys["exclusive"] = True

    def complete(self, merged: Merged, arguments: Arguments) -> None:
        counted = "gpus_per_node" in arguments.keys or any(each.value for each in merged.among(GPUS))
        if "-gpu" in arguments.extra and not counted:
            arguments.keys["gpus_per_node"] = 1
        if span := merged.native.get("span"):
            arguments.extra += ["-R", f"span[{span.value}]"]
            arguments.sources.append(span)


def _plugin_time(text: str) -> str:
    """The plugin reads `A:BB` as minutes and seconds, unlike LSF itself, and takes `D-H[:MM[:SS]]`."""
    if match := re.fullmatch(r"([0-9]+):([0-9]+)", text):
        return f"{match[1]}m{match[2]}s"
    if match := re.fullmatch(r"([0-9]+)-([0-9]+)(?::([0-9]+))?", text):
        return f"{match[1]}d{match[2]}h{match[3] or 0}m"
    return f"{text}m" if text.isdecimal() else text


def _seconds(text: str) -> int:
    match = re.fullmatch(r"(?:([0-9]+):)?([0-9]+)(?:/\S+)?", text)
    if not match:
        raise ValueError(f"{text!r} is not an LSF time, such as 90 or 1:30")
    return (int(match[1] or 0) * 60 + int(match[2])) * 60


def _bytes(text: str, bare_unit: str | None) -> int | None:
    match = re.fullmatch(r"([0-9.]+)(?:([KMGTP])B?)?!?", text, re.IGNORECASE)
    unit = match and (match[2] or bare_unit)
    return parse_size(f"{match[1]}{unit[0]}iB", least=0) or None if match and unit else None
