"""Asking the scheduler about allocations: when to ask, and what its answers mean."""

import logging
from collections import Counter
from dataclasses import replace

from anybatch.dispatch import tuning
from anybatch.dispatch.calls import SchedulerCalls
from anybatch.dispatch.outcome import conclude, never_worked
from anybatch.dispatch.runners import Runners
from anybatch.dispatch.state import Allocation, Phase, warning_time
from anybatch.dispatch.tracker import Tracker
from anybatch.model.cause import Cause
from anybatch.rundir import record
from anybatch.rundir.messages import CANNOT_WRITE, CANNOT_WRITE_SUCCESS, Ended, Warn
from anybatch.schedulers.base import State, Status

_SEEN_DEAD = {Cause.OUT_OF_MEMORY, Cause.TIME_LIMIT, Cause.SIGNAL, Cause.EXIT_CODE}


class Poller:
    def __init__(self, tracker: Tracker, calls: SchedulerCalls, runners: Runners, interval: float) -> None:
        self._tracker = tracker
        self._io = io = tracker.io
        self._calls = calls
        self._runners = runners
        self._interval = interval
        self._asked = self._began = io.now
        self._questions_since: float | None = None
        self._questions: set[object] = set()
        self._prompt_queries = float(tuning.PROMPT_QUERIES)
        self.reasons: dict[str, int] = {}
        """Why allocations wait, as last heard."""
        self._told: tuple[float, set[str]] = (io.now, set())

    def poll(self) -> None:
        tracker, now = self._tracker, self._io.now
        if now < self._due():
            return
        asked = {each.id: each for each in tracker.allocations.values() if each.id is not None and not each.final}
        if not asked:
            self._asked = now
            return
        earned = (now - self._asked) / tuning.PROMPT_PERIOD
        self._prompt_queries = min(tuning.PROMPT_QUERIES, self._prompt_queries + earned) - 1
        self._asked = now
        names = {id: allocation.name for id, allocation in asked.items()}

        def answered(statuses: dict[str, Status]) -> None:
            for id, status in statuses.items():
                if id in asked and asked[id].number in tracker.allocations:
                    self._learn(asked[id], status, now)
            self._tell_reasons()

        self._calls.call("status", lambda scheduler: scheduler.status(names), answered, lambda error: None)

    def _due(self) -> float:
        """The time of the next query. An open question brings it forward, and each further one waits twice as long."""
        tracker, now = self._tracker, self._io.now
        due = self._asked + self._interval
        if not any(pool.has_run for pool in tracker.pools):
            # Until a job has run, each wait is twice the last too.
            due = min(due, 2 * self._asked - self._began + tuning.FIRST_QUERY)
        questions: set[object] = {
            (number, each.alive.interrupted, each.alive.near_limit, bool(each.ended))
            for number, each in tracker.to_explain.items()
            if not each.final
        }
        for pool in tracker.pools:
            if pool.failed_starts and pool.pending:
                questions.add(next(reversed(pool.pending)))
        if tracker.closing:
            questions.add("closing")
        if not questions <= self._questions:
            self._questions_since = now
        self._questions = questions
        if questions and self._questions_since is not None:
            first = 0.15 if tracker.closing else 0.5
            prompt = max(self._questions_since, 2 * self._asked - self._questions_since) + first
            if self._prompt_queries < 1 and not tracker.closing:
                prompt = max(prompt, self._asked + tuning.PROMPT_PERIOD)
            due = min(due, prompt)
        return due

    def _learn(self, allocation: Allocation, status: Status, asked_at: float) -> None:
        tracker = self._tracker
        before = allocation.status
        allocation.status = status if status.host or not before else replace(status, host=before.host)
        self._follow_time_limit(allocation, status, before)
        allocation.misses = allocation.misses + 1 if status.state is State.GONE else 0
        waiting = status.state in (State.PENDING, State.HELD)
        if not waiting and (allocation.started is None or status.state in (State.ENDED, State.GONE)):
            self._runners.read(allocation.number)
        allocation.listed |= not allocation.misses
        left_in_peace = allocation.left and not allocation.alive.interrupted
        too_new = not (allocation.listed or left_in_peace) and asked_at - allocation.submitted < tuning.STALE
        if (allocation.misses == 1 or too_new) and (allocation.started is not None or allocation.cancelled is None):
            # A job can be missing from one listing, and a new one from a cache.
            if allocation.phase < Phase.RELEASED:
                tracker.doubt(allocation)
        elif status.state in (State.ENDED, State.GONE):
            self._end(allocation, status)
        elif allocation.cancelled is not None:
            if asked_at - allocation.cancelled > (5 if waiting else tuning.SILENCE):
                allocation.cancelled = None
                tracker.cancel(allocation)
        elif waiting and allocation.started is not None and allocation.started < asked_at:
            self._waits_again(allocation, status)
        elif status.hopeless and allocation.phase is Phase.PENDING:
            tracker.cancel(allocation)
            never_worked(tracker, allocation)
        elif status.state in (State.UNREACHABLE, State.SUSPENDED) and (not before or before.state != status.state):
            text = f"Allocation {allocation.id} is {status.state}. Its job may well carry on, and is waited for."
            self._io.say(logging.WARNING, text)

    def _follow_time_limit(self, allocation: Allocation, status: Status, before: Status | None) -> None:
        """The runner knows only the limit that was asked for."""
        earlier, job = allocation.time_limit, allocation.job
        lifted = status.state is State.RUNNING and before and before.time_limit and not status.time_limit
        limit = allocation.time_limit = None if lifted else status.time_limit or earlier
        if job and job.warns and (limit != earlier or allocation.alive.near_limit):
            # A job that would run again for free may as well use its last seconds.
            at = warning_time(limit) if limit and not allocation.job_came_late else None
            self._io.tell(allocation.number, Warn(job.ticket, at))
            allocation.alive = replace(allocation.alive, near_limit=False)
            if not allocation.alive.interrupted and not allocation.ended and status.state is State.RUNNING:
                self._tracker.end_doubt(allocation)

    def _end(self, allocation: Allocation, status: Status) -> None:
        tracker = self._tracker
        wanted = allocation.phase < Phase.RETIRED or bool(allocation.left and allocation.left.crash)
        tracker.note_ended(allocation, status)
        if status.exit_code in (CANNOT_WRITE, CANNOT_WRITE_SUCCESS):
            text = f"Allocation {allocation.id} was given back, as it could not write in the run directory."
            self._io.say(logging.WARNING, f"{text} Is the disk or the quota full?")
        if status.exit_code == CANNOT_WRITE_SUCCESS and (job := allocation.job) and not allocation.ended:
            allocation.ended = Ended(job.ticket, allocation.heard - job.started, exit_code=0)
        if allocation.job or allocation.offers:
            if status.cause not in (None, Cause.SUCCESS):
                tracker.stop_job(allocation)
        elif wanted and not allocation.jobs_done:
            never_worked(tracker, allocation)

    def _waits_again(self, allocation: Allocation, status: Status) -> None:
        """It has started, and is listed as waiting. That is a requeue or a stale answer: its runner can tell."""
        tracker, allocation.seen_waiting = self._tracker, True
        signalled = (allocation.ended or allocation.alive).interrupted or (allocation.left and allocation.job)
        if signalled or self._io.now - max(allocation.heard, self._io.files_failed) >= tuning.SILENCE:
            self._requeued(allocation, status)
        elif allocation.left:
            tracker.cancel(allocation)
        elif allocation.phase < Phase.RETIRED:
            tracker.send_away(allocation)

    def _requeued(self, allocation: Allocation, status: Status) -> None:
        """The scheduler will start it again. That is a new allocation under the old id."""
        tracker, pool = self._tracker, allocation.pool
        again = tracker.add(pool, allocation.name)
        again.id = allocation.id
        assert again.id is not None
        self._io.redirect(allocation.number, again.number)
        self._io.note(record.Submitted(self._io.now, again.number, [again.id]))
        detail = f"the scheduler requeued it{': ' if status.detail else ''}{status.detail}"
        self._end(allocation, Status(State.ENDED, Cause.PREEMPTED, detail))
        if tracker.closing or pool not in tracker.pools:
            tracker.cancel(again)

    def settle(self) -> None:
        """Give each job whose allocation ended badly its outcome, once it is certainly dead."""
        tracker, now = self._tracker, self._io.now
        for allocation in list(tracker.to_explain.values()):
            if allocation.job or allocation.offers:
                if not self._certainly_dead(allocation):
                    continue
                self._runners.read(allocation.number, final=True)
                if not self._certainly_dead(allocation):
                    continue
                tracker.stop_job(allocation)
                if allocation.stopped == now and not (allocation.ended or allocation.left):
                    # Its silence counts only if that order can be written. A full disk silences a living runner.
                    continue
                # What it claimed, it may have started.
                while allocation.job or allocation.offers:
                    allocation.job = allocation.job or allocation.offers.popitem()[1]
                    conclude(tracker, allocation)
            if allocation.final:
                tracker.forget(allocation)
            elif not allocation.misses and now - allocation.heard > tuning.REASON_PATIENCE:
                tracker.end_doubt(allocation)

    def _certainly_dead(self, allocation: Allocation) -> bool:
        now, final = self._io.now, allocation.final
        if allocation.ended or allocation.left:
            return final is not None or now - allocation.heard > tuning.REASON_PATIENCE or self._tracker.closing
        if final is None:
            return False
        # A cancel or a requeue of a job on an unreachable node ends it only in the scheduler's books.
        signalled = allocation.alive.interrupted and final.cause in (Cause.CANCELLED, Cause.PREEMPTED)
        seen_dead = final.cause in _SEEN_DEAD and not allocation.seen_waiting
        silence = tuning.SEEN_DEAD if seen_dead else tuning.SILENCE / (3 if signalled else 1)
        return now - max(allocation.heard, allocation.final_at, self._io.files_failed) >= silence

    def _tell_reasons(self) -> None:
        now = self._io.now
        reasons = Counter(
            each.status.detail or each.status.state
            for pool in self._tracker.pools
            if pool.waiting
            for each in pool.pending.values()
            if each.status and each.status.state in (State.PENDING, State.HELD)
        )
        if reasons != self.reasons:
            self.reasons = dict(reasons)
            self._io.note(record.Waiting(now, self.reasons))
        told_at, told = self._told
        if reasons and (not reasons.keys() <= told or now - told_at > tuning.REMINDER):
            self._told = now, set(reasons) | (told if now - told_at <= tuning.REMINDER else set())
            summary = "; ".join(f"{count} for: {reason}" for reason, count in reasons.most_common(5))
            self._io.say(logging.INFO, f"Allocations are waiting in the queue. {summary}")
