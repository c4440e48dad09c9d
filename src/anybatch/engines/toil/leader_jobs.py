"""Toil's housekeeping jobs, which CWL and WDL make in numbers: they run on the leader's machine, started warm."""

import logging
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from math import ceil

from toil.job import JobDescription

from anybatch.config import Profile
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.model.layers import Layer
from anybatch.model.request import Request
from anybatch.planning import Plan, Planner
from anybatch.schedulers.local import Local
from anybatch.settings import Settings

# Nobody waits for these cores, so an imported engine is kept for the next job.
_LINGER_SECONDS = 60
# Up to Toil's default, memory is not counted, so that such jobs share their runners.
_USUAL_MEMORY = 2 * 2**30


class LeaderJobs:
    def __init__(
        self, engine: SessionOptions, settings: Settings, environment: Mapping[str, str], most: int | None
    ) -> None:
        def log(level: int, text: str) -> None:
            engine.log(level if level > logging.INFO else logging.DEBUG, text)

        self._cpus = max(most or 0, len(os.sched_getaffinity(0)))
        self._directory = tempfile.mkdtemp(prefix="anybatch-")
        own = Settings(scheduler=Local.name, warm_start=settings.warm_start, site={"cpus": str(self._cpus)})
        self._planner = Planner(Profile(own), Local(own, environment), lambda notice: None)
        local = replace(engine, base=self._directory, log=log, most_allocations=most, linger=_LINGER_SECONDS)
        self.session = Session(local, self._planner)

    def plan(self, name: str, job: JobDescription) -> Plan:
        memory = job.memory if job.memory > _USUAL_MEMORY else None
        request = Request(cpus=min(max(1, ceil(job.cores)), self._cpus), mem=memory)
        return self._planner.plan(name, [Layer("the job's requirements", request)])

    def close(self) -> None:
        self.session.close()
        shutil.rmtree(self._directory, ignore_errors=True)
