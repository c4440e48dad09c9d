"""Gives each job of an allocation a job id of its own, so that no two meet in files that are named after it.

The first job keeps the scheduler's id where that is the allocation's alone. Others get an alias, and the scheduler's
commands are wrapped so that they take the alias for the real id.
"""

import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

from anybatch.rundir.messages import RunnerConfig
from anybatch.runner.job_dirs import JobDirs

_WRAPPER = os.path.join(os.path.dirname(__file__), "wrapper.sh")
# A shorter number in a variable is as likely to be something else.
_LEAST_DIGITS = 4


class JobIds:
    def __init__(self, config: RunnerConfig, environment: Mapping[str, str]) -> None:
        self._config = config
        self._names = names = config.names
        self._environment = environment
        self._real = environment.get(names.id[0], "")
        # 12, 12[3].server or 12.server, less the server.
        self._head = self._real.partition(".")[0] if names.id_has_host else self._real
        self._in_array = environment.get(names.index, "0") not in ("", "0")
        self.used = False
        self._wrappers: str | None = None
        self._links: list[str] = []
        self.dirs = JobDirs(self._head, environment)

    @property
    def needs_alias(self) -> bool:
        """Whether the next job does."""
        return self.used or (self._in_array and not self._names.elements_have_ids)

    def variables(self, ticket: int) -> dict[str, str | None]:
        """What to change for the next job. Raises `OSError` if it needs an alias, and cannot be given one."""
        names, environment = self._names, self._environment
        changes: dict[str, str | None] = {}
        if self._in_array:
            changes |= {name: None for name in environment if re.fullmatch(names.array, name)}
            changes |= {name: value for name, value in names.no_array.items() if name in environment}
            changes |= {name: re.sub(r"\[\d+\]$", "", environment[name]) for name in names.title if name in environment}
        element = names.element.format_map(defaultdict(str, environment)) if self._in_array and names.element else ""
        # The id of an array's last element also stands for the whole array.
        ambiguous = element.startswith(f"{self._real}_")
        if self.needs_alias:
            alias = self.alias(ticket)
            self._links = self.dirs.link(alias)
            changes |= self._aliased(alias)
        elif ambiguous:
            alias = self._head
        else:
            return changes
        real = {name: environment[name] for name in names.id if name in environment}
        return changes | {
            "PATH": f"{self._wrapper_directory()}{os.pathsep}{environment.get('PATH', os.defpath)}",
            "ANYBATCH_ID_ALIAS": alias,
            "ANYBATCH_ID_REAL": self._head,
            "ANYBATCH_ID_ELEMENT": element if ambiguous or not names.elements_have_ids else "",
            "ANYBATCH_ID_VARIABLES": " ".join(f"{name}={value}" for name, value in (names.in_steps | real).items()),
        }

    def alias(self, ticket: int) -> str:
        return str(self._config.first_alias + ticket)

    def after_job(self) -> bool:
        """Returns whether the site's directories for this allocation are as a new one's would be."""
        for link in self._links:
            with suppress(OSError):
                os.unlink(link)
        self._links = []
        return self.dirs.untouched()

    def close(self) -> None:
        if self._wrappers:
            shutil.rmtree(self._wrappers, ignore_errors=True)

    def _aliased(self, alias: str) -> dict[str, str | None]:
        changes: dict[str, str | None] = {
            name: alias + self._real.removeprefix(self._head) for name in self._names.id if name in self._environment
        }
        if len(self._head) >= _LEAST_DIGITS:
            # The site or the set-up snippet may have made more names from the id. Paths are watched instead.
            token = re.compile(rf"(?<!\d){re.escape(self._head)}(?!\d)")
            for name, value in self._environment.items():
                own = name not in self._config.environment and not re.fullmatch(self._names.allocation, name)
                if own and "/" not in value and token.search(value):
                    changes[name] = token.sub(alias, value)
        return changes

    def _wrapper_directory(self) -> str:
        if self._wrappers is None or not os.path.isdir(self._wrappers):
            # Not among a site's directories for the job, which must stay as they were.
            self._wrappers = tempfile.mkdtemp(prefix="anybatch-commands-", dir="/tmp")
            self.dirs.ours.add(self._wrappers)
            for command in filter(shutil.which, self._names.commands):
                os.symlink(_WRAPPER, f"{self._wrappers}/{command}")
        return self._wrappers
