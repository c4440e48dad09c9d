"""Both engines on a site that hides its configuration, with a job that LSF suspends and loses touch with."""

import pytest

from tests.lsf.cluster import LsfCluster
from tests.lsf.standin.installation import Installation
from tests.support.waiting import wait_for
from tests.support.workflows import snakemake, toil

COMMAND = "echo x >>starts; until [ -e released ]; do sleep 0.1; done; echo finished >>result"
SNAKEFILE = f"""
rule wait:
    output: "result"
    threads: 2
    resources: mem_mb=2048
    shell: "echo partial >result; {COMMAND}"
"""
TOIL_WORKFLOW = f"""
import os, subprocess
from toil.common import Toil
from toil.job import Job

def wait(directory):
    subprocess.run("echo partial >result; {COMMAND}", shell=True, check=True, cwd=directory)

if __name__ == "__main__":
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        toil.start(Job.wrapFn(wait, os.getcwd(), cores=2, memory="2GiB", disk="1M"))
"""


def start_snakemake(directory, environment):
    (directory / "Snakefile").write_text(SNAKEFILE)
    return snakemake(directory, environment, "--retries", 2, "--seconds-between-status-checks", 1)


def start_toil(directory, environment):
    (directory / "wait.py").write_text(TOIL_WORKFLOW)
    return toil(directory, environment, directory / "wait.py", "--retryCount", 2)


@pytest.mark.parametrize("start", [start_snakemake, start_toil])
def test_no_admin_commands_a_lost_host_and_suspension(start, tmp_path, tmp_path_factory):
    site = Installation(version="9.1.3", unit="GB", forbidden=("badmin", "lsadmin", "bparams"))
    overrides = {"ANYBATCH_SITE": "unit=GB", "ANYBATCH_POLL_INTERVAL": "1s"}
    with (
        LsfCluster(tmp_path_factory.mktemp("lsf"), site) as cluster,
        start(tmp_path, cluster.environment | overrides) as run,
    ):
        wait_for(lambda: (tmp_path / "starts").exists() or run.process.poll() is not None, "the job to start")
        assert len(cluster.live_jobs()) == 1, run.text
        [id] = cluster.live_jobs()
        request = cluster.request_of(id)
        assert (request.reserved, request.memory_limit, request.one_host) == (2**31, 2**31, True)

        def polls():
            return sum(call[0] == "bjobs" for call in cluster.server.calls)

        for state in ("UNKWN", "RUN", "SSUSP", "USUSP"):
            cluster.show_as(id, state)
            before = polls()
            wait_for(lambda before=before: polls() > before, f"a poll in {state}")
        wait_for(lambda: "is suspended" in run.text, "the warning")
        cluster.show_as(id, None)
        (tmp_path / "released").touch()
        run.succeeds()
        assert list(cluster.master.machine.jobs) == [id]

    assert (tmp_path / "starts").read_text() == "x\n"
    assert (tmp_path / "result").read_text() == "partial\nfinished\n"
    assert "is unreachable" in run.text
    assumed = next(line for line in run.text.splitlines() if "Assumed" in line)
    assert "memory_reservation=node" in assumed and "memory_limit=job" in assumed and " unit=" not in assumed
    assert "Traceback" not in run.text
