"""What a test may assume of any cluster, real or stand-in."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from anybatch.schedulers.base import Scheduler
from anybatch.settings import Settings


class Cluster(ABC):
    """Two hosts with 4 CPUs and 16000 MiB each, a default queue `main`, and a queue `short` limited to 10 minutes."""

    scheduler: str
    """The value of the `scheduler` setting."""
    submit_program: str
    status_program: str
    enforces_memory = True
    keeps_history = True
    """Whether an ended job is sure to be reported as ended, rather than as gone."""
    poll_interval = 0.3
    patience = 120
    """The seconds that a small job may take to start."""
    shortest_time_limit = 60
    """The least walltime, in seconds, that the scheduler can be asked for."""
    seconds_to_time_out = 120
    """How long a job with that walltime can really run before it is killed."""

    def __init__(self, directory: Path) -> None:
        """`directory` exists, is empty, and is the cluster's own."""
        self.directory = directory
        self.variables: dict[str, str] = {}
        """What a process needs in its environment to reach this cluster, such as a whole PATH."""

    @abstractmethod
    def start(self) -> None:
        """Return once jobs can be submitted."""

    @abstractmethod
    def stop(self) -> None:
        """End every job and daemon, also after a `start` that failed half-way."""

    @abstractmethod
    def stop_server(self) -> None:
        """Make the commands fail as they do in an outage. Running jobs carry on."""

    @abstractmethod
    def start_server(self) -> None:
        """Return once the commands answer again."""

    @abstractmethod
    def live_jobs(self) -> list[str]:
        """The ids of all jobs that have not ended, found without the product's help."""

    def hurry(self, id: str) -> None:  # noqa: B027
        """Bring a running job's time limit forward, where the test is allowed to."""

    def reset(self) -> None:
        """Get ready for the next test."""
        if leftovers := self.live_jobs():
            self.open().cancel(leftovers)

    @property
    def environment(self) -> dict[str, str]:
        """A fresh copy of a user's environment on the login node, with this Python's programs on PATH."""
        environment = {**os.environ, **self.variables}
        environment["PATH"] = f"{environment['PATH']}{os.pathsep}{Path(sys.executable).parent}"
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        return environment

    def open(self, environment: dict[str, str] | None = None, **settings: Any) -> Scheduler:
        """The product's view of this cluster."""
        from anybatch.schedulers.registry import open_scheduler

        return open_scheduler(Settings(**{"scheduler": self.scheduler, **settings}), environment or self.environment)

    def run(self, *argv: str, stdin: str = "", check: bool = True) -> str:
        """Run a command on the login node and return its standard output."""
        done = subprocess.run(argv, input=stdin, env=self.environment, capture_output=True, text=True, timeout=120)
        if check and done.returncode:
            raise RuntimeError(f"{argv} exited with {done.returncode}: {done.stdout}{done.stderr}")
        return done.stdout

    @contextmanager
    def outage(self) -> Iterator[None]:
        self.stop_server()
        try:
            yield
        finally:
            self.start_server()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
