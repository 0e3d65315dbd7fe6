"""A description of clusters, for the terminal."""

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from streamclust.api.describe import Description
from streamclust.cli.backtest import backtest_tables
from streamclust.cli.outcomes import cross_table, outcome_table
from streamclust.cli.text import printable
from streamclust.report.overview import Cluster, Overview, Trait
from streamclust.report.typical import Row
from streamclust.report.wording import for_its_level, idle_columns, label_fit
from streamclust.util.figures import counted, first_few, percent, times

BAR_CELLS = 16
SHOWN_COLUMNS = 12
MAX_CLASSES = 50  # a number with more values than these is no class label


def show(description: Description, heading: bool = True) -> None:
    overview = description.overview
    agreement = description.agreement
    deep = description.typical_rows is not None
    parts = []
    if heading:
        without = f"; {overview.unassigned:,} more without items" if overview.unassigned else ""
        rows = counted(overview.rows, "row")
        clusters = counted(overview.cluster_count, "cluster")
        headline = f"{overview.name}: {rows} in {clusters}{without}. {overview.weighting}"
        click.echo(printable(headline.rstrip()) + "\n")
    is_brief = description.outcomes or description.backtest
    if deep or not is_brief:
        parts += [_cluster(cluster, overview) for cluster in overview.clusters]
    if description.typical_rows:
        console = Console()
        with console.capture() as typical:
            console.print(_side_by_side(description.typical_rows))
        parts.append(f"Typical rows:\n{typical.get().rstrip()}")
    if heading and not (deep or is_brief):
        parts += _on_the_whole(overview)
    elif overview.refit_advised:
        parts.append(overview.trust)
    parts += [outcome_table(outcome, overview) for outcome in description.outcomes]
    if description.backtest:
        parts.append(backtest_tables(description.backtest))
    if agreement and (
        len(agreement.totals) <= MAX_CLASSES or not description.outcomes[0].overall.mean
    ):
        parts.append(cross_table(agreement, overview))
    if overview.other_clusters and not deep:
        parts.append(
            f"Not shown: {counted(overview.other_clusters, 'smaller cluster')} with "
            f"{counted(overview.other_rows, 'row')}. Raise --limit to see more."
        )
    click.echo("\n\n".join(parts))


def _on_the_whole(overview: Overview) -> list[str]:
    ranked = [f"{each.title} {each.strength:.2f}" for each in overview.ranking if each.matters]
    idle = idle_columns(overview)
    lines = []
    if ranked:
        lines.append(
            f"What separates the clusters, from 0 to 1: {first_few(ranked, SHOWN_COLUMNS)}"
        )
    if idle:
        lines.append(f"About the same in every cluster: {first_few(idle, SHOWN_COLUMNS)}")
    if overview.sampled_medians:
        lines.append("Medians are those of a sample of the rows.")
    if overview.structure or overview.refit_advised:
        lines.append(overview.trust)
    text = "\n".join(map(printable, lines))
    return [text] if text else []


def _cluster(cluster: Cluster, overview: Overview) -> str:
    largest = overview.largest_share if len(overview.clusters) > 1 else 1
    cells = max(round(BAR_CELLS * cluster.share / largest), 1)
    bar = click.style("█" * cells, fg="blue") + click.style("░" * (BAR_CELLS - cells), dim=True)
    measured = cluster.stability is not None and overview.cluster_count > 1
    stability = f", stability {cluster.stability:.2f}" if measured else ""
    lines = [
        click.style(f"{cluster.id:>3}  {printable(cluster.label)}", bold=True),
        f"     {bar}  {counted(cluster.size, 'row')}, {percent(cluster.share)}{stability}",
    ]
    if cluster.description:
        lines[1:1] = (f"     {printable(line)}" for line in cluster.description.splitlines())
    if fit := label_fit(cluster):
        lines.append(f"     {printable(fit)}")
    if cluster.leanings:
        lines.append(f"     {printable(for_its_level(cluster))}")
    if cluster.traits:
        lines.append(click.style(f"     {'share':>5} {'overall':>8} {'lift':>6}", dim=True))
    lines += [
        f"     {percent(trait.share):>5} {percent(trait.overall_share):>8} "
        f"{times(trait.lift):>6}  {printable(_trait(trait, cluster))}"
        for trait in cluster.traits
    ]
    return "\n".join(lines)


def _trait(trait: Trait, cluster: Cluster) -> str:
    text = trait.text
    if cluster.is_partial(trait):
        text += f" (of {counted(trait.among, 'row')} with a value)"
    if trait.median_texts:
        text += " (median {}, overall {})".format(*trait.median_texts)
    if trait.same:
        text += f" (the same for {first_few(trait.same, 1)})"
    return text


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
