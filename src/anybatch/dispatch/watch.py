"""Asking the scheduler about allocations: when to ask, and what its answers mean."""

import logging
from collections import Counter
from dataclasses import replace

from anybatch.dispatch.endings import conclude, never_worked
from anybatch.dispatch.ledger import Ledger
from anybatch.dispatch.line import Line
from anybatch.dispatch.runners import Runners
from anybatch.dispatch.state import Allocation, warning_time
from anybatch.model.cause import Cause
from anybatch.rundir import record
from anybatch.rundir.messages import ALIVE_SECONDS, CANNOT_WRITE, CANNOT_WRITE_SUCCESS, Ended, Warn
from anybatch.schedulers.base import State, Status

SILENCE_SECONDS = 4 * ALIVE_SECONDS
"""A runner that the scheduler has given up is dead once it has missed this much reporting."""
_SEEN_DEAD_SECONDS = 1.0
_SEEN_DEAD = {Cause.OUT_OF_MEMORY, Cause.TIME_LIMIT, Cause.SIGNAL, Cause.EXIT_CODE}
_VERDICT_SECONDS = 90.0
_FIRST_QUERY_SECONDS = 10.0
_MOST_PROMPT_QUERIES = 10
_SECONDS_PER_PROMPT_QUERY = 10.0
_REMIND_SECONDS = 1800.0


