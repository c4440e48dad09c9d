"""What a run's record says is still open, for when no dispatcher knows."""

import time
from dataclasses import dataclass, field

from anybatch.model.shape import Shape
from anybatch.rundir import lines, record
from anybatch.rundir.layout import RunDir
from anybatch.schedulers.base import Scheduler, State, Submission, Unavailable


@dataclass
class OpenWork:
    submissions: dict[int, Submission] = field(default_factory=dict)
    """By allocation."""
    ids: dict[int, str] = field(default_factory=dict)
    unclear: dict[int, Submission] = field(default_factory=dict)
    """By first allocation."""
    released: set[int] = field(default_factory=set)
    jobs: dict[int, record.JobQueued] = field(default_factory=dict)
    running: dict[int, int] = field(default_factory=dict)
    """Each started job's allocation."""

    @classmethod
    def read(cls, run: RunDir) -> "OpenWork":
        work, shapes = cls(), {}
        for entry in lines.Reader[record.Entry](run.record, record.Entry).read(final=True):
            match entry:
                case record.ShapeDefined():
                    wanted = ("queue", "cluster", "memory", "walltime")
                    shapes[entry.shape] = Shape(**{key: entry.values[key] for key in wanted if key in entry.values})
                case record.Submitting():
                    work.unclear[entry.first] = Submission(entry.name, shapes.get(entry.shape, Shape()), entry.count)
                case record.Submitted():
                    work.granted(entry.first, entry.ids)
                case record.AllocationEnded():
                    work.released.add(entry.allocation)
                case record.JobQueued():
                    work.jobs[entry.job] = entry
                case record.JobStarted():
                    work.running[entry.job] = entry.allocation
                case record.JobEnded():
                    work.running.pop(entry.job, None)
                    if not entry.again:
                        work.jobs.pop(entry.job, None)
        return work

    def granted(self, first: int, ids: list[str]) -> None:
        submission = self.unclear.pop(first, None)
        for number, id in enumerate(ids, first):
            # A requeued allocation has a new number, and no submission of its own.
            earlier = (self.submissions[n] for n, other in self.ids.items() if other == id)
            if found := submission or next(earlier, None):
                self.submissions[number], self.ids[number] = found, id


def cancel_recorded(run: RunDir, scheduler: Scheduler, patience: float) -> list[str]:
    """Cancel a run's allocations and touch none of its files. Returns those that were not seen to end."""
    work, deadline, pause = OpenWork.read(run), time.monotonic() + patience, 0.5
    cancelled = False
    while True:
        try:
            for first, submission in list(work.unclear.items()):
                work.granted(first, scheduler.find(submission))
            names = {
                id: work.submissions[number].name for number, id in work.ids.items() if number not in work.released
            }
            # Ids come round again, so only those that still bear our name may be cancelled.
            statuses = scheduler.status(names) if names else {}
            over = {id for id, status in statuses.items() if status.state in (State.ENDED, State.GONE)}
            work.released |= {number for number, id in work.ids.items() if id in over}
            if not names.keys() - over:
                return []
            if not cancelled:
                scheduler.cancel([id for id in names if id not in over])
                cancelled = True
        except Unavailable:
            pass
        if time.monotonic() + pause > deadline:
            left = {id for number, id in work.ids.items() if number not in work.released}
            return sorted(left | {submission.name for submission in work.unclear.values()})
        time.sleep(pause)
        pause = min(2 * pause, 15)
