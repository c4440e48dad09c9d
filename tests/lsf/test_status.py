"""What the answers of `bjobs`, `bsub` and `bkill` are taken to mean."""

import json

import pytest

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.schedulers.base import LimitReached, Rejected, State, Status, Submission, Unavailable
from anybatch.schedulers.commands import Reply
from tests.lsf.scripted import scripted

MODERN = {"version": "10.1.0.14"}
TIME = "Sat Jan  2 15:00:46:"


def listing(*records):
    return json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records})


def status(**fields):
    return scripted({"bjobs -a": listing({"JOBID": "1", **fields})}, **MODERN).status({"1": "a"})["1"]


def asked(lsf):
    return [line for line in lsf.commands.lines if line.startswith(("bjobs", "bhist", "bacct", "bkill", "bsub"))]


@pytest.mark.parametrize(
    ("words", "state"),
    [
        ("PEND PROV WAIT", State.PENDING),
        ("PSUSP", State.HELD),
        ("RUN POST_DONE NOVEL", State.RUNNING),
        ("USUSP SSUSP", State.SUSPENDED),
        ("UNKWN", State.UNREACHABLE),
    ],
)
def test_live_states(words, state):
    for word in words.split():
        found = status(STAT=word)
        assert (found.state, found.cause, found.hopeless) == (state, None, False)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("MEMLIMIT SWAP", Cause.OUT_OF_MEMORY),
        ("RUNLIMIT CPULIMIT DEADLINE", Cause.TIME_LIMIT),
        ("OWNER FORCE_OWNER ADMIN FORCE_ADMIN BUCKET_KILL", Cause.CANCELLED),
        ("PREEMPT WINDOW LOAD CHKPNT REQUEUE_OWNER REQUEUE_ADMIN", Cause.PREEMPTED),
        ("ZOMBIE REMOVE_HUNG_JOB", Cause.NODE_LOST),
        ("CWD_NOTEXIST", Cause.NEVER_STARTED),
        ("EXTERNAL_SIGNAL PROCESSLIMIT THREADLIMIT", Cause.SIGNAL),
    ],
)
def test_the_reason_decides_whatever_the_state_and_code(terms, cause):
    for reason in (f"TERM_{term}: why" for term in terms.split()):
        for state, code in ("EXIT", "1"), ("EXIT", "140"), ("EXIT", ""), ("DONE", ""):
            found = status(STAT=state, EXIT_CODE=code, EXIT_REASON=reason)
            assert (found.state, found.cause, found.detail) == (State.ENDED, cause, reason)


def test_endings_without_a_known_reason():
    assert status(STAT="DONE", MAX_MEM="9 Mbytes", RUNTIMELIMIT="10.0/h", EXEC_HOST="2*h1:h2") == Status(
        State.ENDED, Cause.SUCCESS, exit_code=0, time_limit=600, host="h1"
    )
    assert status(STAT="EXIT", EXIT_CODE="140", RUNTIMELIMIT="00:10:00").cause is Cause.EXIT_CODE
    assert status(STAT="EXIT", EXIT_CODE="").cause is Cause.UNKNOWN
    assert status(STAT="ZOMBI").cause is Cause.NODE_LOST
    novel = status(STAT="DONE", EXIT_REASON="TERM_NOVEL: x")
    assert (novel.cause, novel.detail) == (Cause.UNKNOWN, "TERM_NOVEL: x")


def test_done_at_the_run_limit_is_no_success():
    assert status(STAT="DONE", RUN_TIME="61 second(s)", RUNTIMELIMIT="1.0").cause is Cause.TIME_LIMIT
    assert status(STAT="DONE", RUN_TIME="00:00:59", RUNTIMELIMIT="00:01:00").cause is Cause.SUCCESS


def test_a_dependency_that_cannot_be_met_is_hopeless():
    assert status(STAT="PEND", PEND_REASON="Dependency condition invalid or never satisfied;").hopeless


def test_an_exit_without_code_or_reason_is_looked_up():
    report = f"Job <1>, Job Name <a>, User <u>, Status <EXIT>\n{TIME} Exited by signal 11. The CPU time used is 0.\n"
    lsf = scripted({"bjobs -a": listing({"JOBID": "1", "STAT": "EXIT"}), "bjobs -l 1": report}, **MODERN)
    assert lsf.status({"1": "a"}) == {"1": Status(State.ENDED, Cause.SIGNAL, "ended by signal 11")}


def test_valid_rows_count_beside_chatter_and_status_255():
    rows = listing({"JOBID": "1", "JOBINDEX": "2", "STAT": "RUN"}, {"JOBID": "2", "ERROR": "Job <2> is not found"})
    lsf = scripted({"bjobs": Reply(255, f"{{site}} Please wait ...\n{rows}\nbye")}, **MODERN)
    found = lsf.status({"1[2]": "a", "1[3]": "a", "2": "b"})
    assert {id: answer.state for id, answer in found.items()} == {"1[2]": State.RUNNING, "2": State.GONE}


