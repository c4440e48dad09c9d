"""What the conformance suite leaves out, with jobs that really run."""

import shlex
import subprocess
import sys
from dataclasses import replace

import pytest

from anybatch.model.cause import Cause
from anybatch.schedulers.base import LimitReached, State
from tests.pbs.replay import REFUSALS
from tests.support.jobs import Jobs
from tests.support.workflows import snakemake

both = pytest.mark.schedulers("pbs", "torque")
pbs = pytest.mark.schedulers("pbs")
HOG = shlex.join([sys.executable, "-c", "import time; held = b'x' * (200 << 20); time.sleep(60)"])


@pytest.fixture
def jobs(cluster, tmp_path):
    with Jobs(cluster.open(), tmp_path) as jobs:
        yield jobs


@both
def test_without_history_the_output_names_the_limit_and_nothing_is_a_success(cluster, jobs):
    cluster.configure(history=False)
    index = f"${jobs.scheduler.names.index}"
    script = f"case {index} in 1) {HOG};; 2) sleep 60;; 3) exit 3;; esac"
    statuses = jobs.endings(jobs.submit(script, 4, memory=100 << 20, walltime=cluster.shortest_time_limit))
    assert [status.cause for status in statuses] == [Cause.OUT_OF_MEMORY, Cause.TIME_LIMIT, None, None]
    assert "exceeded limit 102400kb" in statuses[0].detail


@both
def test_a_job_sent_to_a_routing_queue_is_followed(jobs):
    submission = jobs.submission("echo $PBS_QUEUE >queue; exit 4", queue="route")
    ids = jobs.send(submission)
    assert [status.exit_code for status in jobs.endings(ids)] == [4]
    assert jobs.read("queue") == "short\n"
    assert jobs.scheduler.find(submission) == ids


@both
def test_limits_on_arrays_and_on_queued_jobs_are_worth_another_try(cluster, jobs):
    cluster.configure(max_array_size=5, max_queued=3)
    assert jobs.scheduler.site.array_limit == 5
    for count in (6, 4):
        with pytest.raises(LimitReached):
            jobs.submit("true", count)
    assert [status.cause for status in jobs.endings(jobs.submit("true", 3))] == [Cause.SUCCESS] * 3


@pbs
def test_jobs_that_wait_say_why(jobs):
    impossible = jobs.submit("true", 2, cpus_per_process=99)
    assert all("Can Never Run" in status.detail for status in jobs.until(impossible, lambda status: status.hopeless))
    held = jobs.submit("true", 2, extra=("-h",))
    assert {status.state for status in jobs.status(held).values()} == {State.HELD}


@pbs
def test_geometry_and_an_output_path_that_qsub_would_refuse(jobs, tmp_path):
    script = 'echo $OMP_NUM_THREADS $(cat "$PBS_NODEFILE") >layout'
    submission = jobs.submission(script, nodes=2, processes_per_node=2, cpus_per_process=2)
    jobs.send(replace(submission, output=str(tmp_path / "é")))
    assert jobs.read("layout") == "2 node1 node1 node2 node2\n"


@pbs
def test_many_jobs_with_an_unknown_one_among_them(cluster, jobs):
    ids = [id for _ in range(30) for id in jobs.submit("true", extra=("-h",))]
    jobs.names["999999"] = "unknown"
    statuses = jobs.status([*ids, "999999"])
    assert [status.state for status in statuses.values()] == [State.HELD] * 30 + [State.GONE]
    assert jobs.scheduler.commands.calls["qstat"] <= 4
    jobs.scheduler.cancel([*ids, "999999"])
    assert cluster.live_jobs() == []
    assert {status.cause for status in jobs.status(ids).values()} == {Cause.CANCELLED}


@pbs
@pytest.mark.parametrize("default_arguments", [[], ["-V"]])
def test_a_job_has_the_leaders_environment_and_directory_but_its_record_does_not(cluster, tmp_path, default_arguments):
    cluster.configure(default_arguments=default_arguments)
    (tmp_path / "Snakefile").write_text(
        'rule look:\n output: "seen"\n shell: "(echo $SECRET; umask; qstat -f $PBS_JOBID) >{output}"\n'
    )
    snakemake(tmp_path, {**cluster.environment, "SECRET": "hunter2"}).succeeds()
    secret, mask, record = (tmp_path / "seen").read_text().split("\n", 2)
    assert (secret, mask) == ("hunter2", cluster.run("sh", "-c", "umask").strip())
    assert "Variable_List" in record
    assert "hunter2" not in record.replace("\n\t", "")


@pbs
def test_the_stand_in_refuses_as_recorded(cluster):
    """But for those that need the recorded site's other queues and users, or that concern options we never write."""
    foreign = {
        "disabled",
        "private",
        "workq@nosuchserver",
        "-W",
        "-u",
        "-p",
        "select=1:ngpus=1",
        "1-6",
        "select=1:mem=1 gb",
    }
    compared = 0
    for key, entry in REFUSALS.items():
        argv = entry["argv"]
        if foreign & set(argv) or key.startswith("reject-too-many") or ("short" in argv and "select" in argv[-1]):
            continue
        done = subprocess.run(argv, input="true", env=cluster.environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr.split("\n")[0]) == (entry["rc"], entry["stderr"].split("\n")[0]), argv
        compared += 1
    assert compared >= 35
