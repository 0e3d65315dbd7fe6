"""The best division of a sample into k segments, by expectation maximisation (EM).

A vector holds eight numbers, so eight fits run side by side for the price of one. First each looks
for the best division on its own. Then the winner is fitted to all rows, while the other seven
repeat the choice on resamples. How well they agree with it is the segments' stability.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.evidence import DenseCounts
from streamclust.algorithms.auto.memberships import Items, Offsets
from streamclust.algorithms.auto.mixture import SearchSample
from streamclust.algorithms.auto.numbers import Floats, Indices
from streamclust.algorithms.auto.placement import segment_scores
from streamclust.algorithms.base import Arrays
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.scores import Weights, add_up
from streamclust.algorithms.core.vectors import (
    VECTOR,
    WIDE_VECTOR,
    higher,
    load,
    load_wide,
    spread,
    store,
)
from streamclust.util.compiled import Cube, Matrix, inlined, lean_kernel

_ZERO = np.float32(0)
_ONE = np.float32(1)
_LOWEST = np.float32(-30)
_FITS = np.arange(VECTOR)


class Fits(NamedTuple):
    """Eight fits of k segments. Every array's last axis is the fit."""

    counts: Weights  # Occ by item and segment, and N in a last row
    labels: Weights  # by row
    by_row: Weights  # its log probability
    likelihoods: Floats  # the mean log probability of the rows that the fit sees

    def shortfalls(self, smallest: float) -> Floats:
        """By how much the smallest segment misses this share, from 0 to 1. It counts as nats."""
        sizes = self.counts[-1]
        return np.asarray((1 - sizes.min(axis=0) / sizes.sum(axis=0) / smallest).clip(min=0))

    def or_better(self, other: "Fits", smallest: float) -> "Fits":
        gains = other.likelihoods - self.likelihoods
        better = gains > other.shortfalls(smallest) - self.shortfalls(smallest)
        pairs: Any = zip(other, self, strict=True)
        return Fits._make(np.where(better, new, old) for new, old in pairs)


