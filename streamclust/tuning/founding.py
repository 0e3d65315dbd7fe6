"""Ways to found clusters on a sample. Each names some rows and the new cluster that each joins."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.cursor import Batch, Labels
from streamclust.algorithms.memory import take
from streamclust.tuning.evidence import Indices
from streamclust.tuning.mixture import Mixture
from streamclust.tuning.placement import Model

Founding = Callable[[Mixture, Generator], tuple[Indices, Labels]]

MOST_FOUNDED = 32  # at a time, beyond the clusters that must exist
_FEWEST_FOUNDED = 8


def afresh(fewest: int) -> Founding:
    """Deal all rows out to random founders: more than must exist, or than exist now."""

    def found(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
        rows = mixture.rows.number
        if fewest > 1:
            count = fewest + int(random.integers(min(fewest, MOST_FOUNDED) + 1))
        else:
            count = mixture.clusters + _how_many(mixture, rows)
        founders = random.permutation(rows)[:count]
        return np.arange(rows), nearest(mixture.rows.batch, founders, random)

    return found


def among_misfits(share: float) -> Founding:
    """Deal out the rows that fit worst. The smaller their share, the smaller the groups found."""

    def found(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
        batch = mixture.rows.batch
        fits = mixture.fits / np.maximum(np.diff(batch.offsets), 1)
        misfits = np.argsort(fits, kind="stable")[: max(2, round(share * len(fits)))]
        founders = random.permutation(len(misfits))[: _how_many(mixture, len(misfits))]
        return misfits, nearest(take(batch, misfits), founders, random)

    return found


def by_halving(mixture: Mixture, random: Generator) -> tuple[Indices, Labels]:
    """Cut clusters in two, in case they hold several groups."""
    labels, halves = mixture.labels(), []
    for cluster in random.permutation(np.unique(labels))[:MOST_FOUNDED]:
        members = np.flatnonzero(labels == cluster)
        founders = random.permutation(len(members))[:2]
        halves.append(members[nearest(take(mixture.rows.batch, members), founders, random) == 1])
    new = np.repeat(np.arange(len(halves), dtype=np.int32), [len(half) for half in halves])
    return np.concatenate(halves), new


def nearest(batch: Batch, founders: Indices, random: Generator) -> Labels:
    """For each row, the founder most like it by cosine; any founder if it shares no item."""
    seeds = take(batch, founders)
    lengths = np.diff(seeds.offsets)
    weights = np.zeros((seeds.items.max(initial=0) + 1, 1 + len(founders)), np.float32)
    holders = np.repeat(np.arange(len(founders)), lengths)
    weights[seeds.items, 1 + holders] = lengths[holders] ** -0.5
    # Column 0 has no weights, so it wins only where nothing is shared.
    labels = Model.padded(weights, np.zeros(1 + len(founders))).choose(batch) - 1
    labels[labels < 0] = random.integers(len(founders), size=np.count_nonzero(labels < 0))
    return labels


def _how_many(mixture: Mixture, rows: int) -> int:
    """Enough to double the clusters, within limits, and with a few rows for each."""
    return max(1, min(max(mixture.clusters, _FEWEST_FOUNDED), MOST_FOUNDED, rows // 4))
