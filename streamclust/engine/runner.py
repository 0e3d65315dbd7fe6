"""One `run` command: take the lease, resume or begin a run, and see it through any faults."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

from streamclust.databases.base import Database
from streamclust.engine import preflight
from streamclust.engine.locating import place_job
from streamclust.engine.pace import Pace, Paused
from streamclust.engine.passes import Sweeper
from streamclust.engine.phases import cluster, new_summary
from streamclust.engine.settings import differences, options_of, resolve
from streamclust.engine.summary import Observer, Summary
from streamclust.engine.sweeping import sweeper_for
from streamclust.engine.write_column import write_column
from streamclust.options import Options
from streamclust.store.jobs import Job, JobState, Run, now
from streamclust.store.lease import Lease, hold
from streamclust.store.migrate import migrate
from streamclust.util.budget import Budget
from streamclust.util.compiled import on_first_compile
from streamclust.util.errors import (
    BusyError,
    ClusterError,
    ConnectionLostError,
    DatabaseError,
    LimitError,
    RejectedError,
    StreamclustError,
)

STALE = timedelta(hours=1)  # after which the source has most likely moved on
COMPILING = "Compiling inner loops for this machine. Each is compiled only once."


def run(database: Database, given: dict[str, Any], observer: Observer) -> Summary:
    pace = Pace(observer, given.get("max_time"))
    job, given, options = pace.retrying(lambda: _check(database, given))
    with sweeper_for(database, options) as sweeper, ExitStack() as stack:
        pace.retrying(lambda: migrate(database, job.schema))
        lease = pace.retrying(lambda: stack.enter_context(hold(job)))
        with on_first_compile(lambda: observer.note(COMPILING)):
            return pace.retrying(lambda: _attempt(lease, given, sweeper, pace))


def _check(database: Database, given: dict[str, Any]) -> tuple[Job, dict[str, Any], Options]:
    """Find the job, and all that is wrong with the command, without writing anything."""
    job, given = place_job(database, given)
    try:
        job_state = job.state()
    except DatabaseError:
        with database.transaction() as session:  # the state tables may be another role's
            preflight.check_grants(session, preflight.to_write(job))
        raise
    options = resolve(given, job_state.latest)
    database.limit_memory(Budget(options.memory).database)
    preflight.check(job, options, job_state)
    return job, given, options


def _attempt(lease: Lease, given: dict[str, Any], sweeper: Sweeper, pace: Pace) -> Summary:
    """Each attempt starts from what the database holds, just as a new command would."""
    job = lease.job
    job_state = job.state()
    options = resolve(given, job_state.latest)
    with lease.commit("begin") as session:
        run = job_state.pending
        resumed = bool(run and _continues(run, options, job_state))
        chores_only = run and _has_published(run, job_state)
        if run and chores_only and (not resumed or now() - run.updated_at > STALE):
            # Tonight's run does them too, and must not be lost to last night's.
            job.record(session, run, status="complete", progress=None)
            resumed = False
        if run and resumed:
            job.record(session, run, status="running", options=options.remembered())
        else:
            run = job.begin(session, options.remembered(), options.full_refresh)
            job.tidy(session)
    if run.progress:
        pace.reached(run.progress["phase"], run.progress["done"])
    summary = new_summary(job, options)
    with _recording_failure(lease, run, summary):
        try:
            if not _has_published(run, job_state):
                cluster(lease, run, options, job_state, sweeper, pace, summary)
            assert run.summary
            summary = Summary.from_json(run.summary)
            if resumed and now() - run.started_at > STALE:
                summary.remarks.append(
                    f"This finished the run begun on {run.started_at:%Y-%m-%d at %H:%M} UTC. "
                    "Run again to take in what has changed in the source since."
                )
            if options.write_column:
                with pace.timed("write column"):
                    write_column(lease, run, options.write_column, pace)
        except Paused:
            summary.status = "paused"
        summary.resumed = resumed
        summary.seconds = {phase: round(seconds, 3) for phase, seconds in pace.seconds.items()}
        with lease.commit("close") as session:
            if summary.status == "paused":
                job.record(session, run, status="paused")
            else:
                job.close(session, run, "complete", summary.to_json())
    return summary


def _continues(pending: Run, options: Options, job_state: JobState) -> bool:
    """`--full-refresh` resumes only a run that was itself such a refit."""
    earlier = options_of(pending)
    if _has_published(pending, job_state):
        if earlier.write_column != options.write_column:  # its position is in another column
            return False
    elif job_state.published and not pending.full_refresh and earlier.freeze != options.freeze:
        return False  # rows may have moved already
    return not differences(options, pending) and pending.full_refresh >= options.full_refresh


def _has_published(run: Run, job_state: JobState) -> bool:
    return job_state.published is not None and job_state.published.id == run.id


@contextmanager
def _recording_failure(lease: Lease, run: Run, summary: Summary) -> Iterator[None]:
    """A run that met bad input is discarded. One that may yet succeed keeps its checkpoint."""
    try:
        yield
    except (BusyError, ConnectionLostError):
        raise
    except StreamclustError as error:
        # A run that was taken over meets all sorts of trouble. The BusyError from here says why.
        with suppress(DatabaseError, LimitError):
            job_state = lease.job.state()
            run = job_state.pending or run
            published = _has_published(run, job_state)
            outcome = run.summary if published and run.summary else summary.to_json()
            outcome |= {"status": error.status, "error": str(error)}
            with lease.commit("fail") as session:
                if not published and _may_yet_succeed(run, error):
                    lease.job.record(session, run, status="failed", summary=outcome)
                else:
                    lease.job.close(session, run, error.status, outcome)
        raise


def _may_yet_succeed(run: Run, error: StreamclustError) -> bool:
    """After space was freed, say, or with more --memory. A source past a limit must change."""
    if run.progress is None or isinstance(error, RejectedError):
        return False
    is_read = run.progress["phase"] != "snapshot"
    passing = isinstance(error, DatabaseError | ClusterError)
    return passing or (isinstance(error, LimitError) and is_read)
