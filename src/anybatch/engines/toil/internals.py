"""All of Toil's undocumented parts that anybatch replaces or reads."""

from importlib import import_module

from anybatch.engines.patching import Internal, Internals

_WORKER = "toil.worker:workerScript"
_STORE = "toil.jobStores.fileJobStore:FileJobStore."
_SUPPORT = "toil.batchSystems.abstractBatchSystem:BatchSystemSupport."
_CWL = "toil.cwl.cwltoil:"
_NFS = "to see the job store on NFS"
_MPI = "for CWL steps with an MPIRequirement"

# fmt: off
INTERNALS = Internals("Toil", lambda: str(import_module("toil.version").baseVersion), {
    "environment": Internal("toil.worker:safeUnpickleFromStream", "to give a job its own environment", caller=_WORKER),
    "pickle": Internal(_WORKER, "to give a job its own environment", uses="environment.pickle"),
    "chaining": Internal("toil.worker:nextChainable", "to keep a job out of an allocation that does not suit it",
                         parameters="predecessor job_store config", caller=_WORKER),
    "run": Internal("toil.job:Job._run", "to tell a job what it has", caller="toil.job:Job._runner"),
    "overrides": Internal("toil.job:Requirer._fetchRequirement", "to tell a job what it has",
                          uses="_requirementOverrides"),
    "accelerators": Internal(f"{_SUPPORT}_check_accelerator_request", "for GPUs",
                             caller=f"{_SUPPORT}check_resource_request"),
    "bus": Internal(f"{_SUPPORT}set_message_bus", "to tell Toil the scheduler's ids", uses="_outbox"),
    "folders": Internal(f"{_STORE}__init__", _NFS, uses="jobsDir jobStoreDir"),
    "job_exists": Internal(f"{_STORE}job_exists", _NFS),
    "load_job": Internal(f"{_STORE}load_job", _NFS),
    "file_exists": Internal(f"{_STORE}file_exists", _NFS, caller=f"{_STORE}_check_job_store_file_id"),
    "file_size": Internal(f"{_STORE}get_file_size", _NFS),
    "hint": Internal(f"{_STORE}_hint_tree_exists", _NFS, False, since=(9, 6)),
    "flags": Internal("toil.batchSystems.slurm:SlurmBatchSystem.setOptions", "to obey Toil's --slurm flags", False,
                      uses="slurm_time slurm_partition slurm_gpu_partition slurm_pe slurm_args slurm_allocate_mem",
                      since=(9,)),
    "work_directory": Internal("toil.common:Toil.get_workflow_path_component", "for tasks made in a job", False,
                               uses="toilwf-"),
    "cwl_run": Internal(f"{_CWL}CWLJob.run", "to tell a CWL tool what it has", parameters="self file_store"),
    "cwl_init": Internal(f"{_CWL}CWLJob.__init__", _MPI, uses="builder cwljob cwltool runtime_context step_inputs"),
    "cwl_make": Internal(f"{_CWL}makeJob", f"{_MPI} that is an expression", False,
                         "tool jobobj runtime_context parent_name conditional", caller=f"{_CWL}CWLWorkflow.run"),
    "cwl_worker": Internal(_WORKER, f"{_MPI} on several nodes", False, "job_store config", caller="toil.worker:main"),
    "cwl_scatter": Internal(f"{_CWL}CWLScatter.__init__", "to name scattered CWL steps", False,
                            uses="parent_name step"),
})
# fmt: on
