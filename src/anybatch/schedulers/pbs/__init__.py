"""OpenPBS, PBS Pro and Torque."""

import re
from dataclasses import replace
from functools import partial

from anybatch.schedulers.base import Descriptor, Probe
from anybatch.schedulers.pbs import dialect, launch


def _objection(version: str, run: Probe) -> str | None:
    """Both answer this with their server down."""
    said = run("qstat", "--version").text
    if re.search(version, said):
        return None
    if re.search(r"\b([SUAO]?GE|OGS/GE|OCS) \d", said):
        return "The qsub on PATH is Grid Engine's, which is not supported."
    return f"'qstat --version' names neither PBS nor Torque: {said[:200]!r}."


PBS = Descriptor(
    "pbs",
    f"{__name__}.openpbs:Pbs",
    ("qsub", "qstat"),
    dialect.PbsDialect(),
    launch.PBS,
    partial(_objection, r"pbs_version\s*="),
    answers=lambda run: run("qstat", "-B").code == 0,
)
TORQUE = replace(
    PBS,
    name="torque",
    scheduler=f"{__name__}.torque:Torque",
    launch=launch.TORQUE,
    objection=partial(_objection, r"(?im)^version:\s*(\d|master)"),
)
