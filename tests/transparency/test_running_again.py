"""One attempt is one run, a free rerun starts clean, and only the very same job is adopted."""

from pathlib import Path
from unittest.mock import MagicMock

import pytest
import snakemake as engine

from anybatch.engines.snakemake.fingerprint import Fingerprints
from anybatch.model.shape import Shape
from tests.support.waiting import wait_for
from tests.support.workflows import snakemake


@pytest.mark.parametrize(
    "rule",
    [
        '    shell: "echo {resources.mem_mb} >>runs; false"\n',
        '    group: "g"\n    run: shell("echo {resources.mem_mb} >>runs; false")\n',
    ],
    ids=["alone", "as a process of a group"],
)
def test_a_rules_retries_are_the_leaders(slurm, tmp_path, rule):
    resources = "    resources: mem_mb=lambda wildcards, attempt: 400 * attempt\n"
    Path("Snakefile").write_text(f'rule fails:\n    output: "out"\n    retries: 2\n{resources}{rule}')
    snakemake(tmp_path, slurm.environment).fails()
    runs = Path("runs").read_text().split()
    assert runs == ["400", "800", "1200"] if "group" not in rule else len(runs) == 3


UPDATES = """
rule append:
    output: update("table"), update("new"), update(directory("tree"))
    shell:
        "echo row | tee -a table new >>tree/part; "
        "if mkdir once; then kill -9 $(ps -o ppid= -p $PPID); sleep 100; fi; exit {config[code]}"
"""


@pytest.mark.parametrize(("code", "table"), [(0, "old\nrow\n"), (1, "old\n")])
def test_a_free_rerun_finds_update_outputs_as_the_first_run_did(slurm, tmp_path, code, table):
    Path("Snakefile").write_text(UPDATES)
    Path("tree").mkdir()
    for path in ("table", "tree/part"):
        Path(path).write_text("old\n")
    run = snakemake(tmp_path, slurm.environment, "--forceall", "--config", f"code={code}")
    assert run.wait() == code, run.text
    assert "runs again, at no cost in retries" in run.text
    assert Path("table").read_text() == Path("tree/part").read_text() == table
    assert [path.read_text() for path in tmp_path.glob("new")] == ([] if code else ["row\n"])


WORK = """
def value():
    return "{function}" + config["value"] + os.environ["SETTING"]
rule work:
    output: "out"
    run:
        shell("exec 9>lock; flock --nonblock 9; echo started >>runs; until [ -e go ]; do sleep 0.2; done")
        open(output[0], "w").write(value())
"""


@pytest.mark.parametrize("change", ["nothing", "link", "config", "function", "variable", "forced"])
def test_a_dead_leaders_job_is_adopted_only_if_it_is_the_very_same(slurm, tmp_path, change):
    def start(changed=None, *more):
        function, value, setting = ("b" if changed == name else "a" for name in ("function", "config", "variable"))
        Path("Snakefile").write_text(WORK.format(function=function))
        environment = {**slurm.environment, "SETTING": setting, "SSH_TTY": str(changed)}
        snakefile = ["--snakefile", "link/Snakefile"] if changed == "link" else []
        return snakemake(tmp_path, environment, "--nolock", *snakefile, *more, "--config", f"value={value}")

    Path("link").symlink_to(tmp_path)
    with start() as first:
        wait_for(Path("runs").exists, "the job")
        first.process.kill()
    adopted = change in ("nothing", "link")
    with start(change, "--rerun-incomplete", *["--forceall"] * (change == "forced")) as second:
        wait_for(lambda: "Adopted" in second.text or Path("runs").read_text().count("\n") == 2, "the new run's job")
        Path("go").touch()
        second.succeeds()
    assert Path("runs").read_text().count("\n") == (1 if adopted else 2)
    assert Path("out").read_text() == {"function": "baa", "config": "aba", "variable": "aab"}.get(change, "aaa")


def test_with_a_database_for_metadata_jobs_write_no_metadata_files(slurm, tmp_path):
    if engine.__version__.startswith("8."):
        pytest.skip("Snakemake 8 has no database backend")
    Path("Snakefile").write_text('rule make:\n    output: "out"\n    shell: "touch out"\n')
    snakemake(tmp_path, slurm.environment, "--persistence-backend", "db").succeeds()
    assert not list(tmp_path.glob(".snakemake/metadata/*"))


@pytest.mark.parametrize("part", ["input", "_code", "_params", "_software_stack_hash"])
def test_a_fingerprint_changes_with_all_that_snakemake_would_rerun_for(tmp_path, part):
    Path("in").write_text("a")
    workflow, job = MagicMock(), MagicMock(input=["in"], output=[], shellcmd="true", wildcards_dict={})
    job.is_group.return_value, job.rule.script, job.rule.notebook, job.rule.is_run = False, None, None, False
    fingerprints = Fingerprints(workflow, [])
    before = fingerprints.of(job, Shape())
    assert before == fingerprints.of(job, Shape()) is not None
    if part == "input":
        Path("in").write_text("bb")
    else:
        getattr(workflow.persistence, part).return_value = "changed"
    assert fingerprints.of(job, Shape()) != before
