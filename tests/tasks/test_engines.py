"""The examples and their relatives, through both engines on the real two-node Slurm."""

import json
import re
from pathlib import Path

import pytest

from tests.support.needs import PROJECT, need_programs
from tests.support.workflows import PROGRAMS, Run, snakemake, toil
from tests.tasks.conftest import EXAMPLES, ranks_in
from tests.tasks.images import wdl_environment

NODES = ["n1", "n1", "n2", "n2"]
HELLO = [f"{rank} 4 {node} 2 world" for rank, node in enumerate(NODES)]
COUPLED = [f"{rank} 4 {node} 1 {'air' if rank else 'ocean'}" for rank, node in enumerate(NODES)]
SUMS = [{"rank": rank, "node": node, "sum": sum(range(rank, 100, 4))} for rank, node in enumerate(NODES)]

MORE_RULES = """
from anybatch.tasks import Binary, Container, Mpi

shell.prefix("set -eu; echo body >> bodies; ")
include: "example.smk"

rule old_style:
    output: "old.txt"
    resources: mpi="srun --mpi=pmix", tasks=6
    shell: "{resources.mpi} -n {resources.tasks} ./hello old > {output}"

rule scaled:
    output: "scaled.txt"
    threads: 2
    resources: **Mpi("./hello", nodes=2, scale_by_cu=True, args=["{it's}"]).resources()
    shell: "{resources.launch} > {output}"

rule resized:
    output: "resized.txt"
    resources: **Mpi("./hello", processes=64, processes_per_node=32).resources()
    shell: "{resources.launch} > {output}"

rule imageless:
    output: "imageless.txt"
    resources: **Binary("true", container="gone.sif").resources()
    shell: "{resources.launch} > {output}"
"""

CWL_STEPS = """
cwlVersion: v1.2
class: Workflow
requirements: {InlineJavascriptRequirement: {}}
inputs: {program: File}
outputs:
  listing: {type: File, outputSource: wide/listing}
  queue: {type: File, outputSource: last/queue}
steps:
  count:
    run: {class: ExpressionTool, inputs: {}, outputs: {ranks: int}, expression: "${ return {ranks: 2 + 3}; }"}
    in: {}
    out: [ranks]
  wide:
    run: hello.cwl
    in: {program: program, ranks: count/ranks}
    out: [listing]
  first: {run: queue.cwl, in: {after: program}, out: [queue]}
  last: {run: queue.cwl, in: {after: first/queue}, out: [queue]}
"""
CWL_QUEUE = """
cwlVersion: v1.2
class: CommandLineTool
baseCommand: [sh, -c, "grep -az ^SLURM_JOB_PARTITION= /proc/$PPID/environ"]
inputs: {after: File}
stdout: queue.txt
outputs: {queue: stdout}
"""


def read_ranks(name: str) -> list[str]:
    return ranks_in(Path(name).read_text())


@pytest.fixture
def watched(slurm, wrappers):
    """The cluster's environment, in which srun notes each step in `steps`, and what it printed in `ranks`."""
    watching = wrappers(slurm)
    here = Path.cwd()
    watching.wrap(
        "srun",
        f"""case $1 in --mpi=list) exec "$REAL" "$@";; esac
        echo "$SLURM_JOB_ID $*" >> {here}/steps
        printed=$("$REAL" "$@") || exit
        echo "$printed" | tee -a {here}/ranks""",
    )
    return watching.environment


def assert_each_task_was_launched_once(count: int) -> None:
    steps = Path("steps").read_text()
    assert len(steps.splitlines()) == count, steps
    assert not re.search("snakemake|toil.worker|_toil_worker|anybatch.runner", steps.replace(str(Path.cwd()), ""))


