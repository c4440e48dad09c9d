"""What a job, a flag or a section of a profile declares. Nothing here is inferred."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from anybatch.errors import RequestError
from anybatch.model import units
from anybatch.model.units import Props, format_props, parse_props, snake_case, unknown_key

Given = TypeVar("Given")
Stored = TypeVar("Stored")
Plain = int | str | bool

ALIASES = {
    "tasks": "processes",
    "tasks_per_node": "processes_per_node",
    "cpus_per_task": "cpus_per_process",
    "gpu": "gpus",
    "mem_total": "mem",
    "mem_mb_per_cpu": "mem_per_cpu",
}
# What people type for a key when they come from another tool.
MISTAKES = {
    **dict.fromkeys(("threads", "cores", "ncpus", "cpu"), "cpus_per_process"),
    **dict.fromkeys(("memory", "ram", "mem_mb", "mem_gb", "mem_mib"), "mem_per_node"),
    **dict.fromkeys(("time", "runtime", "time_min", "time_limit"), "walltime"),
    **dict.fromkeys(("disk", "disk_mb", "tmp"), "scratch_per_node"),
    **dict.fromkeys(("nvidia_gpu", "ngpus", "accelerators"), "gpus"),
    **dict.fromkeys(("gpu_type", "gpu_manufacturer"), "gpu_model"),
    "ntasks": "processes",
    "partition": "queue",
    "project": "account",
}


class Key(Generic[Given, Stored]):
    """A field that takes a value as people write it, and holds it in bytes, seconds or words."""

    def __init__(self, parse: Callable[[object], Stored], spell: Callable[[Stored], Plain] | None = None) -> None:
        self.parse, self.spell = parse, spell

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        KEYS[name] = self

    def __get__(self, request: "Request | None", owner: type) -> Stored | None:
        return None if request is None else request.declared.get(self.name)

    def __set__(self, request: "Request", value: Given | None) -> None:
        if value is not None and (parsed := _parsed(self.name, self.parse, value)) != "":
            request.declared[self.name] = parsed


def _parsed(key: str, parse: Callable[[object], Stored], value: object) -> Stored:
    try:
        return parse(value)
    except ValueError as error:
        raise RequestError(f"{key}={value!r}: {error}") from None


KEYS: dict[str, Key[Any, Any]] = {}


def spell(key: str, value: Any) -> Plain:
    """A stored value, written so that it reads back the same."""
    write = KEYS[key].spell if key in KEYS else None
    return write(value) if write else value


def _parse_native(value: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, Mapping | tuple):
        raise ValueError("expected a mapping")
    return tuple(sorted((str(name), units.parse_text(text)) for name, text in dict(value).items()))


Amount = Key[int | str, int]
Text = Key[str | int, str]
Switch = Key[bool | str, bool]
Words = Key[str | Sequence[str], tuple[str, ...]]
_count_from_zero = partial(units.parse_count, least=0)
_size_from_zero = partial(units.parse_size, least=0)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Request:
    """An immutable, hashable set of declared resources. A key that is not given is `None`.

    Sizes are text with a unit, or bytes. The walltime is text with a unit, seconds, or a `timedelta`.
    """

    nodes: Amount = Key(units.parse_count)
    processes: Amount = Key(units.parse_count)
    processes_per_node: Amount = Key(units.parse_count)
    cpus: Amount = Key(units.parse_count)
    cpus_per_node: Amount = Key(units.parse_count)
    cpus_per_process: Amount = Key(units.parse_count)
    scale_by_cu: Switch = Key(units.parse_switch)
    gpus: Amount = Key(_count_from_zero)
    gpus_per_node: Amount = Key(_count_from_zero)
    gpus_per_process: Amount = Key(_count_from_zero)
    gpu_model: Text = Key(units.parse_text)
    mem: Amount = Key(units.parse_size, units.format_size)
    mem_per_node: Amount = Key(units.parse_size, units.format_size)
    mem_per_cpu: Amount = Key(units.parse_size, units.format_size)
    scratch: Amount = Key(_size_from_zero, units.format_size)
    scratch_per_node: Amount = Key(_size_from_zero, units.format_size)
    scratch_per_cpu: Amount = Key(_size_from_zero, units.format_size)
    scratch_kind: Text = Key(units.parse_text)
    walltime: Key[int | str | timedelta, int] = Key(units.parse_walltime, units.format_walltime)
    exclusive: Switch = Key(units.parse_switch)
    queue: Text = Key(units.parse_text)
    account: Text = Key(units.parse_text)
    qos: Text = Key(units.parse_text)
    reservation: Text = Key(units.parse_text)
    cluster: Text = Key(units.parse_text)
    props: Key[str | Sequence[str] | Mapping[str, bool | str], Props] = Key(parse_props, format_props)
    resource_spec: Text = Key(units.parse_text)
    extra: Words = Key(units.parse_words, shlex.join)
    skip: Words = Key(units.parse_names, ",".join)
    reuse: Switch = Key(units.parse_switch)
    native: Key[Mapping[str, str | int], tuple[tuple[str, str], ...]] = Key(_parse_native)
    """Names that only one scheduler understands, as they were typed. Other schedulers leave them out."""

    @cached_property
    def declared(self) -> dict[str, Any]:
        """The keys that were given, with their stored values. Do not change it."""
        return {}

    @classmethod
    def from_dict(cls, values: Mapping[str, object], native_keys: frozenset[str] = frozenset()) -> "Request":
        """Read keys and their aliases. Any of `native_keys` among them is kept in `native`."""
        keys: dict[str, Any] = {}
        native = {}
        for typed, value in values.items():
            name = snake_case(typed)
            key = ALIASES.get(name, name)
            if key not in KEYS and key not in native_keys:
                raise RequestError(unknown_key(name, {*KEYS, *ALIASES, *native_keys} - {"native"}, MISTAKES))
            if value is None:
                continue
            if key in keys or key in native:
                raise RequestError(f"{typed}={value!r}: {key} is already given under another name")
            if key in native_keys:
                native[key] = _parsed(key, units.parse_text, value)
            else:
                keys[key] = f"{value}MiB" if name == "mem_mb_per_cpu" else value
        if native:
            keys["native"] = {**dict(cls(native=keys.get("native")).native or ()), **native}
        return cls(**keys)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON or YAML, which `from_dict` reads back to an equal request."""
        return {key: dict(value) if key == "native" else spell(key, value) for key, value in self.declared.items()}

    def resources(self) -> dict[str, Any]:
        """Flat values for a Snakemake rule: `resources: **request.resources()`."""
        values = self.to_dict()
        native = values.pop("native", {})
        return {"mem_total" if key == "mem" else key: value for key, value in {**values, **native}.items()}

    @cached_property
    def _identity(self) -> frozenset[tuple[str, Any]]:
        return frozenset(self.declared.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Request({', '.join(f'{key}={value!r}' for key, value in self.to_dict().items())})"
