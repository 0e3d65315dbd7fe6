"""A naive Bayes mixture on a sample, in which a row may belong to several clusters in part.

Soft memberships let a weak signal grow where hard labels would lock in their first guess. To
score them, draw each row's label z by its memberships m:

    score = evidence(z) − Σ_rows ln m(z)

That estimates a lower bound on the evidence of the mixture. Where no row is uncertain, it is the
evidence of the clustering.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto import memberships as kernels
from streamclust.algorithms.auto.evidence import Counts, Floats, Indices, Vocabulary
from streamclust.algorithms.auto.memberships import Memberships
from streamclust.algorithms.core.batches import unlabelled
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats, Labels
from streamclust.algorithms.core.vectors import VECTOR


class Rows(NamedTuple):
    """A sample, recoded to the commonest of the items that occur in it."""

    batch: Batch
    vocabulary: Vocabulary
    dice: Floats  # one throw per row, shared by all mixtures so that luck cancels between them
    baskets: bool  # do most items come from baskets, not from plain columns?
    baseline: float = 0.0  # the evidence for a single cluster

    @classmethod
    def of(
        cls,
        batch: Batch,
        stats: DataStats,
        clusters: int,
        random: np.random.Generator,
        without: Sequence[int] = (),
    ) -> Self:
        """`without` lists columns to leave out."""
        present = np.bincount(batch.items, minlength=len(stats.attributes)) > 0
        wanted = present & ~np.isin(stats.attributes, without)
        present = wanted if wanted.any() else present  # a later night may have nothing else
        codes = np.flatnonzero(present)[: constants.MOST_CELLS // clusters]
        kept = present[batch.items] & (batch.items <= codes[-1])
        offsets = np.append(0, np.cumsum(kept))[batch.offsets]
        items = (np.cumsum(present) - 1).astype(np.uint32)[batch.items[kept]]
        dice = random.random(len(batch.labels))
        vocabulary = Vocabulary.of(stats, codes)
        baskets = bool(vocabulary.baskets[vocabulary.families][items].mean() > 0.5)
        rows = cls(unlabelled(offsets, items), vocabulary, dice, baskets)
        return rows._replace(baseline=rows.counts(np.zeros(len(dice), np.int32), 1).evidence()[0])

    @property
    def number(self) -> int:
        return len(self.dice)

    def counts(self, labels: Labels, clusters: int) -> Counts:
        occurrences, sizes = np.zeros((len(self.vocabulary.shares), clusters)), np.zeros(clusters)
        kernels.count_labels(self.batch.offsets, self.batch.items, labels, occurrences, sizes)
        return Counts(self.vocabulary, occurrences, sizes)


class Mixture:
    """Clusters of a sample. `score` is the gain over a single cluster.

    After `merge` or `drop`, nothing but the memberships is current until the next `sweep`.
    """

    def __init__(self, rows: Rows, memberships: Memberships) -> None:
        self.rows = rows
        self.memberships = memberships
        self.fits = np.zeros(rows.number)  # each row's log probability in the last sweep
        self.cost = 0  # spent so far, in a unit that tracks time but is the same on any machine
        self._assess()

    @classmethod
    def of_labels(cls, rows: Rows, labels: Labels) -> Self:
        clusters = np.unique(labels[labels != UNASSIGNED])
        return cls(rows, (labels[:, None] == clusters).astype(np.float32))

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
        """Revise every row's memberships so many times, or until they are at rest."""
        (_, offsets, items, _, _), vocabulary = self.rows.batch, self.rows.vocabulary
        width = -(-self.clusters // VECTOR) * VECTOR
        occurrences, sizes = np.zeros((len(vocabulary.shares), width)), np.zeros(self.clusters)
        kernels.count(offsets, items, self.memberships, occurrences, sizes)
        totals = Counts(vocabulary, occurrences, sizes).totals()
        strengths = _bold(self.strengths, vocabulary, totals.sum(axis=1) / self.clusters)
        occurrences += vocabulary.priors(strengths)[:, None]
        model = (vocabulary.families, occurrences, totals + strengths[:, None], sizes + 1)
        for _ in range(times):
            moved = kernels.sweep(offsets, items, *model, self.memberships, self.fits)
            self.cost += (width + 2 * VECTOR) * (len(items) + 24 * self.rows.number)
            if moved < constants.AT_REST * self.rows.number:
                break
        self._assess()

    def merge_gains(self) -> Floats:
        """What merging each pair of clusters adds to the score."""
        lost = np.zeros((self.clusters, self.clusters))
        kernels.add_overlaps(self.memberships, self._drawn, lost)
        holders = np.count_nonzero(self.counts.occurrences, axis=1)
        self.cost += 100 * int((holders**2).sum())
        return self.counts.merge_gains(self.strengths) - lost - lost.T

    def drop_losses(self) -> Floats:
        """What the rows' log probability would fall by if the others had to do without each."""
        losses = np.zeros(self.clusters)
        kernels.add_reliance(self.memberships, losses)
        others = 1 - self.memberships.mean(axis=0, dtype=np.float64)
        losses += self.rows.number * np.log(np.maximum(others, constants.NEGLIGIBLE))
        return losses

    def merge(self, pairs: list[tuple[int, int]]) -> None:
        kept, gone = np.transpose(pairs)
        self.memberships[:, kept] += self.memberships[:, gone]
        self.drop(gone)

    def drop(self, clusters: Indices) -> None:
        """Dissolve clusters. Their rows find new ones in the next sweep."""
        self.memberships = np.ascontiguousarray(np.delete(self.memberships, clusters, axis=1))

    def _assess(self) -> None:
        self._drawn = np.empty(self.rows.number, np.int32)
        surprise = kernels.draw(self.memberships, self.rows.dice, self._drawn)
        self.counts = self.rows.counts(self._drawn, self.clusters)
        evidence, self.strengths = self.counts.evidence()
        self.score = evidence + surprise - self.rows.baseline
        self.cost += 2000 * int(np.count_nonzero(self.counts.occurrences))


def _bold(strengths: Floats, vocabulary: Vocabulary, mean_totals: Floats) -> Floats:
    """Keep β for baskets well below a cluster's own counts.

    Young clusters of sparse rows look alike, which calls for a large β, which keeps them alike.
    """
    return np.where(vocabulary.baskets, np.minimum(strengths, 1 + mean_totals / 10), strengths)
