"""The run directory on a file system that misbehaves."""

import errno
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.dispatch.cleanup import prune_logs
from anybatch.dispatch.jobs import Command, JobSpec
from anybatch.dispatch.recovery import abandoned_runs
from anybatch.dispatch.run_io import RunIO
from anybatch.rundir import lines, record
from anybatch.rundir.layout import RunDir, log_name
from anybatch.rundir.messages import Hello, Report
from tests.runner.session import customised, leading
from tests.support.isolation import isolate
from tests.support.needs import need
from tests.support.waiting import wait_for


def test_each_ticket_has_one_taker(tmp_path):
    run = RunDir.create(str(tmp_path))
    with ThreadPoolExecutor(16) as pool:
        won = pool.map(lambda taker: [t for t in range(900, 1200) if run.claim(t, str(taker))], range(16))
    assert sorted(ticket for tickets in won for ticket in tickets) == list(range(900, 1200))


def test_a_claim_that_reports_failure_after_it_succeeded_is_won(tmp_path, monkeypatch):
    def resent(target, path, symlink=os.symlink):
        symlink(target, path)
        raise FileExistsError(errno.EEXIST, "the reply was lost")

    run = RunDir.create(str(tmp_path))
    monkeypatch.setattr(os, "symlink", resent)
    assert run.claim(1, "us")
    assert not run.claim(1, "them")


@given(st.lists(st.tuples(st.text(), st.binary(max_size=30))))
def test_damage_between_lines_loses_none_of_them(tmp_path_factory, entries):
    path = tmp_path_factory.mktemp("lines") / "reports"
    path.touch()
    reader, read = lines.Reader(str(path), Report), []
    for host, damage in entries:
        lines.append(str(path), [Hello(host)])
        with path.open("ab") as file:
            file.write(b'{"is":"Ended","ticket":1,' + damage)
        read += reader.read()
    assert read + reader.read(final=True) == [Hello(host) for host, _ in entries]


def test_data_that_shows_late_is_waited_for(tmp_path):
    path, line = tmp_path / "reports", lines.encode(Hello("n1")).encode() + b"\n"
    reader = lines.Reader(str(path), Report)
    path.write_bytes(bytes(len(line)) + line)
    assert reader.read() == []
    path.write_bytes(line * 2)
    assert reader.read() == [Hello("n1")] * 2


@given(st.text(), st.text() | st.sampled_from(["/data/run1/", "../..", "x" * 9000]))
def test_no_text_decides_where_a_log_lands(name, label):
    _, folder, file = os.path.normpath(log_name(7, name, label)).split("/")
    assert file.endswith("7.log")
    assert max(len(folder.encode()), len(file.encode())) < 255


def test_jobs_end_although_listings_show_nothing(leader, monkeypatch):
    monkeypatch.setattr(RunIO, "unread", lambda io: [])
    assert all(wait().outcome.succeeded for wait in [leader.start("true") for _ in range(10)])


FILL = "cat /dev/zero >small/filler; for n in $(seq 200); do : >small/filler$n; done"


@pytest.fixture
def small(tmp_path, monkeypatch):
    need(os.geteuid() == 0 and isolate(), "mounting a small file system needs root and a private namespace")
    monkeypatch.chdir(tmp_path)
    small = tmp_path / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=200", "none", small], check=True)
    yield small
    subprocess.run(["umount", "--lazy", small], check=True)


def make_room(small):
    for filler in small.glob("filler*"):
        filler.unlink()


def test_a_full_disk_costs_a_pause_and_no_result(tmp_path, small):
    with leading(tmp_path, os.environ, scheduler="local", dir=str(small)) as leader:
        waits = [leader.start(f"{FILL}; echo ran >>runs.txt")]
        wait_for(Path("runs.txt").exists, "the disk to fill")
        waits += [leader.start("echo ran >>runs.txt", name="x" * 5000) for _ in range(3)]
        wait_for(lambda: any("No space left on device" in text for text in leader.said), "the warning")
        make_room(small)
        assert [wait().outcome.succeeded for wait in waits] == [True] * 4
    assert Path("runs.txt").read_text() == "ran\n" * 4


def test_a_disk_that_stays_full_costs_the_allocation_and_not_the_result(tmp_path, small):
    environment = customised(tmp_path, "from anybatch.runner import mailbox; mailbox.PATIENCE_SECONDS = 1")
    with leading(tmp_path, environment, scheduler="local", dir=str(small), poll_interval="1s") as leader:
        # The second half leaves no room in the last block of the runner's reports.
        wait = leader.start(f'{FILL}; yes "" >>small/runs/*/work/mail/1.reports; echo ran >>runs.txt')
        assert wait().outcome.succeeded
        wait_for(lambda: any("Is the disk or the quota full?" in text for text in leader.said), "the warning")
        make_room(small)
    assert Path("runs.txt").read_text() == "ran\n"


def test_a_full_disk_keeps_no_idle_allocation_and_fails_no_job(slurm, tmp_path, small):
    # Mounts that are made now do not reach the nodes of the cluster, so they use the leader's.
    environment = customised(
        tmp_path, "from anybatch.runner import mailbox; mailbox.PATIENCE_SECONDS = 1", slurm.environment
    )
    run_files = f"/proc/{os.getpid()}/root{small}"
    with leading(tmp_path, environment, dir=run_files, poll_interval="1s") as leader:
        wait = leader.start("echo ran >>runs.txt", extra="--begin=now+5")
        (first,) = wait_for(slurm.live_jobs, "the submission")
        subprocess.run(["bash", "-c", f'{FILL}; yes "" >>{leader.session.run.record}'], check=False)
        wait_for(lambda: first not in slurm.live_jobs(), "the allocation to be given back")
        wait_for(lambda: any("No space left on device" in text for text in leader.said), "the warning")
        assert slurm.live_jobs() == []
        make_room(small)
        assert wait().outcome.succeeded
    assert Path("runs.txt").read_text() == "ran\n"


def test_only_old_successful_logs_are_pruned(leader):
    ended = []
    for command in ("true", "false"):
        plan = leader.planner.plan(command, [])
        leader.session.submit(JobSpec(command, "", plan, Command([command]), lambda *end: ended.append(end)))
    elsewhere = leader.run("true").log
    wait_for(lambda: len(ended) == 2, "both jobs")
    leader.session.close()
    logs = Path(leader.session.run.logs)
    assert {path.parent.name for path in logs.rglob("*.log")} == {"true", "false"}
    prune_logs(str(leader.directory / "runs"), keep_seconds=0)
    assert {path.parent.name for path in logs.rglob("*.log")} == {"false"}
    assert elsewhere.exists()


@pytest.mark.parametrize(
    ("engine", "scheduler", "workflow", "found"),
    [("toil", "slurm", "a", 1), ("toil", "slurm", "b", 0), ("snakemake", "slurm", "a", 0), ("toil", "lsf", "a", 0)],
)
def test_a_dead_run_is_taken_over_only_by_its_own_workflow(tmp_path, engine, scheduler, workflow, found):
    run = RunDir.create(str(tmp_path))
    lines.append(run.record, [record.RunStarted(1.0, 1, "toil", "slurm", str(tmp_path), "host", 1, "a")])
    assert len(list(abandoned_runs(str(tmp_path), engine, scheduler, workflow))) == found
