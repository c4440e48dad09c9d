"""What qstat's long listing, and the file that a job leaves, say about it.

Every version prints that listing alike. Released versions print invalid JSON:
https://github.com/openpbs/openpbs/issues/2541
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from signal import SIGXCPU

from anybatch.model.cause import Cause
from anybatch.rundir.lines import tail
from anybatch.schedulers.base import State, Status, Submission
from anybatch.schedulers.pbs.units import read_count, read_time

Record = Mapping[str, str]

ATTRIBUTE = re.compile(r" +([\w.-]+) = ?(.*)")


def read_records(text: str, heading: str) -> dict[str, Record]:
    """Each record's attributes, by the name that follows `heading` on its first line."""
    records: dict[str, dict[str, str]] = {}
    record: dict[str, str] = {}
    start = re.compile(rf"{re.escape(heading)}(\S+)\s*")
    # Long values are folded, even in mid-word, onto lines that start with a tab.
    for line in text.replace("\n\t", "").split("\n"):
        if first := start.fullmatch(line):
            record = records.setdefault(first[1], {})
        elif attribute := ATTRIBUTE.fullmatch(line):
            # The first wins: the state precedes any value in which a user could put a line break.
            record.setdefault(attribute[1], attribute[2].strip())
    return {name: record for name, record in records.items() if record}


def is_true(record: Record, key: str, default: bool = False) -> bool:
    return record[key].lower() == "true" if key in record else default


ExitCodes = Mapping[int, tuple[Cause, str]]

LIVE = {
    **dict.fromkeys("QWTM", State.PENDING),
    "H": State.HELD,
    **dict.fromkeys("RBE", State.RUNNING),
    **dict.fromkeys("SU", State.SUSPENDED),
}
HOPELESS = re.compile(r"can never run|too many failed attempts", re.IGNORECASE)
LIMITS = (Cause.TIME_LIMIT, Cause.OUT_OF_MEMORY)
SUBSTATE_DELETED = "91"
SUBSTATE_FINISHED = "92"
# Above this, an exit status is a signal that the scheduler saw the script die of.
SIGNALLED = 256

SHARED_EXIT_CODES: ExitCodes = {
    **dict.fromkeys((-1, -2, -3), (Cause.NEVER_STARTED, "the node could not start the job")),
    **dict.fromkeys((-4, -5, -6), (Cause.NODE_LOST, "the node was restarted")),
    SIGNALLED + SIGXCPU: (Cause.TIME_LIMIT, "over the CPU time limit"),
}
PBS_EXIT_CODES: ExitCodes = {
    **SHARED_EXIT_CODES,
    **dict.fromkeys((-10, -13, -23), (Cause.NEVER_STARTED, "the node did not accept the user or their credentials")),
    **dict.fromkeys((-11, -12), (Cause.PREEMPTED, "stopped in order to be run again")),
    **dict.fromkeys((-14, -20), (Cause.NODE_LOST, "the server lost touch with a node")),
    **dict.fromkeys((-16, -17, -22), (Cause.NEVER_STARTED, "one of the site's hooks refused the job")),
    **dict.fromkeys((-18, -19), (Cause.CANCELLED, "one of the site's hooks ended the job")),
    **dict.fromkeys((-24, -25), (Cause.SIGNAL, "killed for using more CPUs than it asked for")),
    -26: (Cause.OUT_OF_MEMORY, "over the virtual memory limit"),
    -27: (Cause.OUT_OF_MEMORY, "over the memory limit"),
    -28: (Cause.TIME_LIMIT, "over the CPU time limit"),
    -29: (Cause.TIME_LIMIT, "over the walltime limit"),
    -30: (Cause.NEVER_STARTED, "a node failed to join the job"),
}
TORQUE_EXIT_CODES: ExitCodes = {
    **SHARED_EXIT_CODES,
    **dict.fromkeys((-8, -9, -13), (Cause.NEVER_STARTED, "the node could not set up the script, output or cgroups")),
    -10: (Cause.OUT_OF_MEMORY, "over the memory limit"),
    -11: (Cause.TIME_LIMIT, "over the walltime limit"),
    -12: (Cause.TIME_LIMIT, "over the CPU time limit"),
}


