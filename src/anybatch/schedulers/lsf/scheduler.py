"""LSF behind the scheduler interface."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from anybatch.model.site import NodeType, Site
from anybatch.rundir.messages import Names
from anybatch.schedulers.base import LimitReached, Scheduler, Status, Submission
from anybatch.schedulers.commands import in_batches
from anybatch.schedulers.lsf.arguments import bsub_arguments, warning_signal
from anybatch.schedulers.lsf.discovery import SITE_KEYS, Conventions, Inquiry, discover_conventions
from anybatch.schedulers.lsf.errors import check_killed, submitted_number
from anybatch.schedulers.lsf.ids import compress, ids_of
from anybatch.schedulers.lsf.queues import discover_queues
from anybatch.schedulers.lsf.states import ONE_TRY, Queries


class Lsf(Scheduler):
    name = "lsf"
    warning_signal = staticmethod(warning_signal)
    names = Names(
        id=("LSB_JOBID", "LSB_BATCH_JID"),
        index="LSB_JOBINDEX",
        array=r"LSB_(JOB|REMOTE)INDEX\w*",
        no_array={"LSB_JOBINDEX": "0"},
        title=("LSB_JOBNAME",),
        element="{LSB_JOBID}[{LSB_JOBINDEX}]",
        commands=("blaunch", "jsrun", "mpirun", "mpiexec", "bsub", "bjobs", "bkill", "bmod", "bpost", "bread", "bhist"),
        allocation=r"LSB_(JOB(ID|INDEX\w*|NAME|FILENAME|EXIT_\w+|RES_\w+|GROUP|_EXECUSER)|BATCH_JID|DJOB_\w+|(MCPU_)?HOSTS|QUEUE"
        r"|(OUTPUT|ERROR)FILE|OUTDIR|CHKFILENAME|ACCT_FILE|SUB_\w+|EXEC_\w+|EFFECTIVE_RSRCREQ|MAX_NUM_PROCESSORS"
        r"|(AFFINITY|RANK)_HOSTFILE|BIND_\w+|GPU_(ALLOC_INFO|RANKFILE)|INTERACTIVE|TRAPSIGS|PROJECT_NAME)"
        r"|LS_(JOBPID|SUBCWD|EXECCWD|EXEC_T)|LSF_JOB_TIMESTAMP_VALUE|__LSF_JOB_TMPDIR__|CUDA_VISIBLE_DEVICES\w+",
    )
    site_keys = SITE_KEYS

    @cached_property
    def conventions(self) -> Conventions:
        return discover_conventions(self._inquiry, self.settings.site)

    def discover(self) -> Site:
        found = self.conventions
        return Site(str(found.product), found.array_limit, discover_queues(self._inquiry, found), found.findings)

    def submit_command(self, submission: Submission) -> list[str]:
        return ["bsub", *bsub_arguments(self.avoiding(submission), self.conventions, self._largest_host)]

    def submit(self, submission: Submission) -> list[str]:
        # volclava would take an oversized array for one plain job.
        if submission.count > self.conventions.array_limit:
            raise LimitReached(f"An array can have at most {self.conventions.array_limit} elements here.")
        reply = self.commands.run(self.submit_command(submission), stdin=submission.script, env=ONE_TRY)
        return ids_of(submitted_number(reply), submission.count)

    def find(self, submission: Submission) -> list[str]:
        numbers = self._queries.numbers_named(submission.name)
        return ids_of(numbers[0], submission.count) if numbers else []

    def status(self, names: Mapping[str, str]) -> dict[str, Status]:
        return self._queries.status(names)

    def cancel(self, ids: Sequence[str]) -> None:
        # No -r: it would report a job on a lost host as ended while it may still be running.
        for batch in in_batches(compress(ids)):
            check_killed(self.commands.run(["bkill", *batch], env=ONE_TRY))

    @cached_property
    def _inquiry(self) -> Inquiry:
        return Inquiry(self.commands)

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self.commands, self.conventions)

    @cached_property
    def _largest_host(self) -> NodeType:
        """The most slots and the most memory that any host has, each where it is known for all."""
        sizes = [size for queue in self.site.queues for size in queue.node_types or [NodeType()]] or [NodeType()]
        slots, memory = [size.cpus or 0 for size in sizes], [size.memory or 0 for size in sizes]
        return NodeType(max(slots) if all(slots) else None, max(memory) if all(memory) else None)
