"""Does a sample have natural groups?

A mixture explains every tie between columns by more clusters, so it finds some in any real table.
They are natural groups if they are clearly apart, if the columns are unrelated within them, and if
searches on smaller resamples find the same ones: their count does not grow with the sample.
"""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.candidate import Candidate
from streamclust.algorithms.auto.columns import Columns
from streamclust.algorithms.auto.mixture import Mixture, SearchSample
from streamclust.algorithms.auto.placement import score_table
from streamclust.algorithms.auto.search import Limits, search_afresh, search_on
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.auto.stability import Stability
from streamclust.algorithms.base import Arrays, Step
from streamclust.algorithms.core.batches import unlabelled
from streamclust.algorithms.core.cursor import Batch, Labels


class GroupSearch:
    """Quick searches on resamples come first, and spare most real tables the full one."""

    def __init__(
        self,
        batch: Batch,
        columns: Columns,
        limits: Limits,
        is_line: bool,
        seed: int,
        step: Step,
        budget: float,
    ) -> None:
        """`is_line` says that one level explains the ties, as slices of it would.

        `budget` is that of each quick search.
        """
        self._columns = columns
        self._limits = limits
        self._step = step
        self._seed = seed
        self._budget = budget
        random = np.random.default_rng(seed)
        room = limits.most + constants.MOST_PROPOSED
        batch = _thinned(batch, columns, random)
        recoded = partial(SearchSample.of, batch, columns.stats, clusters=room, random=random)
        self._spec = columns.for_search()
        self._sample = recoded(self._spec)
        self._first = self._refit(limits, "first")
        self._tied = columns.tied_within(self._first.drawn, self._spec)
        if self._tied:
            self._spec = replace(self._spec, left_out=[*self._spec.left_out, *self._tied])
            self._sample = recoded(self._spec)
            self._first = self._refit(limits, "untied")
        self._may_hide_ties = is_line or bool(self._tied)

    def free(self) -> tuple[Candidate, bool]:
        """The groups of any count, and whether they show that the rows have some structure."""
        best = self._first
        refits: list[Labels] = []
        if self._is_apart(best, leeway=2) or _is_overfull(best):
            best, refits = self._confirmed(best, self._limits, "free")
        found = self._judged(best, refits)
        if _is_overfull(best):  # some groups share a cluster, but the rest are found
            is_firm = np.median(found.stability.by_cluster) >= constants.FIRM_CLUSTER
            found = found._replace(apart=bool(is_firm), natural=bool(is_firm))
        # No bell curve fits exactly, so clusters gain a little even on unrelated numbers.
        is_telling = found.apart or self._sample.baskets or not self._spec.numbers
        return found, is_telling and best.score > constants.DECISIVE_NATS and best.clusters > 1

    def rules_out(self, k: int) -> bool:
        """Has it already found more than k clusters, which are no groups?"""
        is_apart = self._is_apart(self._first, leeway=2)
        return self._first.clusters > k and not is_apart

    @property
    def suits_the_rows(self) -> bool:
        """Are the rows categories, in clear groups without strong ties? Those beat segments."""
        is_drowned = self._columns.shortening.min() < 1  # a search has no weights
        if self._spec.numbers or self._tied or is_drowned or self._first.clusters == 1:
            return False
        has_ties = self._columns.any_tie_within(self._first.drawn, self._spec)
        return self._first.clarity() >= constants.LEAST_CLARITY and not has_ties

    def of(self, k: int) -> Candidate:
        """The best k groups. There can be fewer, if rows are alike."""
        limits = Limits(k, k, self._limits.smallest)
        return self._judged(*self._confirmed(self._refit(limits, f"{k} first"), limits, f"{k}"))

    def _confirmed(self, first: Mixture, limits: Limits, name: str) -> tuple[Mixture, list[Labels]]:
        """The search on all rows and the labels of two refits, unless those disagree already."""
        refits = [first.labels(), self._refit(limits, f"{name} second").labels()]
        agreement = Stability.of(refits[0], refits[1:], first.clusters).overall
        if agreement < constants.FIRM_CLUSTER and not _is_overfull(first):
            return first, refits[1:]

        def go_on(random: Generator) -> Labels:
            return search_on(first, limits, random).labels()

        return self._mixture(f"{name} whole", go_on), refits

    def _judged(self, mixture: Mixture, refits: list[Labels]) -> Candidate:
        spec = replace(self._spec, weights=self._columns.weights(mixture.drawn))
        found = Candidate(mixture.labels(), spec, refits)
        stability = found.stability.overall
        is_firm = (
            stability >= constants.REPRODUCIBLE_FROM and mixture.score > constants.DECISIVE_NATS
        )
        apart = is_firm and self._is_apart(mixture, leeway=1)
        natural = apart and stability >= constants.NATURAL_FROM
        # Where refits leave some doubt, a tiny cluster is more likely a flaw than a group.
        apart &= natural or found.smallest_share >= constants.SMALLEST_SEGMENT
        return found._replace(apart=apart, natural=natural)

    def _is_apart(self, mixture: Mixture, leeway: float) -> bool:
        if mixture.clarity() < self._needed_clarity(mixture):
            return False
        return self._columns.leftover(mixture.drawn, self._spec) <= leeway

    def _needed_clarity(self, mixture: Mixture) -> float:
        if not self._columns.can_tell(mixture.drawn, self._spec):
            return (1 + constants.LEAST_CLARITY_IN_DOUBT) / 2
        is_doubtful = self._may_hide_ties or self._tile_a_plane(mixture)
        return constants.LEAST_CLARITY_IN_DOUBT if is_doubtful else constants.LEAST_CLARITY

    def _tile_a_plane(self, mixture: Mixture) -> bool:
        """Do many clusters of numbers differ along just two axes, as slices of two traits would?"""
        if mixture.clusters <= 4 or 2 * len(self._spec.numbers) <= self._columns.searched:
            return False
        rows, sums, _ = mixture.counts.moments
        spreads = np.linalg.svd(sums / np.sqrt(rows.clip(min=1)), compute_uv=False) ** 2
        return bool(spreads[2:].sum() < constants.LEFTOVER_SHARE * spreads.sum())

    def _refit(self, limits: Limits, name: str) -> Mixture:
        """A quick search on a resample, and then all rows placed by its model."""
        sample = self._sample
        size = math.ceil(constants.REFIT_SHARE * sample.number)
        if not sample.baskets:  # a basket says so little that it takes all of those
            size = min(size, max(constants.ENOUGH_ROWS, 10 * limits.fewest))
        limits = limits._replace(smallest=max(limits.smallest * size / sample.number, 2))

        def refit(random: Generator) -> Labels:
            resample = sample.subset(random.permutation(sample.number)[:size], random)
            found = search_afresh(resample, limits, self._budget, random)
            return score_table(found.counts, ModelSpec()).best(sample.batch).clip(min=0)

        return self._mixture(name, refit)

    def _mixture(self, name: str, find: Callable[[Generator], Labels]) -> Mixture:
        """One step. The run may pause after it, so only its labels are kept."""

        def compute() -> Arrays:
            return {"labels": find(np.random.default_rng([self._seed, zlib.crc32(name.encode())]))}

        found = self._step(f"groups within {self._budget:g}: {name}", compute)
        mixture = Mixture.of_labels(self._sample, found["labels"])
        mixture.sweep(2)
        return mixture


def _thinned(batch: Batch, columns: Columns, random: Generator) -> Batch:
    """The search has no weights, so it sees a column of half the usual weight in half the rows."""
    shares = columns.shares_to_search()[columns.stats.attributes]
    if not ((shares > 0) & (shares < 1)).any():
        return batch
    kept = random.random(len(batch.items)) < shares[batch.items]
    return unlabelled(np.append(0, kept.cumsum())[batch.offsets], batch.items[kept])


def _is_overfull(mixture: Mixture) -> bool:
    """Might there be more natural groups than a search may keep?"""
    is_full = mixture.clusters >= constants.MOST_CLUSTERS
    return is_full and mixture.clarity() >= 1 - constants.SETTLED_SHARE
