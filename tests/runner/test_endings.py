"""What a runner reports, and what it leaves behind."""

import os
import signal
import stat
import threading
from pathlib import Path

import pytest

from anybatch.dispatch import poller, run_io, state
from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.model.cause import Cause
from anybatch.model.layers import Layer
from anybatch.model.request import Request
from anybatch.runner.cgroup import own_cgroup
from tests.runner.session import leading
from tests.support.waiting import wait_for

TELL_AND_WAIT = "sleep 1000 & echo $PPID $! >pids.new; mv pids.new pids; wait"


def pids():
    wait_for(Path("pids").exists, "the job")
    return list(map(int, Path("pids").read_text().split()))


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_a_failure_is_one_message_with_all_that_is_needed(leader):
    result = leader.run("seq 100; exit 3", name="align", mem="1GiB", walltime="5m")
    for part in ("align failed: exit code 3", "1 GiB", "5 minutes", result.allocation, str(result.log), "| 100"):
        assert part in result.message
    assert "| 50\n" not in result.message


def test_death_by_signal_and_a_missing_program_are_named(leader):
    assert "signal 11, Segmentation fault" in leader.run("kill -SEGV $$").message
    assert "never started: [Errno 2] No such file or directory: 'nonesuch'" in leader.run(Command(["nonesuch"])).message


def test_usage_covers_the_whole_process_tree(leader):
    child = """python3 -c 'import time; x = b"x" * 10**8; [0 for _ in iter(lambda: time.process_time() < 0.4, False)]; time.sleep(2)'"""  # noqa: E501
    ended = leader.run(f"{child} & {child}; wait").outcome.ended
    assert 200e6 < ended.peak_memory < 280e6
    assert 0.8 <= ended.cpu_seconds < 1.6


def test_a_cancelled_job_may_clean_up_but_has_not_succeeded(leader):
    script = f"touch output; trap 'sleep 0.3; touch cleaned; exit 0' TERM; {TELL_AND_WAIT}"
    wait = leader.start(Command(["bash", "-c", script], outputs=["output"]))
    pids()
    leader.planner.scheduler.cancel([f"{os.getpid()}.1"])
    result = wait()
    assert (result.outcome.cause, result.outcome.ended.exit_code) == (Cause.CANCELLED, 0)
    assert Path("cleaned").exists()
    assert not Path("output").exists()


@pytest.mark.parametrize("victim", ["runner", "guard"])
def test_a_killed_runner_takes_its_job_along_and_the_job_runs_again(leader, victim):
    wait = leader.start(f'if [ -e pids ]; then read _ old <pids; [ ! -e "/proc/$old/fd/0" ]; else {TELL_AND_WAIT}; fi')
    runner, _ = pids()
    os.kill(runner if victim == "runner" else parent_of(runner), signal.SIGKILL)
    assert wait().outcome.succeeded
    assert any("runs again, at no cost in retries: node lost" in text for text in leader.said)


def test_a_killed_job_is_dead_when_its_end_is_reported(leader):
    wait = leader.start(TELL_AND_WAIT)
    _, sleeper = pids()
    leader.session.kill(leader.number)
    assert wait().outcome.cause is Cause.CANCELLED
    assert not Path(f"/proc/{sleeper}").exists()


def test_a_retry_gets_twice_the_time_unless_that_is_switched_off(tmp_path):
    for grow, second in (("yes", Cause.SUCCESS), ("no", Cause.TIME_LIMIT)):
        with leading(tmp_path, os.environ, scheduler="local", grow_on_retry=grow) as leader:
            ends = [leader.run("sleep 3", key="same", walltime="3s").outcome.cause for _ in range(2)]
        assert ends == [Cause.TIME_LIMIT, second]
        assert any("asks for 6 seconds" in text for text in leader.said) == (grow == "yes")


def test_run_files_are_private_and_only_the_record_and_logs_stay(tmp_path):
    with leading(tmp_path, {**os.environ, "TOKEN": "hunter2"}, scheduler="local") as leader:
        leader.run(Command(["true", "hunter2"], environment={"KEY": "hunter2"}))
        run = Path(leader.session.run.path)
        assert stat.S_IMODE(run.stat().st_mode) == 0o700
    assert [path.name for path in run.rglob("*") if path.is_file()] == ["record.jsonl"]
    assert "hunter2" not in (run / "record.jsonl").read_text()


@pytest.mark.parametrize(
    ("membership", "group", "counts"),
    [
        ("4:memory:/slurm/uid_7/job_12/step_batch/task_0", "memory/slurm/uid_7/job_12", True),
        ("4:memory:/lsf/site/job.12.3456.1700000000", "memory/lsf/site/job.12.3456.1700000000", True),
        ("4:cpu,memory:/pbs_jobs.service/jobid/12.head", "memory/pbs_jobs.service/jobid/12.head", True),
        ("0::/system.slice/slurmstepd.scope/job_12/step_batch/user", "system.slice/slurmstepd.scope/job_12", True),
        ("0::/system.slice/slurmstepd.scope/s8FJ2/step_batch/user", "system.slice/slurmstepd.scope/s8FJ2", True),
        ("0::/system.slice/slurmd.service", "system.slice/slurmd.service", False),
        ("4:memory:/slurm/uid_12/job_123", "memory/slurm/uid_12/job_123", False),
    ],
)
def test_only_a_control_group_that_is_the_allocations_own_is_read(tmp_path, membership, group, counts):
    (tmp_path / "cgroup").write_text(f"1:pids:/\n{membership}\n")
    (tmp_path / group).mkdir(parents=True)
    (tmp_path / group / "memory.stat").touch()
    found = own_cgroup("12", str(tmp_path / "cgroup"), str(tmp_path))
    assert (found and found.path) == (str(tmp_path / group) if counts else None)


def test_a_request_too_small_for_the_engine_is_raised(leader):
    assert leader.planner.plan("tiny", [Layer("the rule", Request(mem="5MB"))]).shape.memory == 190 * 2**20
    per_cpu = leader.planner.plan("tiny", [Layer("the rule", Request(cpus=2, mem_per_cpu="1MiB"))]).shape
    assert per_cpu.memory == 2 * 95 * 2**20
    assert sum("memory is raised to 190 MiB" in text for text in leader.said) == 1


def test_the_warning_before_a_time_limit_reaches_the_job(leader, monkeypatch):
    assert [state.warning_time(seconds) for seconds in (3, 300, 3600)] == [54, 270, 3570]
    for module in (run_io, poller):
        monkeypatch.setattr(module, "warning_time", lambda walltime: 2)
    script = "trap 'echo warned; kill $!; exit 0' USR2; sleep 1000 & wait"
    result = leader.run(Command(["bash", "-c", script], warn=True), walltime="1h")
    assert (result.outcome.cause, result.text) == (Cause.TIME_LIMIT, "warned\n")


def test_an_engine_that_is_slow_to_listen_holds_no_job_up(leader):
    listening = threading.Event()
    plan = leader.planner.plan("job", [])
    leader.session.submit(JobSpec("job", "", plan, Command(["touch", "first"]), lambda *end: listening.wait()))
    wait_for(Path("first").exists, "the first job")
    waits = [leader.start(f"touch {number}.ran") for number in range(5)]
    wait_for(lambda: len(list(Path().glob("*.ran"))) == 5, "the other jobs")
    listening.set()
    assert all(wait().outcome.succeeded for wait in waits)
