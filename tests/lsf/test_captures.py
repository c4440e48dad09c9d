"""Output published from real IBM LSF sites, read in place and compared with the reading in its index."""

import json
import re
import shlex

import pytest

from anybatch.model.shape import Shape
from anybatch.schedulers.base import Rejected, State, Submission, Unavailable
from anybatch.schedulers.commands import Reply
from anybatch.schedulers.lsf import listings, queues
from anybatch.schedulers.lsf.discovery import read_parameters, read_product
from anybatch.schedulers.lsf.listings import Record, read_limits, read_reports
from anybatch.schedulers.lsf.queues import read_queue_states
from anybatch.schedulers.lsf.states import status_of
from anybatch.schedulers.lsf.units import UNITS, read_size, read_time
from tests.lsf.scripted import scripted
from tests.support.needs import shared_path

CAPTURES = shared_path("captures/ibm-lsf")
INDEX = {entry["file"]: entry for entry in json.loads((CAPTURES / "index.json").read_text())["files"]}
# anybatch runs none of these, and never reads LSF's job report.
NOT_RUN = r"report-|bhist-summary|bqueues-json"
# anybatch has no use for these, or measures them itself.
NOT_READ = {"cpu_seconds", "mem", "slots", "slots_by_host"}

KINDS = {
    "jobs": r"bjobs-(?!json-needs-o)|bhist-l|bacct-l",
    "failed query": r"bjobs-json-needs-o",
    "bsub": r"bsub-",
    "bkill": r"bkill-",
    "lsid": r"lsid-",
    "settings": r"lsadmin-|lsf\.conf|lsb\.params",
    "queue table": r"bqueues-default",
    "queue limits": r"bqueues-l-",
    "hosts": r"lshosts-",
}


def each(kind):
    return pytest.mark.parametrize("file", [file for file in INDEX if re.match(KINDS[kind], file)])


def load(file):
    return (CAPTURES / file).read_bytes().decode(errors="replace"), INDEX[file]["reading"]


def size(reading):
    return reading and int(reading["value"] * UNITS[reading["unit"]])


def test_no_capture_is_overlooked():
    files = {path.name for path in CAPTURES.iterdir()} - {"index.json"}
    assert [file for file in files if not re.match("|".join([NOT_RUN, *KINDS.values()]), file)] == []
    assert files == INDEX.keys()


def records_in(text, command) -> list[Record]:
    words = shlex.split(command)
    if "-json" in words:
        return listings.read_json(text)
    if "-o" in words:
        fields, _, delimiter = words[words.index("-o") + 1].partition(" delimiter=")
        names = [{"id": "jobid", "name": "job_name"}.get(name, name) for name in fields.split()]
        return listings.read_delimited(text, names, delimiter.strip("'\"") or " ")
    return read_reports(text) if {"-l", "-UF"} & set(words) else listings.read_table(text)


@each("jobs")
def test_jobs(file):
    text, reading = load(file)
    records = records_in(text, INDEX[file]["command"])
    assert len(records) == len(reading["jobs"])
    for record, expected in zip(records, reading["jobs"], strict=True):
        ours = {
            "id": record.number,
            "index": record.index,
            "state": record.state,
            "exit_code": status_of(record).exit_code,
            "reason": record.term,
            "pend_reason": record.wait_reason,
            "max_mem": record.peak_memory,
            "run_seconds": record.run_time,
            "mem_limit": record.memory_limit,
            "run_limit_minutes": record.time_limit and record.time_limit / 60,
        }
        wanted = {key: size(value) if "mem" in key else value for key, value in expected.items() if key not in NOT_READ}
        assert {key: ours[key] for key in wanted} == wanted
        assert record.index == expected.get("index")
        assert (status_of(record).state is State.ENDED) == (expected["state"] in ("DONE", "EXIT", "ZOMBI"))
    assert listings.read_not_found(text) == reading.get("not_found", [])


@each("failed query")
def test_a_failed_query_says_nothing_about_any_job(file):
    with pytest.raises(Unavailable):
        scripted({"bjobs": Reply(255, stderr=load(file)[0])}, version="10.1.0.14").status({"1": "a"})


@each("bsub")
def test_bsub(file):
    text, reading = load(file)
    submission = Submission("a", Shape())
    if reading["submitted"]:
        assert scripted({"bsub": text}).submit(submission) == [reading["job_id"]]
    elif reading["submitted"] is None:
        with pytest.raises(Unavailable):
            scripted({"bsub": Reply(None, stderr=text)}).submit(submission)
    else:
        for code in (0, 255):
            with pytest.raises(Rejected) as refusal:
                scripted({"bsub": Reply(code, stderr=text)}).submit(submission)
            assert str(refusal.value) == text.strip()


@each("bkill")
def test_bkill(file):
    text, reading = load(file)
    lsf = scripted({"bkill": Reply(255, text)})
    lsf.cancel([reading["job_id"]])
    assert lsf.commands.lines == [f"bkill {reading['job_id']}"]


@each("lsid")
def test_lsid(file):
    text, reading = load(file)
    product = read_product(text)
    assert (product is not None) == reading["is_lsf"]
    if product:
        assert (product.name, product.edition, product.version) == (
            reading["product"],
            reading["edition"],
            reading["version"],
        )
    if "has_json" in reading:
        assert (scripted({"lsid": text}).conventions.status_format == "json") == reading["has_json"]


@each("settings")
def test_settings(file):
    text, reading = load(file)
    found = read_parameters(text) | {"unit_of_-M": scripted({"lsadmin": text}).conventions.limit_unit}
    assert {key: found.get(key) for key in reading} == reading


@each("queue table")
def test_queue_table(file):
    text, reading = load(file)
    assert read_queue_states(text) == reading["queues"]


@each("queue limits")
def test_queue_limits(file):
    text, reading = load(file)
    limits = read_limits(text)
    assert read_time(limits["RUNLIMIT"]) == 60 * reading["run_limit_minutes"]
    assert read_time(limits["CPULIMIT"]) == 60 * reading["cpu_limit_minutes"]
    assert limits["RUNLIMIT"].endswith(f" of {reading['normalised_to']}")


@each("hosts")
def test_hosts(file):
    text, reading = load(file)
    rows = queues.read_table(text, "HOST_NAME")
    assert [(int(row["ncpus"]), float(row["cpuf"]), read_size(row["maxmem"])) for row in rows] == [
        (host["ncpus"], host["cpu_factor"], size(host["maxmem"])) for host in reading["hosts"]
    ]
