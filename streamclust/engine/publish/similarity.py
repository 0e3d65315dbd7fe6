"""How alike tonight's clusters are to the published ones, by their items alone.

A cluster is the unit vector of its item counts. Items that every cluster has make all cosines
high, so the cosine is also taken around the mean of all clusters, where only differences count.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core.features import Features
from streamclust.engine.result import Result
from streamclust.engine.snapshot import Snapshot
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary

Floats = NDArray[np.float64]


class _Vectors(NamedTuple):
    """Sparse, slot after slot."""

    slots: NDArray[Any]
    items: NDArray[Any]
    values: Floats
    length: int  # in slots

    def scaled(self) -> "_Vectors":
        norms = np.sqrt(np.bincount(self.slots, self.values**2)).clip(min=1)
        return self._replace(values=self.values / norms[self.slots])

    def dot(self, dense: Floats) -> Floats:
        return np.bincount(self.slots, self.values * dense[self.items], self.length).astype(float)


def cosines(
    snapshot: Snapshot, features: Features, previous: Result, slots: list[int]
) -> Iterator[tuple[Floats, Floats]]:
    """For each of these slots, the plain and the centred cosine with every published slot."""
    stored, pairs = previous.features, features.pairs()
    codes = snapshot.vocabulary.codes(previous.vocabulary.hashes)
    codes = np.where(codes < 0, len(snapshot.vocabulary) + np.arange(len(codes)), codes)  # now gone
    counts = pairs.counts * _shared(snapshot.vocabulary, snapshot.plan, previous.plan)[pairs.items]
    new = _Vectors(pairs.slots, pairs.items, counts, features.slots).scaled()
    counts = (
        stored["counts"]
        * _shared(previous.vocabulary, previous.plan, snapshot.plan)[stored["items"]]
    )
    old_slots = np.repeat(np.arange(len(stored["widths"])), stored["widths"])
    old = _Vectors(old_slots, codes[stored["items"]], counts, len(stored["widths"])).scaled()

    size = len(snapshot.vocabulary) + len(codes)
    mean = sum(np.bincount(each.items, each.values, size) for each in (new, old))
    mean = np.asarray(mean) / (features.clusters + previous.summary.clusters)
    ours, theirs, square = new.dot(mean), old.dot(mean), mean @ mean
    for slot in slots:
        own, dense = slice(*np.searchsorted(new.slots, [slot, slot + 1])), np.zeros(size)
        dense[new.items[own]] = new.values[own]
        plain = old.dot(dense)
        spread = np.sqrt(np.abs((1 - 2 * ours[slot] + square) * (1 - 2 * theirs + square)))
        yield plain, (plain - ours[slot] - theirs + square) / spread.clip(min=1e-9)


def treatments(plan: Plan) -> list[object]:
    """For each column, all that decides which items a value gives."""
    return [(f.column.name, f.use, f.bins, plan.separator, plan.keep_missing) for f in plan.fields]


def _shared(vocabulary: Vocabulary, plan: Plan, other: Plan) -> Floats:
    """1 for the items of a column that the other plan treats alike, and 0 for the rest."""
    theirs = treatments(other)
    alike = np.array([treatment in theirs for treatment in treatments(plan)], float)
    shared: Floats = alike[vocabulary.words["attribute"].to_numpy()]
    return shared
