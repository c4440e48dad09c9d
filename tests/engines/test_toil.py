"""Toil's contract with a batch system."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.needs import PROJECT, need_programs
from tests.support.waiting import wait_for
from tests.support.workflows import PROGRAMS, Run, toil

FLOWS = Path(__file__).parent / "flows.py"


def flow(directory, environment, name, *arguments):
    shutil.copy(FLOWS, directory)
    return toil(
        directory, {**environment, "HERE": str(directory)}, "flows.py", "--flow", name, "--retryCount", 0, *arguments
    )


def test_services_local_jobs_variables_logs_and_clean_up(slurm, tmp_path):
    home = tmp_path / "a dir's $(touch hit)"
    home.mkdir()
    (home / "toil.yaml").write_text("anybatchQueue: short\n")
    arguments = ["--config", "toil.yaml", "--setEnv", "COLOUR=a 'b'\n$(touch hit)", "--batchLogsDir", "logs"]
    arguments += ["--workDir", "work", "--anybatchAccount", "lab", "--maxJobs", 2]
    run = flow(home, {**slurm.environment, "COLOUR": "the leader's", "XDG_RUNTIME_DIR": "/tmp"}, "features", *arguments)
    assert json.loads(run.succeeds().stdout) == {
        "service": "serving",
        "client": {"COLOUR": "a 'b'\n$(touch hit)", "SLURM_JOB_PARTITION": "short", "SLURM_JOB_ACCOUNT": "lab"},
        "local": {"COLOUR": "a 'b'\n$(touch hit)"},
    }
    assert len(list(home.glob("logs/toil_*.out.log"))) >= 3
    assert list((home / "work").iterdir()) == []
    assert not list(tmp_path.rglob("hit"))


@pytest.mark.parametrize("locks", ["usable", "unusable"])
def test_a_finished_worker_leaves_its_neighbours_files_alone(slurm, tmp_path, locks):
    # Most clusters have a /run/lock that is too small for Toil, or not writable.
    (tmp_path / "sitecustomize.py").write_text(
        "import os\naccess = os.access\n"
        f"os.access = lambda path, *a, **k: (path != '/run/lock' or {locks == 'usable'}) and access(path, *a, **k)\n"
    )
    environment = {**slurm.environment, "PYTHONPATH": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path / "login")}
    assert flow(tmp_path, environment, "neighbours").succeeds().stdout == '"kept"\n'


def test_a_failed_workflow_is_explained_and_restarts(slurm, tmp_path):
    text = flow(tmp_path, slurm.environment, "fails_once").fails().text
    assert "Job fails_once (instance-" in text
    assert "failed: exit code 1" in text
    assert slurm.live_jobs() == []
    assert flow(tmp_path, slurm.environment, "fails_once", "--restart").succeeds().stdout == '"second time"\n'


def test_toil_kill_leaves_nothing_in_the_queue(slurm, tmp_path):
    with flow(tmp_path, slurm.environment, "sleepers") as run:
        wait_for(lambda: list(tmp_path.glob("started-*")), "a job")
        assert len(slurm.live_jobs()) >= 3
        Run([PROGRAMS / "toil", "kill", tmp_path / "store"], tmp_path, slurm.environment).succeeds()
        run.fails()
    assert slurm.live_jobs() == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--maxCores", 2], "--maxCores"), (["--manualMemArgs"], "--manualMemArgs cannot be honoured")],
)
def test_ceilings_hold_and_foreign_options_are_refused(tmp_path, arguments, words):
    assert words in flow(tmp_path, os.environ, "sleepers", "--anybatchScheduler", "local", *arguments).fails().text


def test_a_job_store_that_the_nodes_cannot_see_is_named_as_the_cause(slurm, tmp_path):
    need_programs("node")
    argv = [PROGRAMS / "toil-cwl-runner", "--batchSystem", "anybatch", "--retryCount", 0]
    argv += [PROJECT / "benchmark/workloads/scatter.cwl", "--labels", "a"]
    text = Run(argv, tmp_path, {**slurm.environment, "TMPDIR": "/var/tmp", "TOIL_HISTORY": "False"}).fails().text
    assert "must be on a shared filesystem" in text
    assert list(tmp_path.glob(".anybatch/runs/*/record.jsonl"))
