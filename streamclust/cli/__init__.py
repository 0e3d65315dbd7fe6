"""The command line: the only place that prints. Heavy libraries load inside the commands."""

import json
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from streamclust import __version__
from streamclust.cli.jobs import drop, predict, status
from streamclust.cli.reading import demo, describe, export, report
from streamclust.cli.run import run
from streamclust.cli.text import printable
from streamclust.cli.tune import tune
from streamclust.util.errors import StreamclustError, redacted


@click.group(
    commands=[run, demo, status, describe, report, tune, predict, export, drop],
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
    status, code = "failed", 1
    try:
        sys.exit(cli.main(arguments, "streamclust", standalone_mode=False) or 0)
    except StreamclustError as error:
        message, status, code = str(error), error.status, error.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        message, code = f"{redacted(error.format_message())} See --help.", error.exit_code
    except click.Abort as error:
        by_signal = isinstance(error.__cause__, KeyboardInterrupt)
        message, code = "Stopped.", 130 if by_signal else 1
    except (OSError, MemoryError) as error:
        message = str(error) or "Out of memory. Lower --memory to what the machine has free."
    except Exception as error:
        click.echo(
            printable("".join(traceback.format_tb(error.__traceback__)), lines=True), err=True
        )
        message = f"A fault in streamclust itself; please report it. {redacted(repr(error))}"
    click.echo(f"Error: {printable(message, lines=True)}", err=True)
    if "--json" in arguments:
        from streamclust.engine.summary import Summary

        click.echo(json.dumps(Summary(status, error=message).to_json()))
    sys.exit(code)
