"""A cluster, its runners and a file system on a made-up clock, for the real dispatcher to drive.

The simulation knows what really happened to each job, and checks the dispatcher's promises against that.
"""

import heapq
import itertools
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from random import Random

from anybatch.dispatch.dispatcher import Dispatcher
from anybatch.dispatch.state import Job, Limits
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.rundir.messages import (
    ALIVE_SECONDS,
    BACKLOG_SECONDS,
    CANNOT_WRITE,
    Alive,
    Ended,
    Hello,
    Leave,
    Left,
    Offer,
    Stop,
    Took,
)
from anybatch.runner.loop import FIRST_OFFER_SECONDS, IDLE_SECONDS
from anybatch.runner.mailbox import PATIENCE_SECONDS
from anybatch.schedulers.base import LimitReached, Rejected, SchedulerError, State, Status, Submission, Unavailable

SMALL = Shape(memory=10**9, walltime=3600)


@dataclass(eq=False)
class Task:
    """A workflow's job, over all its attempts."""

    name: str
    seconds: float
    shape: Shape = SMALL
    exit_code: int = 0
    loses_a_child: bool = False
    """The kernel kills one of its processes for memory, and it exits 0."""
    traps_signals: bool = False
    retries: int = 0
    then: list["Task"] = field(default_factory=list)
    copies: int = 0
    runs: int = 0
    succeeded: bool = False
    """Truly, and since it was last handed over."""
    proven: bool = False
    """Its runner has also said so, in a line that can be read."""
    started: float | None = None
    outcomes: list = field(default_factory=list)


@dataclass(eq=False)
class Slot:
    """An allocation in the scheduler's books."""

    id: str
    submission: Submission
    number: int
    due: float
    status: Status = field(default_factory=lambda: Status(State.PENDING, detail="Priority"))
    runner: "Runner | None" = None
    ending: Status | None = None
    ended: float = 0


