"""What a Toil job is told of its cores, memory and disk, where a profile or a retry has changed them."""

import json
import os
from math import ceil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toil.job import JobDescription

    from anybatch.model.shape import Shape

VARIABLE = "ANYBATCH_TOLD"


def variables(job: "JobDescription", shape: "Shape") -> dict[str, str]:
    """On the leader."""
    declared = {"cores": max(1, ceil(job.cores)), "memory": job.memory, "disk": job.disk}
    has = {"cores": shape.cpus_per_process, "memory": shape.memory, "disk": shape.scratch and shape.scratch.size}
    changed = {name: amount for name, amount in has.items() if amount and amount != declared[name]}
    # Toil sets this one from the declared cores, unless the user has.
    threads = "cores" in changed and not os.environ.get("OMP_NUM_THREADS")
    return {VARIABLE: json.dumps(changed)} | ({"OMP_NUM_THREADS": str(changed["cores"])} if threads else {})


def changes() -> dict[str, int]:
    """In the worker."""
    return dict(json.loads(os.environ.get(VARIABLE, "{}")))


def run_as_told(run: Any, job: Any, *args: Any, **kwargs: Any) -> Any:
    """Only while its body runs. In the job store, a retry would take the new figures for the job's own."""
    overrides = job.description._requirementOverrides
    before, told = dict(overrides), {} if job.description.local else changes()
    overrides.update(told)
    try:
        return run(job, *args, **kwargs)
    finally:
        for name in told:
            overrides.pop(name, None)
        overrides.update({name: before[name] for name in told if name in before})
