"""Asking the scheduler for allocations, and giving back those that are not needed."""

import logging
import sys
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import methodcaller

from anybatch.dispatch import tuning
from anybatch.dispatch.calls import SchedulerCalls
from anybatch.dispatch.policy import next_request
from anybatch.dispatch.state import Allocation, Limits, Outcome, Pool
from anybatch.dispatch.tracker import Tracker
from anybatch.model.cause import Cause
from anybatch.rundir import record
from anybatch.schedulers.base import LimitReached, State, Status, Submission, Unavailable, Unexplained


class SubmitLimit:
    """How many allocations one queue, QOS and account may have at once, as learned from refusals."""

    def __init__(self) -> None:
        self._learned: int | None = None
        self._step = 1
        self._pause = 0.0
        self._try_more_at = 0.0

    def room(self, live: int, now: float) -> int:
        if self._learned is None:
            return sys.maxsize
        # The limit also counts the user's other jobs, so room can appear at any time.
        return max(self._learned - live, self._step if now >= self._try_more_at else 0)

    def granted(self, live: int, now: float) -> None:
        if self._learned is not None and live > self._learned:
            self._learned, self._step, self._pause, self._try_more_at = live, 2 * self._step, 0.0, now

    def refused(self, live: int, count: int, now: float) -> bool:
        """Returns whether this is news."""
        news = self._learned is None
        self._learned, self._step = live + count // 2, 1
        if count == 1:
            self._pause = min(max(tuning.LIMIT_PAUSE, 2 * self._pause), tuning.LONGEST_PAUSE)
            self._try_more_at = now + self._pause
        return news


def _scope(pool: Pool) -> object:
    """What a limit belongs to. One on all of a user's jobs is learned in each."""
    return pool.shape.cluster, pool.shape.queue, pool.shape.qos, pool.shape.account


@dataclass
class _Attempt:
    submission: Submission
    pool: Pool
    allocations: list[Allocation]
    search_at: float = float("inf")
    abandoned: bool = False
    error: Exception | None = None


