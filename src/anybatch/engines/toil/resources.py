"""A Toil job's own keys, Toil's scheduler flags and the job's requirements as layers."""

import math
import re
from functools import lru_cache

from toil.common import Config
from toil.job import JobDescription

from anybatch.engines.toil.jobs import keys_of
from anybatch.errors import RequestError
from anybatch.model.layers import Layer
from anybatch.model.request import Request
from anybatch.planning import Planner
from anybatch.planning.planner import CACHE_SIZE
from anybatch.schedulers.dialect import ToilJob
from anybatch.schedulers.registry import dialects, read_request

# A scatter's index, a loop's round, or the id that an inline tool gets anew in each run.
_INSTANCE = re.compile(r"\.(?:[0-9]+|iteration[0-9]+|_:[0-9a-f-]+)(?=\.|$)")


def name_of(description: JobDescription) -> str:
    """The name that a job is planned, profiled and reported under. Alike jobs share it."""
    if description.unitName and description.jobName.startswith(("CWL", "WDL", "ResolveIndirect")):
        # These are named for their class, and their unit is a dotted path.
        return _INSTANCE.sub("", description.unitName)
    return str(description.jobName or description.unitName or description.displayName)


def layers_of(description: JobDescription, config: Config, planner: Planner) -> list[Layer]:
    """Raises `RequestError`."""
    try:
        own = keys_of(description, config, planner.scheduler.name)
        layers = [Layer("the job's own keys", read_request(own))] if own else []
        gpus = _gpus(description, planner)
        declared = description.requirements
        job = ToilJob(description.cores, gpus, "memory" in declared)
        for dialect in dialects():
            flags = dialect.from_toil(config, planner.scheduler.commands.environment, job)
            layers += [_layer(origin, name, value, from_engine=False) for origin, name, value in flags]
    except RequestError as error:
        raise RequestError(f"{name_of(description)}: {error}") from None

    memory = description.memory
    if getattr(config, "memory_is_product", False) and description.cores > 1:
        memory = math.ceil(memory / description.cores)
    for requirement, key, amount in (
        ("cores", "cpus_per_process", max(math.ceil(description.cores), 1)),
        ("memory", "mem_per_node", memory),
        ("disk", "scratch_per_node", description.disk),
        ("walltime", "walltime", getattr(description, "walltime", 0)),
        ("accelerators", "gpus_per_node", gpus),
    ):
        if amount:
            origin = f"the job's {requirement}" if requirement in declared else f"--default{requirement.title()}"
            layers.append(_layer(origin, key, math.ceil(amount), from_engine=True))
    return layers


@lru_cache(CACHE_SIZE)
def _layer(origin: str, key: str, value: int | str, from_engine: bool) -> Layer:
    try:
        request: Request = read_request({key: value})
    except RequestError as error:
        raise RequestError(f"{error} (from {origin})") from None
    return Layer(origin, request, from_engine)


def _gpus(description: JobDescription, planner: Planner) -> int:
    accelerators = description.accelerators
    for accelerator in accelerators:
        if accelerator["kind"] != "gpu":
            raise RequestError(
                f"accelerators={accelerator} (from the job's requirements): only GPUs can be asked for. "
                "Ask for other devices with an extra argument"
            )
        if "model" in accelerator:
            planner.tell(
                name_of(description),
                f"the accelerator model {accelerator['model']!r} is not sent, since each site has its own names. "
                "Give the site's name as gpu_model",
            )
    return sum(accelerator["count"] for accelerator in accelerators)
