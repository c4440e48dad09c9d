"""A job's shape under one stack of layers, before any queue's limits are looked at."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil

from anybatch.config import Profile
from anybatch.errors import RequestError
from anybatch.model.layers import CPUS, GEOMETRY, MEMORY, Layer, Merged, merge
from anybatch.model.request import Request
from anybatch.model.resolve import ScratchKind, resolve
from anybatch.model.shape import Shape
from anybatch.model.units import MIB
from anybatch.schedulers.base import Scheduler
from anybatch.schedulers.dialect import Arguments
from anybatch.schedulers.registry import dialect_of

# The engine's worker and the runner take about half of this before the job's own command starts.
LEAST_MEMORY = 190 * MIB


@dataclass(frozen=True)
class ResolvedRequest:
    shape: Shape
    merged: Merged
    arguments: Arguments
    warnings: list[str]
    memory_is_sent: bool

    @property
    def asked(self) -> Shape:
        """The shape as the scheduler will see it."""
        return self.shape if self.memory_is_sent else replace(self.shape, memory=None)

    def is_fixed(self, resource: str) -> bool:
        """Whether an extra argument or a skip decides a resource, so that no layer can change it."""
        if resource == "walltime":
            return "walltime" in self.arguments.keys
        by_arguments = self.arguments.memory_cap or self.arguments.keys.keys() & MEMORY
        return bool(by_arguments or self.shape.resource_spec or not self.memory_is_sent)


class Resolver:
    def __init__(self, profile: Profile, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._dialect = dialect_of(scheduler.name)
        self._reuse = profile.settings.reuse
        self._features = profile.features if self._dialect.props_are_features else {}
        self._scratch_kinds = {
            name: ScratchKind(section.resources.get(scheduler.name), section.path, section.props)
            for name, section in profile.scratch.items()
        }

    def resolve(self, layers: Sequence[Layer]) -> ResolvedRequest:
        merged = merge(layers)
        arguments = self._dialect.arguments(merged, self._scheduler.commands.environment, self._scheduler.site)
        if arguments.keys:
            merged = self._with_arguments(layers, merged, arguments)
        shape, warnings = resolve(merged, self._scratch_kinds)
        shape = replace(
            shape,
            props=tuple(dict(self._as_feature(prop) for prop in shape.props).items()),
            native=tuple(sorted(arguments.native.items())),
            extra=tuple(arguments.extra),
            skip=tuple(arguments.skip),
            reuse=shape.reuse and self._reuse,
        )
        if shape.memory and arguments.memory_cap and arguments.memory_cap < shape.memory:
            shape = replace(shape, memory=int(arguments.memory_cap), memory_is_per_cpu=False)
        memory_is_sent = set(arguments.skip).isdisjoint(self._dialect.memory_options)
        return _with_room_for_the_engine(
            ResolvedRequest(shape, merged, arguments, merged.warnings + warnings, memory_is_sent)
        )

    def _as_feature(self, prop: tuple[str, bool | str]) -> tuple[str, bool | str]:
        return (self._features[prop], True) if prop in self._features else prop

    def _with_arguments(self, layers: Sequence[Layer], declared: Merged, arguments: Arguments) -> Merged:
        """Extra arguments win at the scheduler, so the shape has to say what they say."""
        origin = " and ".join(f"{source.key} in {source.origin}" for source in arguments.sources)

        def overlay(keys: Mapping[str, object]) -> Merged:
            try:
                merged = merge([Layer(origin, Request.from_dict(keys)), *layers])
            except RequestError as error:
                raise RequestError(f"{error} (from {origin})") from None
            for key in (key for key, value in keys.items() if value is None):
                for form in MEMORY if key in MEMORY else (key,):
                    merged.values.pop(form, None)
            return merged

        # One option replaces one count, and the declared ones stay, as far as they still agree.
        geometry = {value.key: value.value for value in declared.among(GEOMETRY) if arguments.keys.keys() & GEOMETRY}
        for keys in ({**geometry, **arguments.keys}, _without(arguments.keys, GEOMETRY)):
            with suppress(RequestError):
                merged = overlay(keys)
                resolve(merged, self._scratch_kinds)
                return merged
        # Schedulers take uneven layouts that a shape cannot describe. Those are theirs to judge.
        return overlay(_without(arguments.keys, GEOMETRY + CPUS))


def _without(keys: Mapping[str, object], unwanted: Sequence[str]) -> dict[str, object]:
    return {key: value for key, value in keys.items() if key not in unwanted}


def _with_room_for_the_engine(request: ResolvedRequest) -> ResolvedRequest:
    shape = request.shape
    if shape.memory is None or shape.memory >= LEAST_MEMORY or request.is_fixed("memory"):
        return request
    unit = MIB * (shape.cpus_per_node if shape.memory_is_per_cpu else 1)
    warning = (
        f"memory is raised to {LEAST_MEMORY // MIB} MiB, as for any job that asks less: the engine itself needs some"
    )
    shape = replace(shape, memory=ceil(LEAST_MEMORY / unit) * unit)
    return replace(request, shape=shape, warnings=[*request.warnings, warning])
