"""How others tell whether a run's leader still lives. No answer depends on two hosts' clocks agreeing."""

import json
import os
import select
import sys
import time
from contextlib import suppress
from functools import cache
from typing import Any

from anybatch.rundir import keeper, nfs
from anybatch.rundir.layout import RunDir

SILENCE_SECONDS = 3.5 * keeper.BEAT_SECONDS


class Heartbeat:
    """The leader's side."""

    def __init__(self, run: RunDir) -> None:
        self._path = run.heartbeat
        pid = os.getpid()
        self._identity = json.dumps({"pid": pid, "place": _place(), "born": keeper.birth(pid), "id": time.time()})
        self._pipe: int | None = None

    def start(self) -> None:
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            file.write(self._identity)
        self._start_keeper()

    def check(self) -> None:
        """Replace a keeper that was killed."""
        if self._pipe is not None:
            poll = select.poll()
            poll.register(self._pipe, select.POLLERR)
            if poll.poll(0):
                with suppress(OSError):
                    self._start_keeper()

    def stop(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        self._end_keeper()

    def _start_keeper(self) -> None:
        self._end_keeper()
        theirs, self._pipe = os.pipe()
        argv = [sys.executable, "-P", "-S", keeper.__file__, self._path, self._identity]
        files: list[Any] = [(os.POSIX_SPAWN_DUP2, theirs, 0)]
        files += [(os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_WRONLY, 0) for number in (1, 2)]
        try:
            # In a process group of its own, Ctrl-Z does not reach it. Its first process exits at once.
            pid = os.posix_spawn(argv[0], argv, os.environ, file_actions=files, setpgroup=0)
        finally:
            os.close(theirs)
        with suppress(ChildProcessError):
            os.waitpid(pid, 0)

    def _end_keeper(self) -> None:
        pipe, self._pipe = self._pipe, None
        if pipe is not None:
            os.close(pipe)


def leader_is_alive(run: RunDir, silence: float = SILENCE_SECONDS) -> bool:
    """A quick answer. A leader on another host counts as alive until it has been silent for this long."""
    leader, beaten = _read(run)
    if leader is None or leader.get("place") == _place():
        return _lives_here(leader)
    try:
        os.utime(run.work)
        return os.stat(run.work).st_mtime - beaten < silence
    except OSError:
        return True


def leader_is_dead(run: RunDir) -> bool:
    """An answer to act on. For a leader on another host it waits for a beat, and reads no time stamp as a time."""
    leader, beaten = _read(run)
    if leader is None or leader.get("place") == _place():
        return not _lives_here(leader)
    for _ in range(int(2 * SILENCE_SECONDS)):
        time.sleep(0.5)
        leader, latest = _read(run)
        if leader is None or latest != beaten:
            return leader is None
    return True


def _lives_here(leader: dict[str, Any] | None) -> bool:
    return leader is not None and keeper.birth(leader["pid"]) == leader["born"]


def _read(run: RunDir) -> tuple[dict[str, Any] | None, float]:
    """Who leads, and the time of the last beat. A file that cannot be read just now stands for an unknown leader."""
    nfs.reopen(run.work)
    try:
        with open(run.heartbeat, "rb") as file:
            beaten = os.fstat(file.fileno()).st_mtime
            with suppress(ValueError, TypeError):
                return dict(json.load(file)), beaten
            return {}, beaten
    except FileNotFoundError:
        return None, 0
    except OSError:
        return {}, float("inf")


@cache
def _place() -> str:
    """Where a process id has one meaning: this boot of this host, and this container."""
    with open("/proc/sys/kernel/random/boot_id") as file:
        return f"{file.read().strip()} {os.readlink('/proc/self/ns/pid')}"
