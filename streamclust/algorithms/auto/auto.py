"""`auto`: find the clusters on a sample, then stream the table through their naive Bayes model.

The table of scores stays the same for a whole pass, and that of the last pass is published. In a
new fit no row favours its own cluster, so that table gives each row its id.

The state's arrays are the table's `weights` and `bias`, and under -k the positions of the `anchors`
with their `anchor_offsets` and `anchor_items`.
"""

import json
from dataclasses import asdict, replace

import numpy as np

from streamclust.algorithms.auto import constants, nightly
from streamclust.algorithms.auto.adapting import adapt_clusters
from streamclust.algorithms.auto.anchors import pick_anchors, winning_anchors
from streamclust.algorithms.auto.choice import choose
from streamclust.algorithms.auto.evidence import DenseCounts
from streamclust.algorithms.auto.placement import relocate, table_of
from streamclust.algorithms.auto.remarks import remarks
from streamclust.algorithms.auto.sampling import draw_sample, min_size, outsized
from streamclust.algorithms.auto.spec import AutoNotes
from streamclust.algorithms.base import Algorithm, Findings, GainFormula, State, Verdict
from streamclust.algorithms.core.batches import take, unlabelled
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, Cursor, Labels
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.sample import Sample
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.algorithms.core.warm_start import WarmStart
from streamclust.util.arrays import Ints


