"""64-bit hashes of values. They are stored with results, so they must never change."""

import hashlib
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.util.arrays import read_only
from streamclust.util.compiled import Strided, inlined, lean_kernel
from streamclust.util.hashes import GOLDEN, Hashes, scramble

_NULL_BITS = np.uint64(0x6A09E667F3BCC908)
_SIGN_BIT = np.float64(-0.0).view(np.uint64)
_INFINITY_BITS = np.float64(np.inf).view(np.uint64)
_NAN_BITS = np.float64(np.nan).view(np.uint64)
_LOW_BYTES_MASKS = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_scramble_one: Any = inlined(scramble)


@lru_cache(4096)
def salt_of(name: str) -> np.uint64:
    """A column's salt, so that equal values of different columns get different hashes."""
    return np.uint64(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()))


def hash_numbers(numbers: NDArray[np.float64], salt: np.uint64) -> Hashes:
    """Equal numbers hash alike: -0.0 like 0.0, and every NaN like any other."""
    hashes = np.empty(len(numbers), np.uint64)
    _hash_bits(read_only(numbers, np.float64).view(np.uint64), salt, hashes)
    return hashes


def hash_text(values: pa.StringArray, salt: np.uint64) -> Hashes:
    """NULL gets a hash too, which differs from that of every text."""
    hashes = np.empty(len(values), np.uint64)
    if not len(values):
        return hashes
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    first = int(bounds[0])
    size = int(bounds[-1] - bounds[0])
    padded = np.empty(size + 16, np.uint8)
    padded[:size] = np.frombuffer(data or b"", np.uint8, size, first)
    words = np.ndarray(size + 8, "<u8", padded, strides=(1,))  # the 8 bytes from each byte on
    _absorb((bounds - first).view(np.uint32), words, salt, hashes)
    if values.null_count:
        hashes[values.is_null().to_numpy(zero_copy_only=False)] = salt ^ _NULL_BITS
    return hashes


def distinct(hashes: Hashes) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return `firsts` and `places`, so that `hashes[firsts]` are the distinct hashes, and
    `hashes[firsts][places]` are all of them.
    """
    firsts = np.empty(len(hashes), np.int32)
    places = np.empty(len(hashes), np.int32)
    table = np.zeros(2 << len(hashes).bit_length(), np.uint32)
    count = _intern(hashes, table, firsts, places)
    return firsts[:count], places


@lean_kernel
def _hash_bits(numbers: Hashes, salt: np.uint64, hashes: Hashes) -> None:
    for at in range(len(numbers)):
        bits = numbers[at]
        magnitude = bits & ~_SIGN_BIT
        if magnitude > _INFINITY_BITS:
            bits = _NAN_BITS
        elif not magnitude:
            bits = magnitude
        hashes[at] = _scramble_one(bits ^ salt)


@lean_kernel
def _absorb(
    bounds: NDArray[np.uint32], words: Strided[Hashes], salt: np.uint64, hashes: Hashes
) -> None:
    """Start from the salt and the length, then scramble in eight bytes at a time."""
    for value in range(len(hashes)):
        at = np.uint64(bounds[value])
        end = np.uint64(bounds[value + 1])
        state = salt + (end - at) * GOLDEN
        while end - at > np.uint64(8):
            state = _scramble_one(state ^ words[at])
            at += np.uint64(8)
        hashes[value] = _scramble_one(state ^ (words[at] & _LOW_BYTES_MASKS[end - at]))


@lean_kernel
def _intern(
    hashes: Hashes, table: NDArray[np.uint32], firsts: NDArray[np.int32], places: NDArray[np.int32]
) -> int:
    """Open addressing. An entry of the table is 1 + the row where its hash was first seen."""
    mask = np.uint64(len(table) - 1)
    count = 0
    for row in range(len(hashes)):
        at = hashes[row] & mask
        while table[at] and hashes[table[at] - np.uint64(1)] != hashes[row]:
            at = (at + np.uint64(1)) & mask
        if table[at]:
            places[row] = places[table[at] - np.uint64(1)]
        else:
            table[at] = row + 1
            firsts[count] = row
            places[row] = count
            count += 1
    return count
