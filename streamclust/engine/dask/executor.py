"""The steps that a Dask cluster takes over."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from streamclust.algorithms.base import Algorithm, State
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.cursor import BlockCursor
from streamclust.engine.dask.assignments import load_side_by_side
from streamclust.engine.dask.context import Login, WorkerContext
from streamclust.engine.dask.pool import WorkerPool, worker_pool
from streamclust.engine.dask.ranges import read_in_ranges
from streamclust.engine.dask.rounds import sweep_in_rounds
from streamclust.engine.dask.start import state_from_sample
from streamclust.engine.executor import Executor
from streamclust.engine.monitor import Monitor
from streamclust.engine.progress import Fit
from streamclust.engine.result import Result
from streamclust.engine.snapshot import SnapshotBuilder
from streamclust.options import Options
from streamclust.store.jobs import Run
from streamclust.store.lease import Lease


class DaskExecutor(Executor):
    def __init__(
        self, pool: WorkerPool, login: Login, lease: Lease, run: Run, monitor: Monitor
    ) -> None:
        self._pool = pool
        self._lease = lease
        self._run = run
        self._monitor = monitor
        self._context = WorkerContext(login, lease.job.schema, lease.job.name, lease.token, run.id)

    def read(self, builder: SnapshotBuilder) -> list[str]:
        return read_in_ranges(self._pool, self._context, builder, self._monitor)

    def start(self, algorithm: Algorithm[Any], cursor: BlockCursor) -> State[Any]:
        return state_from_sample(algorithm, cursor)

    def sweep(
        self, algorithm: Algorithm[Any], cursor: BlockCursor, fit: Fit, checkpoints: Checkpoints
    ) -> bool:
        """Shards can undo each other's moves, so passes end once the score stops rising."""
        blocks = cursor.snapshot.blocks
        sweep_in_rounds(
            self._pool, self._context, algorithm, blocks, fit, checkpoints, self._monitor
        )
        return not fit.history or algorithm.score(fit.state) > fit.history[-1]["score"]

    def load_assignments(self, result: Result) -> str | None:
        return load_side_by_side(
            self._pool, self._context, self._lease, self._run.ids_table, result, self._monitor
        )


@contextmanager
def dask_executors(
    dsn: str, options: Options
) -> Iterator[Callable[[Lease, Run, Monitor], Executor]]:
    login = Login(dsn)
    with worker_pool(options) as pool:
        pool.check(Login.check, login)
        yield partial(DaskExecutor, pool, login)
