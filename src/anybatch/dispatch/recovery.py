"""What a dead leader left behind: follow the jobs that are still of use, and end the rest."""

import logging
import os
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, repeat
from typing import TypeVar

from anybatch.dispatch.cleanup import cancel_recorded, open_allocations
from anybatch.dispatch.driver import CLOSING_SECONDS, Driver
from anybatch.dispatch.jobs import Command, QueuedJob
from anybatch.dispatch.run_io import Log
from anybatch.dispatch.state import Limits, Outcome
from anybatch.model.shape import Shape
from anybatch.report.reading import read_run
from anybatch.report.run import Allocation
from anybatch.rundir import heartbeat, lines, nfs, record
from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import Offer, Order
from anybatch.schedulers.base import Scheduler, State, Status, Unavailable

logger = logging.getLogger(__name__)

T = TypeVar("T")

# A working leader takes a request to cancel within two seconds.
_ANSWER_SECONDS = 20
_REMIND_SECONDS = 60


class Recovery:
    def __init__(self, run: RunDir, scheduler: Scheduler, log: Log, abort: Callable[[Exception], None]) -> None:
        self._run = run
        self._scheduler = scheduler
        self._log = log
        limits = Limits(scheduler.settings.poll_interval)
        self._driver = Driver(run, scheduler, limits, log, abort)
        self._driver.count_calls = False
        with suppress(OSError):
            os.unlink(run.cancel_request)
        with suppress(OSError):
            # Release 0.1 called it otherwise.
            os.mkdir(run.unread, 0o700)
        self._ended: dict[int, Outcome] = {}
        self._followers: dict[int, Callable[[Outcome], None]] = {}
        self._lock = threading.Lock()
        self.adopted: dict[str, QueuedJob] = {}
        """By fingerprint."""

    def take_over(self, wanted: Container[str] = (), patience: float = float("inf")) -> None:
        """Returns once every job that is not adopted is dead. Raises `Unavailable` when patience runs out."""
        deadline = time.monotonic() + patience
        run = read_run(self._run.record)
        found = self._ask(partial(open_allocations, run), deadline)
        nfs.refresh([self._run.mail])
        unfinished = {job.number: job.name for job in run.jobs if job.ended is None}
        for allocation, status in found:
            self._inherit(allocation, status, unfinished, wanted)
        jobs = self._driver.io.jobs
        doomed = [job.number for job in jobs.values() if job.killed]
        self._close_if_done()
        self._driver.start()
        remind_at = time.monotonic() + _REMIND_SECONDS
        while any(number in jobs for number in doomed) and time.monotonic() < deadline:
            if self._driver.done.wait(0.05):
                break
            if time.monotonic() > remind_at:
                remind_at += 10 * _REMIND_SECONDS
                self._log(logging.WARNING, f"Still waiting for the jobs of run {self._run.name} to end.")
        if self._driver.failure:
            raise self._driver.failure

    def follow(self, job: QueuedJob, on_end: Callable[[Outcome], None]) -> None:
        with self._lock:
            outcome = self._ended.get(job.number)
            self._followers[job.number] = on_end
        if outcome:
            on_end(outcome)

    def close(self) -> list[str]:
        return self._driver.close()

    def _inherit(self, old: Allocation, status: Status | None, names: dict[int, str], wanted: Container[str]) -> None:
        io, dispatcher, number, shape = self._driver.io, self._driver.dispatcher, old.number, old.shape or Shape()
        orders: list[Order] = []
        with suppress(FileNotFoundError):
            orders = lines.Reader[Order](self._run.orders(number), Order).read(final=True)
        jobs = []
        for offer in orders:
            if isinstance(offer, Offer) and offer.job in names and not io.revoke(offer.ticket):
                command = Command([], outputs=offer.outputs, fingerprint=offer.fingerprint)
                command.refresh()
                job = QueuedJob(offer.job, names[offer.job], shape, ticket=offer.ticket, inherited=True)
                job.command, job.on_end = command, self._job_ended
                jobs.append(io.jobs.setdefault(job.number, job))
        allocation = dispatcher.inherit(number, old.name, old.id, shape, jobs)
        if status and status.state in (State.ENDED, State.GONE):
            dispatcher.tracker.note_ended(allocation, status)
        for job in jobs:
            outcome, fingerprint = self._ended.get(job.number), job.command.fingerprint or ""
            done = outcome and outcome.succeeded and all(map(os.path.lexists, job.command.outputs))
            if fingerprint in wanted and (done or not outcome):
                self.adopted[fingerprint] = job
            elif not outcome:
                dispatcher.kill(job)
        if not any(job.allocation and not job.killed for job in jobs) and not allocation.left:
            dispatcher.tracker.cancel(allocation)

    def _job_ended(self, job: QueuedJob, outcome: Outcome) -> None:
        with self._lock:
            self._ended[job.number] = outcome
            follower = self._followers.get(job.number)
        if follower:
            follower(outcome)
        self._driver.do(self._close_if_done)

    def _close_if_done(self) -> None:
        if not self._driver.io.jobs:
            self._driver.begin_closing()

    def _ask(self, question: Callable[[Scheduler], T], deadline: float) -> T:
        for pause in chain((2, 5, 10, 30), repeat(60)):
            try:
                with self._scheduler.lock:
                    return question(self._scheduler)
            except Unavailable as error:
                if time.monotonic() + pause > deadline:
                    self._driver.heartbeat.stop()
                    raise
                if pause == 2:
                    self._log(logging.WARNING, f"Waiting for the scheduler, to clear up an earlier run: {error}")
                time.sleep(pause)
        raise AssertionError


