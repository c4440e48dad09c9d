"""What a real OpenPBS printed, and what we make of it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.errors import ConfigError
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType, Queue
from anybatch.schedulers.base import LimitReached, Rejected, State, Submission, Unavailable
from anybatch.schedulers.commands import Reply
from anybatch.schedulers.pbs.openpbs import Pbs
from anybatch.schedulers.pbs.states import read_records
from tests.pbs.replay import QUERIES, REFUSALS, jobs, recorded, scripted, status_of

JOB = Submission("n", Shape())


@pytest.mark.parametrize(
    ("key", "state", "expected"),
    [
        ("state-running-done:2", State.RUNNING, {"time_limit": 300, "host": "node1"}),
        ("state-running-done:13", State.ENDED, {"cause": Cause.SUCCESS, "exit_code": 0}),
        ("state-failed:2", State.ENDED, {"cause": Cause.EXIT_CODE, "exit_code": 3}),
        ("state-failed:5", State.ENDED, {"cause": Cause.EXIT_CODE, "exit_code": 255}),
        ("state-failed:9", State.ENDED, {"cause": Cause.EXIT_CODE, "exit_code": 137}),
        ("state-held:2", State.HELD, {}),
        ("state-held:8", State.HELD, {}),
        ("state-held:10", State.ENDED, {"cause": Cause.NEVER_STARTED, "exit_code": None}),
        ("state-held:12", State.ENDED, {"cause": Cause.EXIT_CODE, "exit_code": 254}),
        ("state-pending:2", State.PENDING, {}),
        ("state-pending:7", State.PENDING, {}),
        ("state-pending:13", State.RUNNING, {}),
        ("state-suspended:4", State.SUSPENDED, {}),
        ("state-suspended:9", State.RUNNING, {}),
        ("delete-running:4", State.ENDED, {"cause": Cause.CANCELLED}),
        ("delete-running:9", State.ENDED, {"cause": Cause.CANCELLED}),
        ("delete-queued:6", State.ENDED, {"cause": Cause.CANCELLED}),
        ("killed-memory:3", State.ENDED, {"cause": Cause.OUT_OF_MEMORY}),
        ("killed-walltime:2", State.ENDED, {"cause": Cause.TIME_LIMIT, "time_limit": 5}),
        ("never-runs:9", State.PENDING, {"detail": "Not Running: Insufficient amount of resource: ncpus"}),
        (
            "never-runs:10",
            State.PENDING,
            {"hopeless": True, "detail": "Can Never Run: Insufficient amount of resource: ncpus (R: 999 A: 32 T: 32)"},
        ),
        ("never-runs:16", State.PENDING, {}),
        ("node-down:6", State.PENDING, {"exit_code": None}),
        ("node-down:7", State.ENDED, {"cause": Cause.NODE_LOST, "host": "node2"}),
        ("output-missing-dir:1", State.RUNNING, {}),
        ("output-missing-dir:5", State.HELD, {"hopeless": True}),
        ("env-odd-values:1", State.HELD, {}),
    ],
)
def test_each_recorded_state(key, state, expected):
    [status] = status_of(scripted(Pbs, recorded(key)), QUERIES[key]["argv"][-1]).values()
    expected = {"state": state, "cause": None, "hopeless": False, **expected}
    assert {field: getattr(status, field) for field in expected} == expected


@pytest.mark.parametrize(
    ("key", "first", "expected"),
    [
        ("array-lifecycle:9", 0, ["exit code 3", "running", "running", "pending"]),
        ("array-lifecycle:27", 0, ["exit code 3", "success", "success", "success"]),
        ("array-cancel:13", 1, ["cancelled", "running", "running", "pending", "gone", "gone", "pending", "gone"]),
        ("array-cancel:18", 1, ["cancelled"] * 8),
        ("history-off:16", 1, ["gone", "running"]),
    ],
)
def test_an_element_never_borrows_its_arrays_exit_status(key, first, expected):
    array = QUERIES[key]["argv"][-1]
    scheduler = scripted(Pbs, recorded(key))
    statuses = status_of(scheduler, *(array.replace("[]", f"[{first + n}]") for n in range(len(expected))))
    assert [f"{s.cause or s.state} {s.exit_code or ''}".strip() for s in statuses.values()] == expected
    assert scheduler.commands.asked == [["qstat", "-f", "-t", "-x", array]]


def test_elements_of_a_held_array_are_held_though_they_show_as_queued():
    reply = jobs({"12[1].node1": {"job_state": "Q", "Hold_Types": "u", "array_index": 1}})
    assert status_of(scripted(Pbs, reply), "12[1].node1")["12[1].node1"].state is State.HELD


def test_a_deleted_job_is_no_success_even_with_exit_status_0():
    reply = jobs({"1.node1": {"job_state": "F", "substate": 91, "run_count": 1, "Exit_status": 0}})
    assert status_of(scripted(Pbs, reply), "1.node1")["1.node1"].cause is Cause.CANCELLED


def test_records_count_whatever_the_exit_status():
    scheduler = scripted(Pbs, recorded("query-many:5"), site={"job_history": "false"})
    statuses = status_of(scheduler, "80.node1", "99998.node1", "79.node1", "81.node1", "99999")
    assert [status.state for status in statuses.values()] == ["running", "gone", "gone", "held", "gone"]


def test_history_that_is_off_is_not_an_empty_queue_and_is_learnt_once():
    scheduler = scripted(Pbs, *map(recorded, ("history-off:9", "history-off:4", "history-off:6")))
    assert [status_of(scheduler, "0.node1")["0.node1"].state for _ in range(2)] == ["running", "gone"]
    assert ["-x" in argv for argv in scheduler.commands.asked] == [True, False, False]


def test_history_that_is_switched_on_during_a_run_is_used():
    scheduler = scripted(
        Pbs, *map(recorded, ("history-off:9", "history-off:4", "state-running-done:10", "state-running-done:13"))
    )
    status_of(scheduler, "0.node1")
    assert status_of(scheduler, "11.node1")["11.node1"].cause is Cause.SUCCESS


def test_finding_by_name_without_history():
    scheduler = scripted(Pbs, recorded("history-off:12"), Reply(0, "45[].east\n"))
    assert scheduler.find(Submission("n", Shape(queue="q", cluster="east"), 2)) == ["45[1].east", "45[2].east"]
    assert scheduler.commands.asked[-1] == ["qselect", "-N", "n", "-q", "@east"]


def test_a_dead_server():
    scheduler = scripted(Pbs, *(recorded(f"server-down:{n}") for n in (4, 7, 9, 10)))
    for ask in (
        lambda: status_of(scheduler, "423.node1", "424.node1"),
        lambda: scheduler.cancel(["424.node1"]),
        lambda: scheduler.find(JOB),
        lambda: scheduler.submit(JOB),
    ):
        with pytest.raises(Unavailable, match="connect"):
            ask()


@pytest.mark.parametrize("key", ["delete-queued:8", "delete-queued:14", "array-cancel:7"])
def test_cancelling_what_has_ended_is_no_error_and_changes_no_verdict(key):
    ended = recorded(key).stderr.split()[-1]
    scheduler = scripted(Pbs, recorded(key), jobs({ended: {"job_state": "F", "run_count": 1, "Exit_status": 0}}))
    scheduler.cancel([ended])
    assert status_of(scheduler, ended)[ended].cause is Cause.SUCCESS


@pytest.mark.parametrize("key", ["delete-queued:11", "delete-queued:19"])
def test_a_cancel_that_is_refused_is_reported(key):
    with pytest.raises(Unavailable, match="qdel"):
        scripted(Pbs, recorded(key)).cancel(["30.node1"])


def test_every_recorded_refusal():
    passing = {3: LimitReached, 38: LimitReached, 160: Unavailable, 173: Unavailable}
    for key, entry in REFUSALS.items():
        with pytest.raises(passing.get(entry["rc"], Rejected)) as raised:
            scripted(Pbs, recorded(key)).submit(JOB)
        assert str(raised.value) == entry["stderr"].partition("\nusage")[0].strip()


def test_a_configured_site():
    site = scripted(Pbs, *(recorded(f"probe-configured:{n}") for n in (0, 4, 9))).site
    queues = {queue.name: queue for queue in site.queues}
    nodes = (NodeType(cpus=16, memory=16 << 30),)
    assert (site.version, site.array_limit) == ("23.06.06", 10000)
    assert queues["workq"] == Queue("workq", default=True, node_types=nodes)
    assert queues["short"] == Queue(
        "short", max_walltime=600, default_walltime=300, max_cpus=2, max_memory=1 << 30, node_types=nodes
    )
    assert queues["route"] == Queue("route")
    assert {name for name, queue in queues.items() if not queue.usable} == {
        "limited2",
        "disabled",
        "stopped",
        "private",
    }


def test_a_stock_site_keeps_no_history_and_findings_can_be_overridden():
    replies = (*(recorded(f"probe-stock:{n}") for n in (4, 8, 10)), recorded("history-off:4"))
    scheduler = scripted(Pbs, *replies, site={"array_limit": "50"})
    assert [(found.key, found.value, found.source) for found in scheduler.site.findings] == [
        ("array_limit", "50", "the site setting"),
        ("job_history", "false", "qstat -Bf"),
    ]
    status_of(scheduler, "0.node1")
    assert "-x" not in scheduler.commands.asked[-1]


@pytest.mark.parametrize("site", [{"array_limit": "0"}, {"job_history": "maybe"}, {"gpu_resource": "a:b"}])
def test_a_bad_override_is_named(site):
    [(key, value)] = site.items()
    with pytest.raises(ConfigError, match=f"{key}.*{value}"):
        scripted(Pbs, site=site)


VALUES = st.text(st.characters(exclude_characters="\n"), max_size=300).map(str.strip)


@given(st.dictionaries(st.sampled_from(["Job_Name", "comment", "Resource_List.select"]), VALUES, min_size=1))
def test_any_value_survives_folding(record):
    assert read_records(jobs({"1.a": record, "2.a": record}).stdout, "Job Id: ") == {"1.a": record, "2.a": record}


@given(st.integers(0, 2000), st.sampled_from([None, -9]))
def test_an_answer_that_is_cut_off_gives_no_verdict(length, code):
    with pytest.raises(Unavailable):
        status_of(scripted(Pbs, Reply(code, recorded("killed-memory:3").stdout[:length])), "20.node1")


@given(st.text(), st.text(), st.sampled_from([0, 1, 153, 255]))
def test_noise_is_no_news(stdout, stderr, code):
    with pytest.raises(Unavailable):
        status_of(scripted(Pbs, Reply(code, stdout, stderr)), "1.node1")
