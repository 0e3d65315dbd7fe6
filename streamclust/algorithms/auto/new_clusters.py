"""The scores that give a new group its cluster, beside those of a table that holds still."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.auto import constants, nightly
from streamclust.algorithms.auto.held import HeldScores
from streamclust.algorithms.auto.new_groups import Group
from streamclust.algorithms.auto.new_values import NewValues, room_for_values, weights_of
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.scores import GRAINS, ScoreTable, Weights, in_grains, softmax


class NewCluster(NamedTuple):
    weights: Weights  # by item of the table
    bias: float
    handicap: float  # by which the bias is below its prior


class Regrouped:
    """A sample's explained rows, and each group in its old cluster or in a new one after those."""

    def __init__(
        self,
        held: HeldScores,
        rows: Batch,
        groups: Sequence[Group],
        stats: DataStats,
        spec: ModelSpec,
        memory: int,
    ) -> None:
        self._rows = rows
        self._old = held.clusters
        self._spec = spec
        self._in_group = np.any([group.members for group in groups], axis=0)
        self.new_groups = [group.members for group in groups if group.old_slot is None]
        is_explained = held.explains(rows)
        self._protected = is_explained & ~self._in_group
        labels = np.where(is_explained, rows.labels, UNASSIGNED)
        for members, old_slot in groups:
            if old_slot is not None:
                labels[members] = old_slot
        for slot, members in enumerate(self.new_groups, self._old):
            labels[members] = slot
        features = Features(stats, memory, self._old + len(self.new_groups))
        features.add(rows._replace(labels=labels))
        self._old_sizes = features.sizes[: self._old]
        self._weights = weights_of(features, spec)

    @property
    def populated(self) -> int:
        """The old clusters that have not emptied, or all but."""
        return int(np.count_nonzero(self._old_sizes >= constants.FEWEST_ROWS))

    def values(self, held: HeldScores) -> NewValues:
        """The unknown values that repeat in the groups, with their weights in the old clusters."""
        grouped = take(self._rows, np.flatnonzero(self._in_group))
        counts = np.bincount(grouped.items, minlength=len(held.codes))
        items = np.flatnonzero(held.unknown & (counts >= constants.FEWEST_ROWS / 2))
        items = items[items < len(self._weights)][: room_for_values(held)]
        return NewValues(items, self._weights[items, : self._old])

    def cluster(self, number: int, held: HeldScores) -> NewCluster | None:
        """Scores that take a new group, and no row that its own cluster explains, if any can."""
        members = self.new_groups[number]
        weights = self._weights_beside(held, self._old + number)
        prior = self._prior(held, members)
        rows = held.translated(self._rows)
        own_scores = ScoreTable.padded(weights[:, None], np.array([prior])).scores(rows)[:, 0]
        margins = own_scores - held.table.scores(rows).max(axis=1)
        # Halfway to the group's weakest rows, to spare old rows that are not in the sample too.
        handicap = max(
            nightly.STAY_BONUS,
            np.quantile(margins[members], 0.01) / 2,
            margins[self._protected].max(initial=0) + 1 / GRAINS,
        )
        if np.median(margins[members]) <= handicap:
            return None
        return NewCluster(weights, float(in_grains(np.array(prior - handicap))), float(handicap))

    def _prior(self, held: HeldScores, members: Mask) -> float:
        """The group's bias, on the scale of the table's."""
        if self._spec.equal_priors:
            return 0
        _, [log_of_all_rows] = softmax(held.table.bias[None])
        return float(log_of_all_rows + np.log(members.mean()))

    def _weights_beside(self, held: HeldScores, slot: int) -> Weights:
        """A new cluster's weights, on the scale of the table's.

        Only differences between clusters count. So each item keeps tonight's difference from the
        old cluster in which it is now likeliest. One that no row has is as unlikely as in any.
        """
        old = held.table.weights[:, : self._old]
        items = np.flatnonzero(~held.unknown & (held.codes < len(old)))
        items = items[items < len(self._weights)]
        codes = held.codes[items]
        tonight = self._weights[items]
        likeliest = np.where(self._old_sizes > 0, tonight[:, : self._old], -np.inf).argmax(axis=1)
        difference = tonight[:, slot] - tonight[np.arange(len(items)), likeliest]
        weights: Weights = old.min(axis=1)
        weights[codes] = old[codes, likeliest] + difference
        return weights
