"""What an engine's adapter talks to: hand jobs over, and hear how they end."""

import atexit
import logging
import os
import queue
import random
import signal
import textwrap
import threading
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from anybatch.dispatch.cleanup import prune_logs
from anybatch.dispatch.driver import Driver
from anybatch.dispatch.jobs import JobSpec, QueuedJob
from anybatch.dispatch.recovery import Recovery, abandoned_runs
from anybatch.dispatch.retries import Retries
from anybatch.dispatch.run_io import Log, last_lines
from anybatch.dispatch.state import Limits, Outcome
from anybatch.errors import ConfigError
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.planning import Planner
from anybatch.report.summary import closing_lines
from anybatch.rundir import lines, record
from anybatch.rundir.layout import RunDir, log_name
from anybatch.rundir.messages import EXPORTED_VARIABLE, RunnerConfig

_LAST_MESSAGES_SECONDS = 10
# Above the ids that schedulers give out, and small enough for a 32-bit seed.
_ALIASES = (10**9, 2 * 10**9)


@dataclass(frozen=True)
class SessionOptions:
    """What an adapter says of its run."""

    name: str
    workflow: str
    """Equal for a run and its restart."""
    base: str
    """Where run files go, unless the `dir` setting says."""
    log: Log
    abort: Callable[[Exception], None]
    """Called from another thread when the run cannot go on."""
    most_allocations: int | None = None
    most_memory: float = float("inf")
    least_poll_interval: float = 0
    give_up_after: float | None = None
    linger: float = 0
    directory: str | None = None
    """Where the engine was launched, if it has changed its directory since."""


