"""The kernel's own account of this allocation's memory: what it uses, and whether a process was killed for it.

See the kernel's Documentation/admin-guide/cgroup-v2.rst and cgroup-v1/memory.rst.
"""

import os
import re
from contextlib import suppress


class Cgroup:
    """Version 2. It adds up its figures from below, so they cover a job's steps."""

    usage_keys = ("anon", "shmem")

    def __init__(self, path: str) -> None:
        self.path = path

    def memory(self) -> int:
        """The bytes that cannot be given back under pressure. A shared page counts once, and cached files do not."""
        figures = _figures(f"{self.path}/memory.stat")
        return sum(figures.get(key, 0) for key in self.usage_keys)

    def shared_memory(self) -> int:
        """Files in memory and shared segments, which outlive their processes."""
        return _figures(f"{self.path}/memory.stat").get(self.usage_keys[1], 0)

    def kills(self) -> int:
        """A number that grows with each kill."""
        return _figures(f"{self.path}/memory.events").get("oom_kill", 0)


class CgroupV1(Cgroup):
    """Version 1 counts a kill only in the victim's own group, and a step's group goes when the step ends.

    So each group is asked to signal an eventfd when it, or a group above it, runs out of memory.
    """

    usage_keys = ("total_rss", "total_shmem")

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._watched: dict[str, int] = {}
        self._counters: dict[str, int] = {}
        self._events = 0

    def kills(self) -> int:
        for group, descriptor in list(self._watched.items()):
            events = 0
            with suppress(BlockingIOError):
                events = os.eventfd_read(descriptor)
            if not os.path.isdir(group):
                # Its removal is signalled too.
                events = max(0, events - 1)
                os.close(self._watched.pop(group))
            self._events += events
        for group, _, _ in os.walk(self.path):
            if group not in self._counters:
                self._poller(group)
            count = _figures(f"{group}/memory.oom_control").get("oom_kill", 0)
            self._counters[group] = max(count, self._counters.get(group, 0))
        return self._events + sum(self._counters.values())

    def _poller(self, group: str) -> None:
        descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        try:
            with open(f"{group}/memory.oom_control") as state, open(f"{group}/cgroup.event_control", "w") as control:
                control.write(f"{descriptor} {state.fileno()}")
        except OSError:
            os.close(descriptor)
        else:
            self._watched[group] = descriptor


def own_cgroup(job_id: str, membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> Cgroup | None:
    """Only a group that is this allocation's alone: a shared one would blame us for others' memory."""
    # Schedulers name the group after the job: job_12, job.12.1700000000, 12.server.
    number = re.match(r"\d+", job_id)
    ours = re.compile(rf"(job[_.]|jobid[_.])?{number[0]}(\D.*)?") if number else None
    with suppress(OSError), open(membership) as file:
        for line in file:
            _, controllers, path = line.rstrip("\n").split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            parts = path.split("/")
            for depth, part in enumerate(parts):
                # Newer Slurm names it by a random id, below its own scope.
                if (ours and ours.fullmatch(part)) or (depth and parts[depth - 1].endswith("slurmstepd.scope")):
                    group = f"{root}{'/memory' if controllers else ''}{'/'.join(parts[: depth + 1])}"
                    if os.path.exists(f"{group}/memory.stat"):
                        return CgroupV1(group) if controllers else Cgroup(group)
    return None


def _figures(path: str) -> dict[str, int]:
    with suppress(OSError), open(path) as file:
        return {key: int(value) for key, value in map(str.split, file)}
    return {}