class Runner:
    """Behaves as the real runner does. test_runner_contract.py holds both to the same reports."""

    def __init__(self, sim, slot, number, host):
        self.sim, self.slot, self.number, self.host = sim, slot, number, host
        self.born = self.idle_since = sim.now
        self.offers = deque()
        self.offer = self.task = None
        self.alive = self.fresh = self.reachable = True
        self.leaving = self.stopped = False
        self.interrupted = self.blocked_since = None
        self.report(Hello(host))
        self.sim.after(0.01, self.wake)
        self.sim.after(FIRST_OFFER_SECONDS + 1, self.wake)

    def report(self, report):
        return self.sim.deliver(self.number, report)

    def read(self):
        for order in self.sim.orders.pop(self.number, ()):
            if isinstance(order, Offer):
                self.offers.append(order)
            self.leaving |= order == Leave()
            if self.offer and order == Stop(self.offer.ticket) and not self.stopped:
                self.stopped = True
                self.sim.after(self.sim.random.uniform(0, 20), self.end, self.offer)

    def wake(self):
        sim = self.sim
        if not self.alive:
            return
        if sim.disk_full:
            self.blocked_since = self.blocked_since or sim.now
            if not self.offer and sim.now - self.blocked_since > PATIENCE_SECONDS:
                self.exit(None, CANNOT_WRITE)
            sim.after(5, self.wake)
            return
        self.blocked_since = None
        self.read()
        while not self.offer and self.offers and not self.leaving:
            offer = self.offers.popleft()
            if sim.claims.setdefault(offer.ticket, self.number) == self.number:
                self.start(offer)
        patience = FIRST_OFFER_SECONDS if self.fresh else IDLE_SECONDS
        if not self.offer and (self.leaving or sim.now - self.idle_since >= patience):
            self.exit(Left(), 0)

    def start(self, offer):
        sim, task = self.sim, self.sim.tasks[offer.job]
        granted = self.slot.submission.shape
        assert task.copies == 0, "two live copies"
        assert not task.proven, "a job ran again after it had succeeded"
        assert task.shape.memory <= granted.memory <= 1.25 * task.shape.memory, "the wrong memory"
        assert task.shape.walltime <= granted.walltime <= 1.25 * task.shape.walltime, "the wrong time"
        assert task.shape.queue == granted.queue, "the wrong queue"
        assert self.fresh or task.shape.reuse, "a used allocation for a job that wants its own"
        task.copies, task.runs, task.started = 1, task.runs + 1, task.started or sim.now
        self.offer, self.task, self.fresh, self.took = offer, task, False, sim.now
        self.report(Took(offer.ticket, age=sim.now - self.born))
        sim.after(task.seconds, self.end, offer)
        sim.after(ALIVE_SECONDS, self.beat, offer)

    def beat(self, offer):
        if self.offer is offer:
            if not self.sim.disk_full:
                self.report(Alive(interrupted=self.interrupted))
            self.sim.after(ALIVE_SECONDS, self.beat, offer)

    def signal(self):
        if self.alive and not self.interrupted:
            self.interrupted, self.leaving = 15, True
            if self.offer:
                self.report(Alive(interrupted=15))
                self.sim.after(self.sim.random.choice([0.01, 3]), self.end, self.offer)
            self.sim.after(0.01, self.wake)

    def end(self, offer):
        if self.offer is not offer:
            return
        task, seconds = self.task, self.sim.now - self.took
        ended = Ended(offer.ticket, seconds, task.exit_code, out_of_memory=task.loses_a_child)
        ended.interrupted, ended.stopped = self.interrupted, self.stopped
        cut = self.interrupted or self.stopped
        if cut and not task.traps_signals:
            ended.exit_code, ended.signal = None, 15
        task.copies, self.offer = 0, None
        good = not cut and task.exit_code == 0 and not task.loses_a_child
        task.succeeded |= good
        if seconds > BACKLOG_SECONDS:
            self.read()
            self.offers.clear()
        task.proven |= self.report(ended) and good
        self.leaving |= not good
        self.idle_since = self.sim.now
        self.wake()
        self.sim.after(IDLE_SECONDS + 1, self.wake)

    def exit(self, last_words, code):
        if not self.alive:
            return
        self.alive = False
        if self.offer:
            self.task.copies, self.offer = 0, None
        if last_words:
            self.report(last_words)
        self.sim.reserved += self.sim.now - self.born
        if self.reachable and self.slot.runner is self:
            status = Status(State.ENDED, Cause.EXIT_CODE if code else Cause.SUCCESS, exit_code=code, host=self.host)
            self.sim.cluster.close(self.slot, self.slot.ending or status)


