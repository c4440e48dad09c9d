"""What `bjobs`, `bhist` and `bacct` print about jobs: JSON, delimited fields, plain tables, and the long form."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime

from anybatch.schedulers.lsf.ids import join_id
from anybatch.schedulers.lsf.units import read_size, read_time


@dataclass(frozen=True)
class Record:
    """`None` where the command did not say. Sizes are bytes, times seconds."""

    number: str | None = None
    index: int | None = None
    name: str | None = None
    state: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    exit_reason: str | None = None
    """Such as `TERM_OWNER: job killed by owner`."""
    killed_by: str | None = None
    """Who ran bkill. Only `bhist` tells."""
    wait_reason: str | None = None
    peak_memory: int | None = None
    memory_limit: int | None = None
    time_limit: int | None = None
    run_time: int | None = None
    host: str | None = None

    @property
    def id(self) -> str:
        return join_id(self.number or "", self.index)

    @property
    def has_ended(self) -> bool:
        return self.state in ("DONE", "EXIT")

    @property
    def term(self) -> str | None:
        found = re.search(r"TERM_[A-Z_]+", self.exit_reason or "")
        return found[0] if found else None

    def is_named(self, name: str) -> bool:
        """Ids are given out again, so the name must fit too. A site's filter may have added to it."""
        return self.name is None or name in self.name

    def completed_by(self, other: "Record") -> "Record":
        missing = [field.name for field in fields(self) if getattr(self, field.name) is None]
        return replace(self, **{name: getattr(other, name) for name in missing})


def first_host(hosts: str) -> str | None:
    """From `a:a:b` or `2*a:1*b`."""
    host = hosts.partition(":")[0].rpartition("*")[2]
    return host if host.strip("-") else None


def identify(job: str, index: str = "", name: str = "") -> tuple[str | None, int | None]:
    """The number and index. An element's index can be in the id, in a field of its own, or at the end of the name."""
    found = re.fullmatch(r"([0-9]+)(?:\[([0-9]+)\])?", job)
    in_name = re.search(r"\[([0-9]+)\]$", name)
    position = (found and found[2]) or (index if index.isdecimal() else in_name and in_name[1])
    return found[1] if found else None, int(position or 0) or None


_NAMES_OVER_VALUES = re.compile(r"^[ \t]*((?:[A-Z]+LIMIT[ \t]*)+)\n(.*)", re.M)
# Columns are not aligned, so values are told apart by their form: a time, a size, or up to three counts.
_VALUE = re.compile(r"(?:[\d.]+ min|\d+:\d\d:\d\d)(?: of \S+)?|[\d.]+ ?[KMGTPE]\b|\d+(?: \d+(?![\d.]| ?[A-Za-z])){0,2}")


def read_limits(text: str) -> dict[str, str]:
    """Each limit's value as it was printed, such as `{"RUNLIMIT": "10.0 min", "TASKLIMIT": "1 2 4"}`."""
    limits: dict[str, str] = {}
    for name_line, value_line in _NAMES_OVER_VALUES.findall(text):
        names, values = name_line.split(), _VALUE.findall(value_line)
        if len(names) == len(values):
            limits.update(zip(names, values, strict=True))
    return limits


_ROW = re.compile(r"^(\d+(?:\[\d+\])?)[ \t]+\S+[ \t]+([A-Z_]{3,})[ \t]+(.*)", re.M)
_SUBMIT_TIME = re.compile(r"\s+[^\W\d]{3} +\d+ \d\d:\d\d(?::\d\d)?(?: \d{4})?\s*$")


def read_json(text: str) -> list[Record]:
    """Raises `ValueError` if there is no valid answer in the text."""
    start = re.search(r'\{\s*"COMMAND"', text)
    if not start:
        raise ValueError("no JSON")
    entries = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0].get("RECORDS") or []
    return [_record(entry) for entry in entries if "STAT" in entry]


def read_delimited(text: str, fields: Sequence[str], delimiter: str = "|") -> list[Record]:
    """LSF does not escape the delimiter, so only the last field may hold one."""
    records = []
    for line in text.splitlines():
        values = line.split(delimiter, len(fields) - 1)
        if len(values) == len(fields):
            record = _record({field.upper(): value for field, value in zip(fields, values, strict=True)})
            if record.number and record.state:
                records.append(record)
    return records


def read_table(text: str) -> list[Record]:
    """Columns drift and can be blank, so a row is read from both ends. The name is its last word before the time."""
    records = []
    for job, state, rest in _ROW.findall(text):
        before_time, times = _SUBMIT_TIME.subn("", rest)
        words = before_time.split() if times else []  # The queue, the two hosts, and the name.
        name = words[-1] if words else ""
        number, index = identify(job, name=name)
        host = first_host(words[2]) if len(words) > 3 else None
        records.append(Record(number, index, name if name and not name.startswith("*") else None, state, host=host))
    return records


