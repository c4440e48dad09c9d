"""Slurm."""

from anybatch.schedulers.base import Descriptor
from anybatch.schedulers.slurm import dialect, launch

SLURM = Descriptor(
    "slurm",
    f"{__name__}.scheduler:Slurm",
    ("sbatch", "squeue"),
    dialect.SlurmDialect(),
    launch.SLURM,
    answers=lambda run: "UP" in run("scontrol", "ping").stdout.split(),
)
