"""Where a task's ranks go, and which launcher starts them."""

import os
import shlex
from collections.abc import Mapping, Sequence

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.launch import mpirun
from anybatch.schedulers.launch.base import Launcher, LaunchSupport, Layout
from anybatch.schedulers.registry import descriptor_of, descriptors


def _support(scheduler: str | None) -> LaunchSupport | None:
    descriptor = descriptor_of(scheduler) if scheduler else None
    return descriptor.launch if descriptor else None


def allocation_variables() -> str:
    """A pattern for what any scheduler's launchers read."""
    return "|".join(each.launch.variables for each in descriptors().values() if each.launch)


def parse_launcher(text: str, scheduler: str | None = None) -> list[str]:
    """Split a launcher's command line, such as "srun --mpi=pmix". Refuses one that is unknown or cannot work there."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise RequestError(f"The launcher {text!r} is not a command line: {error}.") from None
    program = os.path.basename(words[0]) if words else ""
    support = _support(scheduler)
    if mpirun.NAMES.fullmatch(program) or (support and program in support.launchers):
        return words
    owners = {known: name for name, each in descriptors().items() if each.launch for known in each.launch.launchers}
    if program not in owners:
        raise RequestError(f"Unknown launcher {text!r}. The launchers are: mpirun, mpiexec, {', '.join(owners)}.")
    if support:
        raise RequestError(
            f"The launcher {program} works only under {owners[program]}, and the scheduler is {scheduler}. "
            "Name no launcher, or mpirun."
        )
    return words


def choose_launcher(named: str | None, flags: Sequence[str], environment: Mapping[str, str]) -> Launcher:
    """The task's own launcher, else the `launcher` setting, else the scheduler's usual one."""
    scheduler = environment.get("ANYBATCH_SCHEDULER") if "ANYBATCH_SHAPE" in environment else None
    support = _support(scheduler)
    default_launcher = support.default_launcher(environment) if support else "mpirun"
    program, *its_flags = parse_launcher(named or environment.get("ANYBATCH_LAUNCHER") or default_launcher, scheduler)
    name = os.path.basename(program)
    if mpirun.NAMES.fullmatch(name):
        return mpirun.flavour(program, environment)(program, (*its_flags, *flags), environment)
    if support:
        return support.launchers[name](program, (*its_flags, *flags), environment)
    # A workflow written for a cluster is being run without one. Flags that were meant for its launcher stay behind.
    return choose_launcher("mpirun", (), environment)


def lay_out(shape: Shape, environment: Mapping[str, str]) -> Layout:
    """Place a job's processes on the hosts that the scheduler really gave it."""
    scheduler = environment.get("ANYBATCH_SCHEDULER", "")
    if scheduler == "local":
        return Layout(shape, {})
    if not (support := _support(scheduler)):
        raise RequestError(f"ANYBATCH_SCHEDULER is {scheduler!r} inside this job, so its hosts are unknown.")
    host_slots = support.host_slots(environment, shape)
    hosts: dict[str, int] = {}
    left = shape.processes
    for host, fit in host_slots.items():
        ranks = min(fit, left) if shape.free_placement else min(shape.processes_per_node, left)
        if 0 < ranks <= fit:
            hosts[host] = ranks
            left -= ranks
    if left:
        has = ", ".join(f"{fit} on {host}" for host, fit in host_slots.items())
        raise RequestError(
            f"The allocation is smaller than the job declared ({shape}): it has room for processes as follows: {has}. "
            "Look for extra submit options or a resource_spec that replace the job's counts."
        )
    return Layout(shape, hosts, remote=list(hosts) != list(host_slots)[:1] or support.script_runs_apart(environment))
