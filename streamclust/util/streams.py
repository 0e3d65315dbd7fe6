"""Streams of batches: making them in the background, and joining small ones."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")

_GATHERED_BYTES, _GATHERED_TABLES = 2**22, 100


def ahead(items: Generator[Item, None, None], depth: int = 2) -> Generator[Item, None, None]:
    """The same items, made on another thread, at most `depth` before they are asked for."""
    with ThreadPoolExecutor(1, "streamclust-ahead") as thread:
        coming = deque(thread.submit(next, items, None) for _ in range(depth))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(thread.submit(next, items, None))
                yield item
        finally:
            for future in coming:
                future.cancel()
            thread.submit(items.close)


def gathered(tables: Iterable[pa.Table], least_bytes: int = _GATHERED_BYTES) -> Iterator[pa.Table]:
    """The same rows in fewer tables, since a statement costs as much as many thousand rows."""
    waiting, size = [], 0
    for table in filter(len, tables):
        waiting.append(table)
        size += table.nbytes
        if size >= least_bytes or len(waiting) >= _GATHERED_TABLES:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


class RowQueue:
    """The rows of a stream, handed out in any lengths."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._rest, self._waiting = iter(tables), list[pa.Table]()

    def take(self, length: int) -> pa.Table:
        while sum(map(len, self._waiting)) < length:
            self._waiting.append(next(self._rest))
        rows = pa.concat_tables(self._waiting)
        self._waiting = [rows[length:]]
        return rows[:length].combine_chunks()
