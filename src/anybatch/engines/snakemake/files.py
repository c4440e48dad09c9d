"""The files of a Snakemake job: what it makes, and what else has to be seen afresh on a shared file system."""

import os
from pathlib import Path
from typing import Any


def members(job: Any) -> list[Any]:
    return list(job.jobs) if job.is_group() else [job]


def outputs(job: Any) -> list[Any]:
    return [path for member in members(job) for path in member.output]


def is_update(path: Any) -> bool:
    return "update" in path.flags


def others(job: Any, persistence: Any) -> list[str]:
    """What it reads, its logs and benchmarks, and Snakemake's own notes on its outputs."""
    paths = [*job.get_wait_for_files()]
    for member in members(job):
        paths += [*member.output, *member.log, *filter(None, [member.benchmark])]
    for path in outputs(job):
        if is_update(path) and hasattr(persistence, "backup_output"):
            paths.append(persistence._get_backup_path(Path(path)))
        # The database backend has no such files.
        if hasattr(persistence, "_record_path"):
            for kind in ("metadata", "incomplete"):
                paths.append(os.path.dirname(persistence._record_path(os.path.join(persistence.path, kind), path)))
    # From the working directory, there are fewer directories on the way.
    here = os.getcwd() + os.sep
    return list(dict.fromkeys(str(path).removeprefix(here) for path in paths))


def updates(job: Any, persistence: Any, work: str) -> tuple[str, list[str], list[str]] | None:
    """Where its `update()` outputs are kept while it runs, their paths, and those of Snakemake's backups."""
    paths = sorted(Path(path) for path in outputs(job) if is_update(path))
    # Snakemake 8 makes no backups.
    backups = map(persistence._get_backup_path, paths) if hasattr(persistence, "backup_output") else ()
    store = os.path.join(work, f"{job.jobid}.{job.attempt}.kept")
    return (store, list(map(os.path.abspath, paths)), list(map(os.path.abspath, backups))) if paths else None


def updated(job: Any, dag: Any) -> list[str]:
    """Its own and its predecessors' outputs that are not removed first, but changed in place."""
    found = {str(path) for path in outputs(job) if is_update(path)}
    for member in members(job):
        for predecessor, files in dag.dependencies[member].items():
            found.update(str(path) for path in predecessor.output if is_update(path) and path in files)
    return sorted(found)
