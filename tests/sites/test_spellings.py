"""What a site makes its users type, and what its commands print."""

import pytest

from anybatch.config import load_profile
from anybatch.errors import ConfigError
from anybatch.model.shape import Shape
from anybatch.schedulers.base import Rejected, Submission, Unexplained
from anybatch.schedulers.commands import Reply
from anybatch.schedulers.pbs import errors as pbs
from anybatch.schedulers.slurm import errors as slurm
from tests.lsf.scripted import scripted
from tests.model.bench import Bench


def test_pbs_without_select_still_asks_for_everything():
    line = Bench("pbs").line(
        skip="select", nodes=2, cpus_per_node=12, mem_per_node="24GiB", gpus_per_node=2, props="ib"
    )
    assert "-l ncpus=24 -l mem=48GB -l ngpus=4 -l ib=true " in line
    assert "select" not in line


def test_a_pbs_array_is_rerunnable_unless_the_user_says():
    command = Bench("pbs").scheduler.submit_command
    assert " -r y -J 1-2 " in " ".join(command(Submission("a", Shape(), 2)))
    assert command(Submission("a", Shape(extra=("-r", "n")), 2)).count("-r") == 1
    assert "-r" not in command(Submission("a", Shape()))


@pytest.mark.parametrize(
    ("keys", "sent"),
    [
        ({"gpus": 4, "extra": "-gpu j_exclusive=yes"}, "-gpu num=4:j_exclusive=yes "),
        ({"gpus": 4, "extra": "-gpu num=2:mode=shared"}, "-gpu num=2:mode=shared "),
        ({"extra": "-gpu mode=shared"}, "-gpu num=1:mode=shared "),
        ({"mem": "1GiB", "extra": "-M900"}, "-M 900 "),
        ({"extra": '-R"select[avx]"'}, "-R 'select[(avx)] span[hosts=1]' "),
    ],
)
def test_lsf_terms_are_merged_with_the_jobs(keys, sent):
    line = Bench("lsf").line(**keys)
    assert sent in line
    assert line.count(f" {sent.split()[0]}") == 1


def test_an_empty_json_listing_is_an_answer():
    lsf = scripted({"bjobs": '{"COMMAND":"bjobs","JOBS":0,"RECORDS":[]}'}, status_format="json")
    assert lsf.find(Submission("a", Shape())) == []


def test_a_filters_refusal_is_no_outage():
    assert isinstance(pbs.submit_error(Reply(32, stderr="qsub: walltime out of range")), Rejected)
    filtered = Reply(1, stderr="Name a project and try again\nsbatch: error: cli_filter plugin terminated with error")
    assert isinstance(slurm.submit_error(filtered, is_array=False, accepted_before=False), Rejected)
    with pytest.raises(Unexplained, match="Name a project"):
        scripted({"bsub": Reply(255, stderr="Name a project")}).submit(Submission("a", Shape()))


BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (BOMB, "more than 200,000 values"),
        ("extra: &a [*a]", "more than 200,000 values"),
        ("extra: " + "[" * 5000, "nested more than 20 deep"),
        ("# padding\n" * 200_000, "larger than 1 MiB"),
        (f"defaults: {{mem: {'9' * 400}GB}}", "expected a size"),
        (f"defaults: {{walltime: {'9' * 400}h}}", "expected a time"),
        (f"poll_interval: {'9' * 400}", "expected a time"),
    ],
    ids=["aliases", "cycle", "depth", "size", "memory", "time", "setting"],
)
def test_a_profile_past_a_limit_is_refused(tmp_path, text, words):
    (tmp_path / "anybatch.yaml").write_text(text)
    with pytest.raises(ConfigError, match=words):
        load_profile({}, {}, tmp_path)


def test_a_site_key_of_another_scheduler_is_passed_over_and_a_wrong_one_is_not():
    assert Bench("slurm", site={"unit": "MB", "array_limit": "7"}).scheduler.site.array_limit == 7
    with pytest.raises(ConfigError, match="no key 'aray_limit'"):
        Bench("slurm", site={"aray_limit": "7"})
    with pytest.raises(ConfigError, match="cpus is a whole number"):
        Bench("local", site={"cpus": "four"})
