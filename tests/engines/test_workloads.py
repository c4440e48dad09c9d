"""The reference workloads, and what Slurm records of a job."""

import json
import os
from pathlib import Path

import pytest

from benchmark.cases import Case, Lane
from tests.engines.test_toil import flow
from tests.support.needs import need_programs
from tests.support.workflows import PROGRAMS, Run, snakemake, toil


def run_case(case, directory, environment):
    options = ["--executor" if case.engine == "snakemake" else "--batchSystem", "anybatch"]
    program, *arguments = case.lay_out(directory, options + ["--no-container"] * (case.language == "cwl"))
    Run([PROGRAMS / program, *arguments], directory, {**environment, "TOIL_HISTORY": "False"}).succeeds()
    assert case.is_right(directory)


@pytest.fixture(params=["slurm", "slurm_with_accounting", "local"])
def environment(request):
    if request.param == "local":
        return {**os.environ, "ANYBATCH_SCHEDULER": "local"}
    return request.getfixturevalue(request.param).environment


@pytest.mark.parametrize("language", ["snakemake", "toil", "cwl"])
def test_a_workload_gives_the_right_result(environment, tmp_path, language):
    if language == "cwl":
        need_programs("node")
    run_case(Case(language, "small", (Lane(depth=1 if language == "cwl" else 2),) * 2), tmp_path, environment)


def test_a_hundred_alike_jobs_take_few_calls(slurm, wrappers, tmp_path):
    counted = wrappers(slurm)
    for program in ("sbatch", "squeue", "scancel", "sacct", "scontrol", "sinfo"):
        counted.wrap(program)
    run_case(Case("toil", "wide", (Lane(megabytes=300),) * 100), tmp_path, counted.environment)
    assert counted.calls["sbatch"] <= 5
    assert counted.calls.total() <= 20
    assert slurm.live_jobs() == []


SNAKEFILE = """
rule align:
    output: "id"
    threads: 2
    resources: mem_mb=1500, disk_mb=50000, runtime=7, gpu=1, queue="short"
    shell: "echo $SLURM_JOB_ID {threads} >{output}"
"""
TOIL = """
import os
from toil.common import Toil
from toil.job import Job
from anybatch.engines.toil.jobs import require

def align():
    with open(os.environ["HERE"] + "/id", "w") as file:
        print(os.environ["SLURM_JOB_ID"], os.environ["OMP_NUM_THREADS"], file=file)

if __name__ == "__main__":
    job = Job.wrapFn(align, cores=2, memory="1500Mi", disk="50G", accelerators=1)
    require(job, queue="short", walltime="7m")
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        toil.start(job)
"""


@pytest.mark.parametrize("engine", ["snakemake", "toil"])
def test_slurm_records_what_the_job_declared(slurm, tmp_path, engine):
    Path(tmp_path, "Snakefile").write_text(SNAKEFILE)
    Path(tmp_path, "flow.py").write_text(TOIL)
    environment = {**slurm.environment, "TMPDIR": "/var/tmp", "HERE": str(tmp_path)}
    (snakemake(tmp_path, environment) if engine == "snakemake" else toil(tmp_path, environment, "flow.py")).succeeds()
    id, threads = (tmp_path / "id").read_text().split()
    record = slurm.job_record(id)
    assert [record[key] for key in ("NumCPUs", "MinMemoryNode", "TimeLimit", "Partition", "MinTmpDiskNode")] == [
        *("2", "1500M", "00:07:00", "short", "0")
    ]
    assert record.get("TresPerNode", record.get("TresPerJob")).endswith("gpu:1")
    assert record["JobName"].startswith("align.")
    assert (record["JobState"], threads) == ("COMPLETED", "2")


def test_a_job_gets_a_scratch_directory_that_is_kept_only_after_a_failure(slurm, tmp_path):
    (tmp_path / "anybatch.yaml").write_text(
        "scratch:\n  fast: {resource: tmp, path: $FAST/jobs}\ndefaults:\n  scratch_kind: fast\n"
    )
    (tmp_path / "Snakefile").write_text(
        'rule all:\n    input: "exit-0", "exit-1"\n'
        'rule use:\n    output: "exit-{code}"\n    resources: disk_mb=2000\n'
        '    shell: "echo $SLURM_JOB_ID | tee $TMPDIR/{wildcards.code} >{output}; exit {wildcards.code}"\n'
    )
    environment = {**slurm.environment, "FAST": str(tmp_path / "fast")}
    text = snakemake(tmp_path, environment, "--keep-going").fails().text
    (left,) = tmp_path.glob("fast/jobs/*/*")
    assert left.name == "1"
    assert f"scratch directory, kept: {left.parent}" in text
    assert slurm.job_record(left.read_text().strip())["MinTmpDiskNode"] == "1908M"

    where = json.loads(flow(tmp_path, environment, "work_directory").succeeds().stdout)
    assert Path(where).is_relative_to(tmp_path / "fast/jobs")
    assert list(tmp_path.glob("fast/jobs/*")) == [left.parent]
