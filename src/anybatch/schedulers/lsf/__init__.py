"""IBM Spectrum LSF, and its descendants OpenLava and volclava."""

from anybatch.schedulers.base import Descriptor
from anybatch.schedulers.lsf import dialect, launch

LSF = Descriptor(
    "lsf",
    f"{__name__}.scheduler:Lsf",
    ("bsub", "bjobs"),
    dialect.LsfDialect(),
    launch.LSF,
    # Slurm ships an lsid too.
    answers=lambda run: run("lsid").code == 0 and "\nSlurm " not in f"\n{run('lsid').stdout}",
)
