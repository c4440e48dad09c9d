"""What squeue and sacct say about jobs."""

import os
import pwd
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from anybatch.model.cause import Cause
from anybatch.rundir.lines import tail
from anybatch.schedulers.base import State, Status
from anybatch.schedulers.slurm import ids
from anybatch.schedulers.slurm.units import read_time

# The name is the only free text that another job of the user's can hold, so it comes last.
SQUEUE_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "exit_code", "TimeLimit", "Requeue"),
    *("Partition", "Cluster", "NodeList", "Reason", "Name"),
)
SACCT_FIELDS = ("JobID", "State", "ExitCode", "JobIDRaw", "Timelimit", "NodeList", "JobName")

# https://slurm.schedmd.com/job_state_codes.html
CAUSES = {
    "COMPLETED": Cause.SUCCESS,
    "FAILED": Cause.EXIT_CODE,
    "CANCELLED": Cause.CANCELLED,
    "TIMEOUT": Cause.TIME_LIMIT,
    "DEADLINE": Cause.TIME_LIMIT,
    "OUT_OF_MEMORY": Cause.OUT_OF_MEMORY,
    "PREEMPTED": Cause.PREEMPTED,
    "NODE_FAIL": Cause.NODE_LOST,
    "BOOT_FAIL": Cause.NEVER_STARTED,
    "LAUNCH_FAILED": Cause.NEVER_STARTED,
    "RECONFIG_FAIL": Cause.NODE_LOST,
}
# When a node cannot start the script, Slurm puts its own error number where the signal goes.
LAST_USUAL_SIGNAL = 31
WAITING = {"PENDING", "REQUEUED", "REQUEUE_FED", "EXPEDITING"}
HELD_FOR_GOOD = {"REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"}
OUTPUT_TAIL = 1 << 20
SUSPENDED = {"SUSPENDED", "STOPPED"}
HELD_AFTER_FAULT = re.compile(r"JobHoldMaxRequeue|ReservationDeleted|.*requeued[ _](in[ _])?held.*")
# Limits on all of a user's jobs together are left out: they pass when other jobs end.
BEYOND_A_LIMIT = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|MaxMemPerLimit|(Account|QOS)NotAllowed|InvalidQOS"
    r"|(QOS|Assoc)Max\w*Per(Job|Node)(Limit)?|QOSMin\w+"
    r"|Job.s.(QOS|account).not.permitted.to.use.this.partition.*"
)


@dataclass(frozen=True)
class Record:
    """One job, or the elements of an array that share a state."""

    ids: str
    name: str
    state: str
    """Slurm's word, which sacct may follow with `by UID`."""
    exit_code: int = 0
    signal: int = 0
    time_limit: int | None = None
    nodes: str = ""
    reason: str = ""
    may_requeue: bool = False
    partitions: str = ""
    cluster: str = ""
    serial: str = ""
    """The plain number that even an array element has, and that the nodes use in their messages."""

    @property
    def was_refused(self) -> bool:
        """Slurm keeps a record of some submissions that it turned down."""
        return self.state == "FAILED" and not self.nodes

    @property
    def status(self) -> Status:
        # The first node of a list such as n[07-09],gpu3
        host = re.sub(r"\[(\d+)[^]]*\]", r"\1", self.nodes).partition(",")[0]
        return replace(self._progress(), time_limit=self.time_limit, host=host or None)

    def _progress(self) -> Status:
        word = self.state.partition(" ")[0]
        if word in CAUSES:
            return self._ending(CAUSES[word])
        if word in HELD_FOR_GOOD or (word in WAITING and HELD_AFTER_FAULT.fullmatch(self.reason)):
            return Status(State.HELD, detail=self.reason or word, hopeless=True)
        if word in WAITING:
            state = State.HELD if self.reason.startswith("JobHeld") else State.PENDING
            return Status(state, detail=self.reason, hopeless=self._is_hopeless())
        # A state that a later Slurm adds counts as alive: waiting is safe, and a second copy is not.
        state = State.SUSPENDED if word in SUSPENDED else State.RUNNING
        return Status(state, detail="" if word == "RUNNING" else word)

    def _is_hopeless(self) -> bool:
        # With several partitions, the reason speaks of just one of them.
        beyond_a_limit = "," not in self.partitions and BEYOND_A_LIMIT.fullmatch(self.reason)
        return bool(beyond_a_limit) or self.reason == "DependencyNeverSatisfied"

    def _ending(self, cause: Cause) -> Status:
        words = [re.sub(r"(?<= by )\d+$", _user_name, self.state)]
        if cause in (Cause.EXIT_CODE, Cause.TIME_LIMIT) and (not self.nodes or self.signal > LAST_USUAL_SIGNAL):
            cause = Cause.NEVER_STARTED
        if cause is Cause.EXIT_CODE and self.signal:
            cause = Cause.SIGNAL
            words.append(f"by signal {self.signal}")
        elif self.reason and cause in (Cause.NEVER_STARTED, Cause.NODE_LOST):
            words.append(f"({self.reason})")
        if self.nodes:
            words.append(f"on {self.nodes}")
        exit_code = self.exit_code if cause in (Cause.SUCCESS, Cause.EXIT_CODE) else None
        return Status(State.ENDED, cause, " ".join(words), exit_code=exit_code)


