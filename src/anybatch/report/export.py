"""A run's figures for programs and spreadsheets. Sizes are bytes and times are seconds."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, TextIO

from anybatch.model.cause import Cause
from anybatch.report.figures import RuleFigures
from anybatch.report.run import Job, Run
from anybatch.report.words import printable


def run_facts(run: Run) -> dict[str, Any]:
    names = "name", "path", "engine", "scheduler", "directory", "host", "state", "started", "seconds"
    return {**{name: getattr(run, name) for name in names}, "damaged_lines": run.damaged}


def log_path(run: Run, job: Job) -> str | None:
    return os.path.join(run.path, job.log) if job.log else None


def job_row(run: Run, job: Job) -> dict[str, Any]:
    return {
        "job": job.number,
        "name": job.name,
        "label": job.label,
        "state": job.state,
        "cause": job.cause,
        "detail": job.detail,
        "exit_code": job.exit_code,
        "allocation": job.allocation and job.allocation.id,
        "host": job.allocation and job.allocation.host,
        "queue": job.shape.queue,
        "queued": job.queued,
        "started": job.started,
        "ended": job.ended,
        "queue_wait": job.wait,
        "nodes": job.shape.nodes,
        "cpus_asked": job.shape.cpus,
        "cpus_used": job.cpus_used,
        "memory_asked": job.shape.memory,
        "memory_used": job.memory_used,
        "seconds_asked": job.shape.walltime,
        "seconds_used": job.seconds,
        "cpu_seconds": job.cpu_seconds,
        "gpus_asked": job.shape.nodes * job.shape.gpus_per_node,
        "log": log_path(run, job),
    }


def rule_row(rule: RuleFigures) -> dict[str, Any]:
    """Flat, and with the same columns for every rule."""
    values = asdict(rule) | {"failures": {cause: rule.failures.get(cause, 0) for cause in Cause if cause != "success"}}
    return dict(_flatten(values))


def _flatten(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from ((f"{key}_{part}".replace(" ", "_"), amount) for part, amount in value.items())
        else:
            yield key, value


def write_csv(rows: Iterable[Mapping[str, Any]], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for index, row in enumerate(rows):
        if index == 0:
            writer.writerow(row)
        writer.writerow(map(_cell, row.values()))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, str):
        text = printable(value)
        # A spreadsheet would run these as formulas.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return value
