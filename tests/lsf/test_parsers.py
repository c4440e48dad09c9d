"""Properties of the parsers."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.schedulers.lsf import ids, listings
from anybatch.schedulers.lsf.discovery import read_parameters, read_product
from anybatch.schedulers.lsf.listings import Record, read_limits, read_reports
from anybatch.schedulers.lsf.states import status_of
from tests.lsf.scripted import scripted

BREAK = "\n" + " " * 21
FRAGMENTS = st.sampled_from(
    [
        *("\n", " ", "|", "-", ".", "7", "²", "[", "]", ">", ";", "=", "*", BREAK, "Job <7>, ", "Job Name <", "RUN "),
        *("Status <EXIT>", "MAX MEM: ", " Gbytes", " RUNLIMIT\n", " MEMLIMIT\n", " min", "QUEUE: ", "HOSTS: ", "LSF "),
        *("Sat Jan  2 15:00:46: ", "Exited with exit code ", '{"COMMAND":"bjobs","RECORDS":[', "{}", "]}", "7 u RUN "),
    ]
)


@given(st.lists(FRAGMENTS | st.text(max_size=3), max_size=25).map("".join))
def test_no_text_breaks_a_parser(text):
    records = [*read_reports(text), *listings.read_table(text), *listings.read_delimited(text, ["jobid", "stat"])]
    with suppress(ValueError):
        records += listings.read_json(text)
    assert all(status_of(record).cause != "success" for record in records)
    for read in (read_limits, read_parameters, read_product):
        read(text)
    assert scripted(dict.fromkeys(["lsid", "bparams", "bqueues", "bhosts", "lshosts"], text)).site.array_limit >= 1


@pytest.mark.parametrize("ending", [";  AVG MEM: 1 Mbytes", ""])
def test_peak_memory_is_bytes_with_or_without_the_semicolon(ending):
    (record,) = read_reports(f"Job <1>, Status <DONE>\n MAX M{BREAK}EM: 2.{BREAK}5 Gbytes{ending}\n")
    assert record.peak_memory == 2684354560


def test_nothing_in_the_jobs_command_is_taken_for_lsfs_own_words():
    command = "a,b > c; Status <DONE>, MAX MEM: 9 Gbytes; TERM_MEMLIMIT Job <2>, Exited with exit code 3"
    assert read_reports(f"Job <1>, Job Name <x>, User <u>, Status <RUN>, Command <{command}>\n") == [
        Record("1", name="x", state="RUN")
    ]


@given(width=st.integers(1, 80), indent=st.sampled_from([21, 26]), loses_spaces=st.booleans())
def test_a_report_reads_the_same_wherever_it_is_wrapped(width, indent, loses_spaces):
    def wrapped(line, whole=0):
        rest = line[whole:]
        pieces = [rest[start : start + width] for start in range(0, len(rest), width)]
        return line[:whole] + f"\n{' ' * indent}".join(p.rstrip() if loses_spaces else p for p in pieces) + "\n"

    text = (
        wrapped("Job <12[3]>, Job Name <run-1[3]>, User <u>, Status <EXIT>, Command <x>", whole=13)
        + wrapped("Sat Jan  2 15:00:46: Exited with exit code 130. The CPU time used is 0.2 seconds.", whole=21)
        + wrapped("Sat Jan  2 15:00:46: Completed <exit>; TERM_MEMLIMIT: job killed.", whole=21)
        + wrapped(" MAX MEM: 314.5 Mbytes;  AVG MEM: 5 Mbytes", whole=2)
    )
    (record,) = read_reports(text)
    found = (record.id, record.name, record.state, record.exit_code, record.term, record.peak_memory)
    assert found == ("12[3]", "run-1[3]", "EXIT", 130, "TERM_MEMLIMIT", 314.5 * 2**20)


def test_only_the_last_run_of_a_requeued_job_counts():
    events = [
        "Dispatched to <a>;",
        "Exited with exit code 99.",
        "Pending: Job has been requeued;",
        "Dispatched to <b>;",
    ]
    history = "Job <1>, User <u>\n" + "".join(f"Sat Jan  2 15:00:46: {event}\n" for event in events)
    assert read_reports(history) == [Record("1", host="b")]


@given(st.sets(st.tuples(st.integers(1, 3), st.integers(1, 120))), st.sets(st.integers(4, 9)))
def test_compact_ids_name_exactly_the_jobs_given(elements, plain):
    given_ids = {f"{number}[{index}]" for number, index in elements} | set(map(str, plain))
    words = ids.compress(given_ids)
    every_id = {f"{number}[{index}]" for number in (1, 2, 3) for index in range(1, 122)} | set("456789")
    assert {id for id in every_id if any(ids.covers(word, id) for word in words)} == given_ids


def test_index_lists_are_short():
    assert ids.compress(f"5[{index}]" for index in range(1, 1001)) == ["5[1-1000]"]
    scattered = (f"5[{index}]" for index in range(2_000_000_000, 2_000_000_300) if index % 3)
    assert max(map(len, ids.compress(scattered))) <= 255
