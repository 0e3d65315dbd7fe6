"""What the sweeps share: a transaction against all clusters at once, and the rule for ties."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms import lanes
from streamclust.algorithms.cursor import UNASSIGNED, Batch, Labels
from streamclust.algorithms.lanes import LANES
from streamclust.algorithms.table import DENSE, SLOTS, Items, Table, entry
from streamclust.compiled import inlined

TIE = 1e-12  # scores this close, relative to their size, are equal


class Work(NamedTuple):
    """Scratch space, since kernels do not allocate."""

    rows: NDArray[np.uint64]  # by item of a transaction: where its dense row begins
    counts: NDArray[np.uint32]  # by slot
    scores: NDArray[np.float64]  # by slot
    extra: NDArray[np.float64]  # by slot


def workspace(table: Table, batch: Batch) -> Work:
    slots, longest = len(table.sizes), int(np.diff(batch.offsets).max(initial=0))
    rows, counts = np.zeros(longest, np.uint64), np.zeros(slots, np.uint32)
    return Work(rows, counts, np.zeros(slots), np.zeros(slots))


def unranked(batch: Batch) -> tuple[Labels, Labels]:
    """Arrays for each transaction's best and second-best cluster."""
    rows = len(batch.labels)
    return np.full(rows, UNASSIGNED, np.int32), np.full(rows, UNASSIGNED, np.int32)


@inlined
def beats(score: float, other: float) -> bool:
    """Whether a score is higher by more than rounding explains."""
    return score - other > TIE * abs(score)


@inlined
def _dense_rows(table: Table, items: Items, work: Work) -> int:
    found = 0
    for item in items:
        work.rows[np.uint64(found)] = table.starts[item]
        found += table.rooms[item] == DENSE
    return found


@inlined
def count_missing(table: Table, items: Items, work: Work) -> None:
    """Set `work.counts[slot]` to the number of the items that each cluster lacks."""
    dense = _dense_rows(table, items, work)
    for slot in range(0, table.used[SLOTS], LANES):
        total = lanes.spread(np.uint32(len(items) - dense))
        for row in work.rows[:dense]:
            total = total + lanes.is_zero(lanes.load(table.pool, np.int64(row) + slot))
        lanes.store(work.counts, slot, total)
    if dense < len(items):
        for item in items:
            if table.rooms[item] != DENSE:
                for index in range(table.lengths[item]):
                    work.counts[np.uint64(entry(table, item, index)[0])] -= 1


@inlined
def sum_occurrences(table: Table, items: Items, work: Work) -> None:
    """Set `work.scores[slot]` to Σ Occ over the items. Whole numbers, so exact in any order."""
    dense = _dense_rows(table, items, work)
    for slot in range(0, table.used[SLOTS], LANES):
        total = lanes.spread(0.0)
        for row in work.rows[:dense]:
            total = total + lanes.floats(lanes.load(table.pool, np.int64(row) + slot))
        lanes.store(work.scores, slot, total)
    if dense < len(items):
        for item in items:
            if table.rooms[item] != DENSE:
                for index in range(table.lengths[item]):
                    slot, count = entry(table, item, index)
                    work.scores[np.uint64(slot)] += count


@inlined
def best_slot(table: Table, scores: NDArray[np.float64], current: int) -> int:
    """The cluster with the highest score. Ties go to the current one, else to the oldest."""
    best = current
    score: Any = -np.inf if current == UNASSIGNED else scores[current]
    for slot in range(table.used[SLOTS]):
        if scores[slot] > score and table.sizes[slot] and beats(scores[slot], score):
            best, score = slot, scores[slot]
    return best


@inlined
def best_two(table: Table, scores: NDArray[np.float64]) -> tuple[int, int]:
    best = best_slot(table, scores, UNASSIGNED)
    if best != UNASSIGNED:
        scores[best] = -np.inf
    return best, best_slot(table, scores, UNASSIGNED)
