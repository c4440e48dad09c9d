"""A submission as a qsub command: `select` and `place` for PBS, and `nodes=N:ppn=C` for Torque."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.schedulers.base import Submission
from anybatch.schedulers.formats import write_time
from anybatch.schedulers.options import Option, Syntax
from anybatch.schedulers.pbs.states import output_path
from anybatch.schedulers.pbs.units import read_count, read_size, share, write_size

ARRAYS = "anybatch makes arrays by itself; remove it"
NO_ID = "anybatch needs qsub to submit the job and print its id at once; remove it"
# A comma starts a new item only before `name=`, and never inside quotes.
LIST_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|,(?![\w.-]+=)|[^,])+""")
PLAIN_WORD = re.compile(r"[\w.-]+", re.ASCII)


class Qsub(Syntax):
    reserved: ClassVar = {
        "-N": "anybatch finds its jobs by their names; remove it",
        "-V": "it would show your environment to other users, and jobs get that environment anyway; remove it",
        **dict.fromkeys(("-o", "-e", "-j"), "anybatch keeps a log for each job; move them with the dir setting"),
        **dict.fromkeys(("-I", "-z", "block", "--version"), NO_ID),
    }
    switches = frozenset({"-E", "-f", "-h", "-I", "-n", "-V", "-x", "-X", "-z"})
    repeatable = frozenset({"-v"})
    index_in_path: ClassVar[str | None] = None
    """What stands for an element's index in a path, unless the scheduler appends the index by itself."""

    def split(self, option: Option) -> Iterator[Option]:
        if option.flag in ("-l", "-W") and option.value:
            for item in LIST_ITEM.findall(option.value):
                yield Option(option.flag, item, item.partition("=")[0])
        elif option.flag in self.switches and option.value:
            # `-hV` is two switches.
            yield Option(option.flag)
            yield from self.parse([f"-{option.value}"])
        elif option.value is None and option.flag not in self.switches and option.flag not in self.reserved:
            raise RequestError(f"The extra argument {option.flag!r} needs a value, or is not an option of qsub.")
        else:
            yield option

    def command(self, submission: Submission, own: list[Option]) -> list[str]:
        """The whole command, around the options that only one of the two schedulers has."""
        shape = submission.shape
        if shape.native:
            key, value = shape.native[0]
            raise RequestError(f"qsub has no place for {key}={value!r}. Give the option itself as an extra argument.")
        queue = (shape.queue or "") + (f"@{shape.cluster}" if shape.cluster else "")
        generated = [
            Option("-N", submission.name),
            *([Option("-q", queue)] if queue else []),
            *([Option("-A", shape.account)] if shape.account else []),
            *own,
            *([resource("walltime", write_time(shape.walltime))] if shape.walltime else []),
            Option("-j", "oe"),
            Option("-o", output_path(submission, self.index_in_path)),
            Option("-S", "/bin/bash"),
            # By default, every allocation that is cancelled sends a mail.
            Option("-m", "n"),
        ]
        return ["qsub", *self.arguments(generated, shape)]


def resource(name: str, value: object) -> Option:
    return Option("-l", f"{name}={value}", name)


def plain(field: str, value: str) -> str:
    """A value for a resource list, where `:`, `,`, `+` or `=` would start another request."""
    if not PLAIN_WORD.fullmatch(value):
        raise RequestError(f"The {field} {value!r} may hold only letters, digits, '_', '.' and '-'.")
    return value


# PBS refuses these beside a `select`, so extras that set them are moved into it.
CHUNK_RESOURCES = frozenset({"ncpus", "mem", "vmem", "mpiprocs", "ompthreads", "ngpus", "host", "vnode", "arch"})


class PbsQsub(Qsub):
    reserved: ClassVar = {**Qsub.reserved, "-J": ARRAYS, "max_run_subjobs": ARRAYS}
    displaces: ClassVar = {"nodes": ("select", "place")}
    index_in_path = "^array_index^"


def pbs_command(submission: Submission, gpu_resource: str, gpu_model_resource: Callable[[], str | None]) -> list[str]:
    shape = submission.shape
    if shape.qos:
        raise RequestError(f"PBS has no qos (here {shape.qos!r}). Remove it, or name a queue instead.")
    if shape.reservation:
        # A reservation is a queue, named like its id without the server.
        shape = replace(shape, queue=shape.reservation.partition(".")[0])
    syntax = PbsQsub()
    extras = syntax.parse(shape.extra)
    given = {option.name for option in extras}
    own: list[Option] = []
    if shape.resource_spec:
        own += syntax.split(Option("-l", shape.resource_spec))
    else:
        selecting = "select" not in shape.skip and not given & {"select", "nodes"}
        if selecting:
            inside = [option for option in extras if option.name in CHUNK_RESOURCES]
            own.append(resource("select", _select(shape, inside, gpu_resource, gpu_model_resource)))
            outside = (word for option in extras if option not in inside for word in syntax.write(option))
            shape = replace(shape, extra=tuple(outside))
        elif not given & {"select", "nodes"}:
            own += _totals(shape, gpu_resource, gpu_model_resource)
        place = ["scatter"] * (shape.nodes > 1 and selecting) + ["exclhost"] * shape.exclusive
        if place and (selecting or "select" in given):
            own.append(resource("place", ":".join(place)))
    program, *words = syntax.command(replace(submission, shape=shape), own)
    # An array must be rerunnable, and some sites' default is -r n.
    rerunnable = [] if "-r" in {*shape.skip, *given} else ["-r", "y"]
    array = [*rerunnable, "-J", f"1-{submission.count}"] if submission.count > 1 else []
    # Without -f, qsub leaves a process behind that makes later submissions on its behalf.
    return [program, *([] if {"-f"} & {*shape.skip, *given} else ["-f"]), *array, *words]