class Watch:
    def __init__(self, ledger: Ledger, line: Line, runners: Runners, interval: float) -> None:
        self._ledger = ledger
        self._world = world = ledger.world
        self._line = line
        self._runners = runners
        self._interval = interval
        self._asked = self._began = world.now
        self._curious_since: float | None = None
        self._curious_about: set[object] = set()
        self._prompt_queries = float(_MOST_PROMPT_QUERIES)
        self.reasons: dict[str, int] = {}
        self._told: tuple[float, set[str]] = (world.now, set())

    def poll(self) -> None:
        ledger, now = self._ledger, self._world.now
        if now < self._due():
            return
        asked = {each.id: each for each in ledger.allocations.values() if each.id is not None and not each.final}
        if not asked:
            self._asked = now
            return
        earned = (now - self._asked) / _SECONDS_PER_PROMPT_QUERY
        self._prompt_queries = min(_MOST_PROMPT_QUERIES, self._prompt_queries + earned) - 1
        self._asked = now
        names = {id: allocation.name for id, allocation in asked.items()}

        def answered(statuses: dict[str, Status]) -> None:
            for id, status in statuses.items():
                if id in asked and asked[id].number in ledger.allocations:
                    self._learn(asked[id], status, now)
            self._tell_reasons()

        self._line.call("status", lambda scheduler: scheduler.status(names), answered, lambda error: None)

    def _due(self) -> float:
        """After the usual interval; sooner, and then at doubling distances, when something needs explaining."""
        ledger, now = self._ledger, self._world.now
        due = self._asked + self._interval
        if not any(pool.has_run for pool in ledger.pools):
            due = min(due, 2 * self._asked - self._began + _FIRST_QUERY_SECONDS)
        puzzles: set[object] = {
            (number, each.alive.interrupted, each.alive.near_limit, bool(each.ended))
            for number, each in ledger.unsettled.items()
            if not each.final
        }
        for pool in ledger.pools:
            if pool.failed_starts and pool.pending:
                puzzles.add(next(reversed(pool.pending)))
        if ledger.closing:
            puzzles.add("closing")
        if not puzzles <= self._curious_about:
            self._curious_since = now
        self._curious_about = puzzles
        if puzzles and self._curious_since is not None:
            first = 0.15 if ledger.closing else 0.5
            prompt = max(self._curious_since, 2 * self._asked - self._curious_since) + first
            if self._prompt_queries < 1 and not ledger.closing:
                prompt = max(prompt, self._asked + _SECONDS_PER_PROMPT_QUERY)
            due = min(due, prompt)
        return due

    def _learn(self, allocation: Allocation, status: Status, asked_at: float) -> None:
        ledger = self._ledger
        before = allocation.status
        allocation.status = status if status.host or not before else replace(status, host=before.host)
        self._follow_time_limit(allocation, status, before)
        allocation.misses = allocation.misses + 1 if status.state is State.GONE else 0
        waiting = status.state in (State.PENDING, State.HELD)
        if not waiting and (allocation.started is None or status.state in (State.ENDED, State.GONE)):
            self._runners.hear(allocation.number)
        if allocation.misses == 1 and (allocation.started is not None or allocation.cancelled is None):
            # A job can be missing from one listing.
            if allocation.number in ledger.live:
                ledger.unsettled[allocation.number] = allocation
        elif status.state in (State.ENDED, State.GONE):
            self._end(allocation, status)
        elif allocation.cancelled is not None:
            if asked_at - allocation.cancelled > (5 if waiting else SILENCE_SECONDS):
                allocation.cancelled = None
                ledger.cancel(allocation)
        elif waiting and allocation.started is not None and allocation.started < asked_at:
            self._requeued(allocation, status)
        elif status.hopeless and allocation.number in allocation.pool.pending:
            ledger.cancel(allocation)
            never_worked(ledger, allocation)
        elif status.state in (State.UNREACHABLE, State.SUSPENDED) and (not before or before.state != status.state):
            text = f"Allocation {allocation.id} is {status.state}. Its job may well carry on, and is waited for."
            self._world.say(logging.WARNING, text)

    def _follow_time_limit(self, allocation: Allocation, status: Status, before: Status | None) -> None:
        """The runner knows only the limit that was asked for."""
        earlier, job = allocation.time_limit, allocation.job
        lifted = status.state is State.RUNNING and before and before.time_limit and not status.time_limit
        limit = allocation.time_limit = None if lifted else status.time_limit or earlier
        if job and job.warns and (limit != earlier or allocation.alive.near_limit):
            # A job that would run again for free may as well use its last seconds.
            at = warning_time(limit) if limit and not allocation.job_came_late else None
            self._world.tell(allocation.number, Warn(job.ticket, at))
            allocation.alive = replace(allocation.alive, near_limit=False)
            if not allocation.alive.interrupted and not allocation.ended and status.state is State.RUNNING:
                self._ledger.unsettled.pop(allocation.number, None)

    def _end(self, allocation: Allocation, status: Status) -> None:
        ledger, pool = self._ledger, allocation.pool
        wanted = allocation.number in pool.pending or allocation.number in pool.runners
        wanted |= bool(allocation.left and allocation.left.crash)
        ledger.end(allocation, status)
        if status.exit_code in (CANNOT_WRITE, CANNOT_WRITE_SUCCESS):
            text = f"Allocation {allocation.id} was given back, as it could not write in the run directory."
            self._world.say(logging.WARNING, f"{text} Is the disk or the quota full?")
        if status.exit_code == CANNOT_WRITE_SUCCESS and (job := allocation.job) and not allocation.ended:
            allocation.ended = Ended(job.ticket, allocation.heard - job.started, exit_code=0)
        if allocation.job or allocation.offers:
            if status.cause not in (None, Cause.SUCCESS):
                ledger.stop(allocation)
        elif wanted and not allocation.jobs_done:
            never_worked(ledger, allocation)

    def _requeued(self, allocation: Allocation, status: Status) -> None:
        """The scheduler will start it again. That is a new allocation under the old id."""
        ledger, pool = self._ledger, allocation.pool
        again = ledger.add_allocation(pool, allocation.name)
        again.id = allocation.id
        assert again.id is not None
        self._world.redirect(allocation.number, again.number)
        self._world.note(record.Submitted(self._world.now, again.number, [again.id]))
        detail = f"the scheduler requeued it{': ' if status.detail else ''}{status.detail}"
        self._end(allocation, Status(State.ENDED, Cause.PREEMPTED, detail))
        if ledger.closing or pool not in ledger.pools:
            ledger.cancel(again)

    def settle(self) -> None:
        """Give each job whose allocation ended badly its verdict, once it is certainly dead."""
        ledger, now = self._ledger, self._world.now
        for allocation in list(ledger.unsettled.values()):
            if allocation.job or allocation.offers:
                if not self._ready_for_verdict(allocation):
                    continue
                self._runners.hear(allocation.number, final=True)
                if not self._ready_for_verdict(allocation):
                    continue
                ledger.stop(allocation)
                # What it claimed, it may have started.
                while allocation.job or allocation.offers:
                    allocation.job = allocation.job or allocation.offers.popitem()[1]
                    conclude(ledger, allocation)
            if allocation.final:
                ledger.forget(allocation)
            elif not allocation.misses and now - allocation.heard > _VERDICT_SECONDS:
                del ledger.unsettled[allocation.number]

    def _ready_for_verdict(self, allocation: Allocation) -> bool:
        now, final = self._world.now, allocation.final
        if allocation.ended or allocation.left:
            return final is not None or now - allocation.heard > _VERDICT_SECONDS or self._ledger.closing
        if final is None:
            return False
        # A cancel or a requeue of a job on an unreachable node ends it only in the scheduler's books.
        signalled = allocation.alive.interrupted and final.cause in (Cause.CANCELLED, Cause.PREEMPTED)
        silence = _SEEN_DEAD_SECONDS if final.cause in _SEEN_DEAD else SILENCE_SECONDS / (3 if signalled else 1)
        return now - max(allocation.heard, allocation.final_at, self._world.files_failed) >= silence

    def _tell_reasons(self) -> None:
        now = self._world.now
        reasons = Counter(
            each.status.detail or each.status.state
            for pool in self._ledger.pools
            if pool.waiting
            for each in pool.pending.values()
            if each.status and each.status.state in (State.PENDING, State.HELD)
        )
        if reasons != self.reasons:
            self.reasons = dict(reasons)
            self._world.note(record.Waiting(now, self.reasons))
        told_at, told = self._told
        if reasons and (not reasons.keys() <= told or now - told_at > _REMIND_SECONDS):
            self._told = now, set(reasons) | (told if now - told_at <= _REMIND_SECONDS else set())
            summary = "; ".join(f"{count} for: {reason}" for reason, count in reasons.most_common(5))
            self._world.say(logging.INFO, f"Allocations are waiting in the queue. {summary}")
