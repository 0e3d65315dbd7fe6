"""Blocks, checkpoints and models as stored bytes: plain arrays with a checksum, never pickle.

A blob is a 16-byte header (format, CRC-32, length) and an Arrow IPC stream, mostly with LZ4, padded
to a multiple of 16 bytes. It has one row: a list column for each array, and JSON as metadata.
In a table, a full column of int64 is stored as its steps, to which sorted keys shrink quickly.
Text that repeats is stored as a dictionary, which is quicker to pack than its offsets.
The checksum covers the blob's address too, so a blob in the wrong place counts as damaged.
"""

import json
import struct
import zlib
from collections import ChainMap
from collections.abc import Callable, Mapping
from enum import Enum, IntEnum, unique
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.databases.base import BUCKET_SHIFT, Home
from streamclust.store.records import newer_release
from streamclust.util.errors import DamagedStateError

FORMAT = 3
_HEADER = struct.Struct("<IIQ")
_PACKED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_PLAIN = pa.ipc.IpcWriteOptions(use_threads=False)
_UNTHREADED = pa.ipc.IpcReadOptions(use_threads=False)
_SLOT_BITS = 4
_TRIAL_ROWS = 1024  # that show whether a column's text repeats
_FIRST_HISTORY_BUCKET = 2**22
_FIRST_CHECKED_FORMAT = 3  # from which the checksum covers the format's number too


class Lifetime(IntEnum):
    """How long a blob is needed. A run has a bucket for each, which is dropped whole."""

    RESULT = 0  # while the result is published, or the published one shares its rows
    WORKING = 1  # until the run ends; or as long as the result, if later nights can build on it
    HISTORY = _FIRST_HISTORY_BUCKET  # while the result before it is kept for a rollback
    COPY = _FIRST_HISTORY_BUCKET + 1  # while the result itself is kept

    def bucket(self, run: int) -> int:
        return 2 * run + self


@unique
class Part(Enum):
    """What a blob holds. Its value is its lifetime, and its slot among the 16 of that bucket."""

    MODEL = Lifetime.RESULT, 0  # the stored result
    KEYS = Lifetime.RESULT, 1  # per block: what the assignments copy from the source
    HASHES = Lifetime.RESULT, 2  # per block: each row's content hashes
    IDS = Lifetime.RESULT, 3  # per block: the published cluster ids
    PUBLICATION = Lifetime.RESULT, 12  # the assignments' checksum, and the ids that were used

    MARKS = Lifetime.WORKING, 0  # per block: each row's mark in the source
    LAYOUT = Lifetime.WORKING, 1  # per block: where its rows are, if an earlier run has most
    ROW_WEIGHTS = Lifetime.WORKING, 2  # per block, under --row-weight
    CHECKPOINT = Lifetime.WORKING, 4
    VOCABULARY = Lifetime.WORKING, 5
    DICTIONARY = Lifetime.WORKING, 6  # per block: its items' text, and a sample of its numbers
    ITEMS = Lifetime.WORKING, 7  # per block: its transactions
    LABELS = Lifetime.WORKING, 8  # per block: cluster slots
    MATCH = Lifetime.WORKING, 9  # per block: what the last result says of each row
    MODEL_FILE = Lifetime.WORKING, 10  # the bytes of --model
    DIFFERING = Lifetime.WORKING, 11  # assignments that are new, or have another id

    EARLIER_MODEL = Lifetime.HISTORY, 13  # the stored result before
    UNDO = Lifetime.HISTORY, 14  # per block: how its rows differed
    REMOVED = Lifetime.HISTORY, 15  # the rows that have left

    FILE = Lifetime.COPY, 0  # the rows of text files

    def __init__(self, lifetime: Lifetime, slot: int) -> None:
        assert 0 <= slot < 2**_SLOT_BITS
        self.lifetime = lifetime
        self.slot = slot


# Compressing these is slow, and saves little.
_PLAIN_PARTS = {Part.IDS, Part.LABELS, Part.MATCH, Part.FILE}


def buckets_of(run: int) -> list[int]:
    return [lifetime.bucket(run) for lifetime in Lifetime]


def address(run: int, part: Part, number: int = 0) -> int:
    """Ascending by block, which is what lets DuckDB skip to a blob without an index."""
    return part.lifetime.bucket(run) << BUCKET_SHIFT | number << _SLOT_BITS | part.slot