def read_not_found(text: str) -> list[str]:
    """The ids or names that LSF says it does not know, in any of the forms."""
    return list(dict.fromkeys(re.findall(r"Job <([^<>]+)> is not found", text)))


def _record(entry: Mapping[str, object]) -> Record:
    given = {key: text for key, value in entry.items() if (text := str(value).strip()) not in ("", "-")}
    number, index = identify(given.get("JOBID", ""), given.get("JOBINDEX", ""), given.get("JOB_NAME", ""))
    exit_code = given.get("EXIT_CODE", "")
    return Record(
        number,
        index,
        name=given.get("JOB_NAME"),
        state=given.get("STAT"),
        exit_code=int(exit_code) if exit_code.isdecimal() else None,
        exit_reason=given.get("EXIT_REASON"),
        wait_reason=given.get("PEND_REASON"),
        peak_memory=read_size(given.get("MAX_MEM", "")),
        time_limit=read_time(given.get("RUNTIMELIMIT", "")),
        run_time=read_time(given.get("RUN_TIME", ""), bare_unit=1),
        host=first_host(given.get("EXEC_HOST", "")),
    )


# Lines are cut mid-word. The rest is indented by 21 spaces, or 26 where dates show the year.
_BREAK = re.compile(r"\n(?: {26}| {21})")
_START = re.compile(r"^(?=Job <[\d\[\]]+>,)", re.M)
_EVENT = re.compile(r"^\w{3} (\w{3} +\d+ [\d:]{5,8})(?: \d{4})?: (?:\[\d+\] )?(.*)", re.M)
_WAIT_REASONS = re.compile(r"^ *(?:PENDING|SUSPENDING) REASONS: *\n((?: *\S.*\n?)+)", re.M)
_ACCOUNTED_MEMORY = re.compile(r"HOG_FACTOR +MEM\b.*\n *(?:\S+ +){5}(\S+)")

# Events are matched with their spaces taken out, since one can be lost at a break.
_ENDINGS = (("Donesuccessfully", "DONE"), ("Completed<done>", "DONE"), ("Exited", "EXIT"), ("Completed<exit>", "EXIT"))
_STARTS = ("Started", "started", "Dispatched", "dispatched")


def read_reports(text: str) -> list[Record]:
    """One record per job, in the order printed."""
    return [record for report in _START.split(_BREAK.sub("", text)) if (record := _read_report(report)) != Record()]


def _read_report(report: str) -> Record:
    # The job's own command follows these fields, and can hold any text.
    heading = re.sub(r"\s", "", report.partition("\n")[0]).partition("Command<")[0] if _START.match(report) else ""
    name = _first(r"JobName<(.*?)>,User<", heading)
    number, index = identify(_first(r"^Job<(.*?)>", heading) or "")
    body = report.partition("\n")[2] if heading else report
    limits = read_limits(body)
    reasons = _first(_WAIT_REASONS, body)
    peak = _first(r"MAXMEM:([^;\n]*)", body.replace(" ", "")) or _first(_ACCOUNTED_MEMORY, body)
    return Record(
        number,
        index,
        name,
        state=_first(r"Status<(\w+)>", heading),
        wait_reason=" ".join(reasons.split()) if reasons else None,
        peak_memory=read_size(peak or ""),
        memory_limit=read_size(limits.get("MEMLIMIT", "")),
        time_limit=read_time(limits.get("RUNLIMIT", "")),
    ).completed_by(_read_last_run(_EVENT.findall(body)))


def _read_last_run(events: list[tuple[str, str]]) -> Record:
    """Where the job last ran, and how that ended if it has. A requeued job has several runs."""
    run, start = Record(), None
    for moment, event in events:
        packed = event.replace(" ", "")
        if packed.startswith("Pending:"):
            run, start = Record(), None
        elif packed.startswith(_STARTS):
            run, start = Record(host=first_host(_first("<(.*?)>", packed) or "")), moment
        elif killer := _first(r"^Signal<KILL>requestedbyuseroradministrator<(.*?)>", packed):
            run = Record(killed_by=killer).completed_by(run)
        elif state := next((state for words, state in _ENDINGS if packed.startswith(words)), None):
            code, signal = _first(r"exitcode(\d+)", packed), _first(r"^Exitedby(?:LSF)?signal(\d+)", packed)
            run = Record(
                state=state,
                exit_code=int(code) if code else None,
                signal=int(signal) if signal else None,
                exit_reason=_first(r"(TERM_[A-Z_]+.*?)[.;]?\s*$", event),
                run_time=_seconds_between(start, moment) if start else None,
            ).completed_by(run)
    return run


def _seconds_between(start: str, end: str) -> int | None:
    """The dates have no year. None if that, or their language, leaves the answer open."""
    with suppress(ValueError):
        first, last = (datetime.strptime(f"{datetime.now().year} {text}", "%Y %b %d %H:%M:%S") for text in (start, end))
        if last >= first:
            return int((last - first).total_seconds())
    return None


def _first(pattern: str | re.Pattern[str], text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None
