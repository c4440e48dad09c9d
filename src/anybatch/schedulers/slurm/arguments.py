"""A submission as an sbatch command."""

import re
from collections.abc import Iterator
from typing import ClassVar

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.base import Submission, read_signal
from anybatch.schedulers.formats import write_time
from anybatch.schedulers.options import Option, Syntax
from anybatch.schedulers.slurm.units import write_size

SHORT_FORMS = (
    "a=array A=account b=begin B=extra-node-info c=cpus-per-task C=constraint d=dependency D=chdir e=error F=nodefile "
    "G=gpus h=help H=hold i=input J=job-name k=no-kill L=licenses m=distribution M=clusters n=ntasks N=nodes o=output "
    "O=overcommit p=partition q=qos Q=quiet s=oversubscribe S=core-spec t=time v=verbose V=version w=nodelist W=wait "
    "x=exclude"
)
SWITCHES = (
    "contiguous exclusive hold nice no-kill no-requeue overcommit oversubscribe reboot requeue spread-job "
    "use-min-nodes verbose"
)
MEMORY = ("--mem", "--mem-per-cpu", "--mem-per-gpu")
LOGS = "anybatch keeps a log for each job; move them with the dir setting"
NO_JOB = "anybatch needs sbatch to submit the job and return its id at once; remove it"


class Sbatch(Syntax):
    aliases: ClassVar = {f"-{form[0]}": f"--{form[2:]}" for form in SHORT_FORMS.split()} | {
        "--cluster": "--clusters",
        "--tasks-per-node": "--ntasks-per-node",
    }
    reserved: ClassVar = {
        "--job-name": "anybatch finds its jobs by their names; remove it, or use --comment",
        "--array": "anybatch makes arrays by itself; remove it",
        "--wrap": "anybatch supplies the script; remove it",
        **dict.fromkeys(("--output", "--error", "--input", "--open-mode"), LOGS),
        **dict.fromkeys(("--wait", "--test-only", "--quiet", "--help", "--usage", "--version", "--parsable"), NO_JOB),
    }
    displaces: ClassVar = {
        **dict.fromkeys(MEMORY, MEMORY),
        **dict.fromkeys(("--gpus", "--gpus-per-node", "--gpus-per-task", "--gpus-per-socket"), ("gpu", "--gpus")),
        "gpu": ("--gpus",),
        "--cpus-per-gpu": ("--cpus-per-task",),
        "--cpus-per-task": ("--cpus-per-gpu",),
        "--nodes": ("--ntasks",),
        "--ntasks": ("--ntasks-per-node",),
        "--ntasks-per-node": ("--ntasks",),
        "--ntasks-per-gpu": ("--ntasks", "--ntasks-per-node"),
        "--oversubscribe": ("--exclusive",),
    }
    repeatable = frozenset({"--exclude"})
    switches = frozenset(f"--{name}" for name in SWITCHES.split())

    def canonical(self, flag: str) -> str:
        """sbatch takes any unambiguous beginning of a long option."""
        flag = super().canonical(flag)
        known = {*self.aliases.values(), *self.reserved, *self.displaces, *self.switches, "--extra", "--signal"}
        matches = [name for name in known if name.startswith(flag)] if flag.startswith("--") else []
        return matches[0] if len(matches) == 1 else flag

    def split(self, option: Option) -> Iterator[Option]:
        if option.flag == "--gres" and option.value:
            yield from map(_gres, option.value.split(","))
        elif option.flag == "--signal" and option.value:
            # Without B, only steps get it, and a job's command is no step here.
            flags, _, rest = option.value.rpartition(":")
            yield Option("--signal", f"{flags.upper().replace('B', '')}B:{rest}")
        else:
            yield option


SBATCH = Sbatch()


def sbatch_command(submission: Submission) -> list[str]:
    words = SBATCH.arguments(_generated(submission), submission.shape)
    return [
        "sbatch",
        "--parsable",
        f"--job-name={submission.name}",
        *([f"--array=1-{submission.count}"] if submission.count > 1 else []),
        f"--output={_literal_path(submission.output)}",
        "--open-mode=append",
        *_joined(_joined(words, "--gres="), "--exclude="),
    ]


