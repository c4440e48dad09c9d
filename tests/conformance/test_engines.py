"""Both engines, with the scheduler left to be detected. Each job notes its allocation and an awkward variable."""

from pathlib import Path

import pytest

from tests.support.workflows import snakemake, toil

WORKFLOWS = Path(__file__).parent / "workflows"
ODD_TEXT = "a b,'c' \"d\" $(touch executed) %j é\nsecond line"


@pytest.fixture
def environment(cluster):
    return {**cluster.environment, "ODD_TEXT": ODD_TEXT, "ID_VARIABLE": cluster.open().names.id[0]}


def assert_all_ran_in_allocations(directory):
    for number in range(3):
        allocation, _, text = (directory / f"part{number}.txt").read_text().partition("\n")
        assert allocation[0].isdecimal()
        assert text == ODD_TEXT
    assert not list(directory.rglob("executed"))


def test_snakemake(cluster, environment, tmp_path):
    arguments = ["--snakefile", WORKFLOWS / "Snakefile", "--keep-going", "--latency-wait", 60]
    run = snakemake(tmp_path, environment, "whole.txt", "broken.txt", *arguments).fails(2 * cluster.patience + 60)
    assert (tmp_path / "whole.txt").exists(), run.text
    assert_all_ran_in_allocations(tmp_path)
    assert (tmp_path / "whole.txt").read_text().count(ODD_TEXT) == 3
    assert not (tmp_path / "broken.txt").exists()
    assert "its last words" in run.text


def test_toil(cluster, environment, tmp_path):
    run = toil(tmp_path, environment, WORKFLOWS / "parts.py", "--retryCount", 1).succeeds(2 * cluster.patience + 60)
    assert run.stdout.split() == ["0", "1", "2"]
    assert_all_ran_in_allocations(tmp_path)
    assert (tmp_path / "attempts.txt").read_text() == "x" * 2
