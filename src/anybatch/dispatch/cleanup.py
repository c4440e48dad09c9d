"""Removing a finished run's working files and, later, the logs of its successful jobs."""

import os
import shutil
import time
from contextlib import suppress

from anybatch.model.cause import Cause
from anybatch.rundir import lines, record
from anybatch.rundir.layout import RunDir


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
