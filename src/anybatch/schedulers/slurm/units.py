"""Sizes and times as Slurm writes them."""

import re

MIB = 1 << 20


def read_time(text: str) -> int | None:
    """Seconds in `[[D-]H:]M:S`. `None` for words such as UNLIMITED and Partition_Limit."""
    match = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)
    if not match:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def write_size(size: int) -> str:
    """Rounded up, and never 0, which would ask for a whole node's memory."""
    return f"{max(1, -(-size // MIB))}M"
