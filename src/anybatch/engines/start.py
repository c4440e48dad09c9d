"""The first step of either adapter: from the engine's flags to a planner for the scheduler in use."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from anybatch.config import load_profile
from anybatch.planning import Planner
from anybatch.schedulers.choose import open_scheduler
from anybatch.schedulers.launch.choose import parse_runner


def open_planner(
    given: Mapping[str, object],
    environment: Mapping[str, str],
    log: Callable[[int, str], None],
    directories: Sequence[Path] = (),
) -> Planner:
    profile = load_profile(given, environment, Path.cwd(), directories)
    scheduler = open_scheduler(profile.settings, environment)
    if profile.settings.launcher:
        parse_runner(profile.settings.launcher, scheduler.name)
    return Planner(profile, scheduler, partial(log, logging.WARNING))
