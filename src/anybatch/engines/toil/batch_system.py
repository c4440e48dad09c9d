"""`--batchSystem anybatch`."""

import logging
import os
import queue
import re
import sys
import tempfile
import threading
import time
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

from toil.batchSystems.abstractBatchSystem import (
    EXIT_STATUS_UNAVAILABLE_VALUE,
    BatchJobExitReason,
    BatchSystemSupport,
    InsufficientSystemResources,
    UpdatedBatchJobInfo,
)
from toil.batchSystems.cleanup_support import WorkerCleanupContext
from toil.bus import ExternalBatchIdMessage, JobUpdatedMessage, MessageBus
from toil.common import Config
from toil.job import JobDescription, Requirer, ServiceJobDescription

from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.dispatch.state import Outcome
from anybatch.engines.start import check_engine, open_planner
from anybatch.engines.toil import job_store, told, worker
from anybatch.engines.toil.chaining import ChainGuard
from anybatch.engines.toil.internals import INTERNALS
from anybatch.engines.toil.leader_jobs import LeaderJobs
from anybatch.engines.toil.resources import layers_of, name_of
from anybatch.errors import AnybatchError, ConfigError, RequestError
from anybatch.model.cause import Cause
from anybatch.planning import Plan
from anybatch.settings import declared

logger = logging.getLogger("toil.anybatch")

_REASONS = {
    Cause.SUCCESS: BatchJobExitReason.FINISHED,
    Cause.OUT_OF_MEMORY: BatchJobExitReason.MEMLIMIT,
    Cause.TIME_LIMIT: getattr(BatchJobExitReason, "TIMELIMIT", BatchJobExitReason.KILLED),
    Cause.CANCELLED: BatchJobExitReason.KILLED,
    Cause.PREEMPTED: BatchJobExitReason.LOST,
    Cause.NODE_LOST: BatchJobExitReason.LOST,
    Cause.NEVER_STARTED: BatchJobExitReason.ERROR,
    Cause.REJECTED: BatchJobExitReason.ERROR,
}
# They promise a job things that last only as long as the leader's login.
_LOGIN_VARIABLES = re.compile("XDG_RUNTIME_DIR|XDG_SESSION_.*|DBUS_.*")
_KNOWS_TIME_LIMITS = hasattr(BatchJobExitReason, "TIMELIMIT")
_REFUSED = {
    "manualMemArgs": "To ask for no memory, use the skip resource",
    "debugWorker": "Use it with --batchSystem single_machine",
}
# The leader also waits for its service thread, which cannot wake it.
_SERVICE_WAIT_SECONDS = 0.2


@dataclass
class _Issued:
    session: Session | None = None
    number: int = 0
    allocation_id: str | None = None
    ended: threading.Event = field(default_factory=threading.Event)


