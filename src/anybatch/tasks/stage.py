"""What a task has to work with when it starts: its job's counts, or outside anybatch its own, and its directories."""

import json
import os
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from anybatch.errors import RequestError
from anybatch.model.layers import Layer, merge
from anybatch.model.request import Request
from anybatch.model.resolve import resolve
from anybatch.model.shape import Shape
from anybatch.schedulers.launch.base import Layout

LAG_SECONDS = 60


@dataclass(frozen=True)
class Stage:
    layout: Layout
    directory: Path
    """Where the user's command runs."""
    files: Path
    """A private directory that every rank can see. It is removed afterwards."""
    environment: Mapping[str, str]
    exported: tuple[str, ...]
    """The variables in it that the task set, and that must get past launchers and into containers."""

    @property
    def failure_file(self) -> Path:
        return self.files / "first-failure"

    def first_failure(self) -> int:
        """The exit status that `rank.sh` left for the first rank to fail, or 0."""
        # NFS remembers that a name was missing, but checks a directory afresh when it is opened.
        if self.failure_file.name not in os.listdir(self.files):
            return 0
        return int(self.failure_file.read_text().strip() or 0)

    def ranks_done(self) -> int:
        """How many ranks `rank.sh` saw succeed. While some are missing, a listing that lags is waited for."""
        deadline = time.monotonic() + (LAG_SECONDS if self.layout.remote else 0)
        while True:
            done = sum(name.startswith("done.") for name in os.listdir(self.files))
            if done >= self.layout.shape.processes or time.monotonic() >= deadline:
                return done
            time.sleep(0.5)

    def require_program(self, program: str, what: str) -> None:
        if not shutil.which(program, path=self.environment.get("PATH", os.defpath)):
            where = "is not an executable file" if os.sep in program else "is not on PATH"
            raise RequestError(
                f"The {what} {program} {where} on {os.uname().nodename}. "
                "Give its path, or load its module in the 'setup' setting."
            )


LAUNCH_FIELDS = ("nodes", "processes_per_node", "cpus_per_process", "free_placement", "gpus_per_node")


def job_shape(environment: Mapping[str, str]) -> Shape | None:
    if "ANYBATCH_SHAPE" not in environment:
        return None
    shape = json.loads(environment["ANYBATCH_SHAPE"])
    return Shape(**{name: shape[name] for name in LAUNCH_FIELDS if name in shape})


def declared_shape(request: Mapping[str, int], environment: Mapping[str, str]) -> Shape:
    """Both engines' local executors tell a job its CPUs, and Toil's also its GPUs, through the usual variables."""
    threads = environment.get("OMP_NUM_THREADS", "")
    engine = Request(
        cpus_per_process=(int(threads) or None) if threads.isdecimal() else None,
        gpus_per_node=len(list(filter(None, environment.get("CUDA_VISIBLE_DEVICES", "").split(",")))),
    )
    return resolve(merge([Layer("the task", Request.from_dict(request)), Layer("the engine", engine)]), {})[0]
