"""One job, from its start until none of its processes is left."""

import glob
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from anybatch.rundir import nfs
from anybatch.rundir.messages import ALIVE_SECONDS, PROOF_VARIABLE, Alive, Ended, Left, Offer, Order, Stop
from anybatch.runner import processes, signals
from anybatch.runner.cgroup import Cgroup
from anybatch.runner.post import Post, patiently
from anybatch.runner.starter import Starter

CLEAN_UP_SECONDS = 20.0
STRAGGLER_SECONDS = 1.0
# Past either of these, the imported engine's memory is worth more than the next job's quick start.
_WARM_SECONDS = 30.0
_WARM_SHARE_OF_MEMORY = 0.8


@dataclass
class Node:
    """What a runner keeps from one job to the next."""

    post: Post
    cgroup: Cgroup | None
    guard: int
    born: float
    starter: Starter = field(default_factory=Starter)
    unread: list[Order] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.own_memory = self.cgroup.memory() if self.cgroup else 0

    def kills(self) -> int:
        return self.cgroup.kills() if self.cgroup else 0


class Execution:
    def __init__(self, node: Node, offer: Offer) -> None:
        self._node = node
        self._offer = offer
        self._started = signals.clock()
        self._ended = Ended(offer.ticket, 0.0, cpu_seconds=0.0, peak_memory=0)
        self._pid = 0
        self._forwarded: set[int] = set()
        self._kill_at = float("inf")
        self._read_at = self._reported_at = self._started
        self._reported: tuple[object, ...] = (bool(node.starter.own_processes), None, False)

    def run(self) -> Ended:
        offer, ended = self._offer, self._ended
        kills = self._node.kills()
        temporary = None
        try:
            nfs.refresh([*offer.outputs, *offer.paths], offer.updated)
            temporary = _make_temporary(offer.scratch)
            variables = {"TMPDIR": temporary} | ({PROOF_VARIABLE: f"{temporary}.ran"} if offer.proves else {})
            log = patiently(lambda: _open_log(offer.log))
            try:
                self._pid = self._node.starter.start(offer, variables, log)
            finally:
                os.close(log)
        except (OSError, ValueError) as error:
            ended.error = str(error)
        else:
            self._follow()
        ended.seconds = signals.clock() - self._started
        ended.out_of_memory = self._node.kills() > kills
        if offer.proves and not _unlink(f"{temporary}.ran") and ended.exit_code == 0:
            ended.fault = "it ended without having run its rule"
        elif ended.exit_code == 0 and not ended.succeeded:
            # The engine took these for finished work, and its leader may not be there to learn better.
            for path in offer.outputs:
                _remove(path)
        if offer.scratch and not ended.succeeded:
            ended.kept = temporary
        elif temporary:
            _remove(temporary)
        return ended

    def _follow(self) -> None:
        ended = self._ended
        look_at = self._started + 0.05
        while ended.exit_code is None and ended.signal is None:
            received = signals.take(signals.WATCHED, look_at - signals.clock())
            if received == signal.SIGCHLD:
                self._reap()
                continue
            if received:
                self._pass_on(received)
            now = signals.clock()
            self._look(now)
            look_at = now + min(1.0, max(0.05, (now - self._started) / 4))
        # The scheduler's signal may have reached the job a moment before it reached us.
        if received := signals.take(signals.ENDING, 0):
            ended.interrupted = ended.interrupted or received
        grace = CLEAN_UP_SECONDS if ended.interrupted or ended.stopped or ended.warned else STRAGGLER_SECONDS
        stragglers = processes.end_descendants(grace, self._node.starter.own_processes)
        ended.cpu_seconds = round((ended.cpu_seconds or 0) + stragglers, 4)

    def _reap(self) -> None:
        ended = self._ended
        for pid, code, cpu_seconds, peak in processes.reap():
            if pid in self._node.starter.own_processes:
                self._node.starter.shed(for_good=True)
                continue
            ended.cpu_seconds = (ended.cpu_seconds or 0) + cpu_seconds
            ended.peak_memory = max(ended.peak_memory or 0, peak)
            if pid == self._pid:
                ended.exit_code, ended.signal = (code, None) if code >= 0 else (None, -code)

    def _pass_on(self, number: int) -> None:
        if os.getppid() != self._node.guard:
            # The scheduler takes the guard's end for the allocation's, and the job may soon run elsewhere.
            processes.end_descendants(0)
            self._node.post.report(Left("the runner's guard was killed"))
            raise SystemExit(1)
        if number == signal.SIGUSR1:
            processes.send([self._pid], number)
        else:
            self._ended.interrupted = self._ended.interrupted or number
            self._signal_once(number)

    def _signal_once(self, number: int) -> None:
        """A second one would cut the job's clean-up short."""
        if number not in self._forwarded:
            self._forwarded.add(number)
            processes.send(self._processes(), number)

    def _look(self, now: float) -> None:
        node, offer, ended = self._node, self._offer, self._ended
        age = now - self._started
        memory = processes.resident_memory(self._processes())
        # With no control group, schedulers hold the sum of resident sizes against the limit.
        used = node.cgroup.memory() - node.own_memory if node.cgroup else memory
        ended.peak_memory = max(ended.peak_memory or 0, used)
        # A step's group must be seen while it exists.
        node.kills()
        if own := node.starter.own_processes:
            memory += processes.resident_memory([*own, os.getpid(), node.guard])
            tight = offer.memory is not None and memory > _WARM_SHARE_OF_MEMORY * offer.memory
            if tight or age > _WARM_SECONDS:
                node.starter.shed(for_good=tight)
        if offer.warn_at is not None and now - node.born >= offer.warn_at and not ended.warned:
            ended.warned = True
            processes.send([self._pid], signal.SIGUSR2)
        if now - self._read_at >= min(max(0.5, age / 4), 5):
            self._read_at = now
            self._read_orders(now)
        if now >= self._kill_at:
            processes.send(self._processes(), signal.SIGKILL)
        self._report(now)

    def _read_orders(self, now: float) -> None:
        with suppress(OSError):
            self._node.unread += self._node.post.try_orders()
        if Stop(self._offer.ticket) in self._node.unread and not self._ended.stopped:
            self._ended.stopped = True
            self._kill_at = now + CLEAN_UP_SECONDS
            self._signal_once(signal.SIGTERM)

    def _report(self, now: float) -> None:
        alive = Alive(bool(self._node.starter.own_processes), self._ended.peak_memory, self._ended.interrupted)
        over_limit = (alive.peak_memory or 0) > (self._offer.memory or float("inf"))
        news = (alive.warm, alive.interrupted, over_limit)
        urgent = news[1:] != self._reported[1:]
        if news != self._reported or now - self._reported_at >= ALIVE_SECONDS:
            with suppress(OSError):
                self._node.post.try_report(alive, ring=urgent)
                self._reported, self._reported_at = news, now

    def _processes(self) -> list[int]:
        return processes.descendants(self._node.starter.own_processes)


def _make_temporary(scratch: str | None) -> str:
    if scratch:
        scratch = os.path.expandvars(scratch)
        if "$" in scratch:
            raise ValueError(f"the scratch path {scratch} holds a variable that is not set on this node")
        os.makedirs(scratch, exist_ok=True)
    # A short name: the path of a Unix socket inside it may have only 107 bytes.
    return tempfile.mkdtemp(prefix="ab", dir=scratch or _plain_temporary_directory())


@cache
def _plain_temporary_directory() -> str:
    """PBS names an array element's TMPDIR with brackets, which cwltool and other tools then read as a pattern."""
    usual = Path(tempfile.gettempdir())
    plain = next(path for path in (usual, *usual.parents) if glob.escape(str(path)) == str(path))
    return str(plain) if plain == usual or (plain.name and os.access(plain, os.W_OK)) else "/tmp"


def _open_log(path: str) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags, 0o600)


def _unlink(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def _remove(path: str) -> None:
    try:
        os.rmdir(path)
    except NotADirectoryError:
        _unlink(path)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
