"""LSF's units, which are all powers of 1024."""

import re

from humanfriendly import parse_size

UNITS = {f"{letter}B": 1024**power for power, letter in enumerate("KMGTPE", start=1)}


def in_units(size: int, unit: str) -> int:
    """Rounded up, and never 0."""
    return max(1, -(-size // UNITS[unit]))


def read_size(text: str) -> int | None:
    """Bytes from `2.5 Gbytes`, `28M` or `51200 K`. None for `-`, `N/A` and the like."""
    found = re.match(r"\s*(\d+(?:\.\d+)?)\s*([KMGTPE])", text, re.I)
    return parse_size(found[1] + found[2], binary=True) if found else None


def read_time(text: str, bare_unit: int = 60) -> int | None:
    """Seconds from a limit such as `10.0 min of hostA` or `10.0/hostA`, or with a unit of 1 from `34 second(s)`."""
    # A site can have every duration printed as hh:mm:ss.
    if clock := re.match(r"\s*(\d+):(\d\d):(\d\d)", text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    number = re.match(r"\s*(\d+(?:\.\d+)?)", text)
    return round(bare_unit * float(number[1])) if number else None
