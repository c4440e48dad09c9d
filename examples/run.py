"""Run the example in `first/` through anybatch: on the cluster if there is one, otherwise on this machine."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from anybatch.config import load_profile
from anybatch.errors import ConfigError
from anybatch.model.shape import Shape
from anybatch.schedulers.base import Submission, Unavailable
from anybatch.schedulers.registry import open_scheduler

FIRST = Path(__file__).resolve().parent / "first"
COMMANDS = {
    "snakemake": ["-m", "snakemake", "--snakefile", str(FIRST / "Snakefile"), "--jobs", "10", "--executor", "anybatch"],
    "toil": [str(FIRST / "workflow.py"), "store", "--batchSystem", "anybatch"],
}
PRIMES_BELOW_100_000 = 9592

installed = [engine for engine in COMMANDS if find_spec(engine)]
if not installed:
    sys.exit('No engine is installed. In the clone, run: pip install ".[snakemake]" or pip install ".[toil]"')
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("engine", nargs="?", choices=installed, default=installed[0])
command = [sys.executable, *COMMANDS[parser.parse_args().engine]]

# Here rather than in /tmp, which a cluster's nodes do not share.
directory = Path(tempfile.mkdtemp(prefix="example-", dir=Path.cwd()))
settings = load_profile({}, os.environ, directory).settings
try:
    scheduler = open_scheduler(settings, os.environ)
    # Commands can be installed with no cluster behind them.
    scheduler.find(Submission("example", Shape()))
    where = f"on {scheduler.name}"
except (ConfigError, Unavailable):
    where = "on this machine with the local scheduler, because no cluster was found"
    os.environ["ANYBATCH_SCHEDULER"] = "local"

print(f"Running {where}:\n  cd {directory}\n  {shlex.join(command)}\n", flush=True)
if code := subprocess.run(command, cwd=directory).returncode:
    sys.exit(code)
primes = int((directory / "primes.txt").read_text())
print(f"\nThere are {primes} primes below 100,000. It ran {where}.")
sys.exit(primes != PRIMES_BELOW_100_000)
