"""The one place that runs a scheduler's commands."""

import logging
import os
import re
import shlex
import signal
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

logger = logging.getLogger(__name__)

NOT_FOUND = 127
# Linux allows 128 KiB in one argument, and some commands take all ids as one.
MOST_ID_BYTES = 100_000
_LAST_LOOK_SECONDS = 1
_SECRET = r"\w*(?:SECRET|TOKEN|PASSW|PASSPHRASE|KEY|CREDENTIAL|AUTH|JWT)\w*"
# Any variable that is passed to a job or listed with it may be a secret, whatever it is called.
_VALUES = re.compile(rf"(\b{_SECRET}=|--export=|^-v(?=\w)|Variable_List = )(?:.|\n\t)*", re.IGNORECASE)


@dataclass(frozen=True)
class Reply:
    code: int | None
    """The exit status: `NOT_FOUND` for a missing or forbidden command, `None` after a time-out."""
    stdout: str = ""
    stderr: str = ""

    @property
    def text(self) -> str:
        """All that the command said, for patterns and for messages."""
        return "\n".join(filter(None, (self.stdout.strip(), self.stderr.strip())))


class Commands:
    """Runs commands with a time-out and a fixed environment, and counts them."""

    def __init__(self, environment: Mapping[str, str], timeout: float) -> None:
        self.environment = dict(environment)
        self.timeout = timeout
        self.calls: Counter[str] = Counter()

    def run(
        self,
        argv: Sequence[str],
        *,
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Reply:
        """Never raises. `env` adds to the environment. After a time-out, the reply holds what was printed so far."""
        self.calls[argv[0]] += 1
        if verbose := logger.isEnabledFor(logging.DEBUG):
            words = ("***" if before in ("-v", "-env", "--export") else word for before, word in pairwise(("", *argv)))
            logger.debug("Running: %.2000s", shlex.join(map(self._without_secrets, words)))
        reply = self._run(argv, stdin, env, min(timeout or self.timeout, self.timeout))
        if verbose:
            logger.debug("%s ended with %s: %.4000s", argv[0], reply.code, self._without_secrets(reply.text))
        return reply

    def _without_secrets(self, text: str) -> str:
        for name, value in self.environment.items():
            if len(value) > 5 and re.fullmatch(_SECRET, name, re.IGNORECASE):
                text = text.replace(value, "***")
        return _VALUES.sub(r"\1***", text)

    def _run(self, argv: Sequence[str], stdin: str, env: Mapping[str, str] | None, timeout: float) -> Reply:
        try:
            # In a session of its own, Ctrl-C cannot cut a submission off between the job's creation and its id.
            process = subprocess.Popen(
                argv,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**self.environment, **(env or {})},
                start_new_session=True,
            )
        except (FileNotFoundError, PermissionError) as error:
            return Reply(NOT_FOUND, stderr=f"{argv[0]}: {error.strerror}")
        except OSError as error:
            return Reply(None, stderr=f"{argv[0]} could not be started: {error.strerror}")
        try:
            stdout, stderr = _communicate(process, os.fsencode(stdin), timeout)
        except subprocess.TimeoutExpired as expired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            # One that is stuck in the kernel, or whose child holds its output open, is not waited for.
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_LAST_LOOK_SECONDS)
            note = f"\n{argv[0]} gave no answer in {timeout:g} s"
            return Reply(None, _decode(expired.stdout), _decode(expired.stderr) + note)
        return Reply(process.returncode, _decode(stdout), _decode(stderr))


def _communicate(process: subprocess.Popen[bytes], stdin: bytes, timeout: float) -> tuple[bytes, bytes]:
    try:
        return process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        if process.poll() is None:
            raise
    # It answered while this process was stopped.
    return process.communicate(timeout=_LAST_LOOK_SECONDS)


def _decode(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace")


def in_batches(ids: Sequence[str]) -> Iterator[list[str]]:
    """Split ids into as few lists as the system's limit on arguments allows."""
    batch: list[str] = []
    size = 0
    for id in ids:
        if size + len(id) >= MOST_ID_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(id)
        size += len(id) + 1
    if batch:
        yield batch
