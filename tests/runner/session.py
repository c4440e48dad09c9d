"""Real runners under a real dispatcher, with no engine."""

import os
import queue
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.dispatch.state import Outcome
from anybatch.engines.start import open_planner
from anybatch.model.layers import Layer
from anybatch.model.request import Request


@dataclass
class Result:
    outcome: Outcome
    message: str
    log: Path

    @property
    def text(self):
        return self.log.read_text()

    @property
    def allocation(self):
        return self.outcome.allocation.id


class Leader:
    def __init__(self, directory, environment, settings):
        self.directory, self.said, self.aborted = directory, [], []
        self.planner = open_planner(settings, environment, self._log)
        self.session = Session(
            SessionOptions("test", "test", str(directory / "runs"), self._log, self.aborted.append), self.planner
        )
        self._count = 0

    def _log(self, level, text):
        self.said.append(text)

    def start(self, command, name="job", key=None, **request):
        """Returns a function that waits for the result. Text is a bash script."""
        self._count += 1
        log, ended = self.directory / f"{self._count}.log", queue.Queue()
        command = Command(["bash", "-c", command]) if isinstance(command, str) else command
        plan = self.planner.plan(name, [Layer("the test", Request(**request))])
        spec = JobSpec(name, "", plan, command, lambda *end: ended.put(Result(*end, log)), key, log=str(log))
        self.number = self.session.submit(spec)
        return lambda timeout=200: ended.get(timeout=timeout)

    def run(self, command, **options):
        return self.start(command, **options)()


def customised(directory, code, environment=os.environ):
    """An environment in which every runner starts by running this code."""
    (directory / "sitecustomize.py").write_text(f"import sys\nif 'anybatch.runner' in sys.orig_argv:\n    {code}\n")
    return {**environment, "PYTHONPATH": str(directory)}


@contextmanager
def leading(directory, environment, **settings):
    leader = Leader(directory, environment, settings)
    try:
        yield leader
    finally:
        leader.session.close()
