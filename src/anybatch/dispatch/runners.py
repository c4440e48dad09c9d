"""The leader's talk with its runners: hear their reports, offer them jobs, and send them away."""

import logging
from collections import deque
from collections.abc import Iterable
from itertools import islice

from anybatch.dispatch.endings import conclude
from anybatch.dispatch.ledger import Ledger
from anybatch.dispatch.pool import Pool
from anybatch.dispatch.state import Allocation, Job
from anybatch.dispatch.verdict import speaks_for_itself
from anybatch.rundir import record
from anybatch.rundir.messages import ALIVE_SECONDS, BACKLOG_SECONDS, Alive, Ended, Hello, Leave, Left, Took
from anybatch.schedulers.base import State

_MOST_LINGER_SECONDS = 1.5
_ASSUMED_TIME_LIMIT = 3600
_AHEAD_SECONDS = 0.2
_MOST_AHEAD = 32
_SLOW_TO_TAKE_SECONDS = 0.5
_DEAF_SECONDS = 600
_STOP_SECONDS = 30
_VISITS_PER_SECOND = 20
_MOST_BETWEEN_VISITS = 20


class Runners:
    def __init__(self, ledger: Ledger, linger: float) -> None:
        self._linger = linger
        self._ledger = ledger
        self._world = ledger.world
        self._round: deque[int] = deque()
        self._visited = float("-inf")
        self._news = self._world.now
        self._bells_lag = False

    def answer(self, rung: Iterable[int]) -> None:
        for number in rung:
            self.hear(number)
            self._bells_lag = False

    def hear(self, number: int, *, final: bool = False) -> None:
        ledger = self._ledger
        runner = ledger.allocations.get(number)
        if runner is None:
            self._world.tell(number, Leave())
            return
        for report in self._world.reports(number, final=final):
            runner.heard, runner.silent = self._world.now, False
            if not isinstance(report, Alive):
                self._news, self._bells_lag = self._world.now, True
            if runner.started is None:
                self._welcome(runner, report.host if isinstance(report, Hello) else "an unknown node")
            match report:
                case Took():
                    self._took(runner, report.ticket)
                    runner.alive, runner.spent, runner.warm = Alive(warm=report.warm), report.age, report.warm
                case Ended():
                    self._took(runner, report.ticket)
                    self._ended(runner, report)
                case Alive():
                    self._alive(runner, report)
                case Left():
                    self._left(runner, report)

    def go_round(self) -> None:
        """Read a few runners' files unasked, in case a bell was missed. That happens while much else is written."""
        ledger, now = self._ledger, self._world.now
        # While news comes with no bell, the visits are all there is.
        quiet = (now - self._news) / (100 if self._bells_lag else 1)
        between = min(max(1 / _VISITS_PER_SECOND, quiet / 4, quiet**2 / 20), _MOST_BETWEEN_VISITS)
        if now - self._visited < between:
            return
        visits = max(1, int(min(1, now - self._visited) / between))
        self._visited = now
        if not self._round:
            self._round.extend(ledger.started)
            for pool in ledger.pools:
                self._round.extend(islice(pool.pending, 16))
        for _ in range(min(visits, len(self._round))):
            if runner := ledger.allocations.get(self._round.popleft()):
                self.hear(runner.number)
                if runner.job and not runner.silent and now - runner.heard > 1.2 * ALIVE_SECONDS:
                    # It has missed a report, and the scheduler may know why.
                    runner.silent = True
                    ledger.unsettled[runner.number] = runner

    def _welcome(self, runner: Allocation, host: str) -> None:
        ledger, pool, now = self._ledger, runner.pool, self._world.now
        runner.started, runner.changed, runner.host = now, now, host
        ledger.started[runner.number] = runner
        self._world.note(record.AllocationStarted(now, runner.number, host))
        if pool.pending.pop(runner.number, None):
            pool.runners[runner.number] = runner
            ledger.mark_if_idle(runner)
        else:
            ledger.dismiss(runner)

    def _took(self, runner: Allocation, ticket: int) -> None:
        if ticket not in runner.offers:
            return
        if runner.job:
            # It takes a job only after a success, so the line that said so was damaged. Unknown is never success.
            conclude(self._ledger, runner)
        job = runner.job = runner.offers.pop(ticket)
        job.started = runner.changed = self._world.now
        pool = runner.pool
        pool.has_run = True
        pool.failed_starts = 0
        self._world.note(record.JobStarted(self._world.now, job.number, runner.number))
        if not pool.shape.reuse:
            self._ledger.dismiss(runner)

    def _alive(self, runner: Allocation, alive: Alive) -> None:
        limit = runner.pool.shape.memory or float("inf")
        if alive.interrupted:
            self._ledger.withdraw(runner)
        # A scheduler that kills for memory gives the runner no chance to say so.
        over_limit = (runner.alive.peak_memory or 0) <= limit < (alive.peak_memory or 0)
        if alive.interrupted or over_limit or alive.near_limit:
            self._ledger.unsettled[runner.number] = runner
        runner.alive = alive

    def _ended(self, runner: Allocation, ended: Ended) -> None:
        ledger = self._ledger
        if runner.job is None or runner.job.ticket != ended.ticket:
            return
        runner.ended, runner.changed = ended, self._world.now
        if ended.last or not ended.succeeded:
            ledger.withdraw(runner)
        if speaks_for_itself(ended):
            conclude(ledger, runner)
            if ended.seconds > BACKLOG_SECONDS:
                ledger.recall(runner)
            ledger.mark_if_idle(runner)
        else:
            ledger.unsettled[runner.number] = runner

    def _left(self, runner: Allocation, left: Left) -> None:
        ledger = self._ledger
        runner.left = left
        ledger.withdraw(runner)
        ledger.release(runner)
        ledger.started.pop(runner.number, None)
        if left.crash or runner.job or runner.offers:
            ledger.unsettled[runner.number] = runner

    def match(self) -> None:
        """Give idle runners their next jobs."""
        ledger = self._ledger
        while ledger.changed:
            pool, _ = ledger.changed.popitem()
            # The most recently used first: they are warm, and the others can leave.
            for runner in sorted(pool.idle.values(), key=lambda runner: (not runner.jobs_done, -runner.changed)):
                if not pool.waiting:
                    break
                if job := self._pick(runner):
                    ledger.offer(job, runner)
                else:
                    ledger.dismiss(runner)
            if any(ledger.durations.expected(name) < _AHEAD_SECONDS for name in pool.waiting):
                self._offer_ahead(pool)

    def _pick(self, runner: Allocation) -> Job | None:
        """The longest kind of job that fits, since the last to finish decides when the workflow does."""
        durations, pool = self._ledger.durations, runner.pool
        names = list(pool.waiting)
        if runner.jobs_done:
            used = max(runner.spent, self._world.now - (runner.started or 0))
            limit = runner.time_limit or _ASSUMED_TIME_LIMIT
            names = [
                name
                for name in names
                if durations.likely_fits(name, pool.oldest(name).shape.walltime or limit, limit - used)
            ]
        elif own := [name for name in names if f"{name}." in runner.name and name not in durations]:
            names = own
        return pool.oldest(max(names, key=durations.expected)) if names else None

    def _offer_ahead(self, pool: Pool) -> None:
        """Very short jobs end faster than files travel, so each runner holds a few in advance."""
        durations = self._ledger.durations
        share = min(_MOST_AHEAD, pool.count // max(1, len(pool.runners)))
        for runner in pool.runners.values():
            if not runner.jobs_done or self._world.now - runner.changed > _SLOW_TO_TAKE_SECONDS:
                continue
            ahead = sum(durations.expected(job.name) for job in runner.offers.values())
            while len(runner.offers) < share and (job := self._pick(runner)):
                ahead += durations.expected(job.name)
                if ahead > _AHEAD_SECONDS:
                    break
                self._ledger.offer(job, runner)

    def tidy(self, *, crowded: bool) -> None:
        """Deal with whatever has lasted too long. `crowded`: jobs wait for the number of allocations to fall."""
        ledger, now = self._ledger, self._world.now
        queued = any(pool.pending and pool.waiting for pool in ledger.pools)
        for pool in ledger.pools:
            spare_hands = any(runner.jobs_done for runner in pool.idle.values())
            for runner in list(pool.runners.values()):
                waited = now - runner.changed
                if runner.job:
                    if runner.offers and waited > BACKLOG_SECONDS:
                        ledger.recall(runner)
                elif not runner.offers:
                    if not pool.waiting and (crowded or waited >= self._patience(runner, queued=queued)):
                        ledger.dismiss(runner)
                elif waited > _DEAF_SECONDS:
                    self._give_up_on(runner)
                elif spare_hands and waited > _SLOW_TO_TAKE_SECONDS:
                    ledger.recall(runner)
        for runner in ledger.started.values():
            if runner.stopped is not None and now - runner.stopped > _STOP_SECONDS:
                ledger.cancel(runner)

    def _give_up_on(self, runner: Allocation) -> None:
        """It has not taken its offer. If it has claimed the job, or is suspended, it is waited for."""
        runner.changed = self._world.now
        if runner.status and runner.status.state is State.SUSPENDED:
            return
        self._world.say(logging.WARNING, f"The runner of allocation {runner.id} does not answer.")
        self._ledger.recall(runner)
        if not runner.offers:
            self._ledger.cancel(runner)

    def _patience(self, runner: Allocation, *, queued: bool) -> float:
        """How long an idle runner is worth keeping: longer for a slow engine, and after a long wait in the queue."""
        reaction = self._ledger.reaction
        needed = _MOST_LINGER_SECONDS if reaction is None else 3 * reaction
        if queued:
            # Other allocations may be waiting for its cores.
            return min(needed, 0.3)
        waited = (runner.started or 0) - runner.submitted
        return self._linger or min(max(needed, waited / 20, 0.5), _MOST_LINGER_SECONDS)
