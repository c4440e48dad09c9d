"""Ways of writing that all schedulers share."""

from collections.abc import Iterable
from itertools import groupby


def index_ranges(indices: Iterable[int]) -> dict[str, list[int]]:
    """Consecutive indices joined, as in `3-5`, each with the indices that it stands for."""
    groups = groupby(enumerate(sorted(indices)), lambda pair: pair[1] - pair[0])
    runs = ([index for _, index in run] for _, run in groups)
    return {f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]): run for run in runs}


def array_words(arrays: dict[str, set[int]], form: str, most_ranges: int) -> list[str]:
    """Few words that name these elements. `form` takes an array's number and a list of ranges."""
    words = []
    for number, indices in arrays.items():
        ranges = list(index_ranges(indices))
        starts = range(0, len(ranges), most_ranges)
        words += [form.format(number, ",".join(ranges[start : start + most_ranges])) for start in starts]
    return words


def write_time(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
