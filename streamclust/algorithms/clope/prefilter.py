"""CLOPE's inner loop for large clusters: the same choices, from a look at one or two of them.

Widening costs a cluster about S·N·r / W^(r+1), so no cluster gains much by a transaction that
brings it a new item: that is the *ceiling*. A large cluster that holds all the items gains more.
With a set of clusters as the bits of a word, one AND for each item finds those that do.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.clope.profit import Tally, Terms, choose, gain, refresh, settle
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch
from streamclust.algorithms.core.scan import TIE, Scratch, count_bits
from streamclust.algorithms.core.table import SLOTS, STRIDE, FeatureTable, Items
from streamclust.util.compiled import Matrix, inlined, lean_kernel

_HALF = 32  # the slots of a word
_ONE = np.uint64(1)
_LOWER = np.uint64(2**_HALF - 1)


class Prefilter(NamedTuple):
    """For each item, the clusters that hold it, as bits. A word covers 32 slots.

    The lower half has every cluster that holds the item, and perhaps some that no longer do.
    The upper half has only clusters that hold it at least twice: they keep the item whether a
    transaction comes or goes. An extra lower bit or a missing upper bit costs only time.
    """

    holders: Matrix[NDArray[np.uint64]]  # by word and item
    passed: NDArray[np.int64]  # scratch: the slots that are left for a transaction


def pays(table: FeatureTable, batch: Batch) -> bool:
    """Whether all items have dense rows, and the batch is worth setting a prefilter up for."""
    return bool(table.used[STRIDE]) and len(batch.labels) >= len(table.starts)


def prefilter_of(table: FeatureTable) -> Prefilter:
    items = len(table.starts)
    slots = len(table.sizes)
    stride = table.used[STRIDE]
    counts = table.pool[: items * stride].reshape(items, stride)[:, :slots]
    held = np.pad(counts > 0, ((0, 0), (0, -slots % _HALF)))
    holders = np.packbits(held, axis=1, bitorder="little").view("<u4").T.astype(np.uint64, "C")
    return Prefilter(holders, np.zeros(slots, np.int64))


@inlined
def _raised(ceiling: float, slot: Any, longest: int, terms: Terms) -> float:
    """The ceiling, raised to cover this slot. A free slot gains NaN, so it raises nothing."""
    if terms.widths[slot] + 1 == len(terms.powers):  # it has every item
        return ceiling
    wider = terms.powers[np.uint64(terms.widths[slot] + 1)]
    most = gain(terms.sizes[slot], terms.areas[slot], float(longest), terms.own_powers[slot], wider)
    return most if most > ceiling else ceiling


@inlined
def _look_up(
    table: FeatureTable, items: Items, slot: Any, wanted: int, prefilter: Prefilter
) -> int:
    """Bring a cluster's bits for these items up to date. Return how many have the wanted Occ."""
    word = slot // _HALF
    once = _ONE << np.uint64(slot % _HALF)
    twice = once << np.uint64(_HALF)
    found = 0
    for item in items:
        count = table.pool[item * np.uint64(table.used[STRIDE]) + np.uint64(slot)]
        bits = once * np.uint64(count > 0) | twice * np.uint64(count > 1)
        prefilter.holders[word, item] = prefilter.holders[word, item] & ~(once | twice) | bits
        found += count == wanted
    return found


@inlined
def _shortlist(
    table: FeatureTable,
    items: Items,
    current: Any,
    terms: Terms,
    scratch: Scratch,
    prefilter: Prefilter,
) -> int:
    """Score the clusters that hold all items. Return how many, or 0 if a full scan is quicker."""
    count = 0
    length = float(len(items))
    for word in range(len(prefilter.holders)):
        common = ~np.uint64(0)
        for at in range(len(items)):
            common &= prefilter.holders[word, items[at]]
            if not common:
                break
        left = common & _LOWER
        if count + count_bits(left) > 2 + table.used[SLOTS] // 8:
            return 0
        while left:
            bit = left & (~left + _ONE)  # the lowest bit that is set
            slot = np.uint64(_HALF * word + count_bits(bit - _ONE))
            own = np.int64(slot) == current
            edge = 0  # how much its width changes if the transaction joins or leaves
            if not common >> np.uint64(_HALF) & bit:
                edge = _look_up(table, items, np.int64(slot), own, prefilter)
            size = terms.sizes[slot]
            area = terms.areas[slot]
            power = terms.own_powers[slot]
            other = terms.powers[np.uint64(table.widths[slot] + (-edge if own else edge))]
            if own:
                scratch.scores[count] = gain(size - 1, area - length, length, other, power)
            else:
                scratch.scores[count] = gain(size, area, length, power, other)
            prefilter.passed[count] = slot
            count += 1
            left ^= bit
    return count


@inlined
def _best(count: int, current: Any, enough: float, scratch: Scratch, prefilter: Prefilter) -> Any:
    """The best of the clusters that passed, if it gains enough. Ties as in `best_slot`."""
    best = UNASSIGNED
    top = 0.0
    for at in range(count):
        top = scratch.scores[at] if scratch.scores[at] > top else top
    if top > enough * (1 + 2 * TIE):
        for at in range(count):
            tied = scratch.scores[at] >= top - TIE * top
            if tied and (best == UNASSIGNED or prefilter.passed[at] == current):
                best = prefilter.passed[at]
    return best


@lean_kernel
def sweep(
    table: FeatureTable,
    batch: Batch,
    first: int,
    terms: Terms,
    tally: Tally,
    scratch: Scratch,
    prefilter: Prefilter,
) -> int:
    """Like `profit.sweep`."""
    longest = len(scratch.rows)
    ceiling = 0.0
    for slot in range(table.used[SLOTS]):
        ceiling = _raised(ceiling, slot, longest, terms)
    for row in range(first, len(batch.labels)):
        items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
        if batch.pinned[row] or not len(items):
            continue
        current = np.int64(batch.labels[row])
        alone_gain = len(items) * terms.powers[len(items)]
        count = _shortlist(table, items, current, terms, scratch, prefilter)
        best = _best(count, current, max(alone_gain, ceiling), scratch, prefilter)
        alone = False
        if best == UNASSIGNED:
            best, alone = choose(table, items, current, terms, scratch)
        if not settle(table, batch, row, best, alone, tally):
            return row
        for changed in (np.int64(batch.labels[row]), current):
            if batch.labels[row] != current and changed != UNASSIGNED:
                if changed == current or table.widths[changed] > terms.widths[changed]:
                    _look_up(table, items, changed, 0, prefilter)
                refresh(table, changed, terms)
                ceiling = _raised(ceiling, changed, longest, terms)
    return len(batch.labels)
