"""`streamclust save`, `fit` and `compare`."""

import json
from typing import TYPE_CHECKING, Any

import click

import streamclust
from streamclust.cli import flags
from streamclust.cli.progress import shown_progress
from streamclust.cli.run import skipped_text
from streamclust.cli.text import aligned, printable
from streamclust.options import FOR_PUBLISHING, Options
from streamclust.store.summary import Summary
from streamclust.util.errors import RefusedError
from streamclust.util.figures import counted, percent

if TYPE_CHECKING:
    from streamclust.model import Model

SHOWN_SEGMENTS = 50

_output = flags.option("--output", metavar="FILE", required=True, help="The JSON file to write.")


@click.command()
@flags.job
@_output
def save(dsn: str | None, **options: Any) -> None:
    """Write a job's published model to a file, with your labels and descriptions.

    \b
    Example:
      streamclust save --dsn shop.duckdb --name customers --output segments.json
    """
    click.echo(printable(f"Wrote {streamclust.save(dsn, **options)}."))


@click.command()
@flags.dsn
@_output
@flags.option(
    "--split",
    metavar="ID",
    multiple=True,
    help="Divide this cluster of the job, into -k parts if that is given. Repeatable.",
)
@flags.option("--merge", metavar="ID,ID", multiple=True, help="Join these clusters. Repeatable.")
@flags.options_of(Options, hidden=FOR_PUBLISHING)
@flags.as_json
def fit(dsn: str | None, as_json: bool, **options: Any) -> None:
    """Fit a model and write it to a file. Nothing is written to the database.

    With --name it starts from that job's source and options, and the clusters that it finds
    again keep their ids and labels.

    \b
    Examples:
      streamclust fit --dsn shop.duckdb --table customers -k 6 --output segments.json
      streamclust fit --name customers --output segments.json
      streamclust fit --name customers --split 3 -k 2 --merge 2,5 --output segments.json
    """
    with shown_progress() as observer:
        summary = streamclust.fit(dsn, observer, **flags.typed_options(options))
    if as_json:
        click.echo(json.dumps(summary.to_json()))
    else:
        output = options["output"]
        click.echo(_fit_text(summary, streamclust.load(model=output).model, output))


@click.command()
@flags.job
@flags.source_dsn
@flags.option("--model", metavar="FILE", required=True, help="The model file to try.")
@flags.option("--against", metavar="COLS", help="Show these outcomes before and after.")
@flags.option("--output", metavar="PATH", help="Also write the comparison as one HTML page.")
@flags.as_json
def compare(dsn: str | None, as_json: bool, **options: Any) -> None:
    """Show what publishing a model file would do to a job, on today's rows.

    It writes nothing to the database, and exits with 3 if publishing would be refused.

    \b
    Examples:
      streamclust compare --dsn shop.duckdb --name customers --model segments.json
      streamclust compare --model segments.json --against churned --output change.html
    """
    from streamclust.cli.comparison import comparison_text

    with shown_progress() as observer:
        comparison = streamclust.compare(dsn, observer=observer, **options)
    click.echo(json.dumps(comparison.to_json()) if as_json else comparison_text(comparison))
    if options["output"] and not as_json:
        click.echo(printable(f"Wrote {options['output']}."))
    if comparison.refusals:
        raise click.exceptions.Exit(RefusedError.exit_code)


def _fit_text(summary: Summary, model: "Model", output: str) -> str:
    size = f"{counted(summary.rows, 'row')} in {counted(summary.clusters, 'cluster')}"
    rows: list[list[object]] = [["id", "rows", "share", "label"]]
    rows += [
        [number, f"{count:,}", percent(model.shares[number]), model.label_of(number)]
        for number, count in sorted(list(summary.sizes.items())[:SHOWN_SEGMENTS])
    ]
    notes = [skipped_text(summary.skipped)] if summary.skipped else []
    notes += summary.remarks
    if summary.refit and summary.structure and summary.stability is not None:
        notes.append(f"Structure: {summary.structure}. Stability: {summary.stability:.2f} of 1.")
    notes.append("Nothing was published. compare shows what run --model would change.")
    headline = printable(f"Wrote {output}: {size}.")
    return "\n".join([headline, "", aligned(rows, right={0, 1, 2}), "", *map(printable, notes)])
