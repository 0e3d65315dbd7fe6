"""Looking after jobs: `status` and `drop`."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streamclust.databases.base import Database
from streamclust.engine.setup.locating import all_jobs, find_job
from streamclust.engine.summary import Summary
from streamclust.store.blobs import Buckets
from streamclust.store.column import owned_columns
from streamclust.store.jobs import Job, Run
from streamclust.store.lease import Lease, hold, is_running
from streamclust.store.ownership import is_marked, results_mark
from streamclust.store.result_tables import KINDS
from streamclust.util.errors import ConnectionLostError, DatabaseError, UsageError


@dataclass(frozen=True)
class RunStatus:
    status: str  # a run that says it is running, but is not, counts as interrupted
    started_at: datetime  # UTC
    updated_at: datetime
    progress: dict[str, Any] | None  # phase, done and total, of a run that has not ended
    summary: Summary | None


@dataclass(frozen=True)
class JobStatus:
    name: str
    schema: str
    source: str
    published: Summary | None
    runs: list[RunStatus]  # newest first
    state_bytes: int
    table_bytes: int  # 0 where the database cannot tell


def statuses(database: Database, name: str | None, output_schema: str | None) -> list[JobStatus]:
    jobs = [find_job(database, name, output_schema)] if name else all_jobs(database, output_schema)
    return [_status(job) for job in jobs]


def drop(job: Job) -> list[str]:
    job.state()  # refuses the tables of a newer release
    options = job.history()[-1].options
    with hold(job) as lease:
        try:
            return _drop(lease, options.table)
        except ConnectionLostError:
            raise
        except DatabaseError as error:
            # DuckDB drops no column of a table with an index, and the index is not ours to drop.
            _drop(lease, source=None)
            raise DatabaseError(
                f"The job is dropped, but its --write-column is still in {options.table}. "
                f"Drop that column yourself. {error}"
            ) from None


def _drop(lease: Lease, source: str | None) -> list[str]:
    job, dropped = lease.job, []
    with lease.commit("drop") as session:
        job.erase(session)  # first, since what follows makes readers wait
        for kind in sorted(KINDS, key=lambda kind: kind == "clusters"):  # foreign keys point there
            table = session.describe(job.schema, job.table(kind))
            if table and is_marked(table, results_mark(job)):
                session.run(f"DROP TABLE {table.sql}")
                dropped.append(f"table {table}")
        if source:
            with suppress(UsageError):  # the source may be gone
                table = session.find_table(source)
                for column in owned_columns(table, job):
                    session.run(f"ALTER TABLE {table.sql} DROP COLUMN {column.sql}")
                    dropped.append(f"column {table}.{column.name}")
    return dropped


def _status(job: Job) -> JobStatus:
    published, history, running = job.state().published, job.history(), is_running(job)
    stored = [run for run in history if run.holds_data]
    names = [job.table(kind) for kind in KINDS] + [run.file_table for run in stored]
    with job.reading() as session:
        state_bytes = sum(session.bucket_bytes(s) for run in stored for s in Buckets.of(run.id))
        tables = filter(None, (session.describe(job.schema, name) for name in names))
        table_bytes = sum(map(session.table_bytes, tables))
    options = (published or history[-1]).options
    runs = [
        RunStatus(
            "interrupted" if run.status == "running" and not running else run.status,
            run.started_at,
            run.updated_at,
            run.progress and {name: run.progress[name] for name in ("phase", "done", "total")},
            _summary(run),
        )
        for run in reversed(history)
    ]
    return JobStatus(
        job.name, job.schema, options.source, _summary(published), runs, state_bytes, table_bytes
    )


def _summary(run: Run | None) -> Summary | None:
    return Summary.from_json(run.summary) if run and run.summary else None