def pbs_status(id: str, record: Record) -> Status | None:
    state = record.get("job_state")
    if state == "M" and record.get("substate") == SUBSTATE_FINISHED:
        return Status(State.ENDED, Cause.UNKNOWN, f"finished after a move to {record.get('queue')}")
    if state not in ("F", "X"):
        return _alive(record)
    if "[" in id and "run_count" not in record:
        # An element with no record of its own shows its array's Exit_status. It may have run, or not.
        if record.get("substate") == SUBSTATE_DELETED:
            return Status(State.ENDED, Cause.CANCELLED, "its array was deleted")
        return Status(State.GONE, detail="PBS kept no record of how this array element ended")
    status = _ended(record, read_count(record.get("Exit_status")), PBS_EXIT_CODES)
    if record.get("substate") == SUBSTATE_DELETED and status.cause not in LIMITS:
        return replace(status, cause=Cause.CANCELLED, detail=status.detail or "deleted")
    return status


def torque_status(id: str, record: Record) -> Status | None:
    if record.get("job_state") == "H" and record.get("Hold_Types") == "a":
        return Status(State.PENDING, detail="waiting for the rest of its array")
    if record.get("job_state") != "C":
        return _alive(record)
    status = _ended(record, read_count(record.get("exit_status")), TORQUE_EXIT_CODES)
    if status.cause is Cause.SIGNAL:
        # Moab and Maui enforce the walltime by deleting the job, which Torque records like any other qdel.
        used = read_time(record.get("resources_used.walltime")) or 0
        if status.time_limit and used >= status.time_limit:
            return replace(status, cause=Cause.TIME_LIMIT)
    return status


def _alive(record: Record) -> Status | None:
    """A job that was put back in its queue keeps the exit status of its last attempt, so that is not read here."""
    letter = record.get("job_state", "")
    if letter not in LIVE:
        return None
    state, comment = LIVE[letter], record.get("comment", "")
    holds = record.get("Hold_Types", "n")
    # The elements of a held array show as queued.
    if letter == "Q" and holds != "n":
        state = State.HELD
    if letter == "M":
        comment = f"moved to {record.get('queue')}"
    elif state is State.HELD:
        comment = comment or f"held (Hold_Types = {holds})"
    elif letter == "W":
        comment = comment or f"waiting until {record.get('Execution_Time', 'its start time')}"
    return Status(
        state,
        detail=comment,
        hopeless=state in (State.PENDING, State.HELD) and bool(HOPELESS.search(comment)),
        time_limit=read_time(record.get("Resource_List.walltime")),
        host=_first_host(record) if state in (State.RUNNING, State.SUSPENDED) else None,
    )


def _first_host(record: Record) -> str | None:
    return record.get("exec_host", "").partition("/")[0] or None


def _ended(record: Record, code: int | None, special: ExitCodes) -> Status:
    if code is None:
        cause, reason = Cause.NEVER_STARTED, "removed before it ran"
    elif code in special:
        cause, reason = special[code]
    elif code < 0:
        cause, reason = Cause.UNKNOWN, f"exit status {code}"
    elif code > SIGNALLED:
        cause, reason = Cause.SIGNAL, f"killed by signal {code - SIGNALLED}"
    else:
        cause, reason = Cause.EXIT_CODE if code else Cause.SUCCESS, ""
    return Status(
        State.ENDED,
        cause,
        "; ".join(filter(None, (reason, record.get("comment")))),
        exit_code=code if code is not None and 0 <= code < SIGNALLED else None,
        time_limit=read_time(record.get("Resource_List.walltime")),
        host=_first_host(record),
    )


DISCARDED = "/dev/null"
KILLED = re.compile(r"^=>> PBS: (job killed: (?:(p?v?mem)|walltime|p?cput) .*)", re.MULTILINE)


def output_path(submission: Submission, index: object = None) -> str:
    """Each delivery replaces the file, so an array's elements get one each, named as Torque names them."""
    path = submission.output
    # qsub refuses other paths. The script has its own log, so little is lost.
    if path == DISCARDED or not (path.isascii() and path.isprintable()):
        return DISCARDED
    return path if index is None or submission.count == 1 else f"{path}-{index}"


def read_ending(path: str) -> Status | None:
    killed = KILLED.search(tail(path))
    return killed and Status(State.ENDED, Cause.OUT_OF_MEMORY if killed[2] else Cause.TIME_LIMIT, killed[1])
