"""CLOPE's inner loop for very many clusters: the same choices, from a look at a few of them.

A transaction's items are taken rarest first, and only the clusters that hold the item are
tried. After m items, any cluster not yet tried lacks m of them. `Ceilings.gains[|t|, m]` bounds
what such a cluster can gain, and the search ends once that falls below the best gain found.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.clope.profit import (
    ALLOWED,
    Tally,
    Terms,
    choose,
    gain,
    gain_of_staying,
    refresh,
    settle,
)
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch
from streamclust.algorithms.core.scan import Scratch, beats, count_bits
from streamclust.algorithms.core.table import (
    DENSE,
    SLOTS,
    FeatureTable,
    Items,
    entries,
    entry,
    occurrences,
)
from streamclust.util.compiled import Matrix, inlined, lean_kernel

_LONGEST = 100  # longer transactions are compared with every cluster
_CLUSTERS_FROM = 2048
_ROWS_FROM = 256


class Ceilings(NamedTuple):
    """Upper bounds on what clusters can gain. They stay valid when a cluster shrinks."""

    gains: Matrix[NDArray[np.float64]]  # by length and by items missing
    signatures: NDArray[np.uint64]  # by slot: a clear bit shows that it has no item with that bit
    shortest: NDArray[np.uint8]  # by slot: shorter transactions would rather start a cluster


def pays(table: FeatureTable, batch: Batch) -> bool:
    """Whether the search saves more than setting up its ceilings costs."""
    slots = table.used[SLOTS]
    some_items = batch.items[:4096]
    if slots < _CLUSTERS_FROM or len(batch.labels) < _ROWS_FROM or not len(some_items):
        return False
    # In a plain table every item is held by so many clusters that few could be passed over.
    return bool(np.median(table.lengths[some_items]) < slots / 16)


def empty_ceilings(table: FeatureTable, scratch: Scratch) -> Ceilings:
    lengths = min(len(scratch.rows), _LONGEST) + 1
    slots = len(table.sizes)
    return Ceilings(
        gains=np.zeros((lengths, lengths)),
        signatures=np.zeros(slots, np.uint64),
        shortest=np.zeros(slots, np.uint8),
    )


@inlined
def _bit(item: Any) -> Any:
    return np.uint64(1) << (np.uint64(item) & np.uint64(63))


@inlined
def _gain_lacking(slot: Any, length: int, missing: Any, terms: Terms) -> Any:
    """The most a cluster can gain by a transaction if it lacks at least `missing` of its items."""
    width = min(max(terms.widths[slot] + missing, length), len(terms.powers) - 1)
    before = terms.own_powers[slot]
    after = terms.powers[np.uint64(width)]
    return gain(terms.sizes[slot], terms.areas[slot], float(length), before, after)


@inlined
def _raise_ceilings(slot: Any, terms: Terms, ceilings: Ceilings) -> None:
    """Raise the ceilings to cover a cluster, wherever it can compete with starting a new one."""
    gains = ceilings.gains
    ceilings.shortest[slot] = len(gains)
    for length in range(1, len(gains) if terms.widths[slot] else 0):
        for missing in range(length + 1):
            most = _gain_lacking(slot, length, missing, terms)
            if beats(length * terms.powers[length], most):
                break
            gains[length, missing] = max(gains[length, missing], most)
            ceilings.shortest[slot] = min(ceilings.shortest[slot], length)


@inlined
def _rarest_first(table: FeatureTable, items: Items, order: Any) -> None:
    for taken in range(len(items)):
        at = taken
        while at and table.lengths[order[at - 1]] > table.lengths[items[taken]]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = items[taken]


@inlined
def _try(
    table: FeatureTable, order: Any, skipped: int, slot: Any, score: float, terms: Terms
) -> Any:
    """The gain of a cluster that holds `order[skipped]` and none before; cut short if hopeless.

    One that does hold an earlier item is underrated, but has been tried already.
    """
    missing = skipped
    most = _gain_lacking(slot, len(order), skipped, terms)
    for at in range(skipped + 1, len(order)):
        if beats(score, most):
            break
        if not occurrences(table, order[at], slot):
            missing += 1
            most = _gain_lacking(slot, len(order), missing, terms)
    return most


@inlined
def _search(
    table: FeatureTable,
    items: Items,
    current: Any,
    terms: Terms,
    ceilings: Ceilings,
    scratch: Scratch,
) -> tuple[int, bool]:
    """The best cluster, or UNASSIGNED if a new one is better; and whether that is certain."""
    length = len(items)
    gains = ceilings.gains
    best = UNASSIGNED
    score = length * terms.powers[length]
    if current != UNASSIGNED:
        staying = gain_of_staying(table, items, current, terms, scratch.rows[:0])
        if not beats(score, staying):
            best = current
            score = staying
    order = scratch.rows[:length]
    _rarest_first(table, items, order)
    for skipped in range(length):
        if beats(score, gains[length, skipped]):
            return best, True
        if table.rooms[order[skipped]] == DENSE:  # as quick to scan all the clusters
            return best, False
        rest = np.uint64(0)
        for at in range(skipped + 1, length):
            rest |= _bit(order[at])
        for index in range(table.lengths[order[skipped]]):
            slot, _ = entry(table, order[skipped], index)
            if ceilings.shortest[slot] > length:
                continue
            missing = skipped + count_bits(rest & ~ceilings.signatures[slot])
            if not beats(score, gains[length, missing]) and slot != current:
                tried = _try(table, order, skipped, np.uint64(slot), score, terms)
                older = best == UNASSIGNED or (best != current and slot < best)
                if beats(tried, score) or (older and not beats(score, tried)):
                    best = slot
                    score = tried
    return best, beats(score, gains[length, length])


@lean_kernel
def sweep(
    table: FeatureTable,
    batch: Batch,
    first: int,
    terms: Terms,
    tally: Tally,
    scratch: Scratch,
    ceilings: Ceilings,
) -> int:
    """Place transactions. Return the row at which room ran out."""
    signatures = ceilings.signatures
    for item in range(len(table.starts)):
        for index in range(entries(table, np.uint64(item))):
            slot, count = entry(table, np.uint64(item), index)
            signatures[slot] |= _bit(np.uint64(item)) if count else np.uint64(0)
    for slot in range(table.used[SLOTS]):
        _raise_ceilings(slot, terms, ceilings)
    for row in range(first, len(batch.labels)):
        items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
        if batch.pinned[row] or not len(items):
            continue
        current = np.int64(batch.labels[row])
        best = UNASSIGNED
        certain = False
        if len(items) < len(ceilings.gains):
            best, certain = _search(table, items, current, terms, ceilings, scratch)
        alone = best == UNASSIGNED
        if not certain or (alone and tally[ALLOWED] <= 0):
            best, alone = choose(table, items, current, terms, scratch)
        if not settle(table, batch, row, best, alone, tally):
            return row
        if batch.labels[row] != current:
            for item in items:
                signatures[batch.labels[row]] |= _bit(np.uint64(item))
            for changed in (np.int64(batch.labels[row]), max(current, 0)):
                refresh(table, changed, terms)
                _raise_ceilings(changed, terms, ceilings)
    return len(batch.labels)
