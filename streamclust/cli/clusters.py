"""A description of clusters, for the terminal."""

from collections import Counter

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamclust.api.describe import Description
from streamclust.cli.text import aligned, printable
from streamclust.report.agreement import Agreement
from streamclust.report.overview import Cluster, Overview
from streamclust.report.typical import Row
from streamclust.util.figures import counted, percent, times

BAR_CELLS = 16
LABEL_COLUMNS = 8  # more labels than these are listed, not tabulated


def show(description: Description, heading: bool = True) -> None:
    overview = description.overview
    if heading:
        without = f"; {overview.unassigned:,} more without items" if overview.unassigned else ""
        rows, clusters = counted(overview.rows, "row"), counted(overview.cluster_count, "cluster")
        click.echo(printable(f"{overview.name}: {rows} in {clusters}{without}.") + "\n")
    deep = description.typical_rows is not None
    if deep or not description.agreement:
        click.echo("\n\n".join(_cluster(cluster, overview) for cluster in overview.clusters))
    if description.typical_rows:
        click.echo("\nTypical rows:")
        Console().print(_side_by_side(description.typical_rows))
    if description.agreement:
        click.echo("\n" * deep + _cross_table(description.agreement, overview))
    if overview.other_clusters and not deep:
        click.echo(
            f"\nNot shown: {counted(overview.other_clusters, 'smaller cluster')} with "
            f"{counted(overview.other_rows, 'row')}. Raise --limit to see more."
        )


def _cluster(cluster: Cluster, overview: Overview) -> str:
    largest = overview.clusters[0].share if len(overview.clusters) > 1 else 1
    cells = max(round(BAR_CELLS * cluster.share / largest), 1)
    bar = click.style("█" * cells, fg="blue") + click.style("░" * (BAR_CELLS - cells), dim=True)
    lines = [
        click.style(f"{cluster.id:>3}  {printable(cluster.label)}", bold=True),
        f"     {bar}  {counted(cluster.size, 'row')}, {percent(cluster.share)}",
    ]
    if cluster.traits:
        lines.append(click.style(f"     {'share':>5} {'overall':>8} {'lift':>6}", dim=True))
    lines += [
        f"     {percent(trait.share):>5} {percent(trait.overall_share):>8} "
        f"{times(trait.lift):>6}  {printable(trait.text)}"
        for trait in cluster.traits
    ]
    return "\n".join(lines)


def _side_by_side(rows: list[Row]) -> Table:
    """A line for each column, since a table may have many; a line for each basket."""

    def cell(value: str | list[str] | None) -> Text:
        return Text(printable(", ".join(value) if isinstance(value, list) else value or ""))

    names = list(rows[0])
    lines = [[cell(name), *(cell(row[name]) for row in rows)] for name in names]
    if len(names) == 1:
        lines = [[cell("-"), cell(row[names[0]])] for row in rows]
    table = Table(box=None, show_header=False)
    for _ in lines[0]:
        table.add_column(overflow="fold")
    for line in lines:
        table.add_row(*line)
    return table


def _cross_table(agreement: Agreement, overview: Overview) -> str:
    labels = sorted(agreement.totals)
    tabulated = len(labels) <= LABEL_COLUMNS
    rows: list[list[object]] = [
        ["cluster", "rows", *(labels if tabulated else [agreement.column]), ""]
    ]
    for cluster in overview.clusters:
        counts = agreement.counts.get(cluster.id, Counter())
        cells = [f"{counts[label]:,}" for label in labels] if tabulated else [_commonest(counts)]
        rows.append([cluster.id, f"{counts.total():,}", *cells, "mixed" * (len(counts) > 1)])
    purity, total = agreement.purity, agreement.rows
    lines = [
        aligned(rows, set(range(len(labels) + 2 if tabulated else 2))),
        "",
        f"Against {printable(agreement.column)}: {counted(len(agreement.counts), 'cluster')}, "
        f"{len(agreement.mixed):,} mixed; purity {purity:,} of {total:,} ({purity / total:.2%}); "
        f"ARI {agreement.ari:.3f}.",
    ]
    if agreement.unlabelled:
        left_out = counted(agreement.unlabelled, "row")
        lines.append(f"Left out: {left_out} without a label, or no longer in the source.")
    return "\n".join(lines)


def _commonest(counts: Counter[str]) -> str:
    leading = ", ".join(f"{label} ({count:,})" for label, count in counts.most_common(3))
    return leading + (f" and {len(counts) - 3:,} more" if len(counts) > 3 else "")
