"""What the ties between a sample's columns mean for the model: weights, and what is a number."""

from functools import cached_property

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.dependence import Dependence, tabulate
from streamclust.algorithms.auto.numbers import Floats, find_spikes
from streamclust.algorithms.auto.order import disorder
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.core.cursor import Batch, DataStats, Labels


class Columns:
    def __init__(self, sample: Batch, stats: DataStats, given: Floats, rarest: int) -> None:
        """`given` has the user's weight of each column."""
        self.stats = stats
        self.given = given
        self._rarest = rarest
        self._levels = tabulate(sample, stats)
        self._levels[given <= 0] = 0  # a column without weight counts as empty
        self._overall = Dependence.of(self._levels)
        self._disorder = disorder(self._levels, stats, self._overall)
        self._last: tuple[Labels | None, Dependence] = (None, self._overall)  # `_within`'s cache

    def for_search(self) -> ModelSpec:
        """The model of natural groups. Numbers count as categories where that is in doubt.

        A search has no weights, so it leaves out the columns that would weigh little.
        """
        left_out = np.flatnonzero(self._repeated | (self.given <= 0)).tolist()
        spikes = find_spikes(self.stats, self._amounts, for_segments=False)
        return ModelSpec(
            numbers=self._amounts, spikes=spikes, left_out=left_out, rarest=self._rarest
        )

    def for_segments(self) -> ModelSpec:
        """The model of segments. Numbers count as amounts where that is in doubt."""
        # Under a small sum of weights every row is in doubt, and the segments melt into each other.
        distinct = (self._overall.originals() == np.arange(len(self.given))) & (self.given > 0)
        shares = (self._overall.weights() * self._overall.copies())[distinct]
        total = np.sqrt(shares.sum() * len(shares))
        if self.mostly_baskets:
            total *= constants.BASKET_SHARPNESS
        else:
            total = max(constants.SHARPNESS * total, constants.LEAST_TOTAL_WEIGHT)
        return ModelSpec(
            weights=(self.weights() * self.shortening).round(6).tolist(),
            sharpness=float(total / sum(self.weights())),
            numbers=self.numbers,
            spikes=find_spikes(self.stats, self.numbers, for_segments=True),
            rarest=self._rarest,
            segments=True,
        )

    def weights(self, labels: Labels | None = None) -> list[float]:
        """By the ties in the whole sample, or by those that these clusters do not explain."""
        shares = self._overall.weights()
        if labels is not None:  # a copy is one in any cluster, even where it has a single value
            shares = np.minimum(self._within(labels).weights(), 1 / self._overall.copies())
        return list((self.given * shares).round(6).tolist())

    def shares_to_search(self) -> Floats:
        """By column: its weight as a share of the usual one, and at most 1."""
        return np.asarray((self.given / self._usual_weight).clip(max=1))

    @property
    def has_heavy(self) -> bool:
        return bool(self.given.max() > self._usual_weight)

    @property
    def _usual_weight(self) -> float:
        return float(np.median(self.given[self.given > 0])) if self.given.any() else 1

    @property
    def searched(self) -> int:
        """How many columns say something of their own."""
        return int(np.count_nonzero(~self._repeated & (self.given > 0)))

    @cached_property
    def numbers(self) -> list[int]:
        """The columns of numbers that are amounts, or may be."""
        in_doubt = [column for column, ratio in self._disorder.items() if np.isnan(ratio)]
        return sorted([*self._amounts, *in_doubt])

    @cached_property
    def distinct_numbers(self) -> list[int]:
        """Those of them that have a weight, and repeat no other."""
        return [each for each in self.numbers if self.given[each] > 0 and not self._repeated[each]]

    @property
    def mostly_baskets(self) -> bool:
        in_basket = self.stats.multivalued[self.stats.attributes]
        return bool(np.average(in_basket, weights=self.stats.counts) > 0.5)

    @cached_property
    def shortening(self) -> Floats:
        """By column: the factor that keeps a long basket from drowning the columns beside it."""
        several = self.stats.multivalued
        lengths = np.bincount(self.stats.attributes, self.stats.counts, len(several))
        beside = int(np.count_nonzero(~several & (self.given > 0)))
        items_per_row = constants.ITEMS_PER_ATTRIBUTE * max(beside, 2)
        room = items_per_row * self.stats.filled
        return np.where(several & (beside > 0), room / np.maximum(lengths, room), 1)

    @property
    def related(self) -> bool:
        """Is there any tie, beyond columns that repeat each other?"""
        information, noise = self._overall.total(~self._repeated)
        return information > constants.CHANCE_SIGMAS * noise + 2 * constants.DECISIVE_NATS

    def leftover(self, labels: Labels, spec: ModelSpec) -> float:
        """The ties that remain within these clusters, where 1 is the most for natural groups."""
        searched = self._searched(spec)
        whole, _ = self._overall.total(searched)
        left, noise = self._within(labels).total(searched)
        allowed = constants.LEFTOVER_SHARE * max(whole, 0) + constants.CHANCE_SIGMAS * noise
        return left / max(allowed, 2 * constants.DECISIVE_NATS)

    def can_tell(self, labels: Labels, spec: ModelSpec) -> bool:
        """Are there enough rows for a remaining tie to stand out from chance?"""
        searched = self._searched(spec)
        noise = constants.CHANCE_SIGMAS * self._within(labels).total(searched)[1]
        return noise <= constants.TELLING_SHARE * self._overall.total(searched)[0]

    def any_tie_within(self, labels: Labels, spec: ModelSpec) -> bool:
        return bool(self._strong_ties(labels, spec).any())

    def tied_within(self, labels: Labels, spec: ModelSpec) -> list[int]:
        """The columns to leave out so that no tie remains within clusters; none if it takes many.

        An example is a total beside its price and its months: no clustering explains that tie.
        """
        ties = self._strong_ties(labels, spec)
        tied = list[int]()
        while ties.any():
            sums = ties.sum(axis=0) + ties.sum(axis=1)
            column = len(sums) - 1 - int(sums[::-1].argmax())  # the most tied; of equals, the last
            tied.append(column)
            ties[column] = 0
            ties[:, column] = 0
        return tied if len(tied) <= constants.MOST_TIED_COLUMNS * self._searched(spec).sum() else []

    @cached_property
    def _amounts(self) -> list[int]:
        return [
            column
            for column, ratio in self._disorder.items()
            if ratio < constants.CODES_FROM_DISORDER
        ]

    @cached_property
    def _repeated(self) -> Mask:
        return self._overall.repeated(np.isin(np.arange(len(self.given)), self._amounts))

    def _strong_ties(self, labels: Labels, spec: ModelSpec) -> Floats:
        """The information in each pair of columns that are strongly tied within these clusters."""
        searched = self._searched(spec)
        within = self._within(labels)
        strong = within.related & (within.explained >= constants.STRONG_TIE_FROM)
        return np.where(strong & searched & searched[:, None], within.information, 0)

    def _searched(self, spec: ModelSpec) -> Mask:
        return ~np.isin(np.arange(len(self.given)), spec.left_out)

    def _within(self, labels: Labels) -> Dependence:
        if labels is not self._last[0]:
            self._last = labels, Dependence.of(self._levels, labels)
        return self._last[1]
