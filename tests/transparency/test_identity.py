"""No job meets another's files through the scheduler's id, and what needs the real id still works."""

import os
import subprocess
from pathlib import Path

import pytest

from anybatch.runner.job_dirs import JobDirs
from tests.runner.session import customised, leading
from tests.support.needs import need_programs
from tests.support.waiting import wait_for
from tests.support.workflows import snakemake

WHOLE_NODE = {"cpus": 4}


def run_all(leader, script, count=5, **request):
    """Two run at a time, so some are the first of an array's elements and some are later ones."""
    results = [wait() for wait in [leader.start(script, **WHOLE_NODE, **request) for _ in range(count)]]
    assert all(result.outcome.succeeded for result in results), [result.message for result in results]
    return results


def reused(results):
    return len({result.allocation for result in results}) < len(results)


def test_each_job_has_an_id_of_its_own_that_is_a_number(cluster, tmp_path):
    variable = cluster.open().names.id[0]
    with leading(tmp_path, cluster.environment) as leader:
        results = run_all(leader, f'id=${{{variable}%%.*}}; ((id < 2 ** 31)) && mkdir "$((id))" "id ${variable}"')
    assert reused(results)


def test_slurms_commands_and_steps_take_a_later_jobs_id(slurm, tmp_path):
    script = """set -e
        [ "$(srun printenv SLURM_JOB_ID SLURM_JOBID | sort -u)" = $SLURM_JOB_ID ]
        [ "$(echo in | srun --jobid $SLURM_JOB_ID cat)" = in ]
        [ "$(srun echo $SLURM_JOB_ID)" = $SLURM_JOB_ID ]
        [ "$(squeue -h -j $SLURM_JOB_ID -o %T)" = RUNNING ]
        scontrol update JobId=$SLURM_JOB_ID Comment=mine
        [ $(scontrol -o show job $SLURM_JOB_ID | grep -c Comment=mine) = 1 ]"""
    with leading(tmp_path, slurm.environment) as leader:
        assert reused(run_all(leader, script))
    assert not any("runs again" in text for text in leader.said)


def test_mpirun_works_in_a_later_job(slurm, tmp_path):
    need_programs("mpirun.openmpi")
    with leading(tmp_path, slurm.environment) as leader:
        options = "--allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo"
        results = run_all(leader, f"mpirun.openmpi {options} -n 2 echo rank", count=3)
    assert reused(results)
    assert [result.text.count("rank") for result in results] == [2] * 3


def test_a_job_that_cancels_itself_cancels_no_other(slurm, tmp_path):
    script = """
        touch ready.$$; until [ $(ls ready.* | wc -l) = 3 ]; do sleep 0.1; done
        if [ $SLURM_JOB_ID = $(squeue -h -o %F | sort -u) ]; then scancel $SLURM_JOB_ID; sleep 100; fi
        until [ $(squeue -h -t R | wc -l) -lt 3 ]; do sleep 0.2; done; sleep 2"""
    with leading(tmp_path, slurm.environment) as leader:
        causes = [wait().outcome.cause for wait in [leader.start(script) for _ in range(3)]]
    assert sorted(causes) == ["cancelled", "success", "success"]


def test_a_tool_that_gets_round_the_wrappers_is_given_the_real_id_at_no_cost(slurm, tmp_path):
    with leading(tmp_path, slurm.environment) as leader:
        results = run_all(leader, "/usr/bin/srun true")
    assert not reused(results)
    assert any("it needs the scheduler's own job id" in text for text in leader.said)


@pytest.fixture
def site(start_slurm, tmp_path):
    """Its prolog makes a directory for each job, and with `variable` tells the job where."""

    def start(*, variable):
        for name, line in ("prolog", "mkdir -p {}"), ("task_prolog", "echo export SLURM_TMPDIR={}" if variable else ""):
            Path(name).write_text(f"#!/bin/sh\n{line.format('/var/tmp/local/$SLURM_JOB_ID')}\n")
            Path(name).chmod(0o755)
        return start_slurm(conf=[f"Prolog={tmp_path}/prolog", f"TaskProlog={tmp_path}/task_prolog"])

    return start


@pytest.mark.parametrize("place", ["/var/tmp/local/$SLURM_JOB_ID", "$SLURM_TMPDIR"])
def test_a_directory_that_the_prolog_made_is_there_and_empty_for_each_job(site, tmp_path, place):
    uses = f'set -e; cd {place}; [ -z "$(ls -A)" ]; touch mine'
    with leading(tmp_path, site(variable="TMPDIR" in place).environment) as leader:
        assert reused(run_all(leader, f"{uses}; rm mine"))
        run_all(leader, uses, name="litters")
    assert not any("runs again" in text for text in leader.said)


def test_where_that_directory_cannot_have_a_second_name_each_job_gets_an_allocation(site, tmp_path):
    refuse = "import os; os.symlink = lambda a, b, real=os.symlink: real(a, '/' if '/local/' in b else b)"
    with leading(tmp_path, customised(tmp_path, refuse, site(variable=False).environment)) as leader:
        assert not reused(run_all(leader, "cd /var/tmp/local/$SLURM_JOB_ID"))


def test_a_directory_with_files_in_it_is_not_taken_for_the_sites(tmp_path):
    for name in ("new/4711", "old/4711", "new/47110"):
        Path(name).mkdir(parents=True)
    Path("old/4711/result").touch()
    assert JobDirs("4711", {"A": f"{tmp_path}/new/4711/x"}).link("9") == [f"{tmp_path}/new/9"]


def test_a_job_that_leaves_shared_memory_is_its_allocations_last(slurm, tmp_path):
    litter = Path("/dev/shm", f"{tmp_path.name}-{os.getpid()}")
    try:
        with leading(tmp_path, slurm.environment) as leader:
            assert not reused(run_all(leader, f"mktemp {litter}.XXXXXX", count=3))
    finally:
        subprocess.run(f"rm -f {litter}.*", shell=True, check=True)


def test_a_tmpdir_resource_that_is_named_after_the_job_is_each_jobs_own(slurm, tmp_path):
    Path("Snakefile").write_text(
        'rule all:\n    input: expand("{n}.out", n=range(4))\n'
        'rule use:\n    output: "{n}.out"\n    threads: 4\n'
        '    shell: "touch $TMPDIR/{wildcards.n}; ls $TMPDIR >{output}"\n'
    )
    snakemake(tmp_path, slurm.environment, "--default-resources", f"tmpdir={tmp_path}/t/$SLURM_JOB_ID").succeeds()
    assert [Path(f"{n}.out").read_text() for n in range(4)] == [f"{n}\n" for n in range(4)]
    wait_for(lambda: not slurm.live_jobs(), "an empty queue")
