"""Starts a job's process: forked from an imported engine where that is possible, otherwise cold."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from anybatch.rundir.messages import Offer
from anybatch.runner import processes, signals

# These describe one job, and no engine reads them while it is imported.
_LATE_VARIABLES = ("ANYBATCH_SHAPE", "ANYBATCH_TOLD")


@dataclass
class _Zygote:
    key: object
    pid: int
    channel: socket.socket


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
            self._start_zygote(offer.module, key, _changed(self._environment, early))
        return self._zygote is not None

    def _start_zygote(self, module: str, key: object, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            argv = _python("anybatch.runner.zygote", [module, str(theirs.fileno())])
            self._zygote = _Zygote(key, _spawn(argv, environment, None, [theirs.fileno()]), ours)
        while not select.select([ours], [], [], 0.2)[0] and not signal.sigpending() & signals.ENDING:
            pass
        if signal.sigpending() & signals.ENDING or not ours.recv(64):
            # A cold start puts the reason into the job's own log.
            self.shed(for_good=True)

    def start(self, offer: Offer, variables: Mapping[str, str | None], log: int) -> int:
        added = {**offer.environment, **variables}
        if "PATH" in variables and (own := offer.environment.get("PATH")):
            # The runner's directory goes in front of the job's own.
            added["PATH"] = f"{str(variables['PATH']).partition(os.pathsep)[0]}{os.pathsep}{own}"
        if self._zygote:
            channel = self._zygote.channel
            with suppress(ConnectionError):
                # The open log is handed over, since opening it again would cost calls to the file server.
                socket.send_fds(channel, [b" "], [log])
                channel.sendall(json.dumps({"argv": offer.argv, "environment": added}).encode() + b"\n")
                if answer := channel.recv(64):
                    return int(answer)
            self.shed(for_good=True)
            # It may have forked before it died.
            processes.end_descendants(0)
        argv = _python(offer.module, offer.argv) if offer.module else offer.argv
        return _spawn(argv, _changed(self._environment, added), log)

    def shed(self, *, for_good: bool = False) -> None:
        """Give the imported engine's memory back."""
        self._stay_cold |= for_good
        if zygote := self._zygote:
            self._zygote = None
            zygote.channel.close()
            with suppress(ChildProcessError):
                if not os.waitpid(zygote.pid, os.WNOHANG)[0]:
                    os.kill(zygote.pid, signal.SIGKILL)
                    os.waitpid(zygote.pid, 0)


def _changed(environment: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**environment, **changes}.items() if value is not None}


def _python(module: str, arguments: Sequence[str]) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


def _spawn(argv: Sequence[str], environment: Mapping[str, str], log: int | None, keep: Sequence[int] = ()) -> int:
    # A group of its own, so that a job's `kill 0` spares the runner. PBS follows sessions, so the session stays.
    process = subprocess.Popen(
        argv,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=keep,
        process_group=0,
        preexec_fn=_reset_signals,
    )
    # The runner collects its children itself.
    process.returncode = 0
    return process.pid


def _reset_signals() -> None:
    """posix_spawn could do this, but leaves two of the C library's signals ignored."""
    for number in signals.ENDING | {signal.SIGQUIT}:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
