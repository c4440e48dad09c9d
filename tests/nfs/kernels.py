"""Two ways to boot a Linux kernel without privileges of the hardware: as a process, or in an emulator.

`python -m tests.nfs.kernels` exits 0 if the first, which is much faster, works on this machine.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

MEMORY = "5G"
# Each guest process is a host process. In a PID namespace, they all end with the one that we started.
CONTAINED = ["unshare", "--net", "--pid", "--kill-child"]
NINE_P = "trans=virtio,version=9p2000.L,msize=512000"


@dataclass
class Boot:
    """The guest sees the host's root read-only, and runs `DIRECTORY/init boot DIRECTORY`."""

    command: list[str]
    modules: str
    exchange: list[str]
    """The arguments with which the guest mounts that directory for writing."""


def user_mode_linux(directory: Path) -> Boot:
    # It holds a descriptor for each of the host's files that it has cached.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    command = [
        "prlimit",
        f"--nofile={most_files}",
        "env",
        "TMPDIR=/dev/shm",
        *CONTAINED,
    ]
    command += ["timeout", "-s", "KILL", "3h", "linux.uml", f"mem={MEMORY}"]
    command += ["root=/dev/root", "rootfstype=hostfs", "ro", "con=null", "ssl=null", "con0=null,fd:1"]
    command += [f"uml_dir={directory}", f"init={directory}/init", "--", "boot", str(directory)]
    return Boot(command, "/usr/lib/uml/modules", ["-t", "hostfs", "none", "-o", str(directory)])


def qemu(directory: Path) -> Boot:
    kernel = _debian_kernel()
    command = [*CONTAINED, "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", MEMORY, "-nodefaults"]
    command += ["-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", str(kernel)]
    command += ["-initrd", str(_initial_files(directory, kernel.name.removeprefix("vmlinuz-")))]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
    for tag, path, more in ("root", "/", ",readonly=on,multidevs=remap"), ("exchange", directory, ""):
        command += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none{more}"]
    return Boot(command, "/usr/lib/modules", ["-t", "9p", "-o", NINE_P, "exchange"])


def _initial_files(directory: Path, version: str) -> Path:
    """Debian's kernel needs modules before it can mount the host's root."""
    files = directory / "initial"
    (files / "root").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), files)
    needed = ["modprobe", "--set-version", version, "--show-depends", "--all", "virtio_pci", "9pnet_virtio", "9p"]
    lines = subprocess.check_output(needed, text=True).splitlines()
    modules = dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))
    steps = [f"insmod /{Path(shutil.copy(module, files)).name}" for module in modules]
    steps += [f"mount -t 9p -o ro,cache=loose,{NINE_P} root /root"]
    script = [f"/busybox {step}" for step in steps]
    script += [f"exec /busybox switch_root /root {directory}/init boot {directory}"]
    (files / "init").write_text("\n".join(["#!/busybox sh", *script, ""]))
    (files / "init").chmod(0o755)
    subprocess.run("busybox find . | busybox cpio -o -H newc >../initrd", shell=True, cwd=files, check=True)
    return directory / "initrd"


def _debian_kernel() -> Path | None:
    return max(Path("/boot").glob("vmlinuz-*-amd64"), default=None)


@cache
def user_mode_linux_boots() -> bool:
    """It does not on some processors."""
    with tempfile.TemporaryDirectory() as directory:
        init = Path(directory, "init")
        init.write_text(f"#!/bin/bash\n{sys.executable} -c 'print(\"booted\", 6 * 7)'; sleep 0.5\n")
        init.chmod(0o755)
        command = ["timeout", "-s", "KILL", "60", *user_mode_linux(Path(directory)).command]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True)
    return b"booted 42" in done.stdout


def choose():
    """The kernel for this machine, if there is one. ANYBATCH_GUEST=qemu insists on the emulator."""
    if os.environ.get("ANYBATCH_GUEST") != "qemu" and user_mode_linux_boots():
        return user_mode_linux
    return qemu if shutil.which("qemu-system-x86_64") and shutil.which("busybox") and _debian_kernel() else None


if __name__ == "__main__":
    sys.exit(not user_mode_linux_boots())
