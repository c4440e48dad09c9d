"""The thread that keeps one run's dispatcher going, and the watchdog that notices if it stops."""

import logging
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress

from humanfriendly import format_timespan

from anybatch.dispatch.cleanup import cancel_recorded, remove_working_files
from anybatch.dispatch.dispatcher import Dispatcher
from anybatch.dispatch.run_io import Log, RunIO
from anybatch.dispatch.state import Limits
from anybatch.errors import AnybatchError
from anybatch.rundir import nfs, record
from anybatch.rundir.heartbeat import Heartbeat
from anybatch.rundir.layout import RunDir
from anybatch.schedulers.base import Scheduler

CLOSING_SECONDS = 90.0
_SHORTEST_WAIT = 0.004
_LONGEST_WAIT = 0.2
_LONGEST_STEP = 5.0


class Driver:
    def __init__(
        self,
        run: RunDir,
        scheduler: Scheduler,
        limits: Limits,
        log: Log,
        abort: Callable[[Exception], None],
        give_up_after: float | None = None,
        alarm: Log | None = None,
    ) -> None:
        """`abort` is called if the run cannot go on. `alarm` is the log for when other threads may be stuck."""
        # On Python 3.11 and 3.12, `SimpleQueue.get` can overlook its time-out and block for good.
        self._inbox: queue.Queue[Callable[[], None]] = queue.Queue()
        self.io = RunIO(run, scheduler, log, self._answer)
        self.dispatcher = Dispatcher(self.io, limits)
        self._abort = abort
        self._give_up_after = give_up_after
        self._thread = threading.Thread(target=self._run, name="anybatch", daemon=True)
        self._alarm = alarm or log
        self._patience = float("inf")
        self._failing = threading.Lock()
        self.failure: AnybatchError | None = None
        self.done = threading.Event()
        """Set once the run has been wound up, in order or after a failure."""
        self._calls: dict[str, int] = {}
        self._aborted = False
        self._survivors: list[str] = []
        self.count_calls = True
        self.heartbeat = Heartbeat(run)
        self.heartbeat.start()

    def start(self) -> None:
        self._thread.start()
        watched = (lambda: self.io.progress, self.done, self.io.run.path, self._alarm, self._stalled)
        threading.Thread(target=_watchdog, args=watched, name="anybatch watchdog", daemon=True).start()

    def do(self, action: Callable[[], None]) -> None:
        """From any thread: have the driver's thread call this. Only there may the dispatcher be touched."""
        self._inbox.put(action)

    def _answer(self, action: Callable[[], None]) -> None:
        self.do(action)
        self.do(self.dispatcher.wake)

    def close(self, patience: float = CLOSING_SECONDS) -> list[str]:
        """Cancel what is left, wait until the scheduler has let it go, and return the ids of any survivors."""
        self.do(lambda: self.begin_closing(patience))
        # The watchdog bounds this wait.
        self.done.wait()
        return self._survivors

    def begin_closing(self, patience: float = CLOSING_SECONDS) -> None:
        if not self.dispatcher.tracker.closing:
            self._patience = patience
            self.dispatcher.close(list(self.io.jobs.values()))

    def _run(self) -> None:
        try:
            self._loop()
            if not self.failure:
                self._wind_up()
        except BaseException as error:
            self._fail(f"failed with {error!r}", traceback.format_exc())

    def _loop(self) -> None:
        io, dispatcher = self.io, self.dispatcher
        active = checked = io.now
        while not dispatcher.closed and self._patience > 0 and not self.failure:
            # Quick while things happen, and next to idle while they do not.
            wait = min((io.now - active) / 50, _LONGEST_WAIT, io.next_listing - io.now)
            try:
                actions = [self._inbox.get(timeout=max(_SHORTEST_WAIT, wait))]
            except queue.Empty:
                actions = []
            actions += [self._inbox.get_nowait() for _ in range(self._inbox.qsize())]
            before, io.now = io.now, io.clock()
            # A longer step was a suspension, in which nothing could be done.
            self._patience -= min(io.now - before, _LONGEST_STEP)
            io.progress += 1
            for action in actions:
                action()
            unread = io.unread()
            dispatcher.step(unread)
            if actions or unread:
                active = io.now
            if io.now - checked >= 1:
                checked = io.now
                self._each_second()
            io.flush()

    def _each_second(self) -> None:
        io = self.io
        self.heartbeat.check()
        self._note_calls()
        down_since = self.dispatcher.calls.down_since
        if io.cancel_requested:
            self._abort_once("The run was cancelled with 'anybatch cancel'.")
        elif io.removed:
            self._abort_once(f"The run directory {io.run.path} was removed while it was in use.")
        elif self._give_up_after and down_since and io.now - down_since > self._give_up_after:
            self._abort_once(f"The scheduler has given no clear answer for {format_timespan(self._give_up_after)}.")

    def _abort_once(self, text: str) -> None:
        if not self._aborted and not self.dispatcher.tracker.closing:
            self._aborted = True
            self._abort(AnybatchError(text))

    def _note_calls(self) -> None:
        if self.count_calls and (calls := dict(self.io.scheduler.commands.calls)) != self._calls:
            self._calls = calls
            self.io.note(record.Calls(self.io.now, calls))

    def _wind_up(self) -> None:
        io = self.io
        self._note_calls()
        if self.dispatcher.closed:
            io.note(record.RunEnded(io.clock()))
            io.flush()
            # Removing the files of a large run can take longer than the watchdog allows.
            self._failing.acquire(blocking=False)
            remove_working_files(io.run)
            self.heartbeat.stop()
            self.done.set()
        else:
            io.flush()
            self._leave(sorted({each.id or each.name for each in self.dispatcher.tracker.allocations.values()}))

    def _stalled(self) -> None:
        frame = sys._current_frames().get(self._thread.ident or 0)
        text = f"has made no progress for {format_timespan(STALL_SECONDS)}"
        self._fail(text, "".join(traceback.format_stack(frame)))

    def _fail(self, what: str, where: str) -> None:
        """End the run without the dispatcher, from what the record says."""
        if not self._failing.acquire(blocking=False):
            return
        io, survivors = self.io, None
        try:
            path = f"{io.run.path}/crash.txt"
            self.failure = AnybatchError(
                f"The dispatcher {what}, so the run ends and its allocations are cancelled. Start the workflow again. "
                f"This is a fault in anybatch: please report it, with {path}."
            )
            self._abort(self.failure)
            with suppress(OSError), open(path, "w") as file:
                file.write(where)
            # A call that is under way may yet make allocations.
            locked = io.scheduler.lock.acquire(timeout=CLOSING_SECONDS)
            try:
                with suppress(OSError, AnybatchError):
                    survivors = cancel_recorded(io.run, io.scheduler, CLOSING_SECONDS)
            finally:
                if locked:
                    io.scheduler.lock.release()
        finally:
            self._leave(survivors)

    def _leave(self, survivors: list[str] | None) -> None:
        """The orders stay, for runners to read and for a later attempt. The environment does not."""
        run = self.io.run
        self._survivors = survivors or []
        with suppress(OSError):
            os.unlink(run.config)
        self.heartbeat.stop()
        if survivors != [] or not self.failure:
            listed = " ".join(self._survivors[:1000]) + (" and more" if len(self._survivors) > 1000 else "")
            text = f"These allocations were not seen to end: {listed or 'those of an unclear submission'}."
            self.io.say(logging.WARNING, f"{text} Run 'anybatch cancel {run.name}' once the scheduler answers.")
        self.done.set()


STALL_SECONDS = 120
_TICKS = 60


def _watchdog(
    progress: Callable[[], int], done: threading.Event, directory: str, log: Log, stalled: Callable[[], None]
) -> None:
    """Call `stalled` once `progress` has stood still for long. A file server that is away is waited for instead.

    It counts its own ticks, so time in which the whole process is stopped does not count.
    """
    seen, ticks = progress(), 0
    probe: threading.Thread | None = None
    while not done.wait(STALL_SECONDS / _TICKS):
        if (latest := progress()) != seen:
            seen, ticks, probe = latest, 0, None
            continue
        ticks += 1
        if ticks == _TICKS // 4:
            probe = threading.Thread(target=nfs.reopen, args=(directory,), daemon=True)
            probe.start()
        elif ticks == _TICKS // 2 and probe and probe.is_alive():
            log(logging.WARNING, f"The file system of {directory} does not answer. The run goes on once it does.")
            while probe.is_alive() and not done.is_set():
                probe.join(1)
            ticks = 0
        elif ticks == _TICKS:
            stalled()
            return
