"""Slurm behind the scheduler interface."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import monotonic

from anybatch.model.cause import Cause
from anybatch.model.shape import Shape
from anybatch.model.site import Site
from anybatch.rundir.messages import Names
from anybatch.schedulers.base import Rejected, Scheduler, State, Status, Submission, Unavailable, Unexplained
from anybatch.schedulers.commands import NOT_FOUND, in_batches
from anybatch.schedulers.slurm import discovery
from anybatch.schedulers.slurm.arguments import sbatch_command, warning_signal
from anybatch.schedulers.slurm.errors import PASSING, REFUSED_FOR_GOOD, cancel_failed, submit_error
from anybatch.schedulers.slurm.ids import by_cluster, compress, of_submission, qualified
from anybatch.schedulers.slurm.states import (
    SACCT_FIELDS,
    SQUEUE_FIELDS,
    Record,
    by_id,
    killed_for_memory,
    read_sacct,
    read_squeue,
)
from anybatch.settings import Settings

# These would filter our queries, make scancel ask questions, or change what sbatch starts and prints.
# Others, such as SBATCH_ACCOUNT, stay: they are the user's defaults, and our options beat them.
# https://slurm.schedmd.com/sbatch.html#SECTION_INPUT-ENVIRONMENT-VARIABLES
DISTURBING_VARIABLES = re.compile(
    r"(SQUEUE|SCANCEL|SACCT|SCONTROL)_.*|SBATCH_(ARRAY_INX|WAIT|TEST_ONLY|ERROR|INPUT|DEBUG|GET_USER_ENV)"
)
# Without it, long lists of array indices are cut short. https://slurm.schedmd.com/job_array.html
WHOLE_RANGES = {"SLURM_BITSTR_LEN": "0"}
# A preempted job that is still not back in the queue after this many seconds was cancelled, not requeued.
# https://slurm.schedmd.com/preempt.html
REQUEUE_SECONDS = 30
SACCT_TIMEOUT = 20
LOOKS_LIKE_A_ROW = re.compile(r"^ *\d+(\||_[\d[]|.* (PD|R|CG|CD|PENDING|RUNNING|COMPLET\w+)\b)", re.MULTILINE)


class Slurm(Scheduler):
    name = "slurm"
    warning_signal = staticmethod(warning_signal)
    names = Names(
        id=("SLURM_JOB_ID", "SLURM_JOBID"),
        index="SLURM_ARRAY_TASK_ID",
        allocation=r"SLURM_(?!(?:CONF|CONF_SERVER|CLUSTERS|JWT|ACCOUNT|MPI_TYPE|TIME_FORMAT)$).*"
        r"|SLURMD_.*|SRUN_DEBUG|PMI_.*|PMIX_(?!MCA_).*",
        array="SLURM_ARRAY_.*",
        elements_have_ids=True,
        element="{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}",
        commands=("srun", "sbatch", "squeue", "scontrol", "scancel", "sacct", "sstat", "sattach", "sbcast", "seff"),
        in_steps={"SLURM_TASK_PROLOG": str(Path(__file__).with_name("task_prolog.sh")).replace(" ", "%20")},
        export="SLURM_EXPORT_ENV",
    )

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        kept = {name: value for name, value in environment.items() if not DISTURBING_VARIABLES.fullmatch(name)}
        super().__init__(settings, kept)
        self._accepted: set[Shape] = set()
        self._submitted: dict[str, Submission] = {}
        self._cancelled: set[str] = set()
        self._preempted_at: dict[str, float] = {}
        self._has_accounting = True

    @cached_property
    def _survey(self) -> discovery.Survey:
        survey = discovery.survey(self.commands, self.settings.site)
        self._has_accounting = survey.has_accounting
        return survey

    def discover(self) -> Site:
        return self._survey.site

    def submit_command(self, submission: Submission) -> list[str]:
        # One name that Slurm does not know gets the whole submission refused, and a host's name need not be its node's.
        def node_of(host: str) -> str:
            return next((node for node in (host, host.partition(".")[0]) if node in self._survey.nodes), "")

        return sbatch_command(self.avoiding(submission, node_of))

    def submit(self, submission: Submission) -> list[str]:
        script = submission.script if submission.script.startswith("#!") else f"#!/bin/bash\n{submission.script}"
        reply = self.commands.run(self.submit_command(submission), stdin=script)
        # Some sites wrap sbatch in a script that drops --parsable, or that prints numbers of its own.
        printed = re.findall(r"^(?:Submitted batch job )?(\d+)(?:(?:;| on cluster )(\S+))?\s*$", reply.stdout, re.M)
        if reply.code != 0:
            raise submit_error(reply, is_array=submission.count > 1, accepted_before=submission.shape in self._accepted)
        if len(set(printed)) == 1:
            return self._remember(submission, *printed[0])
        if found := self.find(submission):
            return found
        raise Unexplained(f"sbatch printed no job id: {reply.text}")

    def try_out(self, shape: Shape) -> str | None:
        program, *words = self.submit_command(Submission("anybatch-trial", shape))
        reply = self.commands.run([program, "--test-only", *words], stdin="#!/bin/bash\n", timeout=discovery.TIMEOUT)
        # It also fails while nodes are down or drained, which says nothing about the request.
        if reply.code == 1 and (refusal := REFUSED_FOR_GOOD.search(reply.stderr)):
            raise Rejected(refusal[0])
        partition = re.search(r" to start at .* in partition (\S+)", reply.text)
        return partition[1] if partition else None

    def find(self, submission: Submission) -> list[str]:
        clusters = self._clusters(submission)
        records = [
            record
            for record in self._squeue(clusters, f"--name={submission.name}")
            if record.name == submission.name and not record.was_refused
        ]
        if not records:
            return []
        number, cluster = max((int(record.ids.partition("_")[0]), record.cluster) for record in records)
        return self._remember(submission, str(number), cluster if clusters else "")

    def status(self, names: Mapping[str, str]) -> dict[str, Status]:
        statuses = {}
        for cluster, local_ids in by_cluster(names).items():
            wanted = {local: names[qualified(local, cluster)] for local in local_ids}
            for local, status in self._status_on(cluster, wanted).items():
                statuses[qualified(local, cluster)] = status
        return statuses

    def cancel(self, ids: Sequence[str]) -> None:
        failures = []
        for cluster, local_ids in by_cluster(ids).items():
            for batch in in_batches(compress(local_ids)):
                reply = self.commands.run(["scancel", *_on(cluster), *batch])
                if cancel_failed(reply):
                    failures.append(reply.text[:1000] or f"scancel ended with status {reply.code}")
                    break
        if failures:
            raise Unavailable("\n".join(failures))
        self._cancelled.update(ids)

    def _remember(self, submission: Submission, number: str, cluster: str) -> list[str]:
        self._accepted.add(submission.shape)
        self._submitted[submission.name] = submission
        return of_submission(number, submission.count, cluster)

    def _clusters(self, submission: Submission) -> str:
        given = (word for word in self.submit_command(submission) if word.startswith("--clusters="))
        environment = self.commands.environment
        inherited = environment.get("SBATCH_CLUSTERS") or environment.get("SLURM_CLUSTERS", "")
        return next(given, inherited).removeprefix("--clusters=")

    def _status_on(self, cluster: str, names: Mapping[str, str]) -> dict[str, Status]:
        listed = by_id(self._squeue(cluster))
        statuses = {}
        for id, name in names.items():
            record = listed.get(id)
            # An id of an earlier run may have been given out again. One of this run is ours even if it was renamed.
            if record and (record.name == name or (name in self._submitted and record.status.cause is None)):
                statuses[id] = self._settled(qualified(id, cluster), record)

        # Only accounting remembers forgotten jobs, and only accounting knows who cancelled one.
        unexplained = [
            id
            for id in names
            if (id not in statuses or statuses[id].cause is Cause.CANCELLED)
            and qualified(id, cluster) not in self._cancelled
        ]
        history = by_id(self._sacct(cluster, unexplained))
        for id in unexplained:
            # The database lags, so only the controller can say that a job is alive.
            record = history.get(id)
            if not record or record.name != names[id] or record.status.state is not State.ENDED:
                continue
            if id not in statuses or record.status.cause is Cause.CANCELLED:
                statuses[id] = self._explained(record)
        gone = Status(State.GONE)
        return {id: statuses.get(id, gone) for id in names}

    def _settled(self, id: str, record: Record) -> Status:
        """PREEMPTED looks the same whether Slurm is about to requeue the job or has cancelled it. Time tells."""
        if record.state != "PREEMPTED" or not record.may_requeue:
            self._preempted_at.pop(id, None)
        elif monotonic() - self._preempted_at.setdefault(id, monotonic()) < REQUEUE_SECONDS:
            return replace(record.status, state=State.RUNNING, cause=None, detail="PREEMPTED, and may be requeued")
        return self._explained(record)

    def _explained(self, record: Record) -> Status:
        submission = self._submitted.get(record.name)
        if submission and killed_for_memory(record, submission.output):
            return replace(record.status, cause=Cause.OUT_OF_MEMORY, detail="Exceeded job memory limit")
        return record.status

    def _squeue(self, clusters: str, *filters: str) -> list[Record]:
        # Asking by user is one cheap request of a fixed size. Given several ids, squeue fetches everyone's jobs.
        columns = ",".join(f"{field}:|" for field in SQUEUE_FIELDS)
        argv = ["squeue", "--noheader", "--all", "--states=all", f"--user={os.getuid()}", f"--Format={columns}"]
        reply = self.commands.run([*argv, *_on(clusters), *filters], env=WHOLE_RANGES)
        complaints = [line for line in reply.stderr.splitlines() if "error" in line and PASSING.search(line)]
        records = read_squeue(reply.stdout)
        if reply.code != 0 or (complaints and not records):
            raise Unavailable(reply.stderr.strip() or reply.text[:1000] or f"squeue ended with status {reply.code}")
        # A site's wrapper that ignores our format must not make every job look gone.
        if not records and LOOKS_LIKE_A_ROW.search(reply.stdout):
            raise Unavailable(f"squeue did not answer in the format asked for: {reply.stdout[:200]}")
        return records

    def _sacct(self, cluster: str, ids: Sequence[str]) -> list[Record]:
        """What accounting knows, which may be nothing: the controller has already said that the jobs are over."""
        records: list[Record] = []
        argv = ["sacct", "--noheader", "--parsable2", f"--format={','.join(SACCT_FIELDS)}", *_on(cluster)]
        numbers = sorted({id.partition("_")[0] for id in ids}) if self._has_accounting else []
        for batch in in_batches(numbers):
            reply = self.commands.run([*argv, f"--jobs={','.join(batch)}"], env=WHOLE_RANGES, timeout=SACCT_TIMEOUT)
            if reply.code == NOT_FOUND or "accounting storage is disabled" in reply.text:
                self._has_accounting = False
            if reply.code != 0:
                break
            records += read_sacct(reply.stdout)
        return records


def _on(clusters: str) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []
