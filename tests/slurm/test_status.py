import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.schedulers.base import State, Submission, Unavailable
from anybatch.schedulers.commands import Reply
from anybatch.schedulers.slurm import scheduler
from anybatch.schedulers.slurm.ids import compress, expand
from anybatch.schedulers.slurm.states import read_sacct, read_squeue
from tests.slurm.scripted import row, scripted

NO_ACCOUNTING = Reply(1, stderr="Slurm accounting storage is disabled")


def status_of(squeue, sacct=NO_ACCOUNTING):
    return scripted(squeue=squeue, sacct=sacct).status({"7": "ours"})["7"]


@pytest.mark.parametrize(
    ("word", "state"),
    [
        *((word, State.PENDING) for word in ("PENDING", "REQUEUED", "REQUEUE_FED")),
        *((word, State.HELD) for word in ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")),
        *((word, State.SUSPENDED) for word in ("SUSPENDED", "STOPPED")),
        *((word, State.RUNNING) for word in ("RUNNING", "CONFIGURING", "COMPLETING", "RESIZING", "SIGNALING")),
        *((word, State.RUNNING) for word in ("STAGE_OUT", "POWER_UP_NODE", "REVOKED", "NOT_INVENTED_YET")),
    ],
)
def test_a_live_job_has_no_cause(word, state):
    status = status_of(row(state=word, nodes="n[07-09],gpu3"))
    assert (status.state, status.cause, status.host, status.time_limit) == (state, None, "n07", 600)


@pytest.mark.parametrize(
    ("line", "cause", "exit_code"),
    [
        (row(state="COMPLETED"), Cause.SUCCESS, 0),
        (row(state="FAILED", status=768), Cause.EXIT_CODE, 3),
        (row(state="FAILED", status="3:0"), Cause.EXIT_CODE, 3),
        (row(state="FAILED", status="0:9", reason="RaisedSignal:9(Killed)"), Cause.SIGNAL, None),
        (row(state="FAILED", status=9, reason="JobLaunchFailure"), Cause.SIGNAL, None),
        (row(state="FAILED", status=4021, reason="JobLaunchFailure"), Cause.NEVER_STARTED, None),
        (row(state="FAILED", status=1, nodes="", reason="BadConstraints"), Cause.NEVER_STARTED, None),
        (row(state="TIMEOUT"), Cause.TIME_LIMIT, None),
        (row(state="DEADLINE", nodes=""), Cause.NEVER_STARTED, None),
        (row(state="OUT_OF_MEMORY", status=253), Cause.OUT_OF_MEMORY, None),
        (row(state="CANCELLED", status=15), Cause.CANCELLED, None),
        (row(state="PREEMPTED", requeue=0), Cause.PREEMPTED, None),
        (row(state="NODE_FAIL", status=4294967294), Cause.NODE_LOST, None),
        (row(state="BOOT_FAIL"), Cause.NEVER_STARTED, None),
    ],
)
def test_each_ending_has_its_cause(line, cause, exit_code):
    status = status_of(line)
    assert (status.state, status.cause, status.exit_code) == (State.ENDED, cause, exit_code)


@pytest.mark.parametrize(
    ("reason", "partition", "state", "hopeless"),
    [
        *(
            (reason, "main", State.PENDING, False)
            for reason in ("Priority", "QOSMaxCpuPerUserLimit", "AssocGrpCpuLimit")
        ),
        ("ReqNodeNotAvail, Reserved for maintenance", "main", State.PENDING, False),
        ("PartitionDown", "main", State.PENDING, False),
        ("JobHeldUser", "main", State.HELD, False),
        ("PartitionTimeLimit", "short,main", State.PENDING, False),
        *((reason, "main", State.PENDING, True) for reason in ("PartitionTimeLimit", "PartitionConfig", "QOSMinGRES")),
        ("QOSMaxWallDurationPerJobLimit", "main", State.PENDING, True),
        ("AssocMaxMemPerJob", "main", State.PENDING, True),
        ("DependencyNeverSatisfied", "short,main", State.PENDING, True),
        ("launch failed requeued held", "main", State.HELD, True),
        ("user_env_retrieval_failed_requeued_held", "main", State.HELD, True),
        ("JobHoldMaxRequeue", "main", State.HELD, True),
    ],
)
def test_a_wait_that_cannot_end_is_hopeless(reason, partition, state, hopeless):
    status = status_of(row(state="PENDING", reason=reason, partition=partition, nodes=""))
    assert (status.state, status.hopeless, status.detail) == (state, hopeless, reason)


def test_preempted_is_final_only_once_slurm_has_had_time_to_requeue(monkeypatch):
    slurm = scripted()

    def seen(word, seconds):
        monkeypatch.setattr(scheduler, "monotonic", lambda: seconds)
        slurm.commands.replies["squeue"] = row(state=word)
        status = slurm.status({"7": "ours"})["7"]
        return status.cause or status.state

    assert seen("PREEMPTED", 0) == State.RUNNING
    assert seen("PENDING", 60) == State.PENDING
    assert seen("PREEMPTED", 120) == State.RUNNING
    assert seen("PREEMPTED", 121) == State.RUNNING
    assert seen("PREEMPTED", 180) == Cause.PREEMPTED


@pytest.mark.parametrize(
    "reply",
    [
        Reply(1, stderr="slurm_load_jobs error: Socket timed out on send/recv operation"),
        Reply(0, stderr="slurm_load_jobs error: Unable to contact slurm controller (connect failure)"),
        Reply(None, row(8), "squeue gave no answer in 60 s"),
        Reply(-11),
        Reply(0, "    7      main     ours     user  R       0:05      1 n1\n"),
    ],
)
def test_a_failed_query_is_never_an_empty_queue(reply):
    with pytest.raises(Unavailable):
        status_of(reply)


def test_notices_and_other_jobs_names_do_not_disturb():
    answer = "Maintenance on 7 May | see the news\n" + row(8, name="a|b\n7|COMPLETED") + row(7)
    assert status_of(answer).state is State.RUNNING
    assert status_of("Maintenance on 7 May\n").state is State.GONE


def test_accounting_explains_a_forgotten_job():
    sacct = "7|COMPLETED|0:0|7|00:10:00|n1|ours\n7.batch|OUT_OF_MEMORY|0:125|7.batch||n1|batch\n"
    status = status_of("", sacct)
    assert status.cause is Cause.OUT_OF_MEMORY


@pytest.mark.parametrize(
    "sacct",
    [
        "7|COMPLETED|0:0|7|00:10:00|n1|last-years-job\n",
        "7|RUNNING|0:0|7|00:10:00|n1|ours\n",
        Reply(1, stderr="sacct: error: Problem talking to the database: Connection refused"),
    ],
)
def test_a_stale_record_or_a_dead_database_gives_no_verdict(sacct):
    assert status_of("", sacct).state is State.GONE


def test_a_reused_id_is_not_ours_but_a_renamed_job_is():
    slurm = scripted(sbatch="7\n", squeue=row(name="renamed"), sacct=NO_ACCOUNTING)
    assert slurm.status({"7": "ours"})["7"].state is State.GONE
    slurm.submit(Submission("ours", Shape()))
    assert slurm.status({"7": "ours"})["7"].state is State.RUNNING


def test_absent_accounting_is_asked_once():
    slurm = scripted(squeue="", sacct=NO_ACCOUNTING)
    slurm.status({"7": "ours"})
    slurm.status({"8": "ours"})
    assert slurm.commands.calls == {"squeue": 2, "sacct": 1}


@pytest.mark.parametrize("as_arrays", [True, False])
def test_jobs_take_few_commands_within_the_argument_limit(as_arrays):
    numbers = range(60_000_000, 60_000_046 if as_arrays else 60_046_000)
    ids = [f"{number}_{index}" for number in numbers for index in range(1, 1001)] if as_arrays else map(str, numbers)
    names = dict.fromkeys(ids, "ours")
    listing = "".join(row(number, "PENDING", indices="1-1000" if as_arrays else "N/A") for number in numbers)
    slurm = scripted(squeue=listing, sacct="", scancel="")
    assert {status.state for status in slurm.status(names).values()} == {State.PENDING}
    slurm.commands.replies["squeue"] = ""
    assert len(slurm.status(names)) == 46_000
    slurm.cancel(list(names))

    batches = 1 if as_arrays else 5
    assert slurm.commands.calls == {"squeue": 2, "sacct": batches, "scancel": batches}
    assert max(len(" ".join(argv)) for argv in slurm.commands.history) < 128 << 10
    cancelled = [word for argv in slurm.commands.history if argv[0] == "scancel" for word in argv[1:]]
    assert [id for word in cancelled for id in expand(word)] == list(names)


def test_cancelling_an_ended_job_is_no_error_but_a_refusal_is():
    error = "scancel: error: Kill job error on job id 7: "
    scripted(scancel=Reply(1, stderr=f"{error}Job/step already completing or completed")).cancel(["7"])
    for reply in (Reply(1, stderr=f"{error}Access/permission denied"), Reply(0, stderr=f"{error}Socket timed out")):
        with pytest.raises(Unavailable):
            scripted(scancel=reply).cancel(["7"])


def test_ranges_may_have_steps_and_a_throttle():
    assert list(expand("7_[1-5:2,9%4]")) == ["7_1", "7_3", "7_5", "7_9"]


@given(st.sets(st.builds("{}{}".format, st.integers(1, 3), st.just("") | st.integers(1, 30).map("_{}".format))))
def test_compressing_names_exactly_the_same_jobs(ids):
    assert sorted(id for word in compress(ids) for id in expand(word)) == sorted(ids)


@given(st.lists(st.sampled_from(["7", "7.0", "0:0", "FAILED", "N/A", "\n", "²", "1-", ""]) | st.text(max_size=3)))
def test_no_answer_crashes_the_parsers(fields):
    text = "|".join(fields * 3)
    assert all(record.status.state in State for record in read_squeue(text) + read_sacct(text))
