"""Finding the profiles, and settling each setting: flags beat variables, which beat files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import Template
from typing import Any

from anybatch.config.profile import Profile, add_file
from anybatch.config.values import read_setting
from anybatch.errors import ConfigError
from anybatch.model.units import unknown_key
from anybatch.settings import Settings, declared

SITE_FILE = "/etc/anybatch/anybatch.yaml"


def load_profile(
    given: Mapping[str, object], environment: Mapping[str, str], directory: Path, others: Sequence[Path] = ()
) -> Profile:
    """`given` holds flags by setting name, with `None` for unset. The other two are the project's places."""
    names = declared()
    for name in given.keys() - names:
        raise ConfigError(f"The flags: {unknown_key(name, names, {})}")
    variables = {
        name: read_setting(name, text, variable)
        for name in names
        if (text := environment.get(variable := f"ANYBATCH_{name.upper()}"))
    }
    flags = {name: read_setting(name, value, "The flags") for name, value in given.items() if value not in (None, "")}

    profile = Profile()
    sources: list[dict[str, Any]] = []
    for path in _files(flags.get("config") or variables.get("config", ""), environment, [*others, directory]):
        profile, settings = add_file(profile, path)
        sources.append(settings)
    sources += [variables, flags]

    values = {name: value for source in sources for name, value in source.items()}
    values["site"] = {key: value for source in sources for key, value in source.get("site", {}).items()}
    if "dir" in values:
        values["dir"] = str(_path(values["dir"], environment, directory))
    return replace(profile, settings=Settings(**values))


def _files(named: str, environment: Mapping[str, str], directories: list[Path]) -> list[Path]:
    def located(name: str) -> Path:
        paths = [_path(name, environment, directory) for directory in reversed(directories)]
        return next(filter(os.path.exists, paths), paths[0])

    files = [located(name) for name in named.removeprefix("+").split(os.pathsep) if name]
    return files if files and not named.startswith("+") else [*_usual_files(environment, directories), *files]


def _usual_files(environment: Mapping[str, str], directories: list[Path]) -> list[Path]:
    directory = directories[-1]
    site = environment.get("ANYBATCH_SITE_CONFIG")
    user = environment.get("XDG_CONFIG_HOME") or ("~/.config" if "HOME" in environment else None)
    usual = [
        *([] if site else [Path(SITE_FILE)]),
        *([_path(user, environment, directory) / "anybatch" / "anybatch.yaml"] if user else []),
        *{os.path.realpath(each): each / "anybatch.yaml" for each in directories}.values(),
    ]
    found = [file for path in usual for file in (path.with_suffix(".yml"), path) if os.path.exists(file)]
    return [_path(site, environment, directory), *found] if site else found


def _path(text: str, environment: Mapping[str, str], directory: Path) -> Path:
    """No shell has read a path from a file, so `~` and `$SCRATCH` are expanded here."""
    template = Template(re.sub(r"^~(?=/|$)", "${HOME}", text))
    for name in template.get_identifiers():
        if name not in environment:
            raise ConfigError(f"The path {text!r} uses ${name}, which is not set.")
    return directory / template.safe_substitute(environment)
