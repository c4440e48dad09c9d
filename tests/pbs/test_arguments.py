"""From a request, through the planner, to qsub's arguments."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.config.profile import Profile, ScratchSection
from anybatch.errors import RequestError
from anybatch.model.layers import Layer
from anybatch.model.request import Request
from anybatch.model.shape import Shape
from anybatch.planning import Planner
from anybatch.schedulers.base import Submission
from anybatch.schedulers.pbs.openpbs import Pbs
from anybatch.schedulers.pbs.torque import Torque
from anybatch.schedulers.pbs.units import read_size
from anybatch.settings import Settings
from tests.support.needs import PROJECT

ALWAYS = " -j oe -o /dev/null -S /bin/bash -m n"
SCRATCH = {"scratch_ssd": ScratchSection({"pbs": "scratch_ssd"}), "disk": ScratchSection({"torque": "file"})}


def offline(kind, environment=None, **settings):
    return kind(Settings(**settings), {"PATH": "/nonexistent", **(environment or {})})


def arguments(kind, environment=None, site=None, notices=None, **keys):
    """Those that depend on the request."""
    scheduler = offline(kind, environment, site=site or {})
    planner = Planner(Profile(scratch=SCRATCH), scheduler, ([] if notices is None else notices).append)
    shape = planner.plan("align", [Layer("the rule", Request(**keys))]).shape
    return shlex.join(scheduler.submit_command(Submission("n", shape))).partition("-N n ")[2].replace(ALWAYS, "")


def test_several_nodes():
    assert arguments(Pbs, nodes=2, cpus=16, mem="32GiB", gpus=2, walltime="1d12h") == (
        "-l select=2:ncpus=8:mpiprocs=1:ompthreads=8:mem=16GB:ngpus=1 -l place=scatter -l walltime=36:00:00"
    )


def test_a_share_of_memory_is_rounded_up():
    assert ":mem=342MB " in arguments(Pbs, nodes=3, mem="1GiB")


def test_scratch():
    keys = {"nodes": 2, "cpus": 8, "scratch_kind": "scratch_ssd", "scratch_per_cpu": "2GiB"}
    assert ":scratch_ssd=8192MB " in arguments(Pbs, **keys)


def test_props():
    assert arguments(Pbs, props="avx2,^slow,cl=zen") == "-l select=1:ncpus=1:avx2=true:slow=false:cl=zen"


def test_account():
    assert arguments(Pbs, cpus=4, mem="8GiB", account="mine") == "-A mine -l select=1:ncpus=4:mem=8192MB"


@pytest.mark.parametrize("kind", [Pbs, Torque])
def test_resource_spec(kind):
    notices = []
    keys = {"resource_spec": "nodes=1:ppn=4", "walltime": "1h", "nodes": 2, "gpus": 2}
    assert arguments(kind, notices=notices, **keys) == "-l nodes=1:ppn=4 -l walltime=1:00:00"
    assert any("GPU" in notice for notice in notices)


def test_skip_and_extra():
    keys = {"walltime": "1h", "skip": "select", "extra": "-l select=2:ncpus=1"}
    assert arguments(Pbs, **keys) == "-l walltime=1:00:00 -l select=2:ncpus=1"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"exclusive": True}, "-l select=1:ncpus=1 -l place=exclhost"),
        ({"processes": 8, "cpus_per_process": 2, "mem": "80GiB"}, "-l select=8:ncpus=2:mem=10GB"),
        ({"processes": 4, "gpus": 1}, "-l select=1:ncpus=4:mpiprocs=4:ompthreads=1:ngpus=1"),
        ({"queue": "long", "cluster": "east"}, "-q long@east -l select=1:ncpus=1"),
        ({"reservation": "R17.head"}, "-q R17 -l select=1:ncpus=1"),
        ({"queue": "himem", "mem": "1GiB", "skip": "mem"}, "-q himem -l select=1:ncpus=1"),
        ({"nodes": 2, "queue": "q", "skip": "select"}, "-q q -l ncpus=2"),
        ({"walltime": "1h", "extra": "-lwalltime=60,site=a,b"}, "-l select=1:ncpus=1 -l walltime=60 -l site=a,b"),
        ({"cpus": 2, "mem": "1GiB", "extra": "-l mem=4gb,host=n1"}, "-l select=1:ncpus=2:mem=4gb:host=n1"),
        ({"exclusive": True, "queue": "q", "extra": "-l nodes=1:ppn=2"}, "-q q -l nodes=1:ppn=2"),
        ({"extra": "-P proj -W group_list=a -h"}, "-l select=1:ncpus=1 -P proj -W group_list=a -h"),
    ],
)
def test_pbs(keys, expected):
    assert arguments(Pbs, **keys) == expected


@pytest.mark.parametrize("kind", [Pbs, Torque])
def test_the_manuals_table(kind):
    page = (PROJECT / "docs" / f"{kind.name}.md").read_text()
    table = page.partition("| Request | Arguments |\n|---|---|\n")[2].partition("\n\n")[0]
    assert table
    for row in table.splitlines():
        request, expected = re.findall("`(.*?)`", row)
        assert arguments(kind, **dict(word.split("=", 1) for word in shlex.split(request))) == expected


def test_an_extra_total_is_shared_among_the_chunks():
    assert ":mem=10GB " in arguments(Pbs, nodes=2, extra="-l mem=20gb")


def test_the_site_names_its_gpu_resources():
    site = {"gpu_resource": "gpus", "gpu_model_resource": "card"}
    assert arguments(Pbs, site=site, gpus=2, gpu_model="a100") == "-l select=1:ncpus=1:gpus=2:card=a100"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"nodes": 2, "cpus": 16, "mem": "32GiB", "gpus": 2, "props": "ib"}, "-l nodes=2:ppn=8:gpus=1:ib -l mem=32GB"),
        ({"processes": 64}, "-l procs=64"),
        ({"processes": 8, "cpus_per_process": 2}, "-l nodes=8:ppn=2"),
        ({"exclusive": True, "qos": "high"}, "-l nodes=1:ppn=1 -l naccesspolicy=singlejob -l qos=high"),
        ({"reservation": "course.1"}, "-l nodes=1:ppn=1 -l advres=course.1"),
        ({"scratch_kind": "disk", "scratch": "50GiB"}, "-l nodes=1:ppn=1 -l file=50GB"),
        ({"mem": "1GiB", "extra": "-l pmem=2gb"}, "-l nodes=1:ppn=1 -l pmem=2gb"),
        ({"mem": "1GiB", "resource_spec": "nodes=1:ppn=2,mem=3gb"}, "-l nodes=1:ppn=2 -l mem=3gb"),
    ],
)
def test_torque(keys, expected):
    assert arguments(Torque, **keys) == expected


@pytest.mark.parametrize(
    ("kind", "keys", "words"),
    [
        (Pbs, {"qos": "high"}, "no qos"),
        (Pbs, {"gpus": 1, "gpu_model": "a100"}, "gpu_model_resource"),
        (Pbs, {"extra": "-V"}, "other users"),
        (Pbs, {"extra": "-hV"}, "other users"),
        (Pbs, {"extra": "-J 1-4"}, "arrays"),
        (Pbs, {"extra": "-W umask=022,block=true"}, "at once"),
        (Pbs, {"extra": "-P"}, "needs a value"),
        (Torque, {"extra": "-t 1-4"}, "arrays"),
        (Torque, {"extra": "-N mine"}, "names"),
        (Torque, {"props": "^slow"}, "^slow"),
        (Torque, {"gpus": 1, "gpu_model": "k80"}, "props"),
        (Torque, {"qos": "a,nodes=99"}, "a,nodes=99"),
    ],
)
def test_what_cannot_be_sent_names_the_job_and_the_reason(kind, keys, words):
    with pytest.raises(RequestError, match=f"(?s)align.*{re.escape(words)}"):
        arguments(kind, **keys)


@pytest.mark.parametrize(
    ("kind", "flag", "path"), [(Pbs, "-J", "/logs/out-^array_index^"), (Torque, "-t", "/logs/out")]
)
def test_one_allocation_is_a_plain_job_and_elements_have_their_own_output(kind, flag, path):
    one, three = (offline(kind).submit_command(Submission("n", Shape(), count, output="/logs/out")) for count in (1, 3))
    assert flag not in one
    assert "/logs/out" in one
    assert f" {flag} 1-3 " in " ".join(three)
    assert path in three


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9), st.integers(1, 2**40), st.integers(0, 9), st.booleans())
def test_the_chunks_add_up_to_what_was_declared(nodes, processes, threads, memory, gpus, free):
    shape = Shape(nodes, processes, threads, free and nodes == 1, memory, gpus_per_node=gpus)
    [select] = (word for word in offline(Pbs).submit_command(Submission("n", shape)) if word.startswith("select="))
    chunk = dict(item.split("=") for item in select.split(":"))
    count = int(chunk["select"])
    assert count * int(chunk["ncpus"]) == shape.cpus
    assert count * int(chunk.get("mpiprocs", 1)) == shape.processes
    assert count * int(chunk.get("ngpus", 0)) == nodes * gpus
    assert count * read_size(chunk["mem"]) >= nodes * memory
