"""The one score by which clusterings are compared: how probable they make the data.

A cluster draws the categories of each family, which is usually a column, from a distribution of
its own. That distribution is unknown, with a Dirichlet prior of strength β around the shares p
that they have in the whole table. Integrating it out gives, per cluster and family,

    Σ_i [ lnΓ(β·p_i + Occ_i) − lnΓ(β·p_i) ]  −  [ lnΓ(β + Σ_i Occ_i) − lnΓ(β) ]

so a cluster has to pay for its distributions by predicting its rows better. Each family has its
own β, which is large where clusters do not differ: an irrelevant column costs next to nothing.
The bell curves of numbers are paid for in the same way.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.numbers import Floats, Indices, log_evidence
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.auto.vocabulary import ItemSpace, modelled
from streamclust.algorithms.core.features import Features
from streamclust.util.compiled import Matrix, lean_kernel


class Strengths(NamedTuple):
    """β: the number of imaginary rows, spread like the whole table, added to each cluster."""

    families: Floats
    numbers: Floats


class DenseCounts(NamedTuple):
    """Cluster features as dense arrays."""

    vocabulary: ItemSpace
    occurrences: Floats  # Occ, by category and cluster
    moments: Floats  # of the numbers
    sizes: Floats  # N

    @classmethod
    def of_items(cls, space: ItemSpace, by_item: Floats, sizes: Floats) -> Self:
        occurrences = by_item
        if space.numbers.width:
            occurrences = _sums(by_item, space.categories, len(space.shares))
        return cls(space, occurrences, space.numbers.moments(by_item), sizes)

    @classmethod
    def of(cls, features: Features, spec: ModelSpec) -> Self:
        """By slot, for the commonest items."""
        stats = features.stats
        pairs = features.counts()
        codes = np.arange(min(len(stats.counts), constants.MOST_CELLS // max(features.slots, 1)))
        counted = modelled(stats, spec)
        by_item = np.zeros((len(codes), features.slots))
        kept = (pairs.items < len(codes)) & counted[pairs.items]
        by_item[pairs.items[kept], pairs.slots[kept]] = pairs.counts[kept]
        space = ItemSpace.of(stats, codes, spec)
        return cls.of_items(space, by_item, features.sizes.astype(np.float64))

    def totals(self) -> Floats:
        """Σ Occ, by family and cluster."""
        return _sums(self.occurrences, self.vocabulary.families, len(self.vocabulary.baskets))

    def evidence(self) -> tuple[float, Strengths]:
        """The log probability of the items and labels, and each column's most probable β."""
        space = self.vocabulary
        choices = constants.STRENGTHS
        families = len(space.baskets)
        telling = self._telling()
        gains, losses = np.zeros((2, families, len(choices)))
        _add_rises(telling.occurrences, space.shares, space.families, choices, gains)
        _add_rises(telling.totals(), np.ones(families), np.arange(families), choices, losses)
        gains -= losses
        if space.numbers.width:
            gains = np.vstack([gains, log_evidence(self.moments[..., None], choices).sum(axis=1)])
        items = np.logaddexp.reduce(gains, axis=1) - math.log(len(choices))
        best = choices[gains.argmax(axis=1)]
        strengths = Strengths(best[:families], best[families:])
        return float(items.sum()) + self._label_evidence(), strengths

    def merge_gains(self, strengths: Strengths) -> Floats:
        """What merging each pair of clusters adds to the evidence; −∞ on the diagonal."""
        gains, losses = np.zeros((2, len(self.sizes), len(self.sizes)))
        telling = self._telling()
        _add_merged_rises(telling.occurrences, self.vocabulary.priors(strengths.families), gains)
        _add_merged_rises(telling.totals(), strengths.families, losses)
        _add_merged_rises(self.sizes[None], np.ones(1), gains)
        gains -= losses
        gains += gains.T + math.log(self.sizes.sum() / max(len(self.sizes) - 1, 1) + 1)
        if self.vocabulary.numbers.width:
            gains += self.number_merge_gains(strengths)[0]
        np.fill_diagonal(gains, -np.inf)
        return gains

    def number_merge_gains(self, strengths: Strengths) -> Floats:
        """The part of `merge_gains` that the columns of numbers have: their sum, and the lowest."""
        clusters = len(self.sizes)
        a, b = np.triu_indices(clusters, 1)
        sums = np.zeros(len(a))
        lowest = np.full(len(a), np.inf)
        step = 2**14 // (len(a) + 1) + 1
        apart = log_evidence(self.moments, strengths.numbers[:, None])
        for first in range(0, len(apart), step):
            some = slice(first, first + step)
            merged = self.moments[:, some].take(a, axis=2) + self.moments[:, some].take(b, axis=2)
            own = log_evidence(merged, strengths.numbers[some, None])
            own -= apart[some].take(a, axis=1) + apart[some].take(b, axis=1)
            sums += own.sum(axis=0)
            lowest = np.minimum(lowest, own.min(axis=0))
        gains = np.zeros((2, clusters, clusters))
        gains[:, a, b] = (sums, lowest)
        gains[:, b, a] = (sums, lowest)
        return gains

    def _telling(self) -> Self:
        """Without the categories that are alone in their family, whose terms cancel."""
        return self._replace(occurrences=self.occurrences * (self.vocabulary.shares < 1)[:, None])

    def _label_evidence(self) -> float:
        """The same integral over the clusters' unknown shares, with a flat prior."""
        clusters = max(int(np.count_nonzero(self.sizes)), 1)
        rows = float(self.sizes.sum())
        rises = sum(math.lgamma(1 + size) for size in self.sizes)
        return rises - math.lgamma(clusters + rows) + math.lgamma(clusters)


