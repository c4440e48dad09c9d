"""Faults that users of other plugins met, and sites that differ from the recorded one."""

import getpass

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType
from anybatch.schedulers.base import LimitReached, Rejected, State, Submission, Unavailable
from anybatch.schedulers.commands import NOT_FOUND, Reply
from anybatch.schedulers.pbs.ids import ranges
from anybatch.schedulers.pbs.openpbs import QDELS_AT_ONCE, Pbs
from anybatch.schedulers.pbs.torque import Torque
from tests.pbs.replay import jobs, scripted, status_of
from tests.pbs.standin.server import listing

both = pytest.mark.parametrize("kind", [Pbs, Torque])
JOB = Submission("ours", Shape())
RUNNING = {"job_state": "R"}


@both
def test_one_call_about_our_own_ids(kind):
    ids = [f"{number}.head" for number in range(20)]
    scheduler = scripted(kind, jobs(dict.fromkeys(ids, RUNNING)))
    assert list(status_of(scheduler, *ids)) == ids
    assert status_of(scheduler) == {}
    [argv] = scheduler.commands.asked
    assert [word for word in argv[1:] if not word.startswith("-")] == ids


def test_many_ids_share_a_connection_and_one_passed_over_is_asked_about_again():
    ids = [f"{number}.head" for number in range(200)]
    second = jobs({"1.head": RUNNING}, 153, "qstat: Unknown Job Id 0.head\n")
    scheduler = scripted(Pbs, jobs(dict.fromkeys(ids[2:], RUNNING)), second)
    statuses = status_of(scheduler, *ids)
    assert [status.state for status in statuses.values()] == ["gone"] + ["running"] * 199
    assert "-E" in scheduler.commands.asked[0]
    assert scheduler.commands.asked[1] == ["qstat", "-f", "-t", "-x", "0.head", "1.head"]


def test_a_qstat_that_cannot_group_ids_is_asked_plainly():
    ids = [f"{number}.head" for number in range(30)]
    refusal = Reply(2, stderr="qstat: invalid option -- 'E'\nusage: \nqstat [-f]")
    assert len(status_of(scripted(Pbs, refusal, jobs(dict.fromkeys(ids, RUNNING))), *ids)) == 30


@both
@pytest.mark.parametrize(
    "reply",
    [
        Reply(255, stderr="Connection refused\nqstat: cannot connect to server head (errno=111)\n"),
        Reply(1, stderr="Connection timed out\nqstat: cannot connect to server head (errno=110)\n"),
        Reply(160, stderr="Unknown Host.\nqstat: cannot connect to server head (errno=15008)\n"),
        Reply(153, stderr="qstat: End of File 1.head\n"),
        Reply(None, stderr="qstat gave no answer in 60 s"),
        Reply(NOT_FOUND, stderr="qstat: No such file or directory"),
    ],
)
def test_a_failed_query_is_no_news(kind, reply):
    with pytest.raises(Unavailable):
        status_of(scripted(kind, reply), "1.head")


@both
def test_a_server_that_dies_in_mid_answer_leaves_the_rest_without_news(kind):
    reply = jobs({"1.head": RUNNING}, 255, "qstat: cannot connect to server head (errno=111)\n")
    assert list(status_of(scripted(kind, reply), "1.head", "2.head")) == ["1.head"]


@both
@pytest.mark.parametrize("shown", ["4711.head", "4711.HEAD.example.org", "4711"])
def test_an_id_has_several_spellings(kind, shown):
    full = "4711.head.example.org"
    scheduler = scripted(kind, Reply(0, f"{full}\n"), jobs({shown: RUNNING}), Reply(0))
    assert scheduler.submit(JOB) == [full]
    assert status_of(scheduler, full)[full].state is State.RUNNING
    scheduler.cancel([full])
    assert scheduler.commands.asked[-1] == ["qdel", full]


def test_the_same_number_on_another_server_is_another_job():
    reply = jobs({"7.east": RUNNING}, 153, "qstat: Unknown Job Id 7.west\n")
    assert [status.state for status in status_of(scripted(Pbs, reply), "7.east", "7.west").values()] == [
        "running",
        "gone",
    ]


MOVED = {"job_state": "M", "substate": 94, "queue": "workq@east"}
NO_ANSWER = Reply(255, stderr="qstat: cannot connect to server east (errno=111)\n")


@pytest.mark.parametrize(
    ("here", "there", "state", "cause"),
    [
        (MOVED, jobs({"5.head": RUNNING}), State.RUNNING, None),
        (MOVED, jobs({"5.head": {"job_state": "F", "Exit_status": -29}}), State.ENDED, Cause.TIME_LIMIT),
        (MOVED, NO_ANSWER, State.PENDING, None),
        ({**MOVED, "substate": 92}, NO_ANSWER, State.ENDED, Cause.UNKNOWN),
    ],
)
def test_a_job_is_followed_to_another_server(here, there, state, cause):
    scheduler = scripted(Pbs, jobs({"5.head": here}), there, Reply(0))
    status = status_of(scheduler, "5.head")["5.head"]
    assert (status.state, status.cause) == (state, cause)
    scheduler.cancel(["5.head"])
    assert [argv[-1] for argv in scheduler.commands.asked] == ["5.head", "5.head@east", "5.head@east"]


