"""What is learned about a site, from where, and what the user can override."""

import pytest

from anybatch.errors import ConfigError
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType, Queue
from anybatch.schedulers.base import Submission
from anybatch.schedulers.commands import Reply
from anybatch.schedulers.lsf.discovery import SITE_KEYS, read_parameters
from anybatch.schedulers.lsf.scheduler import Lsf
from anybatch.settings import Settings
from tests.lsf.scripted import scripted

GiB = 2**30
LSID = "IBM Spectrum LSF Standard 10.1.0.14, May 1 2023\n\nMy cluster name is here\nMy master name is m\n"


def findings(lsf):
    return {finding.key: (finding.value, finding.source) for finding in lsf.site.findings}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize(
    ("banner", "status_format", "suffix"),
    [
        ("IBM Spectrum LSF Standard 10.1.0.0, Jul 08 2016", "delimited", False),
        ("IBM Spectrum LSF Standard 10.1.0.14, Jul 08 2023", "json", True),
        ("IBM Spectrum LSF Community Edition 10.1.0.12, Jun 10 2021", "json", True),
        ("IBM Spectrum LSF 10.1.0.15, Jun 10 2025", "json", True),
        ("LSF is processing your request. Please wait ...\nIBM Spectrum LSF Advanced 10.1.0.2, 2017", "json", False),
        ("IBM Platform LSF Standard 9.1.3.0, Jul 04 2014", "delimited", False),
        ("Platform LSF 8.0.1 Jun 13 2011", "table", False),
        ("volclava project 12.2, Jan  2 2027", "table", False),
        ("", "delimited", False),
    ],
)
def test_the_version_decides_the_query(banner, status_format, suffix):
    lsf = scripted({"lsid": banner, "bjobs": "Job <1> is not found"})
    assert (lsf.conventions.status_format, lsf.conventions.unit_suffix) == (status_format, suffix)
    lsf.status({"1": "a"})
    first_query = next(line for line in lsf.commands.lines if line.startswith("bjobs"))
    assert ("-json" in first_query) == (status_format == "json")


def test_the_banner_counts_although_the_master_is_down():
    assert scripted({"lsid": Reply(255, "volclava project 2.2,", "LIM is down")}).site.version == "volclava 2.2"


def test_volclava_takes_kb_for_mb():
    assert scripted({"lsadmin": "LSF_UNIT_FOR_LIMITS = KB"}, version="volclava 2.2").conventions.limit_unit == "MB"


def test_bugs_1_and_3_missing_commands_are_passed_over_and_nothing_is_asked_twice(tmp_path):
    conf = write(tmp_path / "lsf.conf", "LSF_UNIT_FOR_LIMITS=g\n")
    lsf = scripted({"badmin": Reply(None, "LSF_UNIT_FOR_LIMITS = M")}, {"LSF_ENVDIR": str(tmp_path)})
    for _ in range(2):
        assert "rusage[mem=2]" in lsf.submit_command(Submission("a", Shape(memory=2 * GiB)))[-1]
    assert findings(lsf)["unit"] == ("GB", conf)
    assert len(lsf.commands.lines) == len(set(lsf.commands.lines))


def test_a_command_that_hangs_is_given_up_on(tmp_path):
    (tmp_path / "bparams").write_text("#!/bin/sh\nexec /bin/sleep 600\n")
    (tmp_path / "lsadmin").write_text("#!/bin/sh\necho ' LSF_UNIT_FOR_LIMITS = GB'\n")
    for script in tmp_path.iterdir():
        script.chmod(0o755)
    lsf = Lsf(Settings(command_timeout=1), {"PATH": str(tmp_path), "LSF_ENVDIR": str(tmp_path)})
    assert findings(lsf)["unit"] == ("GB", "lsadmin showconf lim")


def test_quotes_comments_and_duplicates():
    text = "A=\"x y\" # why\nB=1 #2\nC=k=v\nD=1\n#D=3\n  D = 2\r\nE='#'\nF=\nG=7\n"
    assert read_parameters(text) == {"A": "x y", "B": "1", "C": "k=v", "D": "2", "E": "#", "F": "", "G": "7"}


