"""64-bit hashes of values. They are stored with results, so they must never change."""

import hashlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.compiled import kernel

Hashes = NDArray[np.uint64]

_NULL = np.uint64(0x6A09E667F3BCC908)


def salt_of(name: str) -> np.uint64:
    """What keeps equal values of different columns apart."""
    return np.uint64(int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()))


def scramble(bits: Hashes) -> Hashes:
    """The finaliser of SplitMix64: one to one, and each input bit reaches every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def hash_numbers(numbers: NDArray[np.float64], salt: np.uint64) -> Hashes:
    """Equal numbers hash alike: -0.0 like 0.0, and every NaN like any other."""
    canonical = np.where(np.isnan(numbers), np.nan, numbers + 0.0)
    return scramble(canonical.view(np.uint64) ^ salt)


def hash_text(values: pa.StringArray, salt: np.uint64) -> Hashes:
    """NULL has a hash too, unlike that of any text."""
    if not len(values):
        return np.empty(0, np.uint64)
    _, offsets, data = values.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    hashes = np.full(len(values), salt)
    _absorb(bounds.astype(np.int64), np.frombuffer(data or b"", np.uint8).copy(), hashes)
    if values.null_count:
        hashes[values.is_null().to_numpy(zero_copy_only=False)] = salt ^ _NULL
    return scramble(hashes)


@kernel
def _absorb(bounds: NDArray[np.int64], data: NDArray[np.uint8], hashes: Hashes) -> None:
    for value in range(len(hashes)):
        state = hashes[value]
        for at in range(bounds[value], bounds[value + 1]):
            state = (state ^ np.uint64(data[at])) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[value] = state
