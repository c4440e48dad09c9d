"""A job that did not really run is never a success."""

import shutil
from pathlib import Path

import pytest

from tests.support.workflows import snakemake


def test_an_old_output_does_not_pass_for_new_when_the_node_cannot_see_the_input(slurm, tmp_path):
    private = Path("/var/tmp", tmp_path.name)
    private.mkdir()
    (tmp_path / "out").write_text("old")
    (tmp_path / "table").write_text("precious")
    (private / "in.txt").write_text("new")
    rule = f'rule copy:\n    input: "{private}/in.txt"\n    output: "out", update("table")\n    shell: "touch out"\n'
    (tmp_path / "Snakefile").write_text(rule)
    try:
        text = snakemake(tmp_path, slurm.environment, "--latency-wait", 1, "--forceall").fails().text
    finally:
        shutil.rmtree(private)
    assert "in.txt" in text.partition("failed: exit code 0, but it ended without having run its rule")[2]
    assert (tmp_path / "table").read_text() == "precious"


@pytest.mark.parametrize(
    ("top", "body", "script"),
    [
        ("if 'SLURM_JOB_ID' in os.environ: os._exit(0)", "pass", "{exec_job}"),
        ("", "open('out', 'w').write('half'); os._exit(0)", "{exec_job}"),
        ("", "pass", "true"),
    ],
    ids=["the Snakefile exits", "the rule exits", "the job script leaves it out"],
)
def test_exit_code_zero_is_not_enough(slurm, tmp_path, top, body, script):
    (tmp_path / "out").write_text("old")
    (tmp_path / "script").write_text(script)
    (tmp_path / "Snakefile").write_text(f'{top}\nrule make:\n    output: "out"\n    run:\n        {body}\n')
    text = snakemake(tmp_path, slurm.environment, "--forceall", "--jobscript", "script").fails().text
    assert "without having run its rule" in text
    assert not (tmp_path / "out").exists()
