"""What must be unchanged for a restarted Snakemake to adopt a job: all that decides what the job does."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

from anybatch.engines.snakemake import files
from anybatch.model.shape import Shape

# These decide which programs run. Other variables count only if the workflow names them: many differ in each login.
_SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "PERL5LIB", "R_LIBS", "R_LIBS_USER", "CLASSPATH")
_OF_THIS_LOGIN = re.compile(r"_|PWD|OLDPWD|SHLVL|HOSTNAME|TMPDIR|(SLURM|LSB|PBS|SSH|XDG)_.*")
_MOST_SOURCE_BYTES = 10**6


class Fingerprints:
    def __init__(self, workflow: Any, options: Sequence[object], *, adopts: bool = True) -> None:
        """`options` are those of the run that can change a result."""
        self._adopts = adopts
        self._workflow = workflow
        self._options = options
        self._environment = {name: value for name, value in os.environ.items() if not _OF_THIS_LOGIN.fullmatch(name)}
        self._source = cache(self._source)  # type: ignore[method-assign]

    def of(self, job: Any, shape: Shape) -> str | None:
        """None for a job that is never adopted: what its first run did to an `update()` output cannot be undone."""
        if not self._adopts or any(map(files.is_update, files.outputs(job))):
            return None
        members = sorted(repr(self._member(member)) for member in files.members(job))
        inputs = sorted((str(path), _state(path)) for path in job.input)
        paths = [self._environment.get(name) for name in _SEARCH_PATHS]
        return _digest((members, inputs, shape.cpus, shape.memory, self._options, paths))

    def _member(self, job: Any) -> tuple[object, ...]:
        rule, persistence = job.rule, self._workflow.persistence
        script = rule.script or rule.notebook
        return (
            rule.name,
            sorted(job.wildcards_dict.items()),
            list(map(str, job.output)),
            # What Snakemake's own rerun triggers compare.
            persistence._code(rule),
            persistence._params(job),
            persistence._software_stack_hash(job),
            job.shellcmd,
            self._variables_in(job.shellcmd or ""),
            script and self._source(str(rule.basedir.join(str(script)))),
            # A shell command has all its values filled in. Code can reach the config, and any function in a Snakefile.
            None if job.shellcmd else self._config,
            self._snakefiles if rule.is_run else None,
        )

    @cached_property
    def _config(self) -> str:
        return _digest(json.dumps(_plain(self._workflow.config), default=repr))

    @cached_property
    def _snakefiles(self) -> list[str]:
        return [self._source(str(file)) for file in self._workflow.included]

    def _source(self, path: str) -> str:
        try:
            with open(path, errors="replace") as file:
                text = file.read(_MOST_SOURCE_BYTES)
        except OSError:
            return path
        return _digest((text, self._variables_in(text)))

    def _variables_in(self, text: str) -> list[tuple[str, str]]:
        return [(name, self._environment[name]) for name in sorted(self._environment.keys() & re.findall(r"\w+", text))]


def _plain(value: Any) -> Any:
    """Keys of any type, in an order that does not depend on how they were read."""
    if isinstance(value, dict):
        return sorted(([repr(key), _plain(item)] for key, item in value.items()), key=lambda pair: pair[0])
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else value


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:32]


def _state(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size
