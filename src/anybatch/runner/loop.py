"""Take the jobs that the leader offers, one at a time, until there is a reason to leave."""

import os
from collections import deque
from contextlib import suppress

from anybatch.rundir import heartbeat, nfs
from anybatch.rundir.messages import BACKLOG_SECONDS, CANNOT_WRITE_SUCCESS, Ended, Hello, Leave, Left, Offer, Took
from anybatch.runner import signals
from anybatch.runner.execution import Execution, Node
from anybatch.runner.mailbox import CannotWrite, patiently

# A working leader sends an idle runner away within seconds. These bound the wait for one that is stopped or busy.
IDLE_SECONDS = 600
# An allocation may have waited days for its turn.
FIRST_OFFER_SECONDS = 1800
# The leader's whole host is silent: it may be frozen, but has more likely crashed.
SILENT_HOST_SECONDS = 300
_MOST_BETWEEN_FLAGS = 30


class Runner:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._offers: deque[Offer] = deque()
        self._leaving = False
        self._fresh = True

    def serve(self) -> bool:
        """Returns whether every job succeeded. After a failure it takes no other."""
        mailbox = self._node.mailbox
        mailbox.report(Hello(os.uname().nodename))
        succeeded = True
        while succeeded and (offer := self._next_offer()):
            succeeded = self._try(offer)
        self._node.starter.shed()
        self._node.ids.close()
        with suppress(OSError):
            mailbox.try_report(Left())
        return succeeded

    def _try(self, offer: Offer) -> bool:
        node = self._node
        warm = node.starter.prepare(offer)
        variables: dict[str, str | None] | None = None
        with suppress(OSError):
            variables = node.ids.variables(offer.ticket)
        # A new allocation can run it under the real id.
        self._leaving |= variables is None and not self._fresh
        if self._must_leave(0) or not patiently(
            lambda: node.mailbox.run.claim(offer.ticket, str(node.mailbox.allocation))
        ):
            node.ids.after_job()
            return True
        self._fresh, node.ids.used = False, True
        node.mailbox.report(Took(offer.ticket, warm, round(signals.clock() - node.born, 3)))
        if variables is None:
            error = "the site's directory for the allocation cannot be given another name"
            ended = Ended(offer.ticket, 0.0, error=error, needs_real_id=True)
        else:
            ended = Execution(node, offer, variables).run()
        ended.last = not node.is_clean() or ended.doubtful
        self._leaving |= ended.last
        try:
            if ended.seconds > BACKLOG_SECONDS:
                self._read()
                self._offers.clear()
            node.mailbox.report(ended)
        except CannotWrite as error:
            if ended.succeeded:
                error.exit_code = CANNOT_WRITE_SUCCESS
            raise
        return ended.succeeded

    def _next_offer(self) -> Offer | None:
        mailbox, since, flag_at = self._node.mailbox, signals.clock(), 1.0
        patience = FIRST_OFFER_SECONDS if self._fresh else IDLE_SECONDS
        while not self._leaving:
            if self._node.unread or not self._offers:
                self._read()
            if self._offers and not self._leaving:
                return self._offers.popleft()
            idle = signals.clock() - since
            if idle >= flag_at and not self._leaving:
                if idle > patience or not heartbeat.leader_is_alive(mailbox.run, SILENT_HOST_SECONDS):
                    break
                mailbox.flag_again()
                flag_at = idle + min(idle, _MOST_BETWEEN_FLAGS)
            if not self._leaving:
                # Each of many runners looks after every job, so they slow down sooner than the leader does.
                self._must_leave(max(nfs.pause(idle), min(idle / 4, 0.25)))
        return None

    def _read(self) -> None:
        orders = self._node.unread + self._node.mailbox.orders()
        self._node.unread = []
        self._offers.extend(order for order in orders if isinstance(order, Offer))
        self._leaving |= Leave() in orders

    def _must_leave(self, wait: float) -> bool:
        self._leaving |= signals.take(signals.ENDING, wait) is not None
        return self._leaving
