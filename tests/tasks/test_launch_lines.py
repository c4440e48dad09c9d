"""Launch lines for allocations that real PBS and LSF-family clusters recorded, given to recording launchers."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.launch.choose import lay_out
from anybatch.schedulers.slurm.launch import expand_hosts
from anybatch.tasks import Binary, Container, Mpi, MpiFunction, Mpmd, Program
from anybatch.tasks.mpi import RANK
from anybatch.tasks.stage import Stage

OPEN_MPI = "mpirun (Open MPI) 4.1.4"
TWO_BY_TWO = {"nodes": 2, "processes_per_node": 2}
SOLVER = Mpi("true", processes=4, processes_per_node=2)
COUPLED = Mpmd([Program("true", args=["a"]), Program("false", processes=3)], nodes=2)


@pytest.fixture(autouse=True)
def _recorders_start_no_ranks(monkeypatch):
    monkeypatch.setattr(Stage, "ranks_done", lambda stage: stage.layout.shape.processes)


def seen_by_job(cluster: str, request: str) -> str:
    """What a job printed on the real scheduler, when submitted with these last arguments."""
    return json.loads(Path(__file__).with_name("seen_by_jobs.json").read_text())[cluster][request]


def pbs(request: str) -> dict[str, str]:
    *hosts, variables = seen_by_job("openpbs", request).splitlines()
    Path("nodefile").write_text("".join(f"{host}\n" for host in hosts))
    return {"PBS_NODEFILE": os.path.abspath("nodefile"), **dict(word.split("=") for word in variables.split())}


def lsf(request: str) -> dict[str, str]:
    return dict(line.split("=") for line in seen_by_job("volclava", request).splitlines())


def line(call: dict) -> str:
    """With the task's own directory, the rank wrapper and Open MPI's exports left out."""
    text = " ".join(call["argv"]).replace(" ".join(RANK) + " ", "")
    return re.sub(r"\S*/\.anybatch-task-\w+/|-x \w+ ", "", text)


def test_open_mpi_on_pbs(in_job, recorder):
    mpirun = recorder("mpirun", OPEN_MPI)
    in_job("pbs", pbs("mpiprocs=2:ompthreads=2 -l place=scatter"), **TWO_BY_TWO, cpus_per_process=2)
    SOLVER.run(["in.dat"])
    COUPLED.run()
    one, two = mpirun.calls
    assert line(one) == "--hostfile hosts --map-by slot --bind-to none -n 4 true in.dat"
    assert line(two) == "--hostfile hosts --map-by slot --bind-to none -n 1 true a : -n 3 false"
    assert one["files"] == {"hosts": "node1 slots=2\nnode2 slots=2\n"}
    assert one["environment"]["OMP_NUM_THREADS"] == "2"
    assert " ".join(two["argv"]).count("-x OMP_NUM_THREADS") == 2


@pytest.mark.parametrize("version", ["HYDRA build details:", "Intel(R) MPI Library for Linux* OS, Version 2021.10"])
def test_hydra_on_lsf_keeps_the_order_of_the_hosts(in_job, recorder, version):
    mpirun = recorder("mpirun", version)
    in_job("lsf", lsf("-n 4 -R span[ptile=2]"), **TWO_BY_TWO)
    COUPLED.run()
    assert line(mpirun.call) == "-machinefile hosts -n 1 true a : -n 3 false"
    assert mpirun.call["files"] == {"hosts": "node2:2\nnode1:2\n"}


def test_another_mpiexec_gets_only_standard_options(in_job, recorder):
    mpiexec = recorder("mpiexec", "mpiexec version 1.2.12 revision 1")
    in_job("pbs", {**pbs("nodes=2:ppn=2"), "ANYBATCH_LAUNCHER": "mpiexec --ppn 2"}, **TWO_BY_TWO)
    SOLVER.run()
    assert line(mpiexec.call) == "--ppn 2 -n 4 true"


def test_the_tasks_runner_beats_the_setting_and_its_flags_beat_ours(in_job, recorder):
    mpirun = recorder("mpirun", OPEN_MPI)
    in_job("lsf", {**lsf("-n 4 -R span[hosts=1]"), "ANYBATCH_LAUNCHER": "blaunch"}, processes_per_node=4)
    Mpi("true", processes_per_node=4, runner="mpirun -q", flags="--bind-to core").run()
    assert line(mpirun.call) == "--hostfile hosts --map-by slot -q --bind-to core -n 4 true"


def test_blaunch_starts_one_copy_for_each_process_not_each_slot(in_job, recorder):
    blaunch = recorder("blaunch")
    in_job("lsf", {**lsf("-n 4 -R span[ptile=2]"), "ANYBATCH_LAUNCHER": "blaunch"}, nodes=2, cpus_per_process=2)
    Mpi("true", nodes=2).run()
    assert (line(blaunch.call), blaunch.call["files"]) == ("-u hosts true", {"hosts": "node2\nnode1\n"})
    with pytest.raises(RequestError, match="blaunch does not set MPI up"):
        MpiFunction("os:getpid", nodes=2).run()
    with pytest.raises(RequestError, match="blaunch cannot start several programs"):
        Mpmd([Program("true"), Program("true")], nodes=2).run()


def test_jsrun_is_usual_where_there_is_a_launch_node(in_job, recorder):
    jsrun = recorder("jsrun")
    summit_like = {"LSB_MCPU_HOSTS": "batch1 1 a01n01 42 a01n02 42", "CSM_ALLOCATION_ID": "7"}
    in_job("lsf", summit_like, **TWO_BY_TWO, cpus_per_process=7, gpus_per_node=6)
    SOLVER.run()
    assert line(jsrun.call) == (
        "--nrs=2 --rs_per_host=1 --tasks_per_rs=2 --cpu_per_rs=14 --gpu_per_rs=6 --bind=packed:7 true"
    )
    layout = lay_out(Shape(), os.environ)
    assert (layout.hosts, layout.remote) == ({"a01n01": 1}, True)


@pytest.mark.parametrize(
    ("scheduler", "recorded", "shape", "hosts"),
    [
        ("pbs", "select=2:ncpus=1:mpiprocs=1", Shape(1, 2, free_placement=True), {"node1": 2}),
        ("pbs", "mpiprocs=1 -l place=scatter", Shape(1, 2, free_placement=True), {"node1": 1, "node2": 1}),
        ("pbs", "select=1:ncpus=4", Shape(1, 1, 4), {"node1": 1}),
        ("torque", "nodes=2:ppn=2", Shape(2, 1, 2), {"node1": 1, "node2": 1}),
        ("lsf", "-n 4", Shape(1, 2, 2, free_placement=True), {"node2": 2}),
        ("lsf", "-n 2 -R span[ptile=1]", Shape(1, 2, free_placement=True), {"node2": 1, "node1": 1}),
    ],
)
def test_ranks_go_where_the_scheduler_put_the_job(scheduler, recorded, shape, hosts):
    variables = lsf(recorded) if scheduler == "lsf" else pbs(recorded)
    assert list(lay_out(shape, {"ANYBATCH_SCHEDULER": scheduler, **variables}).hosts.items()) == list(hosts.items())


def test_a_small_allocation_is_refused(in_job):
    in_job("lsf", lsf("-n 2 -R span[ptile=1]"), **TWO_BY_TWO)
    with pytest.raises(RequestError, match=r"smaller than the job declared \(2 nodes, 4 proc.*1 on node2, 1 on node1"):
        SOLVER.run()
    in_job("lsf")
    with pytest.raises(RequestError, match=r"smaller than true declared \(4 processes\).*require\(job, task\)"):
        SOLVER.run()
    in_job("pbs")
    with pytest.raises(RequestError, match="PBS_NODEFILE is not set"):
        Mpi("true").run()


def test_srun_leaves_free_placement_to_slurm(in_job, recorder):
    srun = recorder("srun")
    whole_nodes = {"SLURM_JOB_NODELIST": "c[09-10]", "SLURM_JOB_CPUS_PER_NODE": "64(x2)", "SLURM_TASKS_PER_NODE": "3,2"}
    in_job("slurm", whole_nodes, processes_per_node=5, cpus_per_process=3, free_placement=True)
    Mpi("true", processes=5, flags="--mpi=pmi2").run()
    assert line(srun.call) == "--ntasks=5 --cpus-per-task=3 --kill-on-bad-exit=1 --export=ALL --mpi=pmi2 true"
    assert lay_out(Shape(1, 5, 3, free_placement=True), os.environ).hosts == {"c09": 3, "c10": 2}


def test_without_a_cluster_its_launcher_gives_way_to_mpirun(recorder, monkeypatch):
    mpirun = recorder("mpirun", OPEN_MPI)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    Mpi("true", processes=4, processes_per_node=2, scale_by_cu=True, runner="srun", flags="--mpi=pmix").run()
    assert line(mpirun.call) == "--oversubscribe --map-by slot --bind-to none -n 12 true"
    assert mpirun.call["environment"]["OMP_NUM_THREADS"] == "1"


def test_slurm_host_lists():
    assert expand_hosts("a[08-10,12],b,r[1-2]n[1,3]x") == "a08 a09 a10 a12 b r1n1x r1n3x r2n1x r2n3x".split()  # noqa: SIM905


@given(st.lists(st.tuples(st.integers(0, 990), st.integers(0, 9)), min_size=1), st.integers(1, 4))
def test_any_ranges_expand_with_their_padding(ranges, width):
    text = ",".join(f"{first:0{width}}-{first + more:0{width}}" for first, more in ranges)
    expected = [f"gpu-{number:0{width}}" for first, more in ranges for number in range(first, first + more + 1)]
    assert expand_hosts(f"gpu-[{text}],login") == [*expected, "login"]


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        ("singularity", "exec --bind W:W --bind A:A --pwd W --nv -q docker://x tool in"),
        (
            "docker",
            "run --rm --volume=W:W --volume=A:A --workdir=W --interactive --init --env=OMP_NUM_THREADS "
            f'--user={os.getuid()}:{os.getgid()} --gpus="device=2,3" -q docker://x tool in',
        ),
        (
            "podman",
            "run --rm --volume=W:W --volume=A:A --workdir=W --interactive --init --env=OMP_NUM_THREADS "
            "--device=nvidia.com/gpu=2 --device=nvidia.com/gpu=3 -q docker://x tool in",
        ),
        ("udocker", "run --rm --volume=W:W --volume=A:A --workdir=W --hostenv -q docker://x tool in"),
    ],
)
def test_container_lines(in_job, recorder, tmp_path, engine, expected):
    program = recorder(engine)
    in_job(variables={"CUDA_VISIBLE_DEVICES": "2,3"}, gpus_per_node=2)
    Binary("tool", working_dir="out", container=Container("docker://x", engine=engine, options="-q")).run(["in"])
    seen = re.sub(r"(--bind )?\S*\.anybatch-task-\S+ ", "", " ".join(program.call["argv"]))
    assert seen.replace(str(tmp_path / "out"), "W").replace(str(tmp_path), "A").replace("--rocm", "--nv") == expected
