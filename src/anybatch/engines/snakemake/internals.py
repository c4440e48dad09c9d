"""All of Snakemake's undocumented parts that anybatch replaces or reads."""

from importlib import import_module

from anybatch.engines.patching import Internal, Internals

_API = "snakemake.api:DAGApi.execute_workflow"
_CLI = "snakemake.cli:"
_LOCAL = "snakemake.executors.local:Executor."
_UTILS = "snakemake_interface_executor_plugins.utils:"
_SCHEDULER = "snakemake.workflow:JobScheduler."
_RECORDS = "snakemake.persistence:PersistenceBase.{0} snakemake.persistence:Persistence.{0}".format
_FILES = "snakemake.persistence.file:FilePersistence.{0} snakemake.persistence:Persistence.{0}".format
_ADOPT = "to adopt a dead leader's jobs"


def _version() -> str:
    # Snakemake's modules import each other, and only this order works.
    import_module("snakemake.api")
    return str(import_module("snakemake").__version__)


# fmt: off
INTERNALS = Internals("Snakemake", _version, {
    "quoting": Internal(f"{_UTILS}format_cli_pos_arg", "to keep your text from being run by a shell",
                        parameters="value quote base64_encode", caller=f"{_UTILS}format_cli_arg"),
    "execute": Internal("snakemake.workflow:Workflow.execute", "to tell whether a job really ran", caller=_API),
    "targets": Internal("snakemake.settings.types:DAGSettings.target_jobs", "to give a job its exact wildcards"),
    "progress": Internal(f"{_SCHEDULER}__init__", "to tell whether a job really ran", uses="finished_jobs"),
    "remaining": Internal(f"{_SCHEDULER}remaining_jobs", "to tell whether a job really ran"),
    "retries": Internal("snakemake.rules:Rule.restart_times", "to keep retries out of jobs"),
    "member": Internal(f"{_LOCAL}format_job_exec", "to keep retries out of a group's members",
                       parameters="self job", caller=f"{_LOCAL}spawn_job"),
    "groups": Internal("snakemake.resources:GroupResources.basic_layered", "to add up a group's resources",
                       parameters="toposorted_jobs constraints run_local additive_resources sortby"),
    "backups": Internal(_RECORDS("_get_backup_path"), "to keep update() outputs after a failure", since=(9, 27)),
    "records": Internal(_FILES("_record_path"), "to see Snakemake's metadata on NFS", parameters="self subject id"),
    "provenance": Internal(_RECORDS("finished"), "to record jobs that finish while the leader is dead", False,
                           parameters="self job", uses="immediate_submit", since=(9, 13, 7)),
    "adopt_code": Internal(_RECORDS("_code"), _ADOPT, False),
    "adopt_params": Internal(_RECORDS("_params"), _ADOPT, False),
    "adopt_software": Internal(_RECORDS("_software_stack_hash"), _ADOPT, False),
    "sigterm": Internal(f"{_SCHEDULER}exit_gracefully", "to end a signalled job promptly", False),
    "pipes": Internal(f"{_LOCAL}run_group_job", "to end a failed pipe group promptly", False, parameters="self job"),
    "timer": Internal(f"{_SCHEDULER}_schedule_reevalutation", "to spare each job an idle second", False),
    "parser": Internal(f"{_CLI}get_argument_parser", "to start jobs quickly", False, caller=f"{_CLI}parse_args"),
    "reporters": Internal(f"{_CLI}ReportPluginRegistry", "to start jobs quickly", False),
    "options": Internal("configargparse:already_on_command_line", "to start jobs quickly", False,
                        parameters="existing_args_list potential_command_line_args"),
})
# fmt: on
