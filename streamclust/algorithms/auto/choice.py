"""From a sample to the clusters that a run starts with.

There is one candidate for each count: the natural groups if there are that many, and else the best
segments. It does not depend on whether -k asked for the count or the rule chose it.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.balancing import balance, united
from streamclust.algorithms.auto.candidate import Candidate
from streamclust.algorithms.auto.columns import Columns
from streamclust.algorithms.auto.counting import Segmenter
from streamclust.algorithms.auto.groups import GroupSearch
from streamclust.algorithms.auto.levels import Levels
from streamclust.algorithms.auto.mixture import Mixture, SearchSample
from streamclust.algorithms.auto.numbers import Floats
from streamclust.algorithms.auto.placement import score_table
from streamclust.algorithms.auto.sampling import contents_of, min_size, most_clusters, outsized
from streamclust.algorithms.auto.search import Limits
from streamclust.algorithms.auto.spec import Choice, ModelSpec, Structure
from streamclust.algorithms.base import Parameters, Step
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats, Labels
from streamclust.algorithms.core.vectors import VECTOR


class Chosen(NamedTuple):
    choice: Choice
    labels: Labels  # from 0 without gaps; equal rows share one; an outsized basket has none
    stabilities: Floats  # by cluster


def choose(sample: Batch, stats: DataStats, parameters: Parameters, step: Step) -> Chosen:
    ordinary = ~outsized(sample, sample)
    batch = take(sample, np.flatnonzero(ordinary))
    # An item that only the outsized baskets hold then counts for nothing.
    rarest = 1 + int((~ordinary).sum())
    columns = Columns(batch, stats, given_weights(parameters, stats), rarest)
    candidates = Candidates(batch, columns, parameters, step)
    found = candidates.of(parameters.clusters) if parameters.clusters else candidates.best()
    stability = found.stability
    structure: Structure = "weak"
    if found.clusters == 1 or not candidates.has_structure:
        structure = "none"
    elif found.natural:
        structure = "natural"
    elif stability.overall >= constants.REPRODUCIBLE_FROM:
        structure = "reproducible"
    has_room = found.clusters < most_clusters(parameters)
    choice = Choice(
        clusters=found.clusters,
        sample_rows=len(found.labels),
        evidence=candidates.evidence(found.labels),
        exhaustive=found.natural and not found.spec.level and has_room,
        model=found.spec,
        structure=structure,
        stability=round(stability.overall, 3),
    )
    everyone = np.full(len(ordinary), UNASSIGNED, np.int32)
    everyone[ordinary] = found.labels
    return Chosen(choice, everyone, stability.by_cluster.round(3))


def given_weights(parameters: Parameters, stats: DataStats) -> Floats:
    given = cast(Mapping[str, float], parameters.weight)
    exact = set(stats.column_names)
    folded = {name.casefold(): weight for name, weight in given.items() if name not in exact}
    return np.array([given.get(n, folded.get(n.casefold(), 1.0)) for n in stats.column_names])


class Candidates:
    def __init__(self, sample: Batch, columns: Columns, parameters: Parameters, step: Step) -> None:
        self._sample = sample
        self._columns = columns
        self._parameters = parameters
        self._step = step
        self._rows = len(sample.labels)
        self._contents = contents_of(sample, columns.stats)
        self._limits = _limits(parameters, columns.stats, self._rows)
        self._smallest_share = max(self._limits.smallest / self._rows, constants.SMALLEST_SEGMENT)
        # Too few for segments, so they keep whatever groups the search finds.
        self._has_few_rows = self._rows < constants.FEWEST_ROWS * constants.SEGMENT_COUNTS[-1]
        self._levels = Levels(sample, columns)
        self._segmenter = Segmenter(sample, columns, self._smallest_share, parameters.seed, step)

    @property
    def has_structure(self) -> bool:
        if self._columns.related or self._under_a_level:
            return True
        return self._free[1]

    def best(self) -> Candidate:
        """Natural groups keep their own count, and noise keeps one cluster."""
        most = min(self._limits.most, int(1 / self._smallest_share))
        if not self.has_structure or most < 2:
            return self.of(1)
        if self._groups.apart or self._has_few_rows:
            return self.of(self._groups.clusters)
        segments = self._segmenter.best(most)
        k = segments.clusters
        return self.of(k) if self._groups_of(k) else self._completed(segments, k)

    def of(self, k: int) -> Candidate:
        if k == 1:
            return Candidate(np.zeros(self._rows, np.int32), self._groups.spec)
        groups = self._groups_of(k)
        return self._completed(self._weighted(groups) if groups else self._segmenter.of(k), k)

    def _groups_of(self, k: int) -> Candidate | None:
        """None where segments serve better."""
        is_few = self._has_few_rows
        if not is_few and self._is_ruled_out(k):
            return None
        if k == self._groups.clusters and (self._groups.apart or is_few):
            return self._groups
        if k > constants.MOST_CLUSTERS:  # EM would take too long
            return self._search.of(k)
        if is_few or self._under_a_level or not self._search.suits_the_rows:
            return None
        if self._columns.mostly_baskets and not self._groups.apart:
            return None
        groups = self._search.of(k)
        is_firm = groups.stability.overall >= constants.REPRODUCIBLE_FROM
        is_usable = groups.clusters == k and groups.smallest_share >= self._smallest_share
        has_ties = self._columns.any_tie_within(groups.labels, groups.spec)
        return groups if is_firm and is_usable and not has_ties else None

    def _is_ruled_out(self, k: int) -> bool:
        """Under a small -k, one round spares most tables with numbers the search for groups."""
        is_small = self._parameters.clusters and k <= VECTOR  # the round proposes this many
        if not is_small or self._under_a_level or not self._columns.for_search().numbers:
            return False
        return self._search_within(budget=0).rules_out(k)

    @cached_property
    def _groups(self) -> Candidate:
        """Of any count."""
        return self._completed(self._under_a_level or self._free[0], 1)

    @cached_property
    def _under_a_level(self) -> Candidate | None:
        return self._levels.groups(self._limits.most, self._smallest_share, self._random(0))

    @cached_property
    def _free(self) -> tuple[Candidate, bool]:
        return self._search.free()

    @cached_property
    def _search(self) -> GroupSearch:
        return self._search_within(constants.QUICK_BUDGET)

    def _search_within(self, budget: float) -> GroupSearch:
        is_line = self._levels.explain_all()
        seed = self._parameters.seed
        return GroupSearch(
            self._sample, self._columns, self._limits, is_line, seed, self._step, budget
        )

    def evidence(self, labels: Labels) -> float:
        """In bits a row. It takes the same columns for any labels, so that counts compare."""
        searched = self._recoded(self._columns.for_search(), self._limits.most)
        mixture = Mixture.of_labels(searched, labels)
        mixture.sweep(2)
        return mixture.score / self._rows / math.log(2)

    def _weighted(self, groups: Candidate) -> Candidate:
        """The search cannot weigh a column more than the usual one, so a heavy one acts here.

        It shifts the groups' borders, until as many segments fit the weighted columns better.
        """
        if not self._columns.has_heavy or groups.clusters == 1:
            return groups
        spec = replace(groups.spec, left_out=())
        sample = self._recoded(spec, groups.clusters)
        labels, *refits = (
            balance(sample, spec, each, self._contents, 1, self._random(1))
            for each in (groups.labels, *groups.refits)
        )
        kept = Candidate(labels, spec, [groups.labels]).stability.overall
        natural = groups.natural and kept >= constants.NATURAL_FROM
        shifted = groups._replace(labels=labels, refits=refits, natural=natural)
        if spec.level or groups.clusters > constants.MOST_CLUSTERS:
            return shifted

        def fit(candidate: Candidate) -> float:
            table = score_table(sample.counts(candidate.labels, candidate.clusters), spec)
            return float(table.scores(sample.batch).max(axis=1).mean(dtype=np.float64))

        segments = self._segmenter.of(groups.clusters)
        is_better = fit(segments) > fit(shifted) + constants.CLUSTER_PRICE
        return segments if is_better else shifted

    def _completed(self, candidate: Candidate, fewest: int) -> Candidate:
        """Make up for clusters that -k asks for, and that the fit has left empty."""
        candidate = candidate._replace(labels=united(candidate.labels, self._contents))
        if candidate.clusters >= fewest:
            return candidate
        spec = replace(candidate.spec, equal_priors=True)
        sample = self._recoded(replace(spec, left_out=()), fewest)
        labels = balance(sample, spec, candidate.labels, self._contents, fewest, self._random(1))
        return candidate._replace(labels=labels, spec=spec)

    def _recoded(self, spec: ModelSpec, clusters: int) -> SearchSample:
        return SearchSample.of(self._sample, self._columns.stats, spec, clusters, self._random(1))

    def _random(self, purpose: int) -> Generator:
        return np.random.default_rng([self._parameters.seed, purpose])


def _limits(parameters: Parameters, stats: DataStats, rows: int) -> Limits:
    """Those of a run without -k, but with room for its count."""
    free = replace(parameters, clusters=None)
    smallest = min_size(free, stats) * rows / stats.filled
    if rows < stats.filled:  # a group can be short by chance. The passes apply all of --min-size.
        smallest -= 2 * math.sqrt(smallest)
    return Limits(1, max(most_clusters(free), most_clusters(parameters)), max(smallest, 2))
