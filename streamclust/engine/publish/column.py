"""After publication: copying the ids into the source table, in short, resumable transactions."""

from streamclust.databases.catalog import Key
from streamclust.engine.monitor import Monitor, Paused
from streamclust.engine.result import Result
from streamclust.source.opening import reopen_source
from streamclust.store.blobs import Part
from streamclust.store.column import add_column, check_column, write_range
from streamclust.store.jobs import Run
from streamclust.store.lease import Lease
from streamclust.util.errors import DatabaseError, LockWaitError, UsageError

RANGE_ROWS = 50_000
UNINDEXED_RANGES = 20  # without an index each range reads the whole table


def write_column(lease: Lease, run: Run, name: str, monitor: Monitor) -> None:
    try:
        _write(lease, run, name, monitor)
    except (DatabaseError, LockWaitError, UsageError) as error:
        raise type(error)(f"The result is published, but --write-column stopped. {error}") from None


def _write(lease: Lease, run: Run, name: str, monitor: Monitor) -> None:
    job = lease.job
    result, table = Result.load(job, run), reopen_source(job, run).table
    with job.database.transaction(name="add column") as session:
        session.mark(lease.token)
        plan = result.plan.on(table, "Run with --full-refresh.")
        column = check_column(table, plan.key, name, job)
        if column is None:
            add_column(session, table, name, job)
        indexed = session.is_indexed(table, plan.key)
        session.use(job.schema)
        if column is None:  # what was written before went with the table
            job.record(session, run, progress=None)
        lease.confirm(session)

    total = result.summary.rows
    step = RANGE_ROWS if indexed else max(RANGE_ROWS, total // UNINDEXED_RANGES)
    keys = list(zip(plan.key, plan.identity(), strict=True))
    reached = run.progress or {}
    after: Key | None = reached.get("key")
    written = reached.get("done", 0)
    for place in result.blocks.places:
        done = place.end
        if done <= written or (done < total and done - written < step):
            continue
        block = result.blocks.read(Part.KEYS, block=place.number)
        until = [values[-1].as_py() for values in block["keys"].columns]
        # Not through `commit`: the table's triggers must find the usual search path.
        with job.database.transaction(name="write range") as session:
            session.mark(lease.token)
            write_range(session, table, column.name if column else name, job, keys, (after, until))
            session.use(job.schema)
            shown = {"phase": "write column", "done": done, "total": total, "key": until}
            job.record(session, run, progress=shown)
            lease.confirm(session)
        after, written = until, done
        monitor.observer.progress("write column", done, total)
        if done < total and monitor.should_pause():
            raise Paused
