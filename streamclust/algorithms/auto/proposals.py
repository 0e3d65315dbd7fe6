"""Ways to propose clusters on a sample. Each names rows and the new cluster that each joins."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.mixture import Mixture
from streamclust.algorithms.auto.numbers import Indices
from streamclust.algorithms.auto.vocabulary import ItemSpace
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import Batch, Labels
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.algorithms.core.vectors import VECTOR

Proposal = Callable[[Mixture, Generator], tuple[Indices, Labels]]


def afresh(fewest: int) -> Proposal:
    """Divide all rows among random seeds: more than must exist, or than exist now."""

    def propose(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
        rows = mixture.rows
        count = max(fewest, mixture.clusters) + _how_many(mixture, rows.number)
        seeds = random.permutation(rows.number)[:count]
        return np.arange(rows.number), nearest(rows.vocabulary, rows.batch, seeds, random)

    return propose


def among_misfits(share: float) -> Proposal:
    """Divide up the rows that fit worst. The smaller their share, the smaller the groups found."""

    def propose(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
        batch = mixture.rows.batch
        fits = mixture.fits / np.maximum(np.diff(batch.offsets), 1)
        misfits = np.argsort(fits, kind="stable")[: max(2, round(share * len(fits)))]
        return among(misfits)(mixture, random)

    return propose


def among(rows: Indices) -> Proposal:
    """Divide up these rows."""

    def propose(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
        seeds = random.permutation(len(rows))[: _how_many(mixture, len(rows))]
        return rows, nearest(mixture.rows.vocabulary, take(mixture.rows.batch, rows), seeds, random)

    return propose


def by_halving(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
    """Cut clusters in two, in case they hold several groups."""
    labels = mixture.labels()
    halves = []
    for cluster in random.permutation(np.unique(labels))[: constants.MOST_PROPOSED]:
        members = np.flatnonzero(labels == cluster)
        seeds = random.permutation(len(members))[:2]
        sides = nearest(mixture.rows.vocabulary, take(mixture.rows.batch, members), seeds, random)
        halves.append(members[sides == 1])
    new = np.repeat(np.arange(len(halves), dtype=np.int32), [len(half) for half in halves])
    return np.concatenate(halves), new


def nearest(vocabulary: ItemSpace, batch: Batch, seeds: Indices, random: Generator) -> Labels:
    """For each row, the seed most like it by cosine; any seed if it shares no item.

    Two numbers count as a shared item in part, by how close they are.
    """
    chosen = take(batch, seeds)
    numbers = vocabulary.numbers
    lengths = np.diff(chosen.offsets)
    # Column 0 has no weights, so it wins only where nothing is shared.
    weights = np.zeros((len(vocabulary.categories), 1 + len(seeds)), np.float32)
    holders = np.repeat(np.arange(len(seeds)), lengths)
    weights[chosen.items, 1 + holders] = 1
    held, values, _ = numbers.moments(weights.astype(np.float64))[:, numbers.columns]
    weights[numbers.items] = held / (1 + (numbers.means[:, None] - values) ** 2)
    weights *= vocabulary.weights[:, None] / np.sqrt(np.append(1, lengths.clip(min=1)))
    labels = ScoreTable.padded(weights, np.zeros(1 + len(seeds))).best(batch) - 1
    labels[labels < 0] = random.integers(len(seeds), size=np.count_nonzero(labels < 0))
    return labels


def _how_many(mixture: Mixture, rows: int) -> int:
    """Enough to double the clusters or to fill a vector, but with a few rows for each."""
    return max(1, min(max(mixture.clusters, VECTOR), constants.MOST_PROPOSED, rows // 4))
