"""Giving clusters their public ids, so that an id keeps its meaning from night to night.

A cluster that was carried over has its id already. After a refit, a cluster takes the id of the
old one with which it shares most rows. Failing that, it takes the id of an old cluster with the
same profile, whose rows have all been replaced, or with the same members, which have all changed.
Any other gets an id that was never used.
"""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.features import Features
from streamclust.engine.cursor import Decoder, stored_blocks, unchanged_ids
from streamclust.engine.model import Model
from streamclust.engine.work import Work
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary
from streamclust.store.blobs import Part

MIN_OVERLAP = 0.1  # of the smaller cluster: a few strays pass on no id
MIN_LIKENESS = 0.95  # the cosine between two clusters' item counts
_LOOKED_AT = 1000  # the largest clusters whose profiles are compared

Claim = tuple[float, int, int]  # its strength, a slot and an old id


def assign_ids(work: Work, features: Features, next_id: int) -> NDArray[np.int64]:
    """The id of each slot; 0 for a free one."""
    ids, previous = np.where(features.sizes > 0, features.ids, 0), work.previous
    refitted = work.progress.matched and not work.progress.warm
    if previous and refitted:
        _claim(ids, _by_overlap(work, features, previous))
    if previous:
        _claim(ids, _by_profile(work, features, previous, ids))
    if previous and refitted and work.progress.changed and len(_unnamed(features, ids)):
        _claim(ids, _by_members(work, features, previous))
    fresh = _unnamed(features, ids)
    ids[fresh] = next_id + np.arange(len(fresh))
    return ids


def _unnamed(features: Features, ids: NDArray[np.int64]) -> NDArray[np.intp]:
    """The clusters without an id, largest first."""
    slots = np.flatnonzero((features.sizes > 0) & (ids == 0))
    return slots[np.argsort(-features.sizes[slots], kind="stable")]


def _claim(ids: NDArray[np.int64], candidates: Iterable[Claim]) -> None:
    """Pair slots with old ids, the strongest claim first."""
    taken = set(ids.tolist())
    for _, slot, old_id in sorted(candidates, key=lambda claim: (-claim[0], *claim[1:])):
        if not ids[slot] and old_id not in taken:
            ids[slot] = old_id
            taken.add(old_id)


def _by_overlap(work: Work, features: Features, previous: Model) -> list[Claim]:
    # A changed row says little of its old cluster, unless it is the plan that changed.
    same_columns = _treatments(work.plan) == _treatments(previous.plan)
    return [
        (count, slot, old_id)
        for count, slot, old_id in _overlaps(work, only_unchanged=same_columns)
        if count >= MIN_OVERLAP * min(features.sizes[slot], previous.summary.sizes[old_id])
    ]


def _by_members(work: Work, features: Features, previous: Model) -> list[Claim]:
    """Most of both clusters, which keys that were merely dealt out anew do not reach."""
    return [
        (count, slot, old_id)
        for count, slot, old_id in _overlaps(work, only_unchanged=False)
        if count > max(features.sizes[slot], previous.summary.sizes[old_id]) / 2
    ]


def _overlaps(work: Work, only_unchanged: bool) -> list[Claim]:
    decoder = Decoder.of(work)
    shared: Counter[int] = Counter()
    for place, block in stored_blocks(work, Part.BEFORE, *decoder.label_parts):
        labels, _ = decoder.labels(block, place)
        old_ids = unchanged_ids(block) if only_unchanged else block["old_ids"].astype(np.int64)
        pairs = (labels.astype(np.int64) << 32 | old_ids)[(labels >= 0) & (old_ids > 0)]
        pairs, counts = np.unique(pairs, return_counts=True)
        shared.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
    return [(count, *divmod(pair, 2**32)) for pair, count in shared.items()]


def _by_profile(
    work: Work, features: Features, previous: Model, ids: NDArray[np.int64]
) -> list[Claim]:
    old = previous.features
    unclaimed = (old["sizes"] > 0) & ~np.isin(old["ids"], ids)
    unnamed = _unnamed(features, ids)[:_LOOKED_AT]
    if not unclaimed.any() or not len(unnamed):
        return []
    old_slots = np.repeat(np.arange(len(unclaimed)), old["widths"])
    wanted = (
        unclaimed[old_slots] & _shared(previous.vocabulary, previous.plan, work.plan)[old["items"]]
    )
    old_slots, old_counts = old_slots[wanted], old["counts"][wanted].astype(np.float64)
    old_items = work.vocabulary.codes(previous.vocabulary.hashes)[old["items"][wanted]]
    old_norms = np.sqrt(np.bincount(old_slots, old_counts**2, len(unclaimed))).clip(min=1)
    pairs, claims = features.pairs(), []
    shared = _shared(work.vocabulary, work.plan, previous.plan)
    for slot in unnamed.tolist():
        own = slice(*np.searchsorted(pairs.slots, [slot, slot + 1]))
        profile = np.zeros(len(work.vocabulary) + 1)  # the last is for items that are gone
        counts = pairs.counts[own].astype(np.float64) * shared[pairs.items[own]]
        profile[pairs.items[own]] = counts / max(np.sqrt((counts**2).sum()), 1)
        cosines = (
            np.bincount(old_slots, old_counts * profile[old_items], len(unclaimed)) / old_norms
        )
        alike = np.flatnonzero(cosines >= MIN_LIKENESS)
        claims += [(float(cosines[other]), slot, int(old["ids"][other])) for other in alike]
    return claims


def _treatments(plan: Plan) -> list[object]:
    """For each column, all that decides which items a value gives."""
    return [(f.column.name, f.use, f.bins, plan.separator, plan.keep_missing) for f in plan.fields]


def _shared(vocabulary: Vocabulary, plan: Plan, other: Plan) -> NDArray[np.bool_]:
    """Which items come from a column that the other plan treats alike."""
    theirs = _treatments(other)
    alike = np.array([treatment in theirs for treatment in _treatments(plan)])
    shared: NDArray[np.bool_] = alike[vocabulary.words["attribute"].to_numpy()]
    return shared
