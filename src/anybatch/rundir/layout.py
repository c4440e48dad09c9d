"""Where each of a run's files is."""

import os
import re
import time
from dataclasses import dataclass

from anybatch.rundir import nfs

_CLAIMS_PER_DIRECTORY = 1000
_UNSAFE = re.compile(r"[^A-Za-z0-9_=,.+-]")


@dataclass(frozen=True)
class RunDir:
    """`<dir>/runs/<name>`. The record and the logs stay; `work` lasts as long as the run."""

    path: str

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

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def tag(self) -> str:
        """What tells this run's submissions from any other's."""
        return self.name.rpartition("-")[2]

    @property
    def record(self) -> str:
        return f"{self.path}/record.jsonl"

    @property
    def logs(self) -> str:
        return f"{self.path}/logs"

    @property
    def scheduler_logs(self) -> str:
        """What the scheduler itself prints, by submission. LSF and PBS write it late, so it outlasts `work`."""
        return f"{self.path}/scheduler"

    @property
    def work(self) -> str:
        return f"{self.path}/work"

    @property
    def config(self) -> str:
        return f"{self.work}/config.json"

    @property
    def heartbeat(self) -> str:
        return f"{self.work}/heartbeat"

    @property
    def cancel_request(self) -> str:
        """Among the flags, which the leader lists anyway."""
        return f"{self.unread}/cancel"

    @property
    def pruned(self) -> str:
        """Exists once the logs of successful jobs have been removed."""
        return f"{self.path}/.pruned"

    @property
    def mail(self) -> str:
        return f"{self.work}/mail"

    @property
    def unread(self) -> str:
        """An entry for each runner with unread reports: the only directory that is listed during a run."""
        return f"{self.work}/unread"

    @property
    def claims(self) -> str:
        return f"{self.work}/claims"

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

    def claim(self, ticket: int) -> str:
        return f"{self.claims}/{ticket // _CLAIMS_PER_DIRECTORY}/{ticket}"


def log_name(job: int, name: str, label: str) -> str:
    """A job's log, relative to the run's directory. Users' text can neither choose the place nor make it too long."""
    return f"logs/{_plain(name) or 'job'}/{_plain(label)}{'.' if label else ''}{job}.log"


def _plain(text: str) -> str:
    plain = _UNSAFE.sub("_", text[:150])
    return "_" + plain[1:] if plain.startswith((".", "-")) else plain