class Session:
    def __init__(self, options: SessionOptions, planner: Planner) -> None:
        self._options = options
        self._scheduler = scheduler = planner.scheduler
        self._settings = settings = scheduler.settings
        self._base = os.path.abspath(settings.dir or options.base)
        self._retries = Retries(planner, self._log, options.most_memory)
        self._numbers = count(1)
        self._recoveries: list[Recovery] = []
        self._closed = False
        self._for_engine: queue.Queue[Callable[[], None] | None] = queue.Queue()
        scheduler.commands.environment["ANYBATCH_SCHEDULER"] = scheduler.name
        if settings.launcher:
            scheduler.commands.environment["ANYBATCH_LAUNCHER"] = settings.launcher
        site = scheduler.site
        interval = max(settings.poll_interval, options.least_poll_interval)
        limits = Limits(
            interval, site.array_limit, options.most_allocations, options.linger, scheduler.names.elements_have_ids
        )
        try:
            self.run = self._open_run()
            self._driver = Driver(
                self.run, scheduler, limits, self._log, self._abort, options.give_up_after, options.log
            )
        except OSError as error:
            remedy = "Choose a place that you can write to, and that the nodes see, with the dir setting"
            raise ConfigError(f"Cannot write run files in {self._base}: {error.strerror}. {remedy}.") from None
        self._driver.start()
        self._delivery = threading.Thread(target=self._deliver, name="anybatch endings", daemon=True)
        self._delivery.start()
        atexit.register(self.close)
        self._signals = _end_politely_on(signal.SIGTERM, signal.SIGHUP)
        options.log(logging.INFO, f"Jobs go to {scheduler.name} ({site.version}). Their logs are in {self.run.logs}")
        if assumed := ", ".join(f"{fact.key}={fact.value}" for fact in site.findings if fact.source == "assumed"):
            options.log(logging.INFO, f"Assumed about this site: {assumed}. The site setting overrides these.")

    def _open_run(self) -> RunDir:
        options, scheduler = self._options, self._scheduler
        run = RunDir.create(self._base)
        directory = os.getcwd()
        environment = scheduler.commands.environment
        environment[EXPORTED_VARIABLE] = run.tag
        first_alias = random.SystemRandom().randrange(*_ALIASES)
        start, tmpdir = options.directory or directory, _own_tmpdir(environment, scheduler.names.id[0])
        config = RunnerConfig(
            start, directory, _umask(), self._settings.setup, scheduler.names, environment, tmpdir, first_alias
        )
        config.write(run.config)
        where = (directory, os.uname().nodename, os.getpid(), options.workflow)
        lines.append(
            run.record, [record.RunStarted(time.time(), record.FORMAT_VERSION, options.name, scheduler.name, *where)]
        )
        return run

    def take_over(self, wanted: Callable[[], Container[str]] = tuple) -> None:
        """Clear up after this workflow's dead leaders. Their jobs with `wanted` fingerprints are adopted."""
        options = self._options
        for run in abandoned_runs(self._base, options.name, self._scheduler.name, options.workflow):
            options.log(logging.INFO, f"The leader of run {run.name} died. Ending what it left that is of no use now.")
            recovery = Recovery(run, self._scheduler, self._log, self._abort)
            recovery.take_over(wanted())
            self._recoveries.append(recovery)

    def submit(self, spec: JobSpec) -> int:
        """Never waits. Returns the number by which `kill` and `running` know the job."""
        number, plan = next(self._numbers), self._retries.apply(spec.key, str(spec), spec.plan)
        if spec.retell and plan != spec.plan:
            spec.command = spec.retell(plan)
        shape = self._isolated(plan.shape)
        for recovery in self._recoveries:
            if adopted := recovery.adopted.pop(spec.command.fingerprint or "", None):
                self._options.log(logging.INFO, f"Adopted {spec} from the earlier run.")

                def follow(job: QueuedJob, outcome: Outcome) -> None:
                    if outcome.succeeded:
                        self._for_engine.put(partial(self._tell_end, spec, job, outcome))
                    else:
                        self._driver.do(lambda: self._add(number, spec, shape))

                recovery.follow(adopted, partial(follow, adopted))
                return number
        self._driver.do(lambda: self._add(number, spec, shape))
        return number

    def _isolated(self, shape: Shape) -> Shape:
        if shape.processes > 1:
            # Its launcher must know the allocation, and what it leaves on other nodes cannot be seen.
            return shape.with_real_id()
        # A warning is timed from the allocation's start.
        return replace(shape, reuse=False) if shape.extra and self._scheduler.warning_signal(shape) else shape

    def _add(self, number: int, spec: JobSpec, shape: Shape) -> None:
        io, dispatcher = self._driver.io, self._driver.dispatcher
        if dispatcher.tracker.closing:
            return
        log = spec.log or log_name(number, spec.name, spec.label)
        job = QueuedJob(number, spec.name, shape, spec.title, warns=spec.command.warn, command=spec.command)
        job.log, job.on_end = os.path.join(self.run.path, log), partial(self._ended, spec)
        kept = None if log == os.devnull else log
        io.note(record.JobQueued(io.now, number, spec.name, spec.label, io.shape_number(shape), kept))
        io.jobs[number] = job
        dispatcher.add(job)

    def _ended(self, spec: JobSpec, job: QueuedJob, outcome: Outcome) -> None:
        if spec.key is not None and self._settings.grow_on_retry:
            self._retries.remember(spec.key, spec.plan, outcome)
        if not self._driver.dispatcher.tracker.closing:
            self._for_engine.put(partial(self._tell_end, spec, job, outcome))

    def _log(self, level: int, text: str) -> None:
        self._for_engine.put(partial(self._options.log, level, text))

    def _abort(self, error: Exception) -> None:
        self._for_engine.put(partial(self._options.abort, error))

    def _deliver(self) -> None:
        """In a thread of its own, since an engine or its terminal can be too busy to listen for minutes."""
        while call := self._for_engine.get():
            try:
                call()
            except Exception as error:
                self._options.abort(error)

    def _tell_end(self, spec: JobSpec, job: QueuedJob, outcome: Outcome) -> None:
        if not self._closed:
            if outcome.allocation:
                spec.command.refresh()
            spec.on_end(outcome, "" if outcome.succeeded else self._describe(spec, job, outcome))

    def _describe(self, spec: JobSpec, job: QueuedJob, outcome: Outcome) -> str:
        allocation, ended = outcome.allocation, outcome.ended
        joint = " " if outcome.cause in (Cause.EXIT_CODE, Cause.SIGNAL) else ": "
        parts = [f"Job {spec} failed: {joint.join(filter(None, (outcome.cause, outcome.detail)))}"]
        parts.append(f"request: {job.shape}")
        if allocation:
            parts.append(
                f"{self._scheduler.name} job: {allocation.id}{f' on {allocation.host}' if allocation.host else ''}"
            )
        if ended and ended.kept:
            parts.append(f"scratch directory, kept: {ended.kept}")
        if job.started and job.log != os.devnull:
            parts.append(f"log: {job.log}")
            if tail := last_lines(job.log, 30):
                parts.append(f"its last lines:\n{textwrap.indent(tail, '    | ', lambda line: True)}")
        return "\n    ".join(parts)

    def kill(self, number: int) -> None:
        """Its `on_end` is called once it is certainly dead, unless it had ended before."""

        def kill() -> None:
            if job := self._driver.io.jobs.get(number):
                self._driver.dispatcher.kill(job)

        self._driver.do(kill)

    @property
    def failure(self) -> Exception | None:
        """Why no further job's end will be told, once the dispatcher is gone."""
        return self._driver.failure if self._driver.done.is_set() else None

    def running(self) -> dict[int, float]:
        """For each job that runs, the seconds since it started."""
        now = self._driver.io.clock()
        jobs = [allocation.job for allocation in list(self._driver.dispatcher.tracker.reporting.values())]
        return {job.number: now - job.started for job in jobs if job}

    def waiting_reasons(self) -> dict[str, int]:
        return self._driver.dispatcher.poller.reasons

    def close(self) -> None:
        """Cancel whatever is left, and sum the run up."""
        if self._closed:
            return
        self._closed = True
        self._driver.do(self._driver.begin_closing)
        for recovery in self._recoveries:
            recovery.close()
        self._driver.close()
        self._for_engine.put(None)
        self._delivery.join(_LAST_MESSAGES_SECONDS)
        atexit.unregister(self.close)
        if threading.current_thread() is threading.main_thread():
            for number in self._signals:
                if signal.getsignal(number) is signal.default_int_handler:
                    signal.signal(number, signal.SIG_DFL)
        if os.path.exists(self.run.record):
            for line in closing_lines(self.run.record):
                self._options.log(logging.INFO, line)
        prune_logs(self._base, self._settings.keep_logs)


def _end_politely_on(*numbers: int) -> list[int]:
    """Treat signals that would kill the leader outright like Ctrl-C, so that it cancels its allocations."""
    if threading.current_thread() is not threading.main_thread():
        return []
    taken = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    return taken


def _own_tmpdir(environment: Mapping[str, str], id_variable: str) -> str | None:
    """Not one that a scheduler made for the allocation that the leader runs in."""
    tmpdir, id = environment.get("TMPDIR", "/tmp"), os.environ.get(id_variable, "").partition(".")[0]
    return None if tmpdir in ("", "/tmp") or (id and id in tmpdir) else tmpdir


def _umask() -> int:
    # Reading it with os.umask would change it for a moment, under the engine's other threads.
    with open("/proc/self/status") as file:
        return next((int(line.split()[1], 8) for line in file if line.startswith("Umask:")), 0o022)
