"""The rows of a scan. One that has more columns than fit in memory is read in several goes."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from typing import IO

import pyarrow as pa

from streamclust.databases.catalog import Scan, numbers_among
from streamclust.databases.duckdb.scanning import Cursor, is_plain, queries_for
from streamclust.util.streams import RowQueue


def read_in_groups(cursor: Cursor, scan: Scan, most_numbers: float) -> Iterator[pa.Table]:
    """All groups of columns but the last wait in temporary files, and are then put beside it."""
    numbers = numbers_among(read.column for read in scan.reads)
    if numbers <= most_numbers or not (scan.order or is_plain(cursor, scan.table)):
        yield from _read(cursor, scan)
        return
    width = int(most_numbers)
    starts = range(0, len(scan.reads), width)
    *earlier, last = (replace(scan, reads=scan.reads[at : at + width], coded=()) for at in starts)
    names = [f"c{at}" for at in range(len(scan.reads))]
    with ExitStack() as stack:
        waiting = []
        for group in earlier:
            file = stack.enter_context(tempfile.TemporaryFile(prefix="streamclust-"))
            waiting.append(RowQueue(_through(file, _read(cursor, group))))
        for rows in _read(cursor, last):
            parts = [*(queue.take(len(rows)) for queue in waiting), rows]
            # Copied, or a key that is kept would hold on to its whole group.
            yield pa.table([pa.concat_arrays(c.chunks) for part in parts for c in part], names)


def _read(cursor: Cursor, scan: Scan) -> Iterator[pa.Table]:
    rows_left = math.inf if scan.limit is None else scan.limit
    for query in queries_for(cursor, scan):
        # sql() streams; execute() would load the whole result first.
        for batch in cursor.sql(query).to_arrow_reader(scan.batch_rows):
            yield pa.Table.from_batches([batch[: min(len(batch), rows_left)]])
            rows_left -= len(batch)
            if rows_left <= 0:
                return


def _through(file: IO[bytes], tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Write them all now, and read them back when they are asked for."""
    if (first := next(tables, None)) is None:
        return iter(())
    with pa.ipc.new_stream(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    file.seek(0)
    return (pa.Table.from_batches([batch]) for batch in pa.ipc.open_stream(file))
