"""Merging requests from several sources, so that every value remembers where it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from anybatch.model.request import Request, spell

GEOMETRY = ("nodes", "processes", "processes_per_node")
# Each group is forms of one amount, strongest first.
CPUS = ("cpus", "cpus_per_node", "cpus_per_process")
GPUS = ("gpus", "gpus_per_node", "gpus_per_process")
MEMORY = ("mem", "mem_per_node", "mem_per_cpu")
SCRATCH = ("scratch", "scratch_per_node", "scratch_per_cpu")
_GROUP_OF = {key: group for group in (GEOMETRY, CPUS, GPUS, MEMORY, SCRATCH) for key in group}


class Layer(NamedTuple):
    origin: str
    """Completes "from ...", such as "the rule's resources"."""
    request: Request
    from_engine: bool = False
    """The engine may have filled it in, so the user need not hear when it goes unused."""
    typed: bool = False
    """The command line gives it for this very job, so it beats a file."""


class Sourced(NamedTuple):
    key: str
    value: Any
    origin: str
    from_engine: bool = False

    @property
    def text(self) -> str:
        return str(spell(self.key, self.value))

    def __str__(self) -> str:
        return f"{self.key}={self.text} (from {self.origin})"


@dataclass
class Merged:
    values: dict[str, Sourced] = field(default_factory=dict)
    native: dict[str, Sourced] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def get(self, key: str, default: Any = None) -> Any:
        return self.values[key].value if key in self.values else default

    def among(self, keys: Iterable[str]) -> list[Sourced]:
        return [self.values[key] for key in keys if key in self.values]


def merge(layers: Iterable[Layer]) -> Merged:
    """The first layer to set a key, or any key of its group, supplies it. Props and native names go one by one."""
    merged = Merged()
    for layer in layers:
        declared = layer.request.declared
        higher = set(merged.values)
        for key, value in declared.items():
            sourced = Sourced(key, value, layer.origin, layer.from_engine)
            group = _GROUP_OF.get(key, (key,))
            if key == "native":
                for name, text in value:
                    merged.native.setdefault(name, Sourced(name, text, layer.origin))
            elif key == "props" and key in higher:
                merged.values[key] = _add_props(merged.values[key], sourced)
            elif higher.isdisjoint(group):
                strongest = key if group is GEOMETRY else next(form for form in group if form in declared)
                if key == strongest:
                    merged.values[key] = sourced
                else:
                    merged.warnings.append(f"{key} is ignored, because {layer.origin} also gives {strongest}")
    return merged


def _add_props(higher: Sourced, lower: Sourced) -> Sourced:
    added = tuple(prop for prop in lower.value if prop[0] not in dict(higher.value))
    return Sourced("props", higher.value + added, f"{higher.origin} and {lower.origin}") if added else higher
