"""What `anybatch doctor` looks at without submitting anything."""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from anybatch.model.shape import Shape
from anybatch.report import words
from anybatch.schedulers.base import Scheduler, Submission, Unavailable

ENGINE_SECONDS = 120
NODE_LOCAL = ("/tmp", "/var/tmp", "/dev/shm")


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Check:
    name: str
    verdict: Level
    text: str
    remedy: str = ""


def check_scheduler(scheduler: Scheduler) -> Check:
    try:
        scheduler.find(Submission("anybatch-doctor", Shape()))
    except Unavailable as error:
        remedy = "Load the cluster's module, or use a host that may submit. If its server is down, ask the admins."
        return Check("scheduler", Level.PROBLEM, f"{scheduler.name} does not answer: {error}", remedy)
    return Check("scheduler", Level.OK, f"{words.product(scheduler.name, scheduler.site.version)} answers")


def check_directory(path: str) -> Check:
    name, remedy = "run directory", "Name a place on a shared file system, that you can write to, in the dir setting."
    place = Path(path).resolve()
    existing = next(each for each in (place, *place.parents) if os.path.exists(each))
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"anybatch")
    except OSError as error:
        return Check(name, Level.PROBLEM, f"cannot write in {existing}: {error.strerror}", remedy)
    if any(place.is_relative_to(local) for local in NODE_LOCAL):
        return Check(name, Level.NOTE, f"{place} is writable, but on most clusters the nodes cannot see it", remedy)
    return Check(name, Level.OK, f"{place} is writable")


def check_engine(name: str) -> Check:
    """Asks the command that the user would run, since the usual fault is that it lives in another environment."""
    program = shutil.which(name) or shutil.which(name, path=os.path.dirname(sys.executable))
    if program is None:
        remedy = f"To use it, install anybatch with its [{name}] extra."
        return Check(name, Level.NOTE, "not installed", remedy)
    try:
        options = _options_of(name, program)
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip().rpartition("\n")[2]
        return Check(name, Level.PROBLEM, f"{program} does not start: {said or error}", f"Reinstall {name}.")
    if b"anybatch-scheduler" in options or b"anybatchScheduler" in options:
        argv = [sys.executable, "-P", "-m", "anybatch.engines.patching", name]
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if done.returncode:
            return Check(name, Level.PROBLEM, done.stderr.strip().rpartition("\n")[2])
        notices = done.stdout.strip()
        return Check(name, Level.NOTE if notices else Level.OK, f"{program} sees the plugin", notices)
    remedy = f"Install anybatch in that command's environment, or use a {name} from {sys.prefix}."
    return Check(name, Level.PROBLEM, f"{program} does not see the plugin", remedy)


def _options_of(name: str, program: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        # Toil has no help text that lists the options of batch systems, but its default configuration does.
        file = Path(folder, "options.yaml")
        arguments = ["config", str(file)] if name == "toil" else ["--help"]
        done = subprocess.run(
            [program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=ENGINE_SECONDS, check=True
        )
        return file.read_bytes() if name == "toil" else done.stdout
