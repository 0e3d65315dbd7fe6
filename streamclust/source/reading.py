"""Reading a source forward, in key order, as batches of whole transactions."""

from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.source.base import KeyRange, Marks, Source
from streamclust.source.plan import Plan, Use
from streamclust.source.table import null_key
from streamclust.util.errors import DataError, LimitError
from streamclust.util.hashes import GOLDEN, Hashes, scramble

MAX_LINES = 1_000_000  # rows that share one key
SHARD = 65_536  # no batch crosses a multiple of so many transactions
_MAX_BATCH_BYTES = 16 * 10**6
_NAMING_COLUMNS = 6


class SourceRows(NamedTuple):
    """Source rows, one column for each of the plan's reads. The key's columns come first."""

    table: pa.Table
    starts: NDArray[np.intp]  # the first row of each transaction
    marks: Hashes | None = None  # of each transaction, if the source has any


def read_transactions(
    source: Source, plan: Plan, batch_size: int, bounds: KeyRange = (None, None), position: int = 0
) -> Generator[SourceRows, None, None]:
    """Batches of about `batch_size` rows; fewer where the rows are wide.

    A transaction is held back until the next has begun, so a batch ends with a whole one, and a
    key that was handed out is known not to repeat. `position` counts those before `bounds`.
    """
    categories = (field for field in plan.fields if field.use is Use.CATEGORY)
    coded = [field.read for field in categories if field.column not in plan.key]
    reads = [*plan.reads, source.marks.read] if source.marks else plan.reads
    held = None  # the rows that have been read, and not yet handed out
    starts = np.zeros(0, np.intp)  # of the transactions in `held`
    with closing(source.read(reads, plan.key, bounds, rows=batch_size, coded=coded)) as chunks:
        for chunk in chunks:
            seen = 0 if held is None else len(held)
            held = chunk if held is None else pa.concat_tables([held, chunk])
            starts = np.concatenate([starts, _starts(held, seen, plan)])
            size = _rows_per_batch(chunk, batch_size)
            first = 0
            while True:
                end = int(np.searchsorted(starts, starts[first] + size))
                end = min(end, first + SHARD - position % SHARD)
                if end >= len(starts):
                    break
                rows = held.slice(starts[first], starts[end] - starts[first])
                yield _batch(rows, starts[first:end] - starts[first], source.marks, plan)
                position += end - first
                first = end
            held = held.slice(starts[first])
            starts = starts[first:] - starts[first]
            if len(held) - starts[-1] > MAX_LINES:
                raise LimitError(
                    f"More than {MAX_LINES:,} rows share the key {key_text(held, -1, plan)}, "
                    "too many for one basket. Check --key."
                )
    if held is not None:
        yield _batch(held, starts, source.marks, plan)


def _rows_per_batch(chunk: pa.Table, batch_size: int) -> int:
    row_bytes = chunk.get_total_buffer_size() // max(len(chunk), 1) + 1
    return max(min(batch_size, _MAX_BATCH_BYTES // row_bytes), 1)


def _batch(rows: pa.Table, starts: NDArray[np.intp], marks: Marks | None, plan: Plan) -> SourceRows:
    """If the source has `marks`, they are the last column of the rows."""
    if marks is None:
        return SourceRows(rows, starts)
    values = rows.columns[-1].to_numpy().view(np.uint64)
    if marks.complete:
        values = marks.complete(values)
    if plan.baskets:
        # A basket's mark is the sum of its lines'. Adding GOLDEN makes a line with mark 0 count.
        values = np.add.reduceat(scramble(values + GOLDEN), starts)
    return SourceRows(rows.remove_column(rows.num_columns - 1), starts, values)


def _starts(held: pa.Table, seen: int, plan: Plan) -> NDArray[np.intp]:
    """The rows from `seen` on that begin a transaction."""
    if not plan.key:
        return np.arange(seen, len(held))
    begins = np.zeros(len(held), np.bool_)
    begins[0] = True
    first = max(seen, 1)
    for column, values in zip(plan.key, held.columns, strict=False):
        if values.null_count:
            raise null_key(column.name)
        begins[first:] |= pc.not_equal(values[first:], values[first - 1 : -1]).to_numpy()
    if not plan.baskets and not begins[seen:].all():
        repeated = key_text(held, seen + int(begins[seen:].argmin()), plan)
        raise DataError(
            f"The key {repeated} is repeated. Give a --key that is unique, "
            "or add --items COLUMN if rows that share a key are one basket, "
            "or --date and --amount if they are a customer's orders."
        )
    return seen + np.flatnonzero(begins[seen:])


def key_text(rows: pa.Table, row: int, plan: Plan) -> str:
    """Without a key, the row's first values stand for it."""
    pairs = zip(plan.key or plan.copied[:_NAMING_COLUMNS], rows.columns, strict=False)
    return ", ".join(f"{column.name} = {values[row].as_py()!r}" for column, values in pairs)
