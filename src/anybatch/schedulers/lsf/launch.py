"""An LSF allocation's hosts, blaunch and jsrun."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from anybatch.model.shape import Shape
from anybatch.schedulers.launch.base import Command, Launcher, LaunchSupport, Layout, Ranks, required


class Blaunch(Launcher):
    joins_ranks = False

    def command(self, layout: Layout, programs: Sequence[Ranks], files: Path, exported: Sequence[str]) -> Command:
        # Left to itself it starts a copy for each slot, and a threaded process holds several.
        (files / "hosts").write_text("".join(f"{host}\n" for host in layout.slots))
        return Command((self.program, "-u", str(files / "hosts"), *self.flags, *self._only(programs).argv))


class Jsrun(Launcher):
    def command(self, layout: Layout, programs: Sequence[Ranks], files: Path, exported: Sequence[str]) -> Command:
        shape = layout.shape
        # A resource set cannot cross hosts, so it is a node's share, or one rank when placement is free.
        if shape.free_placement:
            sets, ranks, gpus = shape.processes, 1, -(-shape.gpus_per_node // shape.processes)
        else:
            sets, ranks, gpus = shape.nodes, shape.processes_per_node, shape.gpus_per_node
        return Command(
            (
                self.program,
                f"--nrs={sets}",
                *(() if shape.free_placement else ("--rs_per_host=1",)),
                f"--tasks_per_rs={ranks}",
                f"--cpu_per_rs={ranks * shape.cpus_per_process}",
                f"--gpu_per_rs={gpus}",
                *self._unless_given(f"--bind=packed:{shape.cpus_per_process}", aliases=["-b"]),
                *self.flags,
                *self._only(programs).argv,
            )
        )


def host_slots(environment: Mapping[str, str], shape: Shape) -> dict[str, int]:
    words = required(environment, "LSB_MCPU_HOSTS").split()
    slots: Counter[str] = Counter()
    for host, count in zip(words[::2], words[1::2], strict=False):
        slots[host] += int(count)
    if _has_launch_node(environment) and len(slots) > 1:
        del slots[words[0]]
    return {host: count // shape.cpus_per_process for host, count in slots.items()}


def _has_launch_node(environment: Mapping[str, str]) -> bool:
    """On IBM's CSM machines the job's script runs on a first host that is not for computing."""
    return "CSM_ALLOCATION_ID" in environment


LSF = LaunchSupport(
    host_slots,
    "LS[BF]?_|CSM_|JSM_",
    {"blaunch": Blaunch, "jsrun": Jsrun},
    default_launcher=lambda environment: "jsrun" if _has_launch_node(environment) else "mpirun",
    script_runs_apart=_has_launch_node,
)
