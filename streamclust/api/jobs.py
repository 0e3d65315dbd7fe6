"""The commands that work on an existing job."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from streamclust.databases import Dsn, open_database
from streamclust.engine.commands import admin
from streamclust.engine.commands.prediction import Prediction, predict_into
from streamclust.engine.commands.rollback import roll_back
from streamclust.engine.monitor import retrying
from streamclust.engine.setup.locating import find_job
from streamclust.engine.summary import Observer, Summary
from streamclust.options import Options
from streamclust.options.parsing import names_in
from streamclust.report.published import Published
from streamclust.store.jobs import Job
from streamclust.util.typecheck import checked


@checked
def predict(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    table: str,
    into: str,
    key: str | Iterable[str] | None = None,
    source_dsn: Dsn = None,
    output_schema: str | None = None,
    observer: Observer | None = None,
) -> Prediction:
    """Score another table's rows against a job's model, into a table. The job is unchanged."""
    observer = observer or Observer()
    with open_job(dsn, name, output_schema, source_dsn, read_only=False) as job:
        return retrying(
            lambda: predict_into(job, table, into, names_in(key or ()), observer), observer
        )


@checked
def status(
    dsn: Dsn = None, *, name: str | None = None, output_schema: str | None = None
) -> list[admin.JobStatus]:
    """The state of one job, or of every job."""
    with open_database(dsn, read_only=True) as database:
        return admin.statuses(database, name, output_schema)


@checked
def rollback(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    to: int | None = None,
    output_schema: str | None = None,
    observer: Observer | None = None,
) -> Summary:
    """Publish the result before the current one again, or that of run `to`. Return its summary."""
    with open_job(dsn, name, output_schema, read_only=False) as job:
        return roll_back(job, to and int(to), observer or Observer())


@checked
def drop(dsn: Dsn = None, *, name: str, output_schema: str | None = None) -> list[str]:
    """Remove a job's result tables, column and state, and nothing else. Return what went."""
    with open_job(dsn, name, output_schema, read_only=False) as job:
        return admin.drop(job)


@contextmanager
def open_job(
    dsn: Dsn,
    name: str | None,
    output_schema: str | None,
    source_dsn: Dsn = None,
    *,
    read_only: bool = True,
) -> Iterator[Job]:
    """The job of that name; without a name, the database's only job."""
    with open_database(dsn, read_only=read_only) as database:
        database.source_dsn = os.fspath(source_dsn) if source_dsn else None
        yield find_job(database, name, output_schema)


@contextmanager
def open_published(
    dsn: Dsn, name: str | None, output_schema: str | None, source_dsn: Dsn = None
) -> Iterator[Published]:
    """A job's result tables, read within the default memory or the job's, if more."""
    with open_job(dsn, name, output_schema, source_dsn) as job:
        run = job.published_run()
        job.database.limit_memory(max(run.options.budget.database, Options().budget.database))
        yield Published(job, run)
