"""The source as a stream of blocks. Reading, encoding and the caller each have a thread."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from streamclust.source.base import Bounds, Source
from streamclust.source.encoding import Block, encode
from streamclust.source.hashing import distinct
from streamclust.source.plan import Plan
from streamclust.source.reading import read_transactions
from streamclust.util.streams import ahead


def read_blocks(
    source: Source, plan: Plan, batch_size: int, bounds: Bounds = (None, None), position: int = 0
) -> Generator[Block, None, None]:
    def encoded() -> Generator[Block, None, None]:
        transactions = read_transactions(source, plan, batch_size, bounds, position)
        with ThreadPoolExecutor(1) as thread, closing(ahead(transactions)) as batches:
            # The first call of any kernel sets numba up. Let it, while the database prepares.
            thread.submit(distinct, np.zeros(0, np.uint64))
            yield from (encode(rows, plan) for rows in batches)

    return ahead(encoded())
