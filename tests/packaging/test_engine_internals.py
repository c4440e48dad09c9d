"""What anybatch relies on that an engine does not document, and what happens when a release changes it."""

import base64
import json
import os
import pickle
import re
import shutil
import subprocess
import threading
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from toil.leader import Leader
from toil.worker import parse_args

from anybatch.engines.patching import Internal
from anybatch.engines.snakemake import worker as snakemake_worker
from anybatch.engines.snakemake.internals import INTERNALS as SNAKEMAKE
from anybatch.engines.toil import worker as toil_worker
from anybatch.engines.toil.batch_system import AnybatchBatchSystem
from anybatch.engines.toil.internals import INTERNALS as TOIL
from tests.support.workflows import PROGRAMS, snakemake, toil

ONE_TOIL_JOB = """
from toil.common import Toil
from toil.job import Job

def make(path):
    open(path, "w").close()

if __name__ == "__main__":
    import os
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        toil.start(Job.wrapFn(make, os.path.abspath("out"), memory="300M", disk="1M"))
"""


@pytest.mark.parametrize("internals", [SNAKEMAKE, TOIL], ids=["snakemake", "toil"])
def test_the_installed_engine_has_all_that_is_relied_on(internals):
    assert not any(internals.check().values())


@pytest.mark.parametrize(
    ("internal", "change"),
    [
        (Internal("shlex:join", "", parameters="split_command", uses="quote"), None),
        (Internal("shlex:joined shlex:join", ""), None),
        (Internal("shlex:joined", ""), "shlex:joined is gone"),
        (Internal("no_such_module:join", ""), "no_such_module:join is gone"),
        (Internal("shlex:join", "", parameters="words"), "join has other parameters"),
        (Internal("shlex:join", "", uses="escape"), "join no longer uses escape"),
        (Internal("shlex:quote", "", caller="shlex:split"), "shlex:split no longer calls quote"),
    ],
)
def test_each_kind_of_change_is_named(internal, change):
    assert internal.change() == change


@pytest.mark.parametrize(
    ("engine", "name", "required"),
    [
        ("snakemake", "exit_gracefully", False),
        ("snakemake", "spawn_job", True),
        ("toil", "get_workflow_path_component", False),
        ("toil", "nextChainable", True),
    ],
)
def test_a_renamed_function_gives_a_notice_or_a_refusal(tmp_path, engine, name, required):
    copy = tmp_path / "copy" / engine
    shutil.copytree(Path(find_spec(engine).origin).parent, copy, ignore=shutil.ignore_patterns("test"))
    for file in copy.rglob("*.py"):
        if name in (text := file.read_text()):
            file.write_text(re.sub(rf"\b{name}\b", f"{name}_anew", text))
    environment = {**os.environ, "PYTHONPATH": str(copy.parent), "ANYBATCH_SCHEDULER": "local"}
    (tmp_path / "Snakefile").write_text('rule make:\n    output: "out"\n    shell: "touch out"\n')
    (tmp_path / "flow.py").write_text(ONE_TOIL_JOB)
    run = snakemake(tmp_path, environment) if engine == "snakemake" else toil(tmp_path, environment, "flow.py")

    assert (run.wait() != 0) == required, run.text
    assert (tmp_path / "out").exists() == (tmp_path / ".anybatch").exists() == (not required)
    internals = SNAKEMAKE if engine == "snakemake" else TOIL
    said = rf"In {internals.engine} {internals.version()}, \S*{name} is gone\. anybatch needs it .*"
    said += "Upgrade anybatch" if required else "does without"
    assert len(re.findall(said, run.text)) == 1, run.text
    argv = [PROGRAMS / "anybatch", "doctor", "--json"]
    found = json.loads(subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True).stdout)
    [check] = [check for check in found["checks"] if check["name"] == engine]
    assert check["verdict"] == ("problem" if required else "note")
    assert re.search(said, check["text"] + check["remedy"])


def test_the_timer_of_snakemakes_scheduler_is_found_and_cancelled():
    SNAKEMAKE.version()
    before = set(threading.enumerate())
    getattr(*SNAKEMAKE.table["timer"].locate())(MagicMock(), 60)
    (timer,) = set(threading.enumerate()) - before
    snakemake_worker.cancel_scheduler_timers()
    cancelled = timer.finished.is_set()
    timer.cancel()
    assert cancelled, "Snakemake's timer has changed, so jobs idle before they exit: adapt engines/snakemake/worker.py"


def test_toils_worker_command_can_be_taken_apart():
    leader = MagicMock(jobStoreLocator="file:/a store", preemptibleJobsIssued=0)
    leader.batchSystem.getWorkerContexts.return_value = ["context"]
    job = MagicMock(jobName="a name", jobStoreID="kind-a/instance-b", cores=1)
    Leader.issueJob(leader, job)
    line = leader.batchSystem.issueBatchJob.call_args.args[0]

    batch_system = SimpleNamespace(config=SimpleNamespace(jobStore="file:/a store"))
    command = AnybatchBatchSystem._command(batch_system, line, job, {})
    context = base64.b64encode(pickle.dumps("context")).decode()
    expected = ["--context", context, "--", "a name", "file:/a store", "kind-a/instance-b"]
    changed = f"Toil's worker command is now {line!r}: adapt engines/toil/batch_system.py"
    assert (command.module, command.argv) == (toil_worker.__name__, expected), changed
    options = parse_args(["worker", *command.argv])
    assert [options.jobName, options.jobStoreLocator, options.jobStoreID] == expected[-3:], changed
    with pytest.raises(SystemExit, match=r"In Toil .* the worker's command has changed"):
        AnybatchBatchSystem._command(batch_system, line.replace("file:/a store", "--store=file:/a store"), job, {})
