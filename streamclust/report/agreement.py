"""How well clusters agree with a label that is already known."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import comb

from streamclust.databases.catalog import listed
from streamclust.report.published import Published
from streamclust.util.errors import DataError, UsageError

MAX_LABELS = 1000


@dataclass(frozen=True)
class Agreement:
    """A cross-tabulation of clusters and the values of `column`."""

    column: str
    counts: dict[int, Counter[str]]  # by cluster id
    unlabelled: int = 0  # clustered rows without a label; they count nowhere else

    @cached_property
    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for labels in self.counts.values():
            totals.update(labels)
        return totals

    @property
    def rows(self) -> int:
        return self.totals.total()

    @property
    def purity(self) -> int:
        """The rows that have their cluster's commonest label, as the CLOPE article counts it."""
        return sum(max(labels.values()) for labels in self.counts.values())

    @property
    def mixed(self) -> list[int]:
        """The clusters that hold more than one label."""
        return [cluster for cluster, labels in self.counts.items() if len(labels) > 1]

    @property
    def ari(self) -> float:
        """The adjusted Rand index: 1 for the same partition, about 0 for chance."""
        both = sum(comb(count, 2) for labels in self.counts.values() for count in labels.values())
        same_cluster = sum(comb(labels.total(), 2) for labels in self.counts.values())
        same_label = sum(comb(count, 2) for count in self.totals.values())
        pairs, chance = comb(self.rows, 2), same_cluster * same_label
        room = pairs * (same_cluster + same_label) - 2 * chance
        return 2 * (pairs * both - chance) / room if room else 1.0


def compare_with_label(published: Published, against: str) -> Agreement:
    """Cross-tabulate in the database. The lines of a basket count once, and must agree."""
    plan, column = published.plan, published.source.column(against, "--against")
    label = f"s.{column.sql}::text"
    rows = f"FROM {published.beside_source([column])} WHERE a.cluster_id IS NOT NULL"
    if plan.baskets and plan.key:
        labelled = (
            f"SELECT a.cluster_id AS id, min({label}) AS label, min({label}) <> max({label}) "
            f"AS torn {rows} GROUP BY a.cluster_id, {listed(plan.identity(), 'a')}"
        )
    else:
        labelled = f"SELECT a.cluster_id AS id, {label} AS label, false AS torn {rows}"
    with published.job.reading() as session:
        distinct = f"SELECT DISTINCT {label} FROM {published.source.sql} s LIMIT {MAX_LABELS + 1}"
        if len(session.rows(distinct)) > MAX_LABELS:
            raise UsageError(
                f"--against: column {column.name!r} has over {MAX_LABELS:,} values. "
                "Choose a column with fewer values."
            )
        cells = session.rows(
            f"SELECT id, label, count(*), bool_or(torn) FROM ({labelled}) t GROUP BY 1, 2"
        )
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for number, value, count, torn in sorted(cells, key=lambda cell: (cell[0], cell[1] or "")):
        if torn:
            raise DataError(
                f"--against: the rows of one basket differ in {column.name!r}. "
                "Choose a column that has one value for each key."
            )
        if value is not None:
            counts[number][value] = count
    if not counts:
        raise DataError(f"--against: no clustered row has a value in {column.name!r}.")
    unlabelled = sum(count for _, value, count, _ in cells if value is None)
    return Agreement(column.name, dict(counts), unlabelled)