def test_snakemake(examples, watched):
    Path("Snakefile").rename("example.smk")
    Path("Snakefile").write_text(MORE_RULES)
    targets = ["all", "old.txt", "scaled.txt", "resized.txt", "imageless.txt"]
    resize = ["--set-resources", "resized:processes=2", "resized:processes_per_node=1"]
    run = snakemake(examples, watched, *targets, *resize, "--keep-going").fails()

    assert read_ranks("hello.txt") == HELLO, run.text
    assert read_ranks("coupled.txt") == COUPLED
    assert json.loads(Path("sums.json").read_text()) == SUMS
    assert [line.split()[:2] for line in read_ranks("old.txt")] == [[str(rank), "6"] for rank in range(6)]
    assert read_ranks("scaled.txt") == [f"{rank} 4 {node} 1 {{it's}}" for rank, node in enumerate(NODES)]
    assert read_ranks("resized.txt") == ["0 2 n1 1 -", "1 2 n2 1 -"]
    assert Path("bodies").read_text().split() == ["body"] * 6
    assert_each_task_was_launched_once(6)
    assert f"imageless: The image {examples}/gone.sif does not exist" in run.text


def test_snakemakes_local_executor(examples, slurm):
    Run([PROGRAMS / "snakemake", "--cores", 4], examples, slurm.environment).succeeds()
    assert [line.split()[:2] + line.split()[3:] for line in read_ranks("hello.txt")] == [
        [str(rank), "4", "2", "world"] for rank in range(4)
    ]
    assert [line.split()[-1] for line in read_ranks("coupled.txt")] == ["ocean", "air", "air", "air"]
    assert [part["sum"] for part in json.loads(Path("sums.json").read_text())] == [part["sum"] for part in SUMS]


def test_toil(examples, watched):
    """Each job here is a lone child that Toil would run in its parent's allocation."""
    run = toil(examples, {**watched, "TMPDIR": "/var/tmp", "ANYBATCH_SCHEDULER": "auto"}, "pipeline.py").succeeds()
    assert json.loads(run.stdout) == SUMS
    assert read_ranks("ranks") == sorted(HELLO + COUPLED)
    assert_each_task_was_launched_once(3)


def test_cwl_mpi_requirement_gets_an_allocation_of_its_size(examples, watched):
    """More ranks than a node has CPUs: for a lone tool, and for a step whose count comes from another."""
    Path("steps.cwl").write_text(CWL_STEPS)
    Path("queue.cwl").write_text(CWL_QUEUE)
    runs = {}
    for ranks, options, workflow, inputs in (
        (6, [], "hello.cwl", ["--ranks", 6]),
        (5, ["--mpi-config-file", examples / "mpi.yaml"], "steps.cwl", []),
    ):
        directory = examples / str(ranks)
        directory.mkdir()
        (directory / "anybatch.yaml").write_text("jobs:\n  '*.last.*': {queue: short}\n")
        command = [PROGRAMS / "toil-cwl-runner", "--batchSystem", "anybatch", "--enable-ext", "--jobStore", "store"]
        command += [*options, examples / workflow, "--program", examples / "hello", *inputs]
        runs[ranks] = Run(command, directory, {**watched, "TOIL_HISTORY": "False", "TMPDIR": "/var/tmp"})
    for ranks, run in runs.items():
        run.succeeds()
        lines = [line.split() for line in read_ranks(f"{ranks}/ranks.txt")]
        assert [line[:2] for line in lines] == [[str(rank), str(ranks)] for rank in range(ranks)]
        assert {line[2] for line in lines} == {"n1", "n2"}
        assert not list(Path(str(ranks)).glob(".anybatch-*"))
    assert_each_task_was_launched_once(2)
    assert Path("5/queue.txt").read_text() == "SLURM_JOB_PARTITION=short\0", (
        "a step that the profile names was chained to its parent"
    )


def test_wdl_runs_in_an_offline_image(slurm, tmp_path):
    need_programs("apptainer", "singularity")
    environment = {**slurm.environment, **wdl_environment(tmp_path / "images")}
    options = ["--container", "singularity", "--input", '{"fan.labels": ["a", "b", "c"]}', "--outputDirectory", "out"]
    run = toil(tmp_path, environment, PROJECT / "benchmark/workloads/scatter.wdl", *options).succeeds()
    assert Path(json.loads(run.stdout)["fan.result"]).read_text() == "a\nb\nc\n"


def test_the_manuals_examples_are_the_files_that_run_here():
    page = (PROJECT / "docs" / "tasks.md").read_text()
    blocks = re.findall(r'```\w+ title="examples/tasks/(\S+)"\n(.*?)```', page, re.DOTALL)
    assert len(blocks) >= 3
    for name, text in blocks:
        assert text in (EXAMPLES / name).read_text()
