"""Declaring a task, or any of anybatch's resource keys, on a Toil job."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from toil.common import Config
from toil.job import EncapsulatedJob, Job, JobDescription, PromisedRequirementFunctionWrappingJob

from anybatch.errors import RequestError
from anybatch.model.layers import GEOMETRY
from anybatch.model.request import Request
from anybatch.schedulers.registry import native_keys
from anybatch.tasks import Task
from anybatch.tasks.described import from_description
from anybatch.tasks.values import Text

AnyJob = TypeVar("AnyJob", bound=Job)

# A worker imports a job's module before it changes to the job's temporary directory.
_STARTED_IN = os.getcwd()


def require(job: AnyJob, task: Task | None = None, **resource_keys: Any) -> AnyJob:
    """Give a job the allocation that `task` needs, and any other resources, such as `queue="long"`. Returns the job.

    The job's body runs once, and starts the task with `task.run(args)`. Later calls add to earlier ones.
    """
    target: Job = job
    while isinstance(target, EncapsulatedJob) and target.encapsulatedJob:
        target = target.encapsulatedJob
    description = target.description
    try:
        if isinstance(target, PromisedRequirementFunctionWrappingJob):
            raise RequestError(
                "a job with promised requirements is made later, by Toil. Make it in a parent job, and mark it there"
            )
        if task is not None and not isinstance(task, Task):
            raise RequestError(f"{task!r} is not a task. Give resources as keywords, such as require(job, nodes=2)")
        of_task = task.request() if task else {}
        given = Request.from_dict(resource_keys, native_keys()).to_dict()
        if clash := given.keys() & (GEOMETRY if of_task.keys() & GEOMETRY else ()):
            raise RequestError(f"{', '.join(sorted(clash))} cannot be given beside a task that has counts of its own")
    except RequestError as error:
        raise RequestError(f"{description.jobName}: {error}.") from None
    # Plain data on the description survives pickling, and is what the batch system is given.
    earlier = own_keys(description)
    if "native" in given:
        given["native"] = {**earlier.get("native", {}), **given["native"]}
    vars(description)["anybatch"] = {**earlier, **of_task, **given}
    if task:
        vars(description)["anybatch_task"] = _anchored(task).describe()
    if own_keys(description) or task:
        description.local = False
    return job


class TaskJob(Job):
    """A job that runs one task. Its result is the function's, or the program's exit code.

    `args` and `kwargs` may hold promises. Other keywords are those of Toil's `Job`, such as `cores` and `memory`.
    """

    def __init__(
        self,
        task: Task,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        working_dir: Text | None = None,
        **job_options: Any,
    ) -> None:
        super().__init__(**job_options)
        require(self, task)
        self.task = _anchored(replace(task, working_dir=working_dir) if working_dir else task)
        self.args, self.kwargs = args, kwargs
        # The name also goes, unquoted, into the worker's command line.
        self.description.jobName = "".join(c if c.isalnum() or c in "._+-" else "_" for c in task.name).lstrip("-")
        self.description.displayName = job_options.get("displayName") or self.description.jobName

    def run(self, fileStore: Any) -> Any:
        # A profile may overrule the task's counts, but a parent's allocation may not.
        chained = len(self.description.get_chain()) > 1
        return (self.task.run if chained else self.task.launch)(self.args, self.kwargs)


def own_keys(description: JobDescription) -> dict[str, Any]:
    return dict(getattr(description, "anybatch", {}))


def keys_of(description: JobDescription, config: Config, scheduler: str | None = None) -> dict[str, Any]:
    """On the leader: a job's own resource keys. Raises `RequestError` if its task is known to be unable to start."""
    if task := getattr(description, "anybatch_task", None):
        from_description(task).check(scheduler)
    if description.jobName == "CWLJob" and description.has_body() and not hasattr(description, "anybatch"):
        from anybatch.engines.toil.cwl import mark_root

        mark_root(description, config)
    return own_keys(description)


def _anchored(task: Task) -> Task:
    """A task that was declared inside a job must not refer to that job's temporary directory."""
    temporary = any(part.startswith("toilwf-") for part in Path(task.origin).parts)
    return replace(task, origin=_STARTED_IN) if temporary else task
