"""Files of JSON lines with one writer. Opening a file afresh is the one way to see current data on NFS."""

import json
import os
from collections.abc import Iterable
from types import UnionType
from typing import Any, Generic, TypeVar, get_args

from anybatch.rundir import nfs

T = TypeVar("T")

_encode = json.JSONEncoder(separators=(",", ":")).encode


def encode(entry: Any) -> str:
    """One line for a dataclass, tagged with its class."""
    return _encode({"is": type(entry).__name__, **{name: getattr(entry, name) for name in entry.__dataclass_fields__}})


def create(path: str, flags: int = 0) -> None:
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600))


def append(path: str, entries: Iterable[Any]) -> None:
    """Add entries to a file. After an `OSError` it is safe to add them again; readers may see some twice."""
    # The leading newline ends whatever half a line a full disk left behind.
    data = "".join(f"\n{encode(entry)}" for entry in entries).encode() + b"\n"
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


class Reader(Generic[T]):
    """Follows one file. Lines that make no sense are counted in `damaged`, and passed over."""

    def __init__(self, path: str, kinds: UnionType) -> None:
        self.path = path
        self.damaged = 0
        self._kinds = {kind.__name__: kind for kind in get_args(kinds)}
        self._offset = 0

    def read(self, *, final: bool = False, most_bytes: int = -1) -> list[T]:
        """The entries added since the last call. With `final`, do not wait for a hole in the file to be filled."""
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self._offset)
            data = file.read(most_bytes)
        if not final:
            # NFS can show a file's new size before its data, which then reads as zeros.
            data = data.partition(b"\0")[0]
        data = data[: data.rfind(b"\n") + 1]
        self._offset += len(data)
        entries = []
        for line in filter(None, data.split(b"\n")):
            try:
                values = json.loads(line)
                entries.append(self._kinds[values.pop("is")](**values))
            except (ValueError, KeyError, TypeError, AttributeError):
                self.damaged += 1
        return entries


def tail(path: str, size: int = 8192) -> str:
    """The end of any file, which another machine may just have written."""
    nfs.refresh([path])
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def first(path: str, kinds: UnionType) -> object:
    try:
        return next(iter(Reader[object](path, kinds).read(most_bytes=16384)), None)
    except OSError:
        return None
