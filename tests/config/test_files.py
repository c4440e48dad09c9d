"""Profiles as people save them, and mistakes as people make them."""

import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anybatch.config import load_profile
from anybatch.config.profile import SECTIONS
from anybatch.errors import ConfigError

CLEAN = """\
account: "0123"
poll_interval: 30s
reuse: false
setup: |
  module load a
  module load b
defaults:
  mem_per_node: 4GB
  walltime: 90m
  cpus: 2
jobs:
  "007": {queue: "no", qos: "1.10"}
"""
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "UTF-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "nothing quoted": CLEAN.replace('"', ""),
    "quoted numbers": CLEAN.replace("cpus: 2", "cpus: '2'").replace("30s", '"30"'),
    "dashes": CLEAN.replace("_", "-"),
    "camel case": CLEAN.replace("poll_interval", "pollInterval").replace("defaults", "Defaults"),
    "spaced size": CLEAN.replace("4GB", "4 gb"),
    "clock": CLEAN.replace("90m", "1:30:00"),
    "leading zero": CLEAN.replace("cpus: 2", "cpus: 02"),
    "off": CLEAN.replace("false", "Off"),
    "empty keys": f"---\n# comment\nqueue:\nqueues:\n{CLEAN}\n\n",
    "merge key": CLEAN.replace("  cpus: 2", "  <<: {cpus: 2, walltime: 1m}"),
}


@pytest.mark.parametrize("form", SAVED)
def test_the_same_profile_saved_another_way(profile_of, form):
    clean = profile_of(CLEAN)
    assert (clean.settings.account, clean.defaults[0].request.walltime) == ("0123", 5400)
    assert profile_of(SAVED[form]) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("acount: x", "unknown key 'acount'. Did you mean 'account'?"),
        ("rules: {}", "Did you mean 'jobs'?"),
        ("walltime: 1h", "'walltime' is a resource, so it goes under 'defaults'"),
        ("defaults: {waltime: 1h}", "defaults: unknown key 'waltime'. Did you mean 'walltime'?"),
        ("jobs: {a: {mem_mb: 100}}", "jobs.a: unknown key 'mem_mb'. Did you mean 'mem_per_node'?"),
        ("jobs: {a: {mem: 4096}}", "jobs.a: mem='4096': expected a size with a unit"),
        ("jobs: {a: {walltime: 10:00}}", "jobs.a: walltime='10:00': that is minutes to some"),
        ("jobs: {a: {nodes: 2, processes: 3}}", "jobs.a: processes=3 is not a multiple of nodes=2"),
        ("jobs: {a: {slurm_time: soon}}", "jobs.a: 'soon' is not a Slurm time"),
        ("jobs: {a: {slurm_extra: [a, b]}}", "jobs.a: slurm_extra=['a', 'b']: expected a single value"),
        ("jobs:\n  *align: {}", "line 2: found undefined alias 'align'. Put a name that starts with * in quotes"),
        ("jobs: [a]", "jobs: expected lines of 'key: value'"),
        ("queues: {a: {slurm_partition: b}}", "queues.a: a queue's section cannot name a queue"),
        ("scratch: {a: {pth: /x}}", "scratch.a: unknown key 'pth'. Did you mean 'path'?"),
        ("scratch: {a: {resource: {slrum: tmp}}}", "Did you mean 'slurm'?"),
        ("features: {a: ^b}", "features.a: expected one prop"),
        ("scheduler: slrum", "Did you mean 'slurm'?"),
        ("reuse: sometimes", "reuse='sometimes': expected true or false"),
        ("keep_logs: 10", "keep_logs='10': expected a time with a unit"),
        ("poll_interval: 0", "above zero"),
        ("queue: a\nqueue: b", "line 2: 'queue' is given twice"),
        ("keep-logs: 1d\nkeep_logs: 2d", "'keep_logs' is given twice"),
        ("queue:main", "with a space after the colon"),
        ("queue:\xa0a\naccount: b", "non-breaking spaces"),
        ("defaults:\n\xa0\xa0queue: a", "non-breaking spaces"),
        ("defaults:\n\tcpus: 2", "not tabs"),
        ("queue: !!python/name:os.system", "line 1: could not determine a constructor"),
        ("queue: !!int x", "line 1: could not determine a constructor"),
        ("account: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(profile_of, tmp_path, content, message):
    with pytest.raises(ConfigError) as refusal:
        profile_of(content)
    assert str(refusal.value).startswith(str(tmp_path / "anybatch.yaml"))
    assert message in str(refusal.value)


WORDS = [*SECTIONS, "site", "setup", "dir", "extra", "mem", "props", "native", "resource", "gres", "1", "~", "a"]
PIECES = st.sampled_from([*(f"{word}: " for word in WORDS), *WORDS, *"{}[],\n'?", "  ", "- ", "&x ", "*x ", "<<: "])


@given(st.lists(PIECES, max_size=12).map("".join))
def test_any_file_is_read_or_refused_clearly(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(text)
    try:
        assert load_profile({"config": path}, {"HOME": "/"}, path.parent).files == (path,)
    except ConfigError as error:
        assert str(error).startswith(str(path))
