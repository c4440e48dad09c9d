"""One job, from its start until none of its processes is left."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass, field

from anybatch.rundir import lines, nfs
from anybatch.rundir.messages import (
    ALIVE_SECONDS,
    PROOF_VARIABLE,
    SHARED_TMPDIR_VARIABLE,
    Alive,
    Ended,
    Left,
    Offer,
    Order,
    RunnerConfig,
    Stop,
    Warn,
)
from anybatch.runner import job_dirs, processes, signals
from anybatch.runner.cgroup import Cgroup
from anybatch.runner.job_id import JobIds
from anybatch.runner.mailbox import Mailbox, patiently
from anybatch.runner.processes import Stragglers
from anybatch.runner.starter import Starter

CLEAN_UP_SECONDS = 20.0
STRAGGLER_SECONDS = 1.0
# Past either of these, the imported engine's memory is worth more than the next job's quick start.
_WARM_SECONDS = 30.0
_WARM_SHARE_OF_MEMORY = 0.8
# More than this in shared memory after a job is that job's litter.
_STRAY_BYTES = 2**20


@dataclass
class Node:
    """What a runner keeps from one job to the next."""

    mailbox: Mailbox
    config: RunnerConfig
    cgroup: Cgroup | None
    guard: int
    born: float
    starter: Starter = field(default_factory=Starter)
    unread: list[Order] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ids = JobIds(self.config, dict(os.environ))
        self.own_memory = self.cgroup.memory() if self.cgroup else 0
        self._shared_memory = self.cgroup.shared_memory() if self.cgroup else 0

    def kills(self) -> int:
        return self.cgroup.kills() if self.cgroup else 0

    def is_clean(self) -> bool:
        """Whether a further job would meet nothing of the last one's."""
        littered = self.cgroup and self.cgroup.shared_memory() > self._shared_memory + _STRAY_BYTES
        return self.ids.after_job() and not littered and not processes.descendants(self.starter.own_processes)


