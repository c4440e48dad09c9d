"""OpenPBS and PBS Pro behind the scheduler interface."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from threading import Event

from anybatch.model.site import Finding, NodeType, Site
from anybatch.schedulers.base import Submission, Unavailable
from anybatch.schedulers.commands import Commands, Reply, in_batches
from anybatch.schedulers.overrides import COUNT, finding, one_of
from anybatch.schedulers.pbs import errors, ids
from anybatch.schedulers.pbs.arguments import pbs_command
from anybatch.schedulers.pbs.discovery import NODES_COMMAND, SERVER_COMMAND
from anybatch.schedulers.pbs.scheduler import Listing, PbsFamily, unanswered, whole_jobs
from anybatch.schedulers.pbs.states import is_true, pbs_status
from anybatch.schedulers.pbs.units import read_count, read_size
from anybatch.settings import Settings

# qstat opens a connection for each id. -E opens one in all, but passes over unknown ids in silence.
MOST_SEPARATE_IDS = 25
QDELS_AT_ONCE = 4
GPU_MODEL_RESOURCES = ("gpu_model", "gpu_type", "gpu_name")
NEEDED_BY_QSUB = re.compile(r"PATH|HOME|USER|LOGNAME|SHELL|LANG|TZ|TMPDIR|LD_LIBRARY_PATH|PROJECT|KRB5\w+|PBS_\w+")
_RESOURCE = (r"[a-z][\w-]*", "the name of a resource")
SITE_KEYS = {"array_limit": COUNT, "job_history": one_of("true", "false")}
SITE_KEYS |= dict.fromkeys(("gpu_resource", "gpu_model_resource"), _RESOURCE)


class Pbs(PbsFamily):
    name = "pbs"
    site_keys = SITE_KEYS
    read_status = staticmethod(pbs_status)

    def __init__(self, settings: Settings, environment: Mapping[str, str]) -> None:
        super().__init__(settings, environment)
        self._gpu_resource = settings.site.get("gpu_resource", "ngpus")
        self._may_use_history = settings.site.get("job_history", "true").lower() == "true"
        self._has_history = self._may_use_history
        self._moved_to: dict[str, str] = {}

    def discover(self) -> Site:
        server, overrides = self.survey.server, self.settings.site
        found = str(is_true(server, "job_history_enable")).lower() if server else None
        history = finding(overrides, "job_history", found or "true", found and SERVER_COMMAND)
        self._has_history = history.value.lower() == "true"
        found = self.survey.array_limit("max_array_size")
        limit = finding(overrides, "array_limit", found or 10000, found and SERVER_COMMAND)
        gpus = finding(overrides, "gpu_resource", "ngpus", self._first_on_nodes(["ngpus"]) and NODES_COMMAND)
        # On nodes without GPUs there is nothing to assume.
        about_gpus = [gpus] if gpus.source != "assumed" or not self.survey.nodes else []
        about_gpus += [self._gpu_model] if self._gpu_model.value else []
        return Site(
            version=server.get("pbs_version", Site.version),
            array_limit=int(limit.value),
            queues=self.survey.read_queues(self._gpu_resource, self._nodes_of),
            findings=(limit, history, *about_gpus),
        )

    def submit_command(self, submission: Submission) -> list[str]:
        return pbs_command(submission, self._gpu_resource, lambda: self._gpu_model.value)

    @cached_property
    def submitter(self) -> Commands:
        """No option undoes a site's default of -V, so there qsub is shown only the variables that it needs."""
        if not re.search(r"(^|\s)-[fhzX]*V", self.survey.server.get("default_qsub_arguments", "")):
            return self.commands
        needed = {name: value for name, value in self.commands.environment.items() if NEEDED_BY_QSUB.fullmatch(name)}
        commands = Commands(needed, self.commands.timeout)
        commands.calls = self.commands.calls
        return commands

    def named(self, submission: Submission) -> list[str]:
        reply = self.qselect(submission, *["-x"] * self._has_history, "-N", submission.name)
        if self._learn_about_history(reply):
            return self.named(submission)
        return ids.printed(reply.stdout)

    def look_up(self, job_ids: Collection[str]) -> Listing:
        listing = Listing()
        asked = whole_jobs(job_ids)
        if len(asked) > MOST_SEPARATE_IDS:
            self._ask(listing, asked, "-E")
            asked = whole_jobs(unanswered(job_ids, listing))
        self._ask(listing, asked)
        self._follow_moves(listing)
        return listing

    def deletable(self, job_ids: list[str]) -> dict[str, list[str]]:
        return ids.ranges(job_ids)

    def qdel(self, targets: Sequence[str]) -> list[Reply]:
        """One id a call: OpenPBS 23's server can crash on a list that ends in an id that it has just forgotten."""
        outage = Event()

        def delete(target: str) -> Reply | None:
            if outage.is_set():
                return None
            reply = self.commands.run(["qdel", self._address(target)])
            if errors.server_is_away(reply):
                outage.set()
            return reply

        with ThreadPoolExecutor(QDELS_AT_ONCE) as pool:
            return [reply for reply in pool.map(delete, targets) if reply]

    def _address(self, id: str) -> str:
        server = self._moved_to.get(ids.array_of(id))
        return f"{id}@{server}" if server else id

    def _ask(self, listing: Listing, job_ids: Sequence[str], *options: str) -> None:
        for batch in in_batches(job_ids):
            reply = self._qstat(batch, options)
            if self._learn_about_history(reply):
                reply = self._qstat(batch, options)
            # Versions before 14 have no -E.
            if not (options and "usage" in reply.stderr):
                self.note(listing, reply)
            if errors.server_is_away(reply):
                break

    def _qstat(self, job_ids: Sequence[str], options: Sequence[str]) -> Reply:
        return self.commands.run(["qstat", "-f", "-t", *["-x"] * self._has_history, *options, *job_ids])

    def _learn_about_history(self, reply: Reply) -> bool:
        """Whether the question must be put again. With history off, -x lists no job at all, and succeeds."""
        before = self._has_history
        if errors.NO_HISTORY in reply.stderr:
            self._has_history = False
        elif errors.IN_HISTORY.search(reply.stderr):
            self._has_history = self._may_use_history
        return self._has_history != before

    def _follow_moves(self, listing: Listing) -> None:
        """The record of a moved job only names its new server, which knows the rest."""
        moved = {
            id: record["queue"].partition("@")[2]
            for id, record in listing.records.items()
            if record.get("job_state") == "M" and "@" in record.get("queue", "") and id == ids.array_of(id)
        }
        self._moved_to |= moved
        there = Listing()
        has_history = self._has_history
        try:
            self._ask(there, list(map(self._address, moved)))
        except Unavailable:
            pass  # This server's word stands: the job is alive, or is known to have finished.
        finally:
            self._has_history = has_history
        listing.records |= there.records

    @cached_property
    def _gpu_model(self) -> Finding:
        key, overrides = "gpu_model_resource", self.settings.site
        found = None if key in overrides else self._first_on_nodes(GPU_MODEL_RESOURCES)
        return finding(overrides, key, found or "", found and NODES_COMMAND)

    def _first_on_nodes(self, resources: Sequence[str]) -> str | None:
        nodes = self.survey.nodes.values()
        return next((name for name in resources if any(f"resources_available.{name}" in node for node in nodes)), None)

    def _nodes_of(self, queue: str) -> Iterator[NodeType]:
        """A queue that has nodes tied to it runs only on those. Any other runs on the nodes that are tied to none."""
        nodes = self.survey.nodes.values()
        counts_gpus = self._first_on_nodes([self._gpu_resource])
        for node in [node for node in nodes if node.get("queue") == queue] or [n for n in nodes if "queue" not in n]:
            models = node.get(f"resources_available.{self._gpu_model.value}", "")
            yield NodeType(
                cpus=read_count(node.get("resources_available.ncpus")) or None,
                memory=read_size(node.get("resources_available.mem")) or None,
                gpus=read_count(node.get(f"resources_available.{self._gpu_resource}", "0")) if counts_gpus else None,
                gpu_models=tuple(filter(None, models.split(","))),
            )
