"""All that the dispatcher needs from outside. A real run and a simulation each provide it."""

from collections.abc import Callable
from typing import Any, Protocol

from anybatch.dispatch.state import Allocation, Job, Outcome
from anybatch.model.shape import Shape
from anybatch.rundir.messages import Order, Report
from anybatch.rundir.record import Entry
from anybatch.schedulers.base import Scheduler, Submission


class DispatcherIO(Protocol):
    """All of the dispatcher's I/O and its clock. No method raises, and none waits for the scheduler."""

    now: float
    files_failed: float
    """When the run directory last refused a write. Runners may be silent for the same reason."""

    def submission(self, title: str, shape: Shape, first: int, count: int, avoid: tuple[str, ...]) -> Submission: ...

    def call(self, work: Callable[[Scheduler], Any], then: Callable[[Any], None]) -> None:
        """Later, `then` gets what `work` returned, or the error that it raised."""

    def offer(self, allocation: Allocation, job: Job) -> None: ...

    def tell(self, allocation: int, order: Order) -> None: ...

    def revoke(self, ticket: int) -> bool:
        """True only if no runner has taken the ticket, and none ever will."""

    def reports(self, allocation: int, *, final: bool = False) -> list[Report]:
        """What its runner has said since the last call."""

    def redirect(self, allocation: int, successor: int) -> None:
        """When it starts again, it is to go by another number."""

    def output(self, allocation: int) -> str:
        """The last of what its script printed."""

    def finish(self, job: Job, outcome: Outcome) -> None: ...

    def note(self, entry: Entry) -> None: ...

    def say(self, level: int, text: str) -> None: ...