class Execution:
    def __init__(self, node: Node, offer: Offer, variables: dict[str, str | None]) -> None:
        self._node = node
        self._offer = offer
        self._variables = variables
        self._outputs = self._located(offer.outputs)
        self._started = signals.clock()
        self._ended = Ended(offer.ticket, 0.0, cpu_seconds=0.0, peak_memory=0)
        self._pid = 0
        self._forwarded: set[int] = set()
        self._kill_at = float("inf")
        self._warn_at = offer.warn_at
        self._asking = False
        self._read_at = self._reported_at = self._started
        self._reported = Alive(bool(node.starter.own_processes))

    def run(self) -> Ended:
        offer, ended = self._offer, self._ended
        kills = self._node.kills()
        private = None
        try:
            nfs.refresh([*self._outputs, *self._located(offer.paths)], self._located(offer.updated))
            private = job_dirs.make_private(offer.scratch)
            log = patiently(lambda: _open_log(offer.log))
            try:
                self._pid = self._node.starter.start(offer, self._variables | self._temporary(private), log)
            finally:
                os.close(log)
        except (OSError, ValueError) as error:
            ended.error = str(error)
        else:
            self._follow()
        ended.seconds = signals.clock() - self._started
        ended.out_of_memory = self._node.kills() > kills
        ran = not offer.proves or os.path.exists(f"{private}.ran")
        job_dirs.remove(f"{private}.ran")
        if ended.exit_code == 0 and not ran:
            ended.fault = "it ended without having run its rule"
        elif ended.exit_code == 0 and not ended.succeeded:
            # The engine took these for finished work, and its leader may not be there to learn better.
            for path in self._outputs:
                job_dirs.remove(path)
        if alias := not ended.succeeded and self._node.ids.alias(offer.ticket):
            ended.needs_real_id = any(alias in lines.tail(log) for log in (offer.log, *self._located(offer.logs)))
        if offer.scratch and not ended.succeeded:
            ended.kept = private
        elif private:
            job_dirs.remove(private)
        return ended

    def _located(self, paths: list[str]) -> list[str]:
        config = self._node.config
        return paths if config.workdir == config.directory else [os.path.join(config.workdir, p) for p in paths]

    def _temporary(self, private: str) -> dict[str, str | None]:
        """A TMPDIR that the user chose stays. In place of any other, the job gets a directory of its own inside it."""
        offer, chosen = self._offer, self._node.config.tmpdir
        variables: dict[str, str | None] = {PROOF_VARIABLE: f"{private}.ran"} if offer.proves else {}
        usable = chosen and chosen == os.environ.get("TMPDIR") and os.path.isdir(chosen)
        if own := offer.environment.get("TMPDIR") or (chosen if usable and not offer.scratch else None):
            return variables | {"TMPDIR": own, SHARED_TMPDIR_VARIABLE: own}
        return variables | {"TMPDIR": private, SHARED_TMPDIR_VARIABLE: os.path.dirname(private)}

    def _follow(self) -> None:
        ended = self._ended
        self._look_at = self._started + 0.05
        while ended.exit_code is None and ended.signal is None:
            self._wait()
        # The scheduler's signal may have reached the job a moment before it reached us.
        if received := signals.take(signals.ENDING, 0):
            self._pass_on(received)
        if ended.succeeded and self._processes():
            self._let_stragglers_finish()
        grace = CLEAN_UP_SECONDS if ended.interrupted or ended.stopped or ended.warned else STRAGGLER_SECONDS
        stragglers = processes.end_descendants(grace, self._node.starter.own_processes)
        ended.cpu_seconds = round((ended.cpu_seconds or 0) + stragglers, 4)

    def _let_stragglers_finish(self) -> None:
        ended, now = self._ended, signals.clock()
        stragglers = Stragglers([*self._outputs, *self._located(self._offer.updated)], now, now - self._started)
        while ended.succeeded and (pids := self._processes()):
            if not stragglers.at_work(pids, signals.clock()):
                if stragglers.writing:
                    ended.fault = f"a process that it left behind was still writing {stragglers.writing}, and was ended"
                return
            self._wait()

    def _wait(self) -> None:
        """Until a child ends, a signal comes, or it is time to look."""
        received = signals.take(signals.WATCHED, self._look_at - signals.clock())
        if received == signal.SIGCHLD:
            self._reap()
            return
        if received:
            self._pass_on(received)
        now = signals.clock()
        self._look(now)
        self._look_at = now + min(1.0, max(0.05, (now - self._started) / 4))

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
            self._node.mailbox.report(Left("the runner's guard was killed"))
            raise SystemExit(1)
        ended = self._ended
        if number not in signals.ENDING:
            self._tell_tools(number)
        elif number == self._offer.warning_signal and not ended.doubtful:
            ended.doubtful = True
            self._tell_tools(number)
        else:
            ended.interrupted = ended.interrupted or number
            self._signal_once(number)

    def _tell_tools(self, number: int) -> None:
        """Those that listen for it. It would kill the engine's worker, and the shells between that and the tool."""
        pids = [pid for pid in self._processes() if pid != self._pid or not self._offer.starts_tools]
        processes.send([pid for pid in pids if processes.listens(pid, number)], number)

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
        if now - self._read_at >= (0.5 if self._asking else min(max(1, age / 2), 5)):
            self._read_at = now
            self._read_orders(now)
        if self._warn_at is not None and now - node.born >= self._warn_at:
            # The limit may have changed, and only the scheduler knows.
            self._warn_at, self._asking = None, True
        if now >= self._kill_at:
            processes.send(self._processes(), signal.SIGKILL)
        self._report(now)

    def _read_orders(self, now: float) -> None:
        node, ended = self._node, self._ended
        with suppress(OSError):
            node.unread += node.mailbox.try_orders()
        if Stop(self._offer.ticket) in node.unread and not ended.stopped:
            ended.stopped = True
            self._kill_at = now + CLEAN_UP_SECONDS
            self._signal_once(signal.SIGTERM)
        for order in [order for order in node.unread if isinstance(order, Warn)]:
            node.unread.remove(order)
            if order.ticket == self._offer.ticket and not ended.warned:
                self._warn_at = order.at
                if self._asking and order.at is not None and now - node.born >= order.at:
                    self._warn_at, ended.warned = None, True
                    processes.send([self._pid], signal.SIGUSR2)
                self._asking = False

    def _report(self, now: float) -> None:
        ended, before = self._ended, self._reported
        alive = Alive(bool(self._node.starter.own_processes), ended.peak_memory, ended.interrupted, self._asking)
        over_limit = (before.peak_memory or 0) <= (self._offer.memory or float("inf")) < (alive.peak_memory or 0)
        urgent = over_limit or alive.interrupted != before.interrupted or alive.near_limit > before.near_limit
        changed = (alive.warm, alive.near_limit) != (before.warm, before.near_limit)
        if urgent or changed or now - self._reported_at >= ALIVE_SECONDS:
            with suppress(OSError):
                self._node.mailbox.try_report(alive, flag=urgent)
                self._reported, self._reported_at = alive, now

    def _processes(self) -> list[int]:
        return processes.descendants(self._node.starter.own_processes)


def _open_log(path: str) -> int:
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags, 0o600)
