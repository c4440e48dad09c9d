"""What every allocation runs: `python -m anybatch.runner RUN_DIRECTORY ALLOCATION`.

It becomes two processes. The runner works; the guard, its parent, ends the job's processes if the runner is killed.
"""

import os
import re
import signal
import sys
from contextlib import suppress

from anybatch.rundir import nfs
from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import CANNOT_WRITE, CANNOT_WRITE_SUCCESS, EXPORTED_VARIABLE, Left, RunnerConfig
from anybatch.runner import processes, signals
from anybatch.runner.cgroup import own_cgroup
from anybatch.runner.execution import Node
from anybatch.runner.loop import Runner
from anybatch.runner.mailbox import CannotWrite, Mailbox

_JOB_FAILED = 3
_SET_UP = "--set-up"


def main(path: str, allocation: str, stage: str = "") -> int:
    run = RunDir(path)
    config = RunnerConfig.read(run.config)
    if stage != _SET_UP:
        _set_up(config, run.tag, [sys.executable, "-P", "-m", "anybatch.runner", path, allocation, _SET_UP])
    signals.block()
    mailbox = Mailbox.open(run, int(allocation))
    if mailbox is None:
        return 0
    guard = os.getpid()
    processes.adopt_orphans()
    if runner := os.fork():
        return _guard(runner, mailbox)
    processes.adopt_orphans()
    processes.signal_on_parents_death(signal.SIGHUP)
    node = Node(mailbox, config, own_cgroup(os.environ.get(config.names.id[0], "")), guard, signals.clock())
    return 0 if Runner(node).serve() else _JOB_FAILED


def _set_up(config: RunnerConfig, tag: str, again: list[str]) -> None:
    """Take on the leader's directory, mask and environment. The user's snippet needs a shell, which starts us again."""
    nfs.refresh([config.directory])
    os.chdir(config.directory)
    os.umask(config.umask)
    names = config.names
    # Where the scheduler has carried the environment, what the site changed on the way stands.
    carried = os.environ.get(EXPORTED_VARIABLE) == tag
    own = re.compile(".*" if carried else f"{names.allocation}|TMPDIR|KRB5CCNAME")
    kept = {name: value for name, value in os.environ.items() if own.fullmatch(name)}
    if not carried and kept.get("TMPDIR") == "/tmp":
        # That is what Slurm gives a job that has none.
        del kept["TMPDIR"]
    if not carried:
        # Python sets this for itself when it starts with no locale.
        os.environ.pop("LC_CTYPE", None)
    withheld = re.compile(f"{names.allocation}|XDG_RUNTIME_DIR" if carried else "")
    os.environ.update(
        {name: value for name, value in config.environment.items() if not withheld.fullmatch(name)} | kept
    )
    if names.export not in config.environment:
        os.environ.pop(names.export, None)
    os.environ["PWD"] = config.directory
    if config.setup:
        # Through the environment, since other users can read a command line.
        script = 'set -e; eval "unset ANYBATCH_SNIPPET; $ANYBATCH_SNIPPET"; exec "$@"'
        os.execvpe("bash", ["bash", "-c", script, "setup", *again], {**os.environ, "ANYBATCH_SNIPPET": config.setup})


def _guard(runner: int, mailbox: Mailbox) -> int:
    while True:
        number = signal.sigwait(signals.WATCHED)
        if number != signal.SIGCHLD:
            os.kill(runner, number)
            continue
        for pid, code, _, _ in processes.reap():
            if pid == runner:
                processes.end_descendants(0)
                if code not in (0, _JOB_FAILED, CANNOT_WRITE, CANNOT_WRITE_SUCCESS):
                    how = f"was killed by signal {-code}" if code < 0 else f"failed with exit code {code}"
                    with suppress(OSError):
                        mailbox.try_report(Left(f"the runner {how}"))
                return code if code >= 0 else 128 - code


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except CannotWrite as error:
        # Python would exit with another code if it could not flush its output.
        os._exit(error.exit_code)
