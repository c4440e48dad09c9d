"""YAML in which every value is the text that was typed.

YAML 1.1 reads `1:30:00` as 5400, `0123` as 83 and `no` as false. Only the key knows what its value means.
"""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from anybatch.errors import ConfigError

MOST_BYTES = 2**20
MOST_DEPTH = 20
# With each alias counted as all that it stands for.
MOST_VALUES = 200_000


class _TextLoader(yaml.SafeLoader):
    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        mark, before, is_alias = self.get_mark(), self._values, self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MOST_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"it is nested more than {MOST_DEPTH} deep", problem_mark=mark)
        node = super().compose_node(parent, index)
        self._depth -= 1
        # An alias inside its own anchor has no size yet, and would have no end.
        self._values += self._sizes.get(node, MOST_VALUES) if is_alias else 1
        self._sizes.setdefault(node, self._values - before)
        if self._values > MOST_VALUES:
            problem = f"with its aliases written out, it has more than {MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if "\xa0" in key.value:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is not a key", problem_mark=key.start_mark)
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


_TextLoader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
# Nor does a tag such as !!int make a value anything but text, a list or a mapping.
_TextLoader.yaml_constructors = {
    tag: construct
    for tag, construct in yaml.SafeLoader.yaml_constructors.items()
    if tag is None or tag.endswith((":null", ":str", ":seq", ":map"))
}

_HINTS = {
    "alias": "Put a name that starts with * in quotes.",
    r"'\\t'": "YAML takes spaces here, not tabs.",
}


def read_yaml(path: Path) -> object:
    try:
        with path.open("rb") as file:
            text = file.read(MOST_BYTES + 1)
        if len(text) > MOST_BYTES:
            raise ConfigError(f"{path} is larger than 1 MiB, the most for a profile. Use patterns in its jobs section.")
        return yaml.load(text, _TextLoader)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"{path}, byte {error.position}: {error.reason}. Save it as UTF-8 text.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = ", ".join(filter(None, (error.context, error.problem)))
        hint = next((f" {hint}" for pattern, hint in _HINTS.items() if re.search(pattern, problem)), "")
        if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
            hint += " The file has non-breaking spaces, as text copied from a web page does; retype them."
        raise ConfigError(f"{path}{line}: {problem}.{hint}") from None
