"""Which plan a run follows, and what can be checked before anything is read or written."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from streamclust.databases.catalog import Access, Column, Table
from streamclust.engine.loading import load_plan
from streamclust.engine.monitor import Monitor
from streamclust.model import Model
from streamclust.options import Options
from streamclust.scoring.rows import plan_for
from streamclust.source.base import Source
from streamclust.source.opening import inspect_source
from streamclust.source.orders.lines import Lines
from streamclust.source.plan import ROW_NUMBER, Plan
from streamclust.source.planning import make_plan, outline
from streamclust.source.recipe import Recipe
from streamclust.source.row_weights import weight_field
from streamclust.store.column import check_column, owned_columns
from streamclust.store.features import find_features
from streamclust.store.finding import all_jobs
from streamclust.store.jobs import Job, JobState
from streamclust.store.moves import MOVES
from streamclust.store.ownership import is_marked, results_mark
from streamclust.store.result_tables import CLUSTER_ID, KINDS, ResultTables
from streamclust.util.errors import LimitError, UsageError

REFIT = "Restore it, or refit the job with --full-refresh."
_FIT_AGAIN = "Restore it, or write a new model file with fit."


def check(job: Job, options: Options, state: JobState, model: Model | None = None) -> None:
    """`model` is that of a file, if one is given."""
    source = inspect_source(job.database, options)
    access = to_write(job)
    with job.database.transaction() as session:
        for kind in KINDS:
            ResultTables(session, job).find(kind)
        moves = session.describe(job.schema, job.table(MOVES))
        if options.date and (features := find_features(session, job)):
            access = replace(access, tables=[*access.tables, features.name])
    if moves and is_marked(moves, results_mark(job)):
        access = replace(access, tables=[*access.tables, moves.name])
    # The command that began it had the file, and has checked the source against that.
    resumes_promotion = options.model and not model and not last_plan(state, options)
    if source and options.date:
        lines = Lines(source.table, Recipe.of(options), source.database.dialect)
        source.database.check_access(Access(source.table, lines.columns))
        job.database.check_access(access)
    elif source and not resumes_promotion:
        plan = _known_plan(state, source, options, model) or _outline(job, state, source, options)
        if options.write_column:
            with job.database.transaction() as session:
                table = session.find_table(options.source)
                check_column(session, table, plan.key, options.write_column, job)
        check_access(job, source, plan, replace(access, alter=bool(options.write_column)))
    else:
        job.database.check_access(access)


def check_access(job: Job, source: Source, plan: Plan, writing: Access) -> None:
    """Check the rights to read the source, and those that `writing` needs in the job's database."""
    read = [read.column for read in plan.reads]
    if source.database is job.database:
        writing = replace(writing, source=source.table, read=read, copied=plan.copied)
    else:
        source.database.check_access(Access(source.table, read))
    job.database.check_access(writing)


def last_plan(state: JobState, options: Options) -> Plan | None:
    """The plan that a run keeps to, unless it is a first one or a refit."""
    refit = options.full_refresh or (state.pending and state.pending.full_refresh)
    if refit or not state.published or not state.published.plan:
        return None
    return load_plan(state.published)


def plan_of(
    job: Job,
    state: JobState,
    source: Source,
    options: Options,
    monitor: Monitor,
    exact: bool,
    model: Model | None = None,
) -> Plan:
    """The plan of the last result. For a first run or a refit, the model's or else a new one."""
    plan = _known_plan(state, source, options, model) or make_plan(
        source,
        options,
        _outline(job, state, source, options),
        exact=exact,
        progress=partial(monitor.report, "plan", total=source.table.estimated_rows),
    )
    plan = replace(plan, recipe=source.recipe)  # with tonight's survey
    check_width(job, [*plan.identity(), CLUSTER_ID])
    older = replace(plan, hashes_values=False)
    if state.published and older.hashes_like(load_plan(state.published)):
        return older  # so that the stored hashes can still be compared
    return plan


def check_width(job: Job, columns: Sequence[Column]) -> None:
    if (excess := len(columns) - job.database.max_columns) > 0:
        raise LimitError(
            "Without a key, the result has a copy of each clustered column. "
            f"That makes {len(columns):,} columns, "
            f"and this database allows {job.database.max_columns:,}. "
            f"Give a --key, or leave out {excess:,} with --exclude."
        )


def to_write(job: Job) -> Access:
    return Access(schema=job.schema, tables=[job.table(kind) for kind in KINDS])


def _known_plan(
    state: JobState, source: Source, options: Options, model: Model | None
) -> Plan | None:
    table = source.table
    if plan := last_plan(state, options):
        return plan.on(table, _FIT_AGAIN if options.model else REFIT)
    if model is None:
        return None
    # A job keeps its key, or its lack of one. A new job may take the model's.
    planned = replace(model.plan, key=[]) if state.published else model.plan
    key = options.key or _default_key(source, options, state)
    plan = plan_for(planned, table, key, source.untyped)
    if options.row_weight and table.find(options.row_weight):  # a survey's model places customers
        plan = replace(plan, row_weight=weight_field(table, options.row_weight))
    return replace(plan, known=[column.name for column in table.columns])


def _default_key(source: Source, options: Options, state: JobState) -> Sequence[str]:
    """The primary key, or else the job's last key.

    A table that is rebuilt loses its primary key, but dashboards still join on those columns.
    """
    last = state.published
    table = source.table
    if source.numbered:
        return [ROW_NUMBER.name]
    if table.primary_key or not last or not last.plan:
        return table.primary_key
    if last.options.key or "key" in options.forget:
        return table.primary_key
    names = [column.name for column in load_plan(last).key]
    gone = [name for name in names if not table.find(name) or name in table.unread]
    if gone and not options.key:
        raise UsageError(
            f"The job's key column {gone[0]!r} is missing from {table}. "
            "Give another --key, or go on without one with --forget key."
        )
    return names


def _outline(job: Job, state: JobState, source: Source, options: Options) -> Plan:
    return outline(source, options, _default_key(source, options, state), owned(job, source.table))


def owned(job: Job, table: Table) -> Collection[str]:
    """The columns that hold some job's ids. A view or a copy shows them without their mark."""
    jobs = all_jobs(job.database) if table.is_view else [job]
    states = [other.state() for other in jobs]
    runs = (run for each in states for run in (each.published, each.pending) if run)
    names = {run.options.write_column for run in runs if run.options.write_column}
    return names | {column.name for column in owned_columns(table)}
