"""Publication: one transaction makes the result tables show a Result."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import asdict, replace

import pyarrow as pa

from streamclust.engine.publish.changes import Changes
from streamclust.engine.result import Result
from streamclust.engine.result.profiles import cluster_rows, profile_rows
from streamclust.engine.summary import Summary
from streamclust.source.plan import Plan
from streamclust.store.jobs import Run
from streamclust.store.lease import Lease
from streamclust.store.result_tables import ResultTables
from streamclust.util.errors import RejectedError


def publish(
    lease: Lease,
    run: Run,
    result: Result,
    previous: Result | None,
    changes: Changes | None = None,
    report: Callable[[int], None] = lambda done: None,
) -> Summary:
    """Make `result` that of `run` and of its job. `changes` only save comparing every row."""
    job, state = lease.job, lease.job.state()
    last = (
        Plan.from_json(state.published.plan) if state.published and state.published.plan else None
    )
    clusters = cluster_rows(result.features, result.labels, previous.labels if previous else {})
    try:
        with lease.commit("publish") as session:
            # In this order, the user may give the other two tables foreign keys to the clusters.
            tables = ResultTables(session, job, run.id)
            tables.write_clusters(clusters)
            summary = _write_assignments(tables, result, last, changes, report)
            tables.write_profiles(profile_rows(result.features, result.vocabulary, result.plan))
            tables.retire_clusters(clusters)
            next_id = max(state.next_cluster_id, int(result.ids.max(initial=0)) + 1)
            job.set(session, published_run=run.id, next_cluster_id=next_id)
            job.record(
                session, run, summary=summary.to_json(), plan=asdict(result.plan), progress=None
            )
    except RejectedError:
        if not (changes and changes.match.deleted):
            raise
        # A key that has gone may be no value of its type any more. A full comparison names none.
        return publish(lease, run, result, previous, None, report)
    return summary


def _write_assignments(
    tables: ResultTables,
    result: Result,
    last: Plan | None,
    changes: Changes | None,
    report: Callable[[int], None],
) -> Summary:
    """Return the summary with what was written."""
    identity, width = result.plan.identity(), result.plan.key_width
    summary = replace(result.summary, written=result.summary.rows)

    def all_rows() -> Generator[pa.Table, None, None]:
        for place, rows in zip(result.blocks.places, result.assignments(), strict=True):
            report(place.start)
            yield rows

    with closing(all_rows()) as rows:
        if not tables.has_assignments(identity, last.identity() if last else []):
            tables.create_assignments(identity, width, rows)
            return summary
        if changes:
            if summary.new or summary.moved or summary.deleted:
                names = [column.name for column in identity[:width]]
                deleted = (keys.rename_columns(names) for keys in changes.deleted())
                tables.update_assignments(identity, width, changes.differing(), deleted)
            expected = summary.sizes | ({None: summary.unassigned} if summary.unassigned else {})
            if tables.assigned_sizes() == expected:
                return replace(summary, written=summary.new + summary.moved)
            repaired = "Someone else had changed the assignments, so they were repaired."
            summary = replace(summary, remarks=[*summary.remarks, repaired])
        tables.update_assignments(identity, width, rows, deleted=None)
    return summary
