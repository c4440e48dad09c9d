"""A planner for any scheduler with no cluster behind it."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from anybatch.config import Profile
from anybatch.model.layers import Layer
from anybatch.model.site import Queue
from anybatch.planning import Plan, Planner
from anybatch.schedulers.base import Submission
from anybatch.schedulers.registry import open_scheduler, read_request

MIB, GIB, HOUR = 2**20, 2**30, 3600
MODERN_LSF = {"version": "10.1.0.14", "unit": "MB", "memory_limit": "node"}


def layer(origin: str = "the job", /, **keys: object) -> Layer:
    return Layer(origin, read_request(keys))


class Bench:
    def __init__(
        self,
        scheduler: str = "slurm",
        profile: Profile | None = None,
        queues: Sequence[Queue] = (),
        environment: Mapping[str, str] | None = None,
        **settings: object,
    ) -> None:
        profile = profile or Profile()
        if scheduler == "lsf":
            settings.setdefault("site", MODERN_LSF)
        profile = replace(profile, settings=replace(profile.settings, scheduler=scheduler, **settings))
        nowhere = {"PATH": "/nonexistent", "LSF_ENVDIR": "/nonexistent"}
        self.scheduler = open_scheduler(profile.settings, {**nowhere, **(environment or {})})
        self.scheduler.site = replace(self.scheduler.site, queues=tuple(queues))
        self.notices: list[str] = []
        self.planner = Planner(profile, self.scheduler, self.notices.append)

    def plan(self, *lower: Layer, **keys: object) -> Plan:
        return self.planner.plan("align", [layer(**keys), *lower])

    def words(self, plan: Plan) -> list[str]:
        return self.scheduler.submit_command(Submission("job", plan.shape))

    def line(self, **keys: object) -> str:
        """The submit command, with a space at its end so that whole words can be looked for."""
        return shlex.join(self.words(self.plan(**keys))) + " "
