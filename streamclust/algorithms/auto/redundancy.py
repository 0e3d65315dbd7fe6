"""Columns that only repeat each other, such as a city and its state.

To a mixture any tie between columns is a sign of groups, so it would cut every true cluster by
state. Such columns are told from groups by being few, and by having no tie to the others.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import Batch, DataStats

Values = NDArray[np.int64]


def find_redundant_columns(sample: Batch, stats: DataStats) -> list[int]:
    """The columns to leave out of a search. There are none unless more of them hang together."""
    if len(stats.multivalued) > constants.COMPARED_COLUMNS:
        return []
    columns = _columns(
        take(sample, np.arange(min(len(sample.labels), constants.COMPARED_ROWS))), stats
    )
    entropies = [_entropy(values) for values in columns]
    groups, repeats = np.arange(len(columns)), np.zeros(len(columns), np.bool_)
    for a, b in combinations(range(len(columns)), 2):
        first, second = columns[a] << 16, columns[b]
        # The rows are in random order, so the next row's value shows what chance gives.
        joint, by_chance = _entropy(first | second), _entropy(first | np.roll(second, 1))
        spread = np.sqrt(columns[a].max() * second.max()) / len(second)
        if by_chance - joint > constants.DEPENDENCE + constants.DEPENDENCE_SIGMAS * spread:
            shared = entropies[a] + entropies[b] - joint
            groups[groups == groups[b]] = groups[a]
            repeats[[a, b]] |= shared >= constants.REDUNDANT_SHARE * min(entropies[a], entropies[b])
    sizes = np.bincount(groups)[groups]
    redundant = (
        (sizes <= constants.MOST_REDUNDANT)
        & (sizes < sizes.max())
        & ~np.isin(groups, groups[~repeats])
    )
    return list(np.flatnonzero(redundant & ~stats.multivalued).tolist())


def _columns(rows: Batch, stats: DataStats) -> list[Values]:
    """Each column's values, numbered from 0. A gap is a value too; a list counts by one item."""
    table = np.full((len(stats.multivalued), len(rows.labels)), -1)
    owners = np.repeat(np.arange(len(rows.labels)), np.diff(rows.offsets))
    table[stats.attributes[rows.items], owners] = rows.items
    return [np.unique(values, return_inverse=True)[1] for values in table]


def _entropy(values: Values) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))
