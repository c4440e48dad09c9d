"""A shape's cores, memory, scratch space and GPUs in one site's terms, and the `-R` string that holds most of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType
from anybatch.schedulers.lsf.discovery import Conventions
from anybatch.schedulers.lsf.units import UNITS, in_units
from anybatch.schedulers.options import Option

_SECTION = re.compile(r"\b(select|order|rusage|span|same|cu|affinity)\s*\[((?:[^][]|\[[^][]*\])*)\]")


@dataclass
class Requirement:
    select: dict[str, str] = field(default_factory=dict)
    """Conditions that must all hold, each under the name of the resource that it tests."""
    rusage: dict[str, str] = field(default_factory=dict)
    span: str | None = None

    def drop(self, name: str) -> None:
        """Leave out a section, a resource, or with `-R` everything."""
        self.select.pop(name, None)
        self.rusage.pop(name, None)
        if name in ("-R", "select"):
            self.select.clear()
        if name in ("-R", "rusage"):
            self.rusage.clear()
        if name in ("-R", "span"):
            self.span = None


def reserved_by(strings: Sequence[str]) -> set[str]:
    """The resources that these strings reserve."""
    bodies = (body for string in strings for name, body in _SECTION.findall(string) if name == "rusage")
    return {resource for body in bodies for resource in re.findall(r"(\w+)\s*=", body)}


def merge(ours: Requirement, theirs: Sequence[str], group_separator: str) -> list[str]:
    """One string, since LSF refuses a second `span` and the forks a second `-R`. Their `span` wins."""
    if any("{" in string for string in theirs):
        return list(theirs)  # A compound requirement can be combined with nothing.
    conditions = list(ours.select.values())
    reservations = [":".join(f"{name}={amount}" for name, amount in ours.rusage.items())]
    others = {"span": ours.span} if ours.span else {}
    for string in theirs:
        # What stands outside any section is a selection.
        for name, body in [("select", _SECTION.sub("", string)), *_SECTION.findall(string)]:
            if not (body := body.strip()):
                continue
            if name == "select":
                conditions.append(f"({body})")
            elif name == "rusage":
                reservations = [
                    group_separator.join(filter(None, (reservation, alternative.strip())))
                    for reservation in reservations
                    for alternative in body.split("||")
                ]
            else:
                others[name] = body
    sections = {"select": " && ".join(conditions), "rusage": " || ".join(reservations), **others}
    merged = " ".join(f"{name}[{body}]" for name, body in sections.items() if body)
    return [merged] if merged else []


@dataclass(frozen=True)
class Resources:
    shape: Shape
    site: Conventions
    largest_host: NodeType

    @property
    def spreads(self) -> bool:
        """Whether LSF may put the shape's one "node" on several hosts. GPUs must then go with the slots."""
        shape = self.shape
        return shape.free_placement and shape.processes > 1 and shape.gpus_per_node % shape.cpus_per_node == 0

    def memory_limit(self) -> list[Option]:
        shape, site = self.shape, self.site
        if not shape.memory:
            return []
        limit = {"job": shape.memory * shape.nodes, "slot": self._per_slot(shape.memory)}.get(site.memory_limit)
        options = [Option("-M", self._memory(limit or shape.memory, site.limit_unit))]
        # Without -hl, a cgroup's limit is the figure times the host's slots.
        if site.memory_limit == "cgroup" and shape.cpus_per_node > 1:
            options.append(Option("-hl"))
        return options

    def gpus(self) -> list[Option]:
        shape, site = self.shape, self.site
        if not shape.gpus_per_node:
            return []
        if site.gpus == "none":
            raise RequestError(
                f"{site.product} has no -gpu option. "
                "Name the resource that counts GPUs here with the site setting, as in gpus=ngpus."
            )
        if site.gpus != "-gpu":
            if shape.gpu_model:
                raise RequestError(
                    f"The GPU model {shape.gpu_model!r} cannot be chosen through the resource {site.gpus!r}. "
                    "Select its hosts with props."
                )
            return []
        if self.spreads:
            count = f"{shape.gpus_per_node // shape.cpus_per_node}/task"
        elif site.reserves_per_slot and shape.cpus_per_node > 1:
            count = f"{shape.gpus_per_node}/host"
        else:
            count = str(shape.gpus_per_node)
        return [Option("-gpu", f"num={count}" + (f":gmodel={shape.gpu_model}" if shape.gpu_model else ""))]

    def requirement(self) -> Requirement:
        shape, site = self.shape, self.site
        requirement = Requirement(span=self._span())
        suffix = ("/task" if site.reserves_per_slot else "/host") if site.reservation_suffix else ""
        if shape.memory:
            self._check_memory_fits(shape.memory)
            free, reserved = self._free_and_reserved(shape.memory)
            requirement.select["mem"] = f"mem>{self._memory(free, site.requirement_unit)}"
            amount = (
                self._memory(reserved, "MB") if site.unit_suffix else self._reserved(reserved, site.requirement_unit)
            )
            requirement.rusage["mem"] = amount + suffix
        if shape.scratch and (name := shape.scratch.resource) and shape.scratch.size:
            unit = site.tmp_unit if name == "tmp" else "MB"
            free, reserved = self._free_and_reserved(shape.scratch.size)
            requirement.select[name] = f"{name}>{in_units(free, unit)}"
            requirement.rusage[name] = self._reserved(reserved, unit) + suffix
        if shape.gpus_per_node and site.gpus not in ("-gpu", "none"):
            # A slot's share is rounded down: three times 0.3334 would take a second GPU.
            share = 10_000 * shape.gpus_per_node // (shape.cpus_per_node if site.reserves_per_slot else 1)
            requirement.rusage[site.gpus] = f"{share / 10_000:g}{suffix}"
        for key, value in shape.props:
            requirement.select[key] = _condition(key, value)
        return requirement

    def _span(self) -> str | None:
        shape, threads = self.shape, self.shape.cpus_per_process
        if shape.nodes > 1:
            return f"ptile={shape.cpus_per_node}"
        if not self.spreads:
            return "hosts=1"
        if threads == 1:
            return None
        # A process's slots must share a host.
        if not self.site.product.before(9, 1, 3):
            return f"block={threads}"
        return f"ptile={threads * max(1, min(shape.processes, (self.largest_host.cpus or 0) // threads))}"

    def _free_and_reserved(self, per_node: int) -> tuple[int, int]:
        """How much a host must have free, and the figure that makes LSF reserve the node's amount."""
        if not self.site.reserves_per_slot:
            return per_node, per_node
        return -(-per_node // self.shape.processes) if self.spreads else per_node, self._per_slot(per_node)

    def _check_memory_fits(self, memory: int) -> None:
        most = self.largest_host.memory
        if self.spreads and not self.site.reserves_per_slot and most and memory > most:
            raise RequestError(
                f"This site reserves memory once on each host, so {in_units(memory, 'MB')} MiB for "
                f"{self.shape.processes} freely placed processes would never start: "
                f"the largest host has {in_units(most, 'MB')} MiB. Give nodes or processes_per_node."
            )

    def _per_slot(self, per_node: int) -> int:
        return -(-per_node // self.shape.cpus_per_node)

    def _reserved(self, size: int, unit: str) -> str:
        if self.site.product.is_volclava:
            # In rusage its units are 1000 MB, 1000000 MB and so on, but it takes fractions.
            return f"{Decimal(in_units(size, 'MB')) / Decimal(1000) ** (list(UNITS).index(unit) - 1):f}"
        return str(in_units(size, unit))

    def _memory(self, size: int, bare_unit: str) -> str:
        return f"{in_units(size, 'MB')}MB" if self.site.unit_suffix else str(in_units(size, bare_unit))


def _condition(key: str, value: bool | str) -> str:
    if isinstance(value, bool):
        return key if value else f"!{key}"
    # Unquoted, `zen-4` is a subtraction, and the job waits for ever.
    return f"{key}=={value}" if re.fullmatch(r"[A-Za-z_]\w*|\d+(\.\d+)?", value) else f"{key}=='{value}'"
