"""What a run leaves behind: allocations that no dispatcher knows, working files and, later, old logs."""

import os
import shutil
import time
from contextlib import suppress

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.report.reading import read_run
from anybatch.report.run import Allocation, Run
from anybatch.rundir import lines, record
from anybatch.rundir.layout import RunDir
from anybatch.schedulers.base import Scheduler, State, Status, Submission, Unavailable


def open_allocations(run: Run, scheduler: Scheduler) -> list[tuple[Allocation, Status | None]]:
    """Each with its status. Ids come round again, so one that bears another name is gone. Raises `Unavailable`."""
    for first, count in list(run.unanswered.items()):
        head = run.allocations[first]
        for number, id in enumerate(scheduler.find(Submission(head.name, head.shape or Shape(), count)), first):
            run.allocations[number].id = id
        del run.unanswered[first]
    busy = {job.allocation.number for job in run.jobs if job.allocation and job.ended is None}
    found = [each for each in run.allocations.values() if each.id and (each.ended is None or each.number in busy)]
    statuses = scheduler.status({each.id or "": each.name for each in found}) if found else {}
    return [(each, statuses.get(each.id or "")) for each in found]


def cancel_recorded(folder: RunDir, scheduler: Scheduler, patience: float) -> list[str]:
    """Cancel a run's allocations and touch none of its files. Returns those that were not seen to end."""
    run, deadline, pause = read_run(folder.record), time.monotonic() + patience, 0.5
    left = [each.id or each.name for each in run.allocations.values() if each.ended is None]
    cancelled = False
    while True:
        with suppress(Unavailable):
            found = open_allocations(run, scheduler)
            left = [each.id or "" for each, now in found if not now or now.state not in (State.ENDED, State.GONE)]
            if left and not cancelled:
                scheduler.cancel(left)
                cancelled = True
        if not left or time.monotonic() + pause > deadline:
            return sorted(set(left))
        time.sleep(pause)
        pause = min(2 * pause, 15)


def remove_working_files(run: RunDir) -> None:
    # In one step, so that nobody takes half a directory for a dead leader's.
    doomed = f"{run.work}.old"
    try:
        os.rename(run.work, doomed)
    except OSError:
        shutil.rmtree(run.work, ignore_errors=True)
    shutil.rmtree(doomed, ignore_errors=True)
    with suppress(OSError), os.scandir(run.scheduler_logs) as entries:
        for entry in entries:
            if not entry.stat().st_size:
                os.unlink(entry.path)


def prune_logs(base: str, keep_seconds: float) -> None:
    for run in RunDir.all(base):
        with suppress(OSError):
            settled = not os.path.exists(run.pruned) and not os.path.exists(run.work)
            if settled and time.time() - os.path.getmtime(run.record) >= keep_seconds:
                _prune(run)
                lines.create(run.pruned)


def _prune(run: RunDir) -> None:
    logs = {}
    for entry in lines.Reader[record.Entry](run.record, record.Entry).read(final=True):
        if isinstance(entry, record.JobQueued) and entry.log:
            logs[entry.job] = os.path.normpath(os.path.join(run.path, entry.log))
        elif isinstance(entry, record.JobEnded) and entry.cause == Cause.SUCCESS:
            log = logs.get(entry.job, "")
            # Logs that the user sent elsewhere are theirs.
            if log.startswith(run.logs + os.sep):
                with suppress(FileNotFoundError):
                    os.unlink(log)
    shutil.rmtree(run.scheduler_logs, ignore_errors=True)
    for name in os.listdir(run.logs):
        with suppress(OSError):
            os.rmdir(os.path.join(run.logs, name))
