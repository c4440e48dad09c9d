"""A runner's end of its two files."""

import errno
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from anybatch.rundir import lines, nfs
from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import CANNOT_WRITE, Order, Report

T = TypeVar("T")

PATIENCE_SECONDS = 120
_PASSING = {errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE, errno.ETIMEDOUT}


class CannotWrite(Exception):
    """The run directory has refused writes for so long that the allocation is to be given back."""

    exit_code = CANNOT_WRITE


def patiently(action: Callable[[], T]) -> T:
    """Wait out a full disk or a file server's trouble, or raise `CannotWrite`."""
    pause, waited = 0.1, 0.0
    while True:
        try:
            return action()
        except OSError as error:
            if error.errno not in _PASSING:
                raise
            with suppress(OSError):
                print(f"anybatch: waiting for the file system: {error}", file=sys.stderr)
            if waited >= PATIENCE_SECONDS:
                raise CannotWrite from error
            time.sleep(pause := min(2 * pause, 10))
            waited += pause


class Mailbox:
    def __init__(self, run: RunDir, allocation: int) -> None:
        self.run = run
        self.allocation = allocation
        self._flag = f"{run.unread}/{allocation}"
        self._orders = lines.Reader[Order](run.orders(allocation), Order)

    @classmethod
    def open(cls, run: RunDir, allocation: int) -> "Mailbox | None":
        """Take the allocation's files. A requeued one finds them taken, and follows the leader's link, if any."""
        try:
            patiently(lambda: lines.create(run.reports(allocation), os.O_EXCL))
        except FileExistsError:
            link = run.successor(allocation)
            nfs.reopen(run.mail)
            return cls.open(run, int(os.readlink(link))) if os.path.islink(link) else None
        patiently(lambda: lines.create(run.orders(allocation)))
        return cls(run, allocation)

    def orders(self) -> list[Order]:
        return patiently(self._orders.read)

    def try_orders(self) -> list[Order]:
        return self._orders.read()

    def report(self, report: Report) -> None:
        patiently(lambda: self.try_report(report))

    def try_report(self, report: Report, *, flag: bool = True) -> None:
        lines.append(self.run.reports(self.allocation), [report])
        if flag:
            # The leader also goes round all the files, so a flag only saves time.
            with suppress(OSError):
                # A link with a new name costs NFS one call, where a file costs four.
                os.symlink("unread", f"{self._flag}.{os.urandom(4).hex()}")

    def flag_again(self) -> None:
        """For a runner that hears nothing. The first flag may have been missed, or the disk may be full."""

        def flag() -> None:
            with suppress(FileNotFoundError):
                os.unlink(self._flag)
            lines.append(self._flag, [])

        patiently(flag)
