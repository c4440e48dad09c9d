"""Starts a job's process: forked from an imported engine where that is possible, otherwise cold."""

import json
import os
import select
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from anybatch.rundir.messages import Offer
from anybatch.runner import processes, signals

# These describe one job, and no engine reads them while it is imported.
_LATE_VARIABLES = ("ANYBATCH_SHAPE",)


@dataclass
class _Zygote:
    key: object
    pid: int
    requests: int
    answers: int


class Starter:
    def __init__(self) -> None:
        self._environment = dict(os.environ)
        self._zygote: _Zygote | None = None
        self._stay_cold = False

    @property
    def own_processes(self) -> list[int]:
        return [self._zygote.pid] if self._zygote else []

    def prepare(self, offer: Offer) -> bool:
        """Have the offer's engine imported, if it can be. Returns whether the job will start warm."""
        early = {name: value for name, value in offer.environment.items() if name not in _LATE_VARIABLES}
        key = (offer.module, early)
        if self._zygote and not (offer.warm and self._zygote.key == key):
            self.shed()
        if offer.module and offer.warm and not self._zygote and not self._stay_cold:
            self._start_zygote(offer.module, key, {**self._environment, **early})
        return self._zygote is not None

    def _start_zygote(self, module: str, key: object, environment: Mapping[str, str]) -> None:
        their_requests, requests = os.pipe()
        answers, their_answers = os.pipe()
        for descriptor in (their_requests, their_answers):
            os.set_inheritable(descriptor, True)
        argv = _python("anybatch.runner.zygote", [module, str(their_requests), str(their_answers)])
        self._zygote = _Zygote(key, _spawn(argv, environment, []), requests, answers)
        os.close(their_requests)
        os.close(their_answers)
        while not select.select([answers], [], [], 0.2)[0] and not signal.sigpending() & signals.ENDING:
            pass
        if signal.sigpending() & signals.ENDING or not os.read(answers, 64):
            # A cold start puts the reason into the job's own log.
            self.shed(for_good=True)

    def start(self, offer: Offer, variables: Mapping[str, str], log: int) -> int:
        added = {**offer.environment, **variables}
        if self._zygote:
            request = json.dumps({"argv": offer.argv, "environment": added, "log": offer.log}).encode() + b"\n"
            with suppress(BrokenPipeError), open(self._zygote.requests, "wb", closefd=False) as requests:
                requests.write(request)
            if answer := os.read(self._zygote.answers, 64):
                return int(answer)
            self.shed(for_good=True)
            # It may have forked before it died.
            processes.end_descendants(0)
        argv = _python(offer.module, offer.argv) if offer.module else offer.argv
        return _spawn(
            argv, {**self._environment, **added}, [(os.POSIX_SPAWN_DUP2, log, 1), (os.POSIX_SPAWN_DUP2, log, 2)]
        )

    def shed(self, *, for_good: bool = False) -> None:
        """Give the imported engine's memory back."""
        self._stay_cold |= for_good
        if zygote := self._zygote:
            self._zygote = None
            os.close(zygote.requests)
            os.close(zygote.answers)
            with suppress(ChildProcessError):
                if not os.waitpid(zygote.pid, os.WNOHANG)[0]:
                    os.kill(zygote.pid, signal.SIGKILL)
                    os.waitpid(zygote.pid, 0)


def _python(module: str, arguments: Sequence[str]) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def _spawn(argv: Sequence[str], environment: Mapping[str, str], files: Sequence[tuple[int, int, int]]) -> int:
    # A group of its own, so that a job's `kill 0` spares the runner. PBS follows sessions, so the session stays.
    return os.posix_spawnp(
        argv[0],
        list(argv),
        environment,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), *files],
        setpgroup=0,
        setsigmask=(),
        setsigdef=signals.ENDING | {signal.SIGPIPE, signal.SIGXFSZ, signal.SIGQUIT},
    )
