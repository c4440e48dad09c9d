"""A job is told what it has."""

import json
from pathlib import Path

import pytest

from tests.support.needs import need_programs
from tests.support.workflows import snakemake, toil

SORT = """
rule sort:
    output: "told"
    threads: 2
    resources: mem_mb=lambda wildcards, threads: 2000 * threads, runtime=5, disk_mb=100
    shell: "echo {threads} $OMP_NUM_THREADS {resources.mem_mb} {resources.runtime} {resources.disk_mb} "
           "/ $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE >{output}"
"""
SCRATCH = "scratch: {fast: {resource: tmp}}\n"


@pytest.mark.parametrize(
    ("section", "options", "told"),
    [
        ("mem: 600MiB, cpus: 1, walltime: 2m", [], "1 1 600 2 100 / 1 600"),
        ("mem: 5GiB, cpus: 3, scratch_kind: fast, scratch: 2GB", [], "3 3 5120 5 2000 / 3 5120"),
        ("mem: 600MiB, cpus: 1", ["--set-resources", "sort:mem_mb=900"], "1 1 900 5 100 / 1 900"),
        (
            "mem: 600MiB, cpus: 1",
            ["--set-resources", "sort:mem=900MB", "--set-threads", "sort=3"],
            "3 3 900 5 100 / 3 900",
        ),
        ("mem: 600MiB", ["--set-resources", "sort:runtime=7", "--resources", "mem_mb=9000"], "2 2 600 7 100 / 2 600"),
    ],
    ids=["lowered", "raised", "the command line wins", "in any unit", "only where it speaks"],
)
def test_a_rule_is_told_what_a_profile_gave_it(slurm, tmp_path, section, options, told):
    Path("Snakefile").write_text(SORT)
    Path("anybatch.yaml").write_text(f"{SCRATCH}jobs: {{sort: {{{section}}}}}")
    snakemake(tmp_path, slurm.environment, *options).succeeds()
    assert Path("told").read_text().strip() == told


def test_a_retry_is_told_of_its_larger_memory(slurm, tmp_path):
    Path("hog.py").write_text("import time\ndata = b'x' * 400_000_000\ntime.sleep(4)")
    Path("Snakefile").write_text(
        'rule hog:\n    output: "told"\n    retries: 1\n    resources: mem_mb=300\n'
        '    shell: "python hog.py; echo {resources.mem_mb} >{output}"\n'
    )
    snakemake(tmp_path, slurm.environment).succeeds()
    assert Path("told").read_text() == "600\n"


FLOW = """
import json, os
from toil.common import Toil
from toil.job import Job
def look(job):
    return [job.cores, job.memory >> 20, job.disk, os.environ["OMP_NUM_THREADS"]]
if __name__ == "__main__":
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        print(json.dumps(toil.start(Job.wrapJobFn(look, cores=1, memory="4G", disk="1M"))))
"""
TOOL = """
cwlVersion: v1.2
class: CommandLineTool
requirements: {ResourceRequirement: {coresMin: 1, ramMin: 4000}}
baseCommand: echo
arguments: [$(runtime.cores), $(runtime.ram)]
stdout: told
inputs: []
outputs: {told: stdout}
"""
FOR_TOIL = SCRATCH + "jobs: {'*': {mem: 600MiB, cpus: 3, scratch_kind: fast, scratch: 2GB}}"


def test_a_toil_job_is_told_what_a_profile_gave_it(slurm, tmp_path):
    Path("flow.py").write_text(FLOW)
    Path("anybatch.yaml").write_text(FOR_TOIL)
    assert json.loads(toil(tmp_path, slurm.environment, "flow.py").succeeds().stdout) == [3, 600, 2 * 10**9, "3"]


def test_a_cwl_tool_is_told_what_a_profile_gave_it(slurm, tmp_path):
    need_programs("node")
    Path("tool.cwl").write_text(TOOL)
    Path("anybatch.yaml").write_text(FOR_TOIL)
    toil(tmp_path, {**slurm.environment, "CWLTOOL_OPTIONS": "--no-container"}, "tool.cwl").succeeds()
    assert Path("told").read_text() == "3 600\n"


GROUP = """
rule join:
    input: "a", "b"
    output: "asked"
    group: "g"
    resources: mem_mb=300
    shell: "echo $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $(cat a b) >asked"
rule a:
    output: "a"
    group: "g"
    resources: FIRST, mem_mb=1
    shell: "echo {resources.mem_mb} >a"
rule b:
    output: "b"
    group: "g"
    threads: 2
    resources: SECOND
    shell: "echo {resources.mem_mb} >b"
"""


@pytest.mark.parametrize(
    ("first", "second", "asked"),
    [
        ("mem_mb_per_cpu=3000", "mem_mb_per_cpu=200, mem_mb=1", "3 3400 3000 400"),
        ("cpus_per_task=2, mem_mb_per_cpu=500", "mem_mb=700", "4 1700 1000 700"),
    ],
)
def test_a_group_asks_for_what_its_members_need_together(slurm, tmp_path, first, second, asked):
    Path("Snakefile").write_text(GROUP.replace("FIRST", first).replace("SECOND", second))
    snakemake(tmp_path, slurm.environment).succeeds()
    assert Path("asked").read_text().strip() == asked
