"""HCLOPE (Li, Le and Wang 2016): CLOPE's profit, raised by merging, whatever the row order.

Distinct transactions are agglomerated in memory, each standing for all its copies, which is
exactly the article's algorithm. If there are too many, a sample of them is, chosen by content.
One pass then hands out the labels: a row outside the sample joins the sample's cluster that
gains most by it. Those clusters stay frozen meanwhile, so no row affects another.
"""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from streamclust.algorithms.base import Arrays, State, Verdict
from streamclust.algorithms.clope.clope import Clope, ClopeNotes
from streamclust.algorithms.clope.graph import Leaves
from streamclust.algorithms.clope.merging import agglomerate
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.algorithms.core.cursor import Batch, Cursor, Labels
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.sample import Sample, Sampler, by_content
from streamclust.algorithms.core.warm_start import WarmStart, is_fresh
from streamclust.util.hashes import Hashes

EXACT_ROWS = 15_000  # distinct transactions
EXACT_ITEMS = 5_000_000  # item occurrences in them
_BUCKETS = 2**20


class Hclope(Clope):
    """`state.arrays` holds the frozen clusters until the pass that places the rows has ended."""

    uses = frozenset({"repulsion", "polish"})

    # The frozen clusters as features, cached so that each batch need not rebuild them.
    _thawed: tuple[Arrays, State[ClopeNotes]] | None = None

    def start(self, cursor: Cursor) -> State[ClopeNotes]:
        return self._grow(cursor, Features(self.stats, self.parameters.memory))

    def resume(self, cursor: Cursor, warm: WarmStart, notes: ClopeNotes) -> State[ClopeNotes]:
        return self._grow(cursor, warm.features)

    def _grow(self, cursor: Cursor, features: Features) -> State[ClopeNotes]:
        """Agglomerate the unassigned rows, among themselves and into the existing clusters."""
        sample, complete = self._sample(cursor)
        slots = features.slots
        leaves = Leaves.of_clusters(features, np.ones(slots, np.bool_))
        leaves = leaves.with_rows(sample.rows, sample.weights)
        clusters, capped = agglomerate(leaves, self._goal(components=True), self.step)
        # The existing clusters come first, in their order; the new ones follow the last slot.
        places = np.append(np.flatnonzero(features.sizes), slots + np.arange(len(sample.weights)))
        sample.rows.labels[:] = places[clusters[slots:]]
        frozen = features.copy()
        frozen.add_copies(sample.rows, sample.weights)
        features.extend(frozen.slots)

        hashes = self._hashes(sample.rows)
        order = np.argsort(hashes)
        arrays = frozen.counts().arrays
        arrays.update(hashes=hashes[order], labels=sample.rows.labels[order])
        return State(features, ClopeNotes(bool(capped), sampled=not complete), arrays)

    def sweep(self, state: State[ClopeNotes], batch: Batch) -> int:
        if not state.arrays:
            return super().sweep(state, batch)
        waiting = np.flatnonzero(is_fresh(batch) & (np.diff(batch.offsets) > 0))
        rows = batch if len(waiting) == len(batch.labels) else take(batch, waiting)
        known = state.arrays["hashes"]
        hashes = self._hashes(rows)
        nearest = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        rows.labels[:] = state.arrays["labels"][nearest]
        if state.notes.sampled:
            ranked, _ = self.rank(self._thaw(state.arrays), rows)
            np.copyto(rows.labels, ranked, where=known[nearest] != hashes)
        state.features.add(rows)
        batch.labels[waiting] = rows.labels
        return len(waiting)

    def review(self, state: State[ClopeNotes], moved: int, last: bool) -> Verdict:
        if not state.arrays:
            return super().review(state, moved, last)
        state.arrays = {}
        self._thawed = None
        relabel = self._merge(state, self._frozen(state.features), components=True)
        return Verdict(not self.parameters.polish, relabel)

    def reconcile(self, state: State[ClopeNotes], new_slots: Labels) -> Labels | None:
        return None if state.arrays else super().reconcile(state, new_slots)

    def remarks(self, state: State[ClopeNotes]) -> list[str]:
        remarks = super().remarks(state)
        if state.notes.sampled:
            remarks.append(
                "There were too many distinct rows to merge them all, so a sample of them was "
                "merged and the others were placed in its clusters."
            )
        return remarks

    @cached_property
    def _hashes(self) -> Callable[[Batch], Hashes]:
        return by_content(self.parameters.seed, len(self.stats.counts))

    def _sample(self, cursor: Cursor) -> tuple[Sample, bool]:
        """Distinct unassigned transactions, and whether that is all of them.

        If not, a second reading favours the frequent ones, so that no large group of equal rows
        is missed. The first reading estimates frequencies by counting hashes in buckets.
        """
        buckets = np.zeros(_BUCKETS, np.uint64)

        def counted(batch: Batch) -> Hashes:
            hashes = self._hashes(batch)
            np.add.at(buckets, hashes[is_fresh(batch)] % _BUCKETS, np.uint64(1))
            return hashes

        def favoured(batch: Batch) -> Hashes:
            hashes = self._hashes(batch)
            return hashes // np.maximum(buckets[hashes % _BUCKETS], 1)

        sampler = Sampler(counted, EXACT_ROWS, EXACT_ITEMS, is_fresh)
        sample = sampler.read(cursor)
        if sampler.complete:
            return sample, True
        return Sampler(favoured, EXACT_ROWS, EXACT_ITEMS, is_fresh).read(cursor), False

    def _thaw(self, arrays: Arrays) -> State[ClopeNotes]:
        thawed = self._thawed
        if thawed is None or thawed[0] is not arrays:
            own: dict[str, Any] = {f.name: arrays.get(f.name) for f in fields(ClusterCounts)}
            counts = ClusterCounts(**own)
            features = Features.of(counts, self.stats, self.parameters.memory)
            thawed = (arrays, State(features, ClopeNotes()))
            self._thawed = thawed
        return thawed[1]
