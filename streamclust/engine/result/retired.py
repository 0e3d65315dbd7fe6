"""The profiles of clusters that no longer exist, by which a group that returns is known again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.source.hashing import salt_of
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Profiles
from streamclust.util.arrays import Ints, offsets_of
from streamclust.util.hashes import Hashes

MOST_CLUSTERS = 100  # the largest are remembered
MOST_ITEMS = 500  # each with its commonest
MOST_PLANS = 4


@dataclass(frozen=True, eq=False)
class Portraits:
    """Clusters' counts under one plan, with the items as hashes, so that they outlast the night."""

    treatments: Hashes  # of the plan's columns
    counts: ClusterCounts
    columns: NDArray[np.int32]  # by pair

    @classmethod
    def of(cls, plan: Plan, profiles: Profiles) -> "Portraits":
        binned = profiles.in_bins(plan)
        items = binned.counts.items
        counts = replace(binned.counts, items=binned.vocabulary.hashes[items])
        return cls(treatments(plan), counts, binned.vocabulary.words["attribute"].to_numpy()[items])

    def without(self, ids: Ints) -> "Portraits":
        """The other clusters that have rows, cut down to what is remembered."""
        whole = self.counts
        slots = np.flatnonzero(~np.isin(whole.ids, ids) & (whole.sizes > 0))
        slots = slots[np.argsort(-whole.sizes[slots], kind="stable")[:MOST_CLUSTERS]]
        starts = offsets_of(whole.widths)
        spans = (np.arange(starts[slot], starts[slot + 1]) for slot in slots)
        kept = [span[np.argsort(whole.counts[span], kind="stable")[-MOST_ITEMS:]] for span in spans]
        pairs = np.concatenate([np.zeros(0, np.intp), *kept])
        widths = np.array(list(map(len, kept)), np.int64)
        counts = ClusterCounts(
            whole.ids[slots], whole.sizes[slots], widths, whole.items[pairs], whole.counts[pairs]
        )
        return Portraits(self.treatments, counts, self.columns[pairs])


def treatments(plan: Plan) -> Hashes:
    """For each column, a hash of all that decides which items a value gives."""
    shared = plan.separator, plan.keep_missing
    own = ((f.column.name, f.use, f.bins and list(f.bins.names), *shared) for f in plan.fields)
    return np.array([salt_of(json.dumps(each)) for each in own], np.uint64)


def remember(retired: Sequence[Portraits], leaving: Portraits, alive: Ints) -> list[Portraits]:
    """The retired clusters after a night: with those `leaving`, and without those that are back."""
    alike = [each for each in retired if np.array_equal(each.treatments, leaving.treatments)]
    others = [each for each in retired if each not in alike]
    kept = (each.without(alive) for each in (_joined([leaving, *alike]), *others))
    return [each for each in kept if len(each.counts.ids)][:MOST_PLANS]


def _joined(portraits: Sequence[Portraits]) -> Portraits:
    parts = [each.counts.arrays for each in portraits]
    arrays: dict[str, Any] = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}
    columns = np.concatenate([each.columns for each in portraits])
    return Portraits(portraits[0].treatments, ClusterCounts(**arrays), columns)
