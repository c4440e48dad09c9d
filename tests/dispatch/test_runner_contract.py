"""The simulated runner and the real one answer the same orders with the same reports."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from anybatch.rundir import lines
from anybatch.rundir.heartbeat import Heartbeat
from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import BACKLOG_SECONDS, Alive, Ended, Leave, Offer, Report, RunnerConfig, Stop
from anybatch.schedulers.base import Submission
from anybatch.schedulers.local import Local
from tests.dispatch.simulation import SMALL, Simulation, Task
from tests.support.waiting import wait_for


class Real:
    def __init__(self, directory):
        self.run = RunDir.create(str(directory))
        RunnerConfig(str(directory), str(directory), 0o22, None, Local.names, {}, None, 10**9).write(self.run.config)
        self.heartbeat = Heartbeat(self.run)

    def offer(self, ticket, seconds, code):
        self.tell(Offer(ticket, ticket, ["sh", "-c", f"sleep {seconds}; exit {code}"], os.devnull))

    def tell(self, order):
        lines.append(self.run.orders(1), [order])

    def revoke(self, ticket):
        assert self.run.claim(ticket, "leader")

    def start(self):
        self.heartbeat.start()
        environment = {**os.environ, Local.names.id[0]: "77"}
        self.process = subprocess.Popen([sys.executable, "-m", "anybatch.runner", self.run.path, "1"], env=environment)

    def reports(self):
        with suppress(FileNotFoundError):
            return lines.Reader(self.run.reports(1), Report).read()
        return []

    def wait(self, condition):
        wait_for(condition, "the runner's reports")

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.heartbeat.stop()


class Simulated:
    def __init__(self, directory):
        self.sim = Simulation()
        self.revoke = self.sim.revoke

    def offer(self, ticket, seconds, code):
        self.sim.tasks[ticket] = Task("job", seconds, exit_code=code)
        self.tell(Offer(ticket, ticket, [], ""))

    def tell(self, order):
        self.sim.tell(1, order)
        self.sim.flush()

    def start(self):
        self.sim.cluster.submit(Submission("job", SMALL, 1, "1"))

    def reports(self):
        return self.sim.unread[1]

    def wait(self, condition):
        while not condition():
            self.sim.next_event()

    def close(self):
        pass


def words(reports):
    def word(report):
        if isinstance(report, Ended):
            return f"{'Stopped' if report.stopped else 'Done' if report.succeeded else 'Failed'}{report.ticket}"
        return f"{type(report).__name__}{getattr(report, 'ticket', '')}"

    return [word(report) for report in reports if not isinstance(report, Alive)]


QUICK, FAILS, LONG, ENDLESS = (0, 0), (0, 3), (BACKLOG_SECONDS + 0.5, 0), (1000, 0)
# The offers, the ticket that the leader takes back, the order that follows a report, and the reports.
CASES = {
    "offers run in order": ([QUICK, QUICK], None, ("Done2", Leave()), "Took1 Done1 Took2 Done2"),
    "an offer taken back is passed over": ([QUICK, QUICK], 1, ("Done2", Leave()), "Took2 Done2"),
    "no job follows a failure": ([FAILS, QUICK], None, None, "Took1 Failed1"),
    "offers go stale behind a long job": ([LONG, QUICK], None, ("Done1", Leave()), "Took1 Done1"),
    "a stopped job is the last": ([ENDLESS, QUICK], None, ("Took1", Stop(1)), "Took1 Stopped1"),
    "an idle runner leaves when told": ([], None, ("Hello", Leave()), ""),
}


@pytest.mark.parametrize("kind", [Real, Simulated])
@pytest.mark.parametrize(("offers", "revoked", "then", "expected"), CASES.values(), ids=CASES)
def test_orders_get_these_reports(tmp_path, kind, offers, revoked, then, expected):
    runner = kind(tmp_path)
    for ticket, offer in enumerate(offers, 1):
        runner.offer(ticket, *offer)
    if revoked:
        runner.revoke(revoked)
    runner.start()
    try:
        if then:
            runner.wait(lambda: then[0] in words(runner.reports()))
            runner.tell(then[1])
        runner.wait(lambda: "Left" in words(runner.reports()))
    finally:
        runner.close()
    assert words(runner.reports()) == ["Hello", *expected.split(), "Left"]
