"""What the dispatcher decides on a simulated cluster."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from anybatch.dispatch.state import Limits
from anybatch.model.cause import Cause
from anybatch.schedulers.base import State, Status
from tests.dispatch import bad_days
from tests.dispatch.simulation import SMALL, Simulation, Task


def chain(tasks):
    for task, successor in pairwise(tasks):
        task.then.append(successor)
    return tasks[:1]


def causes(tasks):
    return [outcome.cause for task in tasks for outcome in task.outcomes]


@pytest.mark.parametrize("seconds", [0.01, 0.5, 4])
@pytest.mark.parametrize("size", [8, 1000])
def test_thousands_of_short_jobs_share_few_allocations(seconds, size):
    sim = Simulation(size=size)
    sim.run([Task("short", seconds) for _ in range(3000)])
    assert len(sim.cluster.slots) < 100
    assert sim.cluster.calls["submit"] <= 5


def test_a_later_rule_gets_a_first_wave_of_its_own():
    sim, first = Simulation(size=1000), Task("first", 30)
    first.then = [Task("short", 0.1) for _ in range(3000)]
    sim.run([first])
    assert len(sim.cluster.slots) < 100


def test_long_jobs_each_get_an_allocation_within_seconds():
    sim, tasks = Simulation(size=1000), [Task("long", 1000) for _ in range(500)]
    start = sim.now
    sim.run(tasks)
    assert max(task.started for task in tasks) - start < 15
    assert sim.cluster.calls["submit"] == 2
    assert sim.reserved < 1.005 * 500 * 1000


def test_jobs_that_turn_out_long_after_short_ones_of_their_name_widen_the_submission():
    sim, tasks = Simulation(size=1000), [Task("mixed", 0.1 if index < 100 else 1000) for index in range(600)]
    start = sim.now
    sim.run(tasks)
    assert max(task.started for task in tasks) - start < 45


def test_a_first_wave_that_does_not_start_is_widened_and_the_surplus_cancelled_at_once():
    sim = Simulation(size=8, queue_seconds=300)
    sim.run([Task("short", 0.1) for _ in range(200)])
    assert len(sim.cluster.slots) == 200
    assert sim.cluster.calls["cancel"] <= 3
    assert any("Priority" in text for text in sim.said)


def test_a_chain_across_rules_waits_in_the_queue_once():
    sim = Simulation(queue_seconds=100)
    assert sim.run(chain([Task(f"rule{index}", 1) for index in range(10)])) < 115
    assert len(sim.cluster.slots) == 1


def test_a_steady_run_asks_once_a_minute():
    sim = Simulation()
    sim.run([Task("long", 3000) for _ in range(8)])
    assert 45 <= sim.cluster.calls["status"] <= 53


def test_varied_sizes_share_a_few_shapes():
    random, sim = Random(1), Simulation()
    sim.run([Task("sized", 0.1, replace(SMALL, memory=random.randint(1000, 8000) * 10**6)) for _ in range(500)])
    assert len({slot.submission.shape for slot in sim.cluster.slots.values()}) <= 10
    assert len(sim.cluster.slots) < 100


def test_reuse_can_be_switched_off():
    sim = Simulation()
    sim.run([Task("own", 0.1, replace(SMALL, reuse=False)) for _ in range(20)])
    assert len(sim.runners) == 20
    assert sim.cluster.calls["submit"] == 1


def test_the_array_limit_and_the_users_bound_hold():
    sim = Simulation(size=100, limits=Limits(array_limit=7, most_allocations=20))
    tasks = [Task("long", 100, replace(SMALL, queue=f"q{index % 30}")) for index in range(300)]
    sim.run(tasks)
    assert set(causes(tasks)) == {Cause.SUCCESS}
    assert max(slot.submission.count for slot in sim.cluster.slots.values()) == 7


def test_a_job_cut_short_by_a_used_allocation_runs_again_for_free():
    shape = replace(SMALL, walltime=600)
    sim, tasks = Simulation(), [Task("first", 50, shape), Task("second", 580, shape)]
    sim.run(chain(tasks))
    assert (tasks[1].runs, causes(tasks)) == (2, [Cause.SUCCESS] * 2)


def test_a_job_is_not_trusted_to_an_allocation_that_it_is_unlikely_to_fit():
    sim, tasks = Simulation(), [Task("step", 250, replace(SMALL, walltime=600)) for _ in range(6)]
    sim.run(chain(tasks))
    assert [task.runs for task in tasks] == [1] * 6


@pytest.mark.parametrize(("samples", "runs"), [(1, 1), (2, 1), (3, 2)])
def test_only_several_short_runs_let_a_job_start_late_and_then_only_once(samples, runs):
    shape = replace(SMALL, walltime=600)
    sim, short = Simulation(), [Task("step", 70 / samples, shape) for _ in range(samples)]
    long = [Task("step", 590, shape), Task("filler", 100, shape), Task("step", 590, shape)]
    sim.run(chain(short + long))
    assert [task.runs for task in long] == [runs, 1, 1]


def test_a_job_that_had_all_its_time_in_a_used_allocation_is_not_run_twice():
    sim, tasks = Simulation(), [Task("first", 2), Task("slow", 5000)]
    sim.run(chain(tasks))
    assert (tasks[1].runs, len(sim.runners), causes(tasks[1:])) == (1, 1, [Cause.TIME_LIMIT])


def test_a_job_over_its_own_time_fails_though_it_exits_zero():
    sim, task = Simulation(), Task("slow", 5000, traps_signals=True)
    sim.run([task])
    assert (task.runs, causes([task])) == (1, [Cause.TIME_LIMIT])
    assert "1 hour" in task.outcomes[0].detail


def test_a_rejection_spares_smaller_jobs_that_would_have_shared_its_allocation():
    sim, tasks = Simulation(), [Task("job", 1, replace(SMALL, memory=size * 10**8)) for size in (12, 10)]
    sim.cluster.memory = 11 * 10**8
    sim.run(tasks)
    assert causes(tasks) == [Cause.REJECTED, Cause.SUCCESS]


def test_a_rejection_fails_its_job_at_once_while_others_of_that_shape_run():
    sim, running, late = Simulation(), Task("job", 3000), Task("job", 3000)
    sim.after(100, setattr, sim.cluster, "memory", 0)
    sim.after(101, sim.hand_over, late)
    sim.after(110, lambda: sim.said.append(causes([late])))
    sim.run([running])
    assert [Cause.REJECTED] in sim.said
    assert causes([running]) == [Cause.SUCCESS]


def test_a_submit_limit_is_learned_and_told_once():
    sim, tasks = Simulation(size=100), [Task("job", 100) for _ in range(30)]
    sim.cluster.submit_limit = 5
    assert sim.run(tasks) < 6 * 100 + 30
    assert set(causes(tasks)) == {Cause.SUCCESS}
    assert sum("limits submissions" in text for text in sim.said) == 1
    assert sim.cluster.calls["submit"] < 25


def test_a_day_long_outage_costs_one_warning_and_no_job():
    sim, tasks = Simulation(), [Task("job", 3000) for _ in range(3)]
    sim.after(10, setattr, sim.cluster, "down", True)
    sim.after(86400, setattr, sim.cluster, "down", False)
    sim.run(chain(tasks), longest=10**6)
    assert causes(tasks) == [Cause.SUCCESS] * 3
    assert sum("no clear answer" in text for text in sim.said) == 1


def test_nodes_that_cannot_see_the_run_directory_fail_the_jobs_within_two_minutes():
    sim, tasks = Simulation(queue_seconds=3), [Task("job", 1) for _ in range(100)]
    sim.cluster.broken_hosts = {"n1", "n2", "n3"}
    assert sim.run(tasks) < 120
    assert set(causes(tasks)) == {Cause.NEVER_STARTED}
    assert "cannot see the run directory" in tasks[0].outcomes[0].detail


@pytest.mark.parametrize("count", [1, 100])
def test_one_bad_node_is_avoided(count):
    sim, tasks = Simulation(), [Task("job", 1) for _ in range(count)]
    sim.cluster.broken_hosts = {"n2"}
    sim.run(tasks)
    assert set(causes(tasks)) == {Cause.SUCCESS}
    assert list(sim.cluster.slots.values())[-1].submission.avoid == ("n2",)


def test_a_job_that_keeps_losing_its_node_fails_in_the_end():
    sim, task = Simulation(), Task("job", 3000)
    for minutes in range(1, 200, 10):
        sim.after(60 * minutes, bad_days.node_crash, sim)
    sim.cluster.close = lambda slot, status, close=sim.cluster.close: close(slot, Status(State.ENDED, Cause.NODE_LOST))
    sim.run([task])
    assert (task.runs, causes([task])) == (4, [Cause.NODE_LOST])


@pytest.mark.parametrize("state", [State.UNREACHABLE, State.SUSPENDED])
def test_an_unreachable_or_suspended_job_is_waited_for(state):
    sim, task = Simulation(), Task("job", 2000)
    sim.after(100, lambda: setattr(sim.cluster.slots["id1"], "status", Status(state)))
    sim.run([task])
    assert (task.runs, causes([task])) == (1, [Cause.SUCCESS])
    assert sum(state in text for text in sim.said) == 1


def test_lagging_listings_cost_little():
    sim = Simulation()
    sim.listings_lag = True
    assert sim.run([Task("job", 1) for _ in range(80)]) < 60
