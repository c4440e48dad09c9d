"""What a Toil job runs: Toil's own worker, in the environment that the job was given."""

import json
import os
import sys
from contextlib import suppress
from importlib import import_module

from anybatch.engines.toil import job_store, told
from anybatch.engines.toil.internals import INTERNALS
from anybatch.rundir.messages import SHARED_TMPDIR_VARIABLE

_LANGUAGE_VARIABLE = "ANYBATCH_TOIL_MODULES"
_LANGUAGE_MODULES = {
    "toil.cwl.cwltoil": "toil.cwl.cwltoil anybatch.engines.toil.cwl",
    "toil.wdl.wdltoil": "toil.wdl.wdltoil",
}
_ALWAYS_NEEDED = (
    "toil.worker",
    "toil.jobStores.fileJobStore",
    "toil.fileStores.nonCachingFileStore",
    "toil.fileStores.cachingFileStore",
    "toil.batchSystems.cleanup_support",
    "anybatch.engines.toil.chaining",
    "coloredlogs",
    "cwltool.main",
)


def preload_variables() -> dict[str, str]:
    """For the leader to add to its jobs' environment."""
    return {_LANGUAGE_VARIABLE: " ".join(names for runner, names in _LANGUAGE_MODULES.items() if runner in sys.modules)}


def preload() -> None:
    # The worker imports most of these only once it needs them, which is in every job.
    for name in (*_ALWAYS_NEEDED, *os.environ.get(_LANGUAGE_VARIABLE, "").split()):
        with suppress(ImportError):
            import_module(name)


def main() -> None:
    import toil.worker

    _choose_work_directory()
    # The worker would lay a copy of the leader's environment over this one. The job has all of that already, and
    # the copy would undo --setEnv and the set-up snippet, and bring in the variables of the leader's own allocation.
    with INTERNALS.patched(environment=lambda original, stream: {}, run=told.run_as_told), job_store.always_fresh():
        toil.worker.main(sys.argv)


def _choose_work_directory() -> None:
    from toil.lib.io import try_path

    own = os.environ["TMPDIR"]
    if json.loads(os.environ["ANYBATCH_SHAPE"]).get("scratch", {}).get("path"):
        os.environ["TOIL_WORKDIR_OVERRIDE"] = os.environ["TOIL_COORDINATION_DIR_OVERRIDE"] = own
    else:
        # Toil's cache is shared by a node's jobs, and --cleanWorkDir decides what stays; TMPDIR goes with the job.
        shared = os.environ[SHARED_TMPDIR_VARIABLE]
        os.environ.setdefault("TOIL_WORKDIR", shared)
        # A worker that finds itself alone here deletes the work directory, so all on a machine must meet in one place.
        os.environ.setdefault("TOIL_COORDINATION_DIR", try_path("/run/lock") or shared)


if __name__ == "__main__":
    main()
