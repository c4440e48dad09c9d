"""What PBS and Torque do in the same way."""

import logging
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from anybatch.model.cause import Cause
from anybatch.rundir.messages import Names
from anybatch.schedulers.base import ALLOCATED_DEVICES, Scheduler, State, Status, Submission, Unavailable
from anybatch.schedulers.commands import Commands, Reply
from anybatch.schedulers.pbs import errors, ids
from anybatch.schedulers.pbs.discovery import Survey
from anybatch.schedulers.pbs.states import LIMITS, Record, output_path, read_ending, read_records
from anybatch.settings import Settings

logger = logging.getLogger(__name__)

# Settings of the client, such as PBS_CONF_FILE, PBS_DEFAULT and PBS_ACCOUNT, are not among these.
ALLOCATION_VARIABLES = (
    r"PBS_(?:O_\w+|JOB\w+|ARRAY\w+|NODE\w+|NUM_\w+|RESC_\w+|NP|NNODES|NCPUS|NGPUS|TASKNUM|VNODENUM|MOMPORT|QUEUE"
    r"|ENVIRONMENT|VERSION|WALLTIME|GPUFILE|MICFILE|MSHOST|VMEM)|NCPUS|OMP_NUM_THREADS|HOSTNAME|SCRATCHDIR"
    f"|{ALLOCATED_DEVICES}"
)


@dataclass
class Listing:
    """What qstat said about some ids. One that is in neither part has no news."""

    records: dict[str, Record] = field(default_factory=dict)
    unlisted: dict[str, Status] = field(default_factory=dict)
    """The ids that it named as unknown, or as finished."""


