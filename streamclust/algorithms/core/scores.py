"""A naive Bayes model as one table of scores, which a transaction adds up over its items."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, Labels
from streamclust.algorithms.core.features import uniform
from streamclust.algorithms.core.table import Items
from streamclust.algorithms.core.vectors import (
    CACHED_CELLS,
    EARLY,
    VECTOR,
    WIDE_VECTOR,
    load,
    load_wide,
    prefetch,
    store,
)
from streamclust.util.arrays import read_only
from streamclust.util.compiled import Matrix, inlined, lean_kernel
from streamclust.util.threads import share_out

Weights = NDArray[np.float32]

GRAINS = 2**12  # in a nat. With whole grains, float32 adds up as many nats without rounding.
_SCORES_AT_ONCE = 2**19  # rows × clusters


class ScoreTable(NamedTuple):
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

    def rounded(self) -> Self:
        """In whole `GRAINS`, and with 0 as each item's highest, so that sums are exact."""
        real = np.isfinite(self.bias)
        highest = self.weights[:, real].max(axis=1, keepdims=True)
        weights = np.where(real, self.weights - highest, 0)
        return self.padded(in_grains(weights), in_grains(self.bias))

    def lifts(self) -> Self:
        """With ln of each cluster's share as its bias, and as weights ln of the items' lifts."""
        bias = self.bias - softmax(self.bias[None])[1]
        overall = softmax(self.weights + bias)[1]
        return type(self)(self.weights - overall[:, None], bias)

    def scores(self, batch: Batch) -> Weights:
        """By transaction and cluster, padding included."""
        scores = np.empty((len(batch.labels), len(self.bias)), np.float32)
        _score(uniform(batch), read_only(self.weights), read_only(self.bias), scores)
        return scores

    def scores_in_parts(self, batch: Batch) -> Iterator[tuple[slice, Weights]]:
        """The same for some rows at a time, to bound the memory."""
        step = max(_SCORES_AT_ONCE // len(self.bias), 1)
        for start in range(0, len(batch.labels), step):
            rows = slice(start, start + step)
            yield rows, self.scores(part_of(batch, rows))

    def best(self, batch: Batch) -> Labels:
        """Each transaction's best cluster; of equal ones, the first."""
        return self.choose(batch, stay_bonus=0)

    def choose(self, batch: Batch, stay_bonus: float) -> Labels:
        """The same, with `stay_bonus` added to the score of a transaction's own cluster."""
        batch = uniform(batch)
        weights, bias = map(read_only, self)
        choices = np.empty_like(batch.labels)

        def choose_for(rows: slice) -> None:
            scratch = np.empty_like(bias)
            _choose(part_of(batch, rows), weights, bias, float(stay_bonus), scratch, choices[rows])

        share_out(choose_for, len(choices), len(batch.items) * len(bias))
        return choices


def in_grains(scores: NDArray[np.floating]) -> Weights:
    return (np.rint(scores * GRAINS) / GRAINS).astype(np.float32)


def softmax(scores: Weights, temperature: float = 1) -> tuple[Weights, Weights]:
    """Each row's probabilities, and the logarithm of the sum that they were divided by."""
    top = scores.max(axis=1, keepdims=True)
    odds = np.exp((scores - top) / np.float32(temperature))
    totals = odds.sum(axis=1, keepdims=True)
    return odds / totals, (top / temperature + np.log(totals))[:, 0]


def part_of(batch: Batch, rows: slice) -> Batch:
    """A view for the kernels here, whose offsets need not begin with 0."""
    offsets = batch.offsets[rows.start : rows.stop + 1]
    return batch._replace(offsets=offsets, labels=batch.labels[rows])


@inlined
def add_up(items: Items, table: Weights, bias: Weights, sums: Weights, start: int) -> None:
    """Store bias + Σ table[item] from `start` on. Items beyond the table count for nothing."""
    width = len(bias)
    wide = width - width % WIDE_VECTOR  # each addition waits for the last, so few long ones win
    for block in range(0, wide, WIDE_VECTOR):
        many = load_wide(bias, block)
        for item in items:
            if item < len(table):
                many = many + load_wide(table, item * width + block)
        store(sums, start + block, many)
    for block in range(wide, width, VECTOR):
        few = load(bias, block)
        for item in items:
            if item < len(table):
                few = few + load(table, item * width + block)
        store(sums, start + block, few)


@lean_kernel
def _score(batch: Batch, weights: Matrix[Weights], bias: Weights, scores: Matrix[Weights]) -> None:
    for row in range(len(scores)):
        items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
        add_up(items, weights, bias, scores, row * len(bias))


@lean_kernel
def _choose(
    batch: Batch,
    weights: Matrix[Weights],
    bias: Weights,
    stay_bonus: float,
    scores: Weights,
    choices: Labels,
) -> None:
    width = len(bias)
    for row in range(len(choices)):
        if weights.size > CACHED_CELLS and row + EARLY < len(choices):
            for item in batch.items[batch.offsets[row + EARLY] : batch.offsets[row + EARLY + 1]]:
                prefetch(weights, item * width)
                prefetch(weights, item * width + width - 1)
        items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
        add_up(items, weights, bias, scores, 0)
        if batch.labels[row] != UNASSIGNED:
            scores[batch.labels[row]] += stay_bonus
        best = UNASSIGNED
        highest = np.float32(-np.inf)
        for c in range(width):
            if scores[c] > highest:
                best = c
                highest = scores[c]
        choices[row] = best if len(items) else UNASSIGNED
