"""The dispatcher's I/O in a real run: the run directory, the scheduler and the clock."""

import json
import logging
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from anybatch.dispatch.jobs import QueuedJob
from anybatch.dispatch.script import batch_script
from anybatch.dispatch.state import Allocation, Job, Outcome, warning_time
from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.rundir import lines, nfs, record
from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import Offer, Order, Report, Traits
from anybatch.schedulers.base import Rejected, Scheduler, SchedulerError, Submission, Unexplained

logger = logging.getLogger(__name__)

Log = Callable[[int, str], None]

_QUIET_SECONDS = 60
# Below this, the imported engine would take too much of the job's memory.
_LEAST_MEMORY_FOR_WARM_START = 250 * 10**6


class RunIO:
    def __init__(
        self, run: RunDir, scheduler: Scheduler, log: Log, later: Callable[[Callable[[], None]], None]
    ) -> None:
        """`later` hands a function over to the dispatcher's thread."""
        self.run = run
        self.scheduler = scheduler
        self.say = log
        self.jobs: dict[int, QueuedJob] = {}
        self._later = later
        self._epoch = time.time() - time.monotonic()
        self.now = self.clock()
        self._readers: dict[int, lines.Reader[Report]] = {}
        self._unwritten: defaultdict[str, list[Any]] = defaultdict(list)
        self._shapes: dict[Shape, int] = {}
        self.files_failed = float("-inf")
        self.progress = 0
        """Grows with each file that is handled, however slow the file system is."""
        self.cancel_requested = self.removed = False
        self._news = self._listed = self.now

    def clock(self) -> float:
        return round(self._epoch + time.monotonic(), 3)

    def submission(self, title: str, shape: Shape, first: int, count: int, avoid: tuple[str, ...]) -> Submission:
        plain = re.sub(r"[^A-Za-z0-9_.-]", "_", title[:70])
        name = f"{plain if plain[:1].isalpha() else 'j' + plain}.{self.run.tag}-{first}"
        self.note(record.Submitting(self.now, name, self.shape_number(shape), first, count))
        self.flush()
        self._news = self.now
        script = batch_script(self.run, self.scheduler, first)
        return Submission(name, shape, count, script, f"{self.run.scheduler_logs}/{first}.log", avoid)

    def shape_number(self, shape: Shape) -> int:
        if (number := self._shapes.get(shape)) is None:
            number = self._shapes[shape] = len(self._shapes) + 1
            self.note(record.ShapeDefined(number, _shape_values(shape)))
        return number

    def call(self, work: Callable[[Scheduler], Any], then: Callable[[Any], None]) -> None:
        def in_background() -> None:
            try:
                with self.scheduler.lock:
                    answer = work(self.scheduler)
            except SchedulerError as error:
                answer = error
            except RequestError as error:
                answer = Rejected(str(error))
            except Exception as error:
                # An answer that we fail to parse is no answer. It must not end a three-day run.
                logger.debug("A scheduler call failed", exc_info=True)
                answer = Unexplained(f"its answer could not be understood ({error!r})")
            self._later(lambda: then(answer))

        threading.Thread(target=in_background, name="anybatch scheduler", daemon=True).start()

    def offer(self, allocation: Allocation, job: Job) -> None:
        work, shape, settings = self.jobs[job.number], job.shape, self.scheduler.settings
        command, granted = work.command, allocation.pool.shape
        roomy = granted.memory is None or granted.memory >= _LEAST_MEMORY_FOR_WARM_START
        offer = Offer(
            job.ticket,
            job.number,
            command.argv,
            work.log,
            {**command.environment, "ANYBATCH_SHAPE": _shape_text(shape)},
            command.module,
            warm=settings.warm_start and granted.reuse and roomy and not job.cold,
            memory=granted.memory,
            scratch=shape.scratch.path if shape.scratch else None,
            warn_at=warning_time(allocation.time_limit) if job.warns and allocation.time_limit else None,
            warning_signal=self.scheduler.warning_signal(shape) if shape.extra else None,
            **{name: getattr(command, name) for name in Traits.__dataclass_fields__},
        )
        self.tell(allocation.number, offer)

    def tell(self, allocation: int, order: Order) -> None:
        # An offer's command and environment may hold secrets.
        shown = f"job {order.job}, with ticket {order.ticket}" if isinstance(order, Offer) else order
        logger.debug("Allocation %s is sent %s", allocation, shown)
        self._unwritten[self.run.orders(allocation)].append(order)
        self._news = self.now

    def note(self, entry: record.Entry) -> None:
        logger.debug("%s", entry)
        self._unwritten[self.run.record].append(entry)

    def flush(self) -> None:
        """Write what was told and noted. What cannot be written now is kept for the next time."""
        failure = None
        for path, entries in list(self._unwritten.items()):
            self.progress += 1
            try:
                lines.append(path, entries)
                del self._unwritten[path]
            except OSError as error:
                failure = error
        if failure:
            self._complain(failure)

    def _complain(self, error: OSError) -> None:
        if self.now - self.files_failed > _QUIET_SECONDS:
            text = f"Cannot write to {self.run.path}: {error.strerror}. The run waits, and goes on once it can."
            self.say(logging.WARNING, text)
        self.files_failed = self.now

    def revoke(self, ticket: int) -> bool:
        self.progress += 1
        try:
            return self.run.claim(ticket, "leader")
        except OSError as error:
            self._complain(error)
            return False

    @property
    def next_listing(self) -> float:
        return self._listed + nfs.pause(self._listed - min(self._news, self._listed))

    def unread(self) -> list[int]:
        """The allocations that have flagged new reports. It looks often after news, and seldom in a long wait."""
        if self.now < self.next_listing:
            return []
        self._listed = self.now
        try:
            names = os.listdir(self.run.unread)
        except OSError as error:
            # A file server's passing trouble is not a removal.
            self.removed = isinstance(error, FileNotFoundError)
            return []
        for name in names:
            self._news = self.now
            self.progress += 1
            path = f"{self.run.unread}/{name}"
            self.cancel_requested |= path == self.run.cancel_request
            with suppress(OSError):
                os.unlink(path)
        return sorted({int(number) for name in names if (number := name.partition(".")[0]).isdigit()})

    def reports(self, allocation: int, *, final: bool = False) -> list[Report]:
        known = self._readers.get(allocation)
        reader = known or lines.Reader[Report](self.run.reports(allocation), Report)
        damaged = reader.damaged
        self.progress += 1
        try:
            if not known:
                nfs.reopen(self.run.mail)
            reports = reader.read(final=final)
        except OSError:
            return []
        self._readers[allocation] = reader
        if reader.damaged > damaged:
            self.say(logging.WARNING, f"Passed over a damaged line in {reader.path}. Is the disk or the quota full?")
        return reports

    def redirect(self, allocation: int, successor: int) -> None:
        # Without the link, it leaves as soon as it starts.
        with suppress(OSError):
            os.symlink(str(successor), self.run.successor(allocation))

    def output(self, allocation: int) -> str:
        return last_lines(self.run.output(allocation), 5)

    def finish(self, job: Job, outcome: Outcome) -> None:
        work = self.jobs.pop(job.number)
        work.on_end(work, outcome)


def _shape_values(shape: Shape, *left_out: str) -> dict[str, Any]:
    """Extra arguments are always left out: they are free text, and may hold anything."""
    usual, hidden = asdict(Shape()), ("extra", "real_id", *left_out)
    return {key: value for key, value in asdict(shape).items() if value != usual[key] and key not in hidden}


@lru_cache(4096)
def _shape_text(shape: Shape) -> str:
    return json.dumps(_shape_values(shape, "reuse"))


def last_lines(path: str, count: int) -> str:
    return "\n".join(lines.tail(path).strip().splitlines()[-count:])
