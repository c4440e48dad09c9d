"""Seeing at once what another machine has written, and asking the file server little while nothing happens.

An NFS client remembers for up to a minute that a name is missing, or which file it stands for. Opening a file or a
directory makes the client ask the server about it, and a directory that has changed loses its remembered names.
See "Data and metadata coherence" in nfs(5).
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

_SHORTEST_PAUSE = 0.004
_LONGEST_PAUSE = 2.0


def refresh(paths: Iterable[str], updated: Iterable[str] = ()) -> None:
    """Make this machine see the present state of these paths, with one call for each directory on the way to them.

    That covers whatever was made, replaced or removed. `updated` are files and trees that were changed in place.
    """
    seen: set[str] = set()
    for path in paths:
        _follow(path, seen)
    for path in updated:
        _follow(path, seen)
        reopen(path)
        for directory, _, names in os.walk(path):
            for name in names:
                reopen(os.path.join(directory, name))


def reopen(path: str) -> bool:
    """Ask the server about this one file or directory. Returns whether it is there."""
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


def _follow(path: str, seen: set[str]) -> None:
    """From the top down, since any directory on the way may have been replaced, or be a link that was."""
    if path in seen:
        return
    seen.add(path)
    parent = os.path.dirname(path) or "."
    _follow(parent, seen)
    # The engine is about to look at the path anyway, so this adds no call.
    with suppress(OSError, ValueError):
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            reopen(path)
        elif stat.S_ISLNK(mode):
            _follow(os.path.normpath(os.path.join(os.path.realpath(parent), os.readlink(path))), seen)


def pause(quiet: float) -> float:
    """How long to wait before the next look, when nothing has happened for `quiet` seconds.

    News is at most a sixteenth late for the first 6 s. From 15 s on there is one look in 2 s.
    """
    return min(max(_SHORTEST_PAUSE, quiet / 16, quiet**2 / 100), _LONGEST_PAUSE)
