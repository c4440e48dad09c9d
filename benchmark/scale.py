"""What the leader spends on each job with very many outstanding: `python -m benchmark.scale JOBS [RUNNERS]`.

The scheduler is simulated, and so are the runners: another process, which uses the real files and runs nothing.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import threading
import time
from collections import Counter

from anybatch.config import Profile
from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.session import Session, SessionOptions
from anybatch.model.cause import Cause
from anybatch.model.site import Site
from anybatch.planning import Planner
from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import Ended, Hello, Leave, Left, Offer, Took
from anybatch.runner.mailbox import Mailbox
from anybatch.schedulers.base import State, Status
from anybatch.schedulers.local import Local
from anybatch.settings import Settings

FILE_EVENTS = {"open", "os.symlink", "os.remove", "os.listdir", "os.scandir", "os.mkdir", "os.rmdir"}


class Simulated(Local):
    """Grants everything. Only the first few allocations ever start."""

    submitted = 0
    closed = False

    def discover(self):
        return Site(array_limit=1000)

    def submit(self, submission):
        self.commands.calls["submit"] += 1
        self.submitted += submission.count
        return [str(self.submitted - index) for index in reversed(range(submission.count))]

    def status(self, names):
        self.commands.calls["status"] += 1
        return dict.fromkeys(names, Status(State.ENDED, Cause.CANCELLED) if self.closed else Status(State.PENDING))

    def cancel(self, ids):
        self.commands.calls["cancel"] += 1


def count_file_operations(counts):
    sys.addaudithook(lambda event, _: counts.update([event]) if event in FILE_EVENTS else None)


def play_runners(path, runners, operations):
    """Each goes round once for each job, as a runner does that is offered one at a time."""
    run, counts = RunDir(path), Counter()
    count_file_operations(counts)
    posts = [Mailbox.open(run, number) for number in range(1, runners + 1)]
    for mailbox in posts:
        mailbox.report(Hello("node"))
    while posts:
        time.sleep(0.05)
        for mailbox in list(posts):
            for order in mailbox.orders():
                if isinstance(order, Offer) and run.claim(order.ticket, str(mailbox.allocation)):
                    mailbox.report(Took(order.ticket))
                    mailbox.report(Ended(order.ticket, 0.5, 0))
                elif order == Leave() and mailbox in posts:
                    posts.remove(mailbox)
                    mailbox.report(Left())
    operations.value = counts.total()


def main(jobs, runners=500):
    counts, done, ended = Counter(), threading.Event(), Counter()
    scheduler = Simulated(Settings(), os.environ)
    planner = Planner(Profile(), scheduler, print)

    def on_end(outcome, message):
        ended[outcome.cause] += 1
        if ended.total() == jobs:
            done.set()

    with tempfile.TemporaryDirectory() as base:
        session = Session(SessionOptions("scale", "scale", base, lambda level, text: None, print), planner)
        before = resource.getrusage(resource.RUSAGE_SELF)
        count_file_operations(counts)
        for number in range(jobs):
            command = Command(["/bin/sh", "-c", f"work --on sample-{number}"])
            session.submit(JobSpec("work", f"sample={number}", planner.plan("work", []), command, on_end))
        # No first wave starts, so the submission widens to one allocation for each job.
        while scheduler.submitted < jobs:
            time.sleep(0.1)
        context = multiprocessing.get_context("spawn")
        theirs = context.Value("q")
        nodes = context.Process(target=play_runners, args=(session.run.path, runners, theirs))
        nodes.start()
        done.wait()
        nodes.join()
        scheduler.closed = True
        session.close()
        after = resource.getrusage(resource.RUSAGE_SELF)
    assert ended == {Cause.SUCCESS: jobs}, ended
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(
        f"{jobs} jobs, {runners} runners: {(after.ru_maxrss - before.ru_maxrss) / 1024:.0f} MiB, "
        f"{1000 * cpu / jobs:.2f} ms of CPU per job, file operations per job: {counts.total() / jobs:.1f} by the "
        f"leader and {theirs.value / jobs:.1f} by runners, scheduler calls: {dict(scheduler.commands.calls)}"
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
