"""Tasks whose ranks a launcher starts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.launch.base import Command, Launcher, Ranks
from anybatch.schedulers.launch.choose import choose_launcher, parse_launcher
from anybatch.tasks.base import FIRST_RESERVED_CODE, Executable, Task
from anybatch.tasks.container import Container
from anybatch.tasks.function import Function
from anybatch.tasks.process import TaskFailed
from anybatch.tasks.serial import Binary
from anybatch.tasks.stage import Stage, declared_shape
from anybatch.tasks.values import Declaration, Text, Words, words

logger = logging.getLogger(__name__)

RANK = ("/bin/sh", str(Path(__file__).with_name("rank.sh")))
COUNTS = ("nodes", "processes", "processes_per_node")


@dataclass(frozen=True, kw_only=True)
class Parallel(Task):
    processes: int | None = None
    processes_per_node: int | None = None
    nodes: int | None = None
    runner: str | None = None
    """The launcher, with any options of its own. By default the `launcher` setting, or the scheduler's usual one."""
    flags: Words = ()
    """More options for the launcher."""
    scale_by_cu: bool = False
    """Start a rank on each of a process's CPUs, in place of threads."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tidy_words("flags")
        self._tidy_text("runner", optional=True)
        self._check_switches("scale_by_cu")
        try:
            self.check_shape(declared_shape(self.request(), {}))
            if self.runner:
                parse_launcher(self.runner)
        except RequestError as error:
            raise RequestError(f"{type(self).__name__} {self.name}: {error}") from None

    def request(self) -> dict[str, int]:
        counts = {key: getattr(self, key) for key in COUNTS if getattr(self, key) is not None}
        return {**counts, "scale_by_cu": 1} if self.scale_by_cu else counts

    def check(self, scheduler: str | None = None) -> None:
        super().check(scheduler)
        if self.runner:
            parse_launcher(self.runner, scheduler)

    def check_shape(self, shape: Shape) -> None:
        if shape.processes > 1 and isinstance(self.container, Container) and self.container.engine == "docker":
            raise RequestError(
                "Docker's daemon starts containers outside the job, where ranks cannot reach their launcher. "
                "Use apptainer, which reads docker:// images, or podman."
            )

    def _launcher(self, stage: Stage) -> Launcher:
        launcher = choose_launcher(self.runner, words(self.flags), stage.environment)
        stage.require_program(launcher.program, "launcher")
        return launcher

    def _fan_out(self, stage: Stage, launcher: Launcher, programs: Sequence[Ranks]) -> list[Command]:
        variables = {"ANYBATCH_FIRST_FAILURE": str(stage.failure_file)}
        unset: tuple[str, ...] = ()
        if stage.layout.remote and (tmpdir := stage.environment.get("TMPDIR")):
            # Each rank makes its own. The launcher's daemons would stumble over one that their host lacks.
            variables["ANYBATCH_JOB_TMPDIR"], unset = tmpdir, ("TMPDIR",)
            if stage.directory.is_relative_to(tmpdir):
                logger.warning("Other hosts may not see %s, where %s is to run.", stage.directory, self.name)
        wrapped = [
            Ranks(ranks.count, (*RANK, *("anybatch-colon" if word == ":" else word for word in ranks.argv)))
            for ranks in programs
        ]
        command = launcher.command(stage.layout, wrapped, stage.files, (*stage.exported, *variables))
        return [Command(command.argv, {**command.variables, **variables}, unset)]

    def _conclude(self, stage: Stage, code: int) -> Any:
        code, wanted = stage.first_failure() or code, stage.layout.shape.processes
        if not code and (done := stage.ranks_done()) < wanted:
            raise TaskFailed(
                f"The launcher of {self.name} exited with code 0, but only {done} of {wanted} ranks are known to have "
                f"finished. Look for its errors above, and check that all hosts can write in {stage.files.parent}."
            )
        return super()._conclude(stage, code)

    def _is_own_code(self, stage: Stage, code: int) -> bool:
        return 0 < code < FIRST_RESERVED_CODE and code == stage.first_failure()


@dataclass(frozen=True)
class Mpi(Parallel, Binary):
    def commands(self, stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Command]:
        argv = self._argv(stage, self.binary, *self._arguments(args, kwargs))
        return self._fan_out(stage, self._launcher(stage), [Ranks(stage.layout.shape.processes, argv)])


@dataclass(frozen=True)
class MpiFunction(Parallel, Function):
    """Every rank calls the function with the same arguments. The result is the list of theirs, in rank order."""

    def commands(self, stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Command]:
        launcher, processes = self._launcher(stage), stage.layout.shape.processes
        if not launcher.joins_ranks:
            raise RequestError(f"{launcher.program} does not set MPI up, which {self.name} needs. Use runner='mpirun'.")
        argv = self._call(stage, args, kwargs, "--mpi", f"--ranks={processes}")
        return self._fan_out(stage, launcher, [Ranks(processes, argv)])


@dataclass(frozen=True)
class Program(Declaration):
    """One of the programs of an `Mpmd` task."""

    binary: Text
    _: KW_ONLY
    processes: int = 1
    args: Words = ()

    def __post_init__(self) -> None:
        self._tidy_text("binary")
        self._tidy_words("args")
        self._check_count("processes")


@dataclass(frozen=True)
class Mpmd(Parallel, Executable):
    """Several programs in one MPI world, ranked in the order given. Each gets its own arguments, then the task's."""

    programs: Sequence[Program]

    def __post_init__(self) -> None:
        given = self.programs if isinstance(self.programs, list | tuple) else ()
        programs = tuple(Program(**program) if isinstance(program, Mapping) else program for program in given)
        if not programs or not all(isinstance(program, Program) for program in programs):
            raise RequestError(f"Mpmd needs a list of Program values, not {self.programs!r}.")
        if self.scale_by_cu:
            raise RequestError("Mpmd has no scale_by_cu. Give each Program its number of processes.")
        self._set("programs", programs)
        if self.processes is None:
            self._set("processes", self._total)
        super().__post_init__()

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(Path(program.binary).name for program in self.programs))

    @property
    def _total(self) -> int:
        return sum(program.processes for program in self.programs)

    def check(self, scheduler: str | None = None) -> None:
        super().check(scheduler)
        for program in self.programs:
            self._check_program(program.binary)

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        if shape.processes != self._total:
            counts = " + ".join(str(program.processes) for program in self.programs)
            raise RequestError(
                f"The programs have {counts} = {self._total} processes, but {shape.processes} are declared. "
                "Change the counts on the programs."
            )

    def commands(self, stage: Stage, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Command]:
        shared = self._arguments(args, kwargs)
        programs = [
            Ranks(program.processes, self._argv(stage, program.binary, *words(program.args), *shared))
            for program in self.programs
        ]
        return self._fan_out(stage, self._launcher(stage), programs)
