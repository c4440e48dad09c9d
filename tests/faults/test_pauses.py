"""Anything may be stopped for a while, and nothing may hang in silence."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from anybatch.dispatch import driver, recovery
from anybatch.dispatch.dispatcher import Dispatcher
from anybatch.rundir import heartbeat, nfs
from anybatch.rundir.layout import RunDir
from tests.engines.test_toil import flow
from tests.runner.session import customised, leading
from tests.support.needs import PROJECT
from tests.support.waiting import wait_for
from tests.support.workflows import Run, snakemake

UNTIL_GO = "echo $PPID $$ $SLURM_JOB_ID >>started; until [ -e go ]; do sleep 0.2; done"
CHAIN = """
rule second:
    input: "first"
    output: "second"
    shell: "echo $SLURM_JOB_ID >{output}"
rule first:
    output: "first"
    resources: extra=config.get("extra", "")
    shell: "touch started; until [ -e go ]; do sleep 0.2; done; echo $SLURM_JOB_ID >{output}"
"""


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def started():
    return wait_for(lambda: Path("started").exists() and Path("started").read_text().split(), "the job")


def pass_time(seconds):
    """For showing that something does not happen."""
    threading.Event().wait(seconds)


def test_a_wait_for_signals_that_is_stopped_past_its_end_finds_none(tmp_path):
    program = (
        "from anybatch.runner import signals\n"
        "signals.block(); began = signals.clock(); print('waiting', flush=True)\n"
        "print(signals.take(signals.WATCHED, 2), signals.clock() - began < 3)"
    )
    with Run([sys.executable, "-c", program], tmp_path, os.environ) as run:
        wait_for(lambda: run.stdout, "the wait", interval=0.01)
        run.process.send_signal(signal.SIGSTOP)
        pass_time(4)
        run.process.send_signal(signal.SIGCONT)
        assert run.succeeds().stdout.split() == ["waiting", "None", "True"]


def test_a_job_that_slurm_suspends_again_and_again_runs_once(slurm, tmp_path):
    with leading(tmp_path, slurm.environment, poll_interval="1s") as leader:
        wait = leader.start(UNTIL_GO)
        id = started()[2]
        for _ in range(3):
            slurm.run("scontrol", "suspend", id)
            pass_time(5)
            slurm.run("scontrol", "resume", id)
            pass_time(1.5)
        Path("go").touch()
        assert wait().outcome.succeeded
    assert len(started()) == 3


@pytest.mark.schedulers("lsf", "pbs")
def test_a_runner_may_be_stopped_on_any_scheduler(cluster, tmp_path):
    with leading(tmp_path, cluster.environment) as leader:
        wait = leader.start(UNTIL_GO)
        runner = int(started()[0])
        for _ in range(3):
            os.kill(runner, signal.SIGSTOP)
            pass_time(1.5)
            os.kill(runner, signal.SIGCONT)
            pass_time(0.3)
        Path("go").touch()
        assert wait().outcome.succeeded
    assert Path("started").read_text().count("\n") == 1


def test_a_stopped_leader_keeps_a_new_allocation_and_a_used_one(slurm, tmp_path):
    Path("Snakefile").write_text(CHAIN)
    with snakemake(tmp_path, slurm.environment, "--default-resources", "extra='--hold'", "-C", "extra=--hold") as run:
        (id,) = wait_for(slurm.live_jobs, "the submission")
        os.killpg(run.process.pid, signal.SIGSTOP)
        slurm.run("scontrol", "release", id)
        wait_for(lambda: list(tmp_path.glob(".anybatch/runs/*/work/mail/1.reports")), "the runner")
        pass_time(10)
        os.killpg(run.process.pid, signal.SIGCONT)
        wait_for(Path("started").exists, "the job")
        os.killpg(run.process.pid, signal.SIGSTOP)
        Path("go").touch()
        wait_for(Path("first").exists, "the first job's end")
        pass_time(10)
        assert slurm.live_jobs() == [id]
        os.killpg(run.process.pid, signal.SIGCONT)
        run.succeeds()
    assert Path(next(tmp_path.glob(".anybatch/runs/*/record.jsonl"))).read_text().count('"Submitted"') == 1


def test_cancelling_a_stopped_leaders_run_leaves_its_files_alone(slurm, tmp_path, monkeypatch):
    monkeypatch.setattr(recovery, "_ANSWER_SECONDS", 1)
    Path("Snakefile").write_text(CHAIN)
    with snakemake(tmp_path, slurm.environment) as run:
        wait_for(Path("started").exists, "the job")
        os.killpg(run.process.pid, signal.SIGSTOP)
        (folder,) = RunDir.all(".anybatch")
        assert recovery.cancel_run(folder, slurm.open()) == []
        assert os.path.exists(folder.config)
        os.killpg(run.process.pid, signal.SIGCONT)
        assert "Traceback" not in run.fails().text
    assert slurm.live_jobs() == []


def test_a_killed_keeper_is_replaced(tmp_path):
    with leading(tmp_path, os.environ, scheduler="local") as leader:
        path = leader.session.run.heartbeat.encode()

        def keepers():
            found = set()
            for file in Path("/proc").glob("[0-9]*/cmdline"):
                with suppress(OSError):
                    found |= {int(file.parent.name)} if path in file.read_bytes() else set()
            return found

        (first,) = keepers()
        os.kill(first, signal.SIGKILL)
        wait_for(lambda: keepers() - {first}, "another keeper")
        assert heartbeat.leader_is_alive(leader.session.run)
    wait_for(lambda: not keepers(), "the keeper to leave")


def test_a_silent_leader_on_another_host_is_dead_whatever_its_clock_said(tmp_path, monkeypatch):
    run = RunDir.create(str(tmp_path))
    Path(run.heartbeat).write_text('{"time": 9999999999, "pid": 1, "place": "elsewhere", "born": "1"}')
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 1)
    assert heartbeat.leader_is_dead(run)
    threading.Timer(0.2, os.utime, [run.heartbeat, (1, 1)]).start()
    monkeypatch.setattr(heartbeat, "SILENCE_SECONDS", 60)
    assert not heartbeat.leader_is_dead(run)


BREAK = """
import os, sys, threading
if "anybatch.runner" not in " ".join(sys.orig_argv):
    from anybatch.dispatch import dispatcher, driver
    driver.STALL_SECONDS = 6
    def step(self, unread, step=dispatcher.Dispatcher.step):
        if any(name.startswith("started") for name in os.listdir()):
            {fault}
        step(self, unread)
    dispatcher.Dispatcher.step = step
