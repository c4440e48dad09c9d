"""Shapes as `bsub` arguments."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.errors import RequestError
from anybatch.model.shape import Scratch, Shape
from anybatch.schedulers.base import Submission
from tests.lsf.scripted import scripted
from tests.lsf.standin.installation import Installation
from tests.lsf.standin.request import read_request

MiB, GiB = 2**20, 2**30
MODERN = {"version": "10.1.0.14", "memory_limit": "node"}
FOUR = {"cpus_per_process": 4, "memory": 4 * GiB}
TWO_NODES = {"nodes": 2, "processes_per_node": 2, "cpus_per_process": 2, "memory": 4 * GiB}
FREE = {"processes_per_node": 8, "free_placement": True}
HOSTS = {
    "bqueues -l": "QUEUE: a\nHOSTS: all\n",
    "bhosts": "HOST_NAME STATUS JL/U MAX\nh ok - 7\n",
    "lshosts": "HOST_NAME maxmem\nh 16G\n",
}


def arguments(shape, site=MODERN, answers=None, **submission):
    """All but the name, the output file and -rn."""
    words = scripted(answers, **site).submit_command(Submission("job", Shape(**shape), **submission))
    return [word for word in words[5:] if word != "-rn"]


def test_reserves_per_slot_and_limits_the_whole():
    assert arguments(FOUR, {"version": "10.1.0.14", "memory_reservation": "slot"}) == shlex.split(
        '-n 4 -M 4096MB -R "select[mem>4096MB] rusage[mem=1024MB] span[hosts=1]"'
    )


def test_name_array_output_and_no_rerun():
    command = scripted(**MODERN).submit_command
    assert command(Submission("a", Shape(), 3, output="/x y/o"))[:6] == ["bsub", "-J", "a[1-3]", "-o", "/x y/o", "-rn"]
    assert command(Submission("a", Shape(), output="/100%Jam/o"))[:5] == ["bsub", "-J", "a", "-o", "/dev/null"]
    assert "-rn" not in scripted(version="volclava 2.2").submit_command(Submission("a", Shape()))


@pytest.mark.parametrize(
    ("shape", "site", "expected"),
    [
        ({"walltime": 61, "exclusive": True}, {}, "-W 2 -x -n 1 -R span[hosts=1]"),
        (
            {"queue": "q", "account": "a b", "reservation": "r#1", "cluster": "c"},
            {},
            "-q q -P 'a b' -U r#1 -clusters c -n 1 -R span[hosts=1]",
        ),
        (TWO_NODES, {}, "-n 8 -M 4096MB -R 'select[mem>4096MB] rusage[mem=4096MB] span[ptile=4]'"),
        (TWO_NODES, {"memory_limit": "job"}, "-n 8 -M 8192MB -R 'select[mem>4096MB] rusage[mem=4096MB] span[ptile=4]'"),
        (FOUR, {"memory_limit": "slot"}, "-n 4 -M 1024MB -R 'select[mem>4096MB] rusage[mem=4096MB] span[hosts=1]'"),
        (
            FOUR,
            {"memory_limit": "cgroup", "reservation_suffix": "yes"},
            "-n 4 -M 4096MB -hl -R 'select[mem>4096MB] rusage[mem=4096MB/host] span[hosts=1]'",
        ),
        (FOUR, {"version": "9.1.3"}, "-n 4 -M 4194304 -R 'select[mem>4096] rusage[mem=4096] span[hosts=1]'"),
        (FOUR, {"version": "volclava 2.2"}, "-n 4 -M 4096 -R 'select[mem>4096] rusage[mem=4096] span[hosts=1]'"),
        ({"memory": 1}, {"version": "9.1.3", "unit": "gb"}, "-n 1 -M 1 -R 'select[mem>1] rusage[mem=1] span[hosts=1]'"),
        (
            {"memory": 2 * GiB, "scratch": Scratch("local", "tmp", size=GiB)},
            {"version": "volclava 2.2", "unit": "GB"},
            "-n 1 -M 2 -R 'select[mem>2 && tmp>1] rusage[mem=2.048:tmp=1.024] span[hosts=1]'",
        ),
        (FREE, {}, "-n 8"),
        (FREE | {"cpus_per_process": 2}, {}, "-n 16 -R span[block=2]"),
        (FREE | {"cpus_per_process": 2}, {"version": "volclava 2.2"}, "-n 16 -R span[ptile=6]"),
        (
            FREE | {"cpus_per_process": 2, "memory": 32 * GiB},
            {"memory_reservation": "slot"},
            "-n 16 -M 32768MB -R 'select[mem>4096MB] rusage[mem=2048MB] span[block=2]'",
        ),
        (FREE | {"gpus_per_node": 8}, {}, "-gpu num=1/task -n 8"),
        (FREE | {"gpus_per_node": 2}, {}, "-gpu num=2 -n 8 -R span[hosts=1]"),
        ({"gpus_per_node": 2, "gpu_model": "A100"}, {}, "-gpu num=2:gmodel=A100 -n 1 -R span[hosts=1]"),
        (
            {"gpus_per_node": 1, "cpus_per_process": 3},
            {"memory_reservation": "slot"},
            "-gpu num=1/host -n 3 -R span[hosts=1]",
        ),
        (
            {"gpus_per_node": 1, "cpus_per_process": 3},
            {"memory_reservation": "slot", "gpus": "ngpus"},
            "-n 3 -R 'rusage[ngpus=0.3333] span[hosts=1]'",
        ),
        (
            {"memory": GiB, "scratch": Scratch("local", "tmp", size=10 * GiB)},
            {"version": "9.1.3", "unit": "GB"},
            "-n 1 -M 1 -R 'select[mem>1 && tmp>10240] rusage[mem=1:tmp=10240] span[hosts=1]'",
        ),
        (
            {"cpus_per_process": 2, "scratch": Scratch("local", "tmp", size=10 * GiB)},
            {"tmp_unit": "GB", "memory_reservation": "slot"},
            "-n 2 -R 'select[tmp>10] rusage[tmp=5] span[hosts=1]'",
        ),
        ({"scratch": Scratch("input_dir", size=GiB)}, {}, "-n 1 -R span[hosts=1]"),
        (
            {"props": (("a", True), ("b", False), ("k", "v"), ("cpu", "zen-4"))},
            {},
            "-n 1 -R \"select[a && !b && k==v && cpu=='zen-4'] span[hosts=1]\"",
        ),
        ({"resource_spec": "select[a]", "extra": ("-R", "b")}, {}, "-n 1 -R 'select[(a) && (b)]'"),
        (FOUR | {"resource_spec": "rusage[mem=9]"}, {}, "-n 4 -M 4096MB -R rusage[mem=9]"),
    ],
)
def test_each_resource(shape, site, expected):
    assert arguments(shape, MODERN | site, HOSTS) == shlex.split(expected)


def test_hosts_to_avoid_are_quoted_and_odd_names_never_reach_the_expression():
    assert (
        arguments({}, avoid=("node-1.x", "n2", "a']"))[-1] == "select[hname!='node-1.x' && hname!='n2'] span[hosts=1]"
    )


@pytest.mark.parametrize(
    ("extra", "skip", "expected"),
    [
        (
            "-R 'select[a || b]' -R 'c order[mem]' -H",
            "",
            "-n 4 -M 4096MB -R 'select[mem>4096MB && (a || b) && (c)] rusage[mem=4096MB] span[hosts=1] order[mem]' -H",
        ),
        ("-R rusage[mem=16G]", "", "-n 4 -R 'rusage[mem=16G] span[hosts=1]'"),
        (
            "-R 'rusage[a=1:duration=5 || b=1]'",
            "select span -M",
            "-n 4 -R 'rusage[mem=4096MB,a=1:duration=5 || mem=4096MB,b=1]'",
        ),
        ("-R '1*{mem>1} + 3*{b}'", "", "-n 4 -M 4096MB -R '1*{mem>1} + 3*{b}'"),
        ("-M 9 -n 2 -q long", "-R", "-M 9 -n 2 -q long"),
        ("-R avx", "-R mem", "-n 4 -R select[(avx)]"),
        ("-nnodes 2", "", "-nnodes 2"),
        ("-gpu -", "mem span", "-n 4 -gpu -"),
    ],
)
def test_extras_and_skips(extra, skip, expected):
    shape = FOUR | {"extra": tuple(shlex.split(extra)), "skip": tuple(skip.split())}
    assert arguments(shape) == shlex.split(expected)


def test_a_threaded_job_stays_on_one_host_unless_the_user_gave_a_span():
    assert arguments({"cpus_per_process": 8}) == ["-n", "8", "-R", "span[hosts=1]"]
    assert arguments({"cpus_per_process": 8, "extra": ("-R", "span[ptile=2]")}) == ["-n", "8", "-R", "span[ptile=2]"]


@pytest.mark.parametrize(("memory", "text"), [(5 * MiB // 2, "3MB"), (4 * GiB, "4096MB"), (2**60, f"{2**40}MB")])
def test_sizes_are_binary_and_rounded_up(memory, text):
    assert arguments({"memory": memory})[2:4] == ["-M", text]


@pytest.mark.parametrize(
    ("shape", "site", "complaint"),
    [
        ({"qos": "high"}, {}, "no QoS.*'high'"),
        ({"gpus_per_node": 1}, {"version": "9.1.3"}, "no -gpu option.*gpus=ngpus"),
        ({"gpus_per_node": 1, "gpu_model": "A100"}, {"gpus": "ngpus"}, "'A100'.*props"),
        (FREE | {"memory": 17 * GiB}, {}, "17408 MiB.*16384 MiB.*processes_per_node"),
        ({"extra": ("-J", "mine")}, {}, "-J mine"),
        ({"extra": ("-K",)}, {}, "-K"),
        ({"extra": ("-Is",)}, {}, "interactive"),
        ({"extra": ("-x", "rm")}, {}, "'rm' is not an option"),
        ({"extra": ("-R", "a\nb")}, {}, "line break"),
        ({"extra": ("-oo", "x")}, {"version": "volclava 2.2"}, "volclava 2.2 has no option -oo"),
        ({"reservation": "r"}, {"version": "openlava 4.0"}, "no option -U"),
    ],
)
def test_what_cannot_be_expressed_is_refused(shape, site, complaint):
    with pytest.raises(RequestError, match=complaint):
        arguments(shape, MODERN | site, HOSTS)


@given(
    memory=st.integers(1, 2**41),
    cpus=st.integers(1, 8),
    site=st.builds(
        Installation,
        version=st.sampled_from(["9.1.3", "10.1.0.0", "10.1.0.14"]),
        unit=st.sampled_from([None, "KB", "MB", "GB"]),
        reserves_per_task=st.booleans(),
        enforcement=st.sampled_from(["", "LSB_JOB_MEMLIMIT = y", "LSB_RESOURCE_ENFORCE = cpu memory"]),
    ),
)
def test_a_site_reads_back_what_was_declared_plus_rounding_only(memory, cpus, site):
    lsf = scripted(
        {"lsid": site.lsid(None).stdout, "bparams": site.bparams(None).stdout, "badmin": site.showconf(None).stdout}
    )
    command = lsf.submit_command(Submission("a", Shape(cpus_per_process=cpus, memory=memory)))
    request = read_request(command[1:], site)
    step = GiB if site.unit == "GB" and site.version != "10.1.0.14" else MiB
    assert memory <= request.memory_limit < memory + step
    assert memory <= request.reserved < memory + step * (cpus if site.reserves_per_task else 1)
    assert request.one_host
