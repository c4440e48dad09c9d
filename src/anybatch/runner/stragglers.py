"""Processes that outlive a job's main one: those still at work get to finish, and a forgotten daemon does not."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

# For each kind: how long it may do nothing, and how long it may take in all.
# It has one of the job's outputs open for writing.
_WRITER = (90.0, 1800.0)
# It reads a pipe, as `>(sort -o out)` does, and may open its output only at the end.
_READER = (10.0, 1800.0)
# A plain batch job would leave it about a second.
_OTHER = (1.0, 10.0)


class Stragglers:
    def __init__(self, outputs: Collection[str], now: float, ran: float) -> None:
        """A job that `ran` for long is given as long again."""
        self._outputs = tuple(f"{os.path.realpath(path)}/" for path in outputs)
        self._began = self._active = now
        self._ran = ran
        self._work: dict[int, bytes] = {}
        self.writing: str | None = None
        """An output that one of them had open at the last look."""

    def at_work(self, pids: Collection[int], now: float) -> bool:
        work = {pid: _work_done(pid) for pid in pids}
        if work != self._work:
            self._work, self._active = work, now
        self.writing = next((path for pid in pids for path in self._written_by(pid)), None)
        idle, most = _WRITER if self.writing else _READER if any(map(_reads_a_pipe, pids)) else _OTHER
        longest = most if most == _OTHER[1] else max(most, self._ran)
        return now - self._active < idle and now - self._began < longest

    def _written_by(self, pid: int) -> Iterator[str]:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    link = f"/proc/{pid}/fd/{name}"
                    # The link's own mode shows how the file was opened.
                    if f"{(path := os.readlink(link))}/".startswith(self._outputs) and os.lstat(link).st_mode & 0o200:
                        yield path


def _reads_a_pipe(pid: int) -> bool:
    """Only while something is left to read or to do: the head of a session is a daemon."""
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:") and os.getsid(pid) == os.getsid(0)
    return False


def _work_done(pid: int) -> bytes:
    """Changes whenever the process uses CPU time."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        state, *fields = file.read().rpartition(b")")[2].split()
        # Waiting for a disk or a file server is work too.
        return os.urandom(8) if state == b"D" else b" ".join(fields[10:12])
    return b""
