"""`runs`, `status`, `logs` and `report` on records with known contents."""

import csv
import io
import os
import signal
import subprocess

import pytest

from anybatch.cli import COMMANDS
from anybatch.config import load_profile
from anybatch.rundir import heartbeat, lines, record
from anybatch.rundir.layout import RunDir
from tests.cli.command import ANYBATCH, OnTerminal, anybatch, as_json
from tests.cli.records import AWKWARD_NAMES, GIB, START, Record


@pytest.fixture
def made(tmp_path) -> Record:
    return Record(tmp_path / ".anybatch")


BEATING = []


@pytest.fixture(autouse=True)
def _end_heartbeats():
    yield
    while BEATING:
        BEATING.pop().stop()


def in_progress(made: Record) -> None:
    """This process stands in for the leader."""
    made.save(ended=False)
    folder = RunDir(str(made.folder))
    os.mkdir(folder.work)
    BEATING.append(heartbeat.Heartbeat(folder))
    BEATING[-1].start()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_exit_codes(tmp_path, command):
    text = anybatch(tmp_path, command, "--help").stdout
    assert f"  anybatch {command}" in text.partition("Example")[2]
    assert "Exits with" in text


def test_help_imports_no_engine_and_no_template_library(tmp_path):
    imports = anybatch(tmp_path, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in modules
    assert not modules & {"toil", "snakemake", "snakemake_interface_executor_plugins", "jinja2"}


@pytest.mark.parametrize("command", ["runs", "status", "logs", "report", "cancel"])
def test_with_no_run_it_says_where_it_looked(tmp_path, command):
    assert f"no runs in {tmp_path}/.anybatch" in anybatch(tmp_path, command, code=3).stderr


def test_a_run_is_found_by_default_by_part_of_its_name_and_by_path(tmp_path):
    old, new = (Record(tmp_path / "elsewhere", name) for name in ("20230101-aaa", "20230102-bbb"))
    old.save(), new.save()
    (tmp_path / "anybatch.yaml").write_text("dir: elsewhere\n")
    assert as_json(tmp_path, "status")["run"]["name"] == "20230102-bbb"
    for name in "aaa", old.folder, old.path:
        assert as_json(tmp_path, "status", name)["run"]["name"] == "20230101-aaa"
    assert "2 runs match" in anybatch(tmp_path, "status", "2023", code=2).stderr
    assert "20230102-bbb" in anybatch(tmp_path, "report", "ccc", code=3).stderr


def test_a_damaged_record_gives_what_is_left(tmp_path, made):
    made.job("align")
    made.job("align")
    text = made.save().read_text()
    made.path.write_text(text.replace('"is":"JobQueued"', "\0\0", 1))
    done = anybatch(tmp_path, "report")
    assert "Jobs: 1 done" in done.stdout
    assert "Skipped 3 damaged lines" in done.stderr

    made.path.write_bytes(b"\xff" * 50)
    assert "empty or damaged" in anybatch(tmp_path, "status", code=3).stderr
    assert "unreadable" in anybatch(tmp_path, "runs").stdout
    made.path.unlink()
    assert "No such file" in anybatch(tmp_path, "report", code=3).stderr


def test_status_of_a_run_in_progress_says_what_waits_and_what_failed(tmp_path, made):
    made.job("align")
    made.job("align", "sample=B", cause="out of memory", detail="reached 16 GiB")
    made.job("align", seconds=None)
    made.job("call", start=None)
    made.allocation(0, None, None)
    made.entries.append(record.Waiting(START, {"QOSMaxJobsPerUserLimit": 1}))
    in_progress(made)
    (made.folder / "logs/2.log").touch()

    text = anybatch(tmp_path, "status", code=1).stdout
    assert text.isascii() and "\x1b" not in text
    assert ["align", "33%", "1", "1", "0", "1"] in [line.split() for line in text.splitlines()]
    assert "call: 1 job, for up to" in text and "asks for 4 CPUs, 16 GiB memory, 8 hours" in text
    assert "Why: QOSMaxJobsPerUserLimit (1 allocation)" in text
    assert f"align (sample=B): out of memory: reached 16 GiB\n    log: {made.folder}/logs/2.log" in text
    data = as_json(tmp_path, "status", code=1)
    assert (data["run"]["state"], data["waiting_reasons"]) == ("running", {"QOSMaxJobsPerUserLimit": 1})
    assert "still in progress" in anybatch(tmp_path, "report").stderr


def test_a_run_whose_leader_is_gone_points_to_cancel(tmp_path, made):
    made.job("align", seconds=None)
    made.save(ended=False)
    assert f"anybatch cancel {made.folder.name}" in anybatch(tmp_path, "status", "--watch", code=1).stdout


def test_watch_and_follow_last_until_the_end(tmp_path, made):
    job = made.job("align", seconds=None)
    in_progress(made)
    log = made.folder / "logs/1.log"
    log.write_bytes(b"first\n")
    watcher, interrupted = OnTerminal(tmp_path, "status", "--watch"), OnTerminal(tmp_path, "status", "--watch")
    with subprocess.Popen([ANYBATCH, "logs", "-f"], cwd=tmp_path, stdout=subprocess.PIPE) as follower:
        try:
            assert follower.stdout.readline() == b"first\n"
            watcher.until("▒▒▒")
            interrupted.until("▒▒▒")
            interrupted.process.send_signal(signal.SIGINT)
            assert "Traceback" not in interrupted.finish()
            log.write_bytes(b"first\nlast \xff")
        finally:
            lines.append(str(made.path), [record.JobEnded(START + 20, job, "success"), record.RunEnded(START + 21)])
        assert follower.stdout.read() == b"last \xff"
    assert "100%" in watcher.finish()
    assert (watcher.process.returncode, follower.returncode, interrupted.process.returncode) == (0, 0, 130)


def test_logs_are_found_by_rule_and_wildcards(tmp_path, made):
    made.job("align", "sample=A,lane=1", cause="exit code")
    made.job("align", "sample=A,lane=1")
    made.job("align", "sample=AB,lane=1")
    made.job("align", "sample=pruned")
    made.job("call", start=None)
    made.save()
    for number in 1, 2, 3:
        (made.folder / f"logs/{number}.log").write_text(f"log {number}")

    assert anybatch(tmp_path, "logs", "align", "lane=1", "sample=A").stdout == "log 2"
    assert anybatch(tmp_path, "logs", "al*", "sample=?B").stdout == "log 3"
    assert anybatch(tmp_path, "logs", "--failed").stdout == "log 1"
    assert "--job 3  align (sample=AB,lane=1)" in anybatch(tmp_path, "logs", "align", code=2).stderr
    assert [job["job"] for job in as_json(tmp_path, "logs", "align", "lane=1")] == [1, 2, 3]
    assert "Its rules are: align, call" in anybatch(tmp_path, "logs", "sort", code=3).stderr
    assert "keep_logs" in anybatch(tmp_path, "logs", "--job", 4, code=3).stderr
    assert "never started" in anybatch(tmp_path, "logs", "call", code=3).stderr


def test_the_table_the_json_and_the_csv_agree(tmp_path, made):
    made.job("align", peak=2 * GIB)
    made.job("align", cause="time limit")
    made.save()
    table = " ".join(anybatch(tmp_path, "report").stdout.split())
    assert "align 2 1 / 4 2 GiB / 16 GiB 1h / 8h 10s 8 75%" in table
    assert "align: time limit (1)" in table
    (rule,) = as_json(tmp_path, "report")["rules"]
    (row,) = csv.DictReader(io.StringIO(anybatch(tmp_path, "report", "--csv").stdout))
    assert rule["memory_used"]["max"] == int(row["memory_used_max"]) == 2 * GIB
    assert rule["core_hours"]["wasted_share"] == float(row["core_hours_wasted_share"]) == 0.75
    assert rule["failures"]["time limit"] == int(row["failures_time_limit"]) == 1
    assert [job["memory_used"] for job in as_json(tmp_path, "report", "--jobs")["jobs"]] == [2 * GIB, GIB]
    assert "Cannot write" in anybatch(tmp_path, "report", "--html", "missing/page.html", code=2).stderr


def test_suggestions_pool_several_runs(tmp_path):
    for name, peak in ("one", 4 * GIB), ("two", GIB):
        made = Record(tmp_path / ".anybatch", name)
        made.job("align", peak=peak)
        made.save()
    assert as_json(tmp_path, "report", "--suggest", "one", "two", "--headroom", 50)["rules"][0]["memory"] == 9 * GIB


def test_awkward_names_stay_text_everywhere(tmp_path, made):
    for number, name in enumerate(AWKWARD_NAMES, 1):
        made.job(name, name, peak=number * GIB // 2)
    made.job("globXa?", start=None)
    failed = made.job("bad", AWKWARD_NAMES[7], cause="exit code", detail=AWKWARD_NAMES[7])
    (made.folder / f"logs/{failed}.log").write_text("\x1b[31mred\x1b[0m \x1b]0;title\x07\n")
    made.save()

    for arguments in ["status"], ["report"], ["logs", "--list"]:
        shown = OnTerminal(tmp_path, *arguments).finish()
        assert "[bold red]markup[/] :smile:" in shown and r"two\nlines\r\x1b[2J\x07" in shown
        assert not any(code in shown for code in ("\x1b[2J", "\x07", "\u202e"))
    assert OnTerminal(tmp_path, "logs", "bad").finish() == "red \\x1b]0;title\\x07\r\n"
    anybatch(tmp_path, "report", env={**os.environ, "PYTHONIOENCODING": "ascii"})

    assert {rule["name"] for rule in as_json(tmp_path, "report")["rules"]} > set(AWKWARD_NAMES)
    rows = list(csv.reader(io.StringIO(anybatch(tmp_path, "report", "--csv", "--jobs").stdout)))
    assert len(rows) == len(AWKWARD_NAMES) + 3
    assert {"'=HYPERLINK(A1)", "'-1+1", AWKWARD_NAMES[8]} < {row[1] for row in rows}

    (tmp_path / "suggested.yaml").write_text(anybatch(tmp_path, "report", "--suggest").stdout)
    profile = load_profile({"config": "suggested.yaml"}, {}, tmp_path)
    for rule in as_json(tmp_path, "report", "--suggest")["rules"]:
        expected = [rule["memory"]] if rule["name"] in AWKWARD_NAMES else []
        assert [layer.request.mem_per_node for layer in profile.layers_for(rule["name"])] == expected
