"""`streamclust tune`."""

import json
import shlex
from dataclasses import asdict
from typing import Any

import click

import streamclust
from streamclust.cli import flags
from streamclust.cli.progress import shown_progress
from streamclust.cli.run import skipped_text
from streamclust.cli.text import aligned, printable
from streamclust.options import TuneOptions, flag
from streamclust.util.errors import redacted


@click.command()
@flags.dsn
@flags.options_of(TuneOptions)
@flags.as_json
def tune(dsn: str | None, as_json: bool, **options: Any) -> None:
    """Compare candidates on a sample, and print the run command for the best. Writes nothing.

    \b
    Examples:
      streamclust tune --dsn shop.duckdb --table customers
      streamclust tune --dsn shop.duckdb --table customers --algorithm clope
    """
    given = flags.typed_options(options)
    with shown_progress() as observer:
        tuning = streamclust.tune(dsn, observer=observer, **given)
    best = next(candidate for candidate in tuning.candidates if candidate.best)
    refit: dict[str, Any] = {"full_refresh": True} if tuning.job_exists else {}
    if forget := [name for name in tuning.remembered if name not in given | best.options]:
        refit["forget"] = ",".join(forget)
    command = _command(dsn, given | best.options | refit)
    if as_json:
        click.echo(json.dumps({"status": "complete", **asdict(tuning), "command": command}))
        return
    rows: list[list[object]] = [
        ["algorithm", "parameter", "clusters", "largest share", "score", "stability", ""]
    ]
    rows += [
        [
            c.algorithm,
            c.parameter,
            f"{c.clusters:,}",
            f"{c.largest_share:.1%}",
            f"{c.score:.4f}",
            "" if c.stability is None else f"{c.stability:.2f}",
            "<- best" * c.best,
        ]
        for c in tuning.candidates
    ]
    rows = [[*row[:5], row[6]] for row in rows] if best.stability is None else rows
    click.echo(aligned(rows, right={2, 3, 4, 5}))
    if tuning.skipped:
        click.echo(printable(skipped_text(tuning.skipped)))
    click.echo(f"\n{printable(command)}")


def _command(dsn: str | None, options: dict[str, Any]) -> str:
    words = ["streamclust", "run"]
    if dsn:
        words += ["--dsn", redacted(dsn)]
    for name, value in options.items():
        typed, _, opposite = flag(name).partition("/")
        if isinstance(value, bool):
            words += [typed] if value else [opposite] * bool(opposite)
        elif isinstance(value, dict):
            words += [word for pair in value.items() for word in (typed, "{}={:g}".format(*pair))]
        else:
            for each in value if isinstance(value, tuple) else [value]:
                words += [typed, redacted(each) if name == "source_dsn" else str(each)]
    return shlex.join(words)
