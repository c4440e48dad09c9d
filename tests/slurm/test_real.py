"""What only a real Slurm can show."""

import shlex
import sys
from dataclasses import replace

import pytest

from anybatch.model.cause import Cause
from anybatch.model.shape import Scratch
from anybatch.model.site import NodeType
from anybatch.schedulers.base import LimitReached, Rejected, State, Unavailable
from anybatch.schedulers.slurm import scheduler as slurm_module
from tests.support.jobs import Jobs
from tests.support.waiting import wait_for

MIB = 1 << 20


@pytest.fixture
def jobs(slurm, tmp_path):
    return Jobs(slurm.open(), tmp_path)


def test_discovery(slurm):
    scheduler = slurm.open(scheduler="auto")
    main, short = scheduler.site.queues
    assert (main.name, main.default, main.max_walltime, short.max_walltime) == ("main", True, 2 * 86400, 600)
    assert main.node_types == (NodeType(4, 16000 * MIB, 2),)
    assert scheduler.site.findings[0].source == "scontrol show config"
    assert scheduler.commands.calls == {"scontrol": 1}


def test_slurms_own_record_shows_what_was_declared(slurm, jobs):
    [id] = jobs.submit(
        'echo "$CUDA_VISIBLE_DEVICES" >>gpus',
        cpus_per_process=3,
        memory=1500 * MIB + 1,
        gpus_per_node=2,
        queue="short",
        props=(("avx2", True),),
        native=(("constraint", "ib|bigdisk"),),
        scratch=Scratch("local", "tmp", None, 100 * MIB),
    )
    jobs.endings([id])
    expected = {"NumCPUs": "3", "NumTasks": "1", "MinMemoryNode": "1501M", "TimeLimit": "00:05:00"}
    expected |= {"Partition": "short", "MinTmpDiskNode": "100M", "Features": "avx2&(ib|bigdisk)", "Account": "(null)"}
    assert expected.items() <= slurm.job_record(id).items()
    assert jobs.read("gpus") == "0,1\n"


def test_an_avoided_node_is_not_used_and_an_odd_output_path_stays_text(jobs, tmp_path):
    for name in ("50%j $(x)\né", "back\\slash %j"):
        submission = replace(jobs.submission("echo said"), avoid=("n1", "localhost"), output=str(tmp_path / name))
        [status] = jobs.endings(jobs.send(submission))
        assert (status.cause, status.host) == (Cause.SUCCESS, "n2")
        assert jobs.read(name) == "said\n"


def test_a_job_that_exists_after_a_failed_submit_is_found(slurm, wrappers, tmp_path):
    faulty = wrappers(slurm)
    faulty.wrap("sbatch", '"$REAL" "$@" >/dev/null; echo "Socket timed out on send/recv operation" >&2; exit 1')
    jobs = Jobs(slurm.open(faulty.environment), tmp_path)
    submission = jobs.submission("sleep 100", 12)
    with pytest.raises(Unavailable):
        jobs.send(submission)
    assert sorted(jobs.scheduler.find(submission)) == sorted(slurm.live_jobs())


def test_what_can_never_run_is_rejected_or_hopeless(jobs):
    too_big = jobs.submission("true", memory=1 << 40)
    with pytest.raises(Rejected, match="Requested node configuration is not available"):
        jobs.send(too_big)
    assert jobs.scheduler.find(too_big) == []
    with pytest.raises(Rejected, match="unrecognized option"):
        jobs.submit("true", extra=("--colour",))
    with pytest.raises(LimitReached):
        jobs.submit("true", 1001)

    ids = jobs.submit("true", walltime=3600, queue="short") + jobs.submit("true", nodes=3)
    ids += jobs.submit("true", cpus_per_process=50)
    # Slurm first says PartitionConfig, and names the limit at its next scheduling pass.
    reasons = {status.detail for status in jobs.until(ids, lambda status: status.hopeless)}
    assert reasons <= {"PartitionTimeLimit", "PartitionNodeLimit", "PartitionConfig"}


def test_the_users_variables_do_not_change_our_calls(slurm, tmp_path):
    variables = {"SBATCH_WAIT": "1", "SBATCH_ARRAY_INX": "1-9", "SBATCH_EXPORT": "NONE", "SBATCH_JOB_NAME": "mine"}
    variables |= {"SQUEUE_PARTITION": "main", "SQUEUE_ACCOUNT": "x", "SQUEUE_FORMAT": "%j", "SLURM_BITSTR_LEN": "8"}
    variables |= {"SCANCEL_INTERACTIVE": "true", "SCANCEL_STATE": "SUSPENDED", "SBATCH_PARTITION": "short", "KEPT": "1"}
    jobs = Jobs(slurm.open(slurm.environment | variables), tmp_path)
    ids = jobs.submit('echo "$KEPT $SLURM_JOB_PARTITION" >seen; sleep 100')
    assert slurm.live_jobs() == ids
    assert jobs.read("seen") == "1 short\n"
    jobs.running(ids)

    held = jobs.submit("true", 200, extra=("--hold",))
    jobs.scheduler.cancel(ids + held[::2])
    states = [status.state for status in jobs.status(held).values()]
    assert states == [State.GONE, State.HELD] * 100
    assert jobs.endings(ids)[0].cause is Cause.CANCELLED
    assert jobs.scheduler.commands.calls["scancel"] == 1


