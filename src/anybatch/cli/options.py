"""What the commands share: options, exit codes, and the way from what the user typed to a request or a run."""

import os
import time
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

import click

from anybatch.errors import RequestError
from anybatch.model.layers import Layer
from anybatch.report.reading import RunReader
from anybatch.report.run import Run, RunState
from anybatch.report.words import printable
from anybatch.rundir.heartbeat import leader_is_alive
from anybatch.rundir.layout import RunDir
from anybatch.schedulers.registry import read_request


class Exit(IntEnum):
    OK = 0
    PROBLEM = 1
    USAGE = 2
    NOT_FOUND = 3
    INTERRUPTED = 130


class Failure(click.ClickException):
    def __init__(self, message: str, code: Exit) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))
        self.exit_code = code  # type: ignore[misc]  # click reads it from the instance


request_argument = click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")


def typed_layer(pairs: Sequence[str]) -> Layer:
    values: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.UsageError(f"{pair!r} is not KEY=VALUE, as in cpus=4 mem=8GiB walltime=1h.")
        if key in values:
            raise click.UsageError(f"{key!r} is given twice.")
        values[key] = value
    try:
        return Layer("the command line", read_request(values))
    except RequestError as error:
        raise click.UsageError(str(error)) from error


if TYPE_CHECKING:
    from anybatch.config import Profile

DEFAULT_DIR = ".anybatch"

run_argument = click.argument("run", required=False)
dir_option = click.option(
    "--dir", metavar="DIR", help=f"Where runs are kept. Default: the dir setting, or {DEFAULT_DIR}."
)
config_option = click.option(
    "--config", metavar="FILE", help="Profiles to read in place of the usual anybatch.yaml files."
)
scheduler_option = click.option(
    "--scheduler", metavar="NAME", help="The scheduler. Default: the setting, or the one on PATH."
)


def profile_here(flags: Mapping[str, object]) -> "Profile":
    from anybatch.config import load_profile

    return load_profile(flags, os.environ, Path.cwd())


def runs_in(dir: str | None) -> list[RunDir]:
    """Oldest first, and never none."""
    base = dir or profile_here({}).settings.dir or DEFAULT_DIR
    try:
        runs = RunDir.all(base) or RunDir.all(os.path.join(base, DEFAULT_DIR))
    except OSError as error:
        raise Failure(f"Cannot list the runs in {base}: {error.strerror}.", Exit.NOT_FOUND) from error
    if not runs:
        raise Failure(
            f"You have no runs in {os.path.abspath(base)}. Change to the workflow's directory, or name it with --dir. "
            "Toil keeps its runs in the directory that holds its file job store.",
            Exit.NOT_FOUND,
        )
    return runs


def find_run(name: str | None, dir: str | None) -> RunDir:
    """By its directory, its record, or any part of its name that no other run has."""
    if name is None:
        return runs_in(dir)[-1]
    path = os.path.abspath(name)
    for run in RunDir(path), RunDir(os.path.dirname(path)):
        if os.path.isfile(run.record) and path in (run.path, run.record):
            return run
    runs = runs_in(dir)
    matches = [run for run in runs if run.name == name] or [run for run in runs if name in run.name]
    if len(matches) == 1:
        return matches[0]
    latest = ", ".join(run.name for run in reversed((matches or runs)[-3:]))
    if matches:
        raise Failure(f"{len(matches)} runs match {name!r}. The latest are: {latest}.", Exit.USAGE)
    raise Failure(f"There is no run {name!r}. The latest are: {latest}. 'anybatch runs' lists all.", Exit.NOT_FOUND)


class Follower:
    """A run's record, together with what its leader's heartbeat says."""

    def __init__(self, folder: RunDir) -> None:
        self._folder = folder
        self._reader = RunReader(folder.record)

    def read(self) -> Run:
        # In this order, a leader that finishes in between is not taken for dead.
        alive = leader_is_alive(self._folder)
        run = self._reader.read(final=not alive)
        if run.state is not RunState.ENDED:
            run.state = RunState.RUNNING if alive else RunState.ABANDONED
            if alive:
                run.until = max(run.until, time.time())
        return run
