"""Streams of rows, in batches of other sizes."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

_GATHERED_BYTES = 2**22
_GATHERED_TABLES = 100


def gathered(
    tables: Iterable[pa.Table],
    least_bytes: int = _GATHERED_BYTES,
    is_enough: Callable[[], bool] = lambda: False,
) -> Iterator[pa.Table]:
    """The same rows in fewer tables, since a statement costs as much as many thousand rows."""
    waiting = []
    size = 0
    for table in filter(len, tables):
        waiting.append(table)
        size += table.nbytes
        if size >= least_bytes or len(waiting) >= _GATHERED_TABLES or is_enough():
            yield pa.concat_tables(waiting)
            waiting = []
            size = 0
    if waiting:
        yield pa.concat_tables(waiting)


class RowQueue:
    """The rows of a stream, handed out in any lengths."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        self._rest = iter(tables)
        self._waiting = list[pa.Table]()

    def take(self, length: int) -> pa.Table:
        while sum(map(len, self._waiting)) < length:
            self._waiting.append(next(self._rest))
        rows = pa.concat_tables(self._waiting)
        self._waiting = [rows[length:]]
        return rows[:length].combine_chunks()


def in_one_chunk(values: pa.ChunkedArray) -> pa.Array:
    """Unlike `combine_chunks`, this does not copy a single chunk."""
    chunks = list(filter(len, values.chunks))  # a slice can end in an empty one
    return chunks[0] if len(chunks) == 1 else values.combine_chunks()


def release_unused() -> None:
    """Return freed memory to the system. Through its system pool, Arrow also reaches NumPy's."""
    pa.default_memory_pool().release_unused()
    pa.system_memory_pool().release_unused()
