"""Sizes and times as PBS and Torque write them."""

import re

from humanfriendly import parse_size

UNITS = (("GB", 2**30), ("MB", 2**20), ("kB", 2**10))
WORD_BYTES = 8


def write_size(size: int) -> str:
    """PBS takes no fractions, so round up in the largest unit that keeps the excess under a tenth."""
    for name, unit in UNITS:
        if size >= 10 * unit:
            return f"{share(size, unit)}{name}"
    return f"{size}B"


def read_size(text: str | None) -> int | None:
    match = re.fullmatch(r"(\d+[kmgtp]?)([bw]?)", (text or "").lower(), re.ASCII)
    return parse_size(f"{match[1]}b", binary=True) * (WORD_BYTES if match[2] == "w" else 1) if match else None


def read_time(text: str | None) -> int | None:
    """`[[[DD:]HH:]MM:]SS[.fraction]`; only Torque writes days."""
    match = re.fullmatch(r"(\d+(?::\d+){0,3})(?:\.\d*)?", text or "", re.ASCII)
    if not match:
        return None
    return sum(int(part) * unit for part, unit in zip(match[1].split(":")[::-1], (1, 60, 3600, 86400), strict=False))


def read_count(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"-?\d+", text, re.ASCII) else None


def share(total: int, parts: int) -> int:
    return -(-total // parts)