def read_squeue(text: str) -> list[Record]:
    """Lines that are not rows, such as a site's notices, are passed over."""
    records = []
    for line in text.split("\n"):
        fields = line.split("|", len(SQUEUE_FIELDS) - 1)
        if len(fields) < len(SQUEUE_FIELDS):
            continue
        serial, number, indices, state, ending, limit, requeue, partitions, cluster, nodes, reason, name = (
            field.strip() for field in fields
        )
        if not serial.isdecimal():
            continue
        exit_code, signal = _read_ending(ending)
        records.append(
            Record(
                f"{number}_[{indices}]" if indices[:1].isdecimal() else serial,
                name.removesuffix("|"),
                state,
                exit_code=exit_code,
                signal=signal,
                time_limit=read_time(limit),
                nodes=_unless_none(nodes),
                reason=_unless_none(reason),
                may_requeue=requeue != "0",
                partitions=partitions,
                cluster=cluster,
                serial=serial,
            )
        )
    return records


def read_sacct(text: str) -> list[Record]:
    """One record for each job, with its steps' out-of-memory kills folded in."""
    records: list[Record] = []
    for line in text.split("\n"):
        fields = line.split("|", len(SACCT_FIELDS) - 1)
        if len(fields) < len(SACCT_FIELDS) or not fields[0][:1].isdecimal():
            continue
        id, state, ending, serial, limit, nodes, name = fields
        job, _, step = id.partition(".")
        if not step:
            code, killer = _read_ending(ending)
            records.append(Record(job, name, state, code, killer, read_time(limit), _unless_none(nodes), serial=serial))
        elif records and records[-1].ids == job and records[-1].state in ("COMPLETED", "FAILED"):
            records[-1] = replace(records[-1], state=state) if state == "OUT_OF_MEMORY" else records[-1]
    return records


def killed_for_memory(record: Record, output: str) -> bool:
    """Where limits are enforced by polling, the state shows only a SIGKILL. The node says why in the job's output."""
    if not (record.state.startswith("CANCELLED") or (record.state == "FAILED" and record.signal)):
        return False
    said = rf"error: (StepId=|Step |Job ){re.escape(record.serial)}(\.\w+)? exceeded (virtual )?memory limit"
    return re.search(said, tail(output, OUTPUT_TAIL)) is not None


def by_id(records: list[Record]) -> dict[str, Record]:
    return {id: record for record in records for id in ids.expand(record.ids)}


def _read_ending(text: str) -> tuple[int, int]:
    """The exit code and the signal. sacct and newer squeue print `3:0`; older squeue prints the raw wait status."""
    if both := re.fullmatch(r"(\d+):(\d+)", text):
        return int(both[1]), int(both[2])
    status = int(text) & 0xFFFF if text.isdecimal() else 0
    return os.WEXITSTATUS(status), os.WTERMSIG(status)


def _unless_none(text: str) -> str:
    return "" if text in ("None", "None assigned", "(null)", "n/a") else text


def _user_name(uid: re.Match[str]) -> str:
    with suppress(KeyError, OverflowError):
        return pwd.getpwuid(int(uid[0])).pw_name
    return f"user {uid[0]}"