def test_a_leader_that_is_itself_a_job_passes_on_nothing_of_its_allocation(jobs, slurm):
    leader = (
        "import os; from anybatch.schedulers.registry import open_scheduler; from anybatch.settings import Settings;"
        "from anybatch.schedulers.base import Submission; from anybatch.model.shape import Shape;"
        "script = 'srun printenv SLURM_MEM_PER_NODE SLURM_MEM_PER_CPU >draft 2>&1; mv draft inner';"
        "open_scheduler(Settings(), os.environ).submit(Submission('inner', Shape(memory=300 << 20), 1, script))"
    )
    jobs.submit(f"{shlex.quote(sys.executable)} -c {shlex.quote(leader)}", memory=1000 * MIB, memory_is_per_cpu=True)
    assert [line for line in jobs.read("inner").splitlines() if "exit code 1" not in line] == ["300"]


def test_preemption_and_a_lost_node(start_slurm, tmp_path, monkeypatch):
    partitions = ["requeues Nodes=n1 PreemptMode=REQUEUE", "cancels Nodes=n1 PreemptMode=CANCEL"]
    partitions += ["urgent Nodes=n1 PriorityTier=9 PreemptMode=OFF"]
    conf = ["PreemptType=preempt/partition_prio", "PreemptMode=CANCEL", *(f"PartitionName={p}" for p in partitions)]
    slurm = start_slurm(conf=conf)
    jobs = Jobs(slurm.open(), tmp_path)
    requeued, cancelled = jobs.submit("sleep 200", queue="requeues"), jobs.submit("sleep 200", queue="cancels")
    lost = jobs.submit("echo up >started; sleep 200", props=(("bigdisk", True),), extra=("--no-requeue",))
    jobs.running(requeued + cancelled + lost)
    jobs.read("started")

    monkeypatch.setattr(slurm_module, "REQUEUE_SECONDS", 1)
    jobs.submit("sleep 200", queue="urgent", cpus_per_process=4)
    assert jobs.until(requeued, lambda status: status.state is not State.RUNNING)[0].state is State.PENDING
    assert jobs.endings(cancelled)[0].cause is Cause.PREEMPTED

    slurm.crash_node("n2")
    slurm.start_node_daemon("n2")
    [status] = jobs.endings(lost)
    assert (status.cause, status.host) == (Cause.NODE_LOST, "n2")


def test_with_accounting(start_slurm, tmp_path):
    conf = ["AccountingStorageEnforce=limits,qos", "MinJobAge=2", "PartitionName=capped Nodes=ALL QOS=normal"]
    slurm = start_slurm(accounting=True, conf=conf)
    limits = ["MaxSubmitJobsPerUser=5", "MaxWall=30", "MaxTRESPerJob=cpu=2", "Flags=DenyOnLimit"]
    slurm.run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", *limits)
    capped = wait_for(lambda: (queue := slurm.open().site.queues[-1]).max_walltime and queue, "the QOS")
    assert (capped.max_walltime, capped.max_cpus) == (1800, 2)

    jobs = Jobs(slurm.open(), tmp_path)
    with pytest.raises(LimitReached, match="QOSMaxSubmitJobPerUserLimit"):
        jobs.submit("true", 6)
    with pytest.raises(Rejected, match="QOSMaxWallDurationPerJobLimit"):
        jobs.submit("true", 2, walltime=3600)

    [elsewhere] = jobs.submit("sleep 200", cluster="test")
    assert elsewhere.endswith("@test")
    jobs.running([elsewhere])
    slurm.run("scancel", elsewhere.partition("@")[0])
    jobs.until([elsewhere], lambda status: "CANCELLED by root" in status.detail)

    ids = jobs.submit("exit $((SLURM_ARRAY_TASK_ID * 3 - 3))", 2)

    def forgotten():
        # Otherwise Slurm purges its records only once a minute.
        slurm.run("scontrol", "reconfigure")
        return not slurm.run("squeue", "--noheader", "--states=all")

    wait_for(forgotten, "Slurm to forget the jobs", timeout=150, interval=2)
    assert [(status.cause, status.exit_code) for status in jobs.status(ids).values()] == [
        (Cause.SUCCESS, 0),
        (Cause.EXIT_CODE, 3),
    ]
    assert jobs.scheduler.status({ids[0]: "a-later-job"})[ids[0]].state is State.GONE
