"""More memory or time for the retry of a job that died of that limit."""

import logging
from collections.abc import Hashable

from humanfriendly import format_size, format_timespan

from anybatch.dispatch.run_io import Log
from anybatch.dispatch.state import Outcome
from anybatch.model.cause import Cause
from anybatch.planning import Plan, Planner
from anybatch.planning.queues import Resource


class Retries:
    def __init__(self, planner: Planner, log: Log, most_memory: float) -> None:
        self._planner = planner
        self._log = log
        self._most_memory = most_memory
        self._too_little: dict[Hashable, dict[Resource, tuple[int | None, int]]] = {}
        """For each job and resource: what it declared, and what it had, when it died."""

    def remember(self, key: Hashable, declared: Plan, outcome: Outcome) -> None:
        allocation = outcome.allocation
        if outcome.succeeded or not allocation:
            self._too_little.pop(key, None)
        elif outcome.cause is Cause.OUT_OF_MEMORY:
            if had := allocation.pool.shape.memory or (outcome.ended or allocation.alive).peak_memory:
                self._too_little.setdefault(key, {})["memory"] = declared.shape.memory, had
        elif outcome.cause is Cause.TIME_LIMIT and allocation.time_limit:
            self._too_little.setdefault(key, {})["walltime"] = declared.shape.walltime, allocation.time_limit

    def apply(self, key: Hashable, title: str, plan: Plan) -> Plan:
        """The plan, doubled where it was too little and the workflow has not raised it itself."""
        for resource, (declared, had) in self._too_little.get(key, {}).items():
            if (getattr(plan.shape, resource) or 0) > (declared or 0):
                continue
            beyond = int(min(had, self._most_memory / 2)) if resource == "memory" else had
            grown = self._planner.grow(plan, resource, beyond) or self._planner.grow(plan, resource, (had + 1) // 2)
            if grown is None:
                continue
            plan, amount = grown, getattr(grown.shape, resource)
            text = f"{format_size(amount, binary=True)} of memory" if resource == "memory" else format_timespan(amount)
            more = "as it died of that limit" if amount > had else "which is the most that can be granted"
            self._log(logging.WARNING, f"The retry of {title} asks for {text}, {more}.")
        return plan
