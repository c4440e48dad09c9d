"""A submission as the arguments of `bsub`."""

import re
from dataclasses import replace
from typing import ClassVar

from anybatch.errors import RequestError
from anybatch.model.shape import Shape
from anybatch.model.site import NodeType
from anybatch.schedulers.base import Submission, read_signal
from anybatch.schedulers.lsf.discovery import Conventions
from anybatch.schedulers.lsf.resources import Requirement, Resources, merge, reserved_by
from anybatch.schedulers.options import Option, Syntax

_INTERACTIVE = ("-I", "-Ip", "-Is", "-IS", "-ISp", "-ISs", "-IX", "-XF", "-tty")
# The forks refuse the first row. They misread the second: `-oo x` is `-o o` and the command `x`.
_UNKNOWN_TO_FORKS = frozenset(
    {"-U", "-clusters", "-gpu", "-hl"} | {"-oo", "-eo", "-env", "-app", "-wa", "-wt", "-ar", "-ul", "-outdir", "-Lp"}
)


class BsubSyntax(Syntax):
    joins_short_values = False
    reserved: ClassVar = {
        "-J": "anybatch finds its jobs by the names that it gives them, and makes the arrays itself",
        "-K": "bsub must return as soon as the job is queued",
        **dict.fromkeys(_INTERACTIVE, "a workflow's jobs cannot be interactive"),
        **dict.fromkeys(("-pack", "-Zs", "-json", "-yaml", "-jsdl"), "anybatch supplies the job's script"),
        **dict.fromkeys(("-h", "-V"), "bsub would submit nothing"),
    }
    displaces: ClassVar = {"-oo": ("-o",), "-r": ("-rn",), "-nnodes": ("-n", "-M", "-hl", "-gpu", "-x")}
    repeatable = frozenset({"-R", "-f", "-a", "-data"})
    switches = frozenset({"-x", "-H", "-r", "-rn", "-N", "-Ne", "-B", "-K", "-hl", "-ul", "-ar", "-ti", *_INTERACTIVE})

    def _cut(self, word: str) -> tuple[str, str | None]:
        """bsub has flags of several letters, so a value is taken as joined only where it cannot be one of those."""
        joined = re.fullmatch(r"(-[MWn](?=\d)|-R(?=.*[\[<>=]))(.+)", word, re.S)
        return (joined[1], joined[2]) if joined else super()._cut(word)


_SYNTAX = BsubSyntax()


def warning_signal(shape: Shape) -> int | None:
    asked = [option.value or "" for option in _SYNTAX.parse(shape.extra) if option.flag == "-wa"]
    return read_signal(asked[-1]) if asked else None


def bsub_arguments(submission: Submission, site: Conventions, largest_host: NodeType) -> list[str]:
    shape = submission.shape
    if shape.qos:
        raise RequestError(
            f"LSF has no QoS, so {shape.qos!r} cannot be asked for. "
            "Choose a queue, or give -sla or -app as an extra argument."
        )
    extras = _SYNTAX.parse(shape.extra)
    their_requirements = [option.value or "" for option in extras if option.flag == "-R"]
    other_extras = [option for option in extras if option.flag != "-R"]
    resources = Resources(shape, site, largest_host)
    other_extras = [_with_gpu_count(option, resources) if option.flag == "-gpu" else option for option in other_extras]
    # A limit from the declared memory would kill a job whose extra arguments reserve more.
    sets_memory = not {"mem", "-M"} & {*reserved_by(their_requirements), *shape.skip}

    valued = {"-q": shape.queue, "-P": shape.account, "-U": shape.reservation, "-clusters": shape.cluster}
    generated = [
        Option("-J", submission.name + (f"[1-{submission.count}]" if submission.count > 1 else "")),
        # LSF replaces %J and %I in the path, and has no way to escape them. With no -o at all it sends mail.
        Option("-o", "/dev/null" if re.search("%[JI]", submission.output) else submission.output),
        *([Option("-rn")] if site.product.since(9) else []),
        *(Option(flag, value) for flag, value in valued.items() if value),
        *([Option("-W", str(-(-shape.walltime // 60)))] if shape.walltime else []),
        *([Option("-x")] if shape.exclusive else []),
        *([] if "-gpu" in shape.skip else resources.gpus()),
        Option("-n", str(shape.cpus)),
        *(resources.memory_limit() if sets_memory else []),
        *(Option("-R", string) for string in _requirements(submission, resources, their_requirements)),
    ]
    words = _SYNTAX.arguments(generated, _without_requirements(shape, other_extras))
    if site.product.is_fork and (unknown := sorted(_UNKNOWN_TO_FORKS.intersection(words))):
        raise RequestError(f"The bsub of {site.product} has no option {unknown[0]}. Remove what asks for it.")
    return words


def _with_gpu_count(theirs: Option, resources: Resources) -> Option:
    """A site's mandatory terms, such as j_exclusive=yes, add to the job's count and model."""
    ours = [term for option in resources.gpus() for term in (option.value or "").split(":")]
    terms = [term for term in (*ours, *(theirs.value or "").split(":")) if term.strip("-")]
    return (
        replace(theirs, value=":".join({term.partition("=")[0]: term for term in terms}.values())) if ours else theirs
    )


def _requirements(submission: Submission, resources: Resources, theirs: list[str]) -> list[str]:
    shape = submission.shape
    # After a colon, their `duration` would end our reservation too. The forks know no comma.
    separator = ":" if resources.site.product.is_fork else ","
    if shape.resource_spec:
        return merge(Requirement(), [shape.resource_spec, *theirs], separator) if theirs else [shape.resource_spec]
    if "-nnodes" in shape.extra:
        return theirs  # A request for whole nodes takes no requirement of ours.
    ours = resources.requirement()
    if hosts := [host for host in submission.avoid if re.fullmatch(r"[\w.-]+", host)]:
        ours.select["hname"] = " && ".join(f"hname!='{host}'" for host in hosts)
    for name in {*shape.skip, *reserved_by(theirs)}:
        ours.drop(name)
    return merge(ours, theirs, separator)


def _without_requirements(shape: Shape, other_extras: list[Option]) -> Shape:
    """Whatever the user said about -R is in the merged string already."""
    extra = tuple(word for option in other_extras for word in _SYNTAX.write(option))
    return replace(shape, extra=extra, skip=tuple(name for name in shape.skip if name != "-R"))
