"""`--executor anybatch`."""

import logging
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.real import RealExecutor
from snakemake_interface_executor_plugins.settings import ExecMode

from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.dispatch.state import Outcome
from anybatch.engines.snakemake import files, updates, worker
from anybatch.engines.snakemake.command import Commands
from anybatch.engines.snakemake.fingerprint import Fingerprints
from anybatch.engines.snakemake.internals import INTERNALS
from anybatch.engines.snakemake.resources import layers_of
from anybatch.engines.start import check_engine, open_planner
from anybatch.errors import AnybatchError, ConfigError, RequestError
from anybatch.planning import Plan
from anybatch.settings import declared

_USUAL_JOBNAME = re.compile(r"snakejob\.\{(rule)?name\}\.\{jobid\}\.sh")


class AnybatchExecutor(RealExecutor):
    """It has no polling loop: each job is reported from the dispatcher's thread the moment it ends."""

    workflow: Any
    dag: Any

    def __init__(self, *arguments: Any, launched_in: str) -> None:
        self._launched_in = launched_in
        super().__init__(*arguments)

    def __post_init__(self) -> None:
        self._session: Session | None = None
        self._remote = remote = self.workflow.remote_execution_settings
        given = {name: getattr(self.executor_settings, name, None) for name in declared()}
        try:
            if remote.immediate_submit:
                raise ConfigError("--immediate-submit cannot be honoured: jobs need a living leader. Leave it out.")
            self._skipped = check_engine(INTERNALS, self._log, verbose=self.workflow.output_settings.verbose)
            self._commands = Commands(self)
            if len(self.dag):
                self._start(given)
        except AnybatchError as error:
            self.shutdown()
            raise WorkflowError(f"anybatch: {error}") from None

    def _start(self, given: dict[str, object]) -> None:
        moved = self.workflow.overwrite_workdir and os.path.isdir(self._launched_in)
        start = self._launched_in if moved else self.workflow.workdir_init
        homes = [Path(start), Path(str(self.snakefile)).parent]
        self._planner = open_planner(given, {**os.environ, **self.envvars()}, self._log, homes)
        adopts = not any(key.startswith("adopt") for key in self._skipped)
        self._fingerprints = Fingerprints(self.workflow, self._commands.options, adopts=adopts)
        engine = SessionOptions(
            "snakemake",
            workflow=f"{self.snakefile} in {os.getcwd()}",
            base=".anybatch",
            log=self._log,
            abort=self._abort,
            most_allocations=self.workflow.resource_settings.nodes,
            least_poll_interval=max(
                self._remote.seconds_between_status_checks, 1 / self._remote.max_status_checks_per_second
            ),
            directory=start,
        )
        self._session = Session(engine, self._planner)
        self._session.take_over(self._adoptable)

    def _adoptable(self) -> set[str]:
        """A forced job is to run anew, for a reason that we cannot see."""
        found = set()
        for job in self.dag.ready_jobs:
            if not any(self.dag.reason(member).forced for member in files.members(job)):
                with suppress(RequestError):
                    found.add(self._fingerprints.of(job, self._plan(job).shape))
        return set(filter(None, found))

    def _plan(self, job: Any) -> Plan:
        return self._planner.plan(_name(job), layers_of(job, self._planner))

    def _log(self, level: int, text: str) -> None:
        logger: Any = self.logger
        {logging.DEBUG: logger.debug, logging.INFO: logger.info}.get(level, logger.warning)(f"anybatch: {text}")

    def _abort(self, error: Exception) -> None:
        shown = WorkflowError(f"anybatch: {error}") if isinstance(error, AnybatchError) else error
        self.workflow.scheduler.executor_error_callback(shown)

    def run_job(self, job: Any) -> None:
        assert self._session is not None
        info, work = SubmittedJobInfo(job), self._session.run.work
        kept = files.updates(job, self.workflow.persistence, work)

        def fail(message: str) -> None:
            if kept:
                updates.hand_back(*kept)
            # Snakemake drops a message that is attached to a group, and spreads any other over its own fields.
            logger: Any = self.logger
            logger.error(f"anybatch: {message}")
            self.report_job_error(info, "See the message from anybatch above.")

        def on_end(outcome: Outcome, message: str) -> None:
            if not outcome.succeeded:
                fail(message)
                return
            if kept:
                shutil.rmtree(kept[0], ignore_errors=True)
            self.report_job_success(info)

        def command_for(plan: Plan) -> Command:
            command = self._commands.of(job, plan, work)
            command.fingerprint = self._fingerprints.of(job, asked.shape)
            return command

        try:
            asked = self._plan(job)
        except RequestError as error:
            fail(f"This job was not submitted. {error}")
            return
        title = None if _USUAL_JOBNAME.fullmatch(self._remote.jobname) else job.format_wildcards(self._remote.jobname)
        wildcards = job.merged_wildcards() if job.is_group() else job.wildcards
        label = ",".join(f"{key}={value}" for key, value in wildcards.items())
        spec = JobSpec(_name(job), label, asked, command_for(asked), on_end, job, title, retell=command_for)
        self.report_job_submission(info)
        self._session.submit(spec)

    @property
    def cores(self) -> str:
        return "all"

    def get_python_executable(self) -> str:
        return sys.executable

    def get_exec_mode(self) -> ExecMode:
        return ExecMode.REMOTE

    def shutdown(self) -> None:
        if self._session:
            self._session.close()
        worker.cancel_scheduler_timers()

    def cancel(self) -> None:
        self.shutdown()


def _name(job: Any) -> str:
    return str(job.groupid if job.is_group() else job.name)
