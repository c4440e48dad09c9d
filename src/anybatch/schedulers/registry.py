"""Every scheduler: ours, and those that other packages name in the entry point group `anybatch.schedulers`."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pkgutil import resolve_name

from anybatch.errors import ConfigError
from anybatch.model.request import Request
from anybatch.schedulers import local, lsf, pbs, slurm
from anybatch.schedulers.base import Descriptor, Scheduler
from anybatch.schedulers.commands import Commands
from anybatch.schedulers.dialect import Dialect
from anybatch.settings import Settings

_OURS = {each.name: each for each in (slurm.SLURM, lsf.LSF, pbs.PBS, pbs.TORQUE, local.LOCAL)}
_PROBE_TIMEOUT = 10


@cache
def descriptors() -> Mapping[str, Descriptor]:
    from importlib.metadata import entry_points

    found = dict(_OURS)
    for point in entry_points(group="anybatch.schedulers"):
        try:
            descriptor = point.load()
            found.setdefault(descriptor.name, descriptor)
        except Exception as error:
            raise ConfigError(
                f"The scheduler {point.value} cannot be loaded: {error!r}. Upgrade or remove it."
            ) from None
    return found


def descriptor_of(name: str) -> Descriptor | None:
    """Looking for entry points reads every installed package's files, which a job can do without."""
    return _OURS.get(name) or descriptors().get(name)


def dialect_of(name: str) -> Dialect:
    return descriptor.dialect if (descriptor := descriptor_of(name)) else Dialect()


@cache
def dialects() -> tuple[Dialect, ...]:
    """All of them, since one workflow may carry names for several schedulers."""
    return tuple(dict.fromkeys(each.dialect for each in descriptors().values()))


@cache
def native_keys() -> frozenset[str]:
    return frozenset(key for dialect in dialects() for key in dialect.keys)


def read_request(values: Mapping[str, object]) -> Request:
    """Read our keys, their aliases and any scheduler's own names."""
    return Request.from_dict(values, native_keys())


def open_scheduler(settings: Settings, environment: Mapping[str, str]) -> Scheduler:
    """A scheduler that is named outright opens without running anything, so it needs no cluster."""
    name = detect(environment, settings.command_timeout) if settings.scheduler == "auto" else settings.scheduler
    if not (descriptor := descriptor_of(name)):
        raise ConfigError(f"There is no scheduler called {name!r}. {_how_to_choose()}")
    kind: type[Scheduler] = resolve_name(descriptor.scheduler)
    if strange := settings.site.keys() - kind.site_keys:
        # One profile may serve sites with different schedulers.
        theirs = strange & {key for each in descriptors().values() for key in resolve_name(each.scheduler).site_keys}
        settings = replace(settings, site={key: value for key, value in settings.site.items() if key not in theirs})
    return kind(settings, environment)


def detect(environment: Mapping[str, str], timeout: float = _PROBE_TIMEOUT) -> str:
    """The name of the one scheduler that is really there. It is never `local`: this may be a login node."""
    commands = Commands(environment, min(timeout, _PROBE_TIMEOUT))
    # Each command runs at most once, and only when the files do not settle it.
    run = cache(lambda *argv: commands.run(argv))
    candidates = [each for each in descriptors().values() if each.programs]
    objections = {each.name: _objection(each, environment) for each in candidates}
    objections |= {each.name: each.objection(run) for each in candidates if objections[each.name] is None}
    found = [each for each in candidates if objections[each.name] is None]
    if len(found) > 1:
        # Clients of a retired scheduler often stay installed.
        found = [each for each in found if each.answers(run)] or found
    if len(found) == 1:
        return found[0].name
    if found:
        names = " and ".join(each.name for each in found)
        raise ConfigError(f"Found more than one scheduler: {names}. {_how_to_choose()}")
    programs = ", ".join(f"{' and '.join(each.programs)} ({each.name})" for each in candidates)
    remarks = "".join(f"{text} " for text in dict.fromkeys(objections.values()) if text)
    advice = f"If the cluster's commands come from a module, load it. {_how_to_choose()}"
    raise ConfigError(f"Found no scheduler. Looked on PATH for {programs}. {remarks}{advice}")


def _objection(descriptor: Descriptor, environment: Mapping[str, str]) -> str | None:
    """What the files on PATH say against it, which is empty if none is there."""
    found = {
        program: shutil.which(program, path=environment.get("PATH", os.defpath)) for program in descriptor.programs
    }
    files = list(filter(None, found.values()))
    if missing := ", ".join(program for program, file in found.items() if not file):
        return f"There is {files[0]} but no {missing}." if files else ""
    if descriptor is not slurm.SLURM and all(map(_wraps_slurm, files)):
        return f"{files[0]} is one of Slurm's wrappers."
    return None


def _wraps_slurm(file: str) -> bool:
    """Slurm's look-alikes are Perl scripts built on its Perl module."""
    try:
        with open(file, "rb") as script:
            return re.search(rb"^use Slurm\b", script.read(16384), re.MULTILINE) is not None
    except OSError:
        return False


def _how_to_choose() -> str:
    return (
        f"Set the scheduler to one of {', '.join(descriptors())}: with --anybatch-scheduler (Snakemake), "
        "--anybatchScheduler (Toil), ANYBATCH_SCHEDULER, or 'scheduler:' in anybatch.yaml. local is this machine."
    )
