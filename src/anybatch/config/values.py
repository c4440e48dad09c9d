"""Reading one setting's value, whichever flag, variable or file it comes from."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from anybatch.errors import ConfigError
from anybatch.model import units
from anybatch.model.units import nearest, snake_case
from anybatch.schedulers.registry import descriptors
from anybatch.settings import declared


def _scheduler(value: object) -> str:
    name, valid = units.parse_text(value).lower(), ("auto", *descriptors())
    if name not in valid:
        raise ValueError(f"expected one of {', '.join(valid)}. Did you mean {nearest(name, valid)!r}?")
    return name


def _duration(value: object) -> float:
    text = str(value).strip()
    seconds = float(units.parse_seconds(f"{text}s" if re.fullmatch(r"[0-9.]+", text) else text))
    if not seconds:
        raise ValueError("it must be above zero")
    return seconds


def _age(value: object) -> float:
    return math.inf if str(value).strip().lower() == "forever" else float(units.parse_seconds(str(value)))


def _script(value: object) -> str:
    lines = value if isinstance(value, list) else [value]
    if not all(isinstance(line, str) for line in lines):
        raise ValueError("expected shell commands, as text or a list of lines; put a line that has ': ' in quotes")
    return "\n".join(map(str, lines))


def _pairs(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        # A comma starts a new pair only where a key follows it.
        items = [item.partition("=") for item in re.split(r",(?=\s*[\w-]+\s*=)", units.parse_text(value))]
        if not all(equals for _, equals, _ in items):
            raise ValueError("expected key=value pairs, separated by commas")
        value = {key: text for key, _, text in items}
    return {snake_case(key): units.parse_text(text) for key, text in value.items() if text is not None}


_PARSERS: dict[str, Callable[[object], Any]] = {
    "scheduler": _scheduler,
    "text": units.parse_text,
    "path": lambda value: units.parse_text(str(value) if hasattr(value, "__fspath__") else value),
    "switch": units.parse_switch,
    "duration": _duration,
    "age": _age,
    "list": units.parse_names,
    "words": units.parse_words,
    "script": _script,
    "pairs": _pairs,
}


def read_setting(name: str, value: object, where: str) -> Any:
    try:
        return _PARSERS[declared()[name]["kind"]](value)
    except ValueError as error:
        raise ConfigError(f"{where}: {name}={value!r}: {error}") from None
