import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.errors import RequestError
from anybatch.model.shape import Scratch, Shape
from anybatch.schedulers.base import Submission
from anybatch.schedulers.formats import write_time
from anybatch.schedulers.slurm.units import MIB, read_time, write_size
from anybatch.settings import Settings
from tests.slurm.scripted import scripted

GIB = 1 << 30
ONE = "--nodes=1 --ntasks=1 --ntasks-per-node=1 --cpus-per-task=1"


def options(extra="", **shape):
    """All that follows the options that never change."""
    command = scripted().submit_command(Submission("ours", Shape(extra=tuple(shlex.split(extra)), **shape)))
    assert command[:5] == ["sbatch", "--parsable", "--job-name=ours", "--output=/dev/null", "--open-mode=append"]
    return " ".join(command[5:]).removeprefix("--export=ALL ")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ({}, ONE),
        (
            {"nodes": 2, "cpus_per_process": 8, "memory": 16 * GIB, "gpus_per_node": 1, "walltime": 36 * 3600},
            "--nodes=2 --ntasks=2 --ntasks-per-node=1 --cpus-per-task=8 --mem=16384M --time=36:00:00 --gres=gpu:1",
        ),
        ({"memory": -(-GIB // 3), "walltime": 61}, f"{ONE} --mem=342M --time=0:01:01"),
        (
            {"cpus_per_process": 4, "memory": 8 * GIB, "memory_is_per_cpu": True},
            "--nodes=1 --ntasks=1 --ntasks-per-node=1 --cpus-per-task=4 --mem-per-cpu=2048M",
        ),
        (
            {"processes_per_node": 2048, "free_placement": True, "gpus_per_node": 8, "gpu_model": "a100"},
            "--ntasks=2048 --cpus-per-task=1 --gpus=a100:8",
        ),
        ({"gpus_per_node": 2, "native": (("gres", "nvme:1"),)}, f"{ONE} --gres=gpu:2,nvme:1"),
        ({"props": (("avx2", True), ("ib", True))}, f"{ONE} --constraint=avx2&ib"),
        ({"props": (("ib", True),), "native": (("constraint", "a|b"),)}, f"{ONE} --constraint=ib&(a|b)"),
        ({"scratch": Scratch("local", "tmp", None, GIB + 1)}, f"{ONE} --tmp=1025M"),
        ({"scratch": Scratch("local", "nvme", None, GIB)}, f"{ONE} --gres=nvme:1024M"),
        ({"scratch": Scratch("shared", None, "/scratch", GIB)}, ONE),
        (
            {"queue": "p", "account": "a", "qos": "q", "reservation": "r", "cluster": "c", "exclusive": True},
            f"{ONE} --partition=p --account=a --qos=q --reservation=r --clusters=c --exclusive",
        ),
    ],
)
def test_a_shape_is_written_in_full(shape, expected):
    assert options(**shape) == expected


@pytest.mark.parametrize(
    ("extra", "shape", "expected"),
    [
        ("-t 5", {"walltime": 60}, f"{ONE} --time=5"),
        ("-pa --part b", {"queue": "main"}, f"{ONE} --partition=b"),
        ("--mem-per-cpu 1G", {"memory": GIB}, f"{ONE} --mem-per-cpu=1G"),
        ("--gres=gpu:a100:1", {"gpus_per_node": 2}, f"{ONE} --gres=gpu:a100:1"),
        ("--gres nvme:1", {"gpus_per_node": 2}, f"{ONE} --gres=gpu:2,nvme:1"),
        ("-G 4", {"gpus_per_node": 2}, f"{ONE} --gpus=4"),
        ("--cpus-per-gpu=4", {}, "--nodes=1 --ntasks=1 --ntasks-per-node=1 --cpus-per-gpu=4"),
        ("-n 200", {}, "--cpus-per-task=1 --ntasks=200"),
        ("--exclusive=user", {"exclusive": True}, f"{ONE} --exclusive=user"),
        ("--comment '$(a b)' --extra=x --requeue", {}, f"{ONE} --comment=$(a b) --extra=x --requeue"),
        ("", {"memory": GIB, "account": "a", "queue": "himem", "skip": ("--mem", "-A")}, f"{ONE} --partition=himem"),
        ("--mem=0", {"memory": GIB, "skip": ("--mem",)}, f"{ONE} --mem=0"),
    ],
)
def test_an_extra_wins_once_and_a_skip_matches_a_whole_name(extra, shape, expected):
    assert options(extra, **shape) == expected


@pytest.mark.parametrize(
    ("shape", "named"),
    [
        *(({"extra": extra}, "--job-name") for extra in ("-J x", "-Jx", "--job-name=x", "--job-n x")),
        *(({"extra": f"--{flag}"}, f"--{flag}") for flag in ("array=1-2", "wait", "wrap=ls", "test-only", "output=o")),
        ({"extra": "--requeue script.sh"}, "script.sh"),
        ({"extra": "-c 1 : -c 2"}, "':'"),
        ({"skip": ("-J",)}, "cannot be skipped"),
        ({"queue": "a\nb"}, "line break"),
        ({"props": (("slow", False),)}, r"\^slow"),
        ({"props": (("cl", "zen"),)}, "cl=zen"),
    ],
)
def test_what_cannot_be_sent_is_refused_by_name(shape, named):
    with pytest.raises(RequestError, match=named):
        options(**shape)


def test_nodes_to_avoid_add_up_and_unknown_hosts_are_left_out():
    slurm = scripted(Settings(exclude_nodes=("old[1-4]",)), scontrol="NodeName=n1\nNodeName=n2\n")
    submission = Submission("ours", Shape(extra=("-x", "n9")), avoid=("n2.example.org", "login"))
    assert slurm.submit_command(submission)[-1] == "--exclude=old[1-4],n2,n9"


@given(st.integers(1, 1 << 50), st.integers(1, 10**8))
def test_amounts_are_never_rounded_down(size, seconds):
    assert size <= int(write_size(size).removesuffix("M")) * MIB < size + MIB
    assert read_time(write_time(seconds)) == seconds
