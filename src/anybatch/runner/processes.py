"""This process's descendants: keep them, find them, weigh them, let those still at work finish, and end them."""

import os
import signal
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from anybatch.runner import signals

# Another user's process, or one that is stuck in the kernel, is left to the scheduler after this.
_UNKILLABLE_SECONDS = 40
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PAGE = os.sysconf("SC_PAGE_SIZE")
# Only kernels built with CONFIG_PROC_CHILDREN have these files.
_KERNEL_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def adopt_orphans() -> None:
    """Keep every descendant below this process, however it detaches itself."""
    signals.libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def signal_on_parents_death(number: int) -> None:
    signals.libc.prctl(_PR_SET_PDEATHSIG, number, 0, 0, 0)


def descendants(spare: Collection[int] = ()) -> list[int]:
    found: list[int] = []
    parents = [os.getpid()]
    children_of = _children if _KERNEL_LISTS_CHILDREN else _children_of_all().__getitem__
    while parents:
        children = [child for child in children_of(parents.pop()) if child not in spare]
        found += children
        parents += children
    return found


def _children(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children", "rb", buffering=0) as file:
                children += map(int, file.readall().split())
    return children


def _children_of_all() -> defaultdict[int, list[int]]:
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            children[int(file.readall().rpartition(b")")[2].split()[1])].append(int(name))
    return children


def resident_memory(pids: Iterable[int]) -> int:
    pages = 0
    for pid in pids:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/statm", "rb", buffering=0) as file:
            pages += int(file.readall().split()[1])
    return pages * _PAGE


def listens(pid: int, number: int) -> bool:
    """Whether it has a handler for the signal, or blocks it to wait for it."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        masks = [int(line.split()[1], 16) for line in file if line.startswith((b"SigCgt:", b"SigBlk:"))]
        return any(mask >> (number - 1) & 1 for mask in masks)
    return False


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def reap() -> list[tuple[int, int, float, int]]:
    """For each child that has ended: its id, its exit code (negative for a signal), its CPU time and its peak bytes."""
    ended = []
    with suppress(ChildProcessError):
        while (result := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, usage = result
            ended.append(
                (pid, os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10)
            )
    return ended


def end_descendants(grace: float, spare: Collection[int] = ()) -> float:
    """Ask them to end, kill them after `grace` seconds, and wait until none is left. Returns their CPU time."""
    deadline = signals.clock() + grace
    cpu_seconds = 0.0
    asked = False
    while (pids := descendants(spare)) and signals.clock() < deadline + _UNKILLABLE_SECONDS:
        if signals.clock() >= deadline:
            send(pids, signal.SIGKILL)
        elif not asked:
            send(pids, signal.SIGTERM)
            asked = True
        signals.take(signals.CHILD, 0.05)
        cpu_seconds += sum(cpu for _, _, cpu, _ in reap())
    return cpu_seconds


# For each kind: how long it may do nothing, and how long it may take in all.
# It has one of the job's outputs open for writing.
_WRITER = (90.0, 1800.0)
# It reads a pipe, as `>(sort -o out)` does, and may open its output only at the end.
_READER = (10.0, 1800.0)
# A plain batch job would leave it about a second.
_OTHER = (1.0, 10.0)


class Stragglers:
    """Processes that outlive a job's main one: those still at work get to finish, and a forgotten daemon does not."""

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
