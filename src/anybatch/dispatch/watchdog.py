"""Notices that the dispatcher's thread has stopped making progress."""

import logging
import threading
from collections.abc import Callable

from anybatch.dispatch.run_io import Log
from anybatch.rundir import nfs

STALL_SECONDS = 120
_TICKS = 60


def watch(
    progress: Callable[[], int], done: threading.Event, directory: str, log: Log, stalled: Callable[[], None]
) -> None:
    """Call `stalled` once `progress` has stood still for long. A file server that is away is waited for instead.

    It counts its own ticks, so time in which the whole process is stopped does not count.
    """
    seen, ticks = progress(), 0
    probe: threading.Thread | None = None
    while not done.wait(STALL_SECONDS / _TICKS):
        if (latest := progress()) != seen:
            seen, ticks, probe = latest, 0, None
            continue
        ticks += 1
        if ticks == _TICKS // 4:
            probe = threading.Thread(target=nfs.reopen, args=(directory,), daemon=True)
            probe.start()
        elif ticks == _TICKS // 2 and probe and probe.is_alive():
            log(logging.WARNING, f"The file system of {directory} does not answer. The run goes on once it does.")
            while probe.is_alive() and not done.is_set():
                probe.join(1)
            ticks = 0
        elif ticks == _TICKS:
            stalled()
            return
