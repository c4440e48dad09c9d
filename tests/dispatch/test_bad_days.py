from collections import Counter

import pytest

from anybatch.dispatch import tuning
from anybatch.dispatch.dispatcher import Dispatcher
from anybatch.dispatch.poller import Poller
from anybatch.dispatch.submitter import Submitter
from anybatch.rundir.messages import Ended
from tests.dispatch.bad_days import bad_day
from tests.dispatch.simulation import Simulation


def test_no_promise_is_broken():
    causes = sum(map(bad_day, range(1500)), Counter())
    assert {"success", "exit code", "out of memory", "time limit", "cancelled", "rejected"} <= causes.keys()


def close_without_cancelling(dispatcher, jobs):
    dispatcher.tracker.closing = True
    dispatcher.tracker.allocations.clear()


def trust_an_unclear_submission_to_have_failed(submitter, attempt, error):
    submitter._drop(attempt)


@pytest.mark.parametrize(
    ("owner", "name", "broken", "complaint"),
    [
        (Ended, "succeeded", property(lambda ended: ended.exit_code == 0), "a false success"),
        (tuning, "SILENCE", 0, "two live copies|ran again|still runs"),
        (Simulation, "revoke", lambda sim, ticket: True, "two live copies|ran again|still runs|a stray job|a lost"),
        (Poller, "settle", lambda self: None, "a hang"),
        (Dispatcher, "close", close_without_cancelling, "a stray"),
        (Submitter, "_not_granted", trust_an_unclear_submission_to_have_failed, "a stray|a hang"),
        (tuning, "MOST_LOSSES", 0, "a needless failure"),
    ],
)
def test_a_broken_dispatcher_is_caught(monkeypatch, owner, name, broken, complaint):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(1500):
            bad_day(seed)
