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
from collections import UserDict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from importlib import import_module
from io import StringIO
from itertools import dropwhile
from types import SimpleNamespace
from typing import Any

from anybatch.engines.snakemake import updates
from anybatch.engines.snakemake.internals import INTERNALS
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

    # A job writes no report, and the reporters are slow to import.
    no_reporters = SimpleNamespace(register_cli_args=lambda parser: None)
    with INTERNALS.patched(reporters=lambda _: no_reporters):
        return snakemake.cli.get_argument_parser()


def main() -> None:
    import snakemake.cli

    # As under `python -m snakemake`.
    sys.path.insert(0, os.getcwd())
    proof, orders = os.environ.pop(PROOF_VARIABLE, None), json.loads(sys.argv.pop(1))
    if orders.get("updates"):
        updates.keep_or_restore(*orders["updates"])
    # LSF sends a tool's warning to all of a job's processes. Unlike ignoring it, a handler is not inherited.
    signal.signal(signal.SIGUSR1, lambda *_: None)
    # Snakemake's own form of the targets loses commas, quotes and outer spaces in wildcards, or cannot be parsed.
    at = sys.argv.index("--target-jobs")
    sys.argv[at:] = dropwhile(lambda word: not word.startswith("--"), sys.argv[at + 1 :])
    parser = _parser()
    wrappers: dict[str, Callable[..., Any]] = {
        "execute": partial(_execute, proof, orders["targets"]),
        "parser": lambda build, *profiles, **named: build(*profiles, **named) if profiles or named else parser,
        # Given the parser, this looks for abbreviations and subcommands, of which a job has none, in quadratic time.
        "options": lambda plain, *words, parser=None: plain(*words),
        "member": _through_this_module,
        "sigterm": _in_a_thread,
        "pipes": _end_with_the_first_failure,
        **({"provenance": _record_provenance} if orders.get("provenance") else {}),
    }
    try:
        with INTERNALS.patched(**wrappers), shell_safe():
            snakemake.cli.main()
    finally:
        cancel_scheduler_timers()


def targets_of(job: Any) -> dict[str, object]:
    """The part of the first argument that says which jobs to run."""
    specs = job.get_target_spec()
    return {
        "targets": [[spec.rulename, {key: str(value) for key, value in spec.wildcards_dict.items()}] for spec in specs]
    }


def _execute(proof: str | None, targets: Any, execute: Any, workflow: Any, *args: Any, **kwargs: Any) -> None:
    """Snakemake exits 0 when it has given up waiting for an input, or has found nothing to do."""
    from snakemake_interface_executor_plugins.utils import TargetSpec

    workflow.dag_settings.target_jobs = [TargetSpec(*target) for target in targets]
    # Retries are the leader's. `--retries 0` does not overrule a rule's own.
    for rule in workflow.rules:
        rule.restart_times = 0
    execute(workflow, *args, **kwargs)
    scheduler = getattr(workflow, "scheduler", None)
    if proof and scheduler and scheduler.finished_jobs and not scheduler.remaining_jobs:
        open(proof, "w").close()


def _through_this_module(format_job_exec: Callable[[Any, Any], str], executor: Any, job: Any) -> str:
    """A group's `run:` members each get a process, which must not retry either."""
    ours = f" -P -m {__spec__.name} {shlex.quote(json.dumps(targets_of(job)))} "
    return format_job_exec(executor, job).replace(" -m snakemake ", ours, 1)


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


def shell_safe() -> AbstractContextManager[None]:
    """Snakemake quotes for a shell as Python does, so `$(...)` can come alive. Within this, `shlex` quotes."""
    return INTERNALS.patched(quoting=_words)


def _words(original: Callable[..., str], value: Any, quote: bool = True, base64_encode: bool = False) -> str:
    if base64_encode:
        return original(value, quote=quote, base64_encode=True)
    if isinstance(value, dict | UserDict):
        return shlex.join(f"{key}={item}" for key, item in value.items())
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    return " ".join(shlex.quote(str(item)) if isinstance(item, str) else original(item, quote=quote) for item in items)


if __name__ == "__main__":
    main()
