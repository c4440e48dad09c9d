"""What a Snakemake job runs: Snakemake's own command, less its idle second, and with exact wildcards.

Its first argument is JSON, with what the leader has to say besides.
"""

import _thread
import json
import os
import shlex
import signal
import sys
import threading
import time
import tokenize
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from importlib import import_module
from io import StringIO
from types import SimpleNamespace
from typing import Any

from anybatch.engines.patching import wrapped
from anybatch.engines.snakemake import updates
from anybatch.rundir.messages import PROOF_VARIABLE


def preload() -> None:
    _parser()
    # Python's tokenizer compiles its pattern on first use.
    list(tokenize.generate_tokens(StringIO("rule").readline))
    # Snakemake imports these only once it needs them, which is in nearly every job.
    for name in ("snakemake.storage", "smart_open", "graphlib", "yte"):
        with suppress(ImportError):
            import_module(name)


@cache
def _parser() -> Any:
    import snakemake.cli

    from anybatch.engines.snakemake import quoting

    # A job writes no report, and the reporters are slow to import.
    no_reporters = SimpleNamespace(register_cli_args=lambda parser: None)
    with (
        wrapped(snakemake.cli, "parse_target_jobs_cli_args", quoting.read_targets),
        wrapped(snakemake.cli, "ReportPluginRegistry", lambda _: no_reporters),
    ):
        return snakemake.cli.get_argument_parser()


def main() -> None:
    import snakemake.cli
    from snakemake import persistence, workflow
    from snakemake.executors import local

    from anybatch.engines.snakemake import quoting

    # As under `python -m snakemake`.
    sys.path.insert(0, os.getcwd())
    # Older versions have one kind of persistence, and no base class.
    records = getattr(persistence, "PersistenceBase", None) or persistence.Persistence
    proof, orders = os.environ.pop(PROOF_VARIABLE, None), json.loads(sys.argv.pop(1))
    if orders.get("updates"):
        updates.keep_or_restore(*orders["updates"])
    # LSF sends a tool's warning to all of a job's processes. Unlike ignoring it, a handler is not inherited.
    signal.signal(signal.SIGUSR1, lambda *_: None)
    with ExitStack() as changes:
        changes.enter_context(wrapped(workflow.Workflow, "execute", partial(_execute, proof)))
        changes.enter_context(wrapped(snakemake.cli, "parse_args", _parse_quickly))
        if orders.get("provenance"):
            changes.enter_context(wrapped(records, "finished", _record_provenance))
        changes.enter_context(wrapped(local.Executor, "format_job_exec", _through_this_module))
        changes.enter_context(wrapped(workflow.JobScheduler, "exit_gracefully", _in_a_thread))
        changes.enter_context(wrapped(local.Executor, "run_group_job", _end_with_the_first_failure))
        changes.enter_context(quoting.shell_safe())
        changes.callback(cancel_scheduler_timers)
        snakemake.cli.main()


def _execute(proof: str | None, execute: Callable[..., Any], workflow: Any, *args: Any, **kwargs: Any) -> None:
    """Snakemake exits 0 when it has given up waiting for an input, or has found nothing to do."""
    # Retries are the leader's. `--retries 0` does not overrule a rule's own.
    for rule in workflow.rules:
        rule.restart_times = 0
    execute(workflow, *args, **kwargs)
    scheduler = getattr(workflow, "scheduler", None)
    if proof and scheduler and scheduler.finished_jobs and not scheduler.remaining_jobs:
        open(proof, "w").close()


def _through_this_module(format_job_exec: Callable[[Any, Any], str], executor: Any, job: Any) -> str:
    """A group's `run:` members each get a process, which must not retry either."""
    from anybatch.engines.snakemake import quoting

    with quoting.exact_targets():
        return format_job_exec(executor, job).replace(
            " -m snakemake ", f" -P -m {__spec__.name} {shlex.quote('{}')} ", 1
        )


def _parse_quickly(parse_args: Callable[[Any], Any], argv: Any) -> Any:
    import configargparse
    import snakemake.cli

    parser = _parser()
    # Given the parser, this looks for abbreviations and subcommands, of which a job has none, in quadratic time.
    with (
        wrapped(configargparse, "already_on_command_line", lambda plain, *words, parser=None: plain(*words)),
        wrapped(snakemake.cli, "get_argument_parser", lambda _: parser),
    ):
        return parse_args(argv)


def _in_a_thread(handler: Callable[..., None], *arguments: object) -> None:
    """Snakemake's SIGTERM handler takes a lock that the interrupted thread may hold, and then hangs for good."""
    _thread.start_new_thread(handler, arguments)


def _end_with_the_first_failure(run_group_job: Callable[[Any, Any], None], executor: Any, group: Any) -> None:
    """Snakemake kills only the members that have started. A later one would wait on its pipe for ever."""
    from snakemake.shell import shell

    def keep_killing() -> None:
        while True:
            for member in group:
                shell.kill(member.jobid)
            time.sleep(0.2)

    try:
        run_group_job(executor, group)
    except Exception:
        threading.Thread(target=keep_killing, daemon=True).start()
        raise


def cancel_scheduler_timers() -> None:
    """The job rate limiter leaves a timer behind, and Python waits for it before it exits."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer) and "_schedule_reeval" in getattr(thread.function, "__qualname__", ""):
            thread.cancel()


async def _record_provenance(finished: Callable[[Any, Any], Awaitable[None]], persistence: Any, job: Any) -> None:
    """Snakemake leaves this to the leader. If that has died, nothing would show that the rule has changed since."""
    settings = persistence.dag.workflow.remote_execution_settings
    settings.immediate_submit = not any(file.is_storage for file in (*job.input, *job.output))
    try:
        await finished(persistence, job)
    finally:
        settings.immediate_submit = False


if __name__ == "__main__":
    main()
