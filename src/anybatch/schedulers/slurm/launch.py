"""A Slurm allocation's hosts, and srun."""

import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from anybatch.model.shape import Shape
from anybatch.schedulers.commands import Commands
from anybatch.schedulers.launch import mpirun
from anybatch.schedulers.launch.base import Command, Launcher, LaunchSupport, Layout, Ranks, required

PLUGINS: Mapping[type[Launcher], str] = {mpirun.OpenMpi: "pmix", mpirun.Hydra: "pmi2"}


class Srun(Launcher):
    def command(self, layout: Layout, programs: Sequence[Ranks], files: Path, exported: Sequence[str]) -> Command:
        shape = layout.shape
        argv = [self.program, f"--ntasks={shape.processes}"]
        if not shape.free_placement:
            argv += [f"--nodes={shape.nodes}", f"--ntasks-per-node={shape.processes_per_node}"]
        # From Slurm 22.05 on, srun does not take the CPU count from the allocation.
        argv += [f"--cpus-per-task={shape.cpus_per_process}", "--kill-on-bad-exit=1"]
        argv += [*self._unless_given("--export=ALL"), *self._mpi_plugin(), *self.flags]
        if len(programs) == 1:
            return Command((*argv, *programs[0].argv))
        # The file has a quoting of its own, and no room for long lines, so the commands travel in variables.
        commands, lines, first = {}, [], 0
        for index, ranks in enumerate(programs):
            name = f"ANYBATCH_PROGRAM_{index}"
            commands[name] = f"exec {shlex.join(ranks.argv)}"
            lines.append(f"{first}-{first + ranks.count - 1} /bin/sh -c 'eval \"${name}\"'\n")
            first += ranks.count
        (files / "programs").write_text("".join(lines))
        return Command((*argv, "--multi-prog", str(files / "programs")), commands)

    def _mpi_plugin(self) -> list[str]:
        """With Slurm's stock MpiDefault=none, Open MPI aborts, and MPICH makes every rank a world of its own."""
        if "SLURM_MPI_TYPE" in self.environment or not self._unless_given("--mpi"):
            return []
        commands = Commands(self.environment, mpirun.PROBE_TIMEOUT)
        default = re.search(r"^MpiDefault\s*= (\S+)", commands.run(["scontrol", "show", "config"]).stdout, re.MULTILINE)
        if default and default[1] not in ("none", "(null)"):
            return []
        plugin = PLUGINS.get(mpirun.flavour("mpirun", self.environment))
        return [f"--mpi={plugin}"] if plugin and plugin in commands.run([self.program, "--mpi=list"]).text else []


def host_slots(environment: Mapping[str, str], shape: Shape) -> dict[str, int]:
    hosts = expand_hosts(required(environment, "SLURM_JOB_NODELIST"))
    fit = [cpus // shape.cpus_per_process for cpus in _counts(required(environment, "SLURM_JOB_CPUS_PER_NODE"))]
    # Whole nodes have more CPUs than the job asked for. Slurm's own plan says how it meant them to be used.
    planned = _counts(environment.get("SLURM_TASKS_PER_NODE", ""))
    if shape.free_placement and sum(planned) == shape.processes:
        fit = list(map(min, fit, planned))
    return dict(zip(hosts, fit, strict=False))


def expand_hosts(hostlist: str) -> list[str]:
    """`a[08-10],b` is a08, a09, a10 and b."""
    hosts: list[str] = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        parts = re.split(r"\[([^\]]*)\]", pattern)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        hosts += map("".join, product(*choices))
    return hosts


def _numbers(ranges: str) -> list[str]:
    return [
        str(number).zfill(len(first))
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges)
        for number in range(int(first), int(last or first) + 1)
    ]


def _counts(text: str) -> list[int]:
    """`4(x2),1` is 4, 4 and 1."""
    return [int(count) for count, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", text) for _ in range(int(times or 1))]


SLURM = LaunchSupport(host_slots, "SLURM", {"srun": Srun}, default_launcher=lambda environment: "srun")
