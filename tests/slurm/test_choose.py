import pytest

from anybatch.errors import ConfigError
from anybatch.schedulers.registry import detect, open_scheduler
from anybatch.settings import Settings
from tests.support.wrappers import Wrappers

SLURM = {"sbatch": "", "squeue": "", "scontrol": "echo 'Slurmctld(primary) at head is UP'"}
RETIRED_SLURM = {**SLURM, "scontrol": "echo 'Slurmctld(primary) at head is DOWN'; exit 1"}
LSF = {"bsub": "", "bjobs": "", "lsid": "echo 'IBM Spectrum LSF Standard 10.1.0.6, May 25 2018'"}
PBS = {"qsub": "", "qstat": "echo 'pbs_version = 23.06.06'"}
TORQUE = {"qsub": "", "qstat": "echo 'Version: 6.1.3' >&2; echo 'Commit: 4f2a' >&2"}
GRID_ENGINE = {"qsub": "", "qstat": "echo 'SGE 8.1.9'; echo 'usage: qstat [options]'; exit 1"}
SLURMS_WRAPPERS = dict.fromkeys(("qsub", "qstat", "bsub", "bjobs", "lsid"), "use Slurm ':all';")
HOME_MADE_LSF = {**LSF, "lsid": "echo 'Slurm 20.02.3, Feb 1 2020'"}


def install(directory, programs):
    wrappers = Wrappers(directory, {"PATH": str(directory / "nothing")})
    for program, script in programs.items():
        wrappers.wrap(program, script)
    return wrappers


@pytest.mark.parametrize(
    ("programs", "name", "commands"),
    [
        (SLURM, "slurm", 0),
        (SLURM | SLURMS_WRAPPERS, "slurm", 0),
        (LSF, "lsf", 0),
        (PBS, "pbs", 1),
        (TORQUE, "torque", 1),
        (SLURM | GRID_ENGINE, "slurm", 1),
        (LSF | GRID_ENGINE, "lsf", 1),
        (SLURM | HOME_MADE_LSF, "slurm", 2),
        (RETIRED_SLURM | LSF, "lsf", 2),
        (RETIRED_SLURM | PBS, "pbs", 3),
    ],
)
def test_the_real_scheduler_is_picked_in_few_commands(tmp_path, programs, name, commands):
    wrappers = install(tmp_path, programs)
    assert detect(wrappers.environment) == name
    assert wrappers.calls.total() == commands


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ({}, "sbatch and squeue.*bsub and bjobs.*qsub and qstat"),
        ({"sbatch": ""}, "but no squeue"),
        (GRID_ENGINE, "Grid Engine"),
        (SLURMS_WRAPPERS, "Slurm's wrappers"),
        (SLURM | LSF, "more than one scheduler: slurm and lsf"),
    ],
)
def test_it_never_guesses_and_says_how_to_choose(tmp_path, programs, message):
    with pytest.raises(ConfigError, match=f"{message}.*ANYBATCH_SCHEDULER"):
        open_scheduler(Settings(), install(tmp_path, programs).environment)


@pytest.mark.parametrize("name", ["slurm", "lsf", "pbs", "torque", "local"])
def test_a_named_scheduler_opens_with_no_cluster(tmp_path, name):
    scheduler = open_scheduler(Settings(scheduler=name), {"PATH": str(tmp_path)})
    assert scheduler.name == name
    assert scheduler.site.array_limit >= 1