class Submitter:
    def __init__(self, tracker: Tracker, calls: SchedulerCalls, limits: Limits) -> None:
        self._tracker = tracker
        self._io = tracker.io
        self._calls = calls
        self._most = limits.most_allocations or sys.maxsize
        self._limits: dict[object, SubmitLimit] = {}
        self._array_limit = max(1, limits.array_limit)
        self._elements_have_ids = limits.elements_have_ids
        self._cancelled = float("-inf")
        self.unclear: list[_Attempt] = []
        self.crowded = False
        """Whether some pool has jobs and no allocation, for the sake of a limit on their number."""

    def submit(self) -> None:
        tracker, now = self._tracker, self._io.now
        # While the disk is full, an allocation could be neither recorded nor given a job.
        if any(not attempt.abandoned for attempt in self.unclear) or now - self._io.files_failed < tuning.FULL_DISK:
            return
        in_run = min(self._most - len(tracker.live), self._array_limit)
        live = self._live()
        rooms = {scope: limit.room(live[scope], now) for scope, limit in self._limits.items()}

        def room_for(pool: Pool) -> int:
            return min(in_run, rooms.get(_scope(pool), in_run), pool.arrays.most)

        unserved = (pool for pool in tracker.pools if pool.waiting and not (pool.pending or pool.serving))
        self.crowded = any(room_for(pool) <= 0 for pool in unserved)
        if request := next_request(tracker.pools, tracker.durations, now, lambda pool: room_for(pool) > 0):
            pool, wanted = request
            room = 1 if pool.shape.real_id and not self._elements_have_ids else room_for(pool)
            self._send(pool, min(wanted, room))
            if wanted > room:
                # The rest of this request need not wait.
                pool.submitted -= tuning.BETWEEN_SUBMISSIONS

    def _live(self) -> Counter[object]:
        """Counted only once there is a limit, since a run may have thousands of allocations."""
        return Counter(_scope(each.pool) for each in self._tracker.live.values()) if self._limits else Counter()

    def _send(self, pool: Pool, count: int) -> None:
        tracker, now = self._tracker, self._io.now
        commonest = sorted(pool.waiting.values(), key=len, reverse=True)[:3]
        title = ".".join(job.title or job.name for job in (next(reversed(jobs)) for jobs in commonest))
        first = tracker.next_allocation
        submission = self._io.submission(title, pool.shape, first, count, tracker.avoided if pool.avoids_nodes else ())
        pool.submitted = now
        attempt = _Attempt(submission, pool, [tracker.add(pool, submission.name) for _ in range(count)])
        for allocation in attempt.allocations:
            allocation.avoids = bool(submission.avoid)
        self._calls.call(
            "submit",
            lambda scheduler: scheduler.submit(submission),
            partial(self._granted, attempt),
            partial(self._not_granted, attempt),
        )

    def _granted(self, attempt: _Attempt, ids: list[str]) -> None:
        self._io.note(record.Submitted(self._io.now, attempt.allocations[0].number, ids))
        for allocation, id in zip(attempt.allocations, ids, strict=False):
            allocation.id = id
        for allocation in attempt.allocations[len(ids) :]:
            self._tracker.note_ended(allocation, Status(State.GONE))
        pool = attempt.pool
        pool.unexplained = 0
        pool.arrays.granted(len(attempt.allocations))
        if limit := self._limits.get(_scope(pool)):
            limit.granted(self._live()[_scope(pool)], self._io.now)

    def _not_granted(self, attempt: _Attempt, error: Exception) -> None:
        now = self._io.now
        if isinstance(error, Unavailable):
            attempt.search_at, attempt.error = now, error
            self.unclear.append(attempt)
            return
        self._drop(attempt)
        if isinstance(error, LimitReached):
            limit = self._limits.setdefault(_scope(attempt.pool), SubmitLimit())
            if limit.refused(self._live()[_scope(attempt.pool)], len(attempt.allocations), now):
                text = f"The scheduler limits submissions, so jobs are held back until there is room. It said: {error}"
                self._io.say(logging.WARNING, text)
        else:
            self._refused(attempt, error)

    def _refused(self, attempt: _Attempt, error: Exception) -> None:
        """Our own additions to the request go first: the avoided nodes, and then the array."""
        pool = attempt.pool
        if attempt.submission.avoid:
            pool.avoids_nodes = False
        elif pool.arrays.refused(len(attempt.allocations)):
            pool.submitted -= tuning.BETWEEN_SUBMISSIONS
        else:
            self._tracker.fail_waiting(pool, Outcome(Cause.REJECTED, str(error)))

    def _drop(self, attempt: _Attempt) -> None:
        self._io.note(record.Submitted(self._io.now, attempt.allocations[0].number, []))
        for allocation in attempt.allocations:
            self._tracker.forget(allocation)

    def search(self) -> None:
        """Look for what an unclear submission may have made."""
        for attempt in self.unclear:
            if self._io.now >= attempt.search_at or (self._tracker.closing and attempt.abandoned):
                find = methodcaller("find", attempt.submission)
                self._calls.call("find", find, partial(self._searched, attempt), lambda error: None)
                return

    def _searched(self, attempt: _Attempt, ids: list[str]) -> None:
        tracker, now = self._tracker, self._io.now
        if attempt.abandoned:
            self.unclear.remove(attempt)
            if ids:
                self._io.note(record.Submitted(now, attempt.allocations[0].number, ids))
            for allocation, id in zip(attempt.allocations, ids, strict=False):
                allocation.id = id
                tracker.cancel(allocation)
        elif ids:
            self.unclear.remove(attempt)
            self._granted(attempt, ids)
        elif started := [
            each for each in attempt.allocations if each.number in tracker.reporting or each.job or each.offers
        ]:
            # The scheduler does not know them, so only their silence can show that they have ended.
            attempt.search_at = now + 10
            for allocation in started:
                tracker.note_ended(allocation, Status(State.GONE))
        else:
            self._drop(attempt)
            attempt.abandoned, attempt.search_at = True, now + tuning.SECOND_SEARCH
            if isinstance(attempt.error, Unexplained):
                attempt.pool.unexplained += 1
                if attempt.pool.unexplained >= tuning.MOST_UNEXPLAINED:
                    self._refused(attempt, attempt.error)

    def trim(self) -> None:
        """Mark pending allocations that have had no job to wait for, for a while."""
        tracker, now = self._tracker, self._io.now
        for pool in list(tracker.pools):
            self._forgive_nodes(pool)
            surplus = len(pool.pending) - pool.count
            if surplus <= 0:
                pool.surplus = None
                if pool.empty and now - pool.submitted > tuning.EMPTY_POOL:
                    tracker.close_pool(pool)
                continue
            since, least = pool.surplus or (now, surplus)
            pool.surplus = since, least = since, min(least, surplus)
            if self.crowded or (
                now - since >= tuning.SURPLUS_PATIENCE and now - self._cancelled >= tuning.BETWEEN_CANCELS
            ):
                pool.surplus = None
                for allocation in list(islice(reversed(pool.pending.values()), least)):
                    tracker.cancel(allocation)

    def _forgive_nodes(self, pool: Pool) -> None:
        """LSF takes a job that excludes its only possible hosts, and lets it wait for ever."""
        oldest = next(iter(pool.pending.values()), None)
        if oldest and oldest.avoids and not pool.serving and self._io.now - oldest.submitted > tuning.FORGIVE_NODES:
            pool.avoids_nodes = False
            for allocation in [each for each in pool.pending.values() if each.avoids]:
                self._tracker.cancel(allocation)

    def cancel(self) -> None:
        tracker = self._tracker
        doomed = {each.id: each for each in tracker.to_cancel.values() if each.id is not None}
        if not doomed:
            return

        def cancelled(_: None) -> None:
            self._cancelled = self._io.now
            for allocation in doomed.values():
                tracker.note_cancelled(allocation)

        self._calls.call("cancel", lambda scheduler: scheduler.cancel(list(doomed)), cancelled, lambda error: None)
