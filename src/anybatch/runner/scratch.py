"""A job's temporary directory."""

import glob
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def make_private(scratch: str | None) -> str:
    if scratch:
        scratch = os.path.expandvars(scratch)
        if "$" in scratch:
            raise ValueError(f"the scratch path {scratch} holds a variable that is not set on this node")
        os.makedirs(scratch, exist_ok=True)
    # A short name: the path of a Unix socket inside it may have only 107 bytes.
    return tempfile.mkdtemp(prefix="ab", dir=scratch or _plain_temporary_directory())


@cache
def _plain_temporary_directory() -> str:
    """PBS names an array element's TMPDIR with brackets, which cwltool and other tools then read as a pattern."""
    usual = Path(tempfile.gettempdir())
    plain = next(path for path in (usual, *usual.parents) if glob.escape(str(path)) == str(path))
    return str(plain) if plain == usual or (plain.name and os.access(plain, os.W_OK)) else "/tmp"


def remove(path: str) -> None:
    try:
        os.rmdir(path)
    except NotADirectoryError:
        with suppress(OSError):
            os.unlink(path)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
