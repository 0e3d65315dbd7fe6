"""The commands as functions. They print nothing, and raise only `StreamclustError`.

`dsn` is what `--dsn` takes. Keyword options are the fields of `Options`.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from streamclust.databases import connect
from streamclust.databases.base import Database
from streamclust.engine import admin, preview, runner
from streamclust.engine.locating import find_job
from streamclust.engine.model import published_run
from streamclust.engine.prediction import Prediction, predict_into
from streamclust.engine.settings import options_of
from streamclust.engine.summary import Observer, Summary
from streamclust.engine.tune import Tuning, compare_candidates
from streamclust.normalising import normalise
from streamclust.options import DEFAULT_FILE, Options
from streamclust.report.published import Published
from streamclust.store.jobs import Job
from streamclust.util.budget import Budget
from streamclust.util.errors import NoDatabaseError, UsageError

Dsn = str | os.PathLike[str] | None


def run(dsn: Dsn = None, *, observer: Observer | None = None, **options: Any) -> Summary:
    """Cluster a table or file and publish the result, or carry on where the last run stopped.

    >>> streamclust.run("shop.duckdb", table="order_lines", key="order_id", items="sku")
    """
    given, observer = normalise(options), observer or Observer()
    if given.get("dry_run"):
        with _source_database(dsn, given, writes=False) as database:
            return preview.dry_run(database, given, observer)
    with _source_database(dsn, given, writes=True) as database:
        return runner.run(database, given, observer)


def tune(dsn: Dsn = None, *, observer: Observer | None = None, **options: Any) -> Tuning:
    """Compare algorithms and parameters on a sample. Writes nothing to the database."""
    given = normalise(options)
    with _source_database(dsn, given, writes=False) as database:
        return compare_candidates(database, given, observer or Observer())


def predict(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    table: str,
    into: str,
    key: str | list[str] | None = None,
    output_schema: str | None = None,
    observer: Observer | None = None,
) -> Prediction:
    """Score another table's rows against a job's model, into a table. The job is unchanged."""
    with open_job(dsn, name, output_schema, read_only=False) as job:
        key_names = normalise({"key": key}).get("key", ())
        return predict_into(job, table, into, key_names, observer or Observer())


def status(
    dsn: Dsn = None, *, name: str | None = None, output_schema: str | None = None
) -> list[admin.JobStatus]:
    """Where one job stands, or every job."""
    with open_database(dsn, read_only=True) as database:
        return admin.statuses(database, name, output_schema)


def drop(dsn: Dsn = None, *, name: str, output_schema: str | None = None) -> list[str]:
    """Remove a job's result tables, column and state, and nothing else. Return what went."""
    with open_job(dsn, name, output_schema, read_only=False) as job:
        return admin.drop(job)


@contextmanager
def open_database(dsn: Dsn, *, read_only: bool, create: bool = False) -> Iterator[Database]:
    """Without a DSN: STREAMCLUST_DSN, or else the file that `--file` and `demo` write."""
    address = os.fspath(dsn or os.environ.get("STREAMCLUST_DSN") or DEFAULT_FILE)
    if not dsn and address == DEFAULT_FILE and not Path(address).exists():
        raise UsageError(
            "No database was named. Give --dsn, set STREAMCLUST_DSN, or try a file with --file."
        )
    with connect(address, read_only=read_only, create=create) as database:
        database.limit_memory(Budget(Options().memory).database)
        yield database


@contextmanager
def open_job(
    dsn: Dsn, name: str | None, output_schema: str | None, *, read_only: bool = True
) -> Iterator[Job]:
    """The job of that name; without a name, the database's only job."""
    with open_database(dsn, read_only=read_only) as database:
        yield find_job(database, name, output_schema)


@contextmanager
def open_result(dsn: Dsn, name: str | None, output_schema: str | None) -> Iterator[Published]:
    """A job's published result, read within the default memory or the job's, if more."""
    with open_job(dsn, name, output_schema) as job:
        run = published_run(job)
        memory = max(options_of(run).memory, Options().memory)
        job.database.limit_memory(Budget(memory).database)
        yield Published(job, run)


@contextmanager
def _source_database(dsn: Dsn, given: dict[str, Any], writes: bool) -> Iterator[Database]:
    """A file goes to a real database only if that is named, and only to be clustered."""
    file = given.get("file")
    if file and not Path(file).is_file():
        raise UsageError(f"There is no file {file!r}. Check --file.")
    address, create = dsn or (DEFAULT_FILE if file else None), bool(file) and writes
    with ExitStack() as stack:
        try:
            database = stack.enter_context(
                open_database(address, read_only=not writes, create=create)
            )
        except NoDatabaseError:
            if writes or not file:
                raise
            database = stack.enter_context(preview.scratch_database())  # in place of a new one
        yield database
