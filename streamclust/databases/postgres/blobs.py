"""Blobs on Postgres: rows of one table, each with a piece of a blob."""

from collections.abc import Iterable, Mapping
from itertools import groupby

import pyarrow as pa

from streamclust.databases.home import BLOBS, BUCKET_SHIFT, BlobStore

_PIECE_BYTES = 2**23


class PostgresBlobs(BlobStore):
    def create_blob_store(self) -> None:
        """Blobs are packed already, so no time should go into compressing them."""
        self.run(
            f"CREATE TABLE {BLOBS} "
            "(address bigint, piece integer, data bytea NOT NULL, PRIMARY KEY (address, piece)); "
            f"ALTER TABLE {BLOBS} ALTER data SET STORAGE EXTERNAL"
        )

    def put_blobs(self, blobs: Mapping[int, pa.Buffer]) -> None:
        self.driver.execute(f"DELETE FROM {BLOBS} WHERE address = ANY (%s)", [list(blobs)])
        with self.driver.cursor().copy(f"COPY {BLOBS} FROM STDIN (FORMAT binary)") as copy:
            copy.set_types(["int8", "int4", "bytea"])
            for address, blob in blobs.items():
                view = memoryview(blob).cast("B")
                for piece, start in enumerate(range(0, blob.size, _PIECE_BYTES)):
                    copy.write_row((address, piece, view[start : start + _PIECE_BYTES]))

    def get_blobs(self, addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        query = f"SELECT address, data FROM {BLOBS} WHERE address = ANY (%s) ORDER BY 1, piece"
        stored = self.driver.execute(query, [list(addresses)], binary=True)
        return {
            address: pa.py_buffer(b"".join(data for _, data in pieces))
            for address, pieces in groupby(stored, lambda row: row[0])
        }

    def bucket_bytes(self, bucket: int) -> int:
        query = f"SELECT sum(length(data)) FROM {BLOBS} WHERE {_in_bucket(bucket)}"
        return int(self.value(query) or 0)

    def drop_bucket(self, bucket: int) -> None:
        self.run(f"DELETE FROM {BLOBS} WHERE {_in_bucket(bucket)}")


def _in_bucket(bucket: int) -> str:
    first = bucket << BUCKET_SHIFT
    end = (bucket + 1) << BUCKET_SHIFT
    return f"address >= {first} AND address < {end}"
