"""The benchmark's workflows on NFS."""

import shlex
import sys
from pathlib import Path

import pytest

from benchmark.cases import Case, Lane
from tests.support.needs import PROJECT, need_programs
from tests.tasks.images import wdl_environment

# A user whose Python environment, with anybatch in it, is on the file server.
ORDINARY_USER = f"""
[ -e /nfs/venv ] && exit
useradd --system --user-group --no-create-home --home-dir /nfs/user user
install --directory --owner user /nfs/user
for path in {" ".join(map(str, Path(sys.executable).resolve().parents))}; do chmod o+rx $path; done
chmod o+x /run/guest /run/guest/n?
{Path(sys.executable).resolve()} -m venv --without-pip /nfs/venv
for package in {sys.prefix}/lib/*/site-packages/*; do
  cp -a $package /nfs/venv/lib/*/site-packages
  # The guest's kernel can cache only so many of the host's files.
  (( ++count % 40 )) || echo 2 >/proc/sys/vm/drop_caches
done
rm /nfs/venv/lib/*/site-packages/*anybatch*.pth
cp -a {PROJECT}/src/* /nfs/venv/lib/*/site-packages
for program in snakemake toil-cwl-runner toil-wdl-runner _toil_worker; do
  sed '1s|.*|#!/nfs/venv/bin/python|' {sys.prefix}/bin/$program >/nfs/venv/bin/$program
  chmod 755 /nfs/venv/bin/$program
done
"""


@pytest.mark.parametrize("language", ["snakemake", "toil", "cwl", "wdl"])
def test_a_workload_gives_the_right_result(guest, tmp_path, request, language):
    case = Case(language, "small", (Lane(depth=2 if language in ("snakemake", "toil") else 1),) * 2)
    options = ["--executor" if case.engine == "snakemake" else "--batchSystem", "anybatch"]
    variables = {}
    if language == "cwl":
        need_programs("node")
        options.append("--no-container")
    elif language == "wdl":
        need_programs("apptainer")
        variables = wdl_environment(tmp_path / "images")
    command = shlex.join(["env", *map("=".join, variables.items()), *case.lay_out(tmp_path, options)])
    command = command.replace(str(tmp_path), guest.work)
    guest.copy_in(tmp_path)
    if request.config.getoption("ordinary_user"):
        guest.run(ORDINARY_USER, on="server")
        guest.run("chown -R user .")
        command = f"HOME=/nfs/user PATH=/nfs/venv/bin:$PATH setpriv --reuid user --regid user --clear-groups {command}"

    text = guest.run(command)
    assert "does not exist (yet)" not in text
    assert "Waiting at most" not in text
    assert guest.read("outputs/*/result.txt" if language == "wdl" else "result.txt").split() == case.labels
