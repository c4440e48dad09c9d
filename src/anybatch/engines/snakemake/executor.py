"""`--executor anybatch`."""

import logging
import os
import re
import shlex
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.executors.real import RealExecutor
from snakemake_interface_executor_plugins.settings import ExecMode, SharedFSUsage

from anybatch.dispatch.session import Engine, Handover, Session
from anybatch.dispatch.state import Outcome
from anybatch.dispatch.world import Command
from anybatch.engines.snakemake import files, quoting, worker
from anybatch.engines.snakemake.fingerprint import fingerprint
from anybatch.engines.snakemake.resources import layers_of
from anybatch.engines.start import open_planner
from anybatch.errors import AnybatchError, ConfigError, RequestError
from anybatch.model.shape import Shape
from anybatch.settings import declared

_USUAL_JOBNAME = re.compile(r"snakejob\.\{(rule)?name\}\.\{jobid\}\.sh")
_DIRECTIVE = re.compile(r"^#[A-Z$]+[ \t]+-.*", re.MULTILINE)
_MOST_FILES_AS_ARGUMENTS = 200


class AnybatchExecutor(RealExecutor):
    """It has no polling loop: each job is reported from the dispatcher's thread the moment it ends."""

    workflow: Any
    dag: Any

    def __post_init__(self) -> None:
        self._session: Session | None = None
        self._remote = remote = self.workflow.remote_execution_settings
        given = {name: getattr(self.executor_settings, name, None) for name in declared()}
        try:
            if remote.immediate_submit:
                raise ConfigError("--immediate-submit cannot be honoured: jobs need a living leader. Leave it out.")
            self._jobscript = remote.jobscript and _read_jobscript(remote.jobscript)
            if len(self.dag):
                self._start(given)
        except AnybatchError as error:
            self.shutdown()
            raise WorkflowError(f"anybatch: {error}") from None

    def _start(self, given: dict[str, object]) -> None:
        self._planner = open_planner(given, {**os.environ, **self.envvars()}, self._log)
        engine = Engine(
            "snakemake",
            workflow=f"{self.snakefile} in {os.getcwd()}",
            base=".anybatch",
            log=self._log,
            abort=self._abort,
            most_allocations=self.workflow.resource_settings.nodes,
            least_poll_interval=max(
                self._remote.seconds_between_status_checks, 1 / self._remote.max_status_checks_per_second
            ),
        )
        self._session = Session(engine, self._planner)
        self._session.take_over(lambda: {fingerprint(job, self.workflow.persistence) for job in self.dag.ready_jobs})

    def _log(self, level: int, text: str) -> None:
        logger: Any = self.logger
        (logger.info if level <= logging.INFO else logger.warning)(f"anybatch: {text}")

    def _abort(self, error: Exception) -> None:
        shown = WorkflowError(f"anybatch: {error}") if isinstance(error, AnybatchError) else error
        self.workflow.scheduler.executor_error_callback(shown)

    def run_job(self, job: Any) -> None:
        assert self._session is not None
        info = SubmittedJobInfo(job)
        name = str(job.groupid) if job.is_group() else job.name
        updated = [Path(path) for path in files.outputs(job) if files.is_update(path) and os.path.exists(path)]
        try:
            plan = self._planner.plan(name, layers_of(job, self._planner))
        except RequestError as error:
            self._fail(info, f"This job was not submitted. {error}", updated)
            return

        def on_end(outcome: Outcome, message: str) -> None:
            if outcome.succeeded:
                self.report_job_success(info)
            else:
                ran = outcome.ended and outcome.ended.exit_code == 0 and not outcome.ended.fault
                self._fail(info, message, [] if ran else updated)

        title = None if _USUAL_JOBNAME.fullmatch(self._remote.jobname) else job.format_wildcards(self._remote.jobname)
        wildcards = job.merged_wildcards() if job.is_group() else job.wildcards
        label = ",".join(f"{key}={value}" for key, value in wildcards.items())
        handover = Handover(name, label, plan, self._command(job, plan.shape), on_end, key=job, title=title)
        self.report_job_submission(info)
        self._session.submit(handover)

    def _fail(self, info: SubmittedJobInfo, message: str, updated: list[Path]) -> None:
        # The job has restored these and used their backups up. Finding none, the leader would delete the files.
        persistence = self.workflow.persistence
        for path in updated:
            if (
                hasattr(persistence, "backup_output")
                and path.exists()
                and not persistence._get_backup_path(path).exists()
            ):
                persistence.backup_output(path)
        # Snakemake drops a message that is attached to a group, and spreads any other over its own fields.
        logger: Any = self.logger
        logger.error(f"anybatch: {message}")
        self.report_job_error(info, "See the message from anybatch above.")

    def _command(self, job: Any, shape: Shape) -> Command:
        argv = self._arguments(job, shape)
        outputs = [str(path) for path in files.outputs(job) if not files.is_update(path)]
        command = Command(argv, worker.__name__, fingerprint=fingerprint(job, self.workflow.persistence))
        command.outputs = [] if self.workflow.execution_settings.keep_incomplete else outputs
        command.paths, command.updated = files.others(job, self.workflow.persistence), files.updated(job, self.dag)
        command.proves = True
        if self._jobscript or self._precommand:
            line = " && ".join(
                filter(None, (self._precommand, shlex.join([sys.executable, "-P", "-m", worker.__name__, *argv])))
            )
            path = self._work_file(job, "sh", self._script(job, line))
            path.chmod(0o700)
            command.argv, command.module = [str(path)], None
            command.paths.append(str(path))
        return command

    def _script(self, job: Any, line: str) -> str:
        template = self._jobscript or "#!/bin/bash\n{exec_job}\n"
        try:
            script: str = template.format(properties=job.properties(), exec_job=line)
        except (KeyError, IndexError, ValueError) as error:
            remedy = "It may use {properties} and {exec_job}; write other braces twice"
            raise WorkflowError(
                f"anybatch: --jobscript has a placeholder that cannot be filled: {error}. {remedy}."
            ) from None
        return script if script.startswith("#!") else f"#!/bin/bash\n{script}"

    def _arguments(self, job: Any, shape: Shape) -> list[str]:
        threads = max(1, min(job.threads, shape.cpus))
        limit = self.workflow.resource_settings.cores
        cores = threads if job.is_group() or limit in (None, sys.maxsize) else max(limit, threads)
        with quoting.shell_safe(), quoting.exact_targets():
            argv = shlex.split(self.get_job_args(job, cores=cores))
        argv += self._general_arguments
        # The job works its resources and threads out anew. These hold it to what the leader asked for, and keep a
        # group's members that run side by side within its allocation.
        limits = self._limits(job)
        if limits and (job.is_group() or self.workflow.resource_settings.resources):
            argv += ["--resources", *limits]
        if job.threads and not job.is_group():
            argv += ["--set-threads", f"{job.name}={threads}"]
        if SharedFSUsage.INPUT_OUTPUT in self.workflow.storage_settings.shared_fs_usage:
            inputs = [
                os.path.join(".", path) if path.startswith("-") else path for path in map(str, job.get_wait_for_files())
            ]
            if len(inputs) > _MOST_FILES_AS_ARGUMENTS:
                argv += ["--wait-for-files-file", str(self._work_file(job, "inputs", "\n".join(inputs)))]
            elif inputs:
                argv += ["--wait-for-files", *inputs]
        return argv

    def _limits(self, job: Any) -> list[str]:
        """Snakemake's own list of these always leaves out memory and disk."""
        excluded = set(self.workflow.resource_scopes.excluded) - {"mem_mb", "disk_mb"}
        amounts = {name: amount for name, amount in job.resources.items() if type(amount) is int and amount > 0}
        return [
            f"{name}={amount}"
            for name, amount in amounts.items()
            if not (name in excluded or name.startswith("_") or name.endswith("_mib"))
        ]

    @cached_property
    def _general_arguments(self) -> list[str]:
        with quoting.shell_safe():
            text = self.workflow.spawned_job_args_factory.general_args(executor_common_settings=self.common_settings)
        if getattr(self.workflow.config_settings, "replace_workflow_config", False):
            text += " --replace-workflow-config"
        return ["--snakefile", str(self.snakefile), *shlex.split(text), "--mode", self.get_exec_mode().item_to_choice()]

    @cached_property
    def _precommand(self) -> str:
        return str(self._remote.precommand or "")

    def _work_file(self, job: Any, suffix: str, text: str) -> Path:
        assert self._session is not None
        path = Path(self._session.run.work, f"{job.jobid}.{job.attempt}.{suffix}")
        path.write_bytes(os.fsencode(text))
        return path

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


def _read_jobscript(path: str) -> str:
    try:
        text = Path(path).read_text()
    except OSError as error:
        raise ConfigError(f"--jobscript {path} cannot be read: {error.strerror}.") from None
    if directive := _DIRECTIVE.search(text):
        raise ConfigError(
            f"--jobscript {path} holds the directive {directive[0]!r}, which cannot be honoured: the script runs "
            "inside an allocation. Give it as a resource or in the extra setting."
        )
    return text
