"""A naive Bayes mixture on a sample, in which a row may belong to several clusters in part.

Soft memberships let a weak signal grow where hard labels would lock in their first guess. To
score them, draw each row's label z by its memberships m:

    score = evidence(z) − Σ_rows ln m(z)

That estimates a lower bound on the evidence of the mixture. Where no row is uncertain, it is the
evidence of the clustering.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto import memberships as kernels
from streamclust.algorithms.auto.evidence import DenseCounts, Strengths
from streamclust.algorithms.auto.memberships import Memberships
from streamclust.algorithms.auto.numbers import Floats, Indices, alike_but_for_shape, bell_curves
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.auto.vocabulary import ItemSpace, Mask, modelled, restrict
from streamclust.algorithms.core.batches import recode, take
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats, Labels
from streamclust.algorithms.core.vectors import VECTOR
from streamclust.util.threads import share_out


class SearchSample(NamedTuple):
    """A sample, recoded to the commonest of the items that occur in it."""

    batch: Batch
    vocabulary: ItemSpace
    dice: Floats  # one throw per row, shared by all mixtures so that luck cancels between them
    categories: Batch  # the same rows by category, without those that tell no clusters apart
    numbers: Batch  # the same rows with only their numbers, as places in `vocabulary.numbers`
    baskets: bool  # do most items come from baskets, not from plain columns?
    baseline: float = 0.0  # the evidence for a single cluster

    @classmethod
    def of(
        cls,
        batch: Batch,
        stats: DataStats,
        spec: ModelSpec,
        clusters: int,
        random: Generator,
        blur: float = 0,
    ) -> Self:
        wanted = modelled(stats, spec) & ~np.isin(stats.attributes, spec.left_out)
        batch, codes = restrict(batch, wanted, clusters)
        return cls._recoded(batch, ItemSpace.of(stats, codes, spec, blur), random)

    @classmethod
    def _recoded(cls, batch: Batch, space: ItemSpace, random: Generator) -> Self:
        categories = space.categories
        numbers = np.full(len(space.categories), -1)
        numbers[space.numbers.items] = np.arange(len(space.numbers.items))
        sample = cls(
            batch,
            space,
            random.random(len(batch.labels)),
            recode(batch, np.where(space.shares[categories] < 1, categories, -1)),
            recode(batch, numbers),
            bool(space.baskets[space.families][categories][batch.items].mean() > 0.5),
        )
        baseline, _ = sample.counts(np.zeros_like(batch.labels), 1).evidence()
        return sample._replace(baseline=baseline)

    @property
    def number(self) -> int:
        return len(self.dice)

    def sweep_cost(self, clusters: int) -> int:
        """In a unit that tracks time, but is the same on any machine."""
        vectors = -(-clusters // VECTOR)
        return (vectors + 2) * VECTOR * (len(self.batch.items) + 24 * self.number)

    def subset(self, rows: Indices, random: Generator) -> Self:
        return self._recoded(take(self.batch, rows), self.vocabulary, random)

    def counts(self, labels: Labels, clusters: int) -> DenseCounts:
        return DenseCounts.of_items(self.vocabulary, *self.count_items(labels, clusters))

    def count_items(self, labels: Labels, clusters: int) -> tuple[Floats, Floats]:
        """Occ by item and cluster, and N."""
        by_item = np.zeros((len(self.vocabulary.categories), clusters))
        sizes = np.zeros(clusters)
        kernels.count_labels(self.batch.offsets, self.batch.items, labels, by_item, sizes)
        return by_item, sizes


class Mixture:
    """Clusters of a sample. `score` is the gain over a single cluster.

    After `merge` or `drop`, nothing but the memberships is current until the next `sweep`.
    """

    def __init__(self, sample: SearchSample, memberships: Memberships) -> None:
        self.rows = sample
        self.memberships = memberships
        self.fits = np.zeros(sample.number)  # each row's log probability in the last sweep
        # The strengths under which the last sweep moved nothing. Dropping a cluster clears it.
        self._rests_under: Strengths | None = None
        self._assess()

    @classmethod
    def of_labels(cls, sample: SearchSample, labels: Labels) -> Self:
        clusters = np.unique(labels[labels != UNASSIGNED])
        return cls(sample, (labels[:, None] == clusters).astype(np.float32))

    @property
    def clusters(self) -> int:
        return int(self.memberships.shape[1])

    def labels(self) -> Labels:
        return np.asarray(self.memberships.argmax(axis=1), np.int32)

    def copy(self) -> "Mixture":
        return Mixture(self.rows, self.memberships.copy())

    def with_new_clusters(self, rows: Indices, labels: Labels) -> "Mixture":
        """A copy in which some rows have left for new clusters."""
        memberships = np.pad(self.memberships, ((0, 0), (0, int(labels.max(initial=0)) + 1)))
        memberships[rows] = 0
        memberships[rows, self.clusters + labels] = 1
        return Mixture(self.rows, memberships.compress(memberships.any(axis=0), axis=1))

    def sweep(self, times: int) -> None:
        """Revise every row's memberships `times` times, or until they are at rest."""
        sample = self.rows
        space = self.rows.vocabulary
        if self._rests_under and all(map(np.array_equal, self._rests_under, self.strengths)):
            return
        _, offsets, items, _, _ = sample.categories
        occurrences = np.zeros((len(space.shares), self._width))
        sizes = np.zeros(self.clusters)
        kernels.count(offsets, items, self.memberships, occurrences, sizes, np.zeros(self._width))
        totals = DenseCounts(space, occurrences, np.empty(0), sizes).totals()
        strengths = _bold(self.strengths.families, space, totals.sum(axis=1) / self.clusters)
        occurrences += space.priors(strengths)[:, None]
        counts = (space.families, occurrences, totals + strengths[:, None], sizes + 1)
        for _ in range(times):
            factors, fits = self._number_factors()
            scratch = np.zeros((4, self._width))
            moved = kernels.sweep(
                offsets, items, *counts, factors, self.memberships, self.fits, scratch
            )
            self.fits += fits
            self._rests_under = None if moved else self.strengths
            if moved < 2 * constants.NEGLIGIBLE * sample.number:
                break
        self._assess()

    def merge_gains(self) -> Floats:
        """What merging each pair of clusters adds to the score."""
        lost = np.zeros((self.clusters, self.clusters))
        kernels.add_overlaps(self.memberships, self.drawn, lost)
        return self.counts.merge_gains(self.strengths) - lost - lost.T

    def slices(self) -> Mask:
        """The pairs of clusters that are slices of one group, whose shape is no bell curve.

        They differ in one column of numbers, without a gap, and hardly in any other.
        """
        counts = self.counts
        sizes = self.counts.sizes.clip(min=1)
        alike = alike_but_for_shape(counts.moments, self.strengths.numbers)
        np.fill_diagonal(alike, False)
        if not alike.any():
            return alike
        _, most = counts.number_merge_gains(self.strengths)
        both = sizes + sizes[:, None]
        labelling = both * np.log(both) - sizes * np.log(sizes) - (sizes * np.log(sizes))[:, None]
        others = labelling + most - counts.merge_gains(self.strengths)
        slices: Mask = others < constants.CLUSTER_PRICE * np.minimum.outer(sizes, sizes)
        return slices & alike

    def drop_losses(self) -> Floats:
        """For each cluster, how far the rows' log probability would fall without it."""
        losses = np.zeros(self.clusters)
        kernels.add_reliance(self.memberships, losses)
        others = 1 - self.memberships.mean(axis=0, dtype=np.float64)
        losses += self.rows.number * np.log(np.maximum(others, constants.NEGLIGIBLE))
        return losses

    def clarity(self) -> float:
        """The mean of the rows' strongest memberships."""
        return float(self.memberships.max(axis=1).mean(dtype=np.float64))

    def certainties(self) -> Floats:
        """How surely each cluster's rows belong to it: Σ m² / Σ m."""
        squares = np.einsum("rc,rc->c", self.memberships, self.memberships)
        return np.asarray(squares / np.einsum("rc->c", self.memberships).clip(min=1e-9), float)

    def merge(self, pairs: list[tuple[int, int]]) -> None:
        kept, gone = np.transpose(pairs)
        self.memberships[:, kept] += self.memberships[:, gone]
        self.drop(gone)

    def drop(self, clusters: Indices) -> None:
        """Dissolve clusters. Their rows find new ones in the next sweep."""
        self.memberships = np.ascontiguousarray(np.delete(self.memberships, clusters, axis=1))
        self._rests_under = None

    @property
    def _width(self) -> int:
        """The clusters, filled up to whole vectors."""
        return -(-self.clusters // VECTOR) * VECTOR

    def _number_factors(self) -> tuple[Memberships, Floats]:
        """Each row's probability of its numbers by cluster, relative to the best; and ln(best)."""
        batch = self.rows.numbers
        numbers = self.rows.vocabulary.numbers
        if not numbers.width:
            return np.empty((0, 0), np.float32), np.zeros(1)
        sums = np.zeros((self._width, 3 * numbers.width))
        zeros = np.zeros(self._width, np.float32)
        powers = np.empty(3 * numbers.width)
        kernels.count_moments(batch.offsets, batch.items, numbers, self.memberships, sums, powers)
        moments = sums.T.copy().reshape(3, numbers.width, -1)
        curves = bell_curves(moments, self.strengths.numbers[:, None])
        table = np.zeros((len(numbers.items), self._width), np.float32)
        numbers._replace(items=np.arange(len(table))).add_log_densities(*curves, table)
        factors = np.empty((self.rows.number, self._width), np.float32)
        best = self.fits.copy()

        def score(rows: slice) -> None:
            offsets = batch.offsets[rows.start : rows.stop + 1]
            own = factors[rows]
            tops = best[rows]
            kernels.relative_scores(offsets, batch.items, table, zeros, self.clusters, own, tops)
            np.exp(own, out=own)

        share_out(score, len(best), len(batch.items) * table.shape[1])
        return factors, best

    def _assess(self) -> None:
        self.drawn = np.empty(self.rows.number, np.int32)
        surprise = kernels.draw(self.memberships, self.rows.dice, self.drawn)
        self.counts = self.rows.counts(self.drawn, self.clusters)
        evidence, self.strengths = self.counts.evidence()
        self.score = evidence + surprise - self.rows.baseline


def _bold(strengths: Floats, space: ItemSpace, mean_totals: Floats) -> Floats:
    """Keep β for baskets well below a cluster's own counts.

    Young clusters of sparse rows look alike, which calls for a large β, which keeps them alike.
    """
    return np.where(space.baskets, np.minimum(strengths, 1 + mean_totals / 10), strengths)
