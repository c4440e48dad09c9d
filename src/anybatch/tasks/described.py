"""Tasks on their way through an engine, as plain data."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from anybatch import tasks
from anybatch.errors import RequestError
from anybatch.tasks import Task

KINDS: Mapping[str, type[Task]] = {
    name: kind for name in tasks.__all__ if issubclass(kind := getattr(tasks, name), Task) and kind is not Task
}


def from_description(description: Mapping[str, Any]) -> Task:
    """The reverse of `Task.describe`."""
    fields = dict(description)
    kind = fields.pop("kind", None)
    if not isinstance(kind, str) or kind not in KINDS:
        raise RequestError(f"Unknown kind of task {kind!r}. The kinds are: {', '.join(KINDS)}.")
    try:
        return KINDS[kind](**fields)
    except TypeError as error:
        raise RequestError(f"Not a valid task: {error}.") from None


def from_json(text: str) -> Task:
    try:
        description = json.loads(text)
    except ValueError:
        description = None
    if not isinstance(description, dict):
        raise RequestError(f'A task is a JSON object such as {{"kind": "Mpi", "binary": "solver"}}, not {text!r}.')
    return from_description(description)


def check_rule(name: str, launch: object, scheduler: str | None = None) -> None:
    """`launch` is the job's resource of that name, and may be a value of the user's own."""
    try:
        if isinstance(launch, str) and " -P -m anybatch.launch " in launch:
            from_json(shlex.split(launch)[4]).check(scheduler)
    except RequestError as error:
        raise RequestError(f"{name}: {error}") from None
