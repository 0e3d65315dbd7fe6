"""Adding up the rows' weights by cluster and item, once the rows have their ids."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core.batches import slots_by_id
from streamclust.algorithms.core.counts import ClusterCounts, WeightSums
from streamclust.algorithms.core.cursor import Labels
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.placement import Placement
from streamclust.engine.row_sample import Floats
from streamclust.engine.snapshot import Snapshot
from streamclust.engine.weighting import Weighting
from streamclust.store.blobs import Part
from streamclust.util.arrays import Ints
from streamclust.util.compiled import Matrix, lean_kernel
from streamclust.util.errors import DataError
from streamclust.util.threads import ahead

_CELLS_AT_ONCE = 2**22  # clusters × items; more take another reading of the blocks


def weighed(placement: Placement, snapshot: Snapshot, checkpoints: Checkpoints) -> Placement:
    """With weights in its counts, if the rows have any."""
    counts = placement.counts
    if not (snapshot.weighting and counts.sizes.any()):
        return placement
    checkpoints.save("weighing", 0, snapshot.blocks.rows)  # so that the ids can be read
    weights = _sums(counts, snapshot, snapshot.weighting)
    if not weights.sizes.any():
        raise weightless(snapshot)
    counts = replace(counts, weights=weights)
    return replace(placement, counts=counts, score=counts.information())


def weightless(snapshot: Snapshot) -> DataError:
    assert snapshot.plan.row_weight
    name = snapshot.plan.row_weight.column.name
    return DataError(
        f"--row-weight: every weight in {name!r} is zero, among the rows that have an item. "
        "Check the column."
    )


def _sums(counts: ClusterCounts, snapshot: Snapshot, weighting: Weighting) -> WeightSums:
    slot_of = slots_by_id(counts.ids)
    slots = len(counts.ids)
    items = counts.items.astype(np.int64)
    width = min(max(_CELLS_AT_ONCE // slots, 1), len(snapshot.vocabulary))
    by_pair = np.zeros(len(items))
    sizes = np.zeros(slots)
    for first in range(0, len(snapshot.vocabulary), width):
        table = np.zeros((slots, width))
        sizes[:] = 0
        blocks = snapshot.blocks.each(Part.ITEMS, Part.IDS, Part.ROW_WEIGHTS)
        for block, rows in ahead((block, snapshot.items(block)) for _, block in blocks):
            weights = weighting.in_grains(block["row_weights"])
            _add(*rows, slot_of[block["ids"]], weights, first, table, sizes)
        inside = (items >= first) & (items < first + width)
        by_pair[inside] = table[counts.slots[inside], items[inside] - first]
    return WeightSums(sizes, by_pair, weighting.unit, weighting.effective_rows)


@lean_kernel
def _add(
    offsets: Ints,
    items: NDArray[np.uint32],
    labels: Labels,
    weights: Floats,
    first: int,
    table: Matrix[Floats],
    sizes: Floats,
) -> None:
    """`table` is by slot, and by item from `first` on."""
    for row in range(len(labels)):
        if labels[row] < 0:
            continue
        slot = np.uint32(labels[row])
        sizes[slot] += weights[row]
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            column = np.uint64(items[at] - first)  # an earlier item wraps around
            if column < np.uint64(table.shape[1]):
                table[slot, column] += weights[row]
