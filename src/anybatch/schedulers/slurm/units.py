"""Sizes and times as Slurm writes them."""

import re

MIB = 1 << 20


def read_time(text: str) -> int | None:
    """Seconds in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. `None` for words such as UNLIMITED and Partition_Limit."""
    match = re.fullmatch(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})", text)
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    factors = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(part * factor for part, factor in zip(parts, factors, strict=False))


def write_size(size: int) -> str:
    """Rounded up, and never 0, which would ask for a whole node's memory."""
    return f"{max(1, -(-size // MIB))}M"
