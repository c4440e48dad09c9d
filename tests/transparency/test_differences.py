"""One probe runs as a plain batch job, as the first job of an allocation, and as a later one."""

import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from anybatch.report.reading import read_run
from tests.support.jobs import Jobs
from tests.support.needs import PROJECT
from tests.support.workflows import PROGRAMS, snakemake, toil
from tests.transparency.probe import ID_VARIABLES

NAMES = [f"job{number}" for number in range(5)]
SNAKEFILE = """
import probe
rule all:
    input: expand("{name}.json", name=config["names"].split())
rule look:
    output: "{name}.json"
    threads: 4
    resources: mem_mb=1000, runtime=5
    run: probe.in_the_engine(".", wildcards.name)
"""
FLOW = """
import os
from toil.common import Toil
from toil.job import Job
from anybatch import require
import probe

def look(here, name):
    probe.in_the_engine(here, name)

def fan(job, here, names):
    for name in names:
        child = job.addChildFn(look, here, name, cores=int(os.environ["CORES"]), memory="1000Mi", disk="1M")
        child.description.unitName = name
        require(child, walltime="5m")

if __name__ == "__main__":
    parser = Job.Runner.getDefaultArgumentParser()
    parser.add_argument("--names")
    options = parser.parse_args()
    with Toil(options) as toil:
        toil.start(Job.wrapJobFn(fan, os.getcwd(), options.names.split(), cores=0.1, memory="300M", disk="1M"))
"""
# These differ between any two plain batch jobs, or come from how the plain one is started here.
BETWEEN_ANY_TWO = re.compile(
    r"seeds|hash seed|\$(_|SHLVL|OLDPWD|HOSTNAME|OMP_NUM_THREADS|CORES|TOIL_RT_LOGGING_ADDRESS"
    r"|(SINGULARITYENV_)?CUDA_VISIBLE_DEVICES|SLURM_(JOB_NAME|TASK_PID|\w*NODELIST|TOPOLOGY_ADDR)|SLURMD_NODENAME"
    r"|LSB_(JOBNAME|JOBFILENAME|\w*HOSTS|\w*FILE)|LS_JOBPID|PBS_(JOBNAME|NODEFILE|JOBCOOKIE))"
)


def documented():
    """The manual's list: each row's first cell names what may differ."""
    section = (PROJECT / "docs" / "isolation.md").read_text().partition("## What a job can tell")[2].partition("\n#")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    return re.compile("|".join(rf"\${name.replace('*', '.*')}" for name in re.findall(r"`(.+?)`", " ".join(cells))))


def comparable(observed):
    """Without the job's own id and temporary directories, which must be its own."""
    observed = dict(observed)
    for name in ID_VARIABLES:
        observed[f"${name}"] = re.sub(r"^\d+", "ID", observed.get(f"${name}", ""))
    # Toil's own worker drops a directory that comes twice.
    observed["$PATH"] = list(dict.fromkeys(re.sub(r"^/tmp/anybatch-commands-\w+:", "", observed["$PATH"]).split(":")))
    observed["directory"] = re.sub(r".*/toilwf-.*", "Toil's own", observed["directory"])
    temporary = observed.pop("temporary directory")
    assert temporary == observed.get("$TMPDIR", "/tmp")
    allowed = documented()
    return {
        name: value
        for name, value in observed.items()
        if not (BETWEEN_ANY_TWO.fullmatch(name) or allowed.fullmatch(name))
    }


def _umask():
    os.umask(mask := os.umask(0o022))
    return mask


def run_plain(cluster, directory, environment, argv):
    """As a user would, with the environment and the mask of the login shell."""
    scheduler = cluster.open(environment)
    exports = [f"export {name}={shlex.quote(value)}" for name, value in environment.items() if name.isidentifier()]
    script = "\n".join([*exports, f"umask {_umask():o}", f"{shlex.join(map(str, argv))} >plain.log 2>&1 </dev/null"])
    with Jobs(scheduler, directory) as jobs:
        jobs.endings(jobs.submit(script, cpus_per_process=4, memory=1000 * 2**20))
    assert Path("plain.json").exists(), Path("plain.log").read_text()


@pytest.mark.parametrize("engine", ["snakemake", "toil"])
def test_a_job_sees_what_a_plain_batch_job_sees(cluster, tmp_path, engine):
    shutil.copy(Path(__file__).with_name("probe.py"), tmp_path)
    environment = {**cluster.environment, "TOIL_HISTORY": "False", "PWD": str(tmp_path), "OF_THE_USER": "a b\nc"}
    # tox fixes it, and the probe looks at each job's own seed.
    environment.pop("PYTHONHASHSEED", None)
    if engine == "snakemake":
        Path("Snakefile").write_text(SNAKEFILE)
        plain = [PROGRAMS / "snakemake", "--cores", 4, "--force-use-threads", "--config", "names=plain"]
        run_plain(cluster, tmp_path, environment, plain)
        snakemake(tmp_path, environment, "--config", f"names={' '.join(NAMES)}").succeeds()
    else:
        Path("flow.py").write_text(FLOW)
        run_plain(
            cluster, tmp_path, environment | {"CORES": "1"}, [sys.executable, "flow.py", "own", "--names", "plain"]
        )
        toil(tmp_path, environment | {"CORES": "4"}, "flow.py", "--names", " ".join(NAMES)).succeeds()

    run = read_run(str(next(tmp_path.glob(".anybatch/runs/*/record.jsonl"))))
    allocations = [job.allocation.number for job in run.jobs if "job" in job.label]
    assert 1 < len(set(allocations)) < len(allocations) == len(NAMES), "first jobs in an array, and later ones"
    plain, *ours = (json.loads(Path(f"{name}.json").read_text()) for name in ["plain", *NAMES])
    for side in ("engine", "tool"):
        for observed in ours:
            expected, found = comparable(plain[side]), comparable(observed[side])
            different = {name for name in expected | found if expected.get(name) != found.get(name)}
            assert not {name: (expected.get(name), found.get(name)) for name in different}, side
    for values in (
        [job["engine"][f"${cluster.open().names.id[0]}"] for job in ours],
        [job["engine"]["temporary directory"] for job in ours],
        [job["tool"]["hash seed"] for job in ours],
        *([job["engine"]["seeds"][index] for job in ours] for index in (0, 1)),
    ):
        assert len(set(values)) == len(NAMES)
