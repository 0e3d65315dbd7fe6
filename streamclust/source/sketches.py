"""Bounded summaries of a column. Each depends on the values alone, never on their order."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.util.compiled import lean_kernel
from streamclust.util.hashes import Hashes

Floats = NDArray[np.float64]

_MAX_HASHES = 3125
# At level 6 a column has had more than 2⁵ × 3,125 = 100,000 distinct values, give or take 2%.
_MANY_LEVEL = 6
_MAX_BUCKETS = 8192
_MAX_EXAMPLES = 300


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
        while len(self.hashes) > _MAX_HASHES:
            self.level += 1
            self.hashes = self._kept(self.hashes)
            self.repeated = self._kept(self.repeated)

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
class TextSample:
    """The distinct texts that have the lowest hashes."""

    by_hash: dict[int, str] = field(default_factory=dict)  # ascending

    def add(self, texts: pa.Array, hashes: Hashes) -> None:
        is_full = len(self.by_hash) == _MAX_EXAMPLES
        low = np.flatnonzero(hashes < max(self.by_hash)) if is_full else np.arange(len(hashes))
        low = low[np.argsort(hashes[low])[:_MAX_EXAMPLES]]
        if self.by_hash.keys() >= set(hashes[low].tolist()):
            return
        self.by_hash.update(zip(hashes[low].tolist(), texts.take(low).to_pylist(), strict=True))
        self.by_hash = dict(sorted(self.by_hash.items())[:_MAX_EXAMPLES])


@dataclass
class Histogram:
    """Finite numbers in ascending buckets: one per value, until low bits have to be dropped."""

    dropped_bits: int = 0
    lows: Floats = field(default_factory=lambda: np.empty(0))
    highs: Floats = field(default_factory=lambda: np.empty(0))
    counts: Floats = field(default_factory=lambda: np.empty(0))  # weighted, if the rows are
    whole: bool = True  # no number has a fraction

    def add(self, numbers: Floats, weights: Floats | None = None) -> None:
        values = numbers + 0.0  # a copy, without -0.0
        if weights is None:
            values.sort()
            weights = np.ones(len(values))
        else:
            order = values.argsort()
            values = values[order]
            weights = weights[order]
        finite = slice(values.searchsorted(-np.inf, "right"), values.searchsorted(np.inf))
        values = values[finite]
        self.whole = self.whole and bool((values == np.floor(values)).all())
        self._take_in(values, weights[finite])
        if len(self.lows) > _MAX_BUCKETS:
            bits = self.lows.view(np.uint64)
            widest_gaps = np.partition(bits[1:] ^ bits[:-1], -_MAX_BUCKETS)
            self.dropped_bits = int(widest_gaps[-_MAX_BUCKETS]).bit_length()
            self._take_in(values[:0], weights[:0])  # merges the buckets that now fall together

    def in_rows(self, rows: int) -> "Histogram":
        """Without the numbers that weigh nothing. Weights that are no counts add up to `rows`."""
        kept = self.counts > 0
        counts = self.counts[kept]
        if (counts % 1).any():
            counts = (counts * rows / counts.sum()).round(6)  # so that their order is forgotten
        return replace(self, lows=self.lows[kept], highs=self.highs[kept], counts=counts)

    def _take_in(self, ascending: Floats, weights: Floats) -> None:
        room = len(self.lows) + len(ascending)
        old = self.lows, self.highs, self.counts
        lows = np.empty(room)
        highs = np.empty(room)
        counts = np.empty(room)
        buckets = _merge(*old, ascending, weights, self.dropped_bits, lows, highs, counts)
        self.lows = lows[:buckets].copy()
        self.highs = highs[:buckets].copy()
        self.counts = counts[:buckets].copy()


@lean_kernel
def _merge(
    lows: Floats,
    highs: Floats,
    counts: Floats,
    values: Floats,
    weights: Floats,
    dropped_bits: int,
    new_lows: Floats,
    new_highs: Floats,
    new_counts: Floats,
) -> int:
    """Merge buckets and values, both ascending. Return how many buckets that makes."""
    old = 0
    at = 0
    made = 0
    last = np.int64(0)
    while old < len(lows) or at < len(values):
        if at == len(values) or (old < len(lows) and lows[old] <= values[at]):
            low = lows[old]
            high = highs[old]
            count = counts[old]
            old += 1
        else:
            low = values[at]
            high = values[at]
            count = weights[at]
            at += 1
        bucket = np.float64(low).view(np.int64) >> dropped_bits
        if made and bucket == last:
            new_highs[made - 1] = max(new_highs[made - 1], high)
            new_counts[made - 1] += count
        else:
            new_lows[made] = low
            new_highs[made] = high
            new_counts[made] = count
            made += 1
            last = bucket
    return made
