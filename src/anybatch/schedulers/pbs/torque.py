"""Torque behind the scheduler interface."""

import getpass
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from anybatch.model.site import NodeType, Site
from anybatch.schedulers.base import Submission, Unavailable
from anybatch.schedulers.commands import Reply, in_batches
from anybatch.schedulers.overrides import finding
from anybatch.schedulers.pbs import errors, ids
from anybatch.schedulers.pbs.arguments import torque_command
from anybatch.schedulers.pbs.discovery import SERVER_COMMAND
from anybatch.schedulers.pbs.scheduler import Listing, PbsFamily, unanswered, whole_jobs
from anybatch.schedulers.pbs.states import torque_status
from anybatch.schedulers.pbs.units import read_count, read_size
from anybatch.settings import Settings

# These would hide jobs that are completed, or still in a routing queue.
DISTURBING_VARIABLES = ("PBS_QSTAT_NO_COMPLETE", "PBS_QSTAT_EXECONLY")


class Torque(PbsFamily):
    name = "torque"
    names = replace(PbsFamily.names, index="PBS_ARRAYID")
    read_status = staticmethod(torque_status)

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        super().__init__(
            settings, {name: value for name, value in environment.items() if name not in DISTURBING_VARIABLES}
        )

    def discover(self) -> Site:
        found = self.survey.array_limit("max_job_array_size")
        limit = finding(self.settings.site, "array_limit", found or Site.array_limit, found and SERVER_COMMAND)
        return Site(
            version=self.survey.server.get("pbs_version", Site.version),
            array_limit=int(limit.value),
            queues=self.survey.read_queues("gpus", self._nodes_of),
            findings=(limit,),
        )

    def submit_command(self, submission: Submission) -> list[str]:
        return torque_command(submission)

    def named(self, submission: Submission) -> list[str]:
        if submission.count == 1:
            return ids.printed(self.qselect(submission, "-N", submission.name).stdout)
        # qselect sees only elements, each named NAME-INDEX, and any of them may be gone. So try one of each array.
        mine = ids.printed(self.qselect(submission, "-u", getpass.getuser()).stdout)
        samples = list({ids.array_of(id): id for id in mine if "[" in id}.values())
        listing = self._ask(Listing(), samples)
        ours = re.compile(rf"{re.escape(submission.name)}(-\d+)?")
        found = [
            ids.array_of(id) for id, record in listing.records.items() if ours.fullmatch(record.get("Job_Name", ""))
        ]
        if not found and unanswered(samples, Listing(listing.records)):
            raise Unavailable("qstat did not list every array that qselect found")
        return found

    def look_up(self, job_ids: Collection[str]) -> Listing:
        listing = self._ask(Listing(), whole_jobs(job_ids))
        # Torque makes an array's elements over some seconds, and holds them until all exist. Until then, one that is
        # unknown is yet to come.
        complete = ids.ById(
            (ids.array_of(id), True)
            for id, record in listing.records.items()
            if "a" not in record.get("Hold_Types", "")
        )
        return self._ask(listing, [id for id in unanswered(job_ids, listing) if complete.get(ids.array_of(id))])

    def deletable(self, job_ids: list[str]) -> dict[str, list[str]]:
        return {id: [id] for id in job_ids}

    def qdel(self, targets: Sequence[str]) -> list[Reply]:
        return [self.commands.run(["qdel", *batch]) for batch in in_batches(targets)]

    def _ask(self, listing: Listing, job_ids: Sequence[str]) -> Listing:
        for batch in in_batches(job_ids):
            reply = self.commands.run(["qstat", "-f", "-t", *batch])
            # An array whose elements are still being made is listed as nothing at all.
            if reply.code != 0 or reply.stdout.strip():
                self.note(listing, reply)
            if errors.server_is_away(reply):
                break
        return listing

    def _nodes_of(self, queue: str) -> Iterator[NodeType]:
        needed = self.survey.queues[queue].get("resources_default.neednodes")
        nodes = self.survey.nodes.values()
        for node in [node for node in nodes if needed in node.get("properties", "").split(",")] or nodes:
            memory = re.search(r"\bphysmem=(\w+)", node.get("status", ""))
            yield NodeType(
                cpus=read_count(node.get("np")),
                memory=read_size(memory[1]) if memory else None,
                gpus=read_count(node.get("gpus", "0")),
            )
