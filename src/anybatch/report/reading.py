"""Turning a record's lines into a `Run`, whatever state the file is in."""

import json
import os
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

from anybatch.errors import AnybatchError
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.report.run import Allocation, Job, JobState, Run, RunState
from anybatch.rundir import record
from anybatch.rundir.lines import Reader

# A number beyond these is damage, and would overflow a date or exhaust memory.
LARGEST_NUMBER = 2**62
LATEST_TIME = 2**35
LARGEST_SUBMISSION = 5_000_000
_AMOUNTS = ("nodes", "processes_per_node", "cpus_per_process", "memory", "memory_is_per_cpu", "gpus_per_node")
REPORTED_FIELDS = (*_AMOUNTS, "walltime", "queue", "account", "cluster")


class RecordError(AnybatchError):
    """There is no such run, or its record cannot be used."""


def read_run(record_path: str) -> Run:
    return RunReader(record_path).read()


class RunReader:
    """Follows a record. Each `read` takes in only the new lines, and returns the same `Run`, brought up to date."""

    def __init__(self, record_path: str) -> None:
        path = os.path.dirname(os.path.abspath(record_path))
        self._run = Run(name=os.path.basename(path), path=path)
        self._lines: Reader[record.Entry] = Reader(record_path, record.Entry)
        self._unusable = 0
        self._shapes: dict[int, Shape] = {}
        self._by_id: dict[str, Allocation] = {}
        self._latest: dict[int, Job] = {}
        self._earlier: dict[int, list[Job]] = {}
        self._unsuccessful: dict[tuple[str, str], Job] = {}

    def read(self, *, final: bool = True) -> Run:
        """Pass `final=False` while the leader writes, so that lines still on their way are waited for."""
        path = self._lines.path
        try:
            if not self._run.started:
                _check_format(path)
            entries = self._lines.read(final=final)
        except OSError as error:
            raise RecordError(f"Cannot read the run record {path}: {error.strerror}.") from error
        for entry in entries:
            if not (_well_formed(entry) and self._take(entry)):
                self._unusable += 1
        self._run.damaged = self._lines.damaged + self._unusable
        if not self._run.started:
            raise RecordError(
                f"The run record {path} is empty or damaged beyond use. "
                f"Any job logs are still in {self._run.path}; 'anybatch runs' lists other runs."
            )
        return self._run

    def _take(self, entry: record.Entry) -> bool:
        """False if the line refers to something that a damaged line should have introduced."""
        run = self._run
        if isinstance(entry, record.ShapeDefined):
            values = {name: entry.values[name] for name in REPORTED_FIELDS if name in entry.values}
            shape = Shape(**values)
            usable = _well_formed(shape, REPORTED_FIELDS) and shape.cpus > 0
            if usable:
                self._shapes[entry.shape] = shape
            return usable
        if not 0 < entry.time < LATEST_TIME:
            return False
        run.started = run.started or entry.time
        run.until = max(run.until, entry.time)
        match entry:
            case record.JobQueued():
                self._queue(entry)
            case record.JobStarted() | record.JobEnded() if entry.job not in self._latest:
                return False
            case record.JobStarted():
                self._start(entry)
            case record.JobEnded():
                self._end(entry)
            case record.Submitting():
                if entry.count > LARGEST_SUBMISSION:
                    return False
                for number in range(entry.first, entry.first + entry.count):
                    allocation = self._allocation(number)
                    allocation.name, allocation.shape = entry.name, self._shapes.get(entry.shape)
                if entry.count > 0 and self._allocation(entry.first).id is None:
                    run.unanswered[entry.first] = entry.count
            case record.Submitted():
                run.unanswered.pop(entry.first, None)
                for number, id in enumerate(entry.ids, entry.first):
                    allocation = self._allocation(number)
                    allocation.id, allocation.submitted = str(id), entry.time
                    # One that the scheduler requeued comes back with its old id, and a new number.
                    first = allocation if allocation.name else self._by_id.get(allocation.id, allocation)
                    allocation.name, allocation.shape, self._by_id[allocation.id] = first.name, first.shape, first
            case record.AllocationStarted():
                allocation = self._allocation(entry.allocation)
                # Whoever clears up after a dead leader sees it start once more.
                allocation.started, allocation.host = allocation.started or entry.time, entry.host
            case record.AllocationEnded():
                self._allocation(entry.allocation).ended = entry.time
            case record.Waiting():
                run.reasons = _counts(entry.reasons)
            case record.Calls():
                run.calls = _counts(entry.counts)
            case record.RunStarted():
                run.engine, run.scheduler, run.directory = entry.engine, entry.scheduler, entry.directory
                run.host, run.pid = entry.host, entry.pid
            case record.RunEnded():
                self._finish(entry.time)
        return True

    def _finish(self, time: float) -> None:
        """Nothing outlasts a run, even where a dead leader or a damaged line left no word of its end."""
        run = self._run
        run.state, run.until, run.reasons = RunState.ENDED, time, {}
        for allocation in run.allocations.values():
            allocation.ended = allocation.ended or time
        for job in self._latest.values():
            if job.allocation is None:
                self._end(record.JobEnded(time, job.number, Cause.CANCELLED, "the run ended first"))
            elif job.ended is None:
                ended = job.allocation.ended or time
                self._end(record.JobEnded(ended, job.number, Cause.UNKNOWN, "the record does not say how it ended"))

    def _allocation(self, number: int) -> Allocation:
        return self._run.allocations.setdefault(number, Allocation(number))

    def _add(self, job: Job) -> None:
        self._latest[job.number] = job
        self._run.jobs.append(job)

    # A leader that met a full disk writes its last lines once more, so each of these ignores what it has seen.

    def _queue(self, entry: record.JobQueued) -> None:
        if entry.job in self._latest:
            return
        if earlier := self._unsuccessful.pop((entry.name, entry.label), None):
            earlier.state = JobState.RETRIED
        shape = self._shapes.get(entry.shape) or Shape()
        self._add(Job(entry.job, entry.name, entry.label, shape, entry.log, entry.time))

    def _start(self, entry: record.JobStarted) -> None:
        job = self._latest[entry.job]
        repeated = any(
            old.allocation and old.allocation.number == entry.allocation for old in self._earlier.get(entry.job, ())
        )
        if job.state is JobState.WAITING and not repeated:
            job.state, job.started, job.allocation = JobState.RUNNING, entry.time, self._allocation(entry.allocation)

    def _end(self, entry: record.JobEnded) -> None:
        job = self._latest[entry.job]
        earlier = self._earlier.get(entry.job, ())
        if job.ended is not None or any((old.ended, old.cause) == (entry.time, entry.cause) for old in earlier):
            return
        job.ended, job.cause, job.detail, job.again = entry.time, entry.cause, entry.detail, entry.again
        job.exit_code, job.cpu_seconds, job.peak_memory = entry.exit_code, entry.cpu_seconds, entry.peak_memory
        job.seconds = entry.seconds
        if job.seconds is None and job.started is not None:
            job.seconds = self._run.span(job)
        elif job.seconds is not None and job.started is not None:
            # The leader may hear of a start late, while the runner timed the job itself.
            job.started = max(min(job.started, entry.time - job.seconds), job.queued)
        if entry.again:
            job.state = JobState.RETRIED
            self._earlier.setdefault(job.number, []).append(job)
            self._add(Job(job.number, job.name, job.label, job.shape, job.log, entry.time))
        elif entry.cause == Cause.SUCCESS:
            job.state = JobState.DONE
        else:
            job.state = JobState.CANCELLED if entry.cause == Cause.CANCELLED else JobState.FAILED
            self._unsuccessful[job.name, job.label] = job


