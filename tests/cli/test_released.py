"""What release 0.1.0 wrote, or told its users to write, opens whole. Never change the files in released/."""

from pathlib import Path

from anybatch.config import load_profile
from anybatch.report.reading import read_run

RELEASED = Path(__file__).with_name("released")


def test_a_record_of_format_1():
    run = read_run(str(RELEASED / "record.jsonl"))
    assert (run.state, run.damaged, run.engine) == ("ended", 0, "snakemake")
    assert [(job.title, job.state, job.exit_code, job.shape.memory) for job in run.jobs] == [
        ("make (s=a)", "done", 0, 300 << 20),
        ("make (s=b)", "done", 0, 300 << 20),
        ("bad", "retried", 1, None),
        ("bad", "failed", 1, None),
    ]


def test_the_example_profile():
    profile = load_profile({}, {}, RELEASED)
    assert (profile.settings.account, profile.defaults[0].request.walltime) == ("lab", 3600)
    [gather] = profile.layers_for("gather")
    assert gather.request.to_dict() == {"queue": "short", "walltime": "5m", "cpus": 2, "mem": "600MiB"}
