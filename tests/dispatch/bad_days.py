"""Random workflows under random faults. For a long run: `python -m tests.dispatch.bad_days 10000`."""

import sys
from collections import Counter
from dataclasses import replace
from random import Random

from anybatch.dispatch.state import Limits
from anybatch.model.cause import Cause
from anybatch.rundir.messages import Left
from anybatch.schedulers.base import Rejected, State, Status
from tests.dispatch.simulation import SMALL, Simulation, Task

REQUEUED = Status(State.PENDING, detail="BeginTime")


def _lasting(sim, owner, flag, most_seconds):
    setattr(owner, flag, True)
    sim.after(sim.random.uniform(1, most_seconds), setattr, owner, flag, False)


def outage(sim):
    _lasting(sim, sim.cluster, "down", 900)


def unclear_submit(sim):
    sim.cluster.unclear.append(sim.random.choice([None, 0, 0, 30]))


def submit_limit(sim):
    sim.cluster.submit_limit = sim.random.choice([0, 1, 5])
    sim.after(sim.random.uniform(10, 400), setattr, sim.cluster, "submit_limit", 3)


def flaky_listing(sim):
    _lasting(sim, sim.cluster, "flaky_listing", 600)


def stale_status(sim):
    cluster = sim.cluster
    cluster.snapshot = {id: slot.status for id, slot in cluster.slots.items()}
    sim.after(sim.random.uniform(1, 25), setattr, cluster, "snapshot", None)


def arrays_refused(sim):
    most = sim.random.choice([1, 3])
    sim.cluster.refuse = lambda submission: submission.count > most and Rejected("no such arrays here")


def lagging_listings(sim):
    _lasting(sim, sim, "listings_lag", 600)


def full_disk(sim):
    _lasting(sim, sim, "disk_full", 300)


HARMLESS = [
    outage,
    unclear_submit,
    submit_limit,
    flaky_listing,
    stale_status,
    arrays_refused,
    lagging_listings,
    full_disk,
]
"""These must cost no job an attempt."""


def _some_runner(sim):
    runners = [slot.runner for slot in sim.cluster.running.values() if slot.runner and slot.runner.reachable]
    return sim.random.choice(runners) if runners else None


def _cut_off(sim, runner):
    runner.reachable = False
    verdict = sim.random.choice([REQUEUED, Status(State.ENDED, Cause.NODE_LOST), Status(State.ENDED, Cause.CANCELLED)])
    sim.after(sim.random.uniform(1, 300), sim.cluster.close, runner.slot, verdict)


def node_cut_off(sim):
    """The scheduler gives the node up, and the job runs on."""
    if runner := _some_runner(sim):
        _cut_off(sim, runner)


def node_crash(sim):
    if runner := _some_runner(sim):
        _cut_off(sim, runner)
        runner.exit(None, 1)


def runner_killed(sim):
    if runner := _some_runner(sim):
        runner.exit(sim.random.choice([None, Left("the runner was killed")]), 137)


def preemption(sim):
    if runner := _some_runner(sim):
        sim.cluster.end(runner.slot, sim.random.choice([REQUEUED, Status(State.ENDED, Cause.PREEMPTED)]))


def cancel_by_admin(sim):
    if slots := [*sim.cluster.pending.values(), *sim.cluster.running.values()]:
        sim.cluster.end(sim.random.choice(slots), Status(State.ENDED, Cause.CANCELLED, "by root"))


def broken_node(sim):
    sim.cluster.broken_hosts.add(sim.random.choice(["n1", "n2", "n3"]))


def damaged_lines(sim):
    sim.damage = 0.2
    sim.after(sim.random.uniform(1, 10), setattr, sim, "damage", 0.0)


def kill_by_engine(sim):
    if sim.jobs:
        sim.dispatcher.kill(sim.random.choice(list(sim.jobs.values())))


def interrupt(sim):
    sim.close()


FAULTS = [
    *HARMLESS,
    *(node_cut_off, node_crash, runner_killed, preemption, cancel_by_admin),
    *(broken_node, damaged_lines, kill_by_engine, interrupt),
]


def _workflow(random, *, healthy):
    tasks, roots = [], []
    for name in "abc"[: random.randint(1, 3)]:
        seconds = random.choice([0.01, 0.5, 5, 40, 200])
        shape = replace(SMALL, walltime=random.choice([300, 3600]), reuse=random.random() > 0.1)
        for _ in range(random.randint(1, 8)):
            task = Task(name, seconds * random.uniform(0.3, 1.4), traps_signals=random.random() < 0.3)
            task.shape = replace(shape, memory=random.choice([100, 100, 110, 200]) * 10**7)
            if not healthy:
                task.retries = random.choice([0, 2])
                task.exit_code = random.choice([0] * 12 + [1, 137])
                task.loses_a_child = random.random() < 0.04
                task.seconds *= random.choice([1] * 20 + [10])
            (random.choice(tasks).then if tasks and random.random() < 0.4 else roots).append(task)
            tasks.append(task)
    return tasks, roots


def bad_day(seed):
    """Raises `AssertionError` if a promise is broken. Returns the causes that the engine was told."""
    random = Random(seed)
    limits = Limits(array_limit=random.choice([1, 4, 1000]), most_allocations=random.choice([None, None, 1, 3]))
    sim = Simulation(seed, random.choice([1, 3, 20]), random.choice([0.1, 3, 30]), limits)
    sim.cluster.history_seconds = random.choice([0, 300, 10**6])
    harmless = random.random() < 0.25
    if not harmless and random.random() < 0.1:
        sim.cluster.memory = 105 * 10**7
    tasks, roots = _workflow(random, healthy=harmless)
    for _ in range(random.randint(1, 10)):
        when = random.choice([0, random.uniform(0, 10), random.uniform(0, 60), random.uniform(0, 400)])
        sim.after(when, random.choice(HARMLESS if harmless else FAULTS), sim)
    sim.run(roots)
    if harmless:
        assert all([outcome.succeeded for outcome in task.outcomes] == [True] for task in tasks), "a needless failure"
    return Counter(str(outcome.cause) for task in tasks for outcome in task.outcomes)


if __name__ == "__main__":
    causes, broken = Counter(), {}
    for seed in range(int(sys.argv[1])):
        try:
            causes += bad_day(seed)
        except AssertionError as error:
            broken[seed] = str(error)
    print(f"{sys.argv[1]} schedules, {len(broken)} with a broken promise {broken or ''}\nEndings: {dict(causes)}")
    sys.exit(bool(broken))
