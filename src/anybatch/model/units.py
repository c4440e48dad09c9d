"""Reading and writing the names and values that people type. A `ValueError` here says what was expected."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from fractions import Fraction

import humanfriendly

MIB = 2**20

_NUMBER = r"(?<![0-9])[0-9]{1,24}(?:\.[0-9]{0,24})?|\.[0-9]{1,24}"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgtp]i?)b?|b|bytes?)", re.IGNORECASE | re.ASCII)
_SPAN = re.compile(rf"({_NUMBER})\s*([a-z]+)(?:,?\s*and\s|,)?\s*")
_CLOCK = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])")
_SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def parse_text(value: object) -> str:
    """One line of text. A number is text too, since accounts and queues are often numbers."""
    if not (isinstance(value, str) or is_integer(value)):
        raise ValueError("expected a single value")
    text = str(value).strip()
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise ValueError("it must be one line, with no control characters")
    return text


def parse_count(value: object, least: int = 1) -> int:
    if not (isinstance(value, int | str) and re.fullmatch(r"[+-]?[0-9]{1,18}", str(value).strip())):
        raise ValueError("expected a whole number")
    if int(value) < least:
        raise ValueError(f"it must be at least {least}")
    return int(value)


def parse_switch(value: object) -> bool:
    try:
        return _SWITCH[str(value).strip().lower()]
    except KeyError:
        raise ValueError("expected true or false") from None


def parse_size(value: object, least: int = 1) -> int:
    """Whole bytes, rounded up. `4G` and `4GB` are decimal, `4Gi` and `4GiB` binary, and an int is bytes."""
    if is_integer(value):
        size = int(str(value))
    elif match := _SIZE.fullmatch(" ".join(str(value).split())):
        # The library's own arithmetic is in floats and rounds down, so it is asked for the unit only.
        size = math.ceil(Fraction(match[1]) * humanfriendly.parse_size(f"1{match[2] or ''}B"))
    else:
        raise ValueError("expected a size with a unit, such as 500MB, 1.5GB or 4GiB")
    if size < least:
        raise ValueError("it must be above zero")
    return size


def format_size(size: int) -> str:
    """The shortest spelling that `parse_size` reads back exactly."""
    units = ["B", "KiB", "MiB", "GiB", "TiB", "KB", "MB", "GB", "TB"]
    factors = ((unit, humanfriendly.parse_size(f"1{unit}")) for unit in units)
    return min((f"{size // factor}{unit}" for unit, factor in factors if size % factor == 0), key=len)


def parse_seconds(text: str) -> Fraction:
    """Tagged numbers in any order (`1d12h`, `90 minutes`), `H:MM:SS` or `D-HH:MM:SS`."""
    text = text.strip().lower()
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return Fraction(((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    if re.fullmatch(r"[0-9]+:[0-9]+", text):
        raise ValueError("that is minutes to some schedulers and hours to others; write H:MM:SS, or a unit as in 10m")
    expected = ValueError("expected a time with a unit, such as 90m, 1d12h or 1:30:00")
    if not text or _SPAN.sub("", text):
        raise expected
    try:
        spans = [(number, humanfriendly.parse_timespan(f"1{unit}")) for number, unit in _SPAN.findall(text)]
    except humanfriendly.InvalidTimespan:
        raise expected from None
    return sum((Fraction(number) * Fraction(str(unit)) for number, unit in spans), Fraction(0))


def parse_walltime(value: object) -> int:
    """Whole seconds, rounded up. An int is seconds."""
    if isinstance(value, timedelta):
        seconds = math.ceil(value.total_seconds())
    else:
        seconds = int(str(value)) if is_integer(value) else math.ceil(parse_seconds(str(value)))
    if seconds <= 0:
        raise ValueError("it must be above zero")
    return seconds


def format_walltime(seconds: int) -> str:
    parts = ((seconds // 86400, "d"), (seconds // 3600 % 24, "h"), (seconds // 60 % 60, "m"), (seconds % 60, "s"))
    return "".join(f"{count}{unit}" for count, unit in parts if count)


def parse_words(value: object) -> tuple[str, ...]:
    """A list of words, or text to split as a shell would, with no expansion."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return tuple(map(parse_text, value))
    return tuple(shlex.split(parse_text(value)))


def parse_names(value: object) -> tuple[str, ...]:
    """A list, or text with commas or spaces between names. Commas inside brackets stay, as in `node[1,3]`."""
    items = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    return tuple(name for item in items for name in re.findall(r"(?:\[[^\]]*\]|[^,\s])+", parse_text(item)))


Props = tuple[tuple[str, bool | str], ...]

_PROP = re.compile(r"(?:\^(?P<false>[\w.-]+)|(?P<key>[\w.-]+)(?:=(?P<value>[\w.-]+))?)", re.ASCII)
_OUR_RESOURCES = frozenset(
    ("select", "place", "nodes", "ppn", "ncpus", "mpiprocs", "ompthreads", "mem", "ngpus", "gpus", "walltime")
)


def parse_props(value: object) -> Props:
    """Node properties, as text, a list or a mapping: `a` is true, `^b` is false and `k=v` is text."""
    if isinstance(value, Mapping):
        value = format_props(tuple(value.items()))
    elif isinstance(value, Sequence) and not isinstance(value, str):
        value = ",".join(format_props((item,)) if isinstance(item, tuple) else parse_text(item) for item in value)
    props: dict[str, bool | str] = {}
    for word in re.findall(r"[^,:\s]+", parse_text(value)):
        match = _PROP.fullmatch(word)
        if not match:
            raise ValueError(f"{word!r} is none of 'key', '^key' and 'key=value' (letters, digits, '_', '.' and '-')")
        key = match["false"] or match["key"]
        if key in props:
            raise ValueError(f"{key!r} is given twice")
        if key in _OUR_RESOURCES:
            raise ValueError(f"{key!r} is a resource with a key of its own, not a node property")
        props[key] = match["value"] or not match["false"]
    return tuple(props.items())


def format_props(props: Props) -> str:
    return ",".join(key if value is True else f"^{key}" if value is False else f"{key}={value}" for key, value in props)


def snake_case(key: object) -> str:
    """`poll-interval`, `pollInterval` and `Poll Interval` are all `poll_interval`."""
    return re.sub(r"[-\s]+|(?<=[a-z])(?=[A-Z][a-z])", "_", str(key).strip()).lower()


def nearest(name: str, valid: Iterable[str], cutoff: float = 0) -> str | None:
    return next(iter(get_close_matches(name, sorted(valid), n=1, cutoff=cutoff)), None)


def unknown_key(name: str, valid: Iterable[str], meant: Mapping[str, str]) -> str:
    """`meant` lists mistakes that are near in meaning but not in spelling."""
    return f"unknown key {name!r}. Did you mean {meant.get(name) or nearest(name, valid)!r}?"