class Auto(Algorithm[AutoNotes]):
    score_name = "information"
    uses = frozenset({"clusters", "min_size", "weight", "row_weight", "adapt"})
    notes_type = AutoNotes
    holds_still = True
    measures_numbers = True

    def start(self, cursor: Cursor) -> State[AutoNotes]:
        sample = draw_sample(cursor, self.parameters)
        choice, labels, stabilities = choose(sample.rows, self.stats, self.parameters, self.step)
        placed = np.flatnonzero(labels != UNASSIGNED)
        sample = sample.take(placed)
        features = Features(self.stats, self.parameters.memory)
        # Slots follow the table's order, so that the seed does not number clusters of equal size.
        in_order = labels[placed][np.argsort(sample.positions)]
        order = np.argsort(np.unique(in_order, return_index=True)[1])
        notes = AutoNotes(choice, stabilities=stabilities[order].tolist())
        slots = np.argsort(order).astype(np.int32)
        state = self._begin(features, notes, sample, slots[labels[placed]])
        if self.parameters.clusters:
            self._anchor(state, sample)
            winners = np.unique(_current(state).best(sample.rows))
            if len(winners) < features.clusters:  # a small cluster would win no row
                notes.choice = replace(choice, model=replace(choice.model, equal_priors=True))
                _learn(state)
        return state

    def follow(self, notes: AutoNotes, table: ScoreTable, is_final: bool) -> State[AutoNotes]:
        """Begin from a whole fit on a sample. If its table `is_final`, one pass places the rows."""
        features = Features(self.stats, self.parameters.memory, len(notes.stabilities))
        arrays = {"anchors": np.empty(0, np.int64), **table._asdict()}
        return State(features, replace(notes, passes=0, closing=is_final, exact=False), arrays)

    def resume(self, cursor: Cursor, warm: WarmStart, notes: AutoNotes) -> State[AutoNotes]:
        if not warm.features.clusters:
            return self.start(cursor)
        spec = notes.choice.model
        rarest = max(spec.rarest, 1 + int(outsized(warm.fresh.rows, warm.kept.rows).sum()))
        choice = replace(notes.choice, model=replace(spec, rarest=rarest))
        sample, labels = adapt_clusters(cursor, warm, self.parameters, choice)
        notes = AutoNotes(choice, night=True, newborn=len(np.unique(labels)))
        state = self._begin(warm.features, notes, sample, labels)
        if self.parameters.clusters:
            self._anchor(state, sample)
            state.arrays["anchors"] = np.append(warm.firsts, state.arrays["anchors"])
        return state

    def sweep(self, state: State[AutoNotes], batch: Batch) -> int:
        targets = _current(state).choose(batch, nightly.STAY_BONUS if state.notes.night else 0)
        np.copyto(targets, batch.labels, where=batch.pinned)
        anchors = state.arrays["anchors"] - batch.start
        anchors = anchors[(anchors >= 0) & (anchors < len(targets))]
        if (targets[anchors] != batch.labels[anchors]).any():
            state.tally["anchored"] = 1
            targets[anchors] = batch.labels[anchors]
        return relocate(state.features, batch, targets)

    def review(self, state: State[AutoNotes], moved: int, last: bool) -> Verdict:
        notes = state.notes
        features = state.features
        notes.passes += 1
        growing = notes.newborn > 0 and notes.passes == 1 and moved > 0  # from its sampled rows
        sizes = features.sizes.copy()
        has_any_size = self.parameters.clusters or self.parameters.row_weight
        if has_any_size or (growing and not last):
            relabel = features.compact()
        else:
            relabel = self._merge_small_clusters(state)
        if relabel is not None:
            _follow_merges(state, relabel, sizes)
        is_plain = not notes.night and features.clusters == np.count_nonzero(sizes)
        notes.exact = bool(is_plain and not state.tally)
        state.tally = {}

        share = nightly.SETTLED_AT_NIGHT if notes.night else constants.SETTLED_SHARE
        done = notes.closing or (moved <= share * self.stats.filled and not growing)
        if done and not notes.night:
            notes.closing = True
            done = bool(is_plain)
        if not (done or last):
            _learn(state)
        return Verdict(done, relabel)

    def score(self, state: State[AutoNotes]) -> float:
        return state.features.counts().information()

    def rank(self, state: State[AutoNotes], batch: Batch) -> tuple[Labels, Labels]:
        table = _current(state)
        best = table.best(batch)
        return best, table.choose(batch._replace(labels=best), stay_bonus=-np.inf)

    def rule(self, state: State[AutoNotes]) -> GainFormula:
        return GainFormula.of(_current(state), len(self.stats.counts))

    def table(self, state: State[AutoNotes]) -> ScoreTable:
        arrays = state.arrays
        if state.notes.exact or state.notes.night or "anchor_items" not in arrays:
            return _current(state)
        anchors = unlabelled(arrays["anchor_offsets"], arrays["anchor_items"])
        slots = np.arange(len(anchors.labels), dtype=np.int32)
        return winning_anchors(_current(state), anchors, slots)

    def is_exact(self, state: State[AutoNotes]) -> bool:
        return state.notes.exact

    def findings(self, state: State[AutoNotes], ids: Ints) -> Findings:
        choice = state.notes.choice
        weights = zip(self.stats.names, choice.model.weights, strict=False)
        return Findings(
            structure=choice.structure,
            stability=choice.stability,
            cluster_stability=dict(zip(ids.tolist(), state.notes.stabilities, strict=False)),
            weights={name: round(weight, 3) for name, weight in weights},
            choice=json.loads(json.dumps(asdict(choice))),
        )

    def remarks(self, state: State[AutoNotes]) -> list[str]:
        return list(remarks(state, self.parameters))

    def _begin(
        self, features: Features, notes: AutoNotes, sample: Sample, labels: Labels
    ) -> State[AutoNotes]:
        """Give the sample's rows these labels, and return the state in which they have them."""
        features.extend(int(labels.max(initial=UNASSIGNED)) + 1)
        relocate(features, sample.rows, labels)
        order = np.argsort(sample.positions)
        arrays = {"anchors": np.empty(0, np.int64)}
        state = State(features, notes, arrays, sample.positions[order], labels[order])
        _learn(state)
        return state

    def _anchor(self, state: State[AutoNotes], sample: Sample) -> None:
        chosen = pick_anchors(_current(state), sample.rows)
        rows = take(sample.rows, chosen)
        state.arrays["anchors"] = sample.positions[chosen]
        state.arrays["anchor_offsets"] = rows.offsets
        state.arrays["anchor_items"] = rows.items

    def _merge_small_clusters(self, state: State[AutoNotes]) -> Labels | None:
        """Merge each cluster that is too small into the large one that suits it best."""
        features = state.features
        sizes = features.sizes
        hosts = sizes >= min_size(self.parameters, self.stats)
        hosts[sizes.argmax()] = True
        too_small = (sizes > 0) & ~hosts & ~((features.ids != 0) & self.parameters.freeze)
        if not too_small.any():
            return features.compact()
        counts = DenseCounts.of(features, state.notes.choice.model)
        gains = np.where(hosts, counts.merge_gains(counts.evidence()[1]), -np.inf)
        stays = (sizes > 0) & ~too_small
        relabel = np.where(stays, np.cumsum(stays) - 1, UNASSIGNED).astype(np.int32)
        relabel[too_small] = relabel[gains[too_small].argmax(axis=1)]
        features.ids[too_small] = 0  # or a new host would inherit one
        features.relabel(relabel)
        return relabel


def _current(state: State[AutoNotes]) -> ScoreTable:
    return ScoreTable(state.arrays["weights"], state.arrays["bias"])


def _learn(state: State[AutoNotes]) -> None:
    state.arrays |= table_of(state.features, state.notes.choice.model)._asdict()


def _follow_merges(state: State[AutoNotes], relabel: Labels, old_sizes: Ints) -> None:
    """Each cluster takes the scores and the stability of its largest part."""
    parts = [np.flatnonzero(relabel == slot) for slot in range(state.features.slots)]
    largest = [int(part[old_sizes[part].argmax()]) for part in parts]
    weights, bias = _current(state)
    state.arrays |= ScoreTable.padded(weights[:, largest], bias[largest])._asdict()
    if state.notes.stabilities:
        state.notes.stabilities = [state.notes.stabilities[slot] for slot in largest]