class Cluster:
    """The scheduler's commands, and what it does by itself."""

    def __init__(self, sim, size, queue_seconds):
        self.sim, self.size, self.queue_seconds = sim, size, queue_seconds
        self.slots, self.pending, self.running = {}, {}, {}
        self.submit_limit = float("inf")
        self.memory = float("inf")
        self.history_seconds = 300
        self.down = False
        self.unclear = deque()
        self.flaky_listing = False
        self.snapshot = None
        """While it is set, status queries are answered from it."""
        self.refuse = lambda submission: None
        self.broken_hosts = set()
        self.calls = Counter()
        self._missed = set()

    def submit(self, submission):
        self.calls["submit"] += 1
        if error := self.refuse(submission):
            raise error
        if submission.shape.memory > self.memory:
            raise Rejected("no node has that much memory")
        if len(self.pending) + len(self.running) + submission.count > self.submit_limit:
            raise LimitReached("too many jobs")
        if self.unclear:
            if (delay := self.unclear.popleft()) is not None:
                self.sim.after(delay, self._create, submission)
                self.sim.late_until = max(self.sim.late_until, self.sim.now + delay)
            raise Unavailable("timed out")
        return self._create(submission)

    def _create(self, submission):
        first, due = int(submission.script), self.sim.now + self.queue_seconds
        made = [Slot(f"id{first + index}", submission, first + index, due) for index in range(submission.count)]
        for slot in made:
            self.slots[slot.id] = self.pending[slot.id] = slot
        self.sim.after(self.queue_seconds, self.schedule)
        return [slot.id for slot in made]

    def find(self, submission):
        self.calls["find"] += 1
        made = [slot for slot in self.slots.values() if slot.submission is submission]
        return [slot.id for slot in made] if any(map(self._known, made)) else []

    def status(self, names):
        self.calls["status"] += 1
        if self.snapshot is not None:
            return {id: self.snapshot.get(id, Status(State.GONE)) for id in names}
        missed = {
            id for id in names if self.flaky_listing and id not in self._missed and self.sim.random.random() < 0.2
        }
        self._missed = missed
        known = {id for id in names if self._known(self.slots[id])} - missed
        return {id: self.slots[id].status if id in known else Status(State.GONE) for id in names}

    def _known(self, slot):
        return slot.status.state is not State.ENDED or self.sim.now - slot.ended < self.history_seconds

    def cancel(self, ids):
        self.calls["cancel"] += 1
        for id in ids:
            self.end(self.slots[id], Status(State.ENDED, Cause.CANCELLED))

    def schedule(self):
        sim = self.sim
        while len(self.running) < self.size:
            slot = next((slot for slot in self.pending.values() if slot.due <= sim.now), None)
            if slot is None:
                return
            self.running[slot.id] = self.pending.pop(slot.id)
            hosts = [host for host in ("n1", "n2", "n3") if host not in slot.submission.avoid] or ["n1"]
            host = min(hosts, key=lambda host: (host not in self.broken_hosts, sim.random.random()))
            slot.status = Status(State.RUNNING, host=host)
            number = slot.number
            while number in sim.opened and number in sim.redirects:
                number = sim.redirects[number]
            if host in self.broken_hosts:
                sim.after(0.1, self.close, slot, Status(State.ENDED, Cause.EXIT_CODE, exit_code=97, host=host))
            elif number in sim.opened:
                sim.after(0.1, self.close, slot, Status(State.ENDED, Cause.SUCCESS))
            else:
                sim.opened.add(number)
                slot.runner = sim.runners[number] = Runner(sim, slot, number, host)
                sim.after(slot.submission.shape.walltime, self._time_out, slot, slot.runner)

    def _time_out(self, slot, runner):
        if slot.runner is runner:
            self.end(slot, Status(State.ENDED, Cause.TIME_LIMIT))

    def end(self, slot, status):
        if slot.id in self.pending and status.state is State.ENDED:
            self.close(slot, status)
        elif slot.runner and (slot.ending is None or status.cause is Cause.CANCELLED):
            slot.ending = status
            if slot.runner.reachable:
                slot.runner.signal()

    def close(self, slot, status):
        if self.pending.pop(slot.id, None) or self.running.pop(slot.id, None):
            slot.status, slot.ended, slot.runner, slot.ending = status, self.sim.now, None, None
            if status.state is State.PENDING:
                self.pending[slot.id], slot.due = slot, self.sim.now + self.sim.random.choice([1, 120])
                self.sim.after(slot.due - self.sim.now + 0.001, self.schedule)
            self.sim.after(0.01, self.schedule)


