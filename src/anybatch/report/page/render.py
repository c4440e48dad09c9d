"""Filling the page's template. The script draws from compact columns, so that 100,000 jobs stay quick."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import datetime
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from anybatch.report import words
from anybatch.report.figures import Figures, RuleFigures
from anybatch.report.run import Job, Run
from anybatch.report.suggest import profile_text, suggest
from anybatch.report.summary import warnings_about, worst_over_request

PACKAGE = "anybatch.report.page"
SCRIPTS = "common.js", "rules.js", "timeline.js", "plots.js", "jobs.js"


def render_page(run: Run, figures: Figures, headroom: float) -> str:
    environment = Environment(
        loader=PackageLoader(PACKAGE, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    script = "\n".join(files(PACKAGE).joinpath(name).read_text("utf-8") for name in SCRIPTS)
    return environment.get_template("page.html").render(
        run=run,
        started=datetime.fromtimestamp(run.started).astimezone().strftime("%Y-%m-%d %H:%M %Z"),
        figures=figures,
        worst=worst_over_request(figures),
        warnings=warnings_about(run),
        profile=profile_text(suggest(run.jobs, headroom), headroom, [run.name]),
        words=words,
        data=_data(run, figures),
        style=files(PACKAGE).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _data(run: Run, figures: Figures) -> dict[str, Any]:
    def offset(time: float | None) -> float | None:
        return None if time is None else _rounded(max(time - run.started, 0))

    jobs = run.jobs
    allocations = [each for each in run.allocations.values() if each.started is not None]
    allocation_index = {each.number: index for index, each in enumerate(allocations)}
    rule_index = {rule.name: index for index, rule in enumerate(figures.rules)}
    return {
        "seconds": run.seconds,
        "rules": [_rule(rule) for rule in figures.rules],
        "allocations": {
            "id": [words.printable(each.id or "") for each in allocations],
            "host": [words.printable(each.host or "") for each in allocations],
            "submitted": [offset(each.submitted) for each in allocations],
            "started": [offset(each.started) for each in allocations],
            "ended": [offset(each.ended) for each in allocations],
        },
        "jobs": {
            "rule": [rule_index[job.name] for job in jobs],
            "label": [words.printable(job.label) for job in jobs],
            "outcome": _shared([_outcome(job) for job in jobs]),
            "failed": [int(job.failed) for job in jobs],
            "log": [words.printable(job.log or "") for job in jobs],
            "allocation": [job.allocation and allocation_index.get(job.allocation.number) for job in jobs],
            "queued": [offset(job.queued) for job in jobs],
            "started": [offset(job.started) for job in jobs],
            "ended": [offset(job.ended) for job in jobs],
            "cpusAsked": [job.shape.cpus for job in jobs],
            "cpusUsed": [_rounded(job.cpus_used) for job in jobs],
            "memoryAsked": _shared([job.shape.memory for job in jobs]),
            "memoryUsed": [job.memory_used for job in jobs],
            "timeAsked": [job.shape.walltime for job in jobs],
            "timeUsed": [_rounded(job.seconds) for job in jobs],
        },
    }


def _rule(rule: RuleFigures) -> dict[str, Any]:
    return {
        "name": words.printable(rule.name),
        "jobs": sum(rule.jobs.values()),
        "failures": words.causes(rule.failures),
        "cpus": [rule.cpus_asked.max, rule.cpus_used.median, rule.cpus_used.max],
        "memory": [rule.memory_asked.max, rule.memory_used.median, rule.memory_used.max],
        "time": [rule.seconds_asked.max, rule.seconds_used.median, rule.seconds_used.max],
        "wait": rule.queue_wait.median,
        "coreHours": rule.core_hours.reserved,
        "coreHoursText": words.number(rule.core_hours.reserved),
        "wasted": rule.core_hours.wasted_share,
    }


def _outcome(job: Job) -> str:
    return words.printable(f"{job.state}: {job.why}" if job.failed else job.state)


def _shared(values: Sequence[Any]) -> dict[str, list[Any]]:
    """A column with few distinct values, each written once."""
    positions: dict[Any, int] = {}
    index = [positions.setdefault(value, len(positions)) for value in values]
    return {"values": list(positions), "index": index}


def _rounded(amount: float | None) -> float | None:
    return None if amount is None else round(amount, 3)