def abandoned_runs(base: str, engine: str, scheduler: str, workflow: str) -> Iterator[RunDir]:
    """This workflow's earlier runs that never ended, and whose leaders are dead."""
    for run in RunDir.all(base):
        start = lines.first(run.record, record.Entry) if nfs.reopen(run.work) else None
        if isinstance(start, record.RunStarted) and (start.engine, start.scheduler) == (engine, scheduler):
            ours = _resolved(start.workflow) == _resolved(workflow)
            # Its leader may have finished while we waited for a beat.
            if ours and heartbeat.leader_is_dead(run) and nfs.reopen(run.work):
                yield run


def _resolved(workflow: str) -> list[str]:
    """Its paths, whichever links lead to them."""
    parts = workflow.removeprefix("file:").split(" in ")
    return [os.path.realpath(part) if os.path.isabs(part) else part for part in parts]


def cancel_run(run: RunDir, scheduler: Scheduler) -> list[str]:
    """End a run's allocations, through its leader if that lives. Returns the ids of any survivors.

    Raises `Unavailable` if the scheduler gives no answer.
    """
    with suppress(FileNotFoundError):
        if _ask_leader(run):
            # Its files are its own. It will hear of the request when it goes on.
            return cancel_recorded(run, scheduler, CLOSING_SECONDS)
        if not nfs.reopen(run.work):
            return []
        recovery = Recovery(run, scheduler, logger.log, lambda error: logger.error("%s", error))
        recovery.take_over(patience=20)
        return recovery.close()
    # Its leader was just clearing up.
    return []


def _ask_leader(run: RunDir) -> bool:
    """Have a living leader end its run. Returns whether one still lives, being stopped or stuck."""
    if not heartbeat.leader_is_alive(run, silence=float("inf")):
        return False
    with suppress(OSError):
        lines.create(run.cancel_request)
    asked = time.monotonic()
    while heartbeat.leader_is_alive(run, silence=float("inf")):
        waited = time.monotonic() - asked
        if waited > _ANSWER_SECONDS + (0 if nfs.reopen(run.cancel_request) else CLOSING_SECONDS):
            return not heartbeat.leader_is_dead(run)
        time.sleep(0.2)
    return False
