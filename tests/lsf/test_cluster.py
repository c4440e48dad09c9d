"""Whole commands against stand-in sites of several ages and configurations."""

import shlex
import sys
from contextlib import ExitStack

import pytest

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.schedulers.base import LimitReached, State, Submission
from tests.lsf.cluster import LsfCluster
from tests.lsf.standin.installation import Installation
from tests.support.waiting import wait_for

GiB = 2**30
SLEEP = "#!/bin/sh\nsleep 300\n"


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield lambda **configuration: stack.enter_context(LsfCluster(tmp_path, Installation(**configuration)))


def submit(lsf, name, script=SLEEP, count=1, **shape):
    return dict.fromkeys(lsf.submit(Submission(name, Shape(**shape), count, script)), name)


@pytest.mark.parametrize("version", ["9.1.3", "10.1.0.14"])
@pytest.mark.parametrize("unit", [None, "KB", "MB", "GB"])
@pytest.mark.parametrize("per_task", [False, True])
def test_two_gib_is_two_gib_in_every_unit(site, version, unit, per_task):
    cluster = site(version=version, unit=unit, reserves_per_task=per_task)
    [id] = submit(cluster.open(), "a", cpus_per_process=2, memory=2 * GiB)
    request = cluster.request_of(id)
    assert (request.reserved, request.memory_limit, request.slots) == (2 * GiB, 2 * GiB, {"n1": 2})


@pytest.mark.parametrize(
    ("version", "believed"),
    [("10.1.0.14", None), ("9.1.3", None), ("8.0.1", None), ("9.1.3", "10.1.0.14"), ("8.0.1", "10.1.0.14")],
)
def test_every_format_of_bjobs_tells_the_same_story(site, version, believed):
    cluster = site(version=version)
    lsf = cluster.open(site={"version": believed, "unit_suffix": "no"} if believed else {})
    hog = shlex.join([sys.executable, "-c", "import time; held = b'x' * (60 << 20); time.sleep(300)"])
    array = submit(lsf, "array", "exit $((LSB_JOBINDEX - 1))", count=2)
    greedy, slow = submit(lsf, "greedy", hog, memory=30 << 20), submit(lsf, "slow", walltime=60)
    stubborn = submit(lsf, "stubborn", "trap 'exit 0' USR2; sleep 300 & wait", walltime=60)
    cancelled, running = submit(lsf, "cancelled"), submit(lsf, "running")
    waiting = submit(lsf, "waiting", count=2, cpus_per_process=5)
    names = array | greedy | slow | stubborn | cancelled | running | waiting | {"999": "unknown"}
    wait_for(lambda: cluster.master.machine.jobs[min(stubborn)].peak_memory, "the jobs to start")
    for id in slow | stubborn:
        cluster.hurry(id)
    lsf.cancel(list(cancelled))
    wait_for(lambda: len(cluster.live_jobs()) == 3, "the jobs to end")

    found = lsf.status(names)
    assert [found[id].cause or found[id].state for id in names] == [
        *(Cause.SUCCESS, Cause.EXIT_CODE, Cause.OUT_OF_MEMORY, Cause.TIME_LIMIT, Cause.TIME_LIMIT, Cause.CANCELLED),
        *(State.RUNNING, State.PENDING, State.PENDING, State.GONE),
    ]
    assert found[min(running)].host == "n1"
    assert all("requirements not satisfied" in found[id].detail for id in waiting)
    assert lsf.find(Submission("array", Shape(), 2)) == list(array)

    before = lsf.commands.calls.total()
    assert lsf.status(running | waiting) == {id: found[id] for id in running | waiting}
    assert lsf.commands.calls.total() == before + 1


def test_a_job_that_bjobs_forgot_is_found_in_bhist_or_else_in_bacct(site):
    cluster = site()
    lsf = cluster.open()
    names = submit(lsf, "old", "exit 3", count=2) | submit(lsf, "killed", cpus_per_process=5)
    lsf.cancel(list(names)[-1:])
    wait_for(lambda: not cluster.live_jobs(), "the jobs to end")
    cluster.master.cleaned.update(names)

    def endings(*forbidden):
        cluster.site.forbidden = forbidden
        found = lsf.status(names)
        return [(found[id].cause or found[id].state, found[id].exit_code) for id in names]

    assert endings() == [(Cause.EXIT_CODE, 3), (Cause.EXIT_CODE, 3), (Cause.CANCELLED, None)]
    assert endings("bhist") == [(Cause.UNKNOWN, None), (Cause.UNKNOWN, None), (Cause.CANCELLED, None)]
    assert endings("bhist", "bacct") == [(State.GONE, None)] * 3


def test_bsub_does_not_block_at_the_pending_limit(site):
    lsf = site(max_pending=2).open()
    submit(lsf, "first", count=2, cpus_per_process=5)
    with pytest.raises(LimitReached, match="Pending job threshold"):
        submit(lsf, "second")


def test_hosts_to_avoid_are_kept_off(site):
    cluster = site()
    [id] = cluster.open().submit(Submission("a", Shape(), script=SLEEP, avoid=("n1",)))
    assert cluster.request_of(id).slots == {"n2": 1}
