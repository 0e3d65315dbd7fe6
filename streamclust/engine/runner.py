"""One `run` command: take the lease, resume or begin a run, and see it through any faults."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from streamclust.budget import Budget
from streamclust.compiled import on_first_compile
from streamclust.databases.base import Database
from streamclust.engine import preflight
from streamclust.engine.locating import place_job
from streamclust.engine.pace import Pace, Paused
from streamclust.engine.phases import cluster, new_summary
from streamclust.engine.settings import differences, resolve
from streamclust.engine.sweeping import Sweeper, sweeper_for
from streamclust.engine.write_column import write_column
from streamclust.errors import (
    BusyError,
    ConnectionLostError,
    DatabaseError,
    LimitError,
    LockWaitError,
    StreamclustError,
)
from streamclust.options import Options
from streamclust.store.jobs import Run, Standing
from streamclust.store.lease import Lease, hold
from streamclust.store.migrate import migrate
from streamclust.summary import Observer, Summary

RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 15, 15)
COMPILING = "Compiling the inner loops for this machine. This happens once."


def run(database: Database, given: dict[str, Any], observer: Observer) -> Summary:
    pace = Pace(observer, given.get("max_time"))
    job, given = place_job(database, given)
    standing = job.standing()
    options = resolve(given, standing.latest)
    database.limit_memory(Budget(options.memory).database)
    preflight.check(job, options, standing)
    with sweeper_for(database, options) as sweeper:
        migrate(database, job.schema)
        with hold(job) as lease, on_first_compile(lambda: observer.note(COMPILING)):
            return _with_retries(lease, given, sweeper, pace)


def _with_retries(lease: Lease, given: dict[str, Any], sweeper: Sweeper, pace: Pace) -> Summary:
    """Each attempt starts from what the database holds, just as a new command would."""
    waits, last_failure = iter(RETRY_SECONDS), time.monotonic()
    while True:
        try:
            return _attempt(lease, given, sweeper, pace)
        except (ConnectionLostError, LockWaitError) as error:
            if time.monotonic() - last_failure > 4 * max(RETRY_SECONDS):
                waits = iter(RETRY_SECONDS)  # it worked for a good while: this is a new fault
            last_failure, wait = time.monotonic(), next(waits, None)
            if wait is None or pace.should_pause(resumable=isinstance(error, LockWaitError)):
                raise
            pace.observer.note(f"{str(error).removesuffix(' Run again.')} Retrying in {wait:g} s.")
            pace.observer.stop.wait(wait)


def _attempt(lease: Lease, given: dict[str, Any], sweeper: Sweeper, pace: Pace) -> Summary:
    job = lease.job
    standing = job.standing()
    options = resolve(given, standing.latest)
    with lease.commit() as session:
        if (run := standing.pending) and _continues(run, options):
            resumed = True
            job.record(session, run, status="running", options=options.remembered())
        else:
            resumed = False
            run = job.begin(session, options.remembered(), options.full_refresh)
            job.tidy(session)
    summary = new_summary(job, options)
    with _recording_failure(lease, run, summary):
        try:
            if not _has_published(run, standing):
                cluster(lease, run, options, standing, sweeper, pace, summary)
            assert run.summary
            summary = Summary.from_json(run.summary)
            if options.write_column:
                with pace.timed("write column"):
                    write_column(lease, run, options.write_column, pace)
        except Paused:
            summary.status = "paused"
        summary.resumed = resumed
        summary.seconds = {phase: round(seconds, 3) for phase, seconds in pace.seconds.items()}
        with lease.commit() as session:
            if summary.status == "paused":
                job.record(session, run, status="paused")
            else:
                job.close(session, run, "complete", summary.to_json())
    return summary


def _continues(pending: Run, options: Options) -> bool:
    """`--full-refresh` resumes only a run that was itself such a refit."""
    return not differences(options, pending) and pending.full_refresh >= options.full_refresh


def _has_published(run: Run, standing: Standing) -> bool:
    return standing.published is not None and standing.published.id == run.id


@contextmanager
def _recording_failure(lease: Lease, run: Run, summary: Summary) -> Iterator[None]:
    """A run that met bad input is discarded. One that may yet succeed keeps its checkpoint."""
    try:
        yield
    except (BusyError, ConnectionLostError):
        raise
    except StreamclustError as error:
        job = lease.job
        with suppress(StreamclustError):
            standing = job.standing()
            run = standing.pending or run
            published = _has_published(run, standing)
            phase = (run.progress or {}).get("phase")
            worth_keeping = (
                not published
                and phase
                and (
                    isinstance(error, DatabaseError)
                    or (isinstance(error, LimitError) and phase != "snapshot")
                )
            )
            outcome = (run.summary if published and run.summary else summary.to_json()) | {
                "status": error.status,
                "error": str(error),
            }
            with lease.commit() as session:
                if worth_keeping:
                    job.record(session, run, status="failed", summary=outcome)
                else:
                    job.close(session, run, error.status, outcome)
        raise
