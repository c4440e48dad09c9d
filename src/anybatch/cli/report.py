"""`anybatch report`"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import click
from rich.console import RenderableType
from rich.text import Text

from anybatch.cli import terminal
from anybatch.cli.options import Exit, Failure, Follower, dir_option, find_run
from anybatch.cli.terminal import name_cell, table, text
from anybatch.report import export, words
from anybatch.report.figures import Figures, RuleFigures, Spread, figures_of
from anybatch.report.run import Run
from anybatch.report.suggest import DEFAULT_HEADROOM, profile_text, suggest
from anybatch.report.summary import PRUDENT_FACTOR, cost_line, jobs_line, warnings_about, worst_over_request

MOST_RULES = 50


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN]...")
@dir_option
@terminal.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--jobs", "per_job", is_flag=True, help="With --json or --csv: one entry per attempt, not per rule.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write one self-contained page.")
@click.option("--suggest", "as_profile", is_flag=True, help="Print right-sized requests as a profile.")
@click.option(
    "--headroom",
    type=click.IntRange(0, 1000),
    default=round(100 * DEFAULT_HEADROOM),
    metavar="PERCENT",
    show_default=True,
    help="What suggestions add to the highest use.",
)
def report(
    names: tuple[str, ...],
    dir: str | None,
    as_json: bool,
    as_csv: bool,
    per_job: bool,
    html: Path | None,
    as_profile: bool,
    headroom: int,
) -> None:
    """Compare what each rule asked for with what it used.

    RUN is a run's name or directory; the default is the latest. --suggest takes several, and pools their jobs.

    \b
    Examples:
      anybatch report
      anybatch report --html report.html
      anybatch report --suggest > suggested.yaml

    Exits with 3 if there is no such run, or its record is unusable.
    """
    if as_json + as_csv + bool(html) > 1 or (as_profile and (as_csv or html or per_job)):
        raise click.UsageError("Choose one of --json, --csv, --html and --suggest. Only --suggest goes with --json.")
    if per_job and not (as_json or as_csv):
        raise click.UsageError("--jobs needs --json or --csv.")
    if len(names) > 1 and not as_profile:
        raise click.UsageError("Only --suggest takes several runs.")
    runs = [Follower(find_run(name, dir)).read() for name in dict.fromkeys(names) or [None]]
    for run in runs:
        for warning in warnings_about(run):
            click.secho(warning, fg="yellow", err=True)
    if as_profile:
        _suggest(runs, headroom / 100, as_json)
    elif html:
        _write_page(runs[0], html, headroom / 100)
    elif as_json or as_csv:
        _export(runs[0], as_json, per_job)
    else:
        terminal.show(_display(runs[0], figures_of(runs[0])))


def _suggest(runs: list[Run], headroom: float, as_json: bool) -> None:
    suggestions = suggest((job for run in runs for job in run.jobs), headroom)
    if as_json:
        terminal.show_json({"headroom": headroom, "rules": [asdict(each) for each in suggestions]})
    else:
        click.echo(profile_text(suggestions, headroom, [run.name for run in runs]), nl=False)


def _write_page(run: Run, path: Path, headroom: float) -> None:
    from anybatch.report.page.render import render_page

    try:
        path.write_text(render_page(run, figures_of(run), headroom), encoding="utf-8")
    except OSError as error:
        raise Failure(f"Cannot write {path}: {error.strerror}.", Exit.USAGE) from error
    click.echo(f"Wrote {words.printable(str(path))}", err=True)


def _export(run: Run, as_json: bool, per_job: bool) -> None:
    if per_job:
        rows = [export.job_row(run, job) for job in run.jobs]
        if as_json:
            terminal.show_json({"run": export.run_facts(run), "jobs": rows})
        else:
            export.write_csv(rows, sys.stdout)
    elif as_json:
        terminal.show_json({"run": export.run_facts(run), **asdict(figures_of(run))})
    else:
        export.write_csv(map(export.rule_row, figures_of(run).rules), sys.stdout)


def _display(run: Run, figures: Figures) -> Iterator[RenderableType]:
    yield text(f"Run {run.name}: {run.engine} on {run.scheduler}", "bold")
    yield jobs_line(run, figures)
    if not run.jobs:
        return
    yield cost_line(figures)
    wait = figures.queue_wait
    yield f"Queue wait: median {words.duration(wait.median)}, longest {words.duration(wait.max)}."
    if figures.scheduler_calls:
        yield f"Scheduler calls: {words.tally(figures.scheduler_calls)}."
    titles = "rule", "jobs", "CPUs", "memory", "time", "wait", "core-h", "wasted"
    yield ""
    yield table(titles, map(_row, figures.rules[:MOST_RULES]), numbers=titles[1:])
    if len(figures.rules) > MOST_RULES:
        yield f"{words.count(len(figures.rules) - MOST_RULES, 'cheaper rule')} left out; --csv and --json list all."
    yield Text("CPUs, memory and time are highest use / highest request. Wait is the median.", "dim")
    if any(rule.parallel for rule in figures.rules):
        yield Text("The CPU and memory use of jobs with several processes is not measured.", "dim")
    if figures.failures:
        yield terminal.heading("Failed attempts")
        failing = [rule for rule in figures.rules if rule.failures]
        yield from (text(f"  {rule.name}: {words.causes(rule.failures)}") for rule in failing[:MOST_RULES])
    if worst := worst_over_request(figures):
        yield f"\nWorst over-request: {worst.text}\n'anybatch report --suggest' prints right-sized requests."


def _row(rule: RuleFigures) -> list[RenderableType]:
    return [
        name_cell(rule.name),
        f"{sum(rule.jobs.values()) - rule.jobs['retried']:,}",
        _used_of_asked(rule.cpus_used, rule.cpus_asked, words.cpus),
        _used_of_asked(rule.memory_used, rule.memory_asked, words.size),
        _used_of_asked(rule.seconds_used, rule.seconds_asked, words.duration),
        words.duration(rule.queue_wait.median),
        words.number(rule.core_hours.reserved),
        words.percent(rule.core_hours.wasted_share),
    ]


def _used_of_asked(used: Spread, asked: Spread, write: Callable[[float | None], str]) -> Text:
    too_much = used.max is not None and asked.max is not None and asked.max > max(PRUDENT_FACTOR * used.max, 1)
    return Text.assemble(f"{write(used.max)} / ", (write(asked.max), "yellow" if too_much else ""))
