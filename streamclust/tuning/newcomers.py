"""A later night's new clusters, found without refitting the old ones.

A search on real data can nearly always raise the score a little by cutting old clusters anew.
So a cluster found tonight is kept only if it is arriving: much commoner among the fresh rows,
which are new or changed, than among the rest. Or else it must be plainly distinct, where the
first search would not have overlooked it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.base import Parameters
from streamclust.algorithms.cursor import UNASSIGNED, Batch, Cursor, Labels
from streamclust.algorithms.features import Features
from streamclust.algorithms.sample import Sample, Sampler, by_position
from streamclust.tuning import choice as choosing
from streamclust.tuning.evidence import Counts, Floats
from streamclust.tuning.founding import MOST_FOUNDED, among_misfits
from streamclust.tuning.mixture import Mixture, Rows
from streamclust.tuning.placement import Model
from streamclust.tuning.search import Bounds, attempt, beats

Mask = NDArray[np.bool_]

_ENRICHMENT = 2.0  # an arriving group is at least so many times commoner among fresh rows
_SIGMAS = 5.0  # and by so wide a margin that chance does not do it in years of nights
_DISTINCT = 1.0  # nats per row that would be lost by merging into the most similar cluster
_MOST_ROUNDS = 8


class Newcomers(NamedTuple):
    sample: Sample  # rows that move to new clusters, with the labels that they have now
    labels: Labels  # their new slots
    anchors: NDArray[np.int64]  # the position of a row in each old cluster


def find_newcomers(
    cursor: Cursor, features: Features, parameters: Parameters, choice: choosing.Choice
) -> Newcomers:
    """New groups; or under -k, the halves of large clusters in place of those that vanished."""
    sample, anchors = _survey(cursor, features.slots, parameters)
    missing = (parameters.clusters or 0) - features.clusters
    if missing > 0:
        sample = choosing.with_enough_kinds(sample, cursor, parameters)
    carried, random = sample.rows.labels, choosing.generator(parameters)
    rows = Rows.of(sample.rows, cursor.census, features.slots + MOST_FOUNDED, random)
    placed = Model.of(Counts.of(features), choice.equal_priors).choose(sample.rows)
    labels = np.where(carried == UNASSIGNED, placed, carried)
    if parameters.clusters:
        labels[sample.rows.pinned | np.isin(sample.positions, anchors)] = UNASSIGNED
        new = range(features.slots, features.slots + missing)
        labels = choosing.split(
            rows, labels, choosing.contents_of(sample, cursor.census), new, random
        )
    else:
        mixture = _grow(Mixture.of_labels(rows, labels), random)
        fresh_rows = cursor.census.filled - int(features.sizes.sum())
        fresh = carried == UNASSIGNED
        weights = np.where(fresh, fresh_rows, features.sizes.sum()) / np.bincount(fresh)[fresh * 1]
        room = choosing.most_clusters(parameters) - features.clusters if choice.exhaustive else 0
        groups = _new_groups(mixture, carried, weights, room)
        smallest = choosing.min_size(parameters, cursor.census)
        groups = [group for group in groups if weights[group].sum() >= smallest]
        for slot, group in enumerate(groups[: max(parameters.max_clusters - features.clusters, 0)]):
            labels[group] = features.slots + slot
    moving = np.flatnonzero((labels >= features.slots) & ~sample.rows.pinned)
    return Newcomers(sample.take(moving), labels[moving], anchors)


def _survey(cursor: Cursor, slots: int, parameters: Parameters) -> tuple[Sample, NDArray[np.int64]]:
    """In one reading: small samples of fresh and of carried rows, and each cluster's first row."""

    def fresh(batch: Batch) -> Mask:
        return np.less(batch.labels, 0)

    size = max(choosing.sample_rows(parameters, cursor.census) // 4, parameters.clusters or 0)
    samplers = [
        Sampler(by_position(parameters.seed), size, choosing.MOST_ITEMS // 4, where)
        for where in (fresh, lambda batch: ~fresh(batch))
    ]
    firsts = np.full(slots, -1, np.int64)
    for batch in cursor:
        for sampler in samplers:
            sampler.offer(batch)
        unseen = np.flatnonzero(np.append(firsts < 0, False)[batch.labels])
        clusters, first = np.unique(batch.labels[unseen], return_index=True)
        firsts[clusters] = batch.start + unseen[first]
    return choosing.joined(*(sampler.sample() for sampler in samplers)), firsts[firsts >= 0]


def _grow(best: Mixture, random: np.random.Generator) -> Mixture:
    """Found clusters among the misfits until two rounds running add none."""
    best.sweep(2)
    bounds, idle = Bounds(1, best.clusters + MOST_FOUNDED, 2), 0
    for turn in range(_MOST_ROUNDS):
        candidate = attempt(best, among_misfits(0.02 if turn % 2 else 0.2), bounds, random)
        idle += 1
        if beats(candidate, best):
            best, idle = candidate, 0 if candidate.clusters > best.clusters else idle
        if idle == 2:
            break
    return best


def _new_groups(mixture: Mixture, carried: Labels, weights: Floats, room: int) -> list[Mask]:
    """The rows of each new group, largest first. At most `room` count as new for being distinct."""
    found, fresh = mixture.labels(), carried == UNASSIGNED
    overlaps = np.zeros((carried.max() + 1, mixture.clusters))
    np.add.at(overlaps, (carried[~fresh], found[~fresh]), 1)
    heirs = overlaps[overlaps.any(axis=1)].argmax(axis=1)
    distinct = -mixture.merge_gains().max(axis=1) > _DISTINCT * mixture.counts.sizes
    groups: list[Mask] = []
    for cluster in np.argsort(-np.bincount(found, weights), kind="stable"):
        members = found == cluster
        if cluster not in heirs and (
            _is_arriving(members, fresh) or (distinct[cluster] and len(groups) < room)
        ):
            groups.append(members)
    return groups


def _is_arriving(members: Mask, fresh: Mask) -> bool:
    """A binomial test: are more of the members fresh than the least enrichment would make?"""
    odds = _ENRICHMENT * fresh.sum() / (~fresh).sum()
    share, size = odds / (1 + odds), members.sum()
    excess = fresh[members].sum() - size * share
    return bool(excess > _SIGMAS * np.sqrt(size * share * (1 - share) + 1))
