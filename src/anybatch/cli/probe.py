"""The one tiny job of `anybatch doctor --submit`. It takes the same path as a workflow's jobs."""

import logging
import os
import queue
import shutil
import sys
import time
from importlib.util import find_spec

import click

from anybatch.cli.checks import Check, Level
from anybatch.cli.options import DEFAULT_DIR
from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.dispatch.state import Outcome
from anybatch.errors import AnybatchError
from anybatch.model.cause import Cause
from anybatch.model.layers import Layer
from anybatch.model.request import Request
from anybatch.planning import Planner
from anybatch.report import words

NAME = "test job"
SMALL = Layer("the test job", Request(cpus=1, mem="256MiB", walltime="5m"))
# That it starts at all shows that the node sees the run directory and this Python.
PROGRAM = """
import importlib.util, os, sys
directory, *packages = sys.argv[1:]
missing = [name for name in packages if not importlib.util.find_spec(name)]
missing += [] if os.path.isdir(directory) else [directory]
sys.exit(f"This node cannot see {' or '.join(missing)}" if missing else 0)
"""
REMEDIES = {
    Cause.REJECTED: "Add what the site insists on, such as account=NAME or queue=NAME, and then put it in a profile.",
    Cause.EXIT_CODE: "Keep the workflow and its Python environment on a shared file system. Check the setup setting.",
}


def check_job(planner: Planner, typed: Layer, patience: float) -> Check:
    endings: queue.Queue[tuple[Outcome | None, str]] = queue.Queue()
    packages = [name for name in ("anybatch", "snakemake", "toil") if find_spec(name)]
    command = Command([sys.executable, "-P", "-c", PROGRAM, os.getcwd(), *packages])
    try:
        plan = planner.plan("doctor", [typed, SMALL])
        session = Session(
            SessionOptions("doctor", "", DEFAULT_DIR, _log, lambda error: endings.put((None, str(error)))), planner
        )
    except AnybatchError as error:
        return Check(NAME, Level.PROBLEM, "it could not be submitted", str(error))

    click.echo(words.printable(f"Submitting one job ({plan.shape}) and waiting for it."), err=True)
    began = time.monotonic()
    try:
        session.submit(JobSpec("doctor", "", plan, command, lambda outcome, message: endings.put((outcome, message))))
        outcome, message = endings.get(timeout=patience)
        took = words.duration(time.monotonic() - began)
    except queue.Empty:
        why = ", ".join(session.waiting_reasons()) or "the scheduler gave no reason"
        remedy = "Allow more time with --wait, or try another queue with queue=NAME."
        return Check(NAME, Level.PROBLEM, f"cancelled after waiting {words.duration(patience)}: {why}", remedy)
    finally:
        session.close()

    if not (outcome and outcome.succeeded and outcome.allocation):
        usual = f"Put that right and try again. The job's files are in {session.run.path}."
        return Check(NAME, Level.PROBLEM, message, REMEDIES.get(outcome.cause, usual) if outcome else usual)
    # If it were kept, other commands would take it for the user's latest run.
    if not os.path.exists(session.run.work):
        shutil.rmtree(session.run.path, ignore_errors=True)
    seen = f"the run directory, the working directory, and this Python with {', '.join(packages)}"
    return Check(
        NAME, Level.OK, f"job {outcome.allocation.id} was done in {took}; {outcome.allocation.host} sees {seen}"
    )


def _log(level: int, message: str) -> None:
    if level >= logging.WARNING:
        click.echo(words.printable(message), err=True)
