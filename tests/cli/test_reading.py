"""Records that are whole, unfinished, repeated in part, damaged, or from another release."""

import json
from dataclasses import asdict

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from anybatch.report.export import job_row, run_facts
from anybatch.report.figures import figures_of
from anybatch.report.page.render import render_page
from anybatch.report.reading import RecordError, RunReader, read_run
from anybatch.report.run import RunState
from anybatch.report.summary import closing_lines
from anybatch.rundir import lines, record
from tests.cli.records import START, Record


def eventful(dir) -> Record:
    made = Record(dir)
    made.job("a", "x=1", cause="out of memory")
    made.job("a", "x=1", queued=4000, start=4010)
    lost = made.job("b", cause="node lost", again=True, busy=None, peak=None)
    made.entries.append(record.JobStarted(START + 5000, lost, made.allocation(0, 5000, 5010)))
    made.entries.append(record.JobEnded(START + 5010, lost, "exit code", exit_code=3))
    made.job("c", seconds=None)
    made.job("c", start=None)
    made.entries += [record.Waiting(START + 1, {"Priority": 1}), record.Calls(START + 2, {"sbatch": 5})]
    return made


def test_each_attempt_has_its_own_state(tmp_path):
    run = eventful(tmp_path).read(ended=False)
    assert [job.state for job in run.jobs] == ["retried", "done", "retried", "failed", "running", "waiting"]
    assert run.jobs[3].wait == 5000 - 3610
    assert (run.state, run.reasons, run.calls, run.damaged) == (RunState.RUNNING, {"Priority": 1}, {"sbatch": 5}, 0)


def test_nothing_waits_or_runs_once_the_run_has_ended(tmp_path):
    run = eventful(tmp_path).read()
    assert [(job.state, job.cause) for job in run.jobs[-2:]] == [("failed", "unknown"), ("cancelled", "cancelled")]


def test_a_start_that_was_heard_late_is_dated_by_the_runner_s_timing(tmp_path):
    made = Record(tmp_path)
    job = made.job("a", start=100, seconds=None)
    made.entries.append(record.JobEnded(START + 100, job, "success", seconds=70))
    assert made.read().jobs[0].wait == 30


def test_a_requeued_allocation_keeps_its_size(tmp_path):
    made = Record(tmp_path)
    made.job("a")
    made.entries.append(record.Submitted(START + 20, 2, ["9001"]))
    assert made.read().allocations[2].shape.cpus == 4


def test_any_stretch_of_lines_may_be_written_twice(tmp_path):
    made = eventful(tmp_path)
    entries, expected = made.entries, made.read(ended=False)
    for end in range(len(entries) + 1):
        for start in range(end):
            made.entries = entries[:end] + entries[start:]
            assert made.read(ended=False) == expected


def test_following_a_growing_record_ends_where_reading_it_whole_does(tmp_path):
    path = eventful(tmp_path).save()
    whole, data = read_run(str(path)), path.read_bytes()
    reader = RunReader(str(path))
    for size in [*range(300, len(data), 37), len(data)]:
        path.write_bytes(data[:size])
        followed = reader.read(final=False)
    assert followed == whole


def test_damaged_lines_are_counted_and_the_rest_is_kept(tmp_path):
    path = eventful(tmp_path).save()
    with path.open("ab") as file:
        file.write(b'\xff\xfe\n[1]\n\0\0\0\n{"is":"JobQueued","time":"noon"\n')
    lines.append(str(path), [record.JobStarted(START, 99, 1), record.JobQueued(START, 50, None, "", 0, None)])
    run = read_run(str(path))
    assert (run.damaged, len(run.jobs)) == (6, 6)


@pytest.mark.parametrize("content", [b"", b"not a record\n", b"\0" * 100])
def test_a_record_with_nothing_usable_is_refused_but_cannot_fail_a_run(tmp_path, content):
    path = Record(tmp_path).path
    path.write_bytes(content)
    with pytest.raises(RecordError, match="empty or damaged"):
        read_run(str(path))
    assert closing_lines(str(path)) == []


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    path = Record(tmp_path).path
    path.write_text('\n{"is":"Opening","format":2,"unheard_of":true}\n')
    with pytest.raises(RecordError, match=r"format 2.*Upgrade"):
        read_run(str(path))


@settings(
    derandomize=True, max_examples=120, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(
    st.data(),
    st.sampled_from([None, True, -1, 0, 1e-320, 10**400, 1e18, float("nan"), "", "x", [], [None], {}, {"memory": "x"}]),
)
def test_no_wrong_value_breaks_a_report(tmp_path_factory, data, wrong):
    path = eventful(tmp_path_factory.mktemp("run")).save()
    entries = [json.loads(line) for line in path.read_text().split("\n") if line]
    entry = data.draw(st.sampled_from([*entries, *(each["values"] for each in entries if "values" in each)]))
    entry[data.draw(st.sampled_from(sorted(entry.keys() - {"format"})))] = wrong
    path.write_text("".join(json.dumps(each) + "\n" for each in entries))

    run = read_run(str(path))
    figures = figures_of(run)
    json.dumps([run_facts(run), asdict(figures), [job_row(run, job) for job in run.jobs]], allow_nan=False)
    assert len(run.jobs) >= 4
    assert "Timeline" in render_page(run, figures, 0.25)
    assert closing_lines(str(path))
