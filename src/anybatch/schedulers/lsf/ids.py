"""Job ids: `123` for a plain job, `123[7]` for an array element."""

import re
from collections import defaultdict
from collections.abc import Iterable

from anybatch.schedulers.formats import array_words

# Never 0: `bkill 0` ends all of the user's jobs.
ID = re.compile(r"([1-9][0-9]*)(?:\[([1-9][0-9]*)\])?")
# LSF reads at most 255 characters of an index list.
_RANGES_PER_WORD = 10


def join_id(number: str, index: int | None) -> str:
    return f"{number}[{index}]" if index else number


def ids_of(number: str, count: int) -> list[str]:
    """The ids that one submission made."""
    return [number] if count == 1 else [join_id(number, index) for index in range(1, count + 1)]


def number_of(id: str) -> str:
    return id.partition("[")[0]


def compress(ids: Iterable[str]) -> list[str]:
    """Few words that name exactly these ids, such as `123[1-40,57]`. What is no id is left out."""
    words = []
    arrays: defaultdict[str, set[int]] = defaultdict(set)
    for found in filter(None, map(ID.fullmatch, dict.fromkeys(ids))):
        if found[2]:
            arrays[found[1]].add(int(found[2]))
        else:
            words.append(found[1])
    return words + array_words(arrays, "{}[{}]", _RANGES_PER_WORD)


def covers(word: str, id: str) -> bool:
    """Whether `123`, `123[7]` or `123[1-40,57]`, as LSF echoes it in a message, includes this id."""
    number, _, ranges = word.partition("[")
    found = ID.fullmatch(id)
    if not found or found[1] != number:
        return False
    if not ranges:
        return True
    index = int(found[2] or 0)
    return any(int(low) <= index <= int(high or low) for low, high in re.findall(r"(\d+)(?:-(\d+))?", ranges))
