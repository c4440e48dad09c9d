"""Stale answers, limits of one queue, and refusals, on a simulated cluster."""

from dataclasses import replace

import pytest

from anybatch.model.cause import Cause
from anybatch.schedulers.base import LimitReached, Rejected, State, Status, Unavailable, Unexplained
from tests.dispatch.simulation import SMALL, Simulation, Task
from tests.dispatch.test_decisions import causes


def test_a_job_whose_runner_reports_outlasts_any_answer_that_it_still_waits():
    sim, task = Simulation(), Task("job", 1000)
    sim.after(5, setattr, sim.cluster, "snapshot", {"id1": Status(State.PENDING)})
    sim.after(900, setattr, sim.cluster, "snapshot", None)
    sim.run([task])
    assert (task.runs, causes([task])) == (1, [Cause.SUCCESS])


def test_a_new_allocation_that_a_cache_does_not_know_keeps_its_place():
    sim = Simulation(queue_seconds=100)
    sim.cluster.snapshot = {}
    sim.after(25, setattr, sim.cluster, "snapshot", None)
    sim.run([Task("job", 1)])
    assert len(sim.cluster.slots) == 1


def test_one_queues_limit_holds_back_no_other():
    sim = Simulation(size=1000)

    def refuse(submission):
        live = [*sim.cluster.pending.values(), *sim.cluster.running.values()]
        held = sum(slot.submission.shape.queue == "small" for slot in live)
        return submission.shape.queue == "small" and held + submission.count > 2 and LimitReached("two jobs at most")

    sim.cluster.refuse = refuse
    limited = [Task("limited", 100, replace(SMALL, queue="small")) for _ in range(10)]
    free, start = [Task("free", 100) for _ in range(200)], sim.now
    sim.after(20, lambda: [sim.hand_over(task) for task in free])
    sim.run(limited)
    assert max(task.started for task in free) - start < 45
    assert set(causes(limited + free)) == {Cause.SUCCESS}


@pytest.mark.parametrize(("error", "cause"), [(Unexplained, Cause.REJECTED), (Unavailable, Cause.SUCCESS)])
def test_only_a_scheduler_that_is_away_is_waited_for(error, cause):
    sim, tasks = Simulation(), [Task("job", 1) for _ in range(5)]
    sim.cluster.refuse = lambda submission: sim.now < 4000 and error("the site's own words")
    took = sim.run(tasks)
    assert causes(tasks) == [cause] * 5
    if error is Unexplained:
        assert took < 300
        assert tasks[0].outcomes[0].detail == "the site's own words"


@pytest.mark.parametrize(("most", "submissions"), [(1, 42), (10, 14)])
def test_refused_arrays_give_way_to_smaller_ones(most, submissions):
    sim, tasks = Simulation(size=100), [Task("job", 500) for _ in range(40)]
    sim.cluster.refuse = lambda submission: submission.count > most and Rejected("not as an array of that size")
    assert sim.run(tasks) < 600
    assert set(causes(tasks)) == {Cause.SUCCESS}
    assert sim.cluster.calls["submit"] <= submissions


def test_a_request_that_is_refused_at_any_size_costs_two_submissions():
    sim, tasks = Simulation(), [Task("job", 1) for _ in range(40)]
    sim.cluster.memory = 0
    sim.run(tasks)
    assert (set(causes(tasks)), sim.cluster.calls["submit"]) == ({Cause.REJECTED}, 2)


def test_one_refused_request_makes_no_other_forget_a_bad_node():
    sim, tasks = Simulation(), [Task("huge", 1, replace(SMALL, memory=10**12)), Task("job", 30)]
    sim.dispatcher.tracker.node_failures["n2"] = 2
    sim.cluster.memory = 10**10
    sim.run(tasks)
    assert causes(tasks) == [Cause.REJECTED, Cause.SUCCESS]
    assert [slot.submission.avoid for slot in sim.cluster.slots.values()] == [("n2",)]


def test_an_avoided_node_is_forgiven_before_it_blocks_a_job():
    sim, task = Simulation(queue_seconds=10**9), Task("job", 1)
    sim.dispatcher.tracker.node_failures["n2"] = 2

    def only_n2_will_do(submission):
        sim.cluster.queue_seconds = 10**9 if submission.avoid else 1

    sim.cluster.refuse = only_n2_will_do
    assert sim.run([task]) < 400
    assert causes([task]) == [Cause.SUCCESS]


def test_many_new_rules_share_their_first_waves():
    sim = Simulation()
    sim.run([Task(f"rule{number % 50}", 0.1) for number in range(3000)])
    assert len(sim.cluster.slots) < 100
