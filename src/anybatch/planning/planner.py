"""Stacking a job's layers with the profile's, choosing its queue, and refusing what cannot run."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from anybatch.config import Profile
from anybatch.errors import RequestError
from anybatch.model.layers import GEOMETRY, GPUS, MEMORY, SCRATCH, Layer, Sourced
from anybatch.model.request import Request
from anybatch.model.shape import Shape
from anybatch.model.site import Queue
from anybatch.model.units import MIB
from anybatch.planning.queues import Misfit, Resource, barred, exceeded, most_granted, preference, unsuitable
from anybatch.planning.resolving import ResolvedRequest, Resolver
from anybatch.schedulers.base import Rejected, Scheduler, Submission
from anybatch.schedulers.registry import dialect_of, dialects

# Sizes computed from each job's input make every request different, so the caches are bounded.
CACHE_SIZE = 4096
CHOSEN = "the choice of queue"
_RESOURCE_SETTINGS = ("queue", "account", "qos", "reservation", "extra")


@dataclass(frozen=True)
class Plan:
    shape: Shape
    values: Mapping[str, Sourced] = field(compare=False)
    """The merged request: each key that took effect, with its origin."""
    queue: str | None
    """Where it will run, if known. `shape.queue` is unset when that is the site's default."""
    queue_reason: str
    layers: tuple[Layer, ...] = field(compare=False, repr=False)
    notices: tuple[tuple[str, str], ...] = field(compare=False, repr=False)
    """Each with a topic, of which the user hears once."""


