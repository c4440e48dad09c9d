"""The model's 29 reference cases, each from what the user declares."""

import pytest

from anybatch import Request, RequestError
from anybatch.schedulers.lsf.listings import read_reports
from tests.lsf.scripted import scripted
from tests.model.bench import GIB, HOUR, MODERN_LSF, Bench, layer

TWO_NODES = {"nodes": 2, "cpus": 16, "mem": "32GiB", "gpus": 2, "walltime": "1d12h"}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        pytest.param({}, (1, 1, 1), id="1"),
        pytest.param({"processes": 8}, (1, 8, 8), id="2"),
        pytest.param({"nodes": 3}, (3, 3, 1), id="3"),
        pytest.param({"processes_per_node": 4}, (1, 4, 4), id="4a"),
        pytest.param({"processes_per_node": 4, "nodes": 2}, (2, 8, 4), id="4b"),
        pytest.param({"processes": 12, "processes_per_node": 4}, (3, 12, 4), id="5a"),
        pytest.param({"processes": 12, "nodes": 3}, (3, 12, 4), id="5b"),
    ],
)
def test_geometry(keys, expected):
    shape = Bench().plan(**keys).shape
    assert (shape.nodes, shape.processes, shape.processes_per_node) == expected
    assert not shape.exclusive
    assert shape.free_placement == (list(keys) == ["processes"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        pytest.param(
            {"processes": 10, "processes_per_node": 4}, "10 is not a multiple of processes_per_node=4", id="6a"
        ),
        pytest.param({"nodes": 3, "processes": 8}, r"8 is not a multiple of nodes=3 \(from the job\)", id="6b"),
        pytest.param({"nodes": 2, "processes": 8, "processes_per_node": 3}, "8 is not nodes=2 x .*=3", id="7"),
        pytest.param({"nodes": 0, "processes": 4}, "nodes=0: it must be at least 1", id="8a"),
        pytest.param({"nodes": -1}, "nodes=-1: it must be at least 1", id="8b"),
        pytest.param({"props": "a,^a"}, "'a' is given twice", id="14a"),
        pytest.param({"props": "a,a"}, "'a' is given twice", id="14b"),
        pytest.param({"props": "^a=b"}, r"'\^a=b' is none of", id="14c"),
        pytest.param({"walltime": "90"}, "a time with a unit", id="16a"),
        pytest.param({"walltime": "10:00"}, "minutes to some schedulers and hours to others", id="16c"),
        pytest.param({"walltime": "a:b"}, "a time with a unit", id="16d"),
        pytest.param({"mem": "4096"}, "a size with a unit", id="17d"),
        pytest.param({"nodes": 3, "cpus": 8}, r"align: cpus=8 \(from the job\) is not divisible by 3 nodes", id="20a"),
        pytest.param({"nodes": 2, "gpus": 3}, r"align: gpus=3 \(from the job\) is not divisible by 2 nodes", id="20b"),
        pytest.param({"props": "avx2,^slow,cl=zen"}, r"align: props=avx2,\^slow,cl=zen \(from the job\)", id="23b"),
    ],
)
def test_errors(keys, message):
    with pytest.raises(RequestError, match=message):
        Bench().plan(**keys)


def test_the_strongest_form_wins_with_a_warning():
    bench = Bench()
    plan = bench.plan(mem="8GiB", mem_per_node="2GiB", mem_per_cpu="1GiB")
    assert (list(plan.values), plan.shape.memory) == (["mem"], 8 * GIB)
    assert bench.notices == [
        "align: mem_per_node is ignored, because the job also gives mem.",
        "align: mem_per_cpu is ignored, because the job also gives mem.",
    ]


def test_a_higher_layer_supplies_the_whole_group():
    shape = Bench().plan(layer("queue", mem="64GiB", walltime="1h"), cpus=4, mem_per_cpu="2GiB").shape
    assert (shape.cpus, shape.memory, shape.memory_is_per_cpu, shape.walltime) == (4, 8 * GIB, True, HOUR)


def test_zero_counts_as_set():
    assert Bench().plan(layer("queue", gpus_per_node=2), gpus=0).shape.gpus_per_node == 0


def test_props_merge_key_by_key():
    assert dict(Bench().plan(layer("queue", props="b,^a"), props="a").shape.props) == {"a": True, "b": True}