"""


@pytest.mark.parametrize("engine", ["snakemake", "toil"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [("threading.Event().wait()", "has made no progress"), ("1 / 0", "failed with ZeroDivisionError")],
    ids=["stalled", "dead"],
)
def test_a_broken_dispatcher_ends_the_run_with_a_message_and_an_empty_queue(slurm, tmp_path, engine, fault, message):
    Path("Snakefile").write_text(CHAIN)
    Path("sitecustomize.py").write_text(BREAK.format(fault=fault))
    environment = {**slurm.environment, "PYTHONPATH": str(tmp_path)}
    run = snakemake(tmp_path, environment) if engine == "snakemake" else flow(tmp_path, environment, "sleepers")
    assert f"anybatch: The dispatcher {message}" in run.fails().text
    assert slurm.live_jobs() == []
    assert "in step" in next(tmp_path.glob(".anybatch/runs/*/crash.txt")).read_text()


def test_a_file_server_that_is_away_is_told_of_and_waited_for(tmp_path, monkeypatch):
    back = threading.Event()
    monkeypatch.setattr(driver, "STALL_SECONDS", 3)
    with leading(tmp_path, os.environ, scheduler="local") as leader:
        for owner, name in (Dispatcher, "step"), (nfs, "reopen"):
            real = getattr(owner, name)
            monkeypatch.setattr(owner, name, lambda *args, real=real: back.wait() and real(*args))
        wait_for(lambda: any("does not answer" in text for text in leader.said), "the warning")
        pass_time(4)
        back.set()
        assert leader.run("true").outcome.succeeded
    assert not leader.aborted


def test_no_wait_uses_what_is_known_to_hang_or_crash():
    sources = "".join(path.read_text() for path in (PROJECT / "src").rglob("*.py"))
    assert "SimpleQueue(" not in sources
    assert "signal.sigtimedwait" not in sources


def test_a_job_is_stopped_where_the_kernel_lists_no_children(tmp_path):
    code = "from anybatch.runner import processes; processes._KERNEL_LISTS_CHILDREN = processes._children = False"
    with leading(tmp_path, customised(tmp_path, code), scheduler="local") as leader:
        wait = leader.start(f"trap 'touch heard; exit' TERM; {UNTIL_GO}")
        started()
        leader.session.kill(leader.number)
        assert not wait().outcome.succeeded
    assert Path("heard").exists()