class Planner:
    def __init__(self, profile: Profile, scheduler: Scheduler, notify: Callable[[str], None]) -> None:
        self.profile = profile
        self.scheduler = scheduler
        self.dialect = dialect_of(scheduler.name)
        self._notify = notify
        self._told: set[str] = set()
        self._judgements: dict[object, str | Rejected | None] = {}
        self._resolver = Resolver(profile, scheduler)
        self._translate = lru_cache(CACHE_SIZE)(self.dialect.translate)
        self._plan = lru_cache(CACHE_SIZE)(self._make_plan)
        self._settings = [
            Layer(f"the {name} setting", Request(**{name: value}))
            for name in _RESOURCE_SETTINGS
            if (value := getattr(profile.settings, name))
        ]
        self._defaults = list(profile.defaults)
        if account := scheduler.commands.environment.get(self.dialect.account_variable):
            self._defaults.append(Layer(self.dialect.account_variable, Request(account=account)))

    def plan(self, name: str, layers: Sequence[Layer]) -> Plan:
        """`layers` are the job's own, highest first. Raises `RequestError`."""
        try:
            stack = (*self.profile.layers_for(name), *layers)
            plan = self._plan(tuple(sorted(stack, key=lambda layer: not layer.typed)))
        except RequestError as error:
            raise RequestError(f"{name}: {error}") from None
        for topic, notice in plan.notices:
            self.tell(name, notice, topic)
        return plan

    def tell(self, name: str, notice: str, topic: str | None = None) -> None:
        """Pass a notice on, for the first job that it concerns."""
        if (topic or notice) not in self._told:
            self._told.add(topic or notice)
            self._notify(f"{name}: {notice}.")

    def grow(self, plan: Plan, resource: Resource, beyond: int) -> Plan | None:
        """The plan with twice `beyond`, or as much as a queue grants. `None` if that is no more than `beyond`."""
        if (getattr(plan.shape, resource) or 0) >= 2 * beyond:
            return plan
        request = self._resolve(plan.layers, None)
        if request.is_fixed(resource):
            return None
        amount = 2 * beyond
        if candidates := self._candidates(plan.layers, request):
            open_to_it = [(d, q) for d, q in candidates if request.shape.queue or not self._ruled_out(d, q)]
            amount = max((most_granted(d.asked, q, resource, amount) for d, q in open_to_it), default=0)
        if resource == "walltime":
            more = Request(walltime=amount or None)
        elif plan.shape.memory_is_per_cpu:
            # Schedulers take whole MiB for each CPU, and rounding that up could pass the cap.
            per_cpu = amount // plan.shape.cpus_per_node // MIB * MIB
            more, amount = Request(mem_per_cpu=per_cpu or None), per_cpu * plan.shape.cpus_per_node
        else:
            more = Request(mem_per_node=amount or None)
        if amount <= beyond:
            return None
        try:
            return self._plan((Layer("a retry after it met its limit", more), *plan.layers))
        except RequestError:
            return None

    def _stack(self, layers: Sequence[Layer], queue: str | None) -> list[Layer]:
        return [*layers, *self._settings, *self.profile.queues.get(queue or "", ()), *self._defaults]

    def _resolve(self, layers: Sequence[Layer], queue: str | None) -> ResolvedRequest:
        stack = self._stack(layers, queue)
        return self._resolver.resolve([self._translate(layer) if layer.request.native else layer for layer in stack])

    def _candidates(self, layers: Sequence[Layer], request: ResolvedRequest) -> list[tuple[ResolvedRequest, Queue]]:
        """The queues to hold the job against, each with its section applied. Empty if the scheduler must judge."""
        settings, queues = self.profile.settings, self.scheduler.site.queues
        if request.shape.cluster or not settings.check_limits:
            return []
        if request.shape.queue:
            names = set(re.split(r"[,\s]+", request.shape.queue))
            named = [queue for queue in queues if queue.name in names]
            request = self._in_queue(layers, request, request.shape.queue)
            return [(request, queue) for queue in named] if len(named) == len(names) else []
        allowed = [queue for queue in queues if not settings.choose_from or queue.name in settings.choose_from]
        if queues and not allowed:
            known = ", ".join(queue.name for queue in queues)
            raise RequestError(f"the choose_from setting names none of this site's queues, which are: {known}")
        return [(self._in_queue(layers, request, queue.name), queue) for queue in allowed]

    def _in_queue(self, layers: Sequence[Layer], request: ResolvedRequest, queue: str | None) -> ResolvedRequest:
        return self._resolve(layers, queue) if queue in self.profile.queues else request

    def _make_plan(self, layers: tuple[Layer, ...]) -> Plan:
        request = self._resolve(layers, None)
        candidates = self._candidates(layers, request)
        queue, picked = request.shape.queue, False
        if queue:
            reason = f"named by {request.merged.values['queue'].origin}"
            request = self._in_queue(layers, request, queue)
            misfits = [(request, named, exceeded(request.asked, named)) for _, named in candidates]
            if misfits and all(misfit for _, _, misfit in misfits):
                raise RequestError(_no_fit(f"it does not fit {request.merged.values['queue']}", misfits))
        elif candidates:
            request, chosen, reason = self._choose(request, candidates)
            queue, picked = chosen.name if chosen else None, chosen is not None and not chosen.default
        else:
            queue = next((q.name for q in self.scheduler.site.queues if q.default and not request.shape.cluster), None)
            request, reason = self._in_queue(layers, request, queue), "left to the scheduler, with no limits checked"

        shape, values = request.shape, {**request.merged.values, **request.merged.native}
        notices = [(warning, warning) for warning in request.warnings] + self._left_out(self._stack(layers, queue))
        if picked:
            shape, values["queue"] = replace(shape, queue=queue), Sourced("queue", queue, CHOSEN)
            notices.append((f"{queue} {reason}", f"goes to queue {queue}, as do others like it: {reason}"))
        check_expressible(request, shape, self.scheduler)
        return Plan(shape, values, queue, reason, layers, tuple(notices))

    def _ruled_out(self, request: ResolvedRequest, queue: Queue) -> Misfit | None:
        """Why a queue must not be picked, whatever its size."""
        usual = next((each for each in self.scheduler.site.queues if each.default), Queue(""))
        allowed = queue.default or queue.name in self.profile.settings.choose_from
        return barred(request.shape, queue) or (None if allowed else unsuitable(request.shape, queue, usual))

    def _misfit(self, request: ResolvedRequest, queue: Queue) -> Misfit | None:
        """A queue that is only unsuitable is said to be so last, since the user can allow it."""
        return barred(request.shape, queue) or exceeded(request.asked, queue) or self._ruled_out(request, queue)

    def _choose(
        self, unplaced: ResolvedRequest, candidates: Sequence[tuple[ResolvedRequest, Queue]]
    ) -> tuple[ResolvedRequest, Queue | None, str]:
        """With no queue, the choice is the site's."""
        judged = [(each, queue, self._misfit(each, queue)) for each, queue in candidates]
        fitting = [(request, queue) for request, queue, misfit in judged if not misfit]
        fitting.sort(key=lambda pair: (not pair[1].default, preference(pair[0].shape, pair[1])))
        if fitting and fitting[0][1].default:
            return *fitting[0], "the site's default, and the job fits it"
        if not self.profile.settings.choose_from and (self.scheduler.site.routes or not fitting):
            # Slurm also takes a job that is over its partition's limits, and then never starts it.
            too_small = {queue.name for request, queue in candidates if exceeded(request.asked, queue)}
            routed = self._try_out(unplaced.shape, judged)
            if isinstance(routed, str) and routed not in too_small:
                return unplaced, None, f"left to the scheduler, which would put it in {routed}"
        why_not = [f"the default queue {q.name} {misfit.limit}" for _, q, misfit in judged if q.default and misfit]
        rank = "the only one that fits" if len(fitting) == 1 else "the closest fit"
        refused = []
        for request, queue in fitting:
            answer = self._try_out(replace(request.shape, queue=queue.name), judged)
            if not isinstance(answer, Rejected):
                return request, queue, f"{next(iter(why_not), 'no default queue applies')}, and {queue.name} is {rank}"
            refused.append((request, queue, Misfit(f"refuses it ({answer})")))
        raise RequestError(_no_fit("no queue can take it", [*judged, *refused]))

    def _try_out(self, shape: Shape, judged: Sequence[tuple[object, object, Misfit | None]]) -> str | Rejected | None:
        """Asked once for all sizes that meet the same limits."""
        key = shape.family, tuple(misfit for _, _, misfit in judged)
        if key not in self._judgements:
            try:
                with self.scheduler.lock:
                    self._judgements[key] = self.scheduler.try_out(shape)
            except Rejected as refusal:
                self._judgements[key] = refusal
        return self._judgements[key]

    def _left_out(self, stack: Sequence[Layer]) -> list[tuple[str, str]]:
        names = {name: layer.origin for layer in stack for name, _ in layer.request.native or ()}
        notices = []
        for other in dialects() if names else ():
            theirs = ", ".join(f"{name} from {origin}" for name, origin in names.items() if name in other.keys)
            if theirs and other is not self.dialect:
                notice = f"names for {other.title} are left out on {self.scheduler.name}, in every job: {theirs}"
                notices.append((other.title, notice))
        return notices