class PbsFamily(Scheduler):
    # No environment is passed: qsub -V would put it in the job's record, which other users can read.
    names = Names(
        id=("PBS_JOBID",),
        index="PBS_ARRAY_INDEX",
        allocation=ALLOCATION_VARIABLES,
        array=r"PBS_ARRAY\w+",
        id_has_host=True,
        commands=("pbsdsh", "pbs_tmrsh", "pbs_attach", "mpirun", "mpiexec", "qsub", "qstat", "qdel", "qalter", "qsig"),
    )

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        super().__init__(settings, environment)
        if settings.exclude_nodes:
            logger.warning("The exclude_nodes setting has no effect: qsub cannot keep a job off a node.")
        self._array_sizes: dict[str, int] = {}
        self._outputs: dict[str, str] = {}
        self._submitted: set[str] = set()
        self._cancelled: set[str] = set()

    @cached_property
    def survey(self) -> Survey:
        return Survey.take(self.commands)

    @abstractmethod
    def named(self, submission: Submission) -> list[str]:
        """The ids of the jobs, or whole arrays, that bear the submission's name."""

    @abstractmethod
    def look_up(self, job_ids: Collection[str]) -> Listing:
        """Ask about jobs and array elements, in as few calls as give a clear answer."""

    @staticmethod
    @abstractmethod
    def read_status(id: str, record: Record) -> Status | None:
        """None for a state that we do not know."""

    @abstractmethod
    def deletable(self, job_ids: list[str]) -> dict[str, list[str]]:
        """Arguments for qdel, each with the ids that it stands for. The ids are one job, or elements of one array."""

    @abstractmethod
    def qdel(self, targets: Sequence[str]) -> list[Reply]: ...

    @cached_property
    def submitter(self) -> Commands:
        """What runs qsub."""
        return self.commands

    def submit(self, submission: Submission) -> list[str]:
        reply = self.submitter.run(self.submit_command(submission), stdin=submission.script)
        printed = [id for id in ids.printed(reply.stdout) if ("[]" in id) == (submission.count > 1)]
        if reply.code != 0:
            # A wrapper may fail after the real qsub has printed an id.
            raise Unavailable(reply.text) if any("." in id for id in printed) else errors.submit_error(reply)
        if len(set(printed)) == 1:
            return self._remember(submission, printed[0])
        # Some sites wrap qsub in a script that rewords the id, or prints numbers of its own.
        if found := self.find(submission):
            return found
        raise errors.submit_error(reply)

    def find(self, submission: Submission) -> list[str]:
        found = self.named(submission)
        return self._remember(submission, found[-1]) if found else []

    def status(self, names: Mapping[str, str]) -> dict[str, Status]:
        listing = self.look_up(names)
        records, unlisted = ids.ById(listing.records.items()), ids.ById(listing.unlisted.items())
        statuses = {}
        for id, name in names.items():
            record = records.get(id)
            if record is None:
                status = unlisted.get(id) or unlisted.get(ids.array_of(id))
            elif name in self._submitted or name in record.get("Job_Name", name):
                # A job of this run is ours even if a site's hook renamed it.
                status = self.read_status(id, record)
            else:
                status = Status(State.GONE, detail="its id now belongs to another job")
            if status:
                statuses[id] = self._explained(id, status)
        return statuses

    def cancel(self, job_ids: Sequence[str]) -> None:
        members = defaultdict(list)
        for id in dict.fromkeys(job_ids):
            members[ids.array_of(id)].append(id)
        targets: dict[str, list[str]] = {}
        for array, ours in members.items():
            # Deleting an array at a stroke keeps its later elements from starting in the places of the earlier ones.
            targets |= {array: ours} if len(ours) == self._array_sizes.get(array) else self.deletable(ours)
        replies = self.qdel(list(targets))
        if failures := [errors.words_of(reply, "qdel") for reply in replies if errors.cancel_failed(reply)]:
            raise Unavailable("\n".join(dict.fromkeys(failures))[:1000])
        too_late = ids.ById((id, True) for reply in replies for id in errors.ids_said_to_be(errors.ALREADY_OVER, reply))
        self._cancelled.update(id for target, ours in targets.items() if not too_late.get(target) for id in ours)

    def qselect(self, submission: Submission, *options: str) -> Reply:
        """Search the server that the submission went to, in any queue, since jobs are routed."""
        words = self.submit_command(submission)
        server = words[words.index("-q") + 1].partition("@")[2] if "-q" in words else ""
        reply = self.commands.run(["qselect", *options, *(["-q", f"@{server}"] if server else [])])
        if reply.code != 0:
            raise Unavailable(errors.words_of(reply, "qselect"))
        return reply

    def note(self, listing: Listing, reply: Reply) -> None:
        """Add an answer of qstat's. Its exit status speaks of only one id, so what it printed decides."""
        records = read_records(reply.stdout, "Job Id: ")
        if records and (reply.code is None or reply.code < 0):
            # It was cut off, perhaps between a job's state and its exit status.
            records.popitem()
        unknown = errors.ids_said_to_be(errors.UNKNOWN_JOB, reply)
        finished = errors.ids_said_to_be(errors.IN_HISTORY, reply)
        if not (records or unknown or finished or listing.records or listing.unlisted):
            raise Unavailable(errors.words_of(reply, "qstat"))
        listing.records |= records
        listing.unlisted |= dict.fromkeys(unknown + finished, Status(State.GONE))

    def _explained(self, id: str, status: Status) -> Status:
        """Fill in what a record does not say. Torque never records a deletion, and PBS can lose it as a job starts."""
        if status.state is State.GONE and id in self._outputs:
            status = read_ending(self._outputs[id]) or status
        if id in self._cancelled and status.state in (State.ENDED, State.GONE) and status.cause not in LIMITS:
            return replace(status, state=State.ENDED, cause=Cause.CANCELLED)
        return status

    def _remember(self, submission: Submission, id: str) -> list[str]:
        self._submitted.add(submission.name)
        if submission.count > 1:
            self._array_sizes[id] = submission.count
        allocations = ids.allocations(id, submission.count)
        self._outputs |= {one: output_path(submission, index) for index, one in enumerate(allocations, 1)}
        return allocations


def unanswered(job_ids: Collection[str], listing: Listing) -> list[str]:
    answered = ids.ById((id, True) for id in (*listing.records, *listing.unlisted))
    gone = ids.ById((id, True) for id in listing.unlisted)
    return [id for id in job_ids if not (answered.get(id) or gone.get(ids.array_of(id)))]


def whole_jobs(job_ids: Collection[str]) -> list[str]:
    """One request for an array costs the server far less than one for each of its elements."""
    return list(dict.fromkeys(map(ids.array_of, job_ids)))
