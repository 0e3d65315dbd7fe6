"""Opening, listing and dropping jobs. These need no model, and so load no compiler."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from streamclust.databases import Dsn, open_database
from streamclust.engine.commands import admin
from streamclust.store.finding import find_job
from streamclust.store.jobs import Job
from streamclust.util.typecheck import checked


@checked
def status(
    dsn: Dsn = None, *, name: str | None = None, output_schema: str | None = None
) -> list[admin.JobStatus]:
    """The state of one job, or of every job."""
    with open_database(dsn, read_only=True) as database:
        return admin.statuses(database, name, output_schema)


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
