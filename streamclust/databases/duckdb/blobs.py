"""Blobs on DuckDB.

A blob is stored as rows of 64-bit words, since reading one large BLOB value loads its neighbours
too. Each bucket is a table that is dropped whole, since a DELETE needs memory for every row.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, groupby, pairwise

import duckdb
import pyarrow as pa

from streamclust.databases.duckdb.reader import DuckDBReader
from streamclust.databases.duckdb.tables import ARROW, run_on
from streamclust.databases.home import BLOBS, BUCKET_SHIFT, BlobStore
from streamclust.util.streams import in_one_chunk

_WORD_BYTES = 8
# Blobs are packed already, so no time should go into compressing them.
_BUCKET_COLUMNS = (
    "address BIGINT USING COMPRESSION rle, word UBIGINT USING COMPRESSION uncompressed"
)


class DuckDBBlobs(DuckDBReader, BlobStore):
    def put_blobs(self, blobs: Mapping[int, pa.Buffer]) -> None:
        for table, addresses in self._by_bucket(blobs):
            self.run(
                f"CREATE TABLE IF NOT EXISTS {table} ({_BUCKET_COLUMNS}); "
                f"DELETE FROM {table} WHERE {_among(addresses)}"
            )
            words = _as_words(addresses, [blobs[at] for at in addresses])
            run_on(self.driver, words, f"INSERT INTO {table} FROM {ARROW}")

    def get_blobs(self, addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        blobs: dict[int, pa.Buffer] = {}
        for table, wanted in self._by_bucket(addresses):
            with suppress(duckdb.CatalogException):  # the bucket is empty
                rows = self.driver.sql(f"FROM {table} WHERE {_among(wanted)}").to_arrow_table()
                blobs |= _as_blobs(*map(in_one_chunk, rows.columns))
        return blobs

    def bucket_bytes(self, bucket: int) -> int:
        table = self.describe(self._schema, f"{BLOBS}_{bucket}")
        if table is None:
            return 0
        return _WORD_BYTES * int(self.value(f"SELECT count(*) FROM {table.sql}"))

    def drop_bucket(self, bucket: int) -> None:
        self.run(f"DROP TABLE IF EXISTS {self._bucket_table(bucket)}")

    def _bucket_table(self, bucket: int) -> str:
        return self.qualified(self._schema, f"{BLOBS}_{bucket}")

    def _by_bucket(self, addresses: Iterable[int]) -> Iterator[tuple[str, list[int]]]:
        for bucket, group in groupby(sorted(addresses), lambda address: address >> BUCKET_SHIFT):
            yield self._bucket_table(bucket), list(group)


def _among(ascending: list[int]) -> str:
    """IN would become a join, which loses the order of the words."""
    bounds = f"{ascending[0]} AND {ascending[-1]}"
    return f"address BETWEEN {bounds} AND list_position({ascending}, address) > 0"


def _as_words(addresses: list[int], blobs: list[pa.Buffer]) -> pa.Table:
    """In one batch. Several would leave short row groups, which the next CHECKPOINT rewrites."""
    parts = [pa.Array.from_buffers(pa.uint64(), b.size // _WORD_BYTES, [None, b]) for b in blobs]
    ends = list(accumulate(map(len, parts)))
    by_word = pa.RunEndEncodedArray.from_arrays(ends, addresses)
    return pa.table([by_word, pa.concat_arrays(parts)], ["address", "word"])


def _as_blobs(addresses: pa.Array, words: pa.Array) -> dict[int, pa.Buffer]:
    import pyarrow.compute as pc  # it is slow to load, and `status` does without it

    runs = pc.run_end_encode(addresses)
    spans = pairwise([0, *runs.run_ends.to_pylist()])
    return {
        address: words.buffers()[1].slice(_WORD_BYTES * start, _WORD_BYTES * (end - start))
        for address, (start, end) in zip(runs.values.to_pylist(), spans, strict=True)
    }