def _sums(table: Floats, targets: Indices, count: int) -> Floats:
    sums = np.zeros((count, table.shape[1]))
    _add_rows(table, targets, sums)
    return sums


@lean_kernel
def _add_rows(table: Matrix[Floats], targets: Indices, sums: Matrix[Floats]) -> None:
    for row in range(len(table)):
        for cluster in range(table.shape[1]):
            sums[targets[row], cluster] += table[row, cluster]


@lean_kernel
def _add_rises(
    table: Matrix[Floats],
    shares: Floats,
    families: Indices,
    strengths: Floats,
    sums: Matrix[Floats],
) -> None:
    """Sum rise(count) = lnΓ(β·p + count) − lnΓ(β·p) over a table, by family and β.

    Most counts of a rare item are 0 or 1, and rise(1) is just ln(β·p).
    """
    for row in range(len(table)):
        ones = 0
        others = 0
        for cluster in range(table.shape[1]):
            ones += table[row, cluster] == 1
            others += table[row, cluster] != 1 and table[row, cluster] > 0
        if ones + others == 0:
            continue
        for step in range(len(strengths)):
            prior = strengths[step] * shares[row]
            total = ones * math.log(prior) if ones else 0.0
            if others:
                total -= others * math.lgamma(prior)
                for cluster in range(table.shape[1]):
                    if table[row, cluster] != 1 and table[row, cluster] > 0:
                        total += math.lgamma(prior + table[row, cluster])
            sums[families[row], step] += total


def _add_merged_rises(table: Floats, priors: Floats, sums: Floats) -> None:
    """Sum rise(a + b) − rise(a) − rise(b) over a table, for each pair of clusters, once."""
    _add_pair_rises(table, priors, sums, np.empty(len(sums), np.intp), np.empty(len(sums)))


@lean_kernel
def _add_pair_rises(
    table: Matrix[Floats], priors: Floats, sums: Matrix[Floats], holders: Indices, rises: Floats
) -> None:
    """`holders` and `rises` are scratch, by cluster."""
    for row in range(len(table)):
        floor = math.lgamma(priors[row])
        held = 0
        for a in range(table.shape[1]):
            if table[row, a] > 0:
                rises[a] = math.lgamma(priors[row] + table[row, a]) - floor
                for earlier in range(held):
                    b = holders[earlier]
                    merged = math.lgamma(priors[row] + table[row, a] + table[row, b]) - floor
                    sums[a, b] += merged - rises[a] - rises[b]
                holders[held] = a
                held += 1