class AnybatchBatchSystem(BatchSystemSupport):
    def __init__(self, config: Config, maxCores: float, maxMemory: float, maxDisk: int) -> None:
        super().__init__(config, maxCores, maxMemory, maxDisk)
        self._ids = count(1)
        self._issued: dict[int, _Issued] = {}
        """By Toil's number, until the leader has been told how it ended."""
        self._updates: queue.Queue[UpdatedBatchJobInfo | Exception] = queue.Queue()
        self._leader_jobs: LeaderJobs | None = None
        self._leader_has_work = False
        self._has_services = False
        self._closing = ExitStack()
        try:
            self._start(config)
        except AnybatchError as error:
            raise SystemExit(f"anybatch: {error}") from None

    def _start(self, config: Config) -> None:
        check_engine(INTERNALS, _log, verbose=logger.isEnabledFor(logging.DEBUG), cwl="toil.cwl.cwltoil" in sys.modules)
        for option, remedy in _REFUSED.items():
            if getattr(config, option, False):
                raise ConfigError(f"--{option} cannot be honoured. {remedy}.")
        given = {name: getattr(config, f"anybatch_{name}", None) for name in declared()}
        environment = {name: value for name, value in os.environ.items() if not _LOGIN_VARIABLES.fullmatch(name)}
        self._planner = open_planner(given, environment | worker.preload_variables(), _log)
        usual = getattr(Config(), "state_polling_timeout", None)
        timeout = getattr(config, "state_polling_timeout", usual)
        self._engine = SessionOptions(
            "toil",
            workflow=str(config.jobStore),
            base=str(_home_of_run_files(config.jobStore) / ".anybatch"),
            log=_log,
            abort=self._updates.put,
            most_allocations=config.max_jobs,
            most_memory=self.maxMemory,
            least_poll_interval=config.statePollingWait or 0,
            give_up_after=None if timeout == usual else timeout,
        )
        self._session = Session(self._engine, self._planner)
        self._closing.enter_context(job_store.always_fresh())
        if config.jobStore:
            self._session.take_over()

    @classmethod
    def supportsAutoDeployment(cls) -> bool:
        return False

    @classmethod
    def supportsWorkerCleanup(cls) -> bool:
        return True

    @cached_property
    def _contexts(self) -> list[AbstractContextManager[Any]]:
        return [WorkerCleanupContext(self.workerCleanupInfo), ChainGuard.of(self._planner.profile)]

    def getWorkerContexts(self) -> list[AbstractContextManager[Any]]:
        return self._contexts

    def set_message_bus(self, message_bus: MessageBus) -> None:
        super().set_message_bus(message_bus)

        def note_work(message: JobUpdatedMessage) -> None:
            self._leader_has_work = True

        # The bus keeps only a weak reference.
        self._subscription = message_bus.subscribe(JobUpdatedMessage, note_work)

    def _check_accelerator_request(self, requirer: Requirer) -> None:
        if any(accelerator["kind"] != "gpu" for accelerator in requirer.accelerators):
            raise InsufficientSystemResources(requirer, "accelerators", details=["Only GPUs can be asked for."])

    def issueBatchJob(
        self, command: str, job_desc: JobDescription, job_environment: dict[str, str] | None = None
    ) -> int:
        self.check_resource_request(job_desc)
        self._has_services |= isinstance(job_desc, ServiceJobDescription) or bool(job_desc.services)
        id, name = next(self._ids), name_of(job_desc)
        issued = self._issued[id] = _Issued()
        try:
            issued.session, plan, log = self._place(id, name, job_desc)
        except RequestError as error:
            self._report(id, issued, Outcome(Cause.REJECTED), f"This job was not submitted. {error}")
            return id

        def command_for(plan: Plan) -> Command:
            changed = told.variables(job_desc, plan.shape) if issued.session is self._session else {}
            # What the user has set with --setEnv has the last word.
            return self._command(command, job_desc, {**(job_environment or {}), **changed, **self.environment})

        label = ",".join(filter(None, (job_desc.unitName, str(job_desc.jobStoreID).rpartition("/")[2])))
        on_end = partial(self._report, id, issued)
        issued.number = issued.session.submit(
            JobSpec(name, label, plan, command_for(plan), on_end, job_desc.jobStoreID, log=log, retell=command_for)
        )
        return id

    def _place(self, id: int, name: str, job: JobDescription) -> tuple[Session, Plan, str | None]:
        """Where a job goes, what it asks for there, and its log if that is not the usual one."""
        config, run = self.config, self._session.run
        if job.local and not config.run_local_jobs_on_workers:
            if self._leader_jobs is None:
                settings, environment = self._planner.profile.settings, {**os.environ, **worker.preload_variables()}
                self._leader_jobs = LeaderJobs(self._engine, settings, environment, config.max_local_jobs)
            return self._leader_jobs.session, self._leader_jobs.plan(name, job), f"{run.logs}/leader-jobs.log"
        plan = self._planner.plan(name, layers_of(job, config, self._planner))
        elsewhere = config.noStdOutErr or config.batch_logs_dir
        return (
            self._session,
            plan,
            os.path.abspath(self.format_std_out_err_path(id, run.tag, "out")) if elsewhere else None,
        )

    def _command(self, command: str, job: JobDescription, environment: dict[str, str | None]) -> Command:
        """Toil joins its worker's arguments with spaces and no quotes. Take them apart by what we know them to be."""
        known = [job.jobName, str(self.config.jobStore), str(job.jobStoreID)]
        program, found, contexts = command.partition(f" {' '.join(known)}")
        if found and program.endswith("_toil_worker"):
            run = Command([*contexts.split(), "--", *known], worker.__name__, environment, warn=_KNOWS_TIME_LIMITS)
            # An earlier run may have had a store of the same name.
            run.paths = [known[1].removeprefix("file:")] if known[1].startswith("file:") else []
            return run
        if "_toil_worker " in command:
            raise SystemExit(
                f"anybatch: In Toil {INTERNALS.version()}, the worker's command has changed: {command[:200]}. "
                "Upgrade anybatch, or install an earlier Toil."
            )
        return Command(["/bin/sh", "-c", command], environment=environment)

    def _report(self, id: int, issued: _Issued, outcome: Outcome, message: str) -> None:
        if id in self._issued:
            if message:
                _log(logging.WARNING, message)
            ended, allocation = outcome.ended, outcome.allocation
            status = 0 if outcome.succeeded else (ended.exit_code if ended else None) or EXIT_STATUS_UNAVAILABLE_VALUE
            reason = _REASONS.get(outcome.cause, BatchJobExitReason.FAILED)
            seconds = ended.seconds if ended else None
            update = UpdatedBatchJobInfo(jobID=id, exitStatus=status, exitReason=reason, wallTime=seconds)
            issued.allocation_id = allocation.id if allocation else None
            if hasattr(update, "backing_id"):
                update.backing_id = issued.allocation_id
            self._updates.put(update)
        issued.ended.set()

    def killBatchJobs(self, jobIDs: list[int]) -> None:
        doomed = [issued for id in jobIDs if (issued := self._issued.pop(id, None))]
        for issued in doomed:
            if issued.session:
                issued.session.kill(issued.number)
        # The leader issues them again at once, so they must be dead by then.
        for issued in doomed:
            for seconds in count(1):
                if issued.ended.wait(1):
                    break
                if failure := issued.session and issued.session.failure:
                    raise SystemExit(f"anybatch: {failure}")
                if seconds % 600 == 60:
                    _log(logging.WARNING, "Still waiting for a job that Toil has killed to be certainly dead.")

    def getIssuedBatchJobIDs(self) -> list[int]:
        return list(self._issued)

    def getRunningBatchJobIDs(self) -> dict[int, float]:
        ids = {(issued.session, issued.number): id for id, issued in self._issued.items()}
        sessions = [self._session, *([self._leader_jobs.session] if self._leader_jobs else [])]
        running = {(session, number): age for session in sessions for number, age in session.running().items()}
        return {ids[job]: age for job, age in running.items() if job in ids}

    def getSchedulingStatusMessage(self) -> str | None:
        reasons = self._session.waiting_reasons()
        return "; ".join(f"{count} allocations wait for: {reason}" for reason, count in reasons.items()) or None

    def getUpdatedBatchJob(self, maxWait: float) -> UpdatedBatchJobInfo | None:
        if self._leader_has_work:
            self._leader_has_work, maxWait = False, 0
        elif self._has_services:
            maxWait = min(maxWait, _SERVICE_WAIT_SECONDS)
        deadline = time.monotonic() + maxWait
        while True:
            try:
                update = self._updates.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                return None
            if isinstance(update, Exception):
                raise SystemExit(f"anybatch: {update}") if isinstance(update, AnybatchError) else update
            if issued := self._issued.pop(update.jobID, None):
                if self._outbox and issued.allocation_id:
                    self._outbox.publish(ExternalBatchIdMessage(update.jobID, issued.allocation_id, "anybatch"))
                return update

    def shutdown(self) -> None:
        with self._closing as steps:
            steps.callback(self.workerCleanup, self.workerCleanupInfo)
            if self._leader_jobs:
                steps.callback(self._leader_jobs.close)
            self._session.close()


def _log(level: int, text: str) -> None:
    logger.log(level, "anybatch: %s", text)


def _home_of_run_files(locator: str | None) -> Path:
    """Beside a file job store, unless that is in this machine's own temporary directory, as CWL's default is."""
    here, temporary = Path.cwd(), Path(tempfile.gettempdir())
    if not locator or not locator.startswith("file:"):
        return here
    beside = Path(locator.removeprefix("file:")).absolute().parent
    private = beside == temporary or (beside.is_relative_to(temporary) and not here.is_relative_to(temporary))
    return here if private else beside
