"""Records all that a job can observe, and then leaves what a careless job would."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

ID_VARIABLES = ("SLURM_JOB_ID", "SLURM_JOBID", "LSB_JOBID", "LSB_BATCH_JID", "PBS_JOBID")
calls = 0


def observe():
    umask = os.umask(0)
    os.umask(umask)
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    limits = (name for name in dir(resource) if name.startswith("RLIMIT_"))
    return {
        **{f"${name}": value for name, value in os.environ.items()},
        **{name: resource.getrlimit(getattr(resource, name)) for name in limits},
        **{name: status[name].strip() for name in ("SigBlk", "SigIgn", "Cpus_allowed", "NoNewPrivs", "Groups")},
        "directory": os.getcwd(),
        "umask": umask,
        "priority": os.nice(0),
        "stdin": os.readlink("/proc/self/fd/0"),
        "temporary directory": tempfile.gettempdir(),
    }


def as_a_tool():
    found = observe()
    found["descriptors"] = sorted(os.listdir("/proc/self/fd"))
    found["handlers"] = [repr(signal.getsignal(number)) for number in range(1, 32)]
    found["hash seed"] = hash("text")
    return found


def in_the_engine(here, name):
    global calls
    import numpy.random

    ids = {os.environ[variable] for variable in ID_VARIABLES if variable in os.environ}
    places = [Path(here, "by id", id) for id in ids]
    if name != "plain":
        # A plain job's is the machine's.
        places.append(Path(tempfile.gettempdir(), "any name"))
    engine = observe() | {
        "leftovers": [str(place) for place in places if place.exists()],
        "earlier calls": calls,
        "modules": sorted(sys.modules.keys() & {"tabnanny", "probe"}),
        "seeds": [random.random(), numpy.random.random()],
        "hash seed": hash("text"),
    }
    tool = json.loads(subprocess.check_output([sys.executable, __file__]))
    Path(here, f"{name}.json").write_text(json.dumps({"engine": engine, "tool": tool}))

    calls += 1
    __import__("tabnanny")
    for place in places:
        with suppress(OSError):
            place.mkdir(parents=True)
    os.environ["LEFT"] = name
    os.umask(0o077)
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))


if __name__ == "__main__":
    print(json.dumps(as_a_tool()))
