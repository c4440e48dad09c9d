"""docs/lsf.md says what the code does."""

import json
import re
import shlex

import pytest
from click.testing import CliRunner

from anybatch.cli import main
from anybatch.schedulers.lsf.discovery import SITE_KEYS
from anybatch.schedulers.lsf.listings import Record
from anybatch.schedulers.lsf.states import status_of
from tests.support.needs import PROJECT

PAGE = (PROJECT / "docs/lsf.md").read_text()
PROFILE = "scratch:\n  local: {resource: tmp, path: /tmp}\n"


def table(first_heading):
    lines = re.search(rf"^\| {first_heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.M)[1].splitlines()
    return [[cell.strip().replace("`", "") for cell in line.split("|")[1:-1]] for line in lines]


@pytest.mark.parametrize(("keys", "site", "arguments"), table("Request"))
def test_each_request_becomes_the_arguments_shown(keys, site, arguments, tmp_path):
    (tmp_path / "profile.yaml").write_text(PROFILE)
    overrides = {"version": "10.1.0.14", "memory_limit": "node"} | dict(re.findall(r"(\w+)=([^,]+)", site))
    result = CliRunner().invoke(
        main,
        ["explain", "--scheduler", "lsf", "--json", "--config", str(tmp_path / "profile.yaml"), *shlex.split(keys)],
        env={"ANYBATCH_SITE": ",".join(map("=".join, overrides.items())), "PATH": "", "LSF_ENVDIR": str(tmp_path)},
    )
    assert result.exit_code == 0, result.output
    command = json.loads(result.stdout)["command"]
    assert command[command.index("-rn") + 1 :] == shlex.split(arguments)


def test_every_site_key_is_described():
    assert [row[0] for row in table("Key")] == list(SITE_KEYS)


def test_each_reason_has_the_cause_shown():
    for terms, cause in table("Reason, after `TERM_`"):
        for term in terms.split(", "):
            assert status_of(Record(state="EXIT", exit_reason=f"TERM_{term}")).cause == cause.lower()
