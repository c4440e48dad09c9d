"""Asking about jobs, with one `bjobs` call where that is enough, and what the answers mean."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from anybatch.model.cause import Cause
from anybatch.schedulers.base import State, Status, Unavailable
from anybatch.schedulers.commands import Commands, Reply, in_batches
from anybatch.schedulers.lsf.discovery import Conventions
from anybatch.schedulers.lsf.ids import ID, compress, covers, number_of
from anybatch.schedulers.lsf.listings import Record, read_delimited, read_json, read_not_found, read_reports, read_table

_LIVE_STATES = {
    "PEND": (State.PENDING, ""),
    "PROV": (State.PENDING, "its host is being woken"),
    "WAIT": (State.PENDING, "it waits for its turn in a chunk job"),
    "PSUSP": (State.HELD, "PSUSP: held until someone runs bresume"),
    "RUN": (State.RUNNING, ""),
    "USUSP": (State.SUSPENDED, "USUSP: stopped until someone runs bresume"),
    "SSUSP": (State.SUSPENDED, "SSUSP: stopped by LSF, which will resume it"),
    "UNKWN": (State.UNREACHABLE, "UNKWN: LSF has lost touch with the host"),
}

_TERMS = {
    Cause.OUT_OF_MEMORY: "MEMLIMIT SWAP",
    Cause.TIME_LIMIT: "RUNLIMIT CPULIMIT DEADLINE",
    Cause.CANCELLED: "OWNER FORCE_OWNER ADMIN FORCE_ADMIN BUCKET_KILL ORPHAN_SYSTEM",
    Cause.PREEMPTED: "PREEMPT WINDOW LOAD CHKPNT REQUEUE_OWNER REQUEUE_ADMIN REQUEUE_RC RC_RECLAIM",
    Cause.NODE_LOST: "ZOMBIE REMOVE_HUNG_JOB RC",
    Cause.NEVER_STARTED: "CWD_NOTEXIST PRE_EXEC_FAIL DATA",
    Cause.SIGNAL: "EXTERNAL_SIGNAL PROCESSLIMIT THREADLIMIT",
}
_CAUSES = {f"TERM_{term}": cause for cause, terms in _TERMS.items() for term in terms.split()}

_KILLED_BY_SIGUSR2 = 140
_OVERRAN = (Cause.TIME_LIMIT, "ran until its run limit")


def status_of(record: Record, names_reasons: bool = True) -> Status:
    """`names_reasons` is false for the forks, which print no `TERM_*` reason."""
    if record.state == "ZOMBI":
        # It may still be running. The dispatcher waits for its runner to fall silent before it tries the job again.
        return Status(State.ENDED, Cause.NODE_LOST, "ZOMBI: killed while its host was out of reach", host=record.host)
    if not record.has_ended:
        # A state that is new to us is taken for alive: waiting is safe, and a second copy is not.
        state, meaning = _LIVE_STATES.get(record.state or "", (State.RUNNING, f"LSF reports the state {record.state}"))
        reason = record.wait_reason if state in (State.PENDING, State.HELD, State.SUSPENDED) else None
        detail = (reason or meaning).rstrip("; ")
        hopeless = "never satisfied" in detail
        return Status(state, detail=detail, hopeless=hopeless, time_limit=record.time_limit, host=record.host)
    cause, detail = (None if names_reasons else _deduced_ending(record)) or _stated_ending(record)
    exit_code = 0 if record.state == "DONE" else record.exit_code
    return Status(
        State.ENDED,
        cause,
        detail,
        exit_code=exit_code,
        time_limit=record.time_limit,
        host=record.host,
    )


def _stated_ending(record: Record) -> tuple[Cause, str]:
    """The reason decides. The exit code does not: a memory kill has shown as 1, 130, 137 and 143."""
    reason = record.exit_reason or ""
    if record.term in _CAUSES:
        return _CAUSES[record.term], reason
    if record.killed_by:
        return Cause.CANCELLED, f"killed by {record.killed_by}"
    if record.state == "DONE" and not record.term:
        # A script that catches the run limit's signal and exits 0 is DONE like any other.
        return _OVERRAN if _overran(record) else (Cause.SUCCESS, "")
    if record.signal:
        return Cause.SIGNAL, reason or f"ended by signal {record.signal}"
    if record.exit_code:
        return Cause.EXIT_CODE, reason or f"exited with code {record.exit_code}"
    return Cause.UNKNOWN, reason or "EXIT, with neither an exit code nor a reason"


def _deduced_ending(record: Record) -> tuple[Cause, str] | None:
    if record.state != "EXIT" or record.killed_by:
        return None
    if record.memory_limit and record.peak_memory and record.peak_memory >= record.memory_limit:
        return Cause.OUT_OF_MEMORY, "ended with its memory at the limit"
    if _overran(record) or (record.time_limit and record.exit_code == _KILLED_BY_SIGUSR2):
        return _OVERRAN
    return None


def _overran(record: Record) -> bool:
    return bool(record.time_limit and record.run_time and record.run_time >= record.time_limit)


logger = logging.getLogger(__name__)

# Left alone, LSF's commands try for ever while the master is down or the pending limit is reached.
ONE_TRY = {"LSB_NTRIES": "1"}
# Where a pending reason costs a call of its own, it is kept for this many seconds.
REASON_LIFETIME = 100

# LSF 9.1 has these fields. An element's index is at the end of its name.
_FIELDS = ("jobid", "stat", "exit_code", "max_mem", "run_time", "exec_host", "exit_reason", "job_name")
_FORMATS: dict[str, tuple[list[str], Callable[[str], list[Record]]]] = {
    "json": (["-json", "-o", " ".join((*_FIELDS, "jobindex", "runtimelimit", "pend_reason"))], read_json),
    "delimited": (["-noheader", "-o", f"{' '.join(_FIELDS)} delimiter='|'"], partial(read_delimited, fields=_FIELDS)),
    "table": (["-w"], read_table),
}
_UNSUPPORTED = re.compile(r"^Usage:|illegal option|invalid option|not a valid field|cannot use the -", re.I | re.M)
_NO_JOBS = re.compile(r"^No (unfinished |matching )?job found", re.M)
_HISTORY = (["bhist", "-l", "-n", "2"], ["bacct", "-l"])


@dataclass
class Listing:
    records: list[Record] = field(default_factory=list)
    not_found: list[str] = field(default_factory=list)


class _Reason(NamedTuple):
    text: str | None
    expiry: float


class Queries:
    def __init__(self, commands: Commands, site: Conventions) -> None:
        self._commands = commands
        self._names_reasons = not site.product.is_fork
        self._formats = list(_FORMATS)[list(_FORMATS).index(site.status_format) :]
        self._reasons: dict[str, _Reason] = {}

    def numbers_named(self, name: str) -> list[str]:
        """The jobs of that name, oldest first."""
        records = self._list(["-J", name]).records
        return sorted({record.number for record in records if record.number and record.is_named(name)}, key=int)

    def status(self, names: Mapping[str, str]) -> dict[str, Status]:
        listings = [self._list(batch) for batch in in_batches(compress(names))]
        listed = [record for listing in listings for record in listing.records]
        records = _ours(listed, names)
        self._add_details(records, names)

        missing = [id for id in names if id not in records]
        for command in _HISTORY:
            past = self._reports(command, (id for id in missing if id not in records), names)
            records |= {id: record for id, record in past.items() if record.has_ended}

        statuses = {id: status_of(record, self._names_reasons) for id, record in records.items()}
        taken = {record.id for record in listed}
        denials: dict[str, list[str]] = {}
        for word in (word for listing in listings for word in listing.not_found):
            denials.setdefault(number_of(word), []).append(word)
        for id in missing:
            denied = any(covers(word, id) for word in denials.get(number_of(id), ()))
            if id not in statuses and (denied or id in taken or not ID.fullmatch(id)):
                statuses[id] = Status(State.GONE, detail="neither bjobs nor LSF's history knows how it ended")
        return statuses

    def _list(self, selection: Sequence[str]) -> Listing:
        """Use the best format that works. The exit status is ignored: it is 255 if just one id is unknown."""
        for name in list(self._formats):
            options, read = _FORMATS[name]
            reply = self._run(["bjobs", "-a", *options, *selection])
            if reply.code is None or reply.code < 0:
                break
            try:
                listing = Listing(read(reply.stdout), read_not_found(reply.text))
            except ValueError:
                if "RECORDS" in reply.stdout:
                    continue  # Broken by some job's text, so perhaps only this once.
                listing = Listing(not_found=read_not_found(reply.text))
            none_listed = reply.code == 0 and re.search(r'"JOBS":\s*0\b', reply.stdout)
            if listing.records or listing.not_found or none_listed or _NO_JOBS.search(reply.text):
                return listing
            if len(self._formats) == 1 or not _UNSUPPORTED.search(reply.text):
                break
            logger.info("This bjobs cannot answer in the %s format, so a simpler one is used.", name)
            self._formats.remove(name)
        raise Unavailable(reply.stderr.strip() or reply.stdout.strip() or "bjobs printed nothing")

    def _add_details(self, records: dict[str, Record], names: Mapping[str, str]) -> None:
        """Fill in why jobs ended or wait, where the listing does not say."""
        brief = self._formats[0] != "json"
        ended = [id for id, record in records.items() if record.has_ended and (brief or _is_unexplained(record))]
        waiting = [id for id, record in records.items() if brief and record.state == "PEND"]
        now = time.monotonic()
        self._reasons = {number: known for number, known in self._reasons.items() if now < known.expiry}
        # An array's elements wait for the same reason, so one speaks for all.
        speakers = {number_of(id): id for id in waiting if number_of(id) not in self._reasons}
        reports = self._reports(["bjobs", "-l"], [*ended, *speakers.values()], names)
        for number, id in speakers.items():
            self._reasons[number] = _Reason(reports.get(id, Record()).wait_reason, now + REASON_LIFETIME)
        for id in waiting:
            records[id] = replace(records[id], wait_reason=self._reasons[number_of(id)].text)
        for id in ended:
            records[id] = records[id].completed_by(reports.get(id, Record()))

        if not self._names_reasons:
            # Only the history tells a bkill from a limit or a crash.
            failed = (id for id in ended if records[id].state == "EXIT")
            for id, past in self._reports(_HISTORY[0], failed, names).items():
                records[id] = records[id].completed_by(past)

    def _reports(self, command: list[str], ids: Iterable[str], names: Mapping[str, str]) -> dict[str, Record]:
        """Whatever the command can tell. It may be missing, forbidden or slow."""
        replies = [self._run([*command, *batch]) for batch in in_batches(compress(ids))]
        return _ours(
            (record for reply in replies if reply.code is not None for record in read_reports(reply.stdout)), names
        )

    def _run(self, argv: list[str]) -> Reply:
        return self._commands.run(argv, env=ONE_TRY)


def _ours(records: Iterable[Record], names: Mapping[str, str]) -> dict[str, Record]:
    return {record.id: record for record in records if record.id in names and record.is_named(names[record.id])}


def _is_unexplained(record: Record) -> bool:
    return record.state == "EXIT" and not record.exit_code and not record.term
