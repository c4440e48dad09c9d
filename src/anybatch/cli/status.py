"""`anybatch status`"""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from anybatch.cli import terminal
from anybatch.cli.options import Exit, Follower, dir_option, find_run, run_argument
from anybatch.cli.terminal import heading, name_cell, table, text
from anybatch.report import words
from anybatch.report.export import job_row, log_path, run_facts
from anybatch.report.figures import count_allocations, count_states
from anybatch.report.run import Job, JobState, Run, RunState, by_name
from anybatch.report.summary import warnings_about

REFRESH_SECONDS = 2
MOST_RULES = 30
MOST_LISTED = 10
BAR_WIDTH = 20
BAR_PARTS = {
    "done": ("█", "green"),
    "failed": ("▓", "red"),
    "cancelled": ("▓", "yellow"),
    "running": ("▒", "cyan"),
    "waiting": ("·", "dim"),
}


@click.command()
@run_argument
@dir_option
@click.option("--watch", "-w", is_flag=True, help="Keep the display up to date until the run ends.")
@terminal.json_option
def status(run: str | None, dir: str | None, watch: bool, as_json: bool) -> None:
    """Show progress, what waits and why, and what failed.

    RUN is a run's name or directory; the default is the latest. Only run files are read, so this puts no load
    on the scheduler. Jobs appear once the engine has handed them over.

    \b
    Example:
      anybatch status --watch

    Exits with 1 if a job failed or was cancelled for good, or the leader is gone; with 3 if there is no such run.
    """
    follower = Follower(find_run(run, dir))
    if watch and sys.stdout.isatty() and not as_json:
        with Live(console=terminal.open_console(), auto_refresh=False, transient=True) as live:
            for latest in _while_running(follower):
                live.update(Group(*_display(latest)), refresh=True)
    elif watch:
        shown = None
        for latest in _while_running(follower):
            news = count_states(latest.jobs), latest.reasons
            if news != shown:
                _print(latest, as_json)
                shown = news
    latest = follower.read()
    _print(latest, as_json)
    unwell = any(job.state in (JobState.FAILED, JobState.CANCELLED) for job in latest.jobs)
    sys.exit(Exit.PROBLEM if unwell or latest.state is RunState.ABANDONED else Exit.OK)


def _while_running(follower: Follower) -> Iterator[Run]:
    while (run := follower.read()).state is RunState.RUNNING:
        yield run
        time.sleep(REFRESH_SECONDS)


def _print(run: Run, as_json: bool) -> None:
    if as_json:
        terminal.show_json(_data(run))
    else:
        terminal.show(_display(run))
    sys.stdout.flush()


def _data(run: Run) -> dict[str, Any]:
    return {
        "run": run_facts(run),
        "jobs": count_states(run.jobs),
        "rules": [{"name": name, "jobs": count_states(jobs)} for name, jobs in by_name(run.jobs).items()],
        "allocations": count_allocations(run),
        "waiting": [
            {"name": name, "jobs": len(jobs), "since": jobs[0].queued, "request": _request(jobs)}
            for name, jobs in by_name(_in_state(run, JobState.WAITING)).items()
        ],
        "waiting_reasons": run.reasons,
        "failed": [job_row(run, job) for job in _in_state(run, JobState.FAILED)],
    }


def _in_state(run: Run, state: JobState) -> list[Job]:
    return [job for job in run.jobs if job.state is state]


def _request(jobs: list[Job]) -> str:
    shapes = Counter(job.shape for job in jobs)
    others = f" (and {words.count(len(shapes) - 1, 'other request')})" if len(shapes) > 1 else ""
    return f"{shapes.most_common(1)[0][0]}{others}"


def _display(run: Run) -> Iterator[RenderableType]:
    verb = "for" if run.state is RunState.RUNNING else "after"
    yield text(
        f"Run {run.name}: {run.engine} on {run.scheduler}, {run.state} {verb} {words.duration(run.seconds)}", "bold"
    )
    if run.state is not RunState.RUNNING or run.damaged:
        yield from (text(warning, "yellow") for warning in warnings_about(run))
    if not run.jobs:
        yield "The engine has handed over no jobs."
        return
    allocations = count_allocations(run)
    yield "Allocations: {running:,} running, {pending:,} pending, {submitted:,} in all\n".format_map(allocations)
    yield from _progress(run)
    yield from _waiting(run, allocations["pending"])
    yield from _failed(run)


def _progress(run: Run) -> Iterator[RenderableType]:
    rules = [(name, count_states(jobs)) for name, jobs in by_name(run.jobs).items()]
    if hidden := max(len(rules) - MOST_RULES, 0):
        rules.sort(key=lambda rule: (-rule[1]["failed"], -rule[1]["running"], -rule[1]["waiting"]))
    total = count_states(run.jobs)
    states = [state for state, count in total.items() if count or state not in ("cancelled", "retried")]
    shown = [*rules[:MOST_RULES], ("(all)", total)]
    rows = (
        [name_cell(name), _bar(counts), *(Text(f"{counts[state]:,}") for state in states)] for name, counts in shown
    )
    yield table(["rule", "progress", *states], rows, numbers=states)
    if hidden:
        yield f"{words.count(hidden, 'more rule')}; --json lists all."


def _bar(counts: dict[str, int]) -> Text:
    total = sum(counts[state] for state in BAR_PARTS) or 1
    share = f"{100 * counts['done'] // total:3}%"
    if not sys.stdout.isatty():
        return Text(share)
    widths = {state: max(BAR_WIDTH * counts[state] // total, 1) for state in BAR_PARTS if counts[state]}
    if widths:
        widths[max(widths, key=widths.__getitem__)] += BAR_WIDTH - sum(widths.values())
    parts = ((BAR_PARTS[state][0] * width, BAR_PARTS[state][1]) for state, width in widths.items())
    return Text.assemble(*parts, f" {share}")


def _waiting(run: Run, pending: int) -> Iterator[RenderableType]:
    rules = by_name(_in_state(run, JobState.WAITING))
    if not rules:
        return
    yield heading("Waiting")
    for name, jobs in list(rules.items())[:MOST_LISTED]:
        longest = words.duration(max(run.until - jobs[0].queued, 0))
        yield text(f"  {name}: {words.count(len(jobs), 'job')}, for up to {longest}; asks for {_request(jobs)}")
    if len(rules) > MOST_LISTED:
        yield f"  and jobs of {words.count(len(rules) - MOST_LISTED, 'more rule')}"
    for reason, count in run.reasons.items():
        yield text(f"  Why: {reason} ({words.count(count, 'allocation')})", "yellow")
    if not run.reasons and run.state is RunState.RUNNING:
        if pending:
            yield f"  Why: {words.count(pending, 'allocation')} pending; the scheduler has given no reason yet"
        else:
            yield "  Why: they are next in line for a running allocation, or about to be submitted"


def _failed(run: Run) -> Iterator[RenderableType]:
    failed = _in_state(run, JobState.FAILED)
    if failed:
        yield heading("Failed")
    for job in failed[:MOST_LISTED]:
        yield Text.assemble(text(f"  {job.title}: "), text(job.why, "red"))
        if (log := log_path(run, job)) and os.path.exists(log):
            yield text(f"    log: {log}")
    if len(failed) > MOST_LISTED:
        yield f"  and {len(failed) - MOST_LISTED:,} more; 'anybatch logs --failed --list' lists all."
