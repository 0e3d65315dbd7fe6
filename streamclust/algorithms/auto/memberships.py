"""Kernels over soft memberships: a table by row and cluster, in which a row sums to 1 or to 0."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.numbers import Floats, Indices, Numbers
from streamclust.algorithms.core.cursor import UNASSIGNED, Labels
from streamclust.algorithms.core.scores import add_up
from streamclust.algorithms.core.vectors import (
    VECTOR,
    higher,
    load,
    spread,
    store,
)
from streamclust.util.compiled import Matrix, inlined, lean_kernel

Memberships = NDArray[np.float32]
Offsets = NDArray[np.int64]
Items = NDArray[np.uint32]

_LOWEST = np.float32(-80)  # its exponential is still a normal float32
_SAFE_FACTORS = 24  # this many counts can be multiplied without overflow or underflow


@lean_kernel
def count_labels(
    offsets: Offsets, items: Items, labels: Labels, occurrences: Matrix[Floats], sizes: Floats
) -> None:
    """Add up Occ and N for hard labels."""
    for row in range(len(labels)):
        if labels[row] != UNASSIGNED:
            sizes[labels[row]] += 1
            for at in range(offsets[row], offsets[row + 1]):
                occurrences[items[at], labels[row]] += 1


@lean_kernel
def count(
    offsets: Offsets,
    items: Items,
    memberships: Matrix[Memberships],
    occurrences: Matrix[Floats],
    sizes: Floats,
    parts: Floats,
) -> None:
    """Add up Occ and N for memberships. The width of `occurrences` is a multiple of VECTOR.

    `parts` is scratch: as many zeros.
    """
    width = occurrences.shape[1]
    for row in range(len(memberships)):
        for c in range(len(sizes)):
            parts[c] = memberships[row, c]
            sizes[c] += parts[c]
        for block in range(0, width, VECTOR):
            if _any(parts, block):
                for at in range(offsets[row], offsets[row + 1]):
                    _add(occurrences, items[at] * width + block, load(parts, block))


@lean_kernel
def count_moments(
    offsets: Offsets,
    items: Items,
    numbers: Numbers,
    memberships: Matrix[Memberships],
    moments: Matrix[Floats],
    powers: Floats,
) -> None:
    """Add up moments, by cluster and then by power and column. Items are places in `numbers`.

    `powers` is scratch, as wide as the moments.
    """
    columns = np.uint64(len(powers) // 3)
    for row in range(len(memberships)):
        powers[:] = 0
        for item in items[offsets[row] : offsets[row + 1]]:
            column = np.uint64(numbers.columns[item])
            powers[column] = 1
            powers[column + columns] = numbers.means[item]
            powers[column + columns + columns] = numbers.squares[item]
        for c in range(memberships.shape[1]):
            part = memberships[row, c]
            if part > 0:
                for at in range(len(powers)):
                    moments[c, at] += part * powers[at]


@lean_kernel
def sweep(
    offsets: Offsets,
    items: Items,
    families: Indices,
    occurrences: Matrix[Floats],
    totals: Matrix[Floats],
    sizes: Floats,
    factors: Matrix[Memberships],
    memberships: Matrix[Memberships],
    fits: Floats,
    scratch: Matrix[Floats],
) -> float:
    """Set m_c ∝ factor_c · (N_c − m_c) · Π_i (Occ_ci − m_c) / (total_c − m_c), row by row.

    The counts come with their priors added, and follow each change. Taking the row's own
    membership out of them keeps it from voting for itself. Return how much membership moved.
    `scratch` has four rows of zeros, as wide as the counts.
    """
    clusters = len(sizes)
    width = occurrences.shape[1]
    moved = 0.0
    change = scratch[0]
    odds = scratch[1]
    above = scratch[2]
    below = scratch[3]
    for row in range(len(memberships)):
        first = offsets[row]
        end = offsets[row + 1]
        fit = 0.0
        for c in range(clusters):
            change[c] = -memberships[row, c]
            odds[c] = (sizes[c] + change[c]) * (factors[row, c] if len(factors) else 1)
        for start in range(first, max(end, first + 1), _SAFE_FACTORS):
            for block in range(0, width, VECTOR):
                own = load(change, block)
                counts = spread(1.0)
                sums = spread(1.0)
                for at in range(start, min(end, start + _SAFE_FACTORS)):
                    counts = counts * (load(occurrences, items[at] * width + block) + own)
                    sums = sums * (load(totals, families[items[at]] * width + block) + own)
                store(above, block, counts)
                store(below, block, sums)
            for c in range(width):
                odds[c] *= above[c] / below[c]
            fit += _rescale(odds, clusters)
        total = _drop_faint(odds, clusters)
        fits[row] = fit + math.log(total / len(memberships))
        for c in range(clusters):
            memberships[row, c] = odds[c] / total
            change[c] += memberships[row, c]
            sizes[c] += change[c]
        for block in range(0, width, VECTOR):
            if _any(change, block):
                for at in range(first, end):
                    _add(occurrences, items[at] * width + block, load(change, block))
                    _add(totals, families[items[at]] * width + block, load(change, block))
                for c in range(block, block + VECTOR):
                    moved += abs(change[c]) / 2
    return moved


@lean_kernel
def relative_scores(
    offsets: Offsets,
    items: Items,
    table: Matrix[Memberships],
    zeros: Memberships,
    clusters: int,
    sums: Matrix[Memberships],
    best: Floats,
) -> None:
    """Add up each row's scores, less its best. The tables' width is a multiple of VECTOR."""
    width = table.shape[1]
    for row in range(len(sums)):
        add_up(items[offsets[row] : offsets[row + 1]], table, zeros, sums, row * width)
        top = sums[row, 0]
        for c in range(clusters):
            top = max(top, sums[row, c])
        best[row] = top
        for block in range(0, width, VECTOR):
            lag = higher(spread(np.float32(0)), spread(top) - load(sums, row * width + block))
            store(sums, row * width + block, higher(spread(_LOWEST), spread(np.float32(0)) - lag))


@lean_kernel
def draw(memberships: Matrix[Memberships], dice: Floats, labels: Labels) -> float:
    """Draw each row's label z by its memberships, with dice in [0, 1). Return −Σ ln m(z)."""
    surprise = 0.0
    for row in range(len(labels)):
        label = UNASSIGNED
        left = dice[row]
        for c in range(memberships.shape[1]):
            if memberships[row, c] > 0:
                label = c
                left = left - memberships[row, c]
                if left < 0:
                    break
        labels[row] = label
        if label != UNASSIGNED:
            surprise -= math.log(memberships[row, label])
    return surprise


