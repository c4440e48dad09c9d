"""`anybatch runs`"""

import time
from typing import Any

import click

from anybatch.cli import terminal
from anybatch.cli.options import Follower, dir_option, runs_in
from anybatch.report import words
from anybatch.report.export import run_facts
from anybatch.report.figures import count_states
from anybatch.report.reading import RecordError
from anybatch.rundir.layout import RunDir


@click.command()
@dir_option
@click.option("--last", "-n", type=click.IntRange(1), default=20, show_default=True, help="How many runs to list.")
@terminal.json_option
def runs(dir: str | None, last: int, as_json: bool) -> None:
    """List runs, the latest last.

    \b
    Example:
      anybatch runs --last 5

    Exits with 3 if there are none.
    """
    found = runs_in(dir)
    listed = [_facts(folder) for folder in found[-last:]]
    if as_json:
        terminal.show_json(listed)
        return
    titles = "run", "started", "took", "engine", "state", "jobs"
    earlier = [f"{words.count(len(found) - last, 'earlier run')}; --last shows more."] if len(found) > last else []
    table = terminal.table(titles, map(_row, listed), numbers=["took"])
    # A name is there to be copied.
    table.columns[0].no_wrap = True
    terminal.show([table, *earlier])


def _facts(folder: RunDir) -> dict[str, Any]:
    try:
        run = Follower(folder).read()
    except RecordError as error:
        return {"name": folder.name, "path": folder.path, "state": "unreadable", "error": str(error)}
    return {**run_facts(run), "jobs": count_states(run.jobs)}


def _row(run: dict[str, Any]) -> list[str]:
    if "error" in run:
        return [run["name"], "", "", "", run["state"], ""]
    started = time.strftime("%b %d %H:%M", time.localtime(run["started"]))
    took, jobs = words.duration(run["seconds"]), words.tally(run["jobs"])
    return [run["name"], started, took, run["engine"], run["state"], jobs]
