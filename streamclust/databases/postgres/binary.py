"""COPY's binary format. It spares spelling and parsing doubles, but is slower for text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.databases.catalog import Form
from streamclust.util.arrays import Ints
from streamclust.util.compiled import Matrix, inlined, lean_kernel

Bytes = NDArray[np.uint8]

_SIGNATURE = b"PGCOPY"
_HEADER_BYTES = 19
_COUNT_BYTES = 2  # each row begins with its number of fields
_SIZE_BYTES = 4  # each field begins with its size


def unpacked(chunk: bytes, start: int, forms: Sequence[Form]) -> list[pa.Array]:
    """The columns of whole rows. Numbers have eight bytes, or fewer if they cannot be negative."""
    if chunk.startswith(_SIGNATURE, start):
        start += _HEADER_BYTES
    max_rows = len(chunk) // (_COUNT_BYTES + _SIZE_BYTES * len(forms))
    values = np.empty((len(forms), max_rows), np.int64)
    sizes = np.empty((len(forms), max_rows), np.int32)
    is_text = np.array([form is Form.TEXT for form in forms])
    rows = _read_fields(np.frombuffer(chunk, np.uint8), start, is_text, values, sizes)
    columns = []
    for form, own, size in zip(forms, values[:, :rows].copy(), sizes[:, :rows], strict=True):
        nulls = size < 0
        mask = nulls if nulls.any() else None
        if form is Form.TEXT:
            columns.append(_texts(chunk, own, size, mask))
        else:
            columns.append(pa.array(own.view(form.value), mask=mask))
    return columns


def _texts(
    chunk: bytes, starts: Ints, sizes: NDArray[np.int32], nulls: NDArray[np.bool_] | None
) -> pa.Array:
    """View the chunk as strings that alternate between a field and a gap, and take the fields."""
    ends = starts + sizes.clip(0)
    offsets = np.append(np.stack([starts, ends], 1), len(chunk)).astype(np.int32)
    count = 2 * len(starts)
    strings = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(chunk))
    return strings.take(pa.array(np.arange(0, count, 2), mask=nulls))


@lean_kernel
def _read_fields(
    data: Bytes,
    at: int,
    is_text: NDArray[np.bool_],
    values: Matrix[Ints],
    sizes: Matrix[NDArray[np.int32]],
) -> int:
    """Fill in each number's bits or text's offset, and its size, which is −1 for NULL.

    Return the number of rows.
    """
    row = 0
    while at + _COUNT_BYTES < len(data):  # the last row is followed by a count of −1
        at += _COUNT_BYTES
        for column in range(len(is_text)):
            sizes[column, row] = _big_endian(data, at, _SIZE_BYTES)
            at += _SIZE_BYTES
            size = max(sizes[column, row], 0)
            if is_text[column]:
                values[column, row] = at
            elif size == 8:  # with a constant size, the loop compiles to one load
                values[column, row] = _big_endian(data, at, 8)
            else:
                values[column, row] = _big_endian(data, at, size)
            at += size
        row += 1
    return row


@inlined
def _big_endian(data: Bytes, at: int, size: int) -> np.int64:
    number = np.int64(0)
    for place in range(size):
        number = number << 8 | np.int64(data[np.uint64(at) + np.uint64(place)])
    return number
