"""What one machine wrote, replaced or removed is seen by the next, though no cache ever expires."""

SNAKEMAKE = "snakemake --executor anybatch --jobs 4 --scheduler greedy"
TOIL = "--batchSystem anybatch --retryCount 0"

CHANGES = {
    "made": ("mkdir made", "echo new >made/file", "made/file"),
    "made deep": ("true", "mkdir -p deep/er; echo new >deep/er/file", "deep/er/file"),
    "replaced": ("echo old >one; ln one kept", "rm one; echo new >one", "one"),
    "moved": ("mkdir -p a/b; echo old >a/b/file", "mv a a.old; mkdir -p a/b; echo new >a/b/file", "a/b/file"),
    "relinked": ("echo old >x; ln -s x link", "echo new >y; ln -sf y link", "link"),
    "behind a link": ("mkdir far; ln -s far/file near", "echo new >far/file", "near"),
}


def test_the_machines_have_caches_of_their_own_and_a_refresh_gets_past_them(guest, request):
    # Each change has a directory of its own, so that no refresh helps another.
    def each(command):
        return "; ".join(f"(cd {n}; {command(*change)})" for n, change in enumerate(CHANGES.values()))

    guest.run(f"mkdir $(seq 0 {len(CHANGES)}); {each(lambda before, change, path: before)}; sleep 0.1", on="n1")
    look = each(lambda before, change, path: f"cat {path} 2>/dev/null || echo missing")
    guest.run(f"{look}; {look}; {look}")
    guest.run(each(lambda before, change, path: change), on="n1")
    if request.config.getoption("mount_options"):
        assert "new" not in guest.run(look).split()
    paths = [f"{n}/{path}" for n, (_, _, path) in enumerate(CHANGES.values())]
    refresh = f'python -c "from anybatch.rundir import nfs; nfs.refresh({paths})"'
    assert guest.run(f"{refresh}; {look}").split() == ["new"] * len(CHANGES)


ALL_KINDS = """
VALUE = config["value"]
localrules: local

def parts(wildcards):
    folder = checkpoints.split.get().output[0]
    return expand("parts/{name}", name=glob_wildcards(folder + "/{name}").name)

rule join:
    input: "links/current", "local/copy", "table", parts
    output: "results/all"
    resources: constraint="n1"
    shell: "(stat -c %s table; cat {input}) >{output}"
rule local:
    input: "links/current"
    output: "local/copy"
    shell: "cat {input} logs/link.log >{output}; wc -l <times/link.tsv >>{output}"
rule link:
    input: "parts"
    output: "links/current", update("table")
    log: "logs/link.log"
    benchmark: "times/link.tsv"
    params: VALUE
    resources: constraint="n2"
    shell: "ln -s ../parts/{params} {output[0]}; echo logged {params} >{log}; echo {params} >>table"
checkpoint split:
    output: directory("parts")
    params: VALUE
    resources: constraint="n1"
    shell: "mkdir {output}; echo {params} >{output}/{params}"
"""


def test_snakemake_sees_every_kind_of_product_in_a_run_and_a_rerun(guest):
    guest.write("Snakefile", ALL_KINDS)
    for value, table in ("one", "4 {0} {0} logged {0} 2 one {0}"), ("two", "8 {0} {0} logged {0} 2 one two {0}"):
        text = guest.run(f"{SNAKEMAKE} --config value={value}")
        assert "Waiting at most" not in text
        assert guest.read("results/all").split() == table.format(value).split()
    assert guest.run("ls .snakemake/incomplete", on="server") == ""


HALF = """
rule make:
    output: "results/a.txt"
    shell: "echo first >{output}; echo it broke; kill -9 $PPID; sleep 5"
"""


def test_half_an_output_is_removed_after_a_failure(guest):
    guest.write("Snakefile", HALF)
    assert "| it broke" in guest.run(SNAKEMAKE, code=1)
    assert guest.run("find . -name a.txt", on="server") == ""


TOIL_FLOW = """
from toil.common import Toil
from toil.job import Job
from anybatch import require

SIZE = {"cores": 1, "memory": "400M", "disk": "1M"}

def on(node, function, *args):
    return require(Job.wrapJobFn(function, *args, **SIZE), constraint=node)

def write(job):
    with job.fileStore.jobStore.write_file_stream() as (file, id):
        file.write(b"old")
    with job.fileStore.jobStore.write_file_stream() as (file, doomed):
        pass
    assert job.fileStore.jobStore.file_exists(doomed) and job.fileStore.jobStore.get_file_size(id) == 3
    changed = job.addChild(on("n2", change, id, doomed))
    return job.addFollowOn(on("n1", read, id, doomed, changed.rv())).rv()

def change(job, id, doomed):
    with job.fileStore.jobStore.update_file_stream(id) as file:
        file.write(b"newer")
    job.fileStore.jobStore.delete_file(doomed)
    return "promised"

def read(job, id, doomed, promise):
    store = job.fileStore.jobStore
    found = [store.get_file_size(id), store.file_exists(doomed), promise]
    with store.read_file_stream(id) as file:
        return [file.read(), *found]

if __name__ == "__main__":
    with Toil(Job.Runner.getDefaultArgumentParser().parse_args()) as toil:
        print("result:", toil.start(on("n1", write)))
"""


def test_toil_sees_what_other_machines_did_to_its_job_store(guest):
    guest.write("flow.py", TOIL_FLOW)
    text = guest.run(f"python flow.py store {TOIL}")
    assert "result: [b'newer', 5, False, 'promised']" in text
    assert "does not exist (yet)" not in text


WAITS = """
rule wait:
    output: "out"
    shell: "touch started; sleep 1000"
"""


def test_a_waiting_leader_is_quiet_and_hears_a_cancel_from_a_host_with_another_clock(guest):
    guest.write("Snakefile", WAITS)
    leader = guest.start(SNAKEMAKE)
    guest.wait_until("test -e started")
    guest.run("sleep 15")
    before, began = guest.calls("leader"), guest.seconds()
    guest.run("sleep 30")
    calls = guest.calls("leader") - before
    # NFS 4 hands back the delegations of files that were opened at the start a minute later, and only once.
    calls["DELEGRETURN"] = min(calls["DELEGRETURN"], calls["OPEN"] + calls["OPEN_NOATTR"])
    assert calls.total() <= guest.seconds() - began, calls

    ahead = "import time; time.time = lambda now=time.time: now() + 3600; from anybatch.cli import main; main()"
    assert "running" in guest.run(f"python -c '{ahead}' runs", on="n2")
    guest.run(f"python -c '{ahead}' cancel", on="n2")
    assert "cancelled with 'anybatch cancel'" in leader(code=1)
    assert guest.run("squeue --noheader") == ""
