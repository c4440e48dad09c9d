"""Snakemake writes a job's command for a shell with Python's quoting, in which `$(...)` can come alive."""

import shlex
from collections import UserDict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from anybatch.engines.snakemake.internals import INTERNALS


def shell_safe() -> AbstractContextManager[None]:
    """Within this, Snakemake's arguments come out as words that `shlex.split` gives back unchanged."""
    return INTERNALS.patched(quoting=_words)


def _words(original: Callable[..., str], value: Any, quote: bool = True, base64_encode: bool = False) -> str:
    if base64_encode:
        return original(value, quote=quote, base64_encode=True)
    if isinstance(value, dict | UserDict):
        return shlex.join(f"{key}={item}" for key, item in value.items())
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    return " ".join(shlex.quote(str(item)) if isinstance(item, str) else original(item, quote=quote) for item in items)
