"""What Toil does not tell a batch system about a CWL step: its MPIRequirement's size, and a scattered step's name.

Toil has no hook for this, so a few of its functions are wrapped in anybatch's workers.
"""

import copy
import os
import site
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from math import ceil
from tempfile import TemporaryDirectory
from typing import Any

from cwltool.errors import WorkflowException
from cwltool.mpi import MpiConfig, MPIRequirementName
from cwltool.process import fill_in_defaults, shortname
from toil.common import Config, Toil
from toil.cwl import cwltoil
from toil.job import Job, JobDescription

from anybatch.engines.toil import told
from anybatch.engines.toil.internals import INTERNALS
from anybatch.errors import RequestError

# cwltool starts a tool with an almost empty environment.
MPI_VARIABLES = "ANYBATCH_|OMPI_|PRTE_|PMIX?_|I_MPI_|MPICH_|HYDRA_|UCX_|FI_"
OTHER_VARIABLES = ["LD_LIBRARY_PATH", "PYTHONPATH", "CUDA_VISIBLE_DEVICES"]
_RUNTIME_KEYS = {"ram": "ram", "tmpdirSize": "tmpdir", "outdirSize": "outdir", "cudaDeviceCount": "cudaDeviceCount"}


def support_cwl(stack: ExitStack, shape: Mapping[str, Any]) -> None:
    """For as long as `stack` is open, in a worker whose job has this shape."""
    if shape.get("nodes", 1) > 1 or shape.get("free_placement"):
        stack.enter_context(INTERNALS.patched(cwl_worker=_work_where_all_hosts_see))
    wrappers = INTERNALS.patched(cwl_make=_make_job, cwl_init=_init_job, cwl_run=_run_job, cwl_scatter=_init_scatter)
    stack.enter_context(wrappers)


def mark_root(description: JobDescription, config: Config) -> None:
    """A lone tool's job is made on the leader, before any batch system exists."""
    job: Any = Job.loadJob(Toil.resumeJobStore(config.jobStore), description)
    inputs = copy.deepcopy(job.cwljob)
    if _is_expression(job.cwltool):
        fill_in_defaults(job.step_inputs, inputs, job.runtime_context.make_fs_access(""))
    try:
        vars(description)["anybatch"] = _keys(job, inputs)
    except WorkflowException as error:
        raise RequestError(f"the processes of its MPIRequirement cannot be worked out: {error}") from None


def _work_where_all_hosts_see(original: Any, job_store: Any, config: Config, *args: Any, **kwargs: Any) -> Any:
    """A tool's inputs and its output directory are in Toil's work directory, which by default is the node's own."""
    if config.workDir:
        return original(job_store, config, *args, **kwargs)
    with TemporaryDirectory(prefix=".anybatch-mpi-", dir=os.getcwd(), ignore_cleanup_errors=True) as shared:
        # The node's other jobs must not find this job's files in their common cache.
        before = dict(os.environ)
        os.environ.update(TOIL_WORKDIR_OVERRIDE=shared, TOIL_COORDINATION_DIR_OVERRIDE=os.environ["TMPDIR"])
        try:
            return original(job_store, config, *args, **kwargs)
        finally:
            os.environ.clear()
            os.environ.update(before)


def _make_job(original: Any, tool: Any, jobobj: Any, runtime_context: Any, parent_name: Any, conditional: Any) -> Any:
    if tool.tool["class"] == "CommandLineTool" and _is_expression(tool):
        # Toil's own way to put a job off until the inputs that its size depends on are there.
        wrapper = cwltoil.CWLJobWrapper(tool, jobobj, runtime_context, parent_name, conditional)
        return wrapper, wrapper
    return original(tool, jobobj, runtime_context, parent_name, conditional)


def _init_job(original: Any, job: Any, *args: Any, **kwargs: Any) -> None:
    original(job, *args, **kwargs)
    vars(job.description)["anybatch"] = _keys(job, job.cwljob)


def _init_scatter(original: Any, job: Any, *args: Any, **kwargs: Any) -> None:
    """Toil leaves the step's name out of a scattered job's, and profiles go by it."""
    original(job, *args, **kwargs)
    job.parent_name = f"{job.parent_name}.{shortname(job.step.id)}"


def _run_job(original: Any, job: Any, file_store: Any) -> Any:
    if _requirement(job.cwltool) is not None and vars(job.runtime_context.mpi_config) == vars(MpiConfig()):
        from anybatch.schedulers.launch.choose import allocation_variables

        # With no --mpi-config-file, the command becomes: python -P -m anybatch.launch N -- TOOL
        job.runtime_context.mpi_config = MpiConfig(
            runner=sys.executable,
            nproc_flag="-Pmanybatch.launch",
            extra_flags=["--"],
            env_pass=OTHER_VARIABLES,
            env_pass_regex=[MPI_VARIABLES, allocation_variables()],
            # The tool's HOME is its output directory, and anybatch may be installed under the real one.
            env_set={"PYTHONUSERBASE": site.getuserbase()},
        )
    if changed := told.changes():
        job.runtime_context.select_resources = partial(_select_resources, changed)
    return original(job, file_store)


def _select_resources(changed: Mapping[str, int], request: Mapping[str, float], _: object) -> dict[str, float]:
    """What `runtime` says: the least that the tool asked for, as is usual, except where it has another amount."""
    chosen = {name: ceil(request[f"{key}Min"]) for name, key in _RUNTIME_KEYS.items() if f"{key}Min" in request}
    if "memory" in changed:
        chosen["ram"] = changed["memory"] // 2**20
    if "disk" in changed:
        # Both directories are on the one disk.
        share = changed["disk"] / 2**20 / max(1, chosen["tmpdirSize"] + chosen["outdirSize"])
        chosen |= {name: int(chosen[name] * share) for name in ("tmpdirSize", "outdirSize")}
    return {**chosen, "cores": changed.get("cores", request["coresMin"])}


def _keys(job: Any, inputs: Any) -> dict[str, int]:
    requirement = _requirement(job.cwltool)
    if requirement is None or job.description.local:
        return {}
    builder = copy.copy(job.builder)
    builder.job = inputs
    processes = builder.do_eval(requirement.get("processes", job.runtime_context.mpi_config.default_nproc))
    if not isinstance(processes, int) or processes < 0:
        raise RequestError(f"MPIRequirement needs a count for its processes, not {processes!r}.")
    # With 0, cwltool runs the tool without MPI.
    return {"processes": int(processes)} if processes else {}


def _requirement(tool: Any) -> Any:
    return tool.get_requirement(MPIRequirementName)[0]


def _is_expression(tool: Any) -> bool:
    return isinstance((_requirement(tool) or {}).get("processes"), str)
