"""Bounded summaries of a column. Each depends on the values alone, never on their order."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamclust.util.hashes import Hashes

# At level 6 a column has had more than 2⁵ × 3,125 = 100,000 distinct values, give or take 2%.
_KEPT_HASHES = 3125
_MANY_LEVEL = 6
_BUCKETS = 8192


@dataclass
class Distinct:
    """Counts distinct values by keeping the hashes that begin with `level` zero bits."""

    level: int = 0
    hashes: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    repeated: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))

    def add(self, hashes: Hashes) -> None:
        merged = np.sort(np.concatenate([self.hashes, self.repeated, self._kept(hashes)]))
        self.hashes, counts = np.unique(merged, return_counts=True)
        self.repeated = self.hashes[counts > 1]
        while len(self.hashes) > _KEPT_HASHES:
            self.level += 1
            self.hashes, self.repeated = self._kept(self.hashes), self._kept(self.repeated)

    @property
    def count(self) -> int:
        """Exact up to 3,125."""
        return len(self.hashes) << self.level

    @property
    def many(self) -> bool:
        """Past about 100,000. Once true it stays true, so reading may stop."""
        return self.level >= _MANY_LEVEL

    def _kept(self, hashes: Hashes) -> Hashes:
        return hashes[hashes <= np.uint64((2**64 - 1) >> self.level)]


@dataclass
class Histogram:
    """Finite numbers in ascending buckets: one per value, until low bits have to be dropped."""

    dropped_bits: int = 0
    lows: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    highs: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    counts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    whole: bool = True  # no number has a fraction

    def add(self, numbers: NDArray[np.float64]) -> None:
        values = np.sort(numbers + 0.0)
        values = values[np.searchsorted(values, -np.inf, "right") : np.searchsorted(values, np.inf)]
        if not len(values):
            return
        self.whole = self.whole and bool((values == np.floor(values)).all())
        starts = self._starts(values)
        ends = np.append(starts[1:], len(values))
        order = np.argsort(np.concatenate([self.lows, values[starts]]), kind="stable")
        lows = np.concatenate([self.lows, values[starts]])[order]
        highs = np.concatenate([self.highs, values[ends - 1]])[order]
        counts = np.concatenate([self.counts, ends - starts])[order]
        while len(starts := self._starts(lows)) > _BUCKETS:
            self.dropped_bits += 1
        self.lows = lows[starts]
        self.highs = np.maximum.reduceat(highs, starts)
        self.counts = np.add.reduceat(counts, starts)

    def _starts(self, ascending: NDArray[np.float64]) -> NDArray[np.intp]:
        buckets = ascending.view(np.int64) >> self.dropped_bits
        return np.flatnonzero(np.concatenate([[True], buckets[1:] != buckets[:-1]]))
