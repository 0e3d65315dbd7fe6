"""A model as plain data. It needs no database, never changes, and any thread may use it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.base import Algorithm, Arrays, Parameters, State, algorithm_class
from streamclust.algorithms.core.batches import unlabelled
from streamclust.algorithms.core.cursor import UNASSIGNED, DataStats
from streamclust.algorithms.core.features import Features
from streamclust.source.encoding import Block, decode
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary, features_in_bins


class Scores(NamedTuple):
    """By transaction. An id is 0 where there is none."""

    cluster_id: NDArray[np.int32]
    fit: NDArray[np.float64]  # the mean, over its items, of the share of the cluster with the item
    runner_up: NDArray[np.int32]


@dataclass(frozen=True)
class Scorer:
    plan: Plan  # from a row to its items
    vocabulary: Vocabulary  # from an item to its code
    stats: DataStats
    parameters: Parameters
    features: Arrays  # each cluster's counts and id, as `Features.to_arrays` gives them
    notes: dict[str, Any]  # what else the algorithm has learned

    def score(self, block: Block) -> Scores:
        """Rank the clusters for each transaction, by the rule that the algorithm's passes use."""
        algorithm, state = self._model
        codes = self._lookup.codes(block.words["hash"].to_numpy())
        batch = unlabelled(*decode(block.lengths, block.codes, codes))
        second = batch.labels.copy()
        if state.features.clusters:
            batch.labels[:], second = algorithm.rank(state, batch)
        unknown = np.diff(batch.offsets) == 0
        batch.labels[unknown] = second[unknown] = UNASSIGNED
        ids = np.append(self.features["ids"], 0).astype(np.int32)
        features, bins = self._in_bins
        fit = features.fit(batch._replace(items=bins[batch.items])) / np.maximum(block.lengths, 1)
        return Scores(ids[batch.labels], fit, ids[second])

    @cached_property
    def _model(self) -> tuple[Algorithm, State]:
        algorithm = algorithm_class(self.parameters.algorithm)(self.parameters, self.stats)
        features = Features.from_arrays(self.features, self.stats, self.parameters.memory)
        return algorithm, State(features, self.notes)

    @cached_property
    def _lookup(self) -> Vocabulary:
        return self.vocabulary.with_all_cells(self.plan)

    @cached_property
    def _in_bins(self) -> tuple[Features, NDArray[np.uint32]]:
        """The features as the profiles show them, and each item's code among those."""
        vocabulary, codes = self.vocabulary.in_bins(self.plan)
        if vocabulary is self.vocabulary:
            return self._model[1].features, codes
        arrays, _ = features_in_bins(self.features, self.vocabulary, self.plan)
        stats = vocabulary.stats(self.plan, self.stats.rows, self.stats.filled)
        return Features.from_arrays(arrays, stats, self.parameters.memory), codes
