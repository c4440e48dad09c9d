"""This machine as a scheduler: allocations are child processes, started when cores and memory are free."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from humanfriendly import format_size

from anybatch.errors import RequestError
from anybatch.model.cause import Cause
from anybatch.model.site import Site
from anybatch.rundir.messages import Names
from anybatch.schedulers.base import Descriptor, Rejected, Scheduler, State, Status, Submission
from anybatch.schedulers.overrides import COUNT, finding
from anybatch.settings import Settings

LOCAL = Descriptor("local", f"{__name__}:Local")
_KILL_AFTER_SECONDS = 30


@dataclass
class _Allocation:
    submission: Submission
    index: int
    status: Status = Status(State.PENDING, detail="this machine's cores or memory are in use")  # noqa: RUF009
    process: subprocess.Popen[bytes] | None = None
    ending: Cause | None = None


class Local(Scheduler):
    name = "local"
    names = Names(
        id=("ANYBATCH_LOCAL_ID",),
        index="ANYBATCH_LOCAL_INDEX",
        allocation="ANYBATCH_LOCAL_.*",
        array="ANYBATCH_LOCAL_INDEX",
        elements_have_ids=True,
    )
    site_keys = dict.fromkeys(("array_limit", "cpus"), COUNT)

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        super().__init__(settings, environment)
        self._cpus = int(settings.site.get("cpus", len(os.sched_getaffinity(0))))
        self._memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        self._ids = (f"{os.getpid()}.{number}" for number in count(1))
        self._allocations: dict[str, _Allocation] = {}
        self._pending: dict[str, _Allocation] = {}
        self._running: dict[str, _Allocation] = {}
        self._lock = threading.Lock()

    def discover(self) -> Site:
        return Site(
            version="this machine",
            array_limit=int(self.settings.site.get("array_limit", 100_000)),
            findings=(finding(self.settings.site, "cpus", self._cpus, "this machine"),),
        )

    def submit_command(self, submission: Submission) -> list[str]:
        shape = submission.shape
        if shape.cpus > self._cpus:
            raise RequestError(f"cpus={shape.cpus} is more than the {self._cpus} that this machine has")
        if (shape.memory or 0) * shape.nodes > self._memory:
            asked, there = (
                format_size(size, binary=True) for size in ((shape.memory or 0) * shape.nodes, self._memory)
            )
            raise RequestError(f"mem={asked} is more than the {there} that this machine has")
        return ["bash", "-s"]

    def submit(self, submission: Submission) -> list[str]:
        try:
            self.submit_command(submission)
        except RequestError as error:
            raise Rejected(str(error)) from error
        with self._lock:
            made = {next(self._ids): _Allocation(submission, index + 1) for index in range(submission.count)}
            self._allocations |= made
            self._pending |= made
            self._start_what_fits()
        return list(made)

    def find(self, submission: Submission) -> list[str]:
        with self._lock:
            return [id for id, allocation in self._allocations.items() if allocation.submission.name == submission.name]

    def status(self, names: Mapping[str, str]) -> dict[str, Status]:
        with self._lock:
            return {id: self._allocations[id].status if id in self._allocations else Status(State.GONE) for id in names}

    def cancel(self, ids: Sequence[str]) -> None:
        with self._lock:
            for id in ids:
                if allocation := self._pending.pop(id, None):
                    allocation.status = Status(State.ENDED, Cause.CANCELLED)
                elif allocation := self._running.get(id):
                    self._end(allocation, Cause.CANCELLED)

    def _start_what_fits(self) -> None:
        shapes = [allocation.submission.shape for allocation in self._running.values()]
        cpus = self._cpus - sum(shape.cpus for shape in shapes)
        memory = self._memory - sum((shape.memory or 0) * shape.nodes for shape in shapes)
        for id, allocation in list(self._pending.items()):
            shape = allocation.submission.shape
            if shape.cpus <= cpus and (shape.memory or 0) * shape.nodes <= memory:
                cpus -= shape.cpus
                memory -= (shape.memory or 0) * shape.nodes
                self._start(id, allocation)

    def _start(self, id: str, allocation: _Allocation) -> None:
        variables = {self.names.id[0]: id, self.names.index: str(allocation.index)}
        with open(allocation.submission.output, "ab") as output:
            allocation.process = process = subprocess.Popen(
                self.submit_command(allocation.submission),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={**self.commands.environment, **variables},
                start_new_session=True,
            )
        allocation.status = Status(State.RUNNING, host=os.uname().nodename)
        self._running[id] = self._pending.pop(id)
        threading.Thread(target=self._follow, args=(id, allocation, process), daemon=True).start()

    def _follow(self, id: str, allocation: _Allocation, process: subprocess.Popen[bytes]) -> None:
        limit = allocation.submission.shape.walltime
        timer = _after(limit, lambda: self._end(allocation, Cause.TIME_LIMIT)) if limit else None
        process.communicate(os.fsencode(allocation.submission.script))
        if timer:
            timer.cancel()
        code = process.returncode
        cause = allocation.ending or (Cause.SUCCESS if code == 0 else Cause.EXIT_CODE if code > 0 else Cause.SIGNAL)
        with self._lock:
            allocation.status = Status(State.ENDED, cause, exit_code=code if code >= 0 else None, time_limit=limit)
            del self._running[id]
            self._start_what_fits()

    def _end(self, allocation: _Allocation, cause: Cause) -> None:
        if allocation.ending is None:
            allocation.ending = cause
            _signal(allocation, signal.SIGTERM)
            _after(_KILL_AFTER_SECONDS, lambda: _signal(allocation, signal.SIGKILL))


def _signal(allocation: _Allocation, number: int) -> None:
    if allocation.process and allocation.process.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(allocation.process.pid, number)


def _after(seconds: float, action: Callable[[], None]) -> threading.Timer:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    return timer
