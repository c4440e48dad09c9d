"""With an engine's verbose flag, the log shows each scheduler command, its answer and each decision."""

import logging
import os
import re

import pytest

from anybatch.schedulers.commands import Commands
from tests.packaging.test_engine_internals import ONE_TOIL_JOB
from tests.support.workflows import snakemake, toil

SECRET = "open-sesame-4711"
TRAIL = ("Running: sbatch", r"sbatch ended with 0: \d+", "Allocation 1 .* is busy", "is sent job 1", "JobEnded")


@pytest.mark.parametrize("verbose", [False, True])
@pytest.mark.parametrize("engine", ["snakemake", "toil"])
def test_the_trail_is_there_only_when_asked_for_and_holds_no_secret(slurm, tmp_path, engine, verbose):
    (tmp_path / "Snakefile").write_text('rule make:\n    output: "out"\n    shell: "touch out"\n')
    (tmp_path / "flow.py").write_text(ONE_TOIL_JOB)
    (tmp_path / "anybatch.yaml").write_text(f"defaults:\n  extra: --export=ALL,PLAIN={SECRET}\n")
    environment = {**slurm.environment, "API_TOKEN": SECRET}
    if engine == "snakemake":
        run = snakemake(tmp_path, environment, *["--verbose"] * verbose)
    else:
        run = toil(tmp_path, environment, "flow.py", *["--logDebug"] * verbose)
    ours = "\n".join(re.findall("anybatch: .*", run.succeeds().text))
    assert [bool(re.search(line, ours)) for line in TRAIL] == [verbose] * len(TRAIL), ours
    assert SECRET not in ours


@pytest.mark.parametrize(
    "words",
    [
        ["-v", f"A={SECRET}"],
        ["-env", f"all,A={SECRET}"],
        [f"--export=A={SECRET}"],
        ["--export", f"A={SECRET}"],
        [f"--comment=db_password={SECRET}"],
        [f"Variable_List = A=1,\n\tB={SECRET}"],
    ],
)
def test_variables_in_a_command_are_hidden(words):
    logger, records = logging.getLogger("anybatch.schedulers.commands"), []
    handler = logging.Handler()
    handler.emit = lambda record: records.append(record.getMessage())
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        Commands(os.environ, 10).run(["true", *words])
        Commands({**os.environ, "MY_TOKEN": SECRET}, 10).run(["printenv", "MY_TOKEN"])
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
    assert [line.count("***") for line in records] == [1, 0, 0, 1]
    assert SECRET not in "".join(records)
