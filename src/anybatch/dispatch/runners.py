"""The leader's talk with its runners: read their reports, offer them jobs, and send them away."""

import logging
from collections import deque
from collections.abc import Iterable
from itertools import islice

from anybatch.dispatch import policy, tuning
from anybatch.dispatch.outcome import conclude, speaks_for_itself
from anybatch.dispatch.state import Allocation, Phase
from anybatch.dispatch.tracker import Tracker
from anybatch.rundir.messages import ALIVE_SECONDS, BACKLOG_SECONDS, Alive, Ended, Hello, Leave, Left, Took
from anybatch.schedulers.base import State


class Runners:
    def __init__(self, tracker: Tracker, linger: float) -> None:
        self._linger = linger
        self._tracker = tracker
        self._io = tracker.io
        self._to_visit: deque[int] = deque()
        self._visited = float("-inf")
        self._news = self._io.now
        self._listings_lag = False

    def read_unread(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.read(number)
            self._listings_lag = False

    def read(self, number: int, *, final: bool = False) -> None:
        tracker = self._tracker
        allocation = tracker.allocations.get(number)
        if allocation is None:
            self._io.tell(number, Leave())
            return
        for report in self._io.reports(number, final=final):
            allocation.heard, allocation.silent = self._io.now, False
            if not isinstance(report, Alive):
                self._news, self._listings_lag = self._io.now, True
            if allocation.started is None:
                tracker.note_start(allocation, report.host if isinstance(report, Hello) else "an unknown node")
            match report:
                case Took():
                    self._took(allocation, report.ticket)
                    allocation.alive, allocation.spent, allocation.warm = Alive(report.warm), report.age, report.warm
                case Ended():
                    self._took(allocation, report.ticket)
                    self._ended(allocation, report)
                case Alive():
                    self._alive(allocation, report)
                case Left():
                    allocation.left = report
                    unasked = allocation.phase is Phase.IDLE
                    tracker.note_left(allocation)
                    if report.crash or allocation.job or allocation.offers:
                        tracker.doubt(allocation)
                    elif unasked:
                        # It may have been preempted, and would then wait in the queue again.
                        tracker.cancel(allocation)

    def visit(self) -> None:
        """Read a few runners' reports unasked. A listing can miss a flag, most of all while much else is written."""
        tracker, now = self._tracker, self._io.now
        # While news comes with no flag, the visits are all there is.
        quiet = (now - self._news) / (100 if self._listings_lag else 1)
        between = min(max(tuning.SHORTEST_VISIT, quiet / 4, quiet**2 / 20), tuning.LONGEST_VISIT)
        if now - self._visited < between:
            return
        visits = max(1, int(min(1, now - self._visited) / between))
        self._visited = now
        if not self._to_visit:
            self._to_visit.extend(tracker.reporting)
            for pool in tracker.pools:
                self._to_visit.extend(islice(pool.pending, 16))
        for _ in range(min(visits, len(self._to_visit))):
            if allocation := tracker.allocations.get(self._to_visit.popleft()):
                self.read(allocation.number)
                if allocation.job and not allocation.silent and now - allocation.heard > 1.2 * ALIVE_SECONDS:
                    # It has missed a report, and the scheduler may know why.
                    allocation.silent = True
                    tracker.doubt(allocation)

    def _took(self, allocation: Allocation, ticket: int) -> None:
        if ticket not in allocation.offers:
            return
        if allocation.job:
            # A runner takes a job only after a success, so the line that said so was damaged. Unknown is never success.
            conclude(self._tracker, allocation)
        self._tracker.start(allocation, ticket)
        if not allocation.pool.shape.reuse:
            self._tracker.send_away(allocation)

    def _alive(self, allocation: Allocation, alive: Alive) -> None:
        limit = allocation.pool.shape.memory or float("inf")
        if alive.interrupted:
            self._tracker.retire(allocation)
        # A scheduler that kills for memory gives the runner no chance to say so.
        over_limit = (allocation.alive.peak_memory or 0) <= limit < (alive.peak_memory or 0)
        if alive.interrupted or over_limit or alive.near_limit:
            self._tracker.doubt(allocation)
        allocation.alive = alive

    def _ended(self, allocation: Allocation, ended: Ended) -> None:
        tracker = self._tracker
        if allocation.job is None or allocation.job.ticket != ended.ticket:
            return
        allocation.ended, allocation.changed = ended, self._io.now
        if ended.last or not ended.succeeded:
            tracker.retire(allocation)
        if speaks_for_itself(ended):
            conclude(tracker, allocation)
            if ended.seconds > BACKLOG_SECONDS:
                tracker.take_offers_back(allocation)
            tracker.note_if_free(allocation)
        else:
            tracker.doubt(allocation)

    def match(self) -> None:
        """Give idle allocations their next jobs."""
        tracker, durations, now = self._tracker, self._tracker.durations, self._io.now
        while tracker.to_match:
            pool, _ = tracker.to_match.popitem()
            for allocation in policy.in_order_of_use(pool):
                if not pool.waiting:
                    break
                if job := policy.next_job(allocation, durations, now):
                    tracker.offer(job, allocation)
                else:
                    tracker.send_away(allocation)
            most = policy.offers_ahead(pool, durations)
            for allocation in pool.serving.values() if most else ():
                while len(allocation.offers) < most and (job := policy.job_ahead(allocation, durations, now)):
                    tracker.offer(job, allocation)

    def end_long_waits(self, *, crowded: bool) -> None:
        """`crowded` says that jobs wait for the number of allocations to fall."""
        tracker, now = self._tracker, self._io.now
        queued = any(pool.pending and pool.waiting for pool in tracker.pools)
        for pool in tracker.pools:
            another_is_idle = any(allocation.jobs_done for allocation in pool.idle.values())
            for allocation in list(pool.serving.values()):
                waited = now - allocation.changed
                if allocation.job:
                    if allocation.offers and waited > BACKLOG_SECONDS:
                        tracker.take_offers_back(allocation)
                elif not allocation.offers:
                    enough = policy.idle_time(allocation, tracker.reaction, self._linger, queued=queued)
                    if not pool.waiting and (crowded or waited >= enough):
                        tracker.send_away(allocation)
                elif waited > tuning.NO_ANSWER:
                    self._give_up_on(allocation)
                elif another_is_idle and waited > tuning.SLOW_TO_TAKE:
                    tracker.take_offers_back(allocation)
        for allocation in tracker.reporting.values():
            if allocation.stopped is not None and now - allocation.stopped > tuning.STOP_PATIENCE:
                tracker.cancel(allocation)

    def _give_up_on(self, allocation: Allocation) -> None:
        """Its runner has not taken its offer. If it has claimed the job, or is suspended, it is waited for."""
        allocation.changed = self._io.now
        if not (allocation.status and allocation.status.state is State.SUSPENDED):
            self._io.say(logging.WARNING, f"The runner of allocation {allocation.id} does not answer.")
            self._tracker.take_offers_back(allocation)
            if not allocation.offers:
                self._tracker.cancel(allocation)
