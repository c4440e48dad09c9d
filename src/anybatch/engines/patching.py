"""For the places where an engine has no hook: what we rely on there, and whether this release still has it."""

import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NamedTuple

from anybatch.errors import ConfigError

# The leader checks, and tells its jobs which optional ones to do without.
SKIPPED_VARIABLE = "ANYBATCH_SKIPPED"


class Internal(NamedTuple):
    target: str
    """As `module:name`. Older releases' names follow, each after a space."""
    reason: str
    """Completes "anybatch needs it"."""
    required: bool = True
    parameters: str = ""
    """Its first parameters."""
    uses: str = ""
    """Names or strings in its code."""
    caller: str = ""
    """A function that must call it by that name. A wrapper that is never reached breaks nothing visibly."""
    since: tuple[int, ...] = ()
    """In releases before this one, it is no fault if it is missing."""

    def locate(self) -> tuple[object, str]:
        for target in self.target.split():
            module, _, path = target.partition(":")
            owner, _, name = path.rpartition(".")
            try:
                if hasattr(found := resolve_name(f"{module}:{owner}"), name):
                    return found, name
            except (AttributeError, ImportError):
                continue
        raise AttributeError(f"{self.target.split()[0]} is gone")

    def change(self) -> str | None:
        """How it differs from what we rely on."""
        try:
            owner, name = self.locate()
            found, expected = getattr(owner, name), self.parameters.split()
            if expected and list(inspect.signature(found).parameters)[: len(expected)] != expected:
                return f"{name} has other parameters"
            if missing := self.uses and set(self.uses.split()) - _words(found):
                return f"{name} no longer uses {', '.join(sorted(missing))}"
            if self.caller and name not in _words(getattr(*Internal(self.caller, "").locate())):
                return f"{self.caller.split()[0]} no longer calls {name}"
        except AttributeError as error:
            return str(error)
        return None


class Internals(NamedTuple):
    engine: str
    version: Callable[[], str]
    table: Mapping[str, Internal]

    def check(self, *, cwl: bool = True) -> dict[str, str]:
        """Those to skip, each with its notice, if any. Raises `ConfigError` if a required one has changed."""
        version, notices = self.version(), {}
        for key, internal in self.table.items():
            if (key.startswith("cwl") and not (cwl and find_spec("cwltool"))) or not (change := internal.change()):
                continue
            if tuple(map(int, re.findall(r"\d+", version))) < internal.since:
                notices[key] = ""
            else:
                text = f"In {self.engine} {version}, {change}. anybatch needs it {internal.reason}"
                if internal.required:
                    raise ConfigError(f"{text}. Upgrade anybatch, or install an earlier {self.engine}.")
                notices[key] = f"{text}, and does without."
        return notices

    @contextmanager
    def patched(self, **wrappers: Callable[..., Any]) -> Iterator[None]:
        """Within the block, calls go to the wrappers, with the original as their first argument."""
        originals = []
        for key in wrappers.keys() - os.environ.get(SKIPPED_VARIABLE, "").split():
            owner, name = self.table[key].locate()
            originals.append((owner, name, original := getattr(owner, name)))
            setattr(owner, name, _bound(wrappers[key], original))
        try:
            yield
        finally:
            for owner, name, original in originals:
                setattr(owner, name, original)


def _bound(wrapper: Callable[..., Any], original: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: wrapper(original, *args, **kwargs)


def _words(function: Any) -> set[object]:
    codes, words = [inspect.unwrap(getattr(function, "__func__", function)).__code__], set[object]()
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
        words |= {*code.co_names, *filter(lambda constant: isinstance(constant, str), code.co_consts)}
    return words


if __name__ == "__main__":
    # For `anybatch doctor`, which imports no engine.
    try:
        print(*filter(None, resolve_name(f"anybatch.engines.{sys.argv[1]}.internals:INTERNALS").check().values()))
    except ConfigError as error:
        sys.exit(str(error))
