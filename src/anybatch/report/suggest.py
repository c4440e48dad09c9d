"""Right-sized requests from what jobs used, also written as an `anybatch.yaml` with the evidence in comments."""

import glob
import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import yaml

from anybatch.model.cause import Cause
from anybatch.model.request import Request
from anybatch.model.units import MIB
from anybatch.report import words
from anybatch.report.run import Job, JobState, by_name

DEFAULT_HEADROOM = 0.25
ENOUGH_JOBS = 3
"""With fewer successes the evidence is thin, and the headroom is doubled."""
ENOUGH_SUCCESS = 0.9
"""With a smaller share of a rule's jobs seen through, nothing is lowered."""
SPARE_MEMORY = 128 * MIB
"""The runner shares the job's memory limit."""
SPARE_SECONDS = 300
"""A slow file system delays a short job as much as a long one."""


@dataclass
class Suggestion:
    """`None` leaves that request as it is. Memory is bytes per node."""

    name: str
    succeeded: int
    parallel: bool
    thin: bool
    cpus: int | None = None
    memory: int | None = None
    walltime: int | None = None
    reasons: dict[str, str] = field(default_factory=dict)
    """By suggested resource."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Limit:
    """A resource that gets a job killed when it runs out."""

    field: str
    noun: str
    cause: Cause
    spare: int
    step: int
    write: Callable[[float], str]


_MEMORY = _Limit("memory", "memory", Cause.OUT_OF_MEMORY, SPARE_MEMORY, 16 * MIB, words.size)
_TIME = _Limit("walltime", "time", Cause.TIME_LIMIT, SPARE_SECONDS, 60, words.duration)


def suggest(jobs: Iterable[Job], headroom: float = DEFAULT_HEADROOM) -> list[Suggestion]:
    return [_Rule(name, attempts, headroom).suggest() for name, attempts in by_name(jobs).items()]


class _Rule:
    def __init__(self, name: str, jobs: Sequence[Job], headroom: float) -> None:
        self.jobs = jobs
        self.successes = [job for job in jobs if job.state is JobState.DONE]
        self.finished = {job.label for job in self.successes}
        self.unfinished = [
            job for job in jobs if job.state not in (JobState.DONE, JobState.RETRIED) and job.label not in self.finished
        ]
        done = len(self.successes)
        # The hungriest jobs are the likeliest to be still running.
        self.may_lower = (
            done > 0
            and done >= ENOUGH_SUCCESS * (done + len(self.unfinished))
            and not any(job.state is JobState.RUNNING for job in self.unfinished)
        )
        self.headroom = headroom if done >= ENOUGH_JOBS else 2 * headroom
        parallel = any(job.parallel for job in jobs)
        self.result = Suggestion(name, done, parallel, thin=done < ENOUGH_JOBS or not self.may_lower)

    def suggest(self) -> Suggestion:
        result = self.result
        self._weigh_evidence()
        result.memory = self._limit(_MEMORY, lambda job: job.peak_memory, measured=not result.parallel)
        # Memory that follows the CPU count would shrink along with it.
        if not result.parallel and (result.memory or not any(job.shape.memory_is_per_cpu for job in self.jobs)):
            result.cpus = self._cpus()
        result.walltime = self._limit(_TIME, self._seconds_needed, measured=True)
        if result.walltime and result.cpus:
            result.reasons["walltime"] += ", allowing for the change in CPUs"
        return result

    def _weigh_evidence(self) -> None:
        notes, done, left = self.result.notes, len(self.successes), len(self.unfinished)
        if not self.may_lower:
            notes.append(f"Too little evidence to lower anything: {done:,} of {done + left:,} jobs have succeeded.")
        elif done < ENOUGH_JOBS:
            notes.append(f"Thin evidence: only {words.count(done, 'job')} succeeded, so the headroom is doubled.")
        elif left:
            notes.append(f"{words.count(left, 'job')} did not succeed, and may need more.")
        if self.result.parallel:
            notes.append("Ranks run outside the job's process tree, so their CPU and memory use is not known.")

    def _cpus(self) -> int | None:
        used = [job.cpus_used for job in self.jobs if job.cpus_used is not None]
        if not used or not self.may_lower or any(job.cpus_used is None for job in self.successes):
            return None
        busiest = max(used)
        cpus = 1 if busiest <= 1 else math.ceil(busiest * (1 + self.headroom))
        asked = [job.shape.cpus for job in self.jobs]
        if busiest > max(asked) * (1 + self.headroom):
            cpus = math.ceil(busiest)
        elif cpus * len(asked) >= sum(asked):
            return None
        self.result.reasons["cpus"] = f"asked {_range(asked, words.cpus)}, kept at most {words.cpus(busiest)} busy"
        return cpus

    def _seconds_needed(self, job: Job) -> float | None:
        """At worst the job did all its computing in one burst on every CPU, and fewer CPUs stretch that burst."""
        cpus = self.result.cpus
        if job.seconds is not None and cpus and cpus < job.shape.cpus:
            return job.seconds + (job.cpu_seconds or 0) * (1 / cpus - 1 / job.shape.cpus)
        return job.seconds

    def _limit(self, limit: _Limit, used: Callable[[Job], float | None], *, measured: bool) -> int | None:
        seen = max((used(job) or 0 for job in self.jobs), default=0)
        kills = [job for job in self.jobs if job.died_of(limit.cause)]
        # Under the site's default limit, what the job reached is the best guess at that limit.
        reached = [(job, max(getattr(job.granted, limit.field) or 0, used(job) or 0)) for job in kills]
        killed_at = max((amount for _, amount in reached), default=0)
        unknown = max((amount for job, amount in reached if job.label not in self.finished), default=0)
        if kills and not killed_at:
            self.result.notes.append(f"A job ran out of {limit.noun} at a limit that is not known. Ask for more.")
            return None
        least = max(seen, killed_at) * (1 + self.headroom)
        amount = _round_up(max(least + limit.spare, 2 * unknown), limit.step)

        asked: list[int] = [value for job in self.jobs if (value := getattr(job.shape, limit.field))]
        may_lower = self.may_lower and measured and all(used(job) is not None for job in self.successes)
        if not may_lower and asked and amount < max(asked):
            if not kills:
                return None
            amount = max(asked)
        elif not kills and not self._worth_changing(limit, asked, amount, least, may_lower):
            return None

        reason = f"asked {_range(asked, limit.write)}" if asked else "asked for no amount"
        if seen and measured:
            reason += f", needed {'at least' if unknown else 'at most'} {limit.write(seen)}"
        if kills:
            reason += f", {words.count(len(kills), 'job')} killed at {limit.write(killed_at)}"
        if unknown:
            self.result.thin = True
            self.result.notes.append(f"How much {limit.noun} a killed job needs is not known; its limit is doubled.")
        self.result.reasons[limit.field] = reason
        return amount

    def _worth_changing(self, limit: _Limit, asked: list[int], amount: int, least: float, may_lower: bool) -> bool:
        if not asked:
            return may_lower
        if least > max(asked) and (min(asked) == max(asked) or self.result.cpus):
            return True
        saves = amount * len(asked) < sum(asked)
        if may_lower and not saves and min(asked) != max(asked):
            # Fewer CPUs may push any one job over a time that was tailored to it.
            if limit is _TIME and self.result.cpus:
                return True
            self.result.notes.append(f"Its jobs ask for {limit.noun} one by one, and one value for all saves nothing.")
        return may_lower and saves


def _round_up(amount: float, step: int) -> int:
    """To a round number of steps, at most an eighth more where the step allows."""
    while amount > 16 * step:
        step = {60: 300, 300: 900, 900: 1800}.get(step, 2 * step)
    return math.ceil(amount / step) * step


def _range(amounts: Sequence[int], write: Callable[[float], str]) -> str:
    low, high = min(amounts), max(amounts)
    return write(low) if low == high else f"{write(low)} to {write(high)}"


WIDTH = 100
RESOURCE_OF = {"cpus": "cpus", "mem_per_node": "memory", "walltime": "walltime"}


def profile_text(suggestions: Sequence[Suggestion], headroom: float, runs: Sequence[str]) -> str:
    introduction = (
        f"Suggested from {' and '.join(runs)}. Each value is the highest use seen plus {headroom:.0%} headroom "
        f"({2 * headroom:.0%} with fewer than {ENOUGH_JOBS} successful jobs), plus "
        f"{words.size(SPARE_MEMORY)} or {words.duration(SPARE_SECONDS)}, rounded up. "
        "Larger inputs may need more."
    )
    lines = textwrap.wrap(words.printable(introduction), WIDTH, initial_indent="# ", subsequent_indent="# ")
    lines.append("# Use it with --anybatch-config FILE (Snakemake) or --anybatchConfig FILE (Toil), which takes the")
    lines.append("# place of your other profiles. To keep one, name both: anybatch.yaml:FILE.")
    lines.append("jobs:" if any(each.reasons for each in suggestions) else "jobs: {}")
    for suggestion in suggestions:
        lines.extend(_entry(suggestion))
    return "\n".join(lines) + "\n"


def _entry(suggestion: Suggestion) -> Iterator[str]:
    evidence = f"{words.count(suggestion.succeeded, 'job')} succeeded"
    if not suggestion.reasons:
        yield f"  # {words.printable(suggestion.name)}: left as it is; {evidence}"
    else:
        yield from _key(glob.escape(suggestion.name), f"  # {evidence}")
    yield from (f"    # {note}" for note in suggestion.notes)
    request = Request(cpus=suggestion.cpus, mem_per_node=suggestion.memory, walltime=suggestion.walltime)
    for key, value in request.to_dict().items():
        yield f"    {f'{key}: {value}':<22} # {suggestion.reasons[RESOURCE_OF[key]]}"


def _key(pattern: str, comment: str) -> Iterator[str]:
    # Only the library knows which names need quotes, escapes or the long form of a key.
    written = yaml.safe_dump({pattern: 0}, width=2**30, default_style=None if pattern.isprintable() else '"')
    *lines, last = written.splitlines()
    yield from (f"  {line}" for line in lines)
    yield f"  {last.rpartition(':')[0]}:{comment}"
