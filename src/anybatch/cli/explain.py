"""`anybatch explain`"""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import click
from rich.console import RenderableType
from rich.padding import Padding

from anybatch.cli import terminal
from anybatch.cli.options import (
    DEFAULT_DIR,
    config_option,
    profile_here,
    request_argument,
    scheduler_option,
    typed_layer,
)
from anybatch.cli.terminal import heading, table, text
from anybatch.dispatch.script import batch_script
from anybatch.errors import ConfigError
from anybatch.planning import Planner
from anybatch.report import words
from anybatch.rundir.layout import RunDir
from anybatch.schedulers.base import Submission
from anybatch.schedulers.registry import open_scheduler


@click.command()
@request_argument
@scheduler_option
@config_option
@click.option("--job", default="job", metavar="NAME", help="A rule or job name, to apply what profiles say about it.")
@click.option("--count", type=click.IntRange(1), default=1, help="Show the array for this many alike allocations.")
@terminal.json_option
def explain(
    pairs: tuple[str, ...], scheduler: str | None, config: str | None, job: str, count: int, as_json: bool
) -> None:
    """Show what a request becomes, without submitting it.

    Prints the merged request, where each value came from, the queue, and the submit command with its script.
    The keys are those of a job or a profile. With --scheduler it needs no cluster.

    \b
    Example:
      anybatch explain --scheduler pbs cpus=4 mem=8GiB walltime=1h

    Exits with 1 if the request would be refused, and with 2 if a key, a value or a profile is wrong.
    """
    layer = typed_layer(pairs)
    profile = profile_here({"scheduler": scheduler, "config": config})
    try:
        opened = open_scheduler(profile.settings, os.environ)
    except ConfigError as error:
        advice = "\nFor this command, --scheduler NAME will do." if profile.settings.scheduler == "auto" else ""
        raise ConfigError(f"{error}{advice}") from error
    notices: list[str] = []
    plan = Planner(profile, opened, notices.append).plan(job, [layer])
    if count > (limit := max(opened.site.array_limit, 1)):
        notices.append(f"One submission holds at most {limit:,} allocations here, so this is the first of several.")

    run = RunDir(os.path.abspath(os.path.join(profile.settings.dir or DEFAULT_DIR, "runs", "RUN")))
    script, output = batch_script(run, opened), f"{run.scheduler_logs}/1.log"
    submission = Submission("NAME", plan.shape, min(count, limit), script, output)
    data = {
        "scheduler": opened.name,
        "version": opened.site.version,
        "profiles": [str(file) for file in profile.files],
        "request": {key: {"value": each.text, "origin": each.origin} for key, each in plan.values.items()},
        "allocation": str(plan.shape),
        "shape": asdict(plan.shape),
        "queue": plan.queue,
        "queue_reason": plan.queue_reason,
        "assumed": {fact.key: fact.value for fact in opened.site.findings if fact.source == "assumed"},
        "notices": notices,
        "command": opened.submit_command(submission),
        "script": submission.script,
    }
    if as_json:
        terminal.show_json(data)
    else:
        terminal.show(_display(data))


def _display(data: dict[str, Any]) -> Iterator[RenderableType]:
    yield text(f"Request, for {words.product(data['scheduler'], data['version'])}", "bold")
    rows = [[key, each["value"], f"from {each['origin']}"] for key, each in data["request"].items()]
    yield (
        Padding.indent(table(["", "", ""], rows), 2) if rows else "  Nothing is declared, so the site's defaults apply."
    )
    yield heading("Allocation")
    yield text(f"  {data['allocation']}")
    yield text(f"  Queue {data['queue'] or 'not named'}: {data['queue_reason']}")
    if assumed := ", ".join(f"{key}={value}" for key, value in data["assumed"].items()):
        yield text(f"  Assumed about the site: {assumed}")
    yield from (text(f"  {notice}", "yellow") for notice in data["notices"])
    yield heading("Command (each run fills in NAME and RUN)")
    yield text(f"  {shlex.join(data['command'])}")
    yield heading("Script, on its standard input")
    yield from (text(f"  {line}") for line in data["script"].splitlines())
