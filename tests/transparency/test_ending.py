"""What is still at work gets to finish, warnings reach the tool, and limits follow the scheduler."""

import os
from pathlib import Path

import pytest

from anybatch.dispatch import poller, run_io
from anybatch.dispatch.jobs import Command
from anybatch.model.cause import Cause
from tests.runner.session import customised, leading
from tests.support.waiting import wait_for
from tests.support.workflows import snakemake


def run_locally(directory, script, environment=os.environ):
    with leading(directory, environment, scheduler="local") as leader:
        return leader.run(Command(["bash", "-c", script], outputs=["out"]))


@pytest.mark.parametrize(
    ("script", "file"),
    [
        ("echo whole | tee >(exec >out; sleep 12; cat) >/dev/null; sleep 0.2", "out"),
        ("echo whole | tee >(sleep 3; sort -o out) >/dev/null", "out"),
        ("mkdir out; exec 3>out/part; (sleep 3; echo whole >&3) &", "out/part"),
    ],
    ids=["a writer", "a reader that writes at the end", "in a directory"],
)
def test_a_process_that_is_still_making_the_output_finishes(tmp_path, script, file):
    assert run_locally(tmp_path, script).outcome.succeeded
    assert Path(file).read_text() == "whole\n"


@pytest.mark.parametrize("daemon", ["setsid sleep 1000", "while :; do date >>beat; sleep 0.1; done"])
def test_a_forgotten_daemon_is_ended_and_the_job_succeeds(tmp_path, daemon):
    assert run_locally(tmp_path, f"touch out; {daemon} & echo $! >pid").outcome.succeeded
    assert not Path("/proc", Path("pid").read_text().strip()).exists()


def test_a_job_is_no_success_once_a_writer_of_its_output_was_ended(tmp_path):
    impatient = customised(tmp_path, "from anybatch.runner import processes; processes._WRITER = (1, 5)")
    result = run_locally(tmp_path, "exec >out; sleep 1000 &", impatient)
    assert f"was still writing {tmp_path}/out" in result.message
    assert not Path("out").exists()


SOLVER = """#!/bin/bash
trap 'echo saved >"$1"; exit 0' {signal}
echo $SLURM_JOB_ID >ready
while :; do sleep 0.2; done
"""


def start_solver(slurm, directory, signal):
    Path("solver").write_text(SOLVER.format(signal=signal))
    Path("solver").chmod(0o755)
    Path("Snakefile").write_text(
        f'rule solve:\n    output: "out"\n    resources: runtime=30, slurm_extra="--signal={signal}@170"\n'
        '    shell: "./solver state; cp state {output}"\n'
    )
    run = snakemake(directory, slurm.environment)
    return run, wait_for(lambda: Path("ready").exists() and Path("ready").read_text().strip(), "the tool")


@pytest.mark.parametrize("signal", ["USR1", "USR2", "TERM"])
def test_a_warning_reaches_the_tool_and_its_job_can_succeed(slurm, tmp_path, signal):
    run, id = start_solver(slurm, tmp_path, signal)
    with run:
        # Slurm sends the warning at its next look, within 30 s.
        slurm.run("scontrol", "update", f"JobId={id}", "TimeLimit=3")
        run.succeeds()
    assert Path("out").read_text() == "saved\n"


def test_a_cancel_is_not_taken_for_the_warning(slurm, tmp_path):
    script = SOLVER.format(signal="TERM").replace("$1", "out")
    with leading(tmp_path, slurm.environment) as leader:
        wait = leader.start(script, extra="--signal=TERM@10", walltime="30m")
        slurm.run("scancel", wait_for(lambda: Path("ready").exists() and Path("ready").read_text().strip(), "it"))
        assert wait().outcome.cause is Cause.CANCELLED


def test_toils_warning_waits_for_a_limit_that_was_extended(slurm, tmp_path, monkeypatch):
    for module in (run_io, poller):
        monkeypatch.setattr(module, "warning_time", lambda limit: limit / 20)
    script = (
        "trap 'echo $SECONDS; kill $!; exit' USR2; scontrol update JobId=$SLURM_JOB_ID TimeLimit=5; sleep 99 & wait"
    )
    with leading(tmp_path, slurm.environment) as leader:
        result = leader.run(Command(["bash", "-c", script], warn=True), walltime="2m")
    assert result.outcome.cause is Cause.TIME_LIMIT
    assert "the limit was 5 minutes" in result.message
    assert int(result.text) >= 12
