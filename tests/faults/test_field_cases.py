"""Faults that users of other plugins met, caused on real Slurm."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest

from anybatch.dispatch.recovery import cancel_run
from anybatch.model.cause import Cause
from tests.engines.test_toil import FLOWS, flow
from tests.runner.session import leading
from tests.support.waiting import wait_for
from tests.support.workflows import PROGRAMS, snakemake

COUNT = "echo ran >>runs.txt"
UNTIL_GO = "echo $SLURM_JOB_ID >>ids; until [ -e go ]; do sleep 0.2; done"
TIMED_OUT = 'echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1'


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def started(count=1):
    wait_for(lambda: Path("ids").exists() and len(Path("ids").read_text().split()) >= count, "the job to start")
    return Path("ids").read_text().split()[-1]


@pytest.mark.parametrize("before", ['"$REAL" "$@" >/dev/null;', ""], ids=["made", "not made"])
def test_a_submission_that_times_out_runs_its_job_once(slurm, wrappers, tmp_path, before):
    faulty = wrappers(slurm)
    faulty.wrap("sbatch", f'if once; then {before} {TIMED_OUT}; fi; exec "$REAL" "$@"')
    with leading(tmp_path, faulty.environment) as leader:
        assert leader.run(COUNT).outcome.succeeded
    assert Path("runs.txt").read_text() == "ran\n"
    assert faulty.calls["sbatch"] == (1 if before else 2)
    assert slurm.live_jobs() == []


def test_a_talkative_sbatch(slurm, wrappers, tmp_path):
    talkative = wrappers(slurm)
    talkative.wrap(
        "sbatch", 'echo "sbatch: 128 cores per node, 2000 MiB each" >&2; echo "billed: 4"; exec "$REAL" "$@"'
    )
    with leading(tmp_path, talkative.environment) as leader:
        result = leader.run("echo $SLURM_JOB_ID")
    assert result.text == f"{result.allocation}\n"


def test_a_submit_limit_is_told_once_and_fails_nothing(start_slurm, tmp_path):
    slurm = start_slurm(accounting=True, conf=["AccountingStorageEnforce=limits,qos"])
    slurm.run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=5")
    with leading(tmp_path, slurm.environment) as leader:
        waits = [leader.start(COUNT) for _ in range(30)]
        assert all(wait().outcome.succeeded for wait in waits)
    assert sum("QOSMaxSubmitJobPerUserLimit" in text for text in leader.said) == 1
    assert Path("runs.txt").read_text() == "ran\n" * 30


def test_a_request_that_can_never_fit_fails_alone(slurm, tmp_path):
    with leading(tmp_path, slurm.environment, check_limits="no", poll_interval="2s") as leader:
        other = leader.start(UNTIL_GO)
        huge, endless = leader.start("true", mem="1TiB"), leader.start("true", queue="short", walltime="1h")
        assert "Requested node configuration is not available" in huge().message
        assert "could never start: PartitionTimeLimit" in endless().message
        Path("go").touch()
        assert other().outcome.succeeded
    assert slurm.live_jobs() == []


def test_no_account_and_no_accounting_and_a_short_memory(start_slurm, wrappers, tmp_path):
    watched = wrappers(start_slurm(conf=["MinJobAge=2"]))
    watched.wrap("sbatch", 'echo "$@" >>arguments; exec "$REAL" "$@"')
    with leading(tmp_path, watched.environment) as leader:
        good, bad = leader.run("true").outcome, leader.run("exit 3").outcome
    assert (good.cause, bad.cause, bad.detail) == (Cause.SUCCESS, Cause.EXIT_CODE, "3")
    assert "--account" not in Path("arguments").read_text()


def test_the_controller_goes_away(slurm, tmp_path):
    with leading(tmp_path, slurm.environment, poll_interval="1s", command_timeout="3s") as leader:
        first = leader.start(f"{COUNT}; {UNTIL_GO}")
        started()
        with slurm.outage():
            second = leader.start(COUNT, cpus=2)
            wait_for(lambda: any("no clear answer" in text for text in leader.said), "the warning")
            Path("go").touch()
            assert first().outcome.succeeded
        assert second().outcome.succeeded
    assert sum("no clear answer" in text for text in leader.said) == 1
    assert Path("runs.txt").read_text() == "ran\n" * 2
    assert slurm.live_jobs() == []


def test_a_stale_record_of_success_ends_no_job(slurm, wrappers, tmp_path):
    stale = wrappers(slurm)
    stale.wrap("squeue", '"$REAL" "$@" | sed s/RUNNING/COMPLETED/')
    with leading(tmp_path, stale.environment, poll_interval="1s") as leader:
        wait = leader.start(f"{UNTIL_GO}; exit 3")
        started()
        wait_for(lambda: leader.session._driver.dispatcher.tracker.to_explain, "the stale answer")
        Path("go").touch()
        assert wait().outcome.detail == "3"


def test_a_time_limit_with_exit_code_zero(slurm, tmp_path):
    with flow(tmp_path, slurm.environment, "outstays", "--slurmTime", 5) as run:
        wait_for(lambda: Path("id").exists() and Path("id").read_text(), "the job")
        slurm.hurry(Path("id").read_text())
        text = run.fails().text
    assert "failed: time limit" in text
    assert "Exit reason: TIMELIMIT" in text
    assert "runs again" not in text


def test_a_job_killed_for_memory_is_retried_with_twice_as_much(slurm, tmp_path):
    run = flow(tmp_path, slurm.environment, "hungry", "--retryCount", 1, "--anybatchWarmStart", "no").succeeds()
    assert "Exit reason: MEMLIMIT" in run.text
    assert "asks for 762.94 MiB of memory" in run.text
    assert run.stdout == '[500000000, "763"]\n'


def test_a_requeued_job_waits_for_slurms_own_rerun(slurm, wrappers, tmp_path):
    counted = wrappers(slurm)
    counted.wrap("sbatch")
    with leading(tmp_path, counted.environment) as leader:
        wait = leader.start(f"exec flock --nonblock lock bash -c {shlex.quote(UNTIL_GO)}")
        id = started()
        slurm.run("scontrol", "requeue", id)
        wait_for(lambda: any("preempted" in text for text in leader.said), "the verdict")
        # A node refuses a job in the second in which it finished ending the earlier run.
        slurm.run("scontrol", "update", f"JobId={id}", "StartTime=now+3")
        assert started(2) == id
        Path("go").touch()
        assert wait().outcome.succeeded
    assert counted.calls["sbatch"] == 1


def test_preemption_by_cancelling_is_final_and_the_job_runs_again(start_slurm, tmp_path):
    conf = ["PreemptType=preempt/partition_prio", "PreemptMode=CANCEL", "PartitionName=urgent Nodes=ALL PriorityTier=9"]
    slurm = start_slurm(conf=conf)
    with leading(tmp_path, slurm.environment) as leader:
        wait = leader.start(UNTIL_GO)
        first = started()
        slurm.run("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
        assert started(2) != first
        Path("go").touch()
        assert wait().outcome.succeeded
    assert any("at no cost in retries: preempted" in text for text in leader.said)


def test_a_cancel_by_someone_else_is_named(slurm_with_accounting, tmp_path):
    with leading(tmp_path, slurm_with_accounting.environment) as leader:
        wait = leader.start(UNTIL_GO)
        slurm_with_accounting.run("scancel", started())
        assert "failed: cancelled" in wait().message


def test_a_job_on_a_node_given_up_is_ended_before_it_runs_again(slurm, tmp_path):
    with leading(tmp_path, slurm.environment, poll_interval="1s") as leader:
        wait = leader.start(f"exec flock --nonblock lock bash -c {shlex.quote(UNTIL_GO)}", extra="--no-requeue")
        node = slurm.job_record(started())["NodeList"]
        slurm.kill_node_daemon(node)
        slurm.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")
        started(2)
        Path("go").touch()
        assert wait().outcome.succeeded
    assert any("at no cost in retries: node lost" in text for text in leader.said)


def test_nodes_that_cannot_see_the_run_directory_fail_the_job(slurm, tmp_path):
    private = Path("/var/tmp", tmp_path.name)
    try:
        with leading(tmp_path, slurm.environment, dir=str(private)) as leader:
            result = leader.run("true")
    finally:
        shutil.rmtree(private)
    assert result.outcome.cause is Cause.NEVER_STARTED
    assert "the run directory (choose a shared one with the dir setting)" in result.message


def test_jobs_flow_through_a_small_window_and_two_gpus_run_once(slurm, tmp_path):
    Path("Snakefile").write_text(
        'rule all:\n    input: "gpus", expand("{n}.out", n=range(30))\n'
        'rule many:\n    output: "{n}.out"\n    shell: "squeue -h -r -t PD,R | wc -l >{output}"\n'
        'rule gpus:\n    output: "gpus"\n    resources: gpu=2\n'
        '    shell: "echo $SLURM_GPUS_ON_NODE | tee -a lines >gpus"\n'
    )
    snakemake(tmp_path, slurm.environment, "--jobs", 3, "--scheduler", "greedy").succeeds()
    # One that has just left can still be in Slurm's books.
    assert 2 <= max(int(path.read_text()) for path in tmp_path.glob("*[0-9].out") if path.stem.isdigit()) <= 4
    assert Path("lines").read_text() == "2\n"


@pytest.mark.parametrize("engine", ["snakemake", "toil"])
def test_the_leader_is_itself_a_job(slurm, tmp_path, engine):
    Path("Snakefile").write_text(
        'rule steps:\n    output: "said"\n    resources: mem_mb=382\n'
        '    shell: "srun printenv SLURM_JOB_NAME SLURM_MEM_PER_NODE >{output}"\n'
    )
    shutil.copy(FLOWS, tmp_path)
    leader = {
        "snakemake": f"{PROGRAMS}/snakemake --executor anybatch --jobs 1",
        "toil": f"TOIL_HISTORY=False {sys.executable} flows.py store --flow steps --batchSystem anybatch >said",
    }
    slurm.run("sbatch", "--mem-per-cpu=1000", "--output=leader.log", f"--wrap={leader[engine]}; echo $? >code")
    wait_for(lambda: Path("code").exists() and Path("code").read_text(), "the leader", timeout=200)
    assert Path("code").read_text() == "0\n", Path("leader.log").read_text()
    assert "steps." in Path("said").read_text()
    assert "382" in Path("said").read_text()


@pytest.mark.schedulers("lsf", "pbs", "torque")
def test_the_leader_is_a_job_on_the_other_schedulers(cluster, tmp_path):
    variable = cluster.open().names.id[0]
    Path("Snakefile").write_text(f'rule inner:\n    output: "inner"\n    shell: "echo ${variable} >{{output}}"\n')
    with leading(tmp_path, cluster.environment) as leader:
        outer = leader.run(f"echo ${variable} >outer; {PROGRAMS}/snakemake --executor anybatch --jobs 1")
    assert outer.outcome.succeeded, outer.message
    assert "\n" != Path("inner").read_text() != Path("outer").read_text()


def test_allocations_that_cannot_be_cancelled_are_listed(slurm, tmp_path):
    with leading(tmp_path, slurm.environment, command_timeout="2s") as leader:
        leader.start(UNTIL_GO, extra="--hold")
        wait_for(slurm.live_jobs, "the submission")
        (id,) = slurm.live_jobs()
        wait_for(lambda: id in Path(leader.session.run.record).read_text().rpartition('"ids"')[2][:20], "its id")
        with slurm.outage():
            leader.session._driver.close(patience=3)
    assert any(f"not seen to end: {id}." in text for text in leader.said)
    assert cancel_run(leader.session.run, slurm.open()) == []
    assert slurm.live_jobs() == []
