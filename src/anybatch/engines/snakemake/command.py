"""What a Snakemake job runs, and the files that it touches."""

import json
import os
import re
import shlex
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.settings import SharedFSUsage

from anybatch.dispatch.jobs import Command
from anybatch.engines.snakemake import files, told, worker
from anybatch.engines.snakemake.groups import need_together
from anybatch.errors import ConfigError
from anybatch.planning import Plan

_DIRECTIVE = re.compile(r"^#[A-Z$]+[ \t]+-.*", re.MULTILINE)
_MOST_FILES_AS_ARGUMENTS = 200


class Commands:
    def __init__(self, executor: Any) -> None:
        self._executor = executor
        self._workflow = workflow = executor.workflow
        remote = workflow.remote_execution_settings
        self._jobscript = remote.jobscript and _read_jobscript(remote.jobscript)
        self._precommand = str(remote.precommand or "")
        self._environment = dict(os.environ)

    @property
    def options(self) -> list[object]:
        """What the command line says that can change a job's result."""
        from snakemake.shell import shell

        deployment = self._workflow.deployment_settings
        methods = sorted(map(str, deployment.deployment_method))
        prefixes = [getattr(shell, name, None) for name in ("_process_prefix", "_process_suffix")]
        return [self._jobscript, self._precommand, methods, deployment.apptainer_args, shell.get_executable(), prefixes]

    def of(self, job: Any, plan: Plan, work: str) -> Command:
        """`work` is the run's directory for working files."""
        persistence, stem = self._workflow.persistence, os.path.join(work, f"{job.jobid}.{job.attempt}")
        updates = files.updates(job, persistence, work)
        # With the database backend, a job has no way to the leader's records.
        orders = {**worker.targets_of(job), "updates": updates, "provenance": hasattr(persistence, "_record_path")}
        command = Command([json.dumps(orders), *self._arguments(job, plan, stem)], worker.__name__)
        if not self._workflow.execution_settings.keep_incomplete:
            command.outputs = [str(path) for path in files.outputs(job) if not files.is_update(path)]
        command.logs = [str(path) for member in files.members(job) for path in member.log]
        command.paths = files.others(job, persistence) + ([updates[0]] if updates else [])
        command.updated = files.updated(job, self._executor.dag)
        command.proves = command.starts_tools = True
        # `onstart:` runs after the executor is made.
        before, now = self._environment, dict(os.environ)
        command.environment = {name: now.get(name) for name in before | now if now.get(name) != before.get(name)}
        if self._jobscript or self._precommand:
            line = shlex.join([sys.executable, "-P", "-m", worker.__name__, *command.argv])
            path = Path(f"{stem}.sh")
            path.write_bytes(os.fsencode(self._script(job, " && ".join(filter(None, (self._precommand, line))))))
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

    def _arguments(self, job: Any, plan: Plan, stem: str) -> list[str]:
        settings, threads = self._workflow.resource_settings, told.threads(job, plan)
        cores = threads if job.is_group() or settings.cores in (None, sys.maxsize) else max(settings.cores, threads)
        with worker.shell_safe():
            argv = shlex.split(self._executor.get_job_args(job, cores=cores))
        argv += self._general_arguments
        # The job works its resources and threads out anew. These hold it to what it has, and keep a group's members
        # that run side by side within its allocation.
        rules = told.by_rule(job, plan.shape, lambda: need_together(job).memory)
        amounts = {f"{rule}:{name}": amount for rule, named in rules.items() for name, amount in named.items()}
        argv = told.overrule(argv, "--set-resources", amounts)
        if job.threads and not job.is_group():
            argv = told.overrule(argv, "--set-threads", {job.name: threads})
        if not job.is_group():
            # To choose among one job, the usual scheduler starts a solver.
            argv += ["--scheduler", "greedy"]
        if (job.is_group() or settings.resources) and (limits := self._limits(job, plan)):
            argv += ["--resources", *limits]
        if SharedFSUsage.INPUT_OUTPUT in self._workflow.storage_settings.shared_fs_usage:
            inputs = [f"./{path}" if path.startswith("-") else path for path in map(str, job.get_wait_for_files())]
            if len(inputs) > _MOST_FILES_AS_ARGUMENTS:
                Path(f"{stem}.inputs").write_bytes(os.fsencode("\n".join(inputs)))
                argv += ["--wait-for-files-file", f"{stem}.inputs"]
            elif inputs:
                argv += ["--wait-for-files", *inputs]
        return argv

    def _limits(self, job: Any, plan: Plan) -> list[str]:
        """Snakemake's own list of these always leaves out memory and disk."""
        excluded = set(self._workflow.resource_scopes.excluded) - {"mem_mb", "disk_mb"}
        amounts = {name: amount for name, amount in job.resources.items() if type(amount) is int and amount > 0}
        has = told.amounts(job, plan.shape)
        # A group's figure for each CPU is an average, and no limit on a member's.
        amounts |= {name: has[name] for name in has if name in ("mem_mb", "disk_mb") or not job.is_group()}
        return [
            f"{name}={amount}"
            for name, amount in amounts.items()
            if not (name in excluded or name.startswith("_") or name.endswith("_mib"))
        ]

    @cached_property
    def _general_arguments(self) -> list[str]:
        workflow, executor = self._workflow, self._executor
        with worker.shell_safe():
            words = shlex.split(
                workflow.spawned_job_args_factory.general_args(executor_common_settings=executor.common_settings)
            )
        if getattr(workflow.config_settings, "replace_workflow_config", False):
            words.append("--replace-workflow-config")
        if workflow.overwrite_workdir:
            # It also overrules a `workdir:` directive, as on the leader. Of two, the later counts.
            words += ["--directory", os.getcwd()]
        return ["--snakefile", str(executor.snakefile), *words, "--mode", executor.get_exec_mode().item_to_choice()]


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