def test_a_no_per_slot_does_not_hide_a_yes_per_task():
    both = "RESOURCE_RESERVE_PER_SLOT = N\nRESOURCE_RESERVE_PER_TASK = y\n"
    assert scripted({"bparams -a": both}).conventions.reserves_per_slot


def test_only_this_clusters_files_are_read(tmp_path):
    write(tmp_path / "backup/lsf.conf", "LSF_UNIT_FOR_LIMITS=GB")
    write(tmp_path / "lsbatch/another/configdir/lsb.params", "MAX_JOB_ARRAY_SIZE=7")
    conf = write(tmp_path / "lsf.conf", "RESOURCE_RESERVE_PER_TASK=Y")  # LSF ignores it in this file.
    params = write(tmp_path / "lsbatch/here/configdir/lsb.params", "MAX_JOB_ARRAY_SIZE=50")
    found = findings(scripted({"lsid": LSID}, {"LSF_ENVDIR": str(tmp_path)}))
    assert found["unit"] == ("unset", conf)
    assert found["array_limit"] == ("50", params)
    assert found["memory_reservation"] == ("node", params)


def test_the_first_source_that_answers_decides_even_with_no(tmp_path):
    write(tmp_path / "lsf.conf", f"LSF_UNIT_FOR_LIMITS=GB\nLSB_CONFDIR={tmp_path}/batch")
    write(tmp_path / "batch/here/configdir/lsb.params", "RESOURCE_RESERVE_PER_TASK=Y")
    environment = {"LSF_CONFDIR": str(tmp_path)}
    assert scripted({"lsid": LSID}, environment).conventions.reserves_per_slot
    answers = {"lsid": LSID, "bparams -a": "RESOURCE_RESERVE_PER_TASK = N", "lsadmin": "LSF_UNIT_FOR_LIMITS = KB"}
    found = findings(scripted(answers, environment))
    assert (found["memory_reservation"], found["unit"]) == (("node", "bparams -a"), ("KB", "lsadmin showconf lim"))


@pytest.mark.parametrize(
    ("conf", "key", "value"),
    [
        ("LSB_JOB_MEMLIMIT = n", "memory_limit", "node"),
        ("LSB_JOB_MEMLIMIT = y", "memory_limit", "job"),
        ("LSB_MEMLIMIT_ENFORCE = Y", "memory_limit", "job"),
        ("LSB_JOB_MEMLIMIT = y\nLSB_RESOURCE_ENFORCE = cpu memory", "memory_limit", "cgroup"),
        ("LSF_UNIT_FOR_LIMITS = GB", "tmp_unit", "MB"),
        ("LSF_UNIT_FOR_LIMITS = GB\nLSF_ENABLE_TMP_UNIT = Y", "tmp_unit", "GB"),
        ("LSB_RC_EXTERNAL_HOST_FLAG = aws", "host_sizes", "no"),
    ],
)
def test_settings_of_lsf_conf(conf, key, value):
    assert findings(scripted({"badmin showconf mbd": conf}))[key] == (value, "badmin showconf mbd")


def test_every_finding_can_be_overridden():
    overrides = {
        "version": "9.1.2",
        "unit": "GB",
        "unit_suffix": "yes",
        "tmp_unit": "KB",
        "memory_reservation": "slot",
        "reservation_suffix": "yes",
        "memory_limit": "slot",
        "gpus": "nGPUs",
        "status_format": "table",
        "array_limit": "1",
        "queue_limits": "no",
        "host_sizes": "no",
    }
    lsf = scripted({"lsid": LSID, "bqueues": QUEUES}, **overrides)
    assert findings(lsf) == {key: (overrides[key], "the site setting") for key in SITE_KEYS}
    assert (lsf.site.version, lsf.site.array_limit, lsf.site.queues) == ("LSF 9.1.2", 1, ())


@pytest.mark.parametrize(
    ("key", "value", "complaint"),
    [("unit", "megs", "'megs'.*KB, MB"), ("array_limit", "0", "at least 1"), ("units", "MB", "Did you mean 'unit'")],
)
def test_a_wrong_override_is_explained(key, value, complaint):
    with pytest.raises(ConfigError, match=complaint):
        scripted(**{key: value})


