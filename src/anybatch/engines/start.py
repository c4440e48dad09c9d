"""The first step of either adapter: check the engine, and get from its flags to a planner for the scheduler in use."""

import logging
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from anybatch.config import load_profile
from anybatch.dispatch.run_io import Log
from anybatch.engines.patching import SKIPPED_VARIABLE, Internals
from anybatch.planning import Planner
from anybatch.schedulers.launch.choose import parse_launcher
from anybatch.schedulers.registry import open_scheduler


def check_engine(internals: Internals, log: Log, *, verbose: bool, cwl: bool = False) -> set[str]:
    """Returns what is to be skipped. From here on, the package's own log goes to the engine's."""
    handler, logger = logging.Handler(), logging.getLogger("anybatch")
    handler.emit = lambda record: log(record.levelno, handler.format(record))  # type: ignore[method-assign]
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)
    notices = internals.check(cwl=cwl)
    for notice in filter(None, notices.values()):
        log(logging.WARNING, notice)
    os.environ[SKIPPED_VARIABLE] = " ".join(notices)
    return set(notices)


def open_planner(
    given: Mapping[str, object], environment: Mapping[str, str], log: Log, directories: Sequence[Path] = ()
) -> Planner:
    profile = load_profile(given, environment, Path.cwd(), directories)
    scheduler = open_scheduler(profile.settings, environment)
    if profile.settings.launcher:
        parse_launcher(profile.settings.launcher, scheduler.name)
    return Planner(profile, scheduler, partial(log, logging.WARNING))
