"""Keeps a leader's heartbeat going while its process exists, and removes it once that has died.

It is a process of its own, so that a leader that is stopped or busy is not taken for dead. It is run as a file and
imports little, to start in a few milliseconds.
"""

import json
import os
import select
import sys

BEAT_SECONDS = 10
_LOOKS_PER_BEAT = 20


def birth(pid: int) -> str | None:
    """When a living process started, which tells it from a later one with the same id."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            state, *fields = file.read().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state == b"Z" else fields[18].decode()


def keep(path: str, identity: str) -> None:
    """Standard input ends with the leader, unless a fork of the leader holds it open."""
    leader = json.loads(identity)
    looks = 0
    while birth(leader["pid"]) == leader["born"] and not select.select([0], [], [], BEAT_SECONDS / _LOOKS_PER_BEAT)[0]:
        looks += 1
        try:
            if not looks % _LOOKS_PER_BEAT:
                # It needs no disk space, and the time is the file server's.
                os.utime(path)
        except OSError:
            continue
    try:
        with open(path) as file:
            ours = file.read() == identity
        if ours:
            os.unlink(path)
    except OSError:
        return


if __name__ == "__main__" and not os.fork():
    keep(*sys.argv[1:])
