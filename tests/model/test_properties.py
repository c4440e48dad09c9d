"""No scheduler is asked for less than was declared, and merging respects the layers.

The readers here take a command line as the scheduler's manual does, and share no code with the product.
"""

import re
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.config.profile import Profile, ScratchSection
from anybatch.model.layers import CPUS, GEOMETRY, GPUS, MEMORY, SCRATCH, Layer, merge
from anybatch.planning.resolving import LEAST_MEMORY
from tests.model.bench import MIB, MODERN_LSF, Bench
from tests.model.strategies import consistent_amounts, requests

UNITS = {"B": 1, "K": 2**10, "M": 2**20, "G": 2**30}
LSF_SITES = {
    "lsf": MODERN_LSF,
    "lsf per slot": {**MODERN_LSF, "memory_reservation": "slot", "memory_limit": "job"},
    "lsf in GB": {"version": "10.1.0.0", "unit": "GB", "memory_limit": "slot"},
    "lsf in KB": {"version": "10.1.0.0", "unit": "KB", "memory_limit": "node"},
}


def find(pattern, line, default=None):
    match = re.search(pattern, line)
    return match[1] if match else default


def size(text, bare="B"):
    number, unit = re.fullmatch(r"(\d+)(\D*)", text).groups()
    return int(number) * UNITS[(unit or bare)[0].upper()]


def clock(text):
    hours, minutes, seconds = map(int, text.split(":"))
    return 3600 * hours + 60 * minutes + seconds


def read_slurm(line, _):
    nodes = int(find(r"--nodes=(\d+)", line, 1))
    cpus = int(find(r"--ntasks=(\d+)", line)) * int(find(r"--cpus-per-task=(\d+)", line))
    return {
        "nodes": nodes,
        "cpus": cpus,
        "gpus": nodes * int(find(r"--gres=gpu:(\d+)", line, 0)) + int(find(r"--gpus=(\d+)", line, 0)),
        "mem": nodes * size(find(r"--mem=(\w+)", line, "0")) + cpus * size(find(r"--mem-per-cpu=(\w+)", line, "0")),
        "scratch": nodes * size(find(r"--tmp=(\w+)", line)),
        "walltime": clock(find(r"--time=(\S+)", line)),
    }


def read_pbs(line, _):
    chunks = int(find(r"select=(\d+)", line))
    return {
        "nodes": chunks if "scatter" in line else 1,
        "cpus": chunks * int(find(r":ncpus=(\d+)", line)),
        "gpus": chunks * int(find(r":ngpus=(\d+)", line, 0)),
        "mem": chunks * size(find(r":mem=(\w+)", line)),
        "scratch": chunks * size(find(r":tmp=(\w+)", line)),
        "walltime": clock(find(r"walltime=(\S+)", line)),
    }


def read_torque(line, totals):
    nodes = int(find(r"nodes=(\d+)", line, 1))
    return {
        "nodes": min(nodes, totals["nodes"]),
        "cpus": int(find(r"procs=(\d+)", line, 0)) or nodes * int(find(r":ppn=(\d+)", line)),
        "gpus": nodes * int(find(r":gpus=(\d+)", line, 0)),
        "mem": size(find(r" mem=(\w+)", line)),
        "scratch": min(nodes, totals["nodes"]) * size(find(r" tmp=(\w+)", line)),
        "walltime": clock(find(r"walltime=(\S+)", line)),
    }


def read_lsf(line, site):
    slots = int(find(r" -n (\d+)", line))
    nodes = slots // int(find(r"ptile=(\d+)", line, slots))
    reservations = slots if site.get("memory_reservation") == "slot" else nodes
    per_gpu = {"/task": slots, "/host": nodes}.get(find(r"num=\d+(/\w+)", line), reservations)
    limits = {"node": nodes, "job": 1, "slot": slots}[site["memory_limit"]]
    reserved = reservations * size(find(r"rusage\[mem=(\w+)", line), site["unit"])
    return {
        "nodes": nodes,
        "cpus": slots,
        "gpus": per_gpu * int(find(r"num=(\d+)", line, 0)),
        "mem": min(reserved, limits * size(find(r" -M (\w+)", line), site["unit"])),
        "scratch": reservations * MIB * int(find(r"[,:]tmp=(\d+)", line)),
        "walltime": 60 * int(find(r" -W (\d+)", line)),
    }


@cache
def bench_for(target):
    name = target.split()[0]
    return Bench(name, Profile(scratch={"local": ScratchSection({name: "tmp"})}), site=LSF_SITES.get(target, {}))


@pytest.mark.parametrize("target", ["slurm", "pbs", "torque", *LSF_SITES])
@given(consistent_amounts())
def test_no_scheduler_is_asked_for_less_than_was_declared(target, declaration):
    keys, totals = declaration
    read = {"slurm": read_slurm, "pbs": read_pbs, "torque": read_torque}.get(target, read_lsf)
    asked = read(bench_for(target).line(**keys, scratch_kind="local"), LSF_SITES.get(target, totals))
    for name in ("nodes", "cpus", "gpus"):
        assert asked[name] == totals[name]
    assert totals["walltime"] <= asked["walltime"] < totals["walltime"] + 60
    for name in ("mem", "scratch"):
        # Nor for more than rounding explains: one unit for each CPU, or PBS's tenth.
        unit = 2**30 if target == "lsf in GB" else MIB
        least = LEAST_MEMORY * totals["nodes"] if name == "mem" else 0
        assert totals[name] <= asked[name] <= 1.1 * max(totals[name], least) + unit * totals["cpus"]


@given(st.lists(requests, max_size=4))
def test_merging_respects_the_layers(stack):
    merged = merge(Layer(str(index), request) for index, request in enumerate(stack))
    singles = [(key,) for key in ("walltime", "queue", "account", "qos", "exclusive", "reuse", "extra")]
    for group in (GEOMETRY, CPUS, GPUS, MEMORY, SCRATCH, *singles):
        offers = [
            [(key, getattr(request, key), str(index)) for key in group if getattr(request, key) is not None]
            for index, request in enumerate(stack)
        ]
        highest = next(filter(None, offers), [])
        assert [value[:3] for value in merged.among(group)] == (highest if group is GEOMETRY else highest[:1])
    props = {key: value for request in reversed(stack) for key, value in request.props or ()}
    assert dict(merged.get("props", ())) == props
