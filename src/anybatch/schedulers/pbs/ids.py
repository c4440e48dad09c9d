"""Job ids: `12.server`, and `12[].server` for an array with the elements `12[1].server` and so on."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from anybatch.schedulers.formats import index_ranges

T = TypeVar("T")

# A server's name holds a letter, which tells an id from a number in a site's notice. Torque may leave the name out.
ID = re.compile(r"\d+(?:\[[\d-]*\])?(?:\.(?P<server>[\d.-]*[A-Za-z][\w.:-]*))?(?:@\S+)?", re.ASCII)


def array_of(id: str) -> str:
    """The id of an element's whole array. Any other id stays as it is."""
    return re.sub(r"\[[\d-]+\]", "[]", id, count=1)


def allocations(id: str, count: int) -> list[str]:
    return [id.replace("[]", f"[{index}]", 1) for index in range(1, count + 1)] if count > 1 else [id]


def ranges(ids: list[str]) -> dict[str, list[str]]:
    """Elements of one array, with consecutive ones joined as in `12[3-5].server`."""
    by_index = {int(match[1]): id for id in ids if (match := re.search(r"\[(\d+)\]", id))}
    joined = {id: [id] for id in ids if id == array_of(id)}
    for text, indices in index_ranges(by_index).items():
        joined[array_of(by_index[indices[0]]).replace("[]", f"[{text}]", 1)] = [by_index[index] for index in indices]
    return joined


def printed(text: str) -> list[str]:
    """The ids that stand on lines of their own. Bare numbers count only if there is nothing better."""
    matches = [match for line in text.splitlines() if (match := ID.fullmatch(line.strip()))]
    return [match[0] for match in matches if match["server"]] or [match[0] for match in matches]


class ById(Generic[T]):
    """A table in which `4711`, `4711.head` and `4711.head.example.org` are the same job."""

    def __init__(self, items: Iterable[tuple[str, T]]) -> None:
        self._items: defaultdict[str, list[tuple[str, T]]] = defaultdict(list)
        for id, value in items:
            local, host = _parts(id)
            self._items[local].append((host, value))

    def get(self, id: str) -> T | None:
        local, host = _parts(id)
        alike = (value for other, value in self._items.get(local, ()) if host == other or not (host and other))
        return next(alike, None)


def _parts(id: str) -> tuple[str, str]:
    local, _, server = id.partition("@")[0].partition(".")
    return local, re.split(r"[.:]", server)[0].lower()
