"""Makes Toil's file job store see at once what other machines have done to it."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any
from urllib.parse import unquote

from anybatch.engines.toil.internals import INTERNALS
from anybatch.rundir import nfs

# Each method that looks a name up, and where that name is. Every read of a file starts with `file_exists`.
_LOOKUPS: dict[str, Callable[[Any, str], str]] = {
    "job_exists": lambda store, id: os.path.join(store.jobsDir, id, "job"),
    "load_job": lambda store, id: os.path.join(store.jobsDir, id, "job"),
    "file_exists": lambda store, id: os.path.join(store.jobStoreDir, unquote(id)),
    "file_size": lambda store, id: os.path.join(store.jobStoreDir, unquote(id)),
    "hint": lambda store, path: os.path.join(store.hinted_files_dir, path),
}


def always_fresh() -> AbstractContextManager[None]:
    return INTERNALS.patched(**{key: partial(_look_afresh, place) for key, place in _LOOKUPS.items()})


def _look_afresh(place: Callable[[Any, str], str], original: Any, store: Any, *args: Any, **kwargs: Any) -> Any:
    """Toil never renames a directory, so the name's own will do, if it is known to exist."""
    directory = os.path.dirname(place(store, *args, *kwargs.values()))
    if not nfs.reopen(directory):
        nfs.refresh([directory])
    return original(store, *args, **kwargs)
