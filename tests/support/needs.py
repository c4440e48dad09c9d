"""Tests that need a real component skip without it, unless ANYBATCH_REQUIRE_ALL=1 turns that into a failure."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]


def need(available: object, reason: str) -> None:
    """`reason` says what is missing, such as "Open MPI is not installed"."""
    if available:
        return
    if os.environ.get("ANYBATCH_REQUIRE_ALL") == "1":
        pytest.fail(f"{reason}, and ANYBATCH_REQUIRE_ALL=1 forbids skipping", pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def need_programs(*programs: str) -> None:
    missing = [program for program in programs if not shutil.which(program)]
    need(not missing, f"not on PATH: {', '.join(missing)}")


def shared_path(relative: str) -> Path:
    """Other people's data, which is kept beside the checkout. Only this may be missing in CI."""
    path = PROJECT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent", allow_module_level=True)
    return path
