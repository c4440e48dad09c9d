"""NFS calls for each further Snakemake job. As root: `python -m tests.nfs.load 3`.

Snakemake's cluster-generic plugin is measured too if it is installed.
"""

import shlex
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tests.nfs.guest import Guest

SNAKEFILE = """
rule all:
    input: expand("out/{n}.txt", n=range(config["jobs"]))
rule step:
    output: "out/{n}.txt"
    resources: mem_mb=500, runtime=10
    shell: "sleep {config[seconds]}; echo {wildcards.n} >{output}"
"""
ANYBATCH = "snakemake --jobs 100 --executor anybatch"
GENERIC = (
    "snakemake --jobs 100 --executor cluster-generic --seconds-between-status-checks 1 --latency-wait 90 "
    f"--cluster-generic-submit-cmd {shlex.quote('sbatch --parsable --output=%j.log')}"
)
FEW, MANY = 8, 32


def calls_of(guest, command, jobs):
    def count():
        return (guest.calls("n1") + guest.calls("n2")).total(), guest.calls("leader").total()

    guest.begin()
    guest.write("Snakefile", SNAKEFILE)
    before = count()
    guest.run(f"{command} --config jobs={jobs} seconds=0")
    return [after - first for first, after in zip(before, count(), strict=True)]


if __name__ == "__main__":
    contenders = {"anybatch": ANYBATCH}
    if find_spec("snakemake_executor_plugin_cluster_generic"):
        contenders["cluster-generic"] = GENERIC
    with tempfile.TemporaryDirectory() as directory, Guest(Path(directory), sys.argv[1], "") as guest:
        for name, command in contenders.items():
            few, many = calls_of(guest, command, FEW), calls_of(guest, command, MANY)
            nodes, leader = ((more - fewer) / (MANY - FEW) for fewer, more in zip(few, many, strict=True))
            print(f"{name}: {nodes:.0f} calls a job on the nodes, and {leader:.0f} on the leader", flush=True)