def fit_segments(
    sample: SearchSample, k: int, smallest: float, seen: Weights, random: Generator
) -> Arrays:
    """The `labels` and the `likelihoods` of each fit. `seen` is 1 for the rows that a fit sees.

    `smallest` is the share that a segment should have.
    """
    bounds = np.searchsorted(
        sample.batch.offsets, (constants.EXPLORED_ITEMS, constants.GLANCE_ITEMS)
    )
    size = min(int(np.clip(constants.ENOUGH_ROWS // 2, *bounds)), sample.number)
    found = _explore(sample.subset(np.arange(size), random), k, smallest, random)
    found = _improve(sample, found.counts * (sample.number / size))
    merits = np.einsum("rs,rf->sf", seen, found.by_row, dtype=np.float64)  # by resample and fit
    merits = merits / seen.sum(axis=0).clip(min=1)[:, None] - found.shortfalls(smallest)
    # A new fit may miss the winner, so each refit chooses among only some of the divisions.
    merits[1:][random.random(merits[1:].shape).argsort(axis=1) > VECTOR // 2] = -np.inf
    counts = found.counts.take(merits.argmax(axis=1), axis=2) * seen.mean(axis=0)
    fits = _improve(sample, counts, 3 * constants.EM_STEPS, seen)
    return {"labels": fits.labels.T.astype(np.int32, order="C"), "likelihoods": fits.likelihoods}


def _explore(sample: SearchSample, k: int, smallest: float, random: Generator) -> Fits:
    """Start twice from random rows. Then try moving one segment at a time."""

    def from_random_rows() -> Weights:
        seeds = [random.choice(sample.number, k, replace=k > sample.number) for _ in _FITS]
        return 3 * _counts_of_rows(sample, np.transpose(seeds))  # or the prior would drown them

    best = _improve(sample, from_random_rows())
    best = best.or_better(_improve(sample, from_random_rows()), smallest)
    for move in range(constants.SEGMENT_MOVES):
        # A random row is hardly ever the seed of a small segment, but a misfit often is.
        moved = _moved(sample, best, 0.1 if move % 2 else 1, random)
        best = best.or_better(_improve(sample, moved), smallest)
    return best


def _moved(sample: SearchSample, fits: Fits, among: float, random: Generator) -> Weights:
    """The counts, with one segment dissolved and begun anew between a row and that row's segment.

    The row is one of the share `among` that fit worst. Small segments are dissolved more often.
    """
    rank = random.integers(int(among * (sample.number - 1)) + 1)
    per_item = fits.by_row / np.diff(sample.batch.offsets).clip(min=1)[:, None]
    rows = np.argsort(per_item, axis=0, kind="stable")[rank]
    counts = fits.counts.copy()
    home = counts[:, fits.labels[rows, _FITS].astype(np.intp), _FITS] / 2
    row = _counts_of_rows(sample, rows) * home[-1]
    dissolved = (random.exponential(size=counts[-1].shape) * counts[-1]).argmin(axis=0)
    counts[:, dissolved, _FITS] = (2 * home + row) / 3
    return counts


def _counts_of_rows(sample: SearchSample, rows: Indices) -> Weights:
    """As if each of these rows were a segment."""
    chosen = take(sample.batch, rows.ravel())
    counts = np.zeros((len(sample.vocabulary.categories) + 1, rows.size), np.float32)
    counts[chosen.items, np.repeat(np.arange(rows.size), np.diff(chosen.offsets))] = 1
    counts[-1] = 1
    return counts.reshape(-1, *rows.shape)


def _improve(
    sample: SearchSample,
    counts: Weights,
    steps: int = constants.EM_STEPS,
    seen: Weights | None = None,
) -> Fits:
    """Take `steps` steps of EM, or fewer if no fit gains any more. `seen` is 1 or 0 by row."""
    _, offsets, items, _, _ = sample.batch
    seen = np.ones((sample.number, VECTOR), np.float32) if seen is None else seen
    labels, tops, totals = np.empty((3, *seen.shape), np.float32)
    scratch = np.empty(counts.shape[1:], np.float32)
    likelihoods = np.full(VECTOR, -np.inf)
    for _ in range(steps):
        flat = counts.reshape(len(counts), -1).astype(np.float64)
        table = segment_scores(DenseCounts.of_items(sample.vocabulary, flat[:-1], flat[-1]), VECTOR)
        priors = np.ones_like(scratch) if sample.baskets else counts[-1] + 1
        bias = np.log(priors / priors.sum(axis=0)).astype(np.float32).ravel()
        counts = np.zeros(counts.shape, np.float32)
        _step(offsets, items, table, bias, seen, scratch, labels, tops, totals, counts)
        by_row = tops + np.log(totals)
        before = likelihoods
        likelihoods = np.einsum("rf,rf->f", by_row, seen) / counts[-1].sum(axis=0).clip(min=1)
        if np.abs(likelihoods - before).max() < constants.NEGLIGIBLE:
            break
    return Fits(counts, labels, by_row, likelihoods)


@lean_kernel
def _step(
    offsets: Offsets,
    items: Items,
    table: Matrix[Weights],
    bias: Weights,
    seen: Matrix[Weights],
    scores: Matrix[Weights],
    labels: Matrix[Weights],
    tops: Matrix[Weights],
    totals: Matrix[Weights],
    counts: Cube[Weights],
) -> None:
    """Score each row, and count it in each segment by its probability there."""
    width = table.shape[1]
    sizes = len(table) * width
    for row in range(len(seen)):
        own = items[offsets[row] : offsets[row + 1]]
        add_up(own, table, bias, scores, 0)
        top = load(scores, 0)
        label = spread(_ZERO)
        for segment in range(1, width // VECTOR):
            score = load(scores, segment * VECTOR)
            label = higher(label, _where_positive(score - top, np.float32(segment)))
            top = higher(top, score)
        total = spread(_ZERO)
        for segment in range(0, width, VECTOR):
            odds = _exp(load(scores, segment) - top)
            store(scores, segment, odds)
            total = total + odds
        store(labels, row * VECTOR, label)
        store(tops, row * VECTOR, top)
        store(totals, row * VECTOR, total)
        scale = load(seen, row * VECTOR) / total
        for segment in range(0, width, VECTOR):
            store(scores, segment, load(scores, segment) * scale)
        _count(own, scores, width, counts, sizes)


@inlined
def _count(items: Items, parts: Weights, width: int, counts: Weights, sizes: int) -> None:
    """Add a row's parts to the counts of its items, and to those that begin at `sizes`."""
    wide = width - width % WIDE_VECTOR
    for block in range(0, wide, WIDE_VECTOR):
        many = load_wide(parts, block)
        store(counts, sizes + block, load_wide(counts, sizes + block) + many)
        for item in items:
            store(counts, item * width + block, load_wide(counts, item * width + block) + many)
    for block in range(wide, width, VECTOR):
        few = load(parts, block)
        store(counts, sizes + block, load(counts, sizes + block) + few)
        for item in items:
            store(counts, item * width + block, load(counts, item * width + block) + few)


@inlined
def _where_positive(vector: Any, value: np.float32) -> Any:
    """`value` where the vector is positive, and else 0."""
    positive = higher(spread(_ZERO), vector)
    return positive / higher(spread(np.float32(1e-30)), positive) * spread(value)


@inlined
def _exp(vector: Any) -> Any:
    """(1 + x/256)²⁵⁶, which is near enough for x ≤ 0, and needs only what vectors have."""
    power = spread(_ONE) + higher(vector, spread(_LOWEST)) * spread(np.float32(1 / 256))
    for _ in range(8):
        power = power * power
    return power
