"""Scores for values that the model has not seen, from the rows that have them.

A value counts for nothing until it is common. It is then learned from the rows that the model
explains without it, so that the values of a new group are not credited to an old cluster.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.auto import constants, nightly
from streamclust.algorithms.auto.held import HeldScores
from streamclust.algorithms.auto.numbers import Indices
from streamclust.algorithms.auto.placement import table_of
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.scores import Weights


class NewValues(NamedTuple):
    items: Indices  # tonight's codes
    weights: Weights  # by item and cluster


def learn_values(
    held: HeldScores, batches: Iterable[Batch], stats: DataStats, spec: ModelSpec, memory: int
) -> NewValues | None:
    """The batches are read only if some unknown value is common."""
    common = constants.FEWEST_ROWS
    candidates = np.flatnonzero(held.unknown & (stats.counts >= max(common, spec.rarest)))
    candidates = candidates[candidates < constants.MOST_CELLS // held.clusters]
    if not len(candidates) or not room_for_values(held):
        return None
    features = Features(stats, memory, held.clusters)
    for batch in batches:
        batch.labels[:] = held.best(batch)
        batch.labels[held.support(batch) < nightly.LEAST_SUPPORT] = UNASSIGNED
        features.add(batch)
    explained = features.counts()
    counts = np.bincount(explained.items, explained.counts, len(stats.counts))
    enough = np.maximum(common / 2, nightly.LEAST_EXPLAINED_SHARE * stats.counts)
    ready = candidates[(counts >= enough)[candidates]][: room_for_values(held)]
    return NewValues(ready, weights_of(features, spec)[ready]) if len(ready) else None


def room_for_values(held: HeldScores) -> int:
    """The table may grow to twice the size that a fit allows."""
    return max(2 * constants.MOST_CELLS // held.clusters - len(held.table.weights), 0)


def weights_of(features: Features, spec: ModelSpec) -> Weights:
    """As a fit would give them. In a cluster without rows, an item is as unlikely as in any."""
    weights = table_of(features, spec).weights[:, : features.slots]
    is_empty = features.sizes == 0
    weights[:, is_empty] = weights[:, ~is_empty].min(axis=1, keepdims=True)
    return weights
