"""`anybatch doctor`"""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace

import click
from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from anybatch.cli import terminal
from anybatch.cli.checks import Check, Level, check_directory, check_engine, check_scheduler
from anybatch.cli.options import (
    DEFAULT_DIR,
    Exit,
    config_option,
    dir_option,
    profile_here,
    request_argument,
    scheduler_option,
    typed_layer,
)
from anybatch.cli.terminal import heading, table, text
from anybatch.errors import ConfigError
from anybatch.model.layers import Layer
from anybatch.model.site import Queue, Site
from anybatch.model.units import parse_walltime
from anybatch.planning import Planner
from anybatch.report import words
from anybatch.schedulers.registry import open_scheduler

ENGINES = "snakemake", "toil"
STYLES = {Level.OK: "green", Level.NOTE: "yellow", Level.PROBLEM: "bold red"}


@dataclass
class Examination:
    checks: list[Check] = field(default_factory=list)
    profiles: list[str] = field(default_factory=list)
    scheduler: str | None = None
    site: Site | None = None

    @property
    def healthy(self) -> bool:
        return all(check.verdict is not Level.PROBLEM for check in self.checks)


@click.command()
@request_argument
@scheduler_option
@config_option
@dir_option
@click.option("--submit", is_flag=True, help="Also run one tiny job, to check what the nodes see.")
@click.option(
    "--wait", type=parse_walltime, default="10m", metavar="TIME", show_default=True, help="How long to give it."
)
@terminal.json_option
def doctor(
    pairs: tuple[str, ...],
    scheduler: str | None,
    config: str | None,
    dir: str | None,
    submit: bool,
    wait: int,
    as_json: bool,
) -> None:
    """Check the scheduler, the profiles and the engines.

    Shows what was discovered or assumed about the site, and gives a remedy for each problem.
    KEY=VALUE pairs are added to the test job's request.

    \b
    Examples:
      anybatch doctor
      anybatch doctor --submit queue=short

    Exits with 1 if it finds a problem.
    """
    if pairs and not submit:
        raise click.UsageError("KEY=VALUE pairs are for the test job, so they need --submit.")
    request = typed_layer(pairs) if submit else None
    with ThreadPoolExecutor() as pool:
        engines = pool.map(check_engine, ENGINES)
        found = _examine({"scheduler": scheduler, "config": config, "dir": dir}, request, wait)
        checks = list(engines)
    if all(check.text == "not installed" for check in checks):
        checks = [replace(check, verdict=Level.PROBLEM) for check in checks]
    found.checks += checks
    if as_json:
        terminal.show_json({"healthy": found.healthy, **asdict(found)})
    else:
        terminal.show(_display(found))
    sys.exit(Exit.OK if found.healthy else Exit.PROBLEM)


def _examine(flags: dict[str, str | None], request: Layer | None, wait: int) -> Examination:
    found = Examination()
    subject = "profiles"
    try:
        profile = profile_here(flags)
        found.profiles = [str(file) for file in profile.files]
        found.checks.append(Check(subject, Level.OK, ", then ".join(found.profiles) or "none, and none is needed"))
        found.checks.append(check_directory(profile.settings.dir or DEFAULT_DIR))
        subject = "scheduler"
        scheduler = open_scheduler(profile.settings, os.environ)
        found.scheduler, found.site = scheduler.name, scheduler.site
    except ConfigError as error:
        found.checks.append(Check(subject, Level.PROBLEM, "cannot be used", str(error)))
        return found
    found.checks.append(check_scheduler(scheduler))
    if request and found.healthy:
        from anybatch.cli.probe import check_job

        planner = Planner(profile, scheduler, lambda notice: click.echo(words.printable(notice), err=True))
        found.checks.append(check_job(planner, request, wait))
    elif request:
        found.checks.append(Check("test job", Level.NOTE, "not submitted, because of the problems above"))
    return found


def _display(found: Examination) -> Iterator[RenderableType]:
    yield table(["", "", ""], map(_check_row, found.checks))
    if found.site is None:
        return
    if found.site.findings:
        yield heading(f"About this {found.scheduler} site (the site setting overrides these)")
        facts = (
            [text(fact.key), text(fact.value), text(fact.source, "yellow" * (fact.source == "assumed"))]
            for fact in found.site.findings
        )
        yield Padding.indent(table(["key", "value", "source"], facts), 2)
    yield heading("Queues, with their limits for one job")
    if found.site.queues:
        titles = "name", "time", "nodes", "CPUs", "memory", "GPUs", "largest node", "notes"
        yield Padding.indent(table(titles, map(_queue_row, found.site.queues), numbers=titles[1:6]), 2)
    else:
        yield "  None are known, so requests go to the scheduler unchecked."


def _check_row(check: Check) -> list[RenderableType]:
    lines = [text(line) for line in check.text.splitlines()]
    lines += [text(line, "bold") for line in (f"To fix: {check.remedy}" if check.remedy else "").splitlines()]
    return [Text(check.verdict, STYLES[check.verdict]), check.name, Text("\n").join(lines)]


def _queue_row(queue: Queue) -> list[str]:
    node = max(queue.node_types, key=lambda node: (node.memory or 0, node.cpus or 0), default=None)
    gpus = max((node.gpus or 0 for node in queue.node_types), default=0)
    sizes = [node.cpus and words.count(node.cpus, "CPU"), node.memory and words.size(node.memory)] if node else []
    notes = [
        queue.default and "default",
        not queue.usable and "closed to you",
        queue.accounts and f"only for {' '.join(queue.accounts)}",
        gpus and f"up to {words.count(gpus, 'GPU')} a node",
    ]
    return [
        queue.name,
        words.duration(queue.max_walltime),
        words.number(queue.max_nodes),
        words.number(queue.max_cpus),
        words.size(queue.max_memory),
        words.number(queue.max_gpus),
        ", ".join(str(size) for size in sizes if size) or words.UNKNOWN,
        "; ".join(str(note) for note in notes if note),
    ]