@pytest.mark.parametrize("status_format", ["json", "delimited", "table"])
@pytest.mark.parametrize(
    "reply",
    [
        Reply(255, listing(), "Connection refused by server"),
        Reply(255, "", "Failed in an LSF library call: LIM is down; try later"),
        Reply(None, "Job <1> is not found", "LSF is down. Please wait ..."),
        Reply(0),
        Reply(127),
    ],
)
def test_a_failed_query_is_never_an_empty_queue(status_format, reply):
    lsf = scripted({"bjobs": reply}, status_format=status_format)
    with pytest.raises(Unavailable):
        lsf.status({"1": "a"})
    with pytest.raises(Unavailable):
        lsf.find(Submission("a", Shape()))
    assert len(asked(lsf)) == 2


def test_broken_json_is_asked_again_as_text_this_once():
    answers = {
        "bjobs -a -json": '{"COMMAND":"bjobs","RECORDS":[{"A":"x"y"}]}',
        "bjobs -a -noheader": "1|RUN|-|-|-|h|-|a",
    }
    lsf = scripted(answers, **MODERN)
    for _ in range(2):
        assert lsf.status({"1": "a"}) == {"1": Status(State.RUNNING, host="h")}
    assert [line.split()[2] for line in asked(lsf)] == ["-json", "-noheader"] * 2


def test_an_id_given_out_again_is_not_our_job():
    history = "".join(
        f"Job <1>, Job Name <{name}>, User <u>, Command <x>\n{TIME} {event}\n"
        for name, event in [("ours", "Exited with exit code 3."), ("other", "Done successfully.")]
    )
    answers = {"bjobs": listing({"JOBID": "1", "JOB_NAME": "other", "STAT": "DONE"})}
    assert scripted(answers, **MODERN).status({"1": "ours"})["1"].state is State.GONE
    assert scripted(answers | {"bhist": history}, **MODERN).status({"1": "ours"})["1"].exit_code == 3


@pytest.mark.parametrize(
    ("report", "history", "cause"),
    [
        (f" MEMLIMIT\n  51200 K\n{TIME} Exited with exit code 130.\n MAX MEM: 314 Mbytes;", "", Cause.OUT_OF_MEMORY),
        (f" MEMLIMIT\n  51200 K\n{TIME} Exited with exit code 130.\n MAX MEM: 8 Mbytes;", "", Cause.EXIT_CODE),
        (f" RUNLIMIT\n 1.0 min\n{TIME} Exited with exit code 140.", "", Cause.TIME_LIMIT),
        (f" RUNLIMIT\n 1.0 min\n{TIME} Started on <h>;\nSat Jan  2 15:01:47: Exited", "", Cause.TIME_LIMIT),
        (f"{TIME} Exited", f"{TIME} Signal <KILL> requested by user or administrator <u>;", Cause.CANCELLED),
    ],
)
def test_a_fork_names_no_reason_so_it_is_deduced(report, history, cause):
    heading = "Job <1>, Job Name <a>, User <u>, Command <x>\n"
    answers = {
        "bjobs -a -w": "1 u EXIT q h1 h2 a Jan  2 15:00",
        "bjobs -l": heading + report,
        "bhist": heading + history,
    }
    assert scripted(answers, version="volclava 2.2").status({"1": "a"})["1"].cause is cause


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(255, stderr="User <u>: Pending job threshold reached. Job not submitted."), LimitReached),
        (Reply(255, stderr="Job array index too large. Job not submitted."), LimitReached),
        (Reply(255, stderr="Connection refused by server. Job not submitted."), Unavailable),
        (Reply(255, stderr="Failed in an LSF library call: LIM is down; try later. Job not submitted."), Unavailable),
        (Reply(255, stderr="ssh: the connection was closed"), Unavailable),
        (Reply(0), Unavailable),
        (Reply(-9), Unavailable),
        (Reply(255, stderr="Cannot connect to LSF. Please wait ...\nNo such queue. Job not submitted."), Rejected),
        (Reply(255, stderr="bsub: illegal option -- Y\nUsage: bsub"), Rejected),
        (Reply(127, stderr="bsub: No such file or directory"), Rejected),
    ],
)
def test_why_a_submission_failed(reply, error):
    with pytest.raises(error):
        scripted({"bsub": reply}).submit(Submission("a", Shape()))


def test_an_id_printed_before_a_time_out_counts():
    lsf = scripted({"bsub": Reply(None, "Job <7> is submitted to queue <q>.")})
    assert lsf.submit(Submission("a", Shape(), count=2)) == ["7[1]", "7[2]"]


def test_an_oversized_array_is_never_sent():
    lsf = scripted(array_limit="2")
    with pytest.raises(LimitReached):
        lsf.submit(Submission("a", Shape(), count=3))
    assert asked(lsf) == []


def test_bkill_never_gets_an_id_that_means_all_jobs():
    lsf = scripted({"bkill": ""})
    lsf.cancel(["0", "", "-u", "00", "5[0]"])
    lsf.cancel(["5[1]", "0", "6", "5[2]"])
    assert asked(lsf) == ["bkill 6 5[1-2]"]


def test_bkill_fails_only_if_a_job_may_live_on():
    harmless = "Job <1>: Job has already finished\nJob <2>: No matching job found\nJob <3>: Operation is in progress\n"
    scripted({"bkill": Reply(255, stderr=harmless)}).cancel(["1", "2", "3"])
    for reply in (
        Reply(255, stderr=f"{harmless}Job <4>: Connection refused by server"),
        Reply(None, harmless),
        Reply(127),
    ):
        with pytest.raises(Unavailable):
            scripted({"bkill": reply}).cancel(["1", "2", "3", "4"])
