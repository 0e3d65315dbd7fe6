"""Who reads the source and sweeps the blocks: this process, or the workers of a Dask cluster."""

import importlib.util
from contextlib import AbstractContextManager, nullcontext

from streamclust.databases.base import Database
from streamclust.engine.passes import Sweeper, first_state, sweep_in_order
from streamclust.engine.snapshot import take_snapshot
from streamclust.options import Options
from streamclust.util.errors import UsageError


def sweeper_for(database: Database, options: Options) -> AbstractContextManager[Sweeper]:
    if not options.workers and not options.scheduler:
        return nullcontext(Sweeper(take_snapshot, first_state, sweep_in_order))
    if not database.shared:
        raise UsageError(
            "--workers and --scheduler need Postgres: DuckDB lets only one process open a file. "
            "Leave them out."
        )
    if not importlib.util.find_spec("distributed"):
        raise UsageError("--workers and --scheduler need Dask. Install streamclust's [dask] extra.")
    from streamclust.engine.parallel.sweeper import parallel_sweeper

    return parallel_sweeper(database.portable_dsn(), options)
