"""The options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from streamclust.options import CHOICES, DEFAULT_FILE

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def typed_options(options: dict[str, Any]) -> dict[str, Any]:
    """Only what the user typed: a job remembers the rest."""
    context = click.get_current_context()
    return {
        name: value
        for name, value in options.items()
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE
    }


def option(*names: str, help: str, **settings: Any) -> Decorator:
    return click.option(*names, help=help, **settings)


def switch(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


def choice(name: str, help: str) -> Decorator:
    return option(f"--{name}", type=click.Choice(CHOICES[name], case_sensitive=False), help=help)


dsn = option(
    "--dsn",
    metavar="DSN",
    help=f"A Postgres URL or a DuckDB file. Default: STREAMCLUST_DSN, else {DEFAULT_FILE}.",
)
as_json = switch("--json", "as_json", help="Print one JSON object as the last line.")

job = together(
    dsn,
    option("--name", metavar="JOB", help="The job. May be left out if there is only one."),
    option("--output-schema", metavar="SCHEMA", help="The job's schema, if several have the name."),
)

source = together(
    dsn,
    option("--table", metavar="TABLE", help="The table or view, with or without its schema."),
    option("--file", metavar="PATH", help="A CSV, TSV or Parquet file, in place of --table."),
    option("--name", metavar="JOB", help="The job. Default: the table's or the file's name."),
    option(
        "--output-schema", metavar="SCHEMA", help="Where results go. Default: beside the source."
    ),
    option(
        "--key", metavar="COLS", help="What identifies a transaction. Default: the primary key."
    ),
    option("--columns", metavar="COLS", help="Cluster exactly these columns."),
    option("--exclude", metavar="COLS", help="Leave these columns out."),
    option("--items", metavar="COL", help="Baskets: an array, text to split, or one item a row."),
    option("--separator", metavar="TEXT", help="What parts the items of a basket."),
    option("--min-support", type=float, help="Drop rarer basket items: a share, or a count."),
    option("--max-support", type=float, help="Drop commoner basket items: a share, or a count."),
    choice("missing", help="NULL gives no item (default), or an item of its own."),
    option(
        "--bins",
        metavar="N|COL=EDGES",
        multiple=True,
        help="Bins for numbers (default 5), or one column's edges, like age=18,30,50. Repeatable.",
    ),
    option("--categorical", metavar="COLS", help="Use these columns' values as they are."),
    switch("--baskets", help="The file has one basket a line."),
    option("--delimiter", metavar="CHAR", help="What parts the file's fields. Default: detected."),
    option(
        "--header/--no-header", default=None, help="Whether the file's first row names columns."
    ),
    option("--encoding", metavar="NAME", help="The file's encoding. Default: utf-8."),
    option("--decimal", metavar="CHAR", help="The file's decimal mark, where it is ambiguous."),
)

method = together(
    choice("algorithm", help="Default: auto; clope if -r is given."),
    option("-k", "--clusters", type=int, help="The number of clusters (auto, gacuc, inbiac)."),
    choice("width", help="How clope measures width; effective tolerates noise. Default: distinct."),
    option(
        "--min-size", type=float, help="auto's smallest cluster: rows, or a share. Default: 0.1%."
    ),
    option("--seed", type=int, help="Seeds every sample and trial. Default: 0."),
    option("--max-clusters", type=int, help="The cap on clusters. Default: 1000."),
    option("--max-passes", type=int, help="The cap on passes. Default: 20."),
    option("--batch-size", type=int, help="Rows in a batch; changes no result. Default: 65536."),
    option("--memory", metavar="SIZE", help="The budget for the whole process. Default: 1GB."),
)
