"""A job starts where the engine was launched, and sees what a local job sees."""

import json
from pathlib import Path

import pytest

from tests.runner.session import leading
from tests.support.workflows import snakemake, toil

MOVES = """
import helper
configfile: "settings.yaml"
SAMPLE = open("sheet.txt").read()
workdir: "analysis"
rule greet:
    output: "greeting.txt"
    params: f"{config['word']} {SAMPLE} {helper.NAME}"
    shell: "echo {params} $SLURM_JOB_PARTITION >{output}"
"""


@pytest.mark.parametrize("directory", [None, "elsewhere"])
def test_a_snakefile_that_changes_directory_reads_what_the_leader_read(slurm, tmp_path, directory):
    for place, word in (directory or ".", "right"), ("analysis", "wrong"), ("lib", ""):
        Path(place).mkdir(exist_ok=True)
        Path(place, "settings.yaml").write_text(f"word: {word}")
        Path(place, "sheet.txt").write_text(word)
    Path("lib/helper.py").write_text("NAME = 'imported'")
    Path("anybatch.yaml").write_text("jobs: {greet: {queue: short}}")
    Path("Snakefile").write_text(MOVES)
    options = ["--directory", directory] if directory else []
    snakemake(tmp_path, {**slurm.environment, "PYTHONPATH": "lib"}, *options).succeeds()
    (output,) = tmp_path.rglob("greeting.txt")
    assert (output.parent.name, output.read_text()) == (directory or "analysis", "right right imported short\n")


def test_variables_from_onstart_and_the_users_own_tmpdir_reach_the_job(slurm, tmp_path):
    Path("own").mkdir()
    Path("Snakefile").write_text(
        'onstart:\n    os.environ["LATE"] = "set"\n    del os.environ["GONE"]\n'
        'rule write:\n    output: os.environ["TMPDIR"] + "/out"\n    shell: "echo $LATE ${{GONE-}} $TMPDIR >{output}"\n'
    )
    snakemake(tmp_path, {**slurm.environment, "TMPDIR": f"{tmp_path}/own", "GONE": "1"}).succeeds()
    assert Path("own/out").read_text() == f"set {tmp_path}/own\n"


FLOW = """
import json, os
from toil.common import Toil
from toil.job import Job
def look():
    return os.environ["TMPDIR"]
if __name__ == "__main__":
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        print(json.dumps(toil.start(Job.wrapFn(look, memory="400M", disk="1M"))))
"""


def test_toil_can_set_tmpdir(slurm, tmp_path):
    Path("own").mkdir()
    Path("flow.py").write_text(FLOW)
    run = toil(tmp_path, slurm.environment, "flow.py", "--setEnv", f"TMPDIR={tmp_path}/own").succeeds()
    assert json.loads(run.stdout) == f"{tmp_path}/own"


@pytest.mark.parametrize("export", ["NONE", "HOME", "OTHER=1"])
def test_the_environment_arrives_whatever_is_exported(slurm, tmp_path, export):
    environment = {**slurm.environment, "MINE": "a b", "TMPDIR": str(tmp_path)}
    with leading(tmp_path, environment) as leader:
        result = leader.run("printenv MINE PATH TMPDIR; srun printenv MINE", extra=f"--export={export}")
    *_, mine, path, tmpdir, in_step = result.text.splitlines()
    assert (mine, path, tmpdir, in_step) == ("a b", environment["PATH"], str(tmp_path), "a b")


def test_a_variable_that_a_sites_wrapper_drops_arrives_and_one_that_it_sets_stands(slurm, wrappers, tmp_path):
    site = wrappers(slurm)
    site.wrap("sbatch", 'unset MINE; export THEIRS=site; exec "$REAL" "$@"')
    with leading(tmp_path, {**site.environment, "MINE": "mine", "THEIRS": "mine"}) as leader:
        assert leader.run("echo $MINE $THEIRS").text == "mine site\n"
