"""What can be checked before a row is read or anything is written."""

from collections.abc import Collection
from dataclasses import replace

from streamclust.databases.base import Session
from streamclust.databases.catalog import Column, Table
from streamclust.engine.locating import all_jobs
from streamclust.errors import DatabaseError
from streamclust.options import Options
from streamclust.source.plan import Plan
from streamclust.source.planning import outline
from streamclust.store.column import check_column, owned_columns
from streamclust.store.jobs import Job, Standing
from streamclust.store.results import KINDS, Results

REFIT = "Restore it, or plan the job anew with --full-refresh."


def check(job: Job, options: Options, standing: Standing) -> None:
    with job.database.transaction() as session:
        table = session.find_table(options.table) if options.table else None
        for kind in KINDS:
            Results(session, job).find(kind)
    columns = []
    if table:
        plan = remembered_plan(standing, options, table)
        plan = plan or outline(table, options, owned(job, table))
        columns = [read.column for read in plan.reads]
        if options.write_column:
            check_column(table, plan.key, options.write_column, job)
    with job.database.transaction() as session:
        check_grants(session, table, job.schema, bool(options.write_column), columns)


def check_grants(
    session: Session,
    table: Table | None,
    schema: str | None,
    alter: bool,
    columns: Collection[Column] = (),
) -> None:
    """A role may be allowed only some of a table's columns. It needs those that are read."""
    source = table and replace(table, columns=tuple(columns))
    if missing := session.missing_grants(source, schema, alter):
        statements = "".join(f"\n    {statement}" for statement in missing)
        other = "\nOr choose another --output-schema." if "CREATE" in statements else ""
        raise DatabaseError(f"This role lacks a permission. Have its owner run:{statements}{other}")


def remembered_plan(standing: Standing, options: Options, table: Table) -> Plan | None:
    """The plan of the last result, unless the job is being refitted."""
    refit = options.full_refresh or (standing.pending and standing.pending.full_refresh)
    if refit or not standing.published or not standing.published.plan:
        return None
    return Plan.from_json(standing.published.plan).on(table, REFIT)


def owned(job: Job, table: Table) -> Collection[str]:
    """The columns that hold some job's cluster ids. A view shows them without their mark."""
    names = {column.name for column in owned_columns(table)}
    if table.is_view:
        runs = (other.standing().latest for other in all_jobs(job.database))
        names |= {run.options["write_column"] for run in runs if run} - {None}
    return names
