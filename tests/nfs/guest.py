"""A real Slurm whose leader and two one-CPU nodes are separate clients of a real NFS server, with real cgroups."""

import itertools
import os
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path
from typing import Self

from tests.nfs import kernels
from tests.support.daemons import Daemons
from tests.support.waiting import wait_for

PROGRAMS = ("rpc.nfsd", "mount.nfs", "modprobe", "mkfs.ext4", "ip", "slurmctld", "munged")
# Nothing can pass by waiting a cache out.
NEVER_EXPIRES = "actimeo=3600"
PATIENCE = 1500


def why_unavailable() -> str | None:
    if os.geteuid() != 0:
        return "the NFS guest needs root"
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"the NFS guest needs {', '.join(missing)} (Debian: nfs-kernel-server kmod e2fsprogs slurm-wlm)"
    if not kernels.choose():
        return "no guest kernel boots (Debian: user-mode-linux, or qemu-system-x86 busybox-static linux-image-amd64)"
    return None


class Guest:
    """The machines are `leader`, `n1`, `n2` and `server`, which sees /nfs without any cache.

    Scripts can also change machine, with `on MACHINE COMMAND...`. They see the host's files, and cannot change them.
    """

    def __init__(self, directory: Path, version: str = "3", options: str = NEVER_EXPIRES, cgroups: str = "v2") -> None:
        self._directory = directory
        self._settings = {"version": version, "options": options, "cgroups": cgroups}
        self._daemons = Daemons(directory)
        self._numbers = itertools.count(1)
        self.work = "/"
        """Where scripts start."""

    def __enter__(self) -> Self:
        boot = kernels.choose()(self._directory)
        lines = [f"{name}={shlex.quote(value)}" for name, value in {**self._settings, "modules": boot.modules}.items()]
        (self._directory / "settings").write_text("\n".join([*lines, f"exchange=({shlex.join(boot.exchange)})\n"]))
        shutil.copy(Path(__file__).with_suffix(".sh"), self._directory / "init")
        self._daemons.start("kernel", *boot.command, environment=os.environ)
        self.run("mkdir /nfs/home")
        return self

    def __exit__(self, *_: object) -> None:
        self._daemons.kill_all()

    def begin(self) -> None:
        """Give the next test an empty queue and a directory of its own."""
        self.work, work = "/", f"/nfs/{os.urandom(4).hex()}"
        self.run(f"scancel --partition=main; until [[ -z $(squeue -h) ]]; do sleep 0.5; done; mkdir -m 777 {work}")
        self.work = work

    def start(self, script: str, on: str = "leader"):
        """Returns a function that waits for the script, checks its exit code, and returns what it printed."""
        file = self._directory / str(next(self._numbers))
        path = f"{Path(sys.executable).parent}:/usr/local/bin:{os.environ['PATH']}"
        variables = [f"PATH={path}", "HOME=/nfs/home", "LANG=C.UTF-8", "TOIL_HISTORY=False"]
        command = ["/usr/local/bin/on", on, "env", "-i", *variables, "bash", "-ec", f"cd {self.work}\n{script}"]
        file.write_text(shlex.join(command))
        file.rename(file.with_suffix(".sh"))

        def ended() -> str:
            assert "kernel" in self._daemons, (self._directory / "kernel.log").read_text()[-4000:]
            return file.with_suffix(".code").exists() and file.with_suffix(".code").read_text()

        def wait(code: int = 0) -> str:
            found = int(wait_for(ended, f"the script {file}.sh", PATIENCE))
            text = file.with_suffix(".out").read_text(errors="replace")
            assert found == code, f"exit code {found}:\n{text[-8000:]}"
            return text

        return wait

    def run(self, script: str, on: str = "leader", code: int = 0) -> str:
        return self.start(script, on)(code)

    def write(self, name: str, text: str) -> None:
        self.run(f"printf %s {shlex.quote(text)} >{name}")

    def copy_in(self, directory: Path) -> None:
        copy = shutil.copytree(directory, self._directory / os.urandom(4).hex())
        self.run(f"cp -r /run/host/{copy.name}/* .")

    def read(self, name: str) -> str:
        """What the file really holds."""
        return self.run(f"cat {name}", on="server")

    def wait_until(self, test: str) -> None:
        self.run(f"until {test}; do sleep 0.5; done", on="server")

    def seconds(self) -> float:
        return float(self.run("cat /proc/uptime", on="server").split()[0])

    def calls(self, machine: str) -> Counter[str]:
        """That machine's NFS calls so far."""
        mounts = self.run(f"cat /proc/$(</run/guest/{machine}/pid)/mountstats", on="server").split("\ndevice ")
        (ours,) = (text for text in mounts if " mounted on /nfs " in text)
        rows = (line.split() for line in ours.partition("per-op statistics")[2].strip().splitlines())
        return Counter({row[0].rstrip(":"): int(row[1]) for row in rows})
