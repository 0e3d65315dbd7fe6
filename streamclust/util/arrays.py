"""Small helpers for arrays."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Narrow = NDArray[np.uint8 | np.uint16 | np.uint32]  # numbers in the smallest type that holds them


def narrow(values: NDArray[Any]) -> NDArray[Any]:
    """Integers that are not negative, in the smallest type that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)))


def read_only(values: NDArray[Any], dtype: type[np.generic] | None = None) -> NDArray[Any]:
    """Contiguous, aligned and read-only, as kernels expect the arrays that they only read."""
    values = np.asarray(values, dtype, "C")
    view = values.view() if values.flags.aligned else values.copy()
    view.flags.writeable = False
    return view


def offsets_of(lengths: NDArray[Any]) -> Ints:
    """Where each stretch begins, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


class Spans(NamedTuple):
    """Integers, stored as runs of consecutive ones."""

    firsts: Ints
    sizes: Ints

    @classmethod
    def of(cls, numbers: Ints) -> Self:
        begins = np.ones(len(numbers) + 1, np.bool_)
        np.not_equal(numbers[1:] - 1, numbers[:-1], out=begins[1:-1])
        bounds = np.flatnonzero(begins)
        return cls(numbers[bounds[:-1]], np.diff(bounds))

    def numbers(self) -> Ints:
        offsets = offsets_of(self.sizes)
        return np.repeat(self.firsts - offsets[:-1], self.sizes) + np.arange(offsets[-1])