def _no_fit(headline: str, judged: Sequence[tuple[ResolvedRequest, Queue, Misfit | None]]) -> str:
    misfits = [(request, queue, misfit) for request, queue, misfit in judged if misfit]
    values = dict.fromkeys(str(value) for request, _, misfit in misfits for value in request.merged.among(misfit.keys))
    limits = "; ".join(f"{queue.name} {misfit.limit}" for _, queue, misfit in misfits)
    asked = ", ".join(values) or str(judged[0][0].shape)
    return (
        f"{headline}: {limits}. It asks for {asked}. Ask for less, or turn the check_limits setting off to try anyway"
    )


_SAME_NAME = ("props", "qos", "reservation", "cluster", "gpu_model", "resource_spec", "exclusive", "queue", "account")
_KEYS_BEHIND = {
    **{field: (field,) for field in (*_SAME_NAME, "walltime", "skip")},
    "scratch": ("scratch_kind", *SCRATCH),
    "gpus_per_node": GPUS,
    "memory": MEMORY,
    "nodes": GEOMETRY,
}


def check_expressible(request: ResolvedRequest, shape: Shape, scheduler: Scheduler) -> None:
    refusal = _refusal(shape, scheduler)
    if refusal is None:
        return
    for part, values in _suspects(request):
        if values and _refusal(replace(shape, **{part: getattr(Shape(), part)}), scheduler) != refusal:
            raise RequestError(f"{', '.join(map(str, values))}: {refusal}")
    raise RequestError(refusal)


def _suspects(request: ResolvedRequest) -> Iterator[tuple[str, list[Sourced]]]:
    yield "extra", request.arguments.sources
    for part, keys in _KEYS_BEHIND.items():
        yield part, request.merged.among(keys)
    yield "native", [request.merged.native[name] for name in request.arguments.native if name in request.merged.native]


def _refusal(shape: Shape, scheduler: Scheduler) -> str | None:
    try:
        scheduler.submit_command(Submission("trial", shape))
    except RequestError as error:
        return str(error)
    return None
