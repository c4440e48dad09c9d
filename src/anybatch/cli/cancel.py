"""`anybatch cancel`"""

import os

import click

from anybatch.cli.options import (
    Exit,
    Failure,
    Follower,
    config_option,
    dir_option,
    find_run,
    profile_here,
    run_argument,
    runs_in,
)
from anybatch.report import words
from anybatch.report.figures import count_allocations
from anybatch.report.run import RunState
from anybatch.rundir.layout import RunDir


@click.command()
@run_argument
@dir_option
@config_option
def cancel(run: str | None, dir: str | None, config: str | None) -> None:
    """Stop a run and end its allocations, also when its leader is gone.

    RUN is a run's name or directory; the default is the one run that has not ended. Nothing else in the queue
    is touched. It waits until the scheduler has let the allocations go.

    \b
    Example:
      anybatch cancel

    Exits with 1 if any may be left, with 2 if several runs could be meant, and with 3 if there is no such run.
    """
    from anybatch.dispatch.recovery import cancel_run
    from anybatch.schedulers.base import Unavailable
    from anybatch.schedulers.registry import descriptors, open_scheduler

    folder = find_run(run, dir) if run else _unfinished(dir)
    found = Follower(folder).read()
    name = words.printable(found.name)
    if found.state is RunState.ENDED:
        click.echo(f"Run {name} has already ended.")
        return
    if not os.access(folder.work, os.W_OK):
        raise Failure(
            f"Cannot cancel run {name}: its working files, {folder.work}, are gone or not yours.", Exit.PROBLEM
        )
    # Damage may have taken the line that names the scheduler.
    scheduler = found.scheduler if found.scheduler in descriptors() else None
    profile = profile_here({"scheduler": scheduler, "config": config})
    again = f"Run 'anybatch cancel {name}' again"
    try:
        survivors = cancel_run(folder, open_scheduler(profile.settings, os.environ))
    except Unavailable as error:
        raise Failure(
            f"The scheduler gave no answer: {error}\n{again} where and when it does.", Exit.PROBLEM
        ) from error
    if survivors:
        raise Failure(f"These allocations were not seen to end: {' '.join(survivors)}. {again} later.", Exit.PROBLEM)
    held = count_allocations(found)
    click.echo(f"Cancelled run {name}, which had {words.count(held['running'] + held['pending'], 'allocation')}.")


def _unfinished(dir: str | None) -> RunDir:
    runs = runs_in(dir)
    unfinished = [run for run in runs if os.path.isdir(run.work)]
    if len(unfinished) > 1:
        names = ", ".join(run.name for run in unfinished)
        raise Failure(f"Several runs have not ended. Name one of: {names}.", Exit.USAGE)
    return (unfinished or runs)[-1]
