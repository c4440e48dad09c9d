import copy
import json
import pickle
from dataclasses import FrozenInstanceError, replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch import Request, RequestError
from anybatch.model.request import KEYS
from anybatch.schedulers.registry import read_request
from tests.model.bench import GIB, MIB
from tests.model.strategies import requests


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("4 gb", 4 * 10**9),
        ("4\u00a0GiB", 4 * GIB),
        ("4gi", 4 * GIB),
        ("1.5Gi", 3 * GIB // 2),
        ("4.1GB", 4_100_000_000),
        ("0.0001k", 1),
        (".5 MiB", MIB // 2),
        ("12 bytes", 12),
        (12, 12),
    ],
)
def test_sizes_are_exact_and_round_up(text, size):
    assert Request(mem=text).mem == size


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("90 minutes", 5400),
        ("30M 1H", 5400),
        ("1 hour and 30 minutes", 5400),
        ("1:30:00", 5400),
        ("2-01:00:30", 176430),
        ("0.1h", 360),
        ("1.2s", 2),
        (timedelta(minutes=1, microseconds=1), 61),
        (45, 45),
    ],
)
def test_walltimes(value, seconds):
    assert Request(walltime=value).walltime == seconds


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("mem", value) for value in ("1,5G", "4 bananas", "-1G", "0G", 0, "1e3M", True, 1.5, "", "G")),
        *(("walltime", value) for value in ("", "0s", "0:00:00", 0, "1:75:00", "1h30", "1 fortnight", "-1h", True)),
        *(("nodes", value) for value in (True, 2.0, "2.5", "two", "", [2], "9" * 5000)),
        *(("props", value) for value in ("=x", "k=", "a&b", "ncpus=4", {"a": 3.5, "b c=": True})),
        ("gpus", -1),
        ("exclusive", "maybe"),
        ("queue", "a\nb"),
        ("queue", ["a"]),
        ("extra", "--comment 'open"),
        ("extra", ["--comment", "a\nb"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_values_name_the_key(key, value):
    with pytest.raises(RequestError, match=f"^{key}="):
        Request(**{key: value})


def test_aliases_and_other_spellings():
    keys = {"tasks": "8", "tasks-per-node": 4, "cpusPerTask": 2, "gpu": 2, "mem_mb_per_cpu": 500, "queue": None}
    expected = Request(processes=8, processes_per_node=4, cpus_per_process=2, gpus=2, mem_per_cpu="500MiB")
    assert Request.from_dict(keys) == expected
    with pytest.raises(RequestError, match="processes is already given"):
        Request.from_dict({"tasks": 2, "processes": 4})


@pytest.mark.parametrize(
    ("typed", "meant"), [("waltime", "walltime"), ("partition", "queue"), ("slurm_acount", "slurm_account")]
)
def test_an_unknown_key_gets_the_nearest(typed, meant):
    with pytest.raises(RequestError, match=f"unknown key '{typed}'. Did you mean '{meant}'"):
        read_request({typed: "1"})


def test_it_is_a_value():
    request = read_request({"mem": "1GiB", "props": {"a": True, "k": "v"}, "slurm_partition": "x"})
    assert {request} == {copy.deepcopy(request), pickle.loads(pickle.dumps(request)), eval(repr(request))}
    assert replace(request, mem="2GiB") != request == replace(request, mem=GIB)
    assert request.resources() == {"mem_total": "1GiB", "props": "a,k=v", "slurm_partition": "x"}
    with pytest.raises(FrozenInstanceError):
        request.mem = 1


@given(requests)
def test_plain_dictionaries_round_trip(request):
    assert Request.from_dict(json.loads(json.dumps(request.to_dict()))) == request
    assert read_request(request.resources()) == request


@given(st.sampled_from(sorted(KEYS)), st.text() | st.text("0123456789.:- dhmsGiB^=,") | st.integers() | st.floats())
def test_any_value_is_read_or_refused_clearly(key, value):
    try:
        request = Request(**{key: value})
    except RequestError as error:
        assert str(error).startswith(f"{key}=")
    else:
        assert Request.from_dict(request.to_dict()) == request
