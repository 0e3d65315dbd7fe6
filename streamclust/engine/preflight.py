"""What can be checked before a row is read or anything is written."""

from collections.abc import Collection
from dataclasses import replace

from streamclust.databases.base import Session
from streamclust.databases.catalog import Access, Table
from streamclust.engine.locating import all_jobs
from streamclust.options import Options
from streamclust.source.plan import Plan
from streamclust.source.planning import outline
from streamclust.store.column import check_column, owned_columns
from streamclust.store.jobs import Job, JobState
from streamclust.store.results import KINDS, Results
from streamclust.util.errors import DatabaseError, UsageError

REFIT = "Restore it, or plan the job anew with --full-refresh."


def check(job: Job, options: Options, job_state: JobState) -> None:
    with job.database.transaction() as session:
        table = session.find_table(options.table) if options.table else None
        for kind in KINDS:
            Results(session, job).find(kind)
    access = to_write(job)
    if table:
        plan = remembered_plan(job_state, options, table)
        plan = plan or outline(keyed(table, options, job_state), options, owned(job, table))
        read, alter = [read.column for read in plan.reads], bool(options.write_column)
        access = replace(access, source=table, read=read, copied=plan.copied, alter=alter)
        if options.write_column:
            check_column(table, plan.key, options.write_column, job)
    with job.database.transaction() as session:
        check_grants(session, access)


def to_write(job: Job) -> Access:
    return Access(schema=job.schema, tables=[job.table(kind) for kind in KINDS])


def check_grants(session: Session, access: Access) -> None:
    if missing := session.missing_grants(access):
        statements = "".join(f"\n    {statement}" for statement in missing)
        other = "\nOr choose another --output-schema." if "CREATE" in statements else ""
        raise DatabaseError(f"This role lacks a permission. Have its owner run:{statements}{other}")


def remembered_plan(job_state: JobState, options: Options, table: Table) -> Plan | None:
    """The plan of the last result, unless the job is being refitted."""
    refit = options.full_refresh or (job_state.pending and job_state.pending.full_refresh)
    if refit or not job_state.published or not job_state.published.plan:
        return None
    # A file may have been loaded into another database, which has its own names for types.
    copying = not (options.file and options.dry_run)
    return Plan.from_json(job_state.published.plan).on(table, REFIT, copying)


def keyed(table: Table, options: Options, job_state: JobState) -> Table:
    """A rebuild loses the primary key. A refit keeps it all the same, for dashboards join on it."""
    last = job_state.published
    if table.primary_key or not last or not last.plan or "key" in options.forget:
        return table
    names = () if last.options["key"] else tuple(column["name"] for column in last.plan["key"])
    if not options.key and (gone := [name for name in names if not table.find(name)]):
        raise UsageError(
            f"The job's key column {gone[0]!r} is missing from {table}. "
            "Give another --key, or go on without one with --forget key."
        )
    return replace(table, primary_key=names)


def owned(job: Job, table: Table) -> Collection[str]:
    """The columns that hold some job's ids. A view or a copy shows them without their mark."""
    states = [other.state() for other in (all_jobs(job.database) if table.is_view else [job])]
    runs = (run for each in states for run in (each.published, each.pending) if run)
    names = {run.options["write_column"] for run in runs} - {None}
    return names | {column.name for column in owned_columns(table)}
