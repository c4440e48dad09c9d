import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

from anybatch.config import load_profile
from anybatch.config.reference import settings_table
from anybatch.errors import ConfigError
from anybatch.model.request import ALIASES, KEYS
from anybatch.schedulers.registry import native_keys
from anybatch.settings import Settings
from tests.model.bench import GIB, Bench

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def environment(tmp_path):
    files = {
        "site.yaml": "queue: site\naccount: site\nqos: site\nsite: {a: 1, b: 1}\ndefaults: {mem: 9GiB, cpus: 2}",
        "home/.config/anybatch/anybatch.yaml": "queue: user\naccount: user\nsite: b=2",
        "anybatch.yaml": "queue: project\ndefaults: {mem_per_cpu: 1GiB}",
        "other.yaml": "account: other",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return {"HOME": str(tmp_path / "home"), "ANYBATCH_SITE_CONFIG": str(tmp_path / "site.yaml")}


def test_no_file_is_needed(tmp_path):
    profile = load_profile({"queue": None}, {"HOME": str(tmp_path), "ANYBATCH_QUEUE": ""}, tmp_path)
    assert (profile.settings, profile.files) == (Settings(), ())


def test_site_user_and_project_merge_in_that_order(environment, tmp_path):
    profile = load_profile({}, environment, tmp_path)
    assert profile.settings == Settings(queue="project", account="user", qos="site", site={"a": "1", "b": "2"})
    assert Bench(profile=profile, site={}).plan().shape.memory == 2 * GIB


def test_flags_beat_variables_which_beat_files(environment, tmp_path):
    environment |= {"ANYBATCH_QUEUE": "variable", "ANYBATCH_ACCOUNT": "variable"}
    settings = load_profile({"queue": "flag", "account": None}, environment, tmp_path).settings
    assert (settings.queue, settings.account, settings.qos) == ("flag", "variable", "site")


@pytest.mark.parametrize(
    ("config", "queue"), [("other.yaml", None), ("+other.yaml", "project"), ("site.yaml:other.yaml", "site")]
)
def test_a_named_profile_replaces_the_usual_ones_or_adds_to_them(environment, tmp_path, config, queue):
    settings = load_profile({}, {**environment, "ANYBATCH_CONFIG": config}, tmp_path).settings
    assert (settings.queue, settings.account) == (queue, "other")


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("scheduler", "Slurm", "slurm"),
        ("poll_interval", "0.5", 0.5),
        ("command_timeout", "2 minutes", 120),
        ("keep_logs", "forever", math.inf),
        ("keep_logs", "0s", 0),
        ("exclude_nodes", "a, n[1,3-4]", ("a", "n[1,3-4]")),
        ("extra", "--comment 'a b'", ("--comment", "a b")),
        ("site", "array-limit=5, version=volclava 2.2", {"array_limit": "5", "version": "volclava 2.2"}),
        ("dir", "~/$PROJECT/runs", "/home/me/p/runs"),
        ("dir", "runs", "/project/runs"),
    ],
)
def test_each_kind_of_value(name, text, value):
    settings = load_profile({name: text}, {"HOME": "/home/me", "PROJECT": "p"}, Path("/project")).settings
    assert getattr(settings, name) == value


@pytest.mark.parametrize(
    ("given", "variables", "message"),
    [
        ({"config": "missing.yaml"}, {}, "missing.yaml cannot be read: No such file"),
        ({"dir": "$SCRATCH/runs"}, {}, r"uses \$SCRATCH, which is not set"),
        ({}, {"ANYBATCH_REUSE": "2"}, "ANYBATCH_REUSE: reuse='2': expected true or false"),
        ({"site": "unit"}, {}, "expected key=value"),
    ],
)
def test_bad_flags_and_variables(tmp_path, given, variables, message):
    with pytest.raises(ConfigError, match=message):
        load_profile(given, variables, tmp_path)


def test_importing_the_package_imports_nothing_heavy():
    script = (
        "import sys, anybatch.settings; print(*(m for m in sys.modules if m.startswith(('anyb', 'yaml', 'human'))))"
    )
    assert sorted(subprocess.check_output([sys.executable, "-c", script], text=True).split()) == [
        "anybatch",
        "anybatch.settings",
    ]


def test_the_settings_page_is_current():
    assert settings_table() in (DOCS / "settings.md").read_text(), "see python -m anybatch.config.reference"


def test_every_key_is_documented():
    text = "".join((DOCS / page).read_text() for page in ("resources.md", "migration.md"))
    assert [key for key in (*KEYS, *ALIASES, *native_keys()) if f"`{key}`" not in text] == []


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def test_the_documented_examples_work(profile_of):
    profiles, programs = examples("profiles.md", "yaml"), examples("resources.md", "python")
    assert profiles and programs
    for text in profiles:
        for scheduler in ("slurm", "lsf", "pbs"):
            Bench(scheduler, profile_of(text)).plan()
    for program in programs:
        exec(program, {})