def test_props():
    request = Request(props="avx2,^slow cl=zen:ib")
    assert dict(request.props) == {"avx2": True, "slow": False, "cl": "zen", "ib": True}
    assert request.to_dict() == {"props": "avx2,^slow,cl=zen,ib"}


@pytest.mark.parametrize(
    ("text", "time"),
    [("1d12h", "36:00:00"), ("90m", "1:30:00"), ("1w 2d", "216:00:00"), ("1h1h", "2:00:00"), ("1.5h", "1:30:00")],
)
def test_walltimes(text, time):
    assert f" --time={time} " in Bench().line(walltime=text)


def test_sizes():
    assert [Request(mem=text).mem for text in ("4G", "4GiB", "5000000b")] == [4 * 10**9, 2**32, 5 * 10**6]


def test_two_nodes_on_slurm():
    assert set(Bench().line(**TWO_NODES).split()) >= {
        *("--nodes=2", "--ntasks=2", "--ntasks-per-node=1", "--cpus-per-task=8"),
        *("--mem=16384M", "--gres=gpu:1", "--time=36:00:00"),
    }


def test_two_nodes_on_pbs():
    select = "select=2:ncpus=8:mpiprocs=1:ompthreads=8:mem=16GB:ngpus=1"
    assert f" -l {select} -l place=scatter -l walltime=36:00:00 " in Bench("pbs").line(**TWO_NODES)


def test_a_total_is_divided_rounding_up():
    assert " --mem=342M " in Bench().line(nodes=3, mem="1GiB")
    assert ":mem=342MB " in Bench("pbs").line(nodes=3, mem="1GiB")


def test_scratch_per_cpu_on_pbs(profile_of):
    bench = Bench("pbs", profile_of("scratch: {scratch_ssd: {resource: scratch_ssd}}"))
    assert ":scratch_ssd=8192MB " in bench.line(nodes=2, cpus=8, scratch_kind="scratch_ssd", scratch_per_cpu="2GiB")


def test_props_on_slurm_and_pbs():
    assert " '--constraint=avx2&ib' " in Bench().line(props="avx2,ib")
    assert ":avx2=true:slow=false:cl=zen " in Bench("pbs").line(props="avx2,^slow,cl=zen")


def test_the_account_on_pbs():
    bench = Bench("pbs", environment={"PBS_ACCOUNT": "envacct"})
    assert " -A envacct -l select=1:ncpus=4:mem=8192MB " in bench.line(cpus=4, mem="8GiB")
    assert " -A mine " in bench.line(cpus=4, mem="8GiB", account="mine")
    assert " -A " not in Bench("pbs", environment={"PBS_ACCOUNT": ""}).line()


def test_resource_spec_replaces_select():
    line = Bench("pbs").line(resource_spec="nodes=1:ppn=4", walltime="1h")
    assert " -l nodes=1:ppn=4 -l walltime=1:00:00 " in line
    assert "select" not in line


def test_skip_and_extra_replace_a_directive():
    line = Bench("pbs").line(skip="select", extra="-l select=2:ncpus=1")
    assert line.endswith(" -l select=2:ncpus=1 ")
    assert line.count("select") == 1


def test_lsf_reserves_per_core():
    line = Bench("lsf", site={**MODERN_LSF, "memory_reservation": "slot"}).line(cpus=4, mem="4GiB")
    assert line.endswith(" -n 4 -M 4096MB -R 'select[mem>4096MB] rusage[mem=1024MB] span[hosts=1]' ")


@pytest.mark.parametrize(
    ("edition", "json"),
    [("Standard 10.1.0.0", False), ("Standard 10.1.0.14", True), ("Community Edition 10.1.0.12", True)],
)
def test_the_version_decides_how_lsf_is_asked(edition, json):
    lsf = scripted({"lsid": f"IBM Spectrum LSF {edition}, Jul 08 2016\n"})
    assert (lsf.conventions.status_format == "json") == json


def test_peak_memory_across_line_breaks():
    wrap = "\n" + " " * 21
    (record,) = read_reports(f"Job <1>, Status <DONE>\n MAX M{wrap}EM: 2.{wrap}5 Gbytes;\n")
    assert record.peak_memory == 2684354560
