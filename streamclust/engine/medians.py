"""Each cluster's median in every column of numbers, from the sample that the snapshot keeps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.engine.row_sample import Floats
from streamclust.engine.snapshot import Snapshot
from streamclust.store.blobs import Part
from streamclust.util.arrays import Ints


def measure_medians(snapshot: Snapshot, ids: Ints) -> Floats:
    """A row for each of `ids`, then one for all clusters; a column for each of `plan.measures`."""
    sample = snapshot.numbers
    medians = np.full((len(ids) + 1, len(snapshot.plan.measures)), np.nan)
    if not len(sample.positions):
        return medians
    cluster_ids = _of_sample(snapshot, Part.IDS, "ids")
    weights = _of_sample(snapshot, Part.ROW_WEIGHTS, "row_weights") if snapshot.weighting else None
    rows = np.argsort(cluster_ids, kind="stable")[np.count_nonzero(cluster_ids == 0) :]
    starts = np.append(np.searchsorted(cluster_ids[rows], ids, "left"), 0)
    ends = np.append(np.searchsorted(cluster_ids[rows], ids, "right"), len(rows))
    by_column = sample.values[rows].T.copy()
    by_column[~np.isfinite(by_column)] = np.nan
    for at in np.flatnonzero(ends > starts):
        own = slice(starts[at], ends[at])
        if weights is None:
            medians[at] = _medians(by_column[:, own])
        else:
            medians[at] = [_weighted_median(each, weights[rows[own]]) for each in by_column[:, own]]
    return medians


def _of_sample(snapshot: Snapshot, part: Part, name: str) -> NDArray[Any]:
    """What the blocks have for each row of the sample."""
    sample = snapshot.numbers
    return np.concatenate(
        [
            block[name][sample.between(place.start, place.end).positions - place.start]
            for place, block in snapshot.blocks.each(part)
        ]
    )


def _medians(by_column: Floats) -> Floats:
    """Of the numbers that are not NaN, which sorts last."""
    ordered = np.sort(by_column)
    known = np.count_nonzero(~np.isnan(ordered), axis=1)
    columns = np.arange(len(ordered))
    # The two middle places are the same for an odd count.
    return np.asarray(ordered[columns, (known - 1) // 2] / 2 + ordered[columns, known // 2] / 2)


def _weighted_median(numbers: Floats, weights: Floats) -> float:
    """With whole weights, it is the median of the repeated numbers."""
    order = np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]
    below = weights[order].cumsum()
    if not below.any():
        return np.nan
    low = np.searchsorted(below, below[-1] / 2, "left")
    high = np.searchsorted(below, below[-1] / 2, "right")
    return float(numbers[order[low]] / 2 + numbers[order[high]] / 2)
