"""The rows that went from one cluster to another, from `<name>_moves`."""

from dataclasses import dataclass

from streamclust.report.published import Published
from streamclust.store.moves import MOVES
from streamclust.store.ownership import is_marked, results_mark


@dataclass(frozen=True)
class Flow:
    source: int | None  # None for rows that arrived
    target: int | None  # None for rows that left
    rows: int


def read_flows(published: Published, after_run: int) -> list[Flow]:
    """The largest first. A row that moved twice counts twice."""
    job = published.job
    with job.reading() as session:
        table = session.describe(job.schema, job.table(MOVES))
        if not (table and is_marked(table, results_mark(job))):
            return []
        rows = session.rows(
            f"SELECT from_cluster_id, to_cluster_id, count(*) FROM {table.sql} "
            f"WHERE run > {after_run} GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2"
        )
    return [Flow(*row) for row in rows]
