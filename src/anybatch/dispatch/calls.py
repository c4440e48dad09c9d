"""One call to the scheduler at a time, with longer and longer pauses while it gives no answer."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from humanfriendly import format_timespan

from anybatch.dispatch import tuning
from anybatch.dispatch.io import DispatcherIO
from anybatch.schedulers.base import Scheduler, Unavailable

T = TypeVar("T")


class SchedulerCalls:
    def __init__(self, io: DispatcherIO) -> None:
        self._io = io
        self._busy = False
        self._pause = 0.0
        self._resume = float("-inf")
        self._failing: set[str] = set()
        self.down_since: float | None = None

    @property
    def free(self) -> bool:
        return not self._busy and self._io.now >= self._resume

    def call(
        self, kind: str, work: Callable[[Scheduler], T], then: Callable[[T], None], failed: Callable[[Exception], None]
    ) -> None:
        def answered(answer: Any) -> None:
            self._busy = False
            if isinstance(answer, Unavailable):
                self._failing.add(kind)
                self._went_down(answer)
            else:
                # A query that works does not show that submissions do.
                self._failing &= {"submit"} - {kind}
                if not self._failing:
                    self._came_back()
            (failed if isinstance(answer, Exception) else then)(answer)

        self._busy = True
        self._io.call(work, answered)

    def hurry(self) -> None:
        self._resume, self._pause = float("-inf"), 0.0

    def _went_down(self, error: Unavailable) -> None:
        now = self._io.now
        if self.down_since is None:
            self.down_since = now
            text = f"The scheduler gives no clear answer. Jobs carry on, and it will be asked again. It said: {error}"
            self._io.say(logging.WARNING, text)
        self._pause = min(max(tuning.OUTAGE_PAUSE, 2 * self._pause), tuning.LONGEST_PAUSE)
        self._resume = now + self._pause

    def _came_back(self) -> None:
        if self.down_since is not None:
            lasted = format_timespan(round(self._io.now - self.down_since))
            self._io.say(logging.INFO, f"The scheduler answers again, after {lasted}.")
        self.down_since, self._pause = None, 0.0