def warning_signal(shape: Shape) -> int | None:
    asked = [option.value or "" for option in SBATCH.parse(shape.extra) if option.flag == "--signal"]
    return read_signal(asked[-1].rpartition(":")[2].partition("@")[0]) if asked else None


def _generated(submission: Submission) -> list[Option]:
    shape = submission.shape
    # A native value is an sbatch option by name. It beats ours, but features and generic resources add up.
    native = [Option(f"--{key.replace('_', '-')}", value) for key, value in shape.native if value]
    features = [option.value or "" for option in native if option.flag == "--constraint"]
    native = [part for option in native if option.flag != "--constraint" for part in SBATCH.split(option)]
    values = {
        "--export": "ALL",
        **_geometry(shape),
        **_memory(shape),
        "--time": shape.walltime and write_time(shape.walltime),
        "--partition": shape.queue,
        "--account": shape.account,
        "--qos": shape.qos,
        "--reservation": shape.reservation,
        "--clusters": shape.cluster,
        "--constraint": _constraint(shape, features),
        "--exclude": ",".join(submission.avoid),
    }
    options = [Option(flag, str(value)) for flag, value in values.items() if value]
    options += [*_gpus(shape), *_scratch(shape), *([Option("--exclusive")] if shape.exclusive else [])]
    replaced = SBATCH.replaced_by(native)
    return [option for option in options if option.name not in replaced] + native


def _geometry(shape: Shape) -> dict[str, int]:
    tasks = {"--ntasks": shape.processes, "--cpus-per-task": shape.cpus_per_process}
    # Like a bare process count, a bare --ntasks among the extras leaves the placement to Slurm.
    if shape.free_placement or (shape.processes == 1 and any(e.flag == "--ntasks" for e in SBATCH.parse(shape.extra))):
        return tasks
    return {"--nodes": shape.nodes, "--ntasks": shape.processes, "--ntasks-per-node": shape.processes_per_node} | tasks


def _memory(shape: Shape) -> dict[str, str]:
    if not shape.memory:
        return {}
    if shape.memory_is_per_cpu:
        return {"--mem-per-cpu": write_size(-(-shape.memory // shape.cpus_per_node))}
    return {"--mem": write_size(shape.memory)}


def _gpus(shape: Shape) -> Iterator[Option]:
    if shape.gpus_per_node:
        amount = ":".join(filter(None, (shape.gpu_model, str(shape.gpus_per_node))))
        # --gres counts per node, and under free placement the number of nodes is not ours to know.
        yield Option("--gpus", amount) if shape.free_placement else _gres(f"gpu:{amount}")


def _scratch(shape: Shape) -> Iterator[Option]:
    if shape.scratch and shape.scratch.resource and shape.scratch.size:
        resource, size = shape.scratch.resource, write_size(shape.scratch.size)
        yield Option("--tmp", size) if resource.removeprefix("--") == "tmp" else _gres(f"{resource}:{size}")


def _gres(entry: str) -> Option:
    return Option("--gres", entry, resource=re.sub(r"^gres[:/]", "", entry).partition(":")[0])


def _constraint(shape: Shape, expressions: list[str]) -> str:
    for key, value in shape.props:
        if value is not True:
            written = f"^{key}" if value is False else f"{key}={value}"
            raise RequestError(
                f"Slurm cannot express the prop {written!r}: a node has a feature or has not, and a job can only "
                "require one. Map the prop to a feature in the profile."
            )
    terms = [key for key, _ in shape.props] + expressions
    return "&".join(f"({term})" if len(terms) > 1 and "|" in term and "[" not in term else term for term in terms)


def _joined(words: list[str], prefix: str) -> list[str]:
    """Of a repeated option sbatch heeds only the last, so lists that add up become one option."""
    values = [word.removeprefix(prefix) for word in words if word.startswith(prefix)]
    if len(values) < 2:
        return words
    return [*(word for word in words if not word.startswith(prefix)), prefix + ",".join(values)]


def _literal_path(path: str) -> str:
    """Slurm expands `%j` and its kin in a path, unless the path has a backslash, which it takes as an escape."""
    return path.replace("\\", "\\\\") if "\\" in path else path.replace("%", "%%")