def pack(at: int, content: Mapping[str, Any], compressed: bool = True) -> pa.Buffer:
    """Values are NumPy arrays, Arrow tables, or JSON."""
    columns = {}
    shapes = {}
    plain = {}
    for name, value in content.items():
        if isinstance(value, np.ndarray):
            columns[name] = pa.array(value.ravel())
            shapes[name] = value.shape
        elif isinstance(value, pa.Table):
            columns[name] = _recoded(value, _shrunk).to_struct_array().combine_chunks()
        else:
            plain[name] = value
    lists = {name: pa.LargeListArray.from_arrays([0, len(v)], v) for name, v in columns.items()}
    metadata = {"shapes": json.dumps(shapes), "json": json.dumps(plain, default=np.generic.item)}
    batch = pa.record_batch(lists, metadata=metadata)
    sink = pa.BufferOutputStream()
    sink.write(bytes(_HEADER.size))
    with pa.ipc.new_stream(sink, batch.schema, options=_PACKED if compressed else _PLAIN) as writer:
        writer.write_batch(batch)
    size = sink.tell() - _HEADER.size
    sink.write(bytes(-size % 16))
    blob: pa.Buffer = sink.getvalue()
    _HEADER.pack_into(blob, 0, FORMAT, _checksum(at, FORMAT, blob), size)
    return blob


def unpack(at: int, blob: pa.Buffer) -> dict[str, Any]:
    """What `pack` was given. The arrays are read-only."""
    header = _HEADER.unpack_from(blob) if blob.size >= _HEADER.size else (0, 0, 0)
    version, checksum, size = header
    whole = 0 <= blob.size - _HEADER.size - size < 16
    if not whole or checksum != _checksum(at, version, blob):
        raise DamagedStateError(
            "The job's stored state is damaged and was not used. The result tables are untouched. "
            "Run the job, which repairs it.",
            run=(at >> BUCKET_SHIFT) % _FIRST_HISTORY_BUCKET // 2,
        )
    if version > FORMAT:
        raise newer_release(f"format {version}; this release knows up to {FORMAT}")
    batch = pa.ipc.open_stream(
        blob.slice(_HEADER.size, size), options=_UNTHREADED
    ).read_next_batch()
    content: dict[str, Any] = json.loads(batch.schema.metadata[b"json"])
    shapes = json.loads(batch.schema.metadata[b"shapes"])
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if name in shapes:
            content[name] = column.values.to_numpy(zero_copy_only=False).reshape(shapes[name])
            content[name].flags.writeable = False
        else:
            content[name] = _recoded(pa.Table.from_struct_array(column.values), _restored)
    return content


def packed(run: int, part: Part, number: int, content: Mapping[str, Any]) -> dict[int, pa.Buffer]:
    """One blob by its address, as `Home.put_blobs` takes it."""
    at = address(run, part, number)
    return {at: pack(at, content, part not in _PLAIN_PARTS)}


def packed_parts(
    run: int, number: int, parts: Mapping[Part, Mapping[str, Any]]
) -> dict[int, pa.Buffer]:
    """The same for several parts of a block."""
    return dict(ChainMap(*(packed(run, part, number, content) for part, content in parts.items())))


def with_prefix(prefix: str, content: Mapping[str, Any]) -> dict[str, Any]:
    """For storing one dictionary of arrays inside another."""
    return {prefix + name: value for name, value in content.items()}


def without_prefix(prefix: str, content: Mapping[str, Any]) -> dict[str, Any]:
    return {k.removeprefix(prefix): v for k, v in content.items() if k.startswith(prefix)}


def delete(session: Home, run: int) -> None:
    """All that the run has made of its source. Its copy of the source stays."""
    for lifetime in (Lifetime.RESULT, Lifetime.WORKING, Lifetime.HISTORY):
        session.drop_bucket(lifetime.bucket(run))


def _recoded(table: pa.Table, code: Callable[[pa.ChunkedArray], Any]) -> pa.Table:
    return pa.table(list(map(code, table.columns)), table.column_names) if table.columns else table


def _shrunk(column: pa.ChunkedArray) -> Any:
    if column.type == pa.int64() and not column.null_count:
        return np.diff(column.to_numpy(), prepend=0)
    is_long_text = column.type == pa.string() and len(column) > _TRIAL_ROWS
    if is_long_text and 2 * len(column[:_TRIAL_ROWS].unique()) < _TRIAL_ROWS:
        coded = column.dictionary_encode()
        index_type = pa.from_numpy_dtype(np.min_scalar_type(len(coded.chunks[-1].dictionary)))
        return coded.cast(pa.dictionary(index_type, pa.string()))
    return column


def _restored(column: pa.ChunkedArray) -> Any:
    if column.type == pa.int64() and not column.null_count:
        return np.cumsum(column.to_numpy())
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _checksum(at: int, version: int, blob: pa.Buffer) -> int:
    covered = at.to_bytes(8)
    if version >= _FIRST_CHECKED_FORMAT:
        covered += version.to_bytes(4)
    return zlib.crc32(blob.slice(_HEADER.size), zlib.crc32(covered))
