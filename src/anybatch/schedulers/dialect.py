"""The names that users type for one scheduler, and what they mean in the portable model."""

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from anybatch.errors import RequestError
from anybatch.model.layers import Layer, Merged, Sourced
from anybatch.model.request import Request
from anybatch.model.site import Site
from anybatch.model.units import parse_names

_VARIABLE = r"\$(?P<plain>[A-Za-z_]\w*)|\$\{(?P<braced>[A-Za-z_]\w*)\}"
_COMMAND = r"(?P<command>`|\$[({])"
_OUTSIDE_QUOTES = re.compile(rf"""\\.|'[^']*'|(?P<quoted>"(?:\\.|[^"\\])*")|{_VARIABLE}|{_COMMAND}""")
_INSIDE_QUOTES = re.compile(rf"\\.|{_VARIABLE}|{_COMMAND}")


class ToilJob(NamedTuple):
    """What Toil's flags depend on."""

    cores: float
    gpus: int
    declares_memory: bool


@dataclass
class Arguments:
    """What goes to the submit command besides the generated options."""

    extra: list[str] = field(default_factory=list)
    skip: list[str] = field(default_factory=list)
    native: dict[str, str] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    """What `extra` sets, as request keys. `None` is a memory or time that only the scheduler can tell."""
    memory_cap: float | None = None
    """Where `extra` sets a limit apart from the memory asked for: that limit, or infinity if it is unknown."""
    sources: list[Sourced] = field(default_factory=list)


class Dialect:
    """The base class knows no names, which suits a scheduler that has none of its own."""

    title: ClassVar[str] = ""
    aliases: ClassVar[Mapping[str, str]] = {}
    """Names that are one of our keys on this scheduler. The first one given wins."""
    other_keys: ClassVar[tuple[str, ...]] = ()
    extra_keys: ClassVar[Mapping[str, str]] = {}
    """Names that hold more arguments, each with how it is split: "shell", "quotes" or "spaces"."""
    skip_key: ClassVar[str] = ""
    account_variable: ClassVar[str] = ""
    memory_options: ClassVar[tuple[str, ...]] = ()
    """Skipping one of these means that memory is not asked for."""
    props_are_features: ClassVar[bool] = False
    """Props can only be required by name, so a profile may map the other forms to names."""

    @property
    def keys(self) -> frozenset[str]:
        return frozenset(filter(None, (*self.aliases, *self.other_keys, *self.extra_keys, self.skip_key)))

    def from_snakemake(self, resources: dict[str, Any], threads: int) -> None:
        """Rewrite the resources that this scheduler's stock Snakemake plugin reads in a way of its own."""

    def from_toil(self, config: object, environment: Mapping[str, str], job: ToilJob) -> Iterator[tuple[str, str, str]]:
        """The flag or variable, the name and the value of each thing that Toil's options say for this scheduler."""
        return iter(())

    def translate(self, layer: Layer) -> Layer:
        """Turn this scheduler's names into portable keys where they have one, and drop other schedulers' names."""
        keys = dict(layer.request.declared)
        native = {name: text for name, text in keys.pop("native", ()) if name in self.keys and text}
        keys.update({key: native.pop(name) for name, key in reversed(list(self.aliases.items())) if name in native})
        try:
            self.interpret(keys, native)
            return layer._replace(request=Request(**keys, native=native))
        except (ValueError, RequestError) as error:
            raise RequestError(f"{error} (from {layer.origin})") from None

    def interpret(self, keys: dict[str, Any], native: dict[str, str]) -> None:
        """Move what needs more than a new name from one layer's `native` to its `keys`."""

    def arguments(self, merged: Merged, environment: Mapping[str, str], site: Site) -> Arguments:
        """Gather the extra arguments, and read from them what the rest of anybatch has to know."""
        arguments = Arguments(skip=list(merged.get("skip", ())))
        if self.skip_key in merged.native:
            arguments.skip += parse_names(merged.native[self.skip_key].value)
        split: dict[str, Callable[[Any], Sequence[str]]] = {
            "shell": lambda text: split_like_a_shell(text, environment),
            "quotes": shlex.split,
            "spaces": str.split,
        }
        native = [merged.native[name] for name in self.extra_keys if name in merged.native]
        for source in (*merged.among(["extra"]), *native):
            try:
                words = source.value if source.key == "extra" else split[self.extra_keys[source.key]](source.value)
                self.read_extra(words, arguments, site)
            except (ValueError, RequestError) as error:
                raise RequestError(f"{source}: {error}") from None
            arguments.extra += words
            arguments.sources.append(source)
        self.complete(merged, arguments)
        return arguments

    def read_extra(self, words: Sequence[str], arguments: Arguments, site: Site) -> None:
        """Note in `arguments` what these extra arguments set."""

    def complete(self, merged: Merged, arguments: Arguments) -> None:
        """Add what the remaining native names ask for."""


def split_like_a_shell(text: str, environment: Mapping[str, str]) -> list[str]:
    """Remove quotes and expand `$NAME`, but run nothing."""

    def expand(match: re.Match[str], quote: Callable[[str], str]) -> str:
        if match["command"]:
            raise ValueError("no shell reads it, so only $NAME and ${NAME} are expanded; put the result in a variable")
        name = match["plain"] or match["braced"]
        return quote(environment.get(name, "")) if name else match[0]

    def inside(match: re.Match[str]) -> str:
        return "$" if match[0] == r"\$" else expand(match, lambda value: re.sub(r'(["\\])', r"\\\1", value))

    def outside(match: re.Match[str]) -> str:
        if match["quoted"]:
            return _INSIDE_QUOTES.sub(inside, match[0])
        return expand(match, lambda value: shlex.join(value.split()))

    # Profiles need quotes within quotes, and often have one pair too many.
    if wrapped := re.fullmatch(r"""'(-[^']*)'|"(-[^"]*)\"""", text):
        text = wrapped[1] or wrapped[2]
    return shlex.split(_OUTSIDE_QUOTES.sub(outside, text))
