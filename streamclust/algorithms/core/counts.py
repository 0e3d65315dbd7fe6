"""How often each item occurs in each cluster, as plain arrays that can be stored and compared."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.util.arrays import Ints, offsets_of

_PAIRS_AT_ONCE = 2**17


@dataclass(frozen=True, eq=False)
class WeightSums:
    """The weights of the rows that `ClusterCounts` counts."""

    sizes: NDArray[np.float64]
    counts: NDArray[np.float64]
    unit: float  # the weight that counts as one row, where the amount of evidence matters
    effective_rows: float


@dataclass(frozen=True, eq=False)
class ClusterCounts:
    """A *pair* is a cluster and an item that occurs in it. Pairs are listed slot after slot."""

    # By slot.
    ids: Ints
    sizes: Ints
    widths: Ints  # the number of its pairs
    # By pair.
    items: NDArray[Any]
    counts: NDArray[Any]
    weights: WeightSums | None = None  # under --row-weight

    @property
    def arrays(self) -> dict[str, Any]:
        """All but the weights, by name."""
        return {name: array for name, array in vars(self).items() if name != "weights"}

    @property
    def weighted(self) -> "ClusterCounts":
        """With each row counted by its weight, if it has one."""
        if self.weights is None:
            return self
        sizes: Any = self.weights.sizes
        return ClusterCounts(self.ids, sizes, self.widths, self.items, self.weights.counts)

    @property
    def shares(self) -> NDArray[np.float64]:
        """By slot, and by weight."""
        sizes = self.weighted.sizes
        return np.asarray(sizes / (sizes.sum() or 1))

    @property
    def slots(self) -> Ints:
        """By pair."""
        return np.repeat(np.arange(len(self.widths)), self.widths)

    @property
    def areas(self) -> Ints:
        """By slot: its item occurrences."""
        wide = np.result_type(self.sizes, np.int64)
        totals = np.cumulative_sum(self.counts, dtype=wide, include_initial=True)
        return np.diff(totals[offsets_of(self.widths)])

    @property
    def living_ids(self) -> Ints:
        """Of the clusters that have rows."""
        return self.ids[self.sizes > 0]

    @property
    def sizes_by_id(self) -> dict[int, int]:
        """Of the clusters that have rows, largest first."""
        order = np.lexsort((self.ids, -self.sizes))
        order = order[self.sizes[order] > 0]
        return dict(zip(self.ids[order].tolist(), self.sizes[order].tolist(), strict=True))

    def recoded(self, codes: NDArray[Any]) -> Self:
        """With `codes[item]` for each item. Items that meet add up, and code −1 is dropped."""
        offsets = offsets_of(self.widths)
        firsts = np.searchsorted(offsets, np.arange(0, offsets[-1], _PAIRS_AT_ONCE), "right") - 1
        bounds = [0, *np.unique(firsts[firsts > 0]).tolist(), len(self.widths)]
        parts = (self._recoded(codes, *slots, offsets) for slots in pairwise(bounds))
        widths, items, counts, weights = map(np.concatenate, zip(*parts, strict=True))
        sums = self.weights and replace(self.weights, counts=weights)
        return replace(self, widths=widths, items=items, counts=counts, weights=sums)

    def _recoded(
        self, codes: NDArray[Any], first: int, end: int, offsets: Ints
    ) -> tuple[NDArray[Any], ...]:
        """The widths, items, counts and weights of some slots, which bounds the memory."""
        own = slice(offsets[first], offsets[end])
        items = codes[self.items[own]]
        kept = items >= 0
        slots = np.repeat(np.arange(end - first), self.widths[first:end])
        pairs, same = np.unique((slots << 32 | items)[kept], return_inverse=True)
        weights: Any = np.bincount(same, self.weights.counts[own][kept]) if self.weights else []
        return (
            np.bincount(pairs >> 32, minlength=end - first),
            pairs.astype(np.uint32),
            np.bincount(same, self.counts[own][kept]).astype(np.int64),
            np.asarray(weights, np.float64),
        )

    def fit(self) -> float:
        """The mean, over all item occurrences, of the share of the cluster that has the item."""
        slots, _, counts = self._weighted_pairs()
        return float(np.average(counts / self.weighted.sizes[slots], weights=counts))

    def information(self) -> float:
        """The mutual information of cluster and item, in bits per item occurrence."""
        slots, items, counts = self._weighted_pairs()
        areas = self.weighted.areas
        overall_shares = np.bincount(items, counts) / areas.sum()
        lifts = counts / areas[slots] / overall_shares[items]
        return float((counts * np.log2(lifts)).sum() / areas.sum())

    def _weighted_pairs(self) -> tuple[Ints, NDArray[Any], NDArray[Any]]:
        """The slots, items and counts of those that weigh anything."""
        counts = self.weighted.counts
        kept = counts > 0 if self.weights else slice(None)
        return self.slots[kept], self.items[kept], counts[kept]
