"""The source as a stream of blocks. Reading, encoding and the caller each have a thread."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from streamclust.databases.base import Database
from streamclust.databases.catalog import Key, Table
from streamclust.source.encoding import Block, encode
from streamclust.source.hashing import distinct
from streamclust.source.plan import Plan
from streamclust.source.reading import read_transactions
from streamclust.util.streams import ahead


def read_blocks(
    database: Database,
    table: Table,
    plan: Plan,
    batch_size: int,
    after: Key | None = None,
    until: Key | None = None,
    position: int = 0,
) -> Generator[Block, None, None]:
    def encoded() -> Generator[Block, None, None]:
        source = read_transactions(database, table, plan, batch_size, after, until, position)
        with ThreadPoolExecutor(1) as thread, closing(ahead(source)) as batches:
            # The first call of any kernel sets numba up. Let it, while the database prepares.
            thread.submit(distinct, np.zeros(0, np.uint64))
            yield from (encode(rows, plan) for rows in batches)

    return ahead(encoded())
