"""CLOPE's inner loop: each transaction goes where the profit gains most."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.cursor import UNASSIGNED, Batch, Labels
from streamclust.algorithms.scan import Work, beats, best_slot, best_two, count_missing
from streamclust.algorithms.table import SLOTS, Items, Table, move, occurrences
from streamclust.compiled import inlined, lean_kernel

Powers = NDArray[np.float64]  # W^−r by W, and 0 for W = 0

# The entries of a sweep's `tally`: how many more clusters there may be; how many rows moved;
# and 1 if a row would have founded a cluster but for the cap.
ALLOWED, MOVED, CAPPED = range(3)


@inlined
def gain(size: Any, area: Any, width: Any, length: int, missing: Any, powers: Powers) -> Any:
    """(S + |t|)(N + 1) / W'^r − S·N / W^r, arranged so that large clusters lose no digits."""
    before, after = powers[np.uint64(width)], powers[np.uint64(width + missing)]
    return (area + length * (size + 1)) * after + float(area) * size * (after - before)


@inlined
def _gain_of_staying(table: Table, items: Items, slot: int, powers: Powers) -> Any:
    """What the transaction would gain by returning, had it been taken out."""
    alone = 0
    for item in items:
        alone += occurrences(table, item, slot) == 1
    size, area = table.sizes[slot] - 1, table.areas[slot] - len(items)
    return gain(size, area, table.widths[slot] - alone, len(items), alone, powers)


@inlined
def _gains(table: Table, items: Items, powers: Powers, work: Work) -> None:
    count_missing(table, items, work)
    for slot in range(table.used[SLOTS]):
        size, area, width = table.sizes[slot], table.areas[slot], table.widths[slot]
        work.scores[slot] = gain(size, area, width, len(items), work.counts[slot], powers)


@inlined
def settle(
    table: Table, batch: Batch, row: int, best: int, alone: bool, tally: NDArray[np.int64]
) -> bool:
    """Move a row to its best cluster, or to a new one if it is better off `alone`."""
    current: Any = np.int64(batch.labels[row])
    if alone and tally[ALLOWED] > 0:
        best = table.used[SLOTS]
    elif alone:
        tally[CAPPED] = 1
    if best != current:
        if not move(table, batch.items[batch.offsets[row] : batch.offsets[row + 1]], current, best):
            return False
        batch.labels[row] = best
        tally[MOVED] += 1
        tally[ALLOWED] -= table.sizes[best] == 1
        tally[ALLOWED] += current != UNASSIGNED and table.sizes[current] == 0
    return True


@lean_kernel
def sweep(
    table: Table,
    batch: Batch,
    first: int,
    powers: Powers,
    tally: NDArray[np.int64],
    work: Work,
) -> int:
    """Place transactions. Return the row at which room ran out."""
    for row in range(first, len(batch.labels)):
        items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
        if batch.pinned[row] or not len(items):
            continue
        current: Any = np.int64(batch.labels[row])
        _gains(table, items, powers, work)
        if current != UNASSIGNED:
            work.scores[current] = _gain_of_staying(table, items, current, powers)
        best = best_slot(table, work.scores, current)
        alone = best == UNASSIGNED or beats(len(items) * powers[len(items)], work.scores[best])
        if not settle(table, batch, row, best, alone, tally):
            return row
    return len(batch.labels)


@lean_kernel
def rank(
    table: Table, batch: Batch, powers: Powers, best: Labels, second: Labels, work: Work
) -> None:
    for row in range(len(batch.labels)):
        items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
        if len(items):
            _gains(table, items, powers, work)
            best[row], second[row] = best_two(table, work.scores)
