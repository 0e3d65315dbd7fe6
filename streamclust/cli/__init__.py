"""The command line: the only place that prints. Heavy libraries load inside the commands."""

import errno
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO, cast

import click

from streamclust import __version__
from streamclust.cli.text import printable, tolerate_any_encoding
from streamclust.util.errors import StreamclustError, redacted

# Each command's module, and its line in the list. Only the one that is called is loaded.
_COMMANDS = {
    "run": ("run", "Cluster a table, a query or files, and write an id for every row."),
    "demo": ("reading", "Make a table of imaginary customers, and cluster it."),
    "status": ("jobs", "Show jobs, their recent runs and the space that they use."),
    "describe": ("reading", "Show what sets each cluster apart."),
    "report": ("reading", "Write the clusters up as one HTML page."),
    "rules": ("rules", "Print a few short rules that place a row by hand."),
    "tune": ("tune", "Compare counts of segments, or other settings."),
    "fit": ("models", "Fit a model, or split or merge a job's clusters, into a file."),
    "save": ("models", "Write a job's model to a file."),
    "compare": ("models", "Show what publishing a model file would change."),
    "predict": ("jobs", "Score other rows by a model."),
    "sql": ("jobs", "Print a model as one SELECT."),
    "export": ("reading", "Write each row's cluster id to a file."),
    "rollback": ("jobs", "Publish an earlier result again."),
    "drop": ("jobs", "Remove a job and its results."),
    "compile": ("compiling", "Compile all inner loops, when an image is built."),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}")
        return cast(click.Command, getattr(module, cmd_name))

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, line) for name, (_, line) in _COMMANDS.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="streamclust")
def cli() -> None:
    """Cluster categorical and basket data where it lives: in Postgres or DuckDB.

    \b
    Examples:
      streamclust demo
      streamclust run --dsn postgresql://host/shop --table customers
      streamclust run --file customers.csv
      streamclust describe
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Every failure ends as one message and an exit code, and as JSON if that was asked for."""
    arguments = sys.argv[1:] if arguments is None else arguments
    status = "failed"
    guards = []
    code = 1
    tolerate_any_encoding()
    try:
        sys.exit(cli.main(arguments, "streamclust", standalone_mode=False) or 0)
    except StreamclustError as error:
        message = str(error)
        code = error.exit_code
        status = error.status
        guards = list(error.guards)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message = f"{redacted(error.format_message())} See --help."
        code = error.exit_code
    except click.Abort as error:
        by_signal = isinstance(error.__cause__, KeyboardInterrupt)
        message = "Stopped."
        code = 130 if by_signal else 1
    except OSError as error:
        full = error.errno == errno.ENOSPC
        message = f"Cannot write: {error.strerror}. Free some space." if full else str(error)
    except MemoryError:
        message = "Out of memory. Lower --memory to what the machine has free."
    except Exception as error:
        import traceback

        trace = "".join(traceback.format_tb(error.__traceback__))
        click.echo(printable(trace, lines=True), err=True)
        message = f"This is a bug in streamclust; please report it. {redacted(repr(error))}"
    _say(f"Error: {printable(message, lines=True)}", sys.stderr)
    last_line = _as_json(status, guards, message) if "--json" in arguments else ""
    _say(last_line, sys.stdout)  # an empty one still flushes the stream
    sys.exit(code)


def _as_json(status: str, guards: list[dict[str, Any]], message: str) -> str:
    import json

    from streamclust.store.summary import Summary

    return json.dumps(Summary(status, guards=guards, error=message).to_json())


def _say(line: str, stream: TextIO) -> None:
    """If the stream is full or closed, drop what it holds, or Python would complain at exit."""
    try:
        click.echo(line, stream, nl=bool(line))
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
