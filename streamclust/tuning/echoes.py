"""Columns that only repeat each other, such as a city and its state.

To a mixture any tie between columns is a sign of groups, so it would cut every true cluster by
state. Such columns are told from groups by being few, and by having no tie to the others.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.cursor import Batch, Census
from streamclust.algorithms.memory import take

_ROWS, _COLUMNS = 6_000, 100  # every pair of columns is compared
_MOST_ECHOES = 3
_TIE, _SIGMAS = 0.02, 4.0  # nats of mutual information, and the margin over what chance gives
_REPEATED = 0.6  # the share of a column's entropy that an echo of it explains

Values = NDArray[np.int64]


def find_echoes(sample: Batch, census: Census) -> list[int]:
    """The columns to leave out of a search. There are none unless more of them hang together."""
    if len(census.multivalued) > _COLUMNS:
        return []
    columns = _columns(take(sample, np.arange(min(len(sample.labels), _ROWS))), census)
    entropies = [_entropy(values) for values in columns]
    groups, repeats = np.arange(len(columns)), np.zeros(len(columns), np.bool_)
    for a, b in combinations(range(len(columns)), 2):
        first, second = columns[a] << 16, columns[b]
        # The rows are in random order, so the next row's value shows what chance gives.
        joint, by_chance = _entropy(first | second), _entropy(first | np.roll(second, 1))
        spread = np.sqrt(columns[a].max() * second.max()) / len(second)
        if by_chance - joint > _TIE + _SIGMAS * spread:
            shared = entropies[a] + entropies[b] - joint
            groups[groups == groups[b]] = groups[a]
            repeats[[a, b]] |= shared >= _REPEATED * min(entropies[a], entropies[b])
    sizes = np.bincount(groups)[groups]
    echoes = (sizes <= _MOST_ECHOES) & (sizes < sizes.max()) & ~np.isin(groups, groups[~repeats])
    return list(np.flatnonzero(echoes & ~census.multivalued).tolist())


def _columns(rows: Batch, census: Census) -> list[Values]:
    """Each column's values, numbered from 0. A gap is a value too; a list counts by one item."""
    table = np.full((len(census.multivalued), len(rows.labels)), -1)
    owners = np.repeat(np.arange(len(rows.labels)), np.diff(rows.offsets))
    table[census.attributes[rows.items], owners] = rows.items
    return [np.unique(values, return_inverse=True)[1] for values in table]


def _entropy(values: Values) -> float:
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(-shares @ np.log(shares))
