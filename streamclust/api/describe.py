"""`describe` and `report` as functions."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from streamclust.api.jobs import open_published
from streamclust.databases import Dsn
from streamclust.options import DEFAULT_LIMIT, DEFAULT_REPORT
from streamclust.report.agreement import Agreement, compare_with_label
from streamclust.report.overview import PAGE_CLUSTERS, PAGE_TRAITS, Overview
from streamclust.report.typical import Row, typical_rows
from streamclust.util.errors import UsageError
from streamclust.util.typecheck import checked

TRAITS, DEEP_TRAITS, TYPICAL_ROWS = 5, 20, 3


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


@checked
def describe(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    output_schema: str | None = None,
    cluster: int | None = None,
    against: str | None = None,
    limit: int = DEFAULT_LIMIT,
) -> Description:
    """The `limit` largest clusters and the values that set them apart.

    `cluster` goes deeper into one. `against` compares all with a label in the source.
    """
    if limit < 1:
        raise UsageError("--limit must be at least 1.")
    with open_published(dsn, name, output_schema) as published:
        overview = published.overview(limit, TRAITS if cluster is None else DEEP_TRAITS, cluster)
        rows = None
        if cluster is not None:
            rows = typical_rows(published, int(cluster), overview.profiles, TYPICAL_ROWS)
        return Description(
            overview, rows, None if against is None else compare_with_label(published, against)
        )


@checked
def write_report(
    dsn: Dsn = None,
    *,
    output: str | os.PathLike[str] = DEFAULT_REPORT,
    name: str | None = None,
    output_schema: str | None = None,
) -> Path:
    """Write one HTML page about a job's clusters. It holds no row of the source."""
    from streamclust.report import page  # the charting library is slow to load

    with open_published(dsn, name, output_schema) as published:
        overview = published.overview(PAGE_CLUSTERS, PAGE_TRAITS)
        return page.write(overview, Path(output), published.inputs)