def _totals(shape: Shape, gpu_resource: str, gpu_model_resource: Callable[[], str | None]) -> list[Option]:
    """For a site that forbids `select`. Amounts outside it are the whole job's."""
    scratch = shape.scratch and replace(shape.scratch, size=(shape.scratch.size or 0) * shape.nodes)
    whole = replace(
        shape,
        nodes=1,
        processes_per_node=1,
        cpus_per_process=shape.cpus,
        free_placement=False,
        memory=(shape.memory or 0) * shape.nodes,
        gpus_per_node=shape.gpus_per_node * shape.nodes,
        scratch=scratch,
    )
    items = _select(whole, [], gpu_resource, gpu_model_resource).split(":")[1:]
    return [resource(*item.split("=")) for item in items]


def _select(shape: Shape, extras: list[Option], gpu_resource: str, gpu_model_resource: Callable[[], str | None]) -> str:
    # Processes that share GPUs must share a chunk too.
    spread = shape.free_placement and shape.gpus_per_node % shape.processes_per_node == 0
    parts = shape.processes_per_node if spread else 1
    chunk: dict[str, object] = {"ncpus": shape.cpus_per_node // parts}
    if shape.processes > 1 and not spread:
        chunk |= {"mpiprocs": shape.processes_per_node, "ompthreads": shape.cpus_per_process}
    if shape.memory:
        chunk["mem"] = write_size(share(shape.memory, parts))
    if shape.gpus_per_node:
        chunk[gpu_resource] = shape.gpus_per_node // parts
    if shape.gpus_per_node and shape.gpu_model:
        name = gpu_model_resource()
        if not name:
            raise RequestError(
                f"PBS has no built-in resource for the gpu_model {shape.gpu_model!r}. "
                "Name the one that this site uses with the site setting gpu_model_resource."
            )
        chunk[name] = plain("gpu_model", shape.gpu_model)
    if shape.scratch and shape.scratch.resource and shape.scratch.size:
        chunk[plain("scratch resource", shape.scratch.resource)] = write_size(share(shape.scratch.size, parts))
    for key, value in shape.props:
        if key in chunk:
            raise RequestError(f"The prop {key!r} names a resource that the job already asks for. Remove one of them.")
        chunk[plain("prop", key)] = str(value).lower() if isinstance(value, bool) else plain(f"prop {key}", value)
    chunks = shape.nodes * parts
    chunk = {name: value for name, value in chunk.items() if name not in shape.skip}
    chunk |= {option.name: _per_chunk(option, chunks) for option in extras}
    return ":".join((str(chunks), *(f"{name}={value}" for name, value in chunk.items())))


def _per_chunk(extra: Option, chunks: int) -> str:
    """An amount that stands outside a `select` is the whole job's."""
    value = plain(f"extra resource {extra.name}", (extra.value or "").partition("=")[2])
    if chunks > 1 and extra.name in ("mem", "vmem") and (size := read_size(value)):
        return write_size(share(size, chunks))
    if chunks > 1 and extra.name in ("ncpus", "ngpus") and (count := read_count(value)):
        return str(share(count, chunks))
    return value


GEOMETRY = ("nodes", "procs")


class TorqueQsub(Qsub):
    reserved: ClassVar = {**Qsub.reserved, "-t": ARRAYS}
    displaces: ClassVar = {
        **dict.fromkeys(("nodes", "procs", "ncpus"), GEOMETRY),
        "pmem": ("mem",),
        "-L": (*GEOMETRY, "mem"),
    }


def torque_command(submission: Submission) -> list[str]:
    shape = submission.shape
    syntax = TorqueQsub()
    own = list(syntax.split(Option("-l", shape.resource_spec))) if shape.resource_spec else [_geometry(shape)]
    given = {option.name for option in own}
    scratch = shape.scratch
    values = {
        # For the whole job. pmem would also cap each process, though a job's processes may share memory unevenly.
        "mem": shape.memory and "pmem" not in given and write_size(shape.memory * shape.nodes),
        "naccesspolicy": shape.exclusive and "singlejob",
        "qos": shape.qos and plain("qos", shape.qos),
        "advres": shape.reservation and plain("reservation", shape.reservation),
    }
    if scratch and scratch.resource and scratch.size:
        values[plain("scratch resource", scratch.resource)] = write_size(scratch.size)
    own += [resource(name, value) for name, value in values.items() if value and name not in given]
    program, *words = syntax.command(submission, own)
    return [program, *(["-t", f"1-{submission.count}"] if submission.count > 1 else []), *words]


def _geometry(shape: Shape) -> Option:
    if shape.gpus_per_node and shape.gpu_model:
        raise RequestError(
            f"Torque cannot ask for the gpu_model {shape.gpu_model!r}. Give the nodes' property in props instead."
        )
    for key, value in shape.props:
        if value is not True:
            written = f"^{key}" if value is False else f"{key}={value}"
            raise RequestError(f"Torque's node properties are plain names, so the prop {written!r} cannot be sent.")
    spread = shape.free_placement and not shape.gpus_per_node
    if spread and shape.cpus_per_process == 1 and not shape.props:
        return resource("procs", shape.processes)
    nodes, cpus = (shape.processes, shape.cpus_per_process) if spread else (shape.nodes, shape.cpus_per_node)
    counts = {"ppn": cpus, "gpus": shape.gpus_per_node}
    parts = [f"{name}={count}" for name, count in counts.items() if count and name not in shape.skip]
    return resource("nodes", ":".join((str(nodes), *parts, *(plain("prop", key) for key, _ in shape.props))))
