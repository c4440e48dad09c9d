"""`anybatch logs`"""

import codecs
import os
import sys
import time
from collections.abc import Sequence
from fnmatch import fnmatchcase

import click

from anybatch.cli import terminal
from anybatch.cli.options import Exit, Failure, Follower, dir_option, find_run
from anybatch.report import words
from anybatch.report.export import job_row, log_path
from anybatch.report.run import Job, JobState, Run, RunState, by_name

FOLLOW_SECONDS = 0.5
MOST_CHOICES = 10
CHUNK = 2**20


@click.command()
@click.argument("rule", required=False)
@click.argument("wildcards", nargs=-1, metavar="[KEY=VALUE]...")
@click.option("--run", help="A run's name or directory. Default: the latest.")
@dir_option
@click.option("--job", "number", type=int, help="The job with this number, as --list shows it.")
@click.option("--failed", is_flag=True, help="Only attempts that failed.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the job ends.")
@click.option("--list", "-l", "as_list", is_flag=True, help="List the matching attempts and their logs' paths.")
@terminal.json_option
def logs(
    rule: str | None,
    wildcards: tuple[str, ...],
    run: str | None,
    dir: str | None,
    number: int | None,
    failed: bool,
    follow: bool,
    as_list: bool,
    as_json: bool,
) -> None:
    """Print or follow a job's log.

    RULE is a Snakemake rule or a Toil job name. Add wildcards, or Toil's instance, until one job is left.
    All may hold * and ?. Of a job that was retried, the latest attempt is shown.

    \b
    Example:
      anybatch logs align sample=A --follow

    Exits with 2 if several jobs match, and with 3 if none does or its log is gone.
    """
    follower = Follower(find_run(run, dir))
    found = follower.read()
    jobs = _matching(found, rule, wildcards)
    jobs = [job for job in jobs if number in (None, job.number) and (job.failed or not failed)]
    if not jobs:
        names = list(by_name(found.jobs))
        known = ", ".join(names[:MOST_CHOICES]) + (", ..." if len(names) > MOST_CHOICES else "")
        hint = f"Its rules are: {known}. --list shows their jobs." if names else "It has no jobs."
        raise Failure(f"No {'failed ' if failed else ''}job of run {found.name} matches. {hint}", Exit.NOT_FOUND)
    if as_json:
        terminal.show_json([job_row(found, job) for job in jobs])
    elif as_list:
        for job in jobs:
            cells = str(job.number), job.name, job.label, job.state, log_path(found, job) or ""
            click.echo("\t".join(map(words.printable, cells)))
    else:
        _print_log(follower, found, _only_one(jobs), follow)


def _matching(run: Run, rule: str | None, wildcards: Sequence[str]) -> list[Job]:
    """A name that is there as typed is no pattern, whatever characters it holds."""
    jobs = run.jobs
    if rule is not None:
        jobs = [job for job in jobs if job.name == rule] or [job for job in jobs if fnmatchcase(job.name, rule)]
    for wanted in wildcards:
        jobs = [job for job in jobs if f",{wanted}," in f",{job.label},"] or [
            job for job in jobs if any(fnmatchcase(part, wanted) for part in job.label.split(","))
        ]
    return jobs


def _only_one(jobs: list[Job]) -> Job:
    latest = list({(job.name, job.label): job for job in jobs}.values())
    if len(latest) > 1:
        choices = [f"  --job {job.number}  {words.printable(job.title)}, {job.state}" for job in latest[:MOST_CHOICES]]
        if len(latest) > MOST_CHOICES:
            choices.append("  ...")
        advice = f"{len(latest):,} jobs match. Add wildcards or a number to choose one, or --list to see all:"
        raise Failure("\n".join([advice, *choices]), Exit.USAGE)
    return latest[0]


def _print_log(follower: Follower, run: Run, job: Job, follow: bool) -> None:
    path = log_path(run, job)
    if path is None:
        raise Failure(f"{job.title} has no log.", Exit.NOT_FOUND)
    copier = _Copier(path)
    try:
        if follow and job.state is JobState.WAITING:
            click.echo(words.printable(f"Waiting for {job.title} to start."), err=True)
        while follow and job.ended is None and run.state is RunState.RUNNING:
            if os.path.exists(path):
                copier.copy()
            time.sleep(FOLLOW_SECONDS)
            follower.read()
        copier.copy()
    except FileNotFoundError as error:
        if job.started is not None:
            why = f"{path} is gone. Logs of successful jobs are removed after the keep_logs setting's time"
        else:
            why = f"it never started ({job.why})" if job.cause else "it has not started. --follow waits for it"
        raise Failure(f"{job.title} has no log: {why}.", Exit.NOT_FOUND) from error
    except (PermissionError, IsADirectoryError) as error:
        raise Failure(f"Cannot read {path}: {error.strerror}.", Exit.NOT_FOUND) from error


class _Copier:
    """Copies what is new in a log: byte for byte to a pipe, and with control codes spelled out to a terminal."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._offset = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def copy(self) -> None:
        # Opened afresh each time, or NFS would not show what was added.
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            while data := file.read(CHUNK):
                self._offset += len(data)
                click.echo(self._for_terminal(data) if sys.stdout.isatty() else data, nl=False)

    def _for_terminal(self, data: bytes) -> str:
        plain = click.unstyle(self._decoder.decode(data))
        return "".join(letter if letter in "\n\r\t" else words.printable(letter) for letter in plain)
