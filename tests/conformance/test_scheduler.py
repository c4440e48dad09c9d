import re
import shlex
import sys

import pytest

from anybatch.model.cause import Cause
from anybatch.schedulers.base import Rejected, State, Unavailable
from tests.support.jobs import OVER, Jobs

UNTIL_RELEASED = "echo up >started; until [ -e released ]; do ls >/dev/null; sleep 0.2; done"


def assert_ended(cluster, status, *causes, exit_code=None):
    if status.state is State.GONE and not cluster.keeps_history:
        return
    assert status.state is State.ENDED
    assert status.cause in causes, status
    if exit_code is not None:
        assert status.exit_code == exit_code


def test_the_scheduler_is_detected_and_its_site_discovered(cluster):
    scheduler = cluster.open(scheduler="auto")
    assert scheduler.name == cluster.scheduler
    assert scheduler.site.array_limit >= 1
    assert any(queue.usable for queue in scheduler.site.queues)
    assert re.search(r"\d", scheduler.site.version)


def test_a_job_runs_once_and_is_followed_to_its_end(cluster, jobs, tmp_path):
    scheduler = jobs.scheduler
    submission = jobs.submission(
        f'echo "${scheduler.names.id[0]} ${{{scheduler.names.index}:-0}}" >>seen; {UNTIL_RELEASED}'
    )
    assert scheduler.find(submission) == []
    ids = jobs.send(submission)
    assert len(ids) == 1
    assert scheduler.find(submission) == ids

    jobs.read("started")
    jobs.running(ids)
    (tmp_path / "released").touch()
    assert_ended(cluster, *jobs.endings(ids), Cause.SUCCESS, exit_code=0)
    number = re.match(r"\d+", ids[0])[0]
    assert re.fullmatch(rf"{number}\S* 0\n", jobs.read("seen"))


def test_an_array_is_one_call_and_each_element_has_its_own_ending(cluster, jobs):
    scheduler = jobs.scheduler
    if scheduler.site.array_limit < 3:
        pytest.skip("this site allows no arrays")
    index = f"${scheduler.names.index}"
    submission = jobs.submission(f"echo {index} >>element{index}; sleep 1; exit $(({index} - 1))", 3)
    ids = jobs.send(submission)
    assert scheduler.commands.calls[cluster.submit_program] == 1
    assert len(set(ids)) == 3
    assert scheduler.find(submission) == ids

    first, second, third = jobs.endings(ids)
    assert_ended(cluster, first, Cause.SUCCESS, exit_code=0)
    assert_ended(cluster, second, Cause.EXIT_CODE, exit_code=1)
    assert_ended(cluster, third, Cause.EXIT_CODE, exit_code=2)
    assert [jobs.read(f"element{number}") for number in (1, 2, 3)] == ["1\n", "2\n", "3\n"]


def test_a_failure_is_never_a_success(cluster, jobs):
    failed, killed = jobs.endings(jobs.submit("exit 42") + jobs.submit("kill -KILL $$"))
    assert_ended(cluster, failed, Cause.EXIT_CODE, exit_code=42)
    # A scheduler that starts the script from a shell of its own sees only that shell's 137.
    assert_ended(cluster, killed, Cause.SIGNAL, Cause.EXIT_CODE)


def test_many_jobs_are_polled_in_one_call(cluster, jobs):
    ids = [id for _ in range(4) for id in jobs.submit(UNTIL_RELEASED)]
    jobs.read("started")
    jobs.status(ids)
    before = jobs.scheduler.commands.calls.total()
    statuses = jobs.status(ids)
    assert jobs.scheduler.commands.calls.total() == before + 1
    assert statuses.keys() == set(ids)
    assert {status.state for status in statuses.values()} <= {State.PENDING, State.RUNNING}


def test_the_time_limit_is_named_even_if_the_script_then_exits_0(cluster, jobs):
    script = "trap 'exit 0' TERM INT USR2; echo up >started; sleep 3000 & wait"
    ids = jobs.submit(script, walltime=cluster.shortest_time_limit)
    jobs.read("started")
    cluster.hurry(ids[0])
    assert_ended(cluster, *jobs.endings(ids, cluster.seconds_to_time_out), Cause.TIME_LIMIT)


def test_the_memory_limit_is_named(cluster, jobs):
    hog = "import time; held = b'x' * (400 << 20); time.sleep(45)"
    script = f"{shlex.quote(sys.executable)} -c {shlex.quote(hog)} && echo yes >survived"
    [status] = jobs.endings(jobs.submit(script, memory=100 << 20))
    if not cluster.enforces_memory and (jobs.directory / "survived").exists():
        pytest.skip("this site does not enforce memory limits")
    assert_ended(cluster, status, Cause.OUT_OF_MEMORY)


def test_cancelling_ends_those_jobs_and_no_others(cluster, jobs):
    [bystander] = jobs.submit(UNTIL_RELEASED)
    jobs.read("started")
    [single] = jobs.submit("echo up >single; sleep 250")
    jobs.read("single")
    # On the test clusters this is more than fits, so that waiting elements are cancelled too.
    spared, *elements = jobs.submit("sleep 250", min(10, jobs.scheduler.site.array_limit))

    jobs.scheduler.cancel([single, *elements])
    first, *others = jobs.endings([single, *elements])
    assert_ended(cluster, first, Cause.CANCELLED)
    assert {status.cause for status in others} <= {Cause.CANCELLED, None}
    assert not any(status.state in OVER for status in jobs.status([bystander, spared]).values())
    jobs.scheduler.cancel([single, *elements])


def test_an_unknown_id_is_gone_and_does_not_hide_the_others(jobs):
    [known] = jobs.submit(UNTIL_RELEASED)
    unknown = re.sub(r"^\d+", lambda number: str((int(number[0]) + 500_000) % 999_999), known)
    statuses = jobs.scheduler.status({unknown: "check-never-submitted", known: jobs.names[known]})
    assert statuses[unknown].state is State.GONE
    assert statuses[known].state in (State.PENDING, State.RUNNING)


def test_a_refusal_comes_in_the_schedulers_words_and_leaves_no_job(jobs):
    submission = jobs.submission("true", queue="no_such_queue")
    with pytest.raises(Rejected, match=r"(?i)queue|partition"):
        jobs.send(submission)
    assert jobs.scheduler.find(submission) == []


def test_an_outage_is_no_news_and_the_job_survives_it(cluster, tmp_path):
    with Jobs(cluster.open(), tmp_path, interval=cluster.poll_interval, timeout=cluster.patience) as jobs:
        submission = jobs.submission(UNTIL_RELEASED)
        ids = jobs.send(submission)
        jobs.read("started")
        scheduler = jobs.scheduler
        patient = scheduler.commands.timeout
        with cluster.outage():
            scheduler.commands.timeout = 8
            for ask in (
                lambda: jobs.status(ids),
                lambda: scheduler.find(submission),
                lambda: scheduler.cancel(ids),
                lambda: jobs.submit("true"),
            ):
                with pytest.raises(Unavailable):
                    ask()
        scheduler.commands.timeout = patient
        jobs.running(ids)
        (tmp_path / "released").touch()
        assert_ended(cluster, *jobs.endings(ids), Cause.SUCCESS, exit_code=0)