class Simulation:
    """Is the dispatcher's `DispatcherIO`, and plays the engine."""

    def __init__(self, seed=0, size=8, queue_seconds=1.0, limits=None):
        self.random = Random(seed)
        self.now = 1000.0
        self.files_failed = float("-inf")
        self.cluster = Cluster(self, size, queue_seconds)
        self.limits = limits or Limits()
        self.dispatcher = Dispatcher(self, self.limits)
        self.tasks, self.jobs, self.runners = {}, {}, {}
        self.orders, self.unread, self.claims, self.redirects = defaultdict(list), defaultdict(list), {}, {}
        self.opened, self.flags = set(), []
        self.disk_full = self.listings_lag = False
        self.damage = 0.0
        self.said = []
        self.reserved = self.late_until = 0.0
        self._unwritten = []
        self._events, self._order = [], itertools.count()
        self._active = self.now

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def next_event(self):
        self.now, _, action, arguments = heapq.heappop(self._events)
        action(*arguments)
        return action

    def deliver(self, number, report):
        """Returns whether the line can be read at once."""
        if self.random.random() < self.damage:
            return False
        self.unread[number].append(report)
        if not self.listings_lag and not isinstance(report, Alive):
            self.flags.append(number)
        return True

    def submission(self, title, shape, first, count, avoid):
        return Submission(f"{title}.tag-{first}", shape, count, str(first), avoid=avoid)

    def call(self, work, then):
        def ask():
            try:
                if self.cluster.down:
                    raise Unavailable("cannot connect")
                answer = work(self.cluster)
            except SchedulerError as error:
                answer = error
            self.after(60 if self.cluster.down else self.random.choice([0.02, 0.02, 1.5]), answered, answer)

        def answered(answer):
            then(answer)
            self.dispatcher.wake()

        self.after(0.01, ask)

    def offer(self, allocation, job):
        self.tell(allocation.number, Offer(job.ticket, job.number, [], ""))

    def tell(self, allocation, order):
        self._unwritten.append((allocation, order))

    def revoke(self, ticket):
        if self.disk_full:
            self.files_failed = self.now
            return False
        return self.claims.setdefault(ticket, "leader") == "leader"

    def reports(self, allocation, *, final=False):
        return self.unread.pop(allocation, [])

    def redirect(self, allocation, successor):
        self.redirects[allocation] = successor

    def output(self, allocation):
        return ""

    def note(self, entry):
        pass

    def say(self, level, text):
        self.said.append(text)

    def hand_over(self, task):
        job = Job(len(self.tasks) + 1, task.name, task.shape)
        self.tasks[job.number], self.jobs[job.number] = task, job
        task.succeeded = task.proven = False
        self.dispatcher.add(job)

    def finish(self, job, outcome):
        task = self.tasks[job.number]
        del self.jobs[job.number]
        task.outcomes.append(outcome)
        assert task.copies == 0, "a verdict on a job that still runs"
        assert task.succeeded or not outcome.succeeded, "a false success"
        assert outcome.succeeded or not task.proven, "a lost result"
        if self.dispatcher.tracker.closing:
            return
        if outcome.succeeded:
            for successor in task.then:
                self.hand_over(successor)
        elif len(task.outcomes) <= task.retries:
            self.hand_over(task)

    def run(self, tasks, longest=50_000):
        """Returns the seconds until the last job had ended."""
        start = self.now
        for task in tasks:
            self.hand_over(task)
        self.step_while(lambda: self.jobs and not self.dispatcher.tracker.closing, longest)
        took = self.now - start
        self.close()
        self.step_while(lambda: not self.dispatcher.closed, longest)
        # A request that the scheduler carries out after the run has ended is beyond any leader's reach.
        if self.late_until < start + took:
            # One that was cancelled, or whose node is cut off, is the scheduler's to clear away.
            running = [slot for slot in self.cluster.running.values() if not slot.runner or slot.runner.reachable]
            uncancelled = [slot for slot in running if not slot.ending or slot.ending.cause is not Cause.CANCELLED]
            assert not self.cluster.pending and not uncancelled, "a stray allocation"
        assert not any(task.copies for task in self.tasks.values()), "a stray job"
        return took

    def close(self):
        if not self.dispatcher.tracker.closing:
            self.dispatcher.close(list(self.jobs.values()))

    def step_while(self, condition, longest):
        deadline = self.now + longest
        while condition():
            assert self.now < deadline, "a hang"
            until = self.now + min(max(0.02, (self.now - self._active) / 4), 5)
            while self._events and self._events[0][0] <= until:
                action = self.next_event()
                if self.flags or action.__name__ == "answered":
                    self._active = self.now
                    until = min(until, self.now + 0.02)
            self.now = until
            unread, self.flags = self.flags, []
            self.dispatcher.step(dict.fromkeys(unread))
            self.flush()
            assert len(self.dispatcher.tracker.live) <= (self.limits.most_allocations or float("inf")) + len(
                self.redirects
            )

    def flush(self):
        if self.disk_full:
            self.files_failed = self.now if self._unwritten else self.files_failed
            return
        for number, order in self._unwritten:
            self.orders[number].append(order)
            if runner := self.runners.get(number):
                self.after(5 if runner.offer else 0.005, runner.wake)
        self._unwritten.clear()
