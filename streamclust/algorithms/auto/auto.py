"""`auto`: find the clusters on a sample, then stream the table through their naive Bayes model.

Notes: `choice`, which lasts as long as the job; `night`, whether the run began from published
clusters; `newborn`, how many clusters it added to them; `passes` so far; and after a new fit the
`stabilities` by slot. Arrays: the model of the current pass, and under -k the `anchors`: one row
a cluster that stays, so none empties.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.choice import choose
from streamclust.algorithms.auto.evidence import Counts
from streamclust.algorithms.auto.new_groups import find_new_groups
from streamclust.algorithms.auto.placement import Model, relocate
from streamclust.algorithms.auto.remarks import remarks
from streamclust.algorithms.auto.sampling import draw_sample, min_size, outsized
from streamclust.algorithms.auto.spec import Choice, ModelSpec
from streamclust.algorithms.base import Algorithm, State, Verdict
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, Cursor, Labels
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.sample import Sample
from streamclust.algorithms.core.warm_start import WarmStart


class Auto(Algorithm):
    score_name = "information"
    uses = frozenset({"clusters", "min_size", "weight"})
    measures_numbers = True

    def start(self, cursor: Cursor) -> State:
        sample = draw_sample(cursor, self.parameters)
        choice, labels, stabilities = choose(sample.rows, self.stats, self.parameters, self.step)
        features, placed = Features(self.stats, self.parameters.memory), np.flatnonzero(labels >= 0)
        notes = {"choice": choice.to_json(), "night": False, "newborn": 0}
        notes["stabilities"] = stabilities.tolist()
        return self._begin(
            features, notes, sample.take(placed), labels[placed], np.empty(0, np.int64)
        )

    def resume(self, cursor: Cursor, warm: WarmStart, notes: dict[str, Any]) -> State:
        features = warm.features
        if not features.clusters:
            return self.start(cursor)
        choice = Choice.from_json(notes["choice"])
        rarest = max(choice.model.rarest, 1 + int(outsized(warm.fresh.rows, warm.kept.rows).sum()))
        choice = choice._replace(model=choice.model._replace(rarest=rarest))
        sample, labels = find_new_groups(cursor, warm, self.parameters, choice)
        notes = {"choice": choice.to_json(), "night": True, "newborn": len(np.unique(labels))}
        return self._begin(features, notes, sample, labels, warm.firsts)

    def sweep(self, state: State, batch: Batch) -> int:
        stay_bonus = (
            constants.STAY_BONUS * state.notes["night"]
            + constants.STAY_BONUS_PER_PASS * state.notes["passes"]
        )
        targets = self._model(state).choose(batch, stay_bonus)
        np.copyto(targets, batch.labels, where=batch.pinned)
        anchors = state.arrays["anchors"] - batch.start
        anchors = anchors[(anchors >= 0) & (anchors < len(targets))]
        targets[anchors] = batch.labels[anchors]
        return relocate(state.features, batch, targets)

    def review(self, state: State, moved: int, last: bool) -> Verdict:
        notes, features = state.notes, state.features
        notes["passes"] += 1
        growing = notes["newborn"] > 0 and notes["passes"] < constants.PASSES_TO_GROW and moved > 0
        keep_all = self.parameters.clusters or (growing and not last)
        before = features.sizes.copy()
        relabel = features.compact() if keep_all else self._merge_small_clusters(state)
        if relabel is not None and "stabilities" in notes:
            parts = [np.flatnonzero(relabel == slot) for slot in range(features.slots)]
            notes["stabilities"] = [notes["stabilities"][p[before[p].argmax()]] for p in parts]
        self._learn(state)
        share = constants.SETTLED_AT_NIGHT if notes["night"] else constants.SETTLED
        return Verdict(moved <= share * self.stats.filled and not growing, relabel)

    def score(self, state: State) -> float:
        """The mutual information of cluster and item, in bits per item occurrence."""
        slots, items, counts = state.features.pairs()
        areas, totals = state.features.areas, np.bincount(items, counts)
        lifts = counts / areas[slots] / (totals[items] / areas.sum())
        return float((counts * np.log2(lifts)).sum() / areas.sum())

    def rank(self, state: State, batch: Batch) -> tuple[Labels, Labels]:
        model = self._model(state)
        best = model.choose(batch._replace(labels=np.full_like(batch.labels, UNASSIGNED)))
        return best, model.choose(batch._replace(labels=best), stay_bonus=-np.inf)

    def remarks(self, state: State) -> list[str]:
        return list(remarks(state, self.parameters))

    def _begin(
        self,
        features: Features,
        notes: dict[str, Any],
        sample: Sample,
        labels: Labels,
        anchors: NDArray[np.int64],
    ) -> State:
        """The state in which the sample's rows have been given these labels."""
        features.extend(int(labels.max(initial=UNASSIGNED)) + 1)
        relocate(features, sample.rows, labels)
        anchors = np.append(anchors, sample.positions[np.unique(labels, return_index=True)[1]])
        arrays = {"anchors": anchors if self.parameters.clusters else anchors[:0]}
        order = np.argsort(sample.positions)
        state = State(
            features, notes | {"passes": 0}, arrays, sample.positions[order], labels[order]
        )
        self._learn(state)
        return state

    def _learn(self, state: State) -> None:
        spec = _spec(state)
        state.arrays |= Model.of(Counts.of(state.features, spec), spec)._asdict()

    def _model(self, state: State) -> Model:
        if "weights" not in state.arrays:  # a published model is stored without its arrays
            self._learn(state)
        return Model(state.arrays["weights"], state.arrays["bias"])

    def _merge_small_clusters(self, state: State) -> Labels | None:
        """Merge each cluster that is too small into the large one that suits it best."""
        features, sizes = state.features, state.features.sizes
        hosts = sizes >= min_size(self.parameters, self.stats)
        hosts[sizes.argmax()] = True
        too_small = (sizes > 0) & ~hosts & ~((features.ids != 0) & self.parameters.freeze)
        if not too_small.any():
            return features.compact()
        counts = Counts.of(features, _spec(state))
        gains = np.where(hosts, counts.merge_gains(counts.evidence()[1]), -np.inf)
        stays = (sizes > 0) & ~too_small
        relabel = np.where(stays, np.cumsum(stays) - 1, UNASSIGNED).astype(np.int32)
        relabel[too_small] = relabel[gains[too_small].argmax(axis=1)]
        features.ids[too_small] = 0  # or a new host would inherit one
        features.relabel(relabel)
        return relabel


def _spec(state: State) -> ModelSpec:
    return Choice.from_json(state.notes["choice"]).model
