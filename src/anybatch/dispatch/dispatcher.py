"""Decides what to submit, offer, ask and cancel, and when. It does no I/O and reads no clock: see `DispatcherIO`."""

from collections.abc import Iterable

from anybatch.dispatch import tuning
from anybatch.dispatch.calls import SchedulerCalls
from anybatch.dispatch.io import DispatcherIO
from anybatch.dispatch.policy import largest_first
from anybatch.dispatch.poller import Poller
from anybatch.dispatch.runners import Runners
from anybatch.dispatch.state import Allocation, Job, Limits, Outcome, Phase, Pool
from anybatch.dispatch.submitter import Submitter
from anybatch.dispatch.tracker import Tracker
from anybatch.model.cause import Cause
from anybatch.model.shape import Shape


class Dispatcher:
    def __init__(self, io: DispatcherIO, limits: Limits) -> None:
        self._io = io
        self.tracker = tracker = Tracker(io)
        self.calls = calls = SchedulerCalls(io)
        self._runners = Runners(tracker, limits.linger)
        self._submitter = Submitter(tracker, calls, limits)
        self.poller = Poller(tracker, calls, self._runners, limits.poll_interval)
        self._unplaced: dict[Job, None] = {}
        self._batch: tuple[float, float] | None = None
        """When the first and the latest job of the present batch arrived."""
        self._walked = float("-inf")

    def add(self, job: Job) -> None:
        now = self._io.now
        self.tracker.note_arrival()
        self._batch = (self._batch[0] if self._batch else now, now)
        if self.tracker.pools_for(job.shape):
            self.tracker.enqueue(job)
        else:
            self._unplaced[job] = None

    def inherit(self, number: int, name: str, id: str | None, shape: Shape, jobs: Iterable[Job]) -> Allocation:
        """Follow a dead leader's allocation, and the jobs that it has claimed. Its reports are read from the start."""
        allocation = self.tracker.add(Pool(shape), name, Phase.RETIRED, number)
        allocation.id = id
        for job in jobs:
            job.allocation, allocation.offers[job.ticket] = allocation, job
        self._runners.read(number)
        return allocation

    def kill(self, job: Job) -> None:
        """The job is finished as cancelled once it is certainly dead."""
        job.killed = True
        if allocation := job.allocation:
            self.tracker.take_offers_back(allocation)
            if job.allocation:
                self.tracker.stop_job(allocation)
        elif job.pool or job in self._unplaced:
            self._unplaced.pop(job, None)
            self.tracker.finish(job, Outcome(Cause.CANCELLED, "by the workflow"))

    def close(self, jobs: Iterable[Job]) -> None:
        """Kill these, which are all that remain, and give every allocation back."""
        tracker = self.tracker
        tracker.closing = True
        self.calls.hurry()
        for job in jobs:
            self.kill(job)
        for allocation in list(tracker.live.values()):
            if allocation.started is None or allocation.job or allocation.offers:
                tracker.cancel(allocation)
            else:
                tracker.stop_job(allocation)

    @property
    def closed(self) -> bool:
        return self.tracker.closing and not self.tracker.allocations and not self._submitter.unclear

    def step(self, unread: Iterable[int] = ()) -> None:
        """`unread` are the allocations whose runners have flagged new reports."""
        now, runners, submitter = self._io.now, self._runners, self._submitter
        runners.read_unread(unread)
        complete = self._place_batch()
        runners.match()
        # The rest walks over every runner, so it is done less often the more there are.
        if (
            complete
            or self.tracker.closing
            or now - self._walked >= tuning.WALK_INTERVAL * (1 + len(self.tracker.reporting) / 100)
        ):
            self._walked = now
            runners.visit()
            self.poller.settle()
            runners.match()
            runners.end_long_waits(crowded=submitter.crowded)
            submitter.trim()
            runners.match()
            for call in (submitter.search, submitter.cancel, self.poller.poll):
                if self.calls.free:
                    call()
            if self.calls.free and not self._batch:
                submitter.submit()

    def wake(self) -> None:
        """The scheduler has answered, so the next call need not wait."""
        self._walked = float("-inf")

    def _place_batch(self) -> bool:
        if self._batch is None:
            return False
        first, latest = self._batch
        now = self._io.now
        if now - latest < tuning.BATCH_PAUSE and now - first < tuning.LONGEST_BATCH:
            return False
        for job in sorted(self._unplaced, key=largest_first):
            self.tracker.enqueue(job)
        self._unplaced.clear()
        self._batch = None
        return True
