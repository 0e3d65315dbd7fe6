"""Opening the source that the options name. No other module asks which kind it is."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial

from streamclust.databases import Dsn, open_database, scratch_database
from streamclust.databases.base import Database
from streamclust.databases.catalog import quote
from streamclust.databases.foreign.urls import file_of, is_foreign, parse_url
from streamclust.databases.readable import ReadableDatabase
from streamclust.options import DEFAULT_FILE, QUERY, Given, Options
from streamclust.source.base import Choice, Source
from streamclust.source.files.copy import CopiedFiles, Copy
from streamclust.source.files.folders import Files, default_name
from streamclust.source.files.parquet import open_parquet
from streamclust.source.orders.customers import Customers, customers_of, stored
from streamclust.source.orders.spooling import SpooledCustomers
from streamclust.source.plan import Plan
from streamclust.source.recipe import Recipe
from streamclust.source.replica import VARIABLE, foreign_database, source_database
from streamclust.source.table import TableSource, query_table
from streamclust.store.jobs import Job, Run
from streamclust.store.lease import Lease
from streamclust.util.errors import DamagedStateError, NoDatabaseError, StreamclustError

Note = Callable[[str], None]
Progress = Callable[[int], None]


@contextmanager
def home_database(dsn: Dsn, given: Given, note: Note, *, writes: bool) -> Iterator[Database]:
    """The job's database. For --file without --dsn it is the default file, never the variable's."""
    if file := given.get("file"):
        Files.find(file)  # fails on a wrong path before a database is created
    is_elsewhere = bool(file or given.get("source_dsn") or os.environ.get(VARIABLE))
    is_default = is_elsewhere and not dsn and bool(file or not os.environ.get("STREAMCLUST_DSN"))
    if is_default and writes:
        note(f"The results go into the DuckDB file {DEFAULT_FILE}.")
    address = DEFAULT_FILE if is_default else dsn
    with ExitStack() as stack:
        try:
            database = stack.enter_context(
                open_database(address, read_only=not writes, create=is_elsewhere and writes)
            )
        except NoDatabaseError:
            if writes or not is_elsewhere:
                raise
            # A command that only looks should leave no file behind.
            database = stack.enter_context(scratch_database())
        database.source_dsn = given.get("source_dsn")
        yield database


def identify(home: Database, given: Given) -> tuple[Given, str, str]:
    """The option that names the source, in full, and its job's default schema and name."""
    with home.reading() as reader:
        schema = reader.default_schema()
    source_dsn = given.get("source_dsn")
    if "table" in given and is_foreign(source_dsn):
        from streamclust.databases.foreign.reading import ForeignRows  # it loads SQLAlchemy

        table = ForeignRows.of_table(foreign_database(home, source_dsn), given["table"]).table
        parts = filter(None, (table.schema, table.name))
        return {"table": ".".join(map(quote, parts))}, schema, table.name
    if "table" in given:
        table = open_table(source_database(home, source_dsn), given["table"]).table
        if not source_dsn:  # the results go beside the table
            schema = table.schema
        return {"table": f"{quote(table.schema)}.{quote(table.name)}"}, schema, table.name
    if "file" in given:
        return {}, schema, default_name(given["file"])
    return {}, schema, QUERY


def input_files(options: Options) -> list[str]:
    """The files that a job reads, as far as they still exist."""
    with suppress(StreamclustError):
        if options.file:
            return list(map(str, Files.find(options.source).paths))
    if is_foreign(options.source_dsn):
        return [str(file_of(parse_url(str(options.source_dsn), "--source-dsn")) or "")]
    return [str(options.source_dsn or "")]


def open_table(database: ReadableDatabase, name: str) -> TableSource:
    with database.reading() as reader:
        return TableSource(database, reader.find_table(name))


def inspect_source(home: Database, options: Options) -> Source | None:
    """The source, if it is in Postgres or DuckDB already."""
    if is_foreign(options.source_dsn):
        return None
    database = source_database(home, options.source_dsn)
    if options.table:
        source = open_table(database, options.table)
    elif options.query:
        source = TableSource(database, query_table(database, options.query, "--query"))
    else:
        return None
    return source.filtered(options.where).seen_from(home)


def open_source(
    lease: Lease, run: Run, options: Options, last: Plan | None, note: Note, progress: Progress
) -> Source:
    """The source of a new run. `last` is the plan that the run will keep to, if there is one."""
    job = lease.job
    if options.date:
        customers = _customers(job.database, options, last, note, progress)
        commit = partial(lease.commit, "load customers")
        return stored(customers, job.database, job.schema, run.file_table, commit, progress)
    if is_foreign(options.source_dsn):
        return _staged_for_run(lease, run, options, last, progress)
    if source := inspect_source(job.database, options) or _in_place(
        job.database, options, last, note
    ):
        return source
    copy = Copy.of_files(job.database, options, last, note, progress)
    if _has_had_table(job):
        with lease.commit("load file") as session:
            loaded = copy.in_table(session, job, run)
        return loaded.filtered(options.where)
    with lease.commit("load file") as session:
        copy.store(session, run)
    return _reading(copy, job.database, options)


def _has_had_table(job: Job) -> bool:
    """Whether the job's last result was read from a table of its files' rows, on a server.

    It has to go on so: DuckDB has its own order of keys, SQL for --where, and length of names.
    """
    last = job.state().published if job.database.shared else None
    if not (last and last.options.file) or last.options.date:
        return False
    with job.database.reading() as reader:
        return reader.describe(job.schema, last.file_table) is not None


