"""The queues and their limits, from `bqueues`, and the sizes of their hosts."""

import os
import pwd
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from anybatch.model.site import NodeType, Queue
from anybatch.schedulers.lsf.discovery import Conventions, Inquiry
from anybatch.schedulers.lsf.listings import read_limits
from anybatch.schedulers.lsf.units import read_size, read_time


def discover_queues(inquiry: Inquiry, conventions: Conventions) -> tuple[Queue, ...]:
    if not conventions.queue_limits:
        return ()
    descriptions = re.split(r"^QUEUE: *", inquiry.output("bqueues", "-l"), flags=re.M)[1:]
    if not descriptions:
        return ()
    hosts = Hosts(inquiry) if conventions.host_sizes else None
    permitted = _permitted_queues(inquiry)
    own_defaults = inquiry.environment.get("LSB_DEFAULTQUEUE", "").split()
    queues = [_read_queue(text, hosts, conventions.memory_limit) for text in descriptions if text.strip()]
    return tuple(
        replace(
            queue,
            usable=queue.usable and (not permitted or queue.name in permitted),
            default=queue.name in own_defaults if own_defaults else queue.default,
        )
        for queue in queues
    )


def read_queue_states(table: str) -> dict[str, str]:
    return {row["QUEUE_NAME"]: row["STATUS"] for row in read_table(table, "QUEUE_NAME") if "STATUS" in row}


def _permitted_queues(inquiry: Inquiry) -> set[str]:
    """Empty when unknown."""
    with suppress(KeyError):
        return set(read_queue_states(inquiry.output("bqueues", "-w", "-u", pwd.getpwuid(os.getuid()).pw_name)))
    return set()


def _read_queue(text: str, hosts: "Hosts | None", memory_limit: str) -> Queue:
    before, _, maxima_text = text.rpartition("MAXIMUM LIMITS:")
    if "DEFAULT LIMITS:" in maxima_text:
        before, maxima_text = maxima_text, ""
    defaults, maxima = read_limits(before), read_limits(maxima_text)
    state = re.search(r"^ *(\d+) +-?\d+ +(Open|Closed):", text, re.M)
    max_walltime = read_time(maxima.get("RUNLIMIT", ""))
    tasks = (maxima.get("TASKLIMIT") or maxima.get("PROCLIMIT") or "").rpartition(" ")[2]
    most_memory = _most_memory(maxima.get("MEMLIMIT", ""))

    sizes: set[NodeType] = set()
    members = re.search(r"^HOSTS: *(.*)", text, re.M)
    if hosts and members and "SEND_JOBS_TO" not in text:
        sizes = hosts.sizes(members[1].split())
    # LSF compares MEMLIMIT with the figure after -M, whatever that figure covers.
    if most_memory and memory_limit in ("node", "cgroup"):
        sizes = {replace(size, memory=min(size.memory or most_memory, most_memory)) for size in sizes or {NodeType()}}

    return Queue(
        name=text.split()[0],
        default=re.search(r"This is (the|one of the) default queue", text) is not None,
        usable=not (state and state[2] == "Closed") and "ONLY_INTERACTIVE" not in text,
        priority=int(state[1]) if state else 0,
        max_walltime=max_walltime,
        default_walltime=read_time(defaults.get("RUNLIMIT", "")) or max_walltime,
        max_cpus=int(tasks) if tasks.isdecimal() else None,
        preemptible=re.search(r"^PREEMPTION:.*PREEMPTABLE", text, re.M) is not None,
        max_memory=most_memory if memory_limit == "job" else None,
        node_types=tuple(sorted(sizes, key=lambda size: (size.cpus or 0, size.memory or 0))),
    )


def _most_memory(printed: str) -> int | None:
    """A limit of 4000 MB is printed as `3.9 G`. Allow for the lost digits, so as never to refuse what LSF takes."""
    return read_size(re.sub(r"(\.[1-9])(?!\d)", r"\g<1>99", printed))


def read_table(text: str, first_column: str) -> list[dict[str, str]]:
    """The rows under the header that starts with that word, which need not be the first line."""
    lines = [line.split() for line in text.splitlines() if line.strip()]
    for position, header in enumerate(lines):
        if header[0] == first_column:
            return [dict(zip(header, row, strict=False)) for row in lines[position + 1 :]]
    return []


class Hosts:
    """Asks only when a size is first needed."""

    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry

    def sizes(self, members: Sequence[str]) -> set[NodeType]:
        """The sizes among a queue's `HOSTS`. Where a member cannot be resolved, all hosts count."""
        names: set[str] = set()
        for member in members:
            name = member.partition("+")[0]  # A preference, as in `hostA+2`.
            if name.endswith("/"):
                names.update(self._groups.get(name[:-1], [name]))
            elif not name.startswith("~"):
                names.add(name)
        if not names or not names <= self._sizes.keys():
            return set(self._sizes.values())
        return {self._sizes[name] for name in names}

    @cached_property
    def _sizes(self) -> dict[str, NodeType]:
        servers = read_table(self._inquiry.output("bhosts", "-w"), "HOST_NAME")
        hardware = read_table(self._inquiry.output("lshosts", "-w"), "HOST_NAME")
        memory = {row["HOST_NAME"]: read_size(row.get("maxmem", "")) for row in hardware}
        return {
            row["HOST_NAME"]: NodeType(int(slots) if slots.isdecimal() else None, memory.get(row["HOST_NAME"]))
            for row in servers
            if (slots := row.get("MAX", "-")) != "0"
        }

    @cached_property
    def _groups(self) -> dict[str, list[str]]:
        rows = (line.split() for line in self._inquiry.output("bmgroup", "-w", "-r").splitlines())
        return {row[0]: row[1:] for row in rows if row}
