"""Keeps Toil from chaining a job into an allocation that does not give what the job declared.

A Toil worker runs a lone successor itself, unseen by the batch system, after comparing only memory, cores, disk and
preemptibility. `ChainGuard` adds the rest. A job that it turns down goes back to the leader and is submitted as usual.
"""

import json
import os
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Self

from anybatch.engines.toil.internals import INTERNALS

if TYPE_CHECKING:
    from toil.common import Config
    from toil.job import JobDescription

    from anybatch.config import Profile

# Jobs that share a default time limit may chain only while nearly all of it is left.
SHARE_OF_DEFAULT_TIME = 0.1


@dataclass
class ChainGuard:
    """A context for `getWorkerContexts`. Toil puts it on the worker's command line, so it holds names only."""

    sections: Mapping[str, bool]
    """The job names and patterns in the profile, and whether each sets a walltime."""
    cwl: bool = False

    @classmethod
    def of(cls, profile: "Profile") -> Self:
        sections: dict[str, bool] = {}
        for file in profile.jobs:
            for name, layer in file.sections.items():
                sections[name] = sections.get(name, False) or _may_set_time(layer.request.to_dict())
        return cls(sections, cwl="toil.cwl.cwltoil" in sys.modules)

    def __enter__(self) -> None:
        granted = json.loads(os.environ.get("ANYBATCH_SHAPE", "{}"))
        started = time.monotonic()

        def next_chainable(original: Any, predecessor: "JobDescription", job_store: Any, config: "Config") -> Any:
            successor = original(predecessor, job_store, config)
            if successor is None or self.allows(predecessor, successor, config, granted, time.monotonic() - started):
                return successor
            return None

        self._stack = ExitStack()
        self._stack.enter_context(INTERNALS.patched(chaining=next_chainable))
        if self.cwl:
            from anybatch.engines.toil.cwl import support_cwl

            support_cwl(self._stack, granted)

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def allows(
        self, before: "JobDescription", job: "JobDescription", config: "Config", granted: Mapping[str, Any], used: float
    ) -> bool:
        """Whether `job` may follow `before`, `used` seconds into an allocation with the shape `granted`."""
        if job.local and not config.run_local_jobs_on_workers:
            # Housekeeping that would otherwise run on the leader, with no allocation at all.
            return True
        if hasattr(job, "anybatch_task") or job.accelerators != before.accelerators:
            return False
        keys, sections = getattr(job, "anybatch", {}), self._sections_of(job)
        if (keys, sections) != (getattr(before, "anybatch", {}), self._sections_of(before)):
            return False
        if _may_set_time(keys) or any(sections.values()):
            return False
        if job.cores != before.cores and (keys or getattr(config, "memory_is_product", False)):
            # Ranks, or the memory that is asked for, then depend on the cores.
            return False
        return _has_time(before, job, granted.get("walltime"), used)

    def _sections_of(self, job: "JobDescription") -> dict[str, bool]:
        if not self.sections:
            return {}
        from anybatch.engines.toil.resources import name_of

        name = name_of(job)
        return {key: timed for key, timed in self.sections.items() if key == name or fnmatchcase(name, key)}


def _may_set_time(keys: Mapping[str, object]) -> bool:
    return not keys.keys().isdisjoint(("walltime", "extra", "native"))


def _has_time(before: "JobDescription", job: "JobDescription", limit: int | None, used: float) -> bool:
    if declared := _declared_time(job):
        return limit is not None and used + declared <= limit
    return not _declared_time(before) and (limit is None or used <= limit * SHARE_OF_DEFAULT_TIME)


def _declared_time(job: "JobDescription") -> int:
    return int(job.requirements.get("walltime") or 0)
