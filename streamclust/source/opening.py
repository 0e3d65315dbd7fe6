"""Opening the source that the options name. No other module asks which kind it is."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streamclust.databases import Dsn, open_database, scratch_database
from streamclust.databases.base import Database, Session
from streamclust.databases.catalog import Access, quote
from streamclust.options import DEFAULT_FILE, Given, Options
from streamclust.source.base import Source
from streamclust.source.files import FileSource, load_file
from streamclust.source.table import TableSource
from streamclust.store.jobs import Job, Run
from streamclust.store.lease import Lease
from streamclust.util.errors import DamagedStateError, NoDatabaseError, UsageError

Note = Callable[[str], None]
Progress = Callable[[int], None]


@contextmanager
def home_database(dsn: Dsn, given: Given, note: Note, *, writes: bool) -> Iterator[Database]:
    """The job's database. A file goes to a real one only if that is named."""
    file = given.get("file")
    if file and not Path(file).is_file():
        raise UsageError(f"There is no file {file!r}. Check --file.")
    if file and writes and not dsn:
        note(f"The results go into the DuckDB file {DEFAULT_FILE}.")
    address, create = dsn or (DEFAULT_FILE if file else None), bool(file) and writes
    with ExitStack() as stack:
        try:
            database = stack.enter_context(
                open_database(address, read_only=not writes, create=create)
            )
        except NoDatabaseError:
            if writes or not file:
                raise
            database = stack.enter_context(scratch_database())  # only looking creates no file
        yield database


def identify(session: Session, given: Given) -> tuple[Given, str, str] | None:
    """The option that names the source, in full, and its job's default schema and name."""
    if "table" in given:
        table = session.find_table(given["table"])
        return {"table": f"{quote(table.schema)}.{quote(table.name)}"}, table.schema, table.name
    if "file" in given:
        stem = Path(re.sub(r"(?i)\.gz$", "", given["file"])).stem
        return {"file": given["file"]}, session.default_schema(), stem
    return None


def open_table(database: Database, name: str) -> Source:
    with database.transaction() as session:
        return TableSource(database, session.find_table(name))


def inspect_source(database: Database, options: Options) -> Source | None:
    """The source, if its columns can be known without reading it."""
    return open_table(database, options.table) if options.table else None


def open_source(lease: Lease, run: Run, options: Options, note: Note, progress: Progress) -> Source:
    """The source of a new run."""
    job = lease.job
    if source := inspect_source(job.database, options):
        return source
    with lease.commit("load file") as session:
        table, untyped = load_file(session, job.schema, run.file_table, options, note, progress)
    return FileSource(job.database, table, untyped=untyped, path=options.source)


def reopen_source(job: Job, run: Run) -> Source:
    """The source that a run has read, as it is now."""
    if run.options.table:
        return open_table(job.database, run.options.table)
    loaded = open_table(job.database, f"{quote(job.schema)}.{run.file_table}")
    with job.database.transaction() as session:
        if not session.rows(f"SELECT 1 FROM {loaded.table.sql} LIMIT 1"):  # a crash emptied it
            raise DamagedStateError(
                "The job's copy of the file is gone. Run the job again.", run.id
            )
    return FileSource(job.database, loaded.table, path=run.options.source)


@contextmanager
def preview_source(
    database: Database, options: Options, note: Note, progress: Progress
) -> Iterator[Source]:
    """The source, opened without writing to the job's database."""
    if source := inspect_source(database, options):
        database.limit_memory(options.budget.database)
        database.check_access(Access(source.table, source.table.columns))
        yield source
        return
    with scratch_database() as scratch:
        scratch.limit_memory(options.budget.database)
        with scratch.transaction() as session:
            table, untyped = load_file(session, "main", "file", options, note, progress)
        yield FileSource(scratch, table, untyped=untyped, path=options.source)
