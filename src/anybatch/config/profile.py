"""Everything that the user and the site have configured, and how one file adds to it."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import translate
from functools import cached_property
from pathlib import Path
from typing import Any

from anybatch.config.values import read_setting
from anybatch.config.yaml_text import read_yaml
from anybatch.errors import ConfigError, RequestError
from anybatch.model.layers import Layer
from anybatch.model.request import ALIASES, KEYS, MISTAKES
from anybatch.model.resolve import infer
from anybatch.model.units import Props, parse_props, parse_text, snake_case, unknown_key
from anybatch.schedulers.registry import descriptors, dialects, native_keys, read_request
from anybatch.settings import Settings, declared


@dataclass(frozen=True)
class ScratchSection:
    resources: Mapping[str, str]
    """The resource's name on each scheduler that has one."""
    path: str | None = None
    props: Props = ()


@dataclass(frozen=True)
class JobSections:
    """One file's resources by job name."""

    sections: Mapping[str, Layer]

    @cached_property
    def _patterns(self) -> list[tuple[str, re.Pattern[str]]]:
        return [(name, re.compile(translate(name))) for name in self.sections if re.search(r"[*?\[]", name)]

    def matching(self, name: str) -> list[Layer]:
        """The section with exactly this name, then the patterns that match it, in the file's order."""
        exact = [self.sections[name]] if name in self.sections else []
        return exact + [self.sections[text] for text, pattern in self._patterns if text != name and pattern.match(name)]


@dataclass(frozen=True)
class Profile:
    """Layers are listed highest first, and `files` in the order they were read."""

    settings: Settings = field(default_factory=Settings)
    files: tuple[Path, ...] = ()
    defaults: tuple[Layer, ...] = ()
    queues: Mapping[str, tuple[Layer, ...]] = field(default_factory=dict)
    jobs: tuple[JobSections, ...] = ()
    scratch: Mapping[str, ScratchSection] = field(default_factory=dict)
    features: Mapping[tuple[str, bool | str], str] = field(default_factory=dict)
    """The node feature that stands for a prop."""

    def layers_for(self, name: str) -> list[Layer]:
        return [layer for sections in self.jobs for layer in sections.matching(name)]


SECTIONS = ("defaults", "queues", "jobs", "scratch", "features")
_MISTAKES = {
    **dict.fromkeys(("rules", "steps", "set_resources"), "jobs"),
    **dict.fromkeys(("resources", "default_resources"), "defaults"),
    "partition": "queue",
    "partitions": "queues",
    "project": "account",
}


def add_file(profile: Profile, path: Path) -> tuple[Profile, dict[str, Any]]:
    """The profile with this file's sections on top, and the settings that the file gives."""
    document = _mapping(read_yaml(path), str(path))
    settable = declared().keys() - {"config"}
    for key in map(snake_case, document):
        if key in {*KEYS, *ALIASES, *MISTAKES, *native_keys()} - {*settable, *SECTIONS, *_MISTAKES}:
            raise ConfigError(f"{path}: {key!r} is a resource, so it goes under 'defaults', 'queues' or 'jobs'.")
    keys = _known(document, [*settable, *SECTIONS], str(path))

    def section(name: str) -> dict[str, object]:
        return _mapping(keys.get(name), f"{path}: {name}")

    queues = {name: _layer(values, f"queues.{name}", path) for name, values in section("queues").items()}
    for name, layer in queues.items():
        if any(dialect.translate(layer).request.queue for dialect in dialects()):
            raise ConfigError(f"{path}: queues.{name}: a queue's section cannot name a queue.")
    jobs = {name: _layer(values, f"jobs.{name}", path) for name, values in section("jobs").items()}
    scratch = {name: _scratch(values, f"{path}: scratch.{name}") for name, values in section("scratch").items()}
    features = dict(_feature(prop, name, f"{path}: features.{prop}") for prop, name in section("features").items())
    profile = replace(
        profile,
        files=(*profile.files, path),
        defaults=(_layer(keys.get("defaults"), "defaults", path), *profile.defaults),
        queues={**profile.queues, **{name: (layer, *profile.queues.get(name, ())) for name, layer in queues.items()}},
        jobs=(JobSections(jobs), *profile.jobs),
        scratch={**profile.scratch, **scratch},
        features={**profile.features, **features},
    )
    return profile, {name: read_setting(name, value, str(path)) for name, value in keys.items() if name in settable}


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RequestError) as error:
        raise ConfigError(f"{where}: {error}") from None


def _mapping(value: object, where: str) -> dict[str, object]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise ConfigError(
            f"{where}: expected lines of 'key: value', with a space after the colon, but found {value!r}."
        )
    return {str(key): item for key, item in value.items()}


def _known(values: Mapping[str, object], valid: Collection[str], where: str) -> dict[str, object]:
    """The keys that have a value, in their usual spelling."""
    keys: dict[str, object] = {}
    for typed, value in values.items():
        key = snake_case(typed)
        if key not in valid:
            meant = {mistake: right for mistake, right in _MISTAKES.items() if right in valid}
            raise ConfigError(f"{where}: {unknown_key(key, valid, meant)}")
        if key in keys:
            raise ConfigError(f"{where}: {key!r} is given twice.")
        keys[key] = value
    return {key: value for key, value in keys.items() if value not in (None, "")}


def _layer(values: object, section: str, path: Path) -> Layer:
    with _at(f"{path}: {section}"):
        request = read_request(_mapping(values, f"{path}: {section}"))
        infer(request.nodes, request.processes, request.processes_per_node)
        layer = Layer(f"{section} in {path}", request)
        for dialect in dialects():
            dialect.translate(layer)
        return layer


def _scratch(values: object, where: str) -> ScratchSection:
    keys = _known(_mapping(values, where), ("resource", "path", "props"), where)
    resource = keys.get("resource", {})
    by_scheduler = resource if isinstance(resource, Mapping) else dict.fromkeys(descriptors(), resource)
    names = _known(by_scheduler, descriptors(), f"{where}.resource")
    with _at(where):
        return ScratchSection(
            resources={scheduler: parse_text(name).lstrip("-") for scheduler, name in names.items()},
            path=parse_text(keys["path"]) if "path" in keys else None,
            props=parse_props(keys.get("props", "")),
        )


def _feature(prop: str, name: object, where: str) -> tuple[tuple[str, bool | str], str]:
    with _at(where):
        props, features = parse_props(prop), parse_props(name)
        if len(props) != 1 or [value for _, value in features] != [True]:
            raise ValueError("expected one prop and the name of the feature that stands for it, as in '^slow: fast'")
        return props[0], features[0][0]
