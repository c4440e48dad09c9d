"""What a declaration asks for, and how a bad one is refused."""

import dataclasses
import json
import pickle
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.errors import RequestError
from anybatch.tasks import Binary, Compss, Container, Decaf, Function, Mpi, MpiFunction, Mpmd, OmpSs, OpenCl, Program
from anybatch.tasks.described import KINDS, check_rule, from_description, from_json

REQUESTS = [
    (Binary("a", args="-x 'y z'", working_dir="out", fail_by_exit_value=False), {}),
    (Function("json:dumps", container=Container("python:3", engine="podman", options=["-q"])), {}),
    (Mpi("a", processes=8, processes_per_node=4, flags="-v"), {"processes": 8, "processes_per_node": 4}),
    (Mpi("a", nodes=2, scale_by_cu=True), {"nodes": 2, "scale_by_cu": 1}),
    (MpiFunction(json.dumps, processes=3, runner="mpiexec.hydra"), {"processes": 3}),
    (Mpmd([Program("a", processes=2, args=[1]), Program("b", processes=6)]), {"processes": 8}),
    (OmpSs("a"), {"nodes": 1}),
    (OpenCl("a", "k.cl"), {"gpus": 1}),
    (OpenCl("a", "k.cl", gpus=0), {"gpus": 0}),
    (Decaf("flow.py", computing_nodes=2), {"nodes": 2, "scale_by_cu": 1}),
    (Compss("app.py", computing_nodes=3, worker_in_master=False), {"nodes": 3}),
]


@pytest.mark.parametrize(("task", "keys"), REQUESTS)
def test_a_task_asks_for_its_resources_and_survives_both_engines(task, keys):
    resources = task.resources()
    assert from_json(shlex.split(resources.pop("launch"))[4]) == task
    assert resources == keys
    assert from_description(json.loads(json.dumps(task.describe()))) == task == pickle.loads(pickle.dumps(task))
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.working_dir = "elsewhere"


def test_the_table_above_has_every_kind():
    assert {type(task).__name__ for task, _ in REQUESTS} == set(KINDS)


@given(st.lists(st.text()), st.text(min_size=1))
def test_any_text_survives_the_launch_line(args, directory):
    task = Mpi("solver", args=args, working_dir=directory)
    decoded = from_json(shlex.split(task.resources()["launch"])[4])
    assert (decoded.args, decoded.working_dir) == (tuple(args), directory)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Mpi("a", processes=10, processes_per_node=4), "Mpi a: processes=10 is not a multiple of .*=4"),
        (lambda: Mpi("a", processes=0), "processes=0"),
        (lambda: Mpi("a", processes=True), "processes=True"),
        (lambda: Mpi("a", runner="aprun"), "Unknown launcher 'aprun'.*mpirun, mpiexec, srun, blaunch, jsrun"),
        (lambda: Mpi("a", flags="'"), "flags cannot be split"),
        (lambda: Mpi("a", processes=2, container=Container("x", engine="docker")), "Use apptainer"),
        (lambda: Binary(""), "binary must be a name or a path"),
        (lambda: Binary("a", args=[None]), "args must be a list of strings"),
        (lambda: Binary("a", fail_by_exit_value="false"), "must be True or False"),
        (lambda: Container("x", engine="lxc"), "Unknown container engine 'lxc'"),
        (lambda: Function("no_colon"), "module:function"),
        (lambda: Function(lambda: 1), "top level of a .py file"),
        (lambda: Mpmd([]), "list of Program"),
        (lambda: Mpmd([Program("a", processes=2), Program("b")], processes=4), r"2 \+ 1 = 3 processes, but 4"),
        (lambda: Mpmd([Program("a", processes=2), Program("b")], processes_per_node=2), "3 is not a multiple"),
        (lambda: Program("a", processes=0), "from 1 up"),
        (lambda: OpenCl("a", "k.cl", gpus=-1), "from 0 up"),
        (lambda: Compss("app.py", worker_in_master=False), "needs two nodes"),
    ],
)
def test_a_bad_declaration_fails_where_it_is_written(declare, message):
    with pytest.raises(RequestError, match=message):
        declare()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (Binary("./gone"), "binary .*/gone does not exist"),
        (Mpmd([Program("true"), Program("/no/such")]), "binary /no/such does not exist"),
        (Binary("true", container="gone.sif"), "image .*/gone.sif does not exist"),
        (OpenCl("true", "gone.cl"), "kernel .*/gone.cl does not exist"),
        (Decaf("gone.py"), "Decaf script .*/gone.py does not exist"),
        (Compss("gone.py"), "application .*/gone.py does not exist"),
        (Function("no_such_module:f"), "neither installed nor in"),
        (Mpi("true", runner="srun"), "srun works only under slurm, and the scheduler is pbs"),
    ],
)
def test_what_cannot_start_is_refused_before_submission(task, message):
    with pytest.raises(RequestError, match=f"^solve: .*{message}"):
        check_rule("solve", task.resources()["launch"], "pbs")


@pytest.mark.parametrize(
    "task", [Binary("from-a-module"), Binary("/opt/in/image", container="docker://x"), Function("only:f", python="py")]
)
def test_what_only_the_node_can_judge_is_submitted(task):
    check_rule("solve", task.resources()["launch"], "pbs")
    assert check_rule("rule", "a resource of the user's own") is None


@pytest.mark.parametrize(
    ("argv", "code", "message"),
    [
        ([], 2, "usage:"),
        (["nonsense", "--"], 1, "A task is a JSON object"),
        (['{"kind": "Mpj"}', "--"], 1, "Unknown kind of task 'Mpj'"),
        (['{"kind": "Mpi", "ranks": 2}', "--"], 1, "ranks"),
    ],
)
def test_the_launcher_explains_a_bad_command_line(argv, code, message):
    done = subprocess.run([sys.executable, "-m", "anybatch.launch", *argv], capture_output=True, text=True)
    assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (code, True, False)
