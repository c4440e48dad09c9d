"""Reuse is invisible."""

import json
import os
from pathlib import Path

from anybatch.dispatch.jobs import Command
from anybatch.model.cause import Cause
from tests.runner.session import leading

PORTRAIT = """
import atexit, json, os, random, signal, sys, tempfile, threading, time
import numpy
import helper

OWN = ("ANYBATCH_LOCAL", "ANYBATCH_ID", "TMPDIR", "PATH")
unflushed = open(f"unflushed-{warm}", "w")
unflushed.write("kept")
atexit.register(print, "at exit")
environment = {name: value for name, value in os.environ.items() if not name.startswith(OWN)}
print(json.dumps({
    "warm": warm,
    "draws": [random.random(), numpy.random.random()],
    "helper": helper.VALUE,
    "same": {
        "environment": environment,
        "argv": sys.argv[1:],
        "path": sys.path,
        "directory": os.getcwd(),
        "temporary": tempfile.gettempdir() == os.environ["TMPDIR"] and os.listdir(tempfile.gettempdir()),
        "files": sorted(os.listdir("/proc/self/fd")),
        "stdin": sys.stdin.read(),
        "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "handlers": [repr(signal.getsignal(number)) for number in range(1, 32)],
        "leads its group": os.getpgrp() == os.getpid(),
        "umask": os.umask(0o777),
    },
}))
threading.Timer(0.05, print, ["from a thread"]).start()
os.environ["LEAK"] = "1"
os.chdir("/")
sys.exit(int(sys.argv[2]))
"""


def portrait(leader, code=0, **request):
    result = leader.run(Command(["portrait.py", str(code)], "toy_engine", {"OWN": "a b"}), **request)
    first, *rest = result.text.splitlines()
    assert rest == ["from a thread", "at exit"]
    return result, json.loads(first)


def test_a_forked_job_cannot_be_told_from_a_cold_one(leader):
    Path("portrait.py").write_text(PORTRAIT)
    Path("helper.py").write_text("VALUE = 1")
    first, before = portrait(leader)
    Path("helper.py").write_text("VALUE = 'edited'")
    second, after = portrait(leader)
    _, cold = portrait(leader, reuse=False)

    assert first.allocation == second.allocation
    assert (before["warm"], after["warm"], cold["warm"]) == (True, True, False)
    assert before["same"] == after["same"] == cold["same"]
    assert after["helper"] == "edited"
    assert set(before["draws"]).isdisjoint(after["draws"])
    assert Path("unflushed-True").read_text() == Path("unflushed-False").read_text() == "kept"
    assert portrait(leader, 7)[0].outcome.ended.exit_code == 7


def test_an_engine_that_cannot_be_imported_says_so_in_the_jobs_log(leader):
    result = leader.run(Command([], "no_such_engine"))
    assert result.outcome.cause is Cause.EXIT_CODE
    assert "No module named no_such_engine" in result.message


def test_no_variable_file_or_process_reaches_the_next_job(leader):
    messy = 'touch "$TMPDIR/litter"; echo "$TMPDIR" >dir; (trap "" TERM; setsid sleep 1000 & echo $! >pid); cd /'
    first = leader.run(Command(["bash", "-c", messy], environment={"MINE": "1"}))
    second = leader.run('echo "${MINE-unset} $PWD"; ls -A "$TMPDIR"')
    assert first.allocation == second.allocation
    assert second.text == f"unset {os.getcwd()}\n"
    assert not Path(Path("dir").read_text().strip()).exists()
    assert not Path("/proc", Path("pid").read_text().strip()).exists()


def test_a_failed_job_is_its_allocations_last(leader):
    good, bad, after = leader.run("true"), leader.run("trap 'exit 3' TERM; kill 0; sleep 5"), leader.run("true")
    assert good.allocation == bad.allocation != after.allocation
    assert (bad.outcome.cause, bad.outcome.detail) == (Cause.EXIT_CODE, "3")
    assert after.outcome.succeeded


def test_the_setup_snippet_shapes_every_job_and_its_failure_is_explained(tmp_path):
    with leading(tmp_path, os.environ, scheduler="local", setup="export TOOL='a b'\nulimit -n 99") as leader:
        assert leader.run('echo "$TOOL $(ulimit -n) ${ANYBATCH_SNIPPET-}"').text == "a b 99 \n"
    with leading(tmp_path, os.environ, scheduler="local", setup="modlue load gcc", poll_interval="1s") as leader:
        result = leader.run("true")
    assert result.outcome.cause is Cause.NEVER_STARTED
    assert "modlue: command not found" in result.message


def test_the_preloaded_engine_does_not_push_a_job_over_its_limit(slurm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Slurm adds up resident sizes, so the ballast counts twice for as long as the zygote lives.
    Path("job.py").write_text("import time\ndata = b'x' * 150_000_000\ntime.sleep(3)")
    environment = {**slurm.environment, "PYTHONPATH": str(Path(__file__).parent / "modules"), "BALLAST": "100000000"}
    with leading(tmp_path, environment) as leader:
        result = leader.run(Command(["job.py"], "toy_engine"), mem="350MiB")
    assert result.outcome.succeeded, result.message
