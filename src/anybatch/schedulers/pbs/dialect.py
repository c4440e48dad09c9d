"""Names for PBS Pro, OpenPBS and Torque, and the variables of Toil's `torque` batch system."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from anybatch.model.site import Site
from anybatch.schedulers.dialect import Arguments, Dialect, ToilJob
from anybatch.schedulers.pbs.arguments import Qsub
from anybatch.schedulers.pbs.units import read_size, read_time

_KEY_OF = {"-q": "queue", "-A": "account"}


class PbsDialect(Dialect):
    title = "PBS"
    aliases: ClassVar[Mapping[str, str]] = {
        "pbs_queue": "queue",
        "pbs_account": "account",
        "pbs_resource_spec": "resource_spec",
    }
    extra_keys: ClassVar[Mapping[str, str]] = {"pbs_args": "quotes", "pbs_extra": "shell"}
    skip_key = "pbs_skip"
    account_variable = "PBS_ACCOUNT"
    memory_options = ("mem",)

    def from_toil(self, config: object, environment: Mapping[str, str], job: ToilJob) -> Iterator[tuple[str, str, str]]:
        args, reqs = environment.get("TOIL_TORQUE_ARGS"), environment.get("TOIL_TORQUE_REQS")
        given = {"TOIL_TORQUE_ARGS": args, "TOIL_TORQUE_REQS": reqs and shlex.join(["-l", reqs])}
        if args or reqs:
            yield " and ".join(filter(given.get, given)), "pbs_args", " ".join(filter(None, given.values()))

    def read_extra(self, words: Sequence[str], arguments: Arguments, site: Site) -> None:
        for option in Qsub().parse(words):
            if option.flag in _KEY_OF:
                arguments.keys[_KEY_OF[option.flag]] = option.value
            elif option.flag == "-l":
                arguments.keys.update(_read_resource(option.name, (option.value or "").partition("=")[2]))


def _read_resource(name: str, amount: str) -> dict[str, Any]:
    if name == "walltime":
        if read_time(amount) is None:
            raise ValueError(f"{amount!r} is not a PBS time, such as 2:00:00")
        return {name: read_time(amount) or None}
    if name in ("select", "nodes"):
        return _read_chunk(name, amount)
    if name in ("mem", "pmem"):
        return {"mem" if name == "mem" else "mem_per_cpu": _bytes(amount)}
    return {name[1:]: amount} if name in ("ncpus", "ngpus") else {}


def _read_chunk(name: str, text: str) -> dict[str, Any]:
    """A `select` replaces the memory too, while Torque's `nodes` leaves it alone."""
    keys: dict[str, Any] = {"mem_per_node": None} if name == "select" else {}
    if "+" in text:
        return keys
    count = text.partition(":")[0]
    chunk = dict(item.split("=", 1) for item in text.split(":") if "=" in item)
    if "mem" in chunk:
        keys["mem_per_node"] = _bytes(chunk["mem"])
    return {
        **keys,
        "nodes": count if count.isdecimal() else 1,
        "cpus_per_node": chunk.get("ncpus") or chunk.get("ppn") or 1,
        "gpus_per_node": chunk.get("ngpus") or chunk.get("gpus") or 0,
        **({"processes_per_node": chunk["mpiprocs"]} if "mpiprocs" in chunk else {}),
    }


def _bytes(text: str) -> int | None:
    if read_size(text) is None:
        raise ValueError(f"{text!r} is not a PBS size, such as 500mb or 4gb")
    return read_size(text) or None
