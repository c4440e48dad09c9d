"""What `qstat -Bf`, `qstat -Qf` and `pbsnodes -a` tell about a site."""

import grp
import os
import pwd
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from anybatch.model.site import NodeType, Queue
from anybatch.schedulers.commands import Commands
from anybatch.schedulers.pbs.states import Record, is_true, read_records
from anybatch.schedulers.pbs.units import read_count, read_size, read_time

PROBE_TIMEOUT = 20
SERVER_COMMAND = "qstat -Bf"
NODES_COMMAND = "pbsnodes -a"


@dataclass(frozen=True)
class Survey:
    """Each part is empty if it could not be read."""

    server: Record
    queues: Mapping[str, Record]
    nodes: Mapping[str, Record]

    @classmethod
    def take(cls, commands: Commands) -> Self:
        def ask(command: str, heading: str) -> dict[str, Record]:
            reply = commands.run(command.split(), timeout=PROBE_TIMEOUT)
            # Half a list would pass for a smaller cluster.
            return read_records(reply.stdout, heading) if reply.code == 0 else {}

        server = next(iter(ask(SERVER_COMMAND, "Server: ").values()), {})
        queues = ask("qstat -Qf", "Queue: ")
        return cls(server, queues, ask(NODES_COMMAND, "") if queues else {})

    def array_limit(self, key: str) -> str | None:
        """The least that the server or any queue allows."""
        limits = (read_count(record.get(key)) for record in (self.server, *self.queues.values()))
        return min((str(limit) for limit in limits if limit), key=int, default=None)

    def read_queues(self, gpu_resource: str, nodes_of: Callable[[str], Iterable[NodeType]]) -> tuple[Queue, ...]:
        user = _User.current()
        queues = []
        for name, own in self.queues.items():
            # A queue's limit stands in for the server's, even if it is higher.
            limits = {**self.server, **own}
            routes = own.get("queue_type", "").lower().startswith("r")
            queues.append(
                Queue(
                    name,
                    default=name == self.server.get("default_queue"),
                    usable=_is_open(own) and user.may_use(own),
                    priority=read_count(own.get("Priority")) or 0,
                    max_walltime=read_time(limits.get("resources_max.walltime")),
                    default_walltime=None if routes else read_time(limits.get("resources_default.walltime")),
                    max_nodes=read_count(limits.get("resources_max.nodect")),
                    max_cpus=read_count(limits.get("resources_max.ncpus") or limits.get("resources_max.procct")),
                    max_memory=read_size(limits.get("resources_max.mem")),
                    max_gpus=read_count(limits.get(f"resources_max.{gpu_resource}")),
                    node_types=() if routes else tuple(dict.fromkeys(nodes_of(name))),
                )
            )
        return tuple(queues)


def _is_open(queue: Record) -> bool:
    return is_true(queue, "enabled") and is_true(queue, "started") and not is_true(queue, "from_route_only")


@dataclass(frozen=True)
class _User:
    names: frozenset[str]
    """Empty if the system cannot name this user."""
    groups: frozenset[str]

    @classmethod
    def current(cls) -> Self:
        names, groups = set(), set()
        with suppress(KeyError):
            names.add(pwd.getpwuid(os.getuid()).pw_name)
        for id in {os.getgid(), *os.getgroups()}:
            with suppress(KeyError):
                groups.add(grp.getgrgid(id).gr_name)
        return cls(frozenset(names), frozenset(groups))

    def may_use(self, queue: Record) -> bool:
        admitted = [
            _admits(queue.get(f"acl_{kind}s", ""), names)
            for kind, names in (("user", self.names), ("group", self.groups))
            if names and is_true(queue, f"acl_{kind}_enable")
        ]
        # Torque can be told that one of the two lists is enough.
        return any(admitted) if admitted and is_true(queue, "acl_logic_or") else all(admitted)


def _admits(acl: str, names: frozenset[str]) -> bool:
    """Entries are `[+|-]name[@host]`, and the first that matches decides. A lone `+` lets in whoever is not listed."""
    entries = [entry.strip().partition("@")[0] for entry in acl.split(",")]

    def admits(name: str) -> bool:
        entry = next((entry for entry in entries if entry.lstrip("+-") in (name, "*")), None)
        return not entry.startswith("-") if entry else "+" in entries

    return any(map(admits, names))
