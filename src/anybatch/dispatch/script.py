"""The script that every allocation starts with."""

import shlex
import sys
from pathlib import Path

from anybatch.rundir.layout import RunDir
from anybatch.rundir.messages import CANNOT_WRITE, EXPORTED_VARIABLE
from anybatch.schedulers.base import Scheduler

_NO_RUN_DIRECTORY = 97
_NO_PYTHON = 98
# Python may not start without these, so they cannot wait until the runner restores the rest.
_BOOT_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "PYTHONUSERBASE")


def batch_script(run: RunDir, scheduler: Scheduler, first: int = 1) -> str:
    """For the allocations numbered from `first`."""
    quote = shlex.quote
    index = f"${{{scheduler.names.index}:-0}}"
    boot = scheduler.commands.environment
    carried = f'[ "${EXPORTED_VARIABLE}" = {quote(run.tag)} ]'
    above = shlex.join(map(str, reversed(Path(run.mail).parents)))
    lines = [
        "#!/bin/bash",
        f"set -- $(({first} + ({index} > 0 ? {index} - 1 : 0)))",
        # The node may remember an earlier directory of that name. This is `nfs.refresh`, before Python can start.
        f'[ -d {quote(run.mail)} ] || for each in {above}; do true <"$each"; done 2>/dev/null',
        f"[ -d {quote(run.mail)} ] || exit {_NO_RUN_DIRECTORY}",
        f'exec >>{quote(run.mail)}/"$1.out" 2>&1',
        f"[ -x {quote(sys.executable)} ] || exit {_NO_PYTHON}",
        *(
            f'{carried} && [ -n "${name}" ] || export {name}={quote(boot[name])}'
            for name in _BOOT_VARIABLES
            if name in boot
        ),
        f'exec {quote(sys.executable)} -P -m anybatch.runner {quote(run.path)} "$1"',
    ]
    return "\n".join(lines) + "\n"


def advice(exit_code: int | None) -> str:
    """What to do about allocations that keep ending before their runner takes a job."""
    directory = "the run directory (choose a shared one with the dir setting)"
    python = f"the Python environment of {sys.executable} (install it on a shared file system)"
    if exit_code == _NO_RUN_DIRECTORY:
        return f"the nodes cannot see {directory}"
    if exit_code == CANNOT_WRITE:
        return "the nodes cannot write in the run directory. Make room on its disk or in your quota"
    if exit_code == _NO_PYTHON:
        return f"the nodes cannot see {python}"
    return f"allocations keep ending before they take a job. The nodes must see {directory} and {python}"
