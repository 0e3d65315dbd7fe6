"""The one score by which clusterings are compared: how probable they make the data.

A cluster draws the items of each *family*, which is usually a column, from a distribution of
its own. That distribution is unknown, with a Dirichlet prior of strength β around the shares p
that the items have in the whole table. Integrating it out gives, per cluster and family,

    Σ_i [ lnΓ(β·p_i + Occ_i) − lnΓ(β·p_i) ]  −  [ lnΓ(β + Σ_i Occ_i) − lnΓ(β) ]

so a cluster has to pay for its distributions by predicting its rows better. Each family has its
own β, which is large where clusters do not differ: an irrelevant column costs next to nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.core.cursor import DataStats
from streamclust.algorithms.core.features import Features
from streamclust.util.compiled import kernel, lean_kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Vocabulary(NamedTuple):
    """The items that are modelled."""

    families: Indices
    shares: Floats  # p: each item's part of the occurrences in its family
    baskets: NDArray[np.bool_]  # per family: can a row hold several of its items?

    @classmethod
    def of(cls, stats: DataStats, codes: Indices) -> "Vocabulary":
        """Give each column a family, except the mostly empty or one-valued columns with gaps.

        What those tell is whether they are filled, so they share one, like the items of a basket.
        """
        columns = len(stats.multivalued)
        occurrences = np.bincount(stats.attributes, stats.counts, columns)
        values = np.bincount(stats.attributes, stats.counts > 0, columns)
        flags = (occurrences < np.where(values > 1, 0.5, 1) * stats.filled) & ~stats.multivalued
        families = np.where(flags, columns, np.arange(columns))[stats.attributes[codes]]
        counts = np.maximum(stats.counts[codes], 1)
        shares = counts / np.bincount(families, counts)[families]
        return cls(families, shares, np.append(stats.multivalued, True))

    def priors(self, strengths: Floats) -> Floats:
        """β·p, by item."""
        return strengths[self.families] * self.shares


class Counts(NamedTuple):
    """Cluster features as dense arrays."""

    vocabulary: Vocabulary
    occurrences: Floats  # Occ, by item and cluster
    sizes: Floats  # N

    @classmethod
    def of(cls, features: Features) -> "Counts":
        """By slot, for the commonest items."""
        items = min(len(features.stats.counts), constants.MOST_CELLS // max(features.slots, 1))
        occurrences, pairs = np.zeros((items, features.slots)), features.pairs()
        kept = pairs.items < items
        occurrences[pairs.items[kept], pairs.slots[kept]] = pairs.counts[kept]
        vocabulary = Vocabulary.of(features.stats, np.arange(items))
        return cls(vocabulary, occurrences, features.sizes.astype(np.float64))

    def totals(self) -> Floats:
        """Σ Occ, by family and cluster."""
        totals = np.zeros((len(self.vocabulary.baskets), self.occurrences.shape[1]))
        _add_rows(self.occurrences, self.vocabulary.families, totals)
        return totals

    def evidence(self) -> tuple[float, Floats]:
        """The log probability of the items and labels, and each family's most probable β."""
        families, shares, baskets = self.vocabulary
        gains, losses = np.zeros((2, len(baskets), len(constants.STRENGTHS)))
        _add_rises(self.occurrences, shares, families, constants.STRENGTHS, gains)
        _add_rises(
            self.totals(),
            np.ones(len(baskets)),
            np.arange(len(baskets)),
            constants.STRENGTHS,
            losses,
        )
        gains -= losses
        items = np.logaddexp.reduce(gains, axis=1) - math.log(len(constants.STRENGTHS))
        return float(items.sum()) + self._label_evidence(), constants.STRENGTHS[
            gains.argmax(axis=1)
        ]

    def merge_gains(self, strengths: Floats) -> Floats:
        """What merging each pair of clusters adds to the evidence; −∞ on the diagonal."""
        gains, losses = np.zeros((2, len(self.sizes), len(self.sizes)))
        _add_merged_rises(self.occurrences, self.vocabulary.priors(strengths), gains)
        _add_merged_rises(self.totals(), strengths, losses)
        _add_merged_rises(self.sizes[None], np.ones(1), gains)
        gains -= losses
        gains += gains.T + math.log(self.sizes.sum() / max(len(self.sizes) - 1, 1) + 1)
        np.fill_diagonal(gains, -np.inf)
        return gains

    def _label_evidence(self) -> float:
        """The same integral over the clusters' unknown shares, with a flat prior."""
        clusters, rows = max(int(np.count_nonzero(self.sizes)), 1), float(self.sizes.sum())
        rises = sum(math.lgamma(1 + size) for size in self.sizes)
        return rises - math.lgamma(clusters + rows) + math.lgamma(clusters)


@lean_kernel
def _add_rows(table: Floats, targets: Indices, sums: Floats) -> None:
    for row in range(len(table)):
        for cluster in range(table.shape[1]):
            sums[targets[row], cluster] += table[row, cluster]


@lean_kernel
def _add_rises(
    table: Floats, shares: Floats, families: Indices, strengths: Floats, sums: Floats
) -> None:
    """Sum rise(count) = lnΓ(β·p + count) − lnΓ(β·p) over a table, by family and β."""
    for row in range(len(table)):
        for step in range(len(strengths)):
            prior = strengths[step] * shares[row]
            floor, total = math.lgamma(prior), 0.0
            for cluster in range(table.shape[1]):
                if table[row, cluster] > 0:
                    total += math.lgamma(prior + table[row, cluster]) - floor
            sums[families[row], step] += total


@kernel
def _add_merged_rises(table: Floats, priors: Floats, sums: Floats) -> None:
    """Sum rise(a + b) − rise(a) − rise(b) over a table, for each pair of clusters, once."""
    holders, rises = np.empty(table.shape[1], np.intp), np.empty(table.shape[1])
    for row in range(len(table)):
        floor, held = math.lgamma(priors[row]), 0
        for a in range(table.shape[1]):
            if table[row, a] > 0:
                rises[a] = math.lgamma(priors[row] + table[row, a]) - floor
                for earlier in range(held):
                    b = holders[earlier]
                    merged = math.lgamma(priors[row] + table[row, a] + table[row, b]) - floor
                    sums[a, b] += merged - rises[a] - rises[b]
                holders[held] = a
                held += 1
