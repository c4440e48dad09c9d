"""What all kinds of task share."""

import json
import logging
import os
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.launch.base import Command, Layout
from anybatch.schedulers.launch.choose import lay_out
from anybatch.tasks.container import Container
from anybatch.tasks.process import Supervisor, failure
from anybatch.tasks.stage import Stage, declared_shape, job_shape
from anybatch.tasks.values import Declaration, Text, Words, plain, words

logger = logging.getLogger(__name__)

# From here up, shells, launchers and container engines report failures to start, and signals.
FIRST_RESERVED_CODE = 125


@dataclass(frozen=True, kw_only=True)
class Task(Declaration, ABC):
    working_dir: Text | None = None
    """Created and kept. It applies to the task's command only, not to the engine."""
    container: Container | Text | None = None
    """A path or URI stands for an Apptainer image."""
    origin: str = field(default_factory=os.getcwd, repr=False, compare=False)
    """Relative paths in the declaration start here."""

    def __post_init__(self) -> None:
        self._tidy_text("working_dir", optional=True)
        if isinstance(self.container, Mapping):
            self._set("container", Container(**self.container))
        elif self.container is not None and not isinstance(self.container, Container):
            self._set("container", Container(self.container))

    @property
    @abstractmethod
    def name(self) -> str:
        """A short name for messages and jobs."""

    def request(self) -> dict[str, int]:
        """The resource keys that the task declares."""
        return {}

    def resources(self) -> dict[str, int | str]:
        """For a Snakemake rule: `resources: **task.resources()`, and then `{resources.launch}` in its shell line."""
        description = self.describe()
        # The rule's own directory takes its place, which is another one under `shadow:`.
        del description["origin"]
        # With -P, a file in the workflow's directory cannot take the place of one of Python's modules.
        launch = [sys.executable, "-P", "-m", "anybatch.launch", json.dumps(description), "--"]
        return {**self.request(), "launch": shlex.join(launch)}

    def describe(self) -> dict[str, Any]:
        """JSON data, which `tasks.described.from_description` turns back into the task."""
        return {"kind": type(self).__name__, **plain(self)}

    def check(self, scheduler: str | None = None) -> None:
        """Refuse what can be known to fail without being on the node."""
        if isinstance(self.container, Container) and (image := self.container.image_file(self.origin)):
            self._require_file(image, "image")

    def check_shape(self, shape: Shape) -> None:
        """Refuse resources that contradict the task."""

    def run(self, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        """Run in the current job. Returns a function's result or a program's exit code, or raises `TaskFailed`."""
        granted, declared = job_shape(os.environ), declared_shape(self.request(), {})
        if granted and (granted.processes < declared.processes or granted.nodes < declared.nodes):
            raise RequestError(
                f"The allocation ({granted}) is smaller than {self.name} declared ({declared.processes} processes). "
                "Declare the task on the job: require(job, task) in Toil, resources: **task.resources() in Snakemake."
            )
        return self.launch(args, kwargs)

    def launch(self, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None) -> Any:
        """As `run`, but the job's resources overrule the task's counts, as after `--set-resources`."""
        with Supervisor() as supervisor, self.staged(os.environ) as stage:
            *preparations, last = self.commands(stage, args, kwargs or {})
            for command in preparations:
                if code := supervisor.run(command, stage):
                    raise failure(f"The first step of {self.name}", code)
            return self._conclude(stage, supervisor.run(last, stage))

    @contextmanager
    def staged(self, environment: Mapping[str, str]) -> Iterator[Stage]:
        self.check()
        granted = job_shape(environment)
        layout = lay_out(granted, environment) if granted else Layout(declared_shape(self.request(), environment), {})
        self.check_shape(layout.shape)
        directory = self._directory(layout.shape)
        try:
            directory.mkdir(parents=True, exist_ok=True)
            files = TemporaryDirectory(prefix=".anybatch-task-", dir=directory if layout.remote else None)
        except OSError as error:
            raise RequestError(f"{self.name} cannot work in {directory}: {error.strerror}.") from None
        with files:
            variables = {"OMP_NUM_THREADS": str(layout.shape.cpus_per_process), **self._variables(layout, environment)}
            environment = {**environment, **variables, "PWD": str(directory)}
            yield Stage(layout, directory, Path(files.name), environment, tuple(variables))

    @abstractmethod
    def commands(self, stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Command]:
        """What to run, in order."""

    def _conclude(self, stage: Stage, code: int) -> Any:
        if code:
            raise failure(self.name, code)
        return code

    def _variables(self, layout: Layout, environment: Mapping[str, str]) -> dict[str, str]:
        return {}

    def _mounts(self) -> list[str]:
        """More directories that a container needs."""
        return []

    def _directory(self, shape: Shape) -> Path:
        if self.working_dir:
            return Path(self._absolute(self.working_dir))
        # Toil's current directory is a temporary one that other hosts do not have.
        may_spread = shape.nodes > 1 or (shape.free_placement and shape.processes > 1)
        return Path(self.origin if may_spread else os.getcwd())

    def _absolute(self, path: Text) -> str:
        return os.path.abspath(os.path.join(self.origin, path))

    def _locate(self, program: Text) -> str:
        """A bare name is left for PATH."""
        return self._absolute(program) if os.sep in str(program) else str(program)

    def _require_file(self, path: Text, what: str) -> None:
        if not os.path.exists(self._absolute(path)):
            raise RequestError(
                f"The {what} {self._absolute(path)} does not exist. Correct the path, or create it first."
            )

    def _check_program(self, program: Text, what: str = "binary") -> None:
        """Only the node knows its PATH, and only the container its own files."""
        if os.sep in str(program) and not (self.container and os.path.isabs(program)):
            self._require_file(program, what)

    def _argv(self, stage: Stage, program: Text, *args: str, exists: bool = True) -> tuple[str, ...]:
        """A user's program as it is to be started: inside the container, if there is one."""
        argv = (self._locate(program), *args)
        if isinstance(self.container, Container):
            return self.container.wrap(argv, stage, self.origin, self._mounts())
        if exists:
            stage.require_program(argv[0], "program")
        return argv


@dataclass(frozen=True, kw_only=True)
class Executable(Task):
    """A task that takes command-line arguments and ends with an exit code."""

    args: Words = ()
    """These come before the arguments of each run."""
    fail_by_exit_value: bool = True
    """If not, the exit code is the result. A signal, or a failure to start, still fails."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tidy_words("args")
        self._check_switches("fail_by_exit_value")

    def _arguments(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[str, ...]:
        if kwargs:
            raise RequestError(f"{self.name} is a program, and takes no keyword arguments: {', '.join(kwargs)}.")
        return (*words(self.args), *words(args))

    def _conclude(self, stage: Stage, code: int) -> Any:
        if self.fail_by_exit_value or not self._is_own_code(stage, code):
            return super()._conclude(stage, code)
        logger.warning("%s exited with code %d, which fail_by_exit_value=False accepts.", self.name, code)
        return code

    def _is_own_code(self, stage: Stage, code: int) -> bool:
        """Whether the user's program chose to exit with this code."""
        return code > 0 and (not self.container or code < FIRST_RESERVED_CODE)
