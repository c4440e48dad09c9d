"""Many small runs on a loaded machine, none of which may hang. As root: `python -m tests.faults.repeat toil 200`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmark.cases import Case, Lane
from tests.engines.test_workloads import run_case
from tests.support.slurm import SlurmCluster

if __name__ == "__main__":
    language, runs = sys.argv[1], int(sys.argv[2])
    here, slowest = Path(tempfile.mkdtemp(prefix="repeat-")), 0.0
    (here / "slurm").mkdir()
    with SlurmCluster(here / "slurm") as slurm, ExitStack() as load:
        for _ in range(int(sys.argv[3]) if sys.argv[3:] else os.cpu_count()):
            load.callback(subprocess.Popen(["sh", "-c", "while :; do :; done"]).kill)
        for number in range(runs):
            directory, began = here / str(number), time.monotonic()
            directory.mkdir()
            run_case(Case(language, "small", (Lane(),)), directory, slurm.environment)
            slowest = max(slowest, time.monotonic() - began)
            shutil.rmtree(directory)
    print(f"{runs} runs of {language} gave the right result. The slowest took {slowest:.0f} s.")
