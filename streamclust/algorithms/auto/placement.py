"""Placing transactions by a fixed naive Bayes model: one table of weights, added up per item.

A model stays the same for a whole pass, so a row's label depends on no other row of that pass.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto.evidence import Counts
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, Labels
from streamclust.algorithms.core.features import Features, uniform
from streamclust.algorithms.core.table import Table, move
from streamclust.algorithms.core.vectors import VECTOR, load, store
from streamclust.util.compiled import lean_kernel

Weights = NDArray[np.float32]


class Model(NamedTuple):
    """score(c) = bias[c] + Σ weights[item, c]. Items beyond the table count for nothing."""

    weights: Weights
    bias: Weights

    @classmethod
    def padded(cls, weights: NDArray[np.floating], bias: NDArray[np.floating]) -> Self:
        """Fill the last vector with clusters that never win."""
        spare = (0, -len(bias) % VECTOR)
        return cls(
            np.pad(weights.astype(np.float32, copy=False), ((0, 0), spare)),
            np.pad(bias.astype(np.float32), spare, constant_values=-np.inf),
        )

    @classmethod
    def of(cls, counts: Counts, equal_priors: bool) -> Self:
        """weight = ln (Occ + β·p) / (Σ Occ + β). bias = ln N or 0, and −∞ for an empty slot."""
        _, strengths = counts.evidence()
        odds = counts.occurrences.astype(np.float32)
        odds += counts.vocabulary.priors(strengths)[:, None]
        odds /= (counts.totals() + strengths[:, None]).astype(np.float32)[
            counts.vocabulary.families
        ]
        with np.errstate(divide="ignore"):
            bias = np.log(np.sign(counts.sizes) if equal_priors else counts.sizes)
        return cls.padded(np.log(odds, out=odds), bias)

    def choose(self, batch: Batch, stay_bonus: float = 0.0) -> Labels:
        """Each transaction's best cluster, with `stay_bonus` added to the score of its own."""
        choices = np.empty_like(batch.labels)
        _choose(uniform(batch), *self, stay_bonus, np.empty_like(self.bias), choices)
        return choices


def relocate(features: Features, batch: Batch, targets: Labels) -> int:
    """Give transactions new labels, and keep the features in step. Return how many moved."""
    moved = int(np.count_nonzero(targets != batch.labels))
    features.run(lambda table, rows, first: _relocate(table, rows, first, targets), batch)
    return moved


@lean_kernel
def _choose(
    batch: Batch,
    weights: Weights,
    bias: Weights,
    stay_bonus: float,
    scores: Weights,
    choices: Labels,
) -> None:
    width = len(bias)
    for row in range(len(choices)):
        first, end = batch.offsets[row], batch.offsets[row + 1]
        for block in range(0, width, VECTOR):
            sums = load(bias, block)
            for at in range(first, end):
                item = np.int64(batch.items[np.uint64(at)])
                if item < len(weights):
                    sums = sums + load(weights, item * width + block)
            store(scores, block, sums)
        if batch.labels[row] != UNASSIGNED:
            scores[batch.labels[row]] += stay_bonus
        best, highest = UNASSIGNED, np.float32(-np.inf)
        for c in range(width):
            if scores[c] > highest:
                best, highest = c, scores[c]
        choices[row] = best if end > first else UNASSIGNED


@lean_kernel
def _relocate(table: Table, batch: Batch, first: int, targets: Labels) -> int:
    """Return the row at which room ran out."""
    for row in range(first, len(targets)):
        source: Any = np.int64(batch.labels[row])
        target: Any = np.int64(targets[row])
        if source != target:
            items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
            if not move(table, items, source, target):
                return row
            batch.labels[row] = target
    return len(targets)
