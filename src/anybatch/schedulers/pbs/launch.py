"""A PBS or Torque allocation's hosts."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.launch.base import LaunchSupport, required


def _pbs_slots(environment: Mapping[str, str], shape: Shape) -> dict[str, int]:
    """PBS writes a line for each process."""
    path = required(environment, "PBS_NODEFILE")
    try:
        return Counter(Path(path).read_text().split())
    except OSError as error:
        raise RequestError(f"Cannot read the allocation's hosts from PBS_NODEFILE, {path}: {error.strerror}.") from None


def _torque_slots(environment: Mapping[str, str], shape: Shape) -> dict[str, int]:
    """Torque writes a line for each CPU."""
    return {host: cpus // shape.cpus_per_process for host, cpus in _pbs_slots(environment, shape).items()}


PBS = LaunchSupport(_pbs_slots, "PBS_|PALS_")
TORQUE = LaunchSupport(_torque_slots, "PBS_")
