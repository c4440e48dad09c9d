"""A scheduler that another package registers through the entry point."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import PROJECT
from tests.support.workflows import PROGRAMS

TOY = Path(__file__).with_name("toy")


@pytest.mark.timeout(600)
def test_a_toy_scheduler_passes_the_conformance_suite(tmp_path):
    (tmp_path / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment |= {"PYTHONPATH": str(TOY), "PATH": f"{TOY / 'bin'}:{os.environ['PATH']}"}
    environment |= {"TOY_HOME": str(tmp_path / "home")}
    argv = [sys.executable, "-m", "pytest", "--real-cluster", "tests/conformance", f"--basetemp={tmp_path / 'tests'}"]
    done = subprocess.run(argv, cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert re.search(r" 11 passed, 2 skipped", done.stdout), done.stdout[-6000:]


def test_a_package_that_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "toy_scheduler.py").write_text("import no_such_module\n")
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}:{TOY}"}
    argv = [PROGRAMS / "anybatch", "explain", "--scheduler", "local"]
    done = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "The scheduler toy_scheduler:TOY cannot be loaded" in done.stderr
    assert "Traceback" not in done.stderr