@both
def test_notices_around_the_id_are_not_taken_for_it(kind):
    reply = Reply(0, "Cores per node:\n48\n1.5\n4711.head\n", "Billing 96 CPUs\n")
    assert scripted(kind, reply).submit(JOB) == ["4711.head"]


@both
def test_a_job_whose_id_is_not_printed_is_looked_for(kind):
    assert scripted(kind, Reply(0, "Queued, thank you\n"), Reply(0, "9.head\n")).submit(JOB) == ["9.head"]


@both
@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (Reply(1, "9.head\n", "the site's wrapper could not write its log"), Unavailable),
        (Reply(None, stderr="qsub gave no answer in 60 s"), Unavailable),
        (Reply(1, stderr="qsub: End of File"), Unavailable),
        (Reply(32, stderr="qsub: Jobs need a project: use -P"), Rejected),
        (Reply(32, stderr="qsub: Give ncpus as a multiple of the cores per socket, and try again"), Rejected),
        (Reply(228, stderr="qsub: submit error (Maximum number of jobs already in queue for user)"), LimitReached),
    ],
)
def test_a_failed_submission_says_whether_to_try_again(kind, reply, error):
    with pytest.raises(error):
        scripted(kind, reply).submit(JOB)


@both
def test_an_id_of_an_earlier_run_may_belong_to_another_job_but_a_hook_may_rename_ours(kind):
    renamed = jobs({"9.head": {"Job_Name": "other", **RUNNING}})
    scheduler = scripted(kind, renamed, Reply(0, "9.head\n"), renamed)
    assert scheduler.status({"9.head": "ours"})["9.head"].state is State.GONE
    scheduler.submit(JOB)
    assert scheduler.status({"9.head": "ours"})["9.head"].state is State.RUNNING


@pytest.mark.parametrize(("kind", "part"), [(Pbs, ["3[2-3].head"]), (Torque, ["3[2].head", "3[3].head"])])
def test_a_whole_array_is_cancelled_at_a_stroke(kind, part):
    scheduler = scripted(kind, Reply(0, "3[].head\n"), Reply(0), Reply(0))
    ids = scheduler.submit(Submission("ours", Shape(), 3))
    scheduler.cancel(ids[1:])
    scheduler.cancel(ids)
    assert scheduler.commands.asked[1:] == [["qdel", *part], ["qdel", "3[].head"]]


@given(st.sets(st.integers(1, 30)))
def test_ranges_stand_for_the_given_elements_and_no_others(indices):
    covered = []
    for name, members in ranges([f"3[{index}].head" for index in indices]).items():
        bounds = name.removeprefix("3[").removesuffix("].head").split("-")
        run = range(int(bounds[0]), int(bounds[-1]) + 1)
        assert members == [f"3[{index}].head" for index in run]
        assert run.stop not in indices
        covered += run
    assert covered == sorted(indices)


def test_cancelling_stops_at_an_outage():
    scheduler = scripted(Pbs, *[Reply(162, stderr="Couldn't connect to cluster: head\n")] * 100)
    with pytest.raises(Unavailable):
        scheduler.cancel([f"{number}.head" for number in range(100)])
    assert len(scheduler.commands.asked) <= QDELS_AT_ONCE


@both
def test_a_leader_that_is_itself_a_job_passes_on_only_the_clients_settings(kind):
    kept = {"PBS_CONF_FILE": "/c", "PBS_DEFAULT": "head", "PBS_ACCOUNT": "a", "PBS_SERVER": "head"}
    own = dict.fromkeys(["PBS_JOBID", "PBS_NODEFILE", "PBS_O_WORKDIR", "NCPUS", kind.names.index], "1")
    assert scripted(kind, environment=kept | own).commands.environment == kept


def test_queues_with_their_own_nodes_gpus_and_access_lists():
    open_queue = {"enabled": True, "started": True}
    restricted = {**open_queue, "acl_user_enable": True}
    me = getpass.getuser()
    queues = {
        "cpu": {**open_queue, "max_array_size": 500},
        "gpu": {**restricted, "acl_users": f"someone,{me}@*.example.org", "resources_max.walltime": "48:00:00"},
        "others": {**restricted, "acl_users": f"-{me},+"},
        "inner": {**open_queue, "from_route_only": True},
    }
    cards = {"queue": "gpu", "resources_available.ngpus": 4, "resources_available.gpu_type": "a100"}
    nodes = {"c1": {"resources_available.ncpus": 64}, "g1": {"resources_available.ncpus": 32, **cards}}
    scheduler = scripted(
        Pbs,
        Reply(0, listing("Server: head", {"max_array_size": 10000, "resources_max.walltime": "24:00:00"})),
        Reply(0, "".join(listing(f"Queue: {name}", queue) for name, queue in queues.items())),
        Reply(0, "".join(listing(name, node) for name, node in nodes.items())),
    )
    cpu, gpu, others, inner = scheduler.site.queues
    assert scheduler.site.array_limit == 500
    assert [queue.usable for queue in (cpu, gpu, others, inner)] == [True, True, False, False]
    assert (cpu.max_walltime, cpu.node_types) == (86400, (NodeType(64, None, 0),))
    assert (gpu.max_walltime, gpu.node_types) == (172800, (NodeType(32, None, 4, ("a100",)),))
    command = scheduler.submit_command(Submission("n", Shape(gpus_per_node=1, gpu_model="a100")))
    assert "select=1:ncpus=1:ngpus=1:gpu_type=a100" in command
