"""The best segments of each count, and the rule that chooses among the counts."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.candidate import Candidate
from streamclust.algorithms.auto.columns import Columns
from streamclust.algorithms.auto.mixture import SearchSample
from streamclust.algorithms.auto.numbers import Floats
from streamclust.algorithms.auto.segments import fit_segments
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.base import Arrays, Step
from streamclust.algorithms.core.cursor import Batch, Labels
from streamclust.algorithms.core.vectors import VECTOR
from streamclust.util.threads import Lookahead


class _Segments(NamedTuple):
    """The fit to the whole sample, and then the refits."""

    labels: Labels  # by fit and row
    likelihoods: Floats  # by fit: nats a row


class Segmenter:
    def __init__(
        self,
        sample: Batch,
        columns: Columns,
        smallest: float,
        seed: int,
        step: Step,
    ) -> None:
        """`smallest` is a share of the rows."""
        self._sample = sample
        self._columns = columns
        self._smallest = smallest
        self._seed = seed
        self._step = step
        self._found: dict[int, _Segments] = {}
        self._firm: set[int] = set()  # the counts whose segments refits find again

    def of(self, k: int) -> Candidate:
        labels = self._segments(k, Lookahead([partial(self._fit, k)], 1), 0).labels
        return Candidate(labels[0], self._spec, list(labels[1:]))

    def best(self, most: int) -> Candidate:
        """Each refit chooses its own count, so one that hangs on chance lowers the stability."""
        counts = [k for k in constants.SEGMENT_COUNTS if k <= most] or [most]
        first = max((k for k in counts if not self._price(k)), default=counts[0])
        rising = range(first, counts[-1] + 1)
        fits = Lookahead([partial(self._fit, k) for k in rising], 2)
        for at, k in enumerate(rising):
            self._segments(k, fits, at)
            # Each segment adds less than the last. So only falling gains end it, and no mere dip.
            if at and self._gain(k) < self._gain(k - 1) and any(map(self._has_room, self._found)):
                break
        for k in reversed(range(2, first)):
            chosen = self._count()
            if self._has_room(chosen) and (chosen in self._firm or k < counts[0]):
                break
            self.of(k)
        labels = [self._found[self._count(fit)].labels[fit] for fit in range(VECTOR)]
        return Candidate(labels[0], self._spec, labels[1:])

    def _count(self, fit: int = 0) -> int:
        """The count that gains most, or the next below it that refits reproduce, if near."""
        counts = [k for k in self._found if self._has_room(k, fit)] or list(self._found)
        best = max(counts, key=lambda k: self._gain(k, fit))
        least_gain = self._gain(best, fit) - constants.DISTINCT_NATS  # or groups would merge
        near = (k for k in counts if k <= best and self._gain(k, fit) > least_gain)
        return max(self._firm.intersection(near), default=best)

    def _has_room(self, k: int, fit: int = 0) -> bool:
        """Is none of the segments tiny?"""
        sizes = np.bincount(self._found[k].labels[fit], minlength=k)
        return bool(sizes.min() >= self._smallest * sizes.sum())

    def _gain(self, k: int, fit: int = 0) -> float:
        return float(self._found[k].likelihoods[fit]) - self._price(k)

    def _price(self, k: int) -> float:
        """The more rows there are, the less the usual segments cost, and at last nothing."""
        discount = min(len(self._sample.labels) / constants.ENOUGH_ROWS, 1) ** 2
        # A basket says so little that no segment could pay, however well it divides the items.
        free = k if self._columns.mostly_baskets else min(k, constants.USUAL_SEGMENTS)
        return constants.CLUSTER_PRICE * (k - discount * free)

    def _segments(self, k: int, fits: Lookahead[Arrays], at: int) -> _Segments:
        if k not in self._found:
            arrays = self._step(f"{k} segments", partial(fits.take, at))
            self._found[k] = _Segments(**arrays)
            # Short baskets lie between segments however firm those are, so refits agree less.
            is_firm = self.of(k).stability.overall >= constants.REPRODUCIBLE_FROM
            if is_firm or self._columns.mostly_baskets:
                self._firm.add(k)
        return self._found[k]

    def _fit(self, k: int) -> Arrays:
        random = np.random.default_rng([self._seed, k])
        stats = self._columns.stats
        room = VECTOR * VECTOR * max(k, constants.SEGMENT_COUNTS[-1])  # EM takes many steps
        sample = SearchSample.of(self._sample, stats, self._spec, room, random)
        share = _refit_share(sample.number, stats.filled)
        dice = np.random.default_rng([self._seed, 0]).random((sample.number, VECTOR))
        seen = (dice < share).astype(np.float32)
        seen[:, 0] = 1
        return fit_segments(sample, k, min(self._smallest, 0.5 / k), seen, random)

    @cached_property
    def _spec(self) -> ModelSpec:
        """Baskets get equal priors, or the largest segment would swallow the rest."""
        return replace(self._columns.for_segments(), equal_priors=self._columns.mostly_baskets)


def _refit_share(sampled: int, rows: int) -> float:
    """The share of the sample on which a refit differs as much as a new fit on most rows would.

    In a large table, that fit would draw a wholly different sample.
    """
    other = min(sampled, constants.REFIT_SHARE * rows)
    return 1 / (2 + sampled / other - 2 * sampled / rows)
