"""`--write-column`: the cluster id in the source table itself."""

from collections.abc import Sequence

from streamclust.databases.base import Session
from streamclust.databases.catalog import Column, Key, Table, between, quote
from streamclust.store.jobs import Job
from streamclust.store.ownership import column_mark, has_mark, mark_column
from streamclust.store.result_tables import ResultTables
from streamclust.util.errors import UsageError


def owned_columns(table: Table, job: Job | None = None) -> list[Column]:
    """The columns that this job wrote, or that any job did."""
    marks = [column_mark(job)] if job else []
    return [column for column in table.columns if has_mark(column.comment, *marks)]


def check_column(table: Table, key: Sequence[Column], name: str, job: Job) -> Column | None:
    """The job's column of that name, if it is there. Raise if it may not be written."""
    if table.is_view or not key:
        problem = "is not a base table" if table.is_view else "has no key (give --key)"
        raise UsageError(
            f"--write-column needs a base table with a key, and {table} {problem}. "
            f"Or leave it out and read {job.name}_assignments."
        )
    column = table.find(name)
    if column and column not in owned_columns(table, job):
        raise UsageError(
            f"{table} has a column {column.name!r} that this job did not create. "
            "Give --write-column another name, or drop that column."
        )
    return column


def add_column(session: Session, table: Table, name: str, job: Job) -> None:
    session.run(f"ALTER TABLE {table.sql} ADD COLUMN {quote(name)} integer")
    mark_column(session, table.sql, name, column_mark(job))


def write_range(
    session: Session,
    table: Table,
    name: str,
    job: Job,
    keys: Sequence[tuple[Column, Column]],
    bounds: tuple[Key | None, Key | None],
) -> None:
    """Copy the ids that differ. `keys` pairs the source's columns with the assignments'."""
    ours, theirs = [key[1] for key in keys], [key[0] for key in keys]
    conditions = [f"s.{source.sql} = a.{assigned.sql}" for source, assigned in keys]
    conditions.append(between(theirs, "s", *bounds))
    if job.database.shared:  # lets the planner use both indexes
        conditions.append(between(ours, "a", *bounds))
    session.run(
        f"UPDATE {table.sql} s SET {quote(name)} = a.cluster_id "
        f"FROM {ResultTables(session, job).sql('assignments')} a "
        f"WHERE {' AND '.join(conditions)} AND s.{quote(name)} IS DISTINCT FROM a.cluster_id"
    )