def _reading(copy: Copy, home: Database, options: Options) -> Source:
    return copy.source(_reader_of_files(home)).filtered(options.where).seen_from(home)


def _staged_for_run(
    lease: Lease, run: Run, options: Options, last: Plan | None, progress: Progress
) -> Source:
    """The copy is in the job's own DuckDB if it has one, so that it outlasts a kill."""
    from streamclust.source.foreign import StagedRows, Staging  # it loads SQLAlchemy

    home = lease.job.database
    if source := _run_s_copy(lease.job, run):  # the run has started over
        return source
    if home.shared:
        return _staged(home, options, last, progress, name=run.file_table)
    staging = Staging.of(foreign_database(home, options.source_dsn), home, options, last)
    with lease.commit("load source") as session:
        return StagedRows(home, staging.load(session, lease.job.schema, run.file_table, progress))


def _run_s_copy(job: Job, run: Run) -> Source | None:
    from streamclust.source.foreign import StagedRows, find_staged

    home = job.database
    database = scratch_beside(home) if home.shared else home
    table = find_staged(database, "main" if home.shared else job.schema, run.file_table)
    return StagedRows(database, table).seen_from(home) if table else None


def _staged(
    home: Database,
    options: Options,
    plan: Plan | None,
    progress: Progress = lambda _: None,
    also: Choice | None = None,
    name: str | None = None,
) -> Source:
    """A foreign database's rows, in a private DuckDB."""
    from streamclust.source.foreign import StagedRows, Staging

    staging = Staging.of(foreign_database(home, options.source_dsn), home, options, plan, also)
    scratch = scratch_beside(home)
    with scratch.transaction() as session:
        table = staging.load(session, "main", name or f"rows_{secrets.token_hex(4)}", progress)
    return StagedRows(scratch, table).seen_from(home)


def reopen_source(job: Job, run: Run, plan: Plan, chosen: Choice | None = None) -> Source:
    """The source that a run has read, as it is now.

    It is sure to have the plan's columns, or else the `chosen` ones and what identifies a row.
    """
    home = job.database
    options = run.options
    if is_foreign(options.source_dsn) and not options.date:
        if chosen is None:
            return _run_s_copy(job, run) or _staged(home, options, plan)
        return _staged(home, options, replace(plan, fields=[]) if plan.key else plan, also=chosen)
    may_have_copy = options.file or options.date
    with home.reading() as reader:
        copy = reader.describe(job.schema, run.file_table) if may_have_copy else None
        # A crash of the server empties a copy that is unlogged.
        if copy and not reader.rows(f"SELECT 1 FROM {copy.sql} LIMIT 1"):
            raise _copy_is_gone(run)
    if options.date:
        if not copy:
            raise _copy_is_gone(run)
        untyped = bool(options.file)
        return Customers(home, copy, untyped=untyped, recipe=plan.recipe, lines=options.source)
    if copy:
        return CopiedFiles(home, copy, path=options.source).filtered(options.where)
    if options.file and (packed := Copy.of_run(job, run)):
        return _reading(packed, home, options)
    if source := inspect_source(home, options) or _in_place(home, options, plan):
        return source
    raise _copy_is_gone(run)


def _copy_is_gone(run: Run) -> DamagedStateError:
    return DamagedStateError("The job's copy of the rows is gone. Run the job again.", run.id)


def preview_source(
    home: Database,
    options: Options,
    last: Plan | None,
    note: Note,
    progress: Progress,
    also: Choice | None = None,
) -> Source:
    """The source, opened without writing to the job's database.

    `also` picks the columns that will be read besides those of the plan.
    """
    if options.date:
        return SpooledCustomers.of(_customers(home, options, last, note, progress).seen_from(home))
    return preview_rows(home, options, last, note, progress, also)


def _customers(
    home: Database, options: Options, last: Plan | None, note: Note, progress: Progress
) -> Customers:
    lines = preview_rows(home, options, last, note, progress)
    if last and last.recipe:
        return customers_of(lines, replace(last.recipe, key=options.key), options.fixed_day)
    return customers_of(lines, Recipe.of(options), options.fixed_day, is_new=True)


def preview_rows(
    home: Database,
    options: Options,
    last: Plan | None,
    note: Note,
    progress: Progress,
    also: Choice | None = None,
) -> Source:
    """As `preview_source`, but order lines stay lines."""
    home.keep_to(options)
    if is_foreign(options.source_dsn):
        return _staged(home, options, last, progress, also)
    if source := inspect_source(home, options) or _in_place(home, options, last, note):
        return source
    return _reading(Copy.of_files(home, options, last, note, progress), home, options)


def scratch_beside(home: Database) -> Database:
    return home.companion("scratch", scratch_database)


def _in_place(
    home: Database, options: Options, plan: Plan | None, note: Note = lambda _: None
) -> Source | None:
    """Files that have types: DuckDB reads Parquet where it is, and JSON Lines by way of that."""
    files = Files.find(options.source, note)
    if not (files.are_parquet or files.are_json):
        return None
    source = open_parquet(_reader_of_files(home), files, options, in_utc=home.shared, plan=plan)
    return source.filtered(options.where).seen_from(home)


def _reader_of_files(home: Database) -> Database:
    return scratch_beside(home) if home.shared else home
