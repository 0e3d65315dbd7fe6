"""Looking many values up in an ascending array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.util.arrays import read_only
from streamclust.util.compiled import lean_kernel

_Sortable = NDArray[np.uint64 | np.float64]  # hashes or numbers

_VALUES_AT_ONCE = 1024  # few enough to stay in the CPU's cache between steps


def count_up_to(ascending: NDArray[Any], values: NDArray[Any]) -> NDArray[np.int32]:
    """As `np.searchsorted(ascending, values, "right")`, but five times as fast for many values."""
    if len(values) < _VALUES_AT_ONCE or not len(ascending):
        return np.searchsorted(ascending, values, "right").astype(np.int32)
    counts = np.zeros(len(values), np.uint32)
    _search(read_only(ascending), read_only(values, ascending.dtype.type), counts)
    return counts.view(np.int32)


def find(
    ascending: NDArray[Any], wanted: NDArray[Any]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Where each wanted value is or would be, and whether it is there."""
    places = count_up_to(ascending, wanted).astype(np.intp)
    known = ascending[places - 1] == wanted if len(ascending) else places > 0
    return places - known, known


@lean_kernel
def _search(ascending: _Sortable, values: _Sortable, counts: NDArray[np.uint32]) -> None:
    """Binary searches in lockstep, so that the CPU can overlap their memory reads."""
    for first in range(0, len(values), _VALUES_AT_ONCE):
        own = values[first : first + _VALUES_AT_ONCE]
        below = counts[first : first + _VALUES_AT_ONCE]
        choices = len(ascending) + 1
        while choices > 1:
            half = np.uint32(choices >> 1)
            rest = ascending[half - 1 :]
            for at in range(len(own)):
                below[at] += half * np.uint32(rest[below[at]] <= own[at])
            choices -= choices >> 1
