"""CLOPE (Yang, Guan and You 2002): clusters whose item histograms are tall and narrow."""

from functools import cached_property
from typing import Any

import numpy as np

from streamclust.algorithms import profit
from streamclust.algorithms.base import Algorithm, State, Verdict
from streamclust.algorithms.cursor import Batch, Cursor, Labels
from streamclust.algorithms.features import Features, uniform
from streamclust.algorithms.scan import unranked, workspace


class Clope(Algorithm):
    score_name = "profit"
    uses = frozenset({"repulsion", "polish", "width"})

    @cached_property
    def powers(self) -> profit.Powers:
        widths = np.arange(1.0, len(self.census.counts) + 1)
        return np.append(0.0, widths**-self.parameters.repulsion)

    def start(self, cursor: Cursor) -> State:
        return State(Features(self.census, self.parameters.memory))

    def resume(self, cursor: Cursor, features: Features, notes: dict[str, Any]) -> State:
        return State(features)

    def sweep(self, state: State, batch: Batch) -> int:
        tally = np.array([state.features.clusters, 0, 0])
        most = self.parameters.max_clusters
        state.features.run(
            lambda table, batch, row: profit.sweep(
                table, batch, row, self.powers, most, tally, workspace(table, batch)
            ),
            batch,
        )
        return int(tally[profit.MOVED])

    def review(self, state: State, moved: int, last: bool) -> Verdict:
        return Verdict(moved == 0, state.features.compact())

    def score(self, state: State) -> float:
        features = state.features
        total = (self.powers[features.widths] * features.areas * features.sizes).sum()
        return float(total / max(1, features.sizes.sum()))

    def rank(self, state: State, batch: Batch) -> tuple[Labels, Labels]:
        table, ranks = state.features.table, unranked(batch)
        profit.rank(table, uniform(batch), self.powers, *ranks, workspace(table, batch))
        return ranks
