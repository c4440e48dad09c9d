"""What the commands share: exit codes, and a request typed as KEY=VALUE pairs."""

from collections.abc import Sequence
from enum import IntEnum

import click

from anybatch.errors import RequestError
from anybatch.model.layers import Layer
from anybatch.report.words import printable
from anybatch.schedulers.registry import read_request


class Exit(IntEnum):
    OK = 0
    PROBLEM = 1
    USAGE = 2
    NOT_FOUND = 3
    INTERRUPTED = 130


class Failure(click.ClickException):
    def __init__(self, message: str, code: Exit) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))
        self.exit_code = code  # type: ignore[misc]  # click reads it from the instance


request_argument = click.argument("pairs", nargs=-1, metavar="[KEY=VALUE]...")


def typed_layer(pairs: Sequence[str]) -> Layer:
    values: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise click.UsageError(f"{pair!r} is not KEY=VALUE, as in cpus=4 mem=8GiB walltime=1h.")
        if key in values:
            raise click.UsageError(f"{key!r} is given twice.")
        values[key] = value
    try:
        return Layer("the command line", read_request(values))
    except RequestError as error:
        raise click.UsageError(str(error)) from error
