"""A first result's assignments, loaded side by side into a table that publication then renames.

A later result is written in place, since the table may by then have views and grants.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress

from streamclust.databases.base import Home
from streamclust.databases.catalog import literal
from streamclust.engine.dask.context import WorkerContext
from streamclust.engine.dask.pool import WorkerPool
from streamclust.engine.monitor import Monitor
from streamclust.engine.result import Result, assignment_rows
from streamclust.source.plan import Plan
from streamclust.store.blobs import Part
from streamclust.store.blocks import Place
from streamclust.store.layers import Sizes, Storage
from streamclust.store.lease import Lease
from streamclust.store.reader import reader
from streamclust.store.result_tables import CLUSTER_ID, ResultTables
from streamclust.util.errors import RejectedError, StreamclustError

TASK_CELLS = 1_000_000
_MAX_SORTERS = 8  # with more, nearly all the time goes into the one that writes the index
_SORTER_KILOBYTES = 32 * 1024  # Postgres starts no process that would get less
_LOADER_BIT = 2**62  # with the lease's token, it tags the transactions of the tasks


def load_side_by_side(
    pool: WorkerPool,
    context: WorkerContext,
    lease: Lease,
    name: str,
    result: Result,
    monitor: Monitor,
) -> str | None:
    """Return the table, with its key. None if the main process has to write the rows."""
    job = lease.job
    plan = result.plan
    columns = [*plan.identity(), CLUSTER_ID]
    key = columns[: plan.key_width]
    shares = list(_shares(result.blocks.places, TASK_CELLS // len(columns)))
    with lease.reading() as session:
        table = session.qualified(job.schema, name)
        # A subscriber would get the rows under a name that it does not know.
        is_replicated = session.publication(job.schema)
        if len(shares) < 2 or is_replicated or ResultTables(session, job).find("assignments"):
            return None
    with lease.commit("begin loading") as session:
        session.run(f"DROP TABLE IF EXISTS {table}")
        session.run(f"CREATE TABLE {table} ({', '.join(c.definition for c in columns)})")
        for column in key:  # or the key would need a scan of its own to find that out
            session.run(f"ALTER TABLE {table} ALTER {column.sql} SET NOT NULL")
    calls = (
        (context, table, plan, result.storage, [(place.number, place.rows) for place in share])
        for share in shares
    )
    transactions = []
    try:
        with monitor.timed("load ids"), closing(pool.map(load_share, calls, monitor)) as results:
            for share, transaction in zip(shares, results, strict=True):
                transactions.append(transaction)
                monitor.report("publish", share[-1].end, result.blocks.rows)
    finally:
        # A task that Dask has given up on may still be there, and hold a lock on the table.
        with suppress(StreamclustError), job.writing("end loading") as session:
            session.evict(lease.token | _LOADER_BIT)
    _add_key(lease, table, [column.name for column in key], transactions, pool.threads())
    return table


def load_share(
    context: WorkerContext, table: str, plan: Plan, storage: Storage, sizes: Sizes
) -> str:
    """On a worker: append the assignments of some blocks. Return the transaction's id."""
    with context.lease() as lease:
        blocks = storage.blocks(reader(lease.reading, context.run), sizes)
        # Read to the end first, so that the task needs only one connection.
        rows = [assignment_rows(plan, block) for _, block in blocks.each(Part.KEYS, Part.IDS)]
        with lease.job.writing("load assignments") as session:
            session.mark(lease.token)
            session.mark(lease.token | _LOADER_BIT)
            session.insert(table, rows)
            lease.verify(session)
            return str(session.value("SELECT pg_current_xact_id()::xid::text"))


def _shares(places: Sequence[Place], rows: int) -> Iterator[Sequence[Place]]:
    """Runs of blocks. All but the last have at least so many rows."""
    first = 0
    for end, place in enumerate(places, 1):
        if place.end - places[first].start >= rows or end == len(places):
            yield places[first:end]
            first = end


def _add_key(
    lease: Lease, table: str, key: Sequence[str], transactions: Sequence[str], workers: int
) -> None:
    """Dask repeats a task whose answer was lost. Only the rows of the one that answered stay.

    Once it is there, the key also keeps out any repeat that comes late.
    """
    with suppress(RejectedError), lease.commit("add key") as session:
        _allow_workers(session, workers)
        session.add_key(table, key)
        return
    answered = literal(f"{{{','.join(transactions)}}}")
    with lease.commit("add key") as session:
        session.run(f"LOCK TABLE {table}")
        session.run(
            f"DELETE FROM {table} WHERE xmin::text NOT IN (SELECT unnest({answered}::text[]))"
        )
        _allow_workers(session, workers)
        session.add_key(table, key)


def _allow_workers(session: Home, count: int) -> None:
    """Let so many processes sort a key, as far as the server's `max_parallel_workers` allows."""
    processes = min(count, _MAX_SORTERS)
    least = {
        "max_parallel_maintenance_workers": processes - 1,
        "maintenance_work_mem": processes * _SORTER_KILOBYTES,
    }
    for name, value in least.items():
        session.run(
            f"SELECT set_config(name, greatest(setting::integer, {value})::text, true) "
            f"FROM pg_settings WHERE name = '{name}'"
        )
