"""Are a column's few numbers amounts, like a count of children, or codes, like a region's?"""

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.dependence import Dependence, Levels, ranges
from streamclust.algorithms.auto.memberships import count_labels
from streamclust.algorithms.core.cursor import DataStats


def disorder(levels: Levels, stats: DataStats, dependence: Dependence) -> dict[int, float]:
    """For each column of numbers, a ratio from about 0 for amounts to about 1 for mere codes.

    With amounts, rows of neighbouring values are more alike in the other columns than any two.
    The result is the ratio of these distances, or NaN where the data does not tell.
    """
    numeric = np.unique(stats.attributes[stats.positions_of(np.arange(len(stats.counts))) >= 0])
    most_ranges = 2 * constants.COMPARED_RANGES
    originals = dependence.originals()
    columns, rows = levels.shape
    width = min(int(levels.max()) + 1, 2 * most_ranges)
    items = (levels.clip(max=width - 1).T + width * np.arange(columns)).astype(np.uint32).ravel()
    offsets = np.arange(rows + 1) * columns
    ratios = dict.fromkeys(stats.measures, 0.0)
    for column in set(numeric.tolist()) - set(stats.measures):
        ratios[column] = np.nan if levels[column].max() > 2 else 1
        filled = levels[column] > 0
        labels = np.full(rows, -1, np.int32)
        labels[filled] = ranges(levels[column, filled], most_ranges)
        witnesses = (originals == np.arange(columns)) & dependence.related[column]
        witnesses &= dependence.explained[column] < constants.COPY_FROM
        if labels.max() < 3 or not witnesses.any():
            continue
        counts = np.zeros((columns * width, labels.max() + 1))
        sizes = np.zeros(labels.max() + 1)
        count_labels(offsets, items, labels, counts, sizes)
        counts = counts[witnesses.repeat(width) & counts.any(axis=1)]
        # The χ² distances between the ranges' profiles, less what chance gives.
        profiles = counts / sizes / np.sqrt(counts.sum(axis=1, keepdims=True) / sizes.sum())
        distances = ((profiles[:, None] - profiles[:, :, None]) ** 2).sum(axis=0)
        distances -= (len(counts) - witnesses.sum()) * (1 / sizes + 1 / sizes[:, None])
        any_two = distances[np.triu_indices(len(sizes), 1)].mean()
        if any_two > 0:
            ratios[column] = np.diag(distances, 1).mean() / any_two
    return dict(sorted(ratios.items()))
