"""Asking the scheduler for allocations, and giving back those that are not needed."""

import logging
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import methodcaller

from anybatch.dispatch.allowance import Allowance
from anybatch.dispatch.ledger import Ledger
from anybatch.dispatch.line import Line
from anybatch.dispatch.pool import Pool
from anybatch.dispatch.sizing import shortfall
from anybatch.dispatch.state import Allocation, Outcome
from anybatch.model.cause import Cause
from anybatch.rundir import record
from anybatch.schedulers.base import LimitReached, State, Status, Submission, Unavailable

_BETWEEN_SUBMISSIONS = 1.0
_SURPLUS_SECONDS = 2.0
_BETWEEN_CANCELS = 5.0
_FULL_DISK_SECONDS = 2.0
# A request that timed out can still be carried out after a search has found nothing.
_SECOND_SEARCH_SECONDS = 120.0


@dataclass
class _Attempt:
    submission: Submission
    pool: Pool
    allocations: list[Allocation]
    search_at: float = float("inf")
    abandoned: bool = False


class Supply:
    def __init__(
        self, ledger: Ledger, line: Line, allowance: Allowance, array_limit: int, elements_have_ids: bool
    ) -> None:
        self._ledger = ledger
        self._world = ledger.world
        self._line = line
        self._allowance = allowance
        self._array_limit = max(1, array_limit)
        self._elements_have_ids = elements_have_ids
        self._cancelled = float("-inf")
        self.unclear: list[_Attempt] = []
        self.crowded = False
        """Whether some pool has jobs and no allocation, for the sake of a limit on their number."""

    def submit(self) -> None:
        ledger, now = self._ledger, self._world.now
        # While the disk is full, an allocation could be neither recorded nor given a job.
        if (
            any(not attempt.abandoned for attempt in self.unclear)
            or now - self._world.files_failed < _FULL_DISK_SECONDS
        ):
            return
        pools = [pool for pool in ledger.pools if pool.waiting]
        room = min(self._allowance.room(len(ledger.live), now), self._array_limit)
        self.crowded = room <= 0 and any(not pool.pending and not pool.runners for pool in pools)
        if room <= 0:
            return
        by_name: Counter[str] = Counter()
        for pool in pools:
            by_name.update({name: len(jobs) for name, jobs in pool.waiting.items()})
        for pool in sorted(pools, key=lambda pool: (bool(pool.pending or pool.runners), pool.submitted)):
            if (pool.pending or pool.runners) and now - pool.submitted < _BETWEEN_SUBMISSIONS:
                continue
            if (wanted := shortfall(pool, ledger.durations, by_name, now)) > 0:
                if pool.shape.real_id and not self._elements_have_ids:
                    room = 1
                self._send(pool, min(wanted, room))
                if wanted > room:
                    pool.submitted -= _BETWEEN_SUBMISSIONS
                return

    def _send(self, pool: Pool, count: int) -> None:
        ledger, now = self._ledger, self._world.now
        commonest = sorted(pool.waiting.values(), key=len, reverse=True)[:3]
        title = ".".join(job.title or job.name for job in (next(reversed(jobs)) for jobs in commonest))
        first = ledger.next_allocation
        submission = self._world.submission(title, pool.shape, first, count, ledger.avoided)
        pool.submitted = now
        attempt = _Attempt(submission, pool, [ledger.add_allocation(pool, submission.name) for _ in range(count)])
        self._line.call(
            "submit",
            lambda scheduler: scheduler.submit(submission),
            partial(self._granted, attempt),
            partial(self._not_granted, attempt),
        )

    def _granted(self, attempt: _Attempt, ids: list[str]) -> None:
        self._world.note(record.Submitted(self._world.now, attempt.allocations[0].number, ids))
        for allocation, id in zip(attempt.allocations, ids, strict=False):
            allocation.id = id
        for allocation in attempt.allocations[len(ids) :]:
            self._ledger.end(allocation, Status(State.GONE))
        self._allowance.granted(len(self._ledger.live), self._world.now)

    def _not_granted(self, attempt: _Attempt, error: Exception) -> None:
        ledger, now = self._ledger, self._world.now
        if isinstance(error, Unavailable):
            attempt.search_at = now
            self.unclear.append(attempt)
            return
        self._drop(attempt)
        if isinstance(error, LimitReached):
            if self._allowance.refused(len(ledger.live), len(attempt.allocations), now):
                text = f"The scheduler limits submissions, so jobs are held back until there is room. It said: {error}"
                self._world.say(logging.WARNING, text)
        elif ledger.avoided:
            # There may be no other node that the job could use.
            ledger.strikes.clear()
        else:
            ledger.refuse(attempt.pool, Outcome(Cause.REJECTED, str(error)))

    def _drop(self, attempt: _Attempt) -> None:
        self._world.note(record.Submitted(self._world.now, attempt.allocations[0].number, []))
        for allocation in attempt.allocations:
            self._ledger.live.pop(allocation.number, None)
            self._ledger.forget(allocation)

    def search(self) -> None:
        """Look for what an unclear submission may have made."""
        for attempt in self.unclear:
            if self._world.now >= attempt.search_at or (self._ledger.closing and attempt.abandoned):
                find = methodcaller("find", attempt.submission)
                self._line.call("find", find, partial(self._searched, attempt), lambda error: None)
                return

    def _searched(self, attempt: _Attempt, ids: list[str]) -> None:
        ledger, now = self._ledger, self._world.now
        if attempt.abandoned:
            self.unclear.remove(attempt)
            if ids:
                self._world.note(record.Submitted(now, attempt.allocations[0].number, ids))
            for allocation, id in zip(attempt.allocations, ids, strict=False):
                allocation.id = id
                ledger.allocations[allocation.number] = allocation
                ledger.cancel(allocation)
        elif ids:
            self.unclear.remove(attempt)
            self._granted(attempt, ids)
        elif started := [
            each for each in attempt.allocations if each.number in ledger.started or each.job or each.offers
        ]:
            # The scheduler does not know them, so only their silence can show that they have ended.
            attempt.search_at = now + 10
            for allocation in started:
                ledger.end(allocation, Status(State.GONE))
        else:
            self._drop(attempt)
            attempt.abandoned, attempt.search_at = True, now + _SECOND_SEARCH_SECONDS

    def trim(self) -> None:
        """Mark pending allocations that have had no job to wait for, for a while."""
        ledger, now = self._ledger, self._world.now
        for pool in list(ledger.pools):
            surplus = len(pool.pending) - pool.count
            if surplus <= 0:
                pool.surplus = None
                if not (pool.waiting or pool.pending or pool.runners) and now - pool.submitted > 600:
                    ledger.close_pool(pool)
                continue
            since, least = pool.surplus or (now, surplus)
            pool.surplus = since, least = since, min(least, surplus)
            if self.crowded or (now - since >= _SURPLUS_SECONDS and now - self._cancelled >= _BETWEEN_CANCELS):
                pool.surplus = None
                for allocation in list(islice(reversed(pool.pending.values()), least)):
                    ledger.cancel(allocation)

    def cancel(self) -> None:
        ledger = self._ledger
        doomed = {each.id: each for each in ledger.to_cancel.values() if each.id is not None}
        if not doomed:
            return

        def cancelled(_: None) -> None:
            for allocation in doomed.values():
                allocation.cancelled = self._cancelled = self._world.now
                ledger.to_cancel.pop(allocation.number, None)
                if allocation.started is None:
                    ledger.release(allocation)

        self._line.call("cancel", lambda scheduler: scheduler.cancel(list(doomed)), cancelled, lambda error: None)
