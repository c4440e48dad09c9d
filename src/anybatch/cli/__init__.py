"""The `anybatch` command."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from anybatch.cli.options import Exit, Failure
from anybatch.errors import AnybatchError, RequestError
from anybatch.report.reading import RecordError

COMMANDS = "doctor", "explain", "runs", "status", "logs", "cancel", "report"


class _Commands(click.Group):
    """Imports only the command that is run, for a quick start."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RequestError as error:
            raise Failure(str(error), Exit.PROBLEM) from error
        except RecordError as error:
            raise Failure(str(error), Exit.NOT_FOUND) from error
        except AnybatchError as error:
            raise Failure(str(error), Exit.USAGE) from error
        except BrokenPipeError:
            # A reader such as `head` has had enough, and click ends quietly on that.
            raise
        except OSError as error:
            raise Failure(str(error), Exit.PROBLEM) from error
        except KeyboardInterrupt:
            ctx.exit(Exit.INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="anybatch")
def main() -> None:
    """See what a workflow will ask of the cluster, what is happening, and what it cost.

    \b
    Example:
      anybatch status --watch

    \b
    Exit codes:
      0  all is well
      1  it found a problem: a failed job or check, a refused request
      2  a wrong argument or setting
      3  no such run, job or log, or an unusable record
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
