"""`describe` and `report` as functions."""

import os
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from streamclust.api import Dsn, open_result
from streamclust.databases.catalog import listed
from streamclust.report.agreement import Agreement
from streamclust.report.output import replacing
from streamclust.report.overview import Overview
from streamclust.report.published import Published
from streamclust.report.typical import Row, typical_rows
from streamclust.util.errors import DataError, UsageError

TRAITS, DEEP_TRAITS, TYPICAL_ROWS = 5, 20, 3
MAX_LABELS = 1000


@dataclass(frozen=True)
class Description:
    overview: Overview
    typical_rows: list[Row] | None = None  # with `cluster`
    agreement: Agreement | None = None  # with `against`

    def to_json(self) -> dict[str, Any]:
        overview, agreement = self.overview, self.agreement
        facts = ("column", "rows", "unlabelled", "purity", "mixed", "ari", "counts")
        return {
            "name": overview.name,
            "rows": overview.rows,
            "unassigned": overview.unassigned,
            "cluster_count": overview.cluster_count,
            "clusters": [asdict(cluster) for cluster in overview.clusters],
            "typical_rows": self.typical_rows,
            "against": agreement and {fact: getattr(agreement, fact) for fact in facts},
        }


def describe(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    output_schema: str | None = None,
    cluster: int | None = None,
    against: str | None = None,
    limit: int = 50,
) -> Description:
    """The `limit` largest clusters and the values that set them apart.

    `cluster` goes deeper into one. `against` compares all with a label in the source.
    """
    if limit < 1:
        raise UsageError("--limit must be at least 1.")
    with open_result(dsn, name, output_schema) as published:
        overview = published.overview(limit, TRAITS if cluster is None else DEEP_TRAITS, cluster)
        rows = None
        if cluster is not None:
            rows = typical_rows(published, int(cluster), overview.profiles, TYPICAL_ROWS)
        return Description(overview, rows, None if against is None else _agree(published, against))


def write_report(
    dsn: Dsn = None,
    *,
    output: str | os.PathLike[str] = "report.html",
    name: str | None = None,
    output_schema: str | None = None,
) -> Path:
    """Write one HTML page about a job's clusters. It holds no row of the source."""
    from streamclust.report import page  # the charting library is slow to load

    with (
        open_result(dsn, name, output_schema) as published,
        replacing(Path(output), published) as scratch,
    ):
        overview = published.overview(page.CLUSTERS, page.TRAITS)
        scratch.write_text(page.render(overview), encoding="utf-8")
    return Path(output)


def _agree(published: Published, against: str) -> Agreement:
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
                "Choose one that names groups."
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
