"""Job ids: `12` or `12_3`, with `@cluster` added for a job that was sent to a named cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from anybatch.schedulers.formats import array_words

# Keeps one argument of scancel far below the system's limit, however scattered the indices are.
MOST_RANGES = 5000


def qualified(id: str, cluster: str | None) -> str:
    return f"{id}@{cluster}" if cluster else id


def of_submission(number: str, count: int, cluster: str | None) -> list[str]:
    return [qualified(f"{number}_{index}" if count > 1 else number, cluster) for index in range(1, count + 1)]


def by_cluster(ids: Iterable[str]) -> dict[str, list[str]]:
    """The ids as each cluster knows them. The default cluster's name is empty."""
    clusters = defaultdict(list)
    for id in ids:
        local, _, cluster = id.partition("@")
        clusters[cluster].append(local)
    return clusters


def expand(expression: str) -> Iterator[str]:
    """Each id in what Slurm prints for a job or for part of an array, such as `12_[1-9:2,20%4]`."""
    match = re.fullmatch(r"(\d+)_\[([\d,:-]+)(?:%\d+)?\]", expression)
    if not match:
        yield expression
        return
    for first, last, step in re.findall(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", match[2]):
        for index in range(int(first), int(last or first) + 1, int(step or 1)):
            yield f"{match[1]}_{index}"


def compress(ids: Iterable[str]) -> list[str]:
    """The shortest arguments that name exactly these jobs."""
    words = []
    arrays = defaultdict(set)
    for id in ids:
        number, _, index = id.partition("_")
        if index.isdecimal():
            arrays[number].add(int(index))
        else:
            words.append(id)
    return words + array_words(arrays, "{}_[{}]", MOST_RANGES)
