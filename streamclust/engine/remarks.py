"""What the summary says of the source: where it has grown away from the job's plan."""

from collections.abc import Iterator

import numpy as np

from streamclust.engine import preflight
from streamclust.engine.summary import Summary
from streamclust.engine.work import Work
from streamclust.source.planning import FEW_NUMBERS, FEW_NUMBERS_REASON
from streamclust.store.column import owned_columns


def describe_source(work: Work, summary: Summary) -> None:
    known = {*work.plan.known, *preflight.owned(work.lease.job, work.table)}
    summary.skipped = work.plan.skipped
    summary.new_columns = [column.name for column in work.table.columns if column.name not in known]
    summary.remarks += _remarks(work, summary.new_columns)


def _remarks(work: Work, new_columns: list[str]) -> Iterator[str]:
    job, table, fields = work.lease.job, work.table, work.plan.fields
    if new_columns:
        names = ", ".join(map(repr, new_columns))
        yield f"New in the source and not used: {names}. --full-refresh adopts them."
    values = np.bincount(work.stats.attributes, minlength=len(fields))
    for field, count in zip(fields, values, strict=True):
        if field.reason == FEW_NUMBERS_REASON and count > 2 * FEW_NUMBERS:
            yield (
                f"Column {field.column.name!r} was planned with few numbers, and now has "
                f"{count:,}. --full-refresh would bin them."
            )
    for column in owned_columns(table, job):
        if column != table.find(work.options.write_column or ""):
            yield f"Column {column.name!r} is no longer written, and holds old ids. Drop it."
    with job.database.transaction() as session:
        hidden = session.hides_rows(table)
    if hidden:
        yield (
            f"Row-level security is active on {table}: only the rows that this role can see "
            "were clustered."
        )