def _check_format(path: str) -> None:
    """Done apart from the rest, since a later format's first line may not fit `RunStarted`."""
    with open(path, "rb") as file:
        first = file.read(65536).lstrip().partition(b"\n")[0]
    try:
        version = int(json.loads(first)["format"])
    except (ValueError, KeyError, TypeError, OverflowError):
        return
    if version > record.FORMAT_VERSION:
        raise RecordError(
            f"The run record {path} has format {version}, and this anybatch reads formats up to "
            f"{record.FORMAT_VERSION}. Upgrade anybatch to read it."
        )


def _counts(counts: dict[str, Any]) -> dict[str, int]:
    return {key: count for key, count in counts.items() if type(count) is int and 0 < count < LARGEST_NUMBER}


def _well_formed(entry: Any, names: tuple[str, ...] | None = None) -> bool:
    """Whether each field holds its declared type, and each amount is one that can be."""
    for name, allowed in _field_types(entry.__class__, names):
        value = getattr(entry, name)
        kind = type(value)
        if kind not in allowed:
            return False
        if (kind is float or kind is int) and not 0 <= value < LARGEST_NUMBER and name != "exit_code":
            return False
    return True


@cache
def _field_types(kind: Any, names: tuple[str, ...] | None) -> list[tuple[str, set[Any]]]:
    result = []
    for field in fields(kind):
        if names is None or field.name in names:
            options = get_args(field.type) if isinstance(field.type, UnionType) else (field.type,)
            allowed = {get_origin(option) or option for option in options}
            result.append((field.name, allowed | {int} if float in allowed else allowed))
    return result