QUEUES = """
QUEUE: normal
  -- Everyday work.  This is the default queue.

PRIO NICE STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN SSUSP USUSP  RSV
 30   20  Open:Active       -    -    -    -     0     0     0     0     0    0

DEFAULT LIMITS:
 RUNLIMIT
 60.0 min of h1

 MEMLIMIT
    100 M

MAXIMUM LIMITS:
 CPULIMIT                 RUNLIMIT                 TASKLIMIT
 10.0 min of h1           720.0 min of h1          1 2 16

 CORELIMIT MEMLIMIT
      0 M      64 G

HOSTS:  all
-------------------------------------------------------------------------------

QUEUE: big
PRIO NICE STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN SSUSP USUSP  RSV
 40    0  Open:Inact        -    -    -    -     0     0     0     0     0    0

 RUNLIMIT                 PROCLIMIT
 10.0 min                 2

HOSTS:  fat/+2 ~h1
-------------------------------------------------------------------------------

QUEUE: shut
 10    0  Closed:Active     -    -    -    -     0     0     0     0     0    0
HOSTS:  h1
-------------------------------------------------------------------------------

QUEUE: private
 10    0  Open:Active       -    -    -    -     0     0     0     0     0    0
SEND_JOBS_TO:  far@away
HOSTS:  h1
"""
CLUSTER = {
    "bqueues -l": QUEUES,
    "bqueues -w -u": "QUEUE_NAME PRIO STATUS\nnormal 30 Open:Active\nbig 40 Open:Inact\nshut 10 Closed:Active\n",
    "bhosts -w": "HOST_NAME STATUS JL/U MAX\nh1 ok - 8\nh2 closed_Full - 64\nmaster closed_Adm - 0\n",
    "lshosts -w": "HOST_NAME type model cpuf ncpus maxmem\nh1 x y 1.0 8 32G\nh2 x y 1.0 32 1T\nlogin x y 1.0 4 8G\n",
    "bmgroup -w -r": "GROUP_NAME HOSTS\nfat h2\n",
}
SMALL, FAT = NodeType(8, 32 * GiB), NodeType(64, 1024 * GiB)


def test_queues():
    assert scripted(CLUSTER, memory_limit="job").site.queues == (
        Queue(
            "normal",
            default=True,
            priority=30,
            max_walltime=43200,
            default_walltime=3600,
            max_cpus=16,
            max_memory=64 * GiB,
            node_types=(SMALL, FAT),
        ),
        Queue("big", priority=40, max_walltime=600, default_walltime=600, max_cpus=2, node_types=(FAT,)),
        Queue("shut", usable=False, priority=10, node_types=(SMALL,)),
        Queue("private", usable=False, priority=10),
    )


def test_a_memory_limit_per_node_caps_the_hosts_not_the_job():
    normal = scripted(CLUSTER, memory_limit="node").site.queues[0]
    assert (normal.max_memory, normal.node_types) == (None, (SMALL, NodeType(64, 64 * GiB)))


def test_a_limit_printed_with_lost_digits_still_admits_its_true_value():
    (queue,) = scripted({"bqueues -l": "QUEUE: a\n MEMLIMIT\n    3.9 G\n"}).site.queues
    assert 4000 * 2**20 <= queue.max_memory < 4 * GiB


def test_the_users_own_default_queue():
    queues = scripted(CLUSTER, {"LSB_DEFAULTQUEUE": "big"}).site.queues
    assert [queue.name for queue in queues if queue.default] == ["big"]


def test_a_leader_inside_a_job_passes_on_the_sites_variables_but_not_its_allocations():
    kept = {"LSF_ENVDIR": "/e", "LSB_DEFAULTPROJECT": "p", "LSB_JOB_REPORT_MAIL": "N"}
    own = dict.fromkeys(["LSB_JOBID", "LSB_JOBINDEX_END", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LS_SUBCWD"], "1")
    assert Lsf(Settings(), kept | own).commands.environment == kept
