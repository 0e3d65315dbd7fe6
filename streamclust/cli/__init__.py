"""The command line: the only place that prints. Heavy libraries load inside the commands."""

import errno
import json
import os
import sys
import traceback
from collections.abc import Sequence
from dataclasses import replace
from typing import NoReturn, TextIO

import click

from streamclust import __version__
from streamclust.cli.jobs import drop, predict, rollback, sql, status
from streamclust.cli.reading import demo, describe, export, report
from streamclust.cli.run import run
from streamclust.cli.text import printable, tolerate_any_encoding
from streamclust.cli.tune import tune
from streamclust.engine.summary import Summary
from streamclust.util.errors import StreamclustError, redacted


@click.group(
    commands=[run, demo, status, describe, report, tune, predict, sql, export, rollback, drop],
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
    summary, code = Summary("failed"), 1
    tolerate_any_encoding()
    try:
        sys.exit(cli.main(arguments, "streamclust", standalone_mode=False) or 0)
    except StreamclustError as error:
        message, code = str(error), error.exit_code
        summary = Summary(error.status, guards=list(error.guards))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message, code = f"{redacted(error.format_message())} See --help.", error.exit_code
    except click.Abort as error:
        by_signal = isinstance(error.__cause__, KeyboardInterrupt)
        message, code = "Stopped.", 130 if by_signal else 1
    except OSError as error:
        full = error.errno == errno.ENOSPC
        message = f"Cannot write: {error.strerror}. Free some space." if full else str(error)
    except MemoryError:
        message = "Out of memory. Lower --memory to what the machine has free."
    except Exception as error:
        click.echo(
            printable("".join(traceback.format_tb(error.__traceback__)), lines=True), err=True
        )
        message = f"This is a bug in streamclust; please report it. {redacted(repr(error))}"
    _say(f"Error: {printable(message, lines=True)}", sys.stderr)
    _say(
        json.dumps(replace(summary, error=message).to_json()) if "--json" in arguments else "",
        sys.stdout,
    )
    sys.exit(code)


def _say(line: str, stream: TextIO) -> None:
    """If the stream is full or closed, drop what it holds, or Python would complain at exit."""
    try:
        click.echo(line, stream, nl=bool(line))
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