@lean_kernel
def add_overlaps(memberships: Matrix[Memberships], labels: Labels, sums: Matrix[Floats]) -> None:
    """Add to sums[z, c] what −ln m(z) would fall by if a row's cluster z took in cluster c."""
    for row in range(len(labels)):
        for c in range(memberships.shape[1]):
            if memberships[row, c] > 0 and c != labels[row]:
                ratio = memberships[row, c] / memberships[row, labels[row]]
                sums[labels[row], c] += math.log(1 + ratio)


@lean_kernel
def add_reliance(memberships: Matrix[Memberships], sums: Floats) -> None:
    """Add −ln(1 − m) by cluster: how much of its probability each row owes to it."""
    for row in range(len(memberships)):
        for c in range(len(sums)):
            if memberships[row, c] > 0:
                sums[c] -= math.log(max(1 - memberships[row, c], constants.NEGLIGIBLE))


@inlined
def _any(values: Floats, block: int) -> bool:
    found = False
    for place in range(VECTOR):
        found |= values[block + place] != 0
    return found


@inlined
def _add(table: Floats, at: int, vector: Any) -> None:
    store(table, at, load(table, at) + vector)


@inlined
def _rescale(odds: Floats, clusters: int) -> float:
    """Divide by the largest, and return its logarithm. None falls to 0, so all can recover."""
    largest = 1e-300
    for c in range(clusters):
        largest = max(largest, odds[c])
    for c in range(clusters):
        odds[c] = max(odds[c] * (1 / largest), 1e-150)
    return math.log(largest)


@inlined
def _drop_faint(odds: Floats, clusters: int) -> float:
    """Return the sum of what is left."""
    total = 0.0
    for c in range(clusters):
        odds[c] = odds[c] if odds[c] > constants.NEGLIGIBLE else 0.0
        total += odds[c]
    return total
