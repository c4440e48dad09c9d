"""Where each of a run's files is."""

import os
import re
import time
from contextlib import suppress

from anybatch.rundir import nfs

_CLAIMS_PER_DIRECTORY = 1000
_UNSAFE = re.compile(r"[^A-Za-z0-9_=,.+-]")


class RunDir:
    """`<dir>/runs/<name>`. The record and the logs stay; `work` lasts as long as the run."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = os.path.basename(path)
        self.tag = self.name.rpartition("-")[2]
        """What tells this run's submissions from any other's."""
        self.record = f"{path}/record.jsonl"
        self.logs = f"{path}/logs"
        self.scheduler_logs = f"{path}/scheduler"
        """What the scheduler itself prints, by submission. LSF and PBS write it late, so it outlasts `work`."""
        self.pruned = f"{path}/.pruned"
        """Exists once the logs of successful jobs have been removed."""
        self.work = work = f"{path}/work"
        self.config = f"{work}/config.json"
        self.heartbeat = f"{work}/heartbeat"
        self.mail = f"{work}/mail"
        self.claims = f"{work}/claims"
        self.unread = f"{work}/unread"
        """An entry for each runner with unread reports: the only directory that is listed during a run."""
        self.cancel_request = f"{self.unread}/cancel"

    @classmethod
    def create(cls, base: str) -> "RunDir":
        runs = os.path.join(os.path.abspath(base), "runs")
        os.makedirs(runs, exist_ok=True)
        now = time.time()
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
        run = cls(os.path.join(runs, f"{stamp}-{int(now % 1 * 1000):03}-{os.urandom(3).hex()}"))
        for directory in (run.path, run.logs, run.scheduler_logs, run.work, run.mail, run.unread, run.claims):
            os.mkdir(directory, 0o700)
        return run

    @classmethod
    def all(cls, base: str) -> list["RunDir"]:
        """This user's runs, oldest first."""
        runs = os.path.join(os.path.abspath(base), "runs")
        nfs.refresh([runs])
        if not os.path.isdir(runs):
            return []
        with os.scandir(runs) as entries:
            paths = [entry.path for entry in entries if entry.is_dir() and entry.stat().st_uid == os.getuid()]
        return [cls(path) for path in sorted(paths)]

    def orders(self, allocation: int) -> str:
        return f"{self.mail}/{allocation}.orders"

    def reports(self, allocation: int) -> str:
        return f"{self.mail}/{allocation}.reports"

    def successor(self, allocation: int) -> str:
        """A link to the number that an allocation goes by after the scheduler has requeued it."""
        return f"{self.mail}/{allocation}.next"

    def output(self, allocation: int) -> str:
        """What an allocation's script and its runner printed."""
        return f"{self.mail}/{allocation}.out"

    def claim(self, ticket: int, taker: str) -> bool:
        """A ticket goes to exactly one taker: the runner that will run the job, or the leader taking its offer back.

        Safe to repeat. Making a link is atomic on every shared file system, and the link says who made it.
        """
        path = f"{self.claims}/{ticket // _CLAIMS_PER_DIRECTORY}/{ticket}"
        try:
            os.symlink(taker, path)
        except FileExistsError:
            # NFS can report this for a link that the same call has just made.
            return os.readlink(path) == taker
        except FileNotFoundError:
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(path), 0o700)
            return self.claim(ticket, taker)
        return True


def log_name(job: int, name: str, label: str) -> str:
    """A job's log, relative to the run's directory. Users' text can neither choose the place nor make it too long."""
    return f"logs/{_plain(name) or 'job'}/{_plain(label)}{'.' if label else ''}{job}.log"


def _plain(text: str) -> str:
    plain = _UNSAFE.sub("_", text[:150])
    return "_" + plain[1:] if plain.startswith((".", "-")) else plain
