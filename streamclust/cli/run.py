"""`streamclust run`."""

import json
from collections.abc import Iterator
from typing import Any

import click

import streamclust
from streamclust.cli import flags
from streamclust.cli.progress import shown_progress
from streamclust.cli.signals import pausing_on_signals
from streamclust.cli.text import aligned, printable
from streamclust.options import Options
from streamclust.store.summary import Summary, advice_text, day_of, weights_text
from streamclust.util.errors import BusyError, StreamclustError
from streamclust.util.figures import counted, first_few


@click.command()
@flags.dsn
@flags.options_of(Options)
@flags.as_json
def run(dsn: str | None, as_json: bool, **options: Any) -> None:
    """Cluster a table, a query or files, and write a cluster id for every row.

    The same command resumes a run that was stopped, and on later nights brings the result up to
    date. A job remembers its options, so --name alone is enough then.

    \b
    Examples:
      streamclust run --dsn postgresql://host/shop --table customers
      streamclust run --dsn shop.duckdb --table order_lines --key order_id --items sku -k 12
      streamclust run --file mushroom.csv --exclude class --algorithm clope -r 2.6

    \b
    Exit codes: 0 published; 1 failed; 2 wrong usage; 3 publication refused;
    75 paused or busy, run again; 130 and 143 after SIGINT and SIGTERM.
    """
    run_and_report(dsn, flags.typed_options(options), as_json)


def run_and_report(dsn: str | None, options: dict[str, Any], as_json: bool) -> Summary:
    """Run with progress and a summary. Returns only if the run is complete."""

    def report(summary: Summary) -> None:
        click.echo(json.dumps(summary.to_json()) if as_json else _text(summary))

    with (
        shown_progress() as observer,
        pausing_on_signals(observer.stop, lambda: report(Summary("paused"))) as interruption,
    ):
        try:
            summary = streamclust.run(dsn, observer=observer, **options)
        except StreamclustError:
            if not interruption.exit_code:
                raise
            summary = Summary("paused")
    report(summary)
    if summary.status == "paused":
        raise click.exceptions.Exit(interruption.exit_code or BusyError.exit_code)
    return summary


def _text(summary: Summary) -> str:
    if summary.status == "paused":
        return "Paused. The same command resumes from the last checkpoint."
    if summary.plan is not None:
        return _plan_text(summary)
    lines = [_headline(summary)]
    if summary.new < summary.rows or summary.deleted:
        changes = ("new", "changed", "deleted", "moved", "written", "read")
        lines.append(", ".join(f"{getattr(summary, name):,} {name}" for name in changes) + ".")
    if summary.drift is not None and summary.fitted_at and not summary.refit:
        since = f"since the model was fitted on {day_of(summary.fitted_at)}"
        lines.append(f"Fit {summary.fit:.3f}, {summary.drift:+.1%} {since}.")
    if summary.row_weights:
        lines.append(weights_text(summary.row_weights))
    if summary.unassigned:
        lines.append(f"{counted(summary.unassigned, 'row')} without any item got no cluster.")
    if summary.skipped:
        lines.append(skipped_text(summary.skipped))
    if summary.promoted and summary.replaced:
        lines.append("The model file is new to this job. rollback undoes its promotion.")
    lines += summary.remarks
    if summary.refit:
        lines += _on_trust(summary)
    if summary.refit_advised:
        lines.append(advice_text(summary.refit_advised, summary.model))
    lines.append(f"Results: {', '.join(summary.tables)}")
    return "\n".join(map(printable, lines))


def _headline(summary: Summary) -> str:
    facts = [str(summary.algorithm), counted(summary.passes, "pass")]
    if summary.score is not None:
        facts.append(f"{str(summary.score_name).replace('_', ' ')} {summary.score:.7g}")
    if summary.resumed:
        facts.append("resumed")
    facts.append(f"{sum(summary.seconds.values()):.1f} s")
    rows = counted(summary.rows, "row")
    clusters = counted(summary.clusters, "cluster")
    return f"{summary.name}: {rows} in {clusters} ({', '.join(facts)})."


def _on_trust(summary: Summary) -> Iterator[str]:
    if summary.clusters > 1 and summary.cluster_stability:
        least = min(summary.cluster_stability, key=summary.cluster_stability.__getitem__)
        yield (
            f"Structure: {summary.structure}. Stability: {summary.stability:.2f} of 1; "
            f"lowest for cluster {least}, {summary.cluster_stability[least]:.2f}."
        )
    weights = sorted(summary.weights.items(), key=lambda pair: -abs(pair[1] - 1))
    uneven = [f"{name} {weight:.2f}" for name, weight in weights if abs(weight - 1) >= 0.1]
    if uneven:
        rest = "; the rest about 1" if len(uneven) < len(weights) else ""
        yield f"Weights (columns that say the same share one): {first_few(uneven, 12)}{rest}."


def skipped_text(skipped: dict[str, str]) -> str:
    return f"Skipped: {', '.join(f'{name} ({reason})' for name, reason in skipped.items())}."


def _plan_text(summary: Summary) -> str:
    rows: list[list[object]] = [["column", "type", "use", "weight", "reason"]]
    for entry in summary.plan or []:
        bins = f": {', '.join(entry['bins'])}" if entry["bins"] else ""
        weight = "" if entry["weight"] is None else f"{entry['weight']:.2f}"
        rows.append(
            [entry["column"], entry["type"][:24], entry["use"], weight, entry["reason"] + bins]
        )
    if not summary.weights:  # leave out the column of weights
        rows = [[*row[:3], row[4]] for row in rows]
    notes = [
        *summary.remarks,
        f"A run would cluster with {summary.algorithm} and write {', '.join(summary.tables)}, "
        f"with its state in {summary.schema}.streamclust_*.",
        "Nothing was written.",
    ]
    return "\n".join([aligned(rows), "", *map(printable, notes)])
