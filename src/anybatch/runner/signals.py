"""Waiting for signals, and a clock that stands still while the allocation is suspended."""

import ctypes
import signal
import time
from functools import cache

# What schedulers send at a limit or a cancel. They stay blocked, and are taken with `take`.
ENDING = frozenset({signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2, signal.SIGXCPU})
CHILD = frozenset({signal.SIGCHLD})
# Users have these sent to their jobs, to ask for a checkpoint or a progress line.
_FOR_TOOLS = {signal.SIGUSR1, signal.SIGURG, signal.SIGALRM, signal.SIGQUIT, signal.SIGPWR, signal.SIGWINCH}
WATCHED = ENDING | CHILD | _FOR_TOOLS | set(range(signal.SIGRTMIN, signal.SIGRTMAX + 1))
_RESUMED = frozenset({signal.SIGCONT})
# No wait of the runner's is longer, so a longer gap before a SIGCONT was a suspension.
_LONGEST_WAIT = 2.0

libc = ctypes.CDLL(None)


def block() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED | _RESUMED)


def take(numbers: frozenset[int], timeout: float) -> int | None:
    """The first of these signals to come within the time. A suspension can end the wait early.

    Python's own `sigtimedwait` returns an uninitialised record when a stop outlasts its time-out.
    """
    seconds, fraction = divmod(min(max(timeout, 0), _LONGEST_WAIT), 1)
    number: int = libc.sigtimedwait(_mask(numbers), None, (ctypes.c_long * 2)(int(seconds), int(fraction * 1e9)))
    return number if number > 0 else None


@cache
def _mask(numbers: frozenset[int]) -> ctypes.Array[ctypes.c_char]:
    mask = ctypes.create_string_buffer(128)
    for number in numbers:
        libc.sigaddset(mask, int(number))
    return mask


class _Clock:
    def __init__(self) -> None:
        self._read = time.monotonic()
        self._suspended = 0.0

    def __call__(self) -> float:
        now = time.monotonic()
        gap, self._read = now - self._read, now
        if take(_RESUMED, 0) and gap > _LONGEST_WAIT:
            self._suspended += gap
        return now - self._suspended


clock = _Clock()
