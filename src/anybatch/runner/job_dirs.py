"""A job's temporary directory, and those that a site makes for one allocation, which a job expects to find new."""

import glob
import os
import pwd
import re
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

_LOCAL = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_SYSTEM = re.compile(r"/(bin|boot|dev(?!/shm)|etc|lib\w*|opt|proc|root|run|sbin|snap|sys|usr|var/(lib|log|cache))(/|$)")
# The search is breadth first, and must not delay the first job on a node with a large disk.
_MOST_DEPTH = 4
_MOST_SECONDS = 0.03
_MOST_ENTRIES = 2000


class JobDirs:
    def __init__(self, id: str, environment: Mapping[str, str]) -> None:
        self._id = id
        self._user = user = _user_name()
        self._token = re.compile(rf"(?<![0-9A-Za-z]){re.escape(id)}(?![0-9A-Za-z])|(?<=job){re.escape(id)}(?!\d)")
        self._name = re.compile(
            rf"((job|jobid|slurm|pbs|lsf|tmp|scratch|{re.escape(user)})[._-]?)*{re.escape(id)}([._-][\w.-]*)?"
        )
        self.ours: set[str] = set()
        """Entries in them that are the runner's own."""
        mounts = list(_mounts())
        self._in_variables = set(self._from_variables(environment)) if id else set()
        self._named = {path for path in self._in_variables if os.path.isdir(path)}
        self._named |= set(self._search(mounts)) if id else set()
        # Some sites give each allocation a /tmp of its own.
        private = {point for point, root, _ in mounts if id and self._token.search(root)}
        self._before = {path: self._entries(path) for path in {*self._in_variables, *self._named, *private, "/dev/shm"}}

    def untouched(self) -> bool:
        return all(self._entries(path) - self.ours <= before for path, before in self._before.items())

    def link(self, alias: str) -> list[str]:
        """Make each reachable under the alias too. Raises `OSError` if a job has no other way to find one."""
        links: list[str] = []
        for path in self._named:
            parent, name = os.path.split(path)
            link = os.path.join(parent, self._token.sub(alias, name, count=1))
            try:
                os.symlink(name, link)
                links.append(link)
            except OSError:
                if path not in self._in_variables:
                    for made in links:
                        os.unlink(made)
                    raise
        return links

    def _from_variables(self, environment: Mapping[str, str]) -> Iterator[str]:
        """Whether they exist yet or not."""
        for value in environment.values():
            if value.startswith("/") and os.pathsep not in value and self._token.search(value):
                parts = value.split("/")
                depth = max(index for index, part in enumerate(parts) if self._token.search(part))
                if not os.path.isfile(path := "/".join(parts[: depth + 1])):
                    yield path

    def _search(self, mounts: list[tuple[str, str, str]]) -> Iterator[str]:
        """Local disks are searched. On a file server, listings cost too much, so two likely names are tried."""
        remote = {point for point, _, kind in mounts if kind not in _LOCAL}
        for point, _, kind in mounts:
            if point in remote and kind != "autofs" and not _SYSTEM.match(point):
                yield from filter(_is_ours, (f"{point}/{self._id}", f"{point}/{self._user}/{self._id}"))
        likely = ("/tmp", "/var/tmp", "/dev/shm", os.getcwd())
        starts = [path for path in likely if max(_above(path, mounts), key=len) not in remote]
        waiting, seen = deque((path, 0) for path in ("/", *starts)), set(starts)
        deadline = time.process_time() + _MOST_SECONDS
        while waiting and (waiting[0][1] < 2 or time.process_time() < deadline):
            directory, depth = waiting.popleft()
            with suppress(OSError), os.scandir(directory) as entries:
                for entry, _ in zip(entries, range(_MOST_ENTRIES), strict=False):
                    path = entry.path
                    if path in remote or path in seen or _SYSTEM.match(path) or not entry.is_dir(follow_symlinks=False):
                        continue
                    if self._name.fullmatch(entry.name):
                        yield from filter(_is_ours, [path])
                    elif depth + 1 < _MOST_DEPTH and not entry.name.startswith("."):
                        waiting.append((path, depth + 1))

    def _entries(self, directory: str) -> set[str]:
        """Only this user's, since /dev/shm is everyone's."""
        found = set()
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                with suppress(OSError):
                    if entry.stat(follow_symlinks=False).st_uid == os.getuid() and not entry.is_symlink():
                        found.add(entry.path)
                        if directory != "/dev/shm" and entry.is_dir():
                            found |= self._entries(entry.path) if len(found) < _MOST_ENTRIES else set()
        return {path for path in found if os.path.dirname(path) not in self.ours}


def _is_ours(path: str) -> bool:
    """Made for this allocation: writable, and with no file in it yet."""
    return os.access(path, os.W_OK) and os.path.isdir(path) and not any(files for _, _, files in os.walk(path))


def _above(path: str, mounts: list[tuple[str, str, str]]) -> list[str]:
    return ["/", *(point for point, _, _ in mounts if f"{path}/".startswith(f"{point}/"))]


def _mounts() -> Iterator[tuple[str, str, str]]:
    """Each mount's place, the directory that is mounted there, and its type."""
    with open("/proc/self/mountinfo", errors="surrogateescape") as file:
        for fields in map(str.split, file):
            yield fields[4], fields[3], fields[fields.index("-") + 1]


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def make_private(scratch: str | None) -> str:
    if scratch:
        scratch = os.path.expandvars(scratch)
        if "$" in scratch:
            raise ValueError(f"the scratch path {scratch} holds a variable that is not set on this node")
        os.makedirs(scratch, exist_ok=True)
    # A short name: the path of a Unix socket inside it may have only 107 bytes.
    return tempfile.mkdtemp(prefix="ab", dir=scratch or _plain_temporary_directory())


@cache
def _plain_temporary_directory() -> str:
    """PBS names an array element's TMPDIR with brackets, which cwltool and other tools then read as a pattern."""
    usual = Path(tempfile.gettempdir())
    plain = next(path for path in (usual, *usual.parents) if glob.escape(str(path)) == str(path))
    return str(plain) if plain == usual or (plain.name and os.access(plain, os.W_OK)) else "/tmp"


def remove(path: str) -> None:
    try:
        os.rmdir(path)
    except NotADirectoryError:
        with suppress(OSError):
            os.unlink(path)
    except OSError:
        shutil.rmtree(path, ignore_errors=True)
