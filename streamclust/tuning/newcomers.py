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
from streamclust.tuning.choice import Mask
from streamclust.tuning.evidence import Counts
from streamclust.tuning.founding import MOST_FOUNDED, among_misfits
from streamclust.tuning.mixture import Mixture, Rows
from streamclust.tuning.placement import Model
from streamclust.tuning.search import Bounds, attempt, beats

_ENRICHMENT = 2.0  # an arriving group is at least so many times commoner among fresh rows
_SIGMAS = 5.0  # and by so wide a margin that chance does not do it in years of nights
_DISTINCT = 1.0  # nats per row that would be lost by merging into the most similar cluster
_MOST_TURNS, _BUDGET = 4, 1.5e9  # in units of `Mixture.work`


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
        held = sample.rows.pinned | np.isin(sample.positions, anchors)
        contents = choosing.contents_of(sample, cursor.census)
        slots = range(features.slots, features.slots + missing)
        labels = choosing.split(rows, labels, contents, held, slots, random)
    else:
        mixture = _grow(Mixture.of_labels(rows, labels), random)
        groups = _new_groups(mixture, carried, features, parameters, choice.exhaustive)
        for slot, members in enumerate(groups, features.slots):
            labels[members] = slot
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
    """Found clusters among the misfits, for as long as that adds some and is cheap."""
    best.sweep(2)
    bounds, work = Bounds(1, best.clusters + MOST_FOUNDED, 2), 0
    for _ in range(_MOST_TURNS):
        before = best.clusters
        for share in (0.2, 0.02):
            candidate = attempt(best, among_misfits(share), bounds, random)
            best, work = candidate if beats(candidate, best) else best, work + candidate.work
        if best.clusters <= before or work > _BUDGET:
            break
    return best


def _new_groups(
    mixture: Mixture, carried: Labels, features: Features, parameters: Parameters, exhaustive: bool
) -> list[Mask]:
    """The rows of each new group, largest first."""
    found, fresh = mixture.labels(), carried == UNASSIGNED
    overlaps = np.zeros((features.slots, mixture.clusters))
    np.add.at(overlaps, (carried[~fresh], found[~fresh]), 1)
    heirs = overlaps[overlaps.any(axis=1)].argmax(axis=1)
    distinct = -mixture.merge_gains().max(axis=1) > _DISTINCT * mixture.counts.sizes
    # Fresh and carried rows were sampled at different rates.
    totals = np.array([features.sizes.sum(), features.census.filled - features.sizes.sum()])
    sizes = np.bincount(found, totals[1 * fresh] / np.bincount(fresh)[1 * fresh])
    smallest = choosing.min_size(parameters, features.census)
    groups: list[Mask] = []
    for cluster in np.argsort(-sizes, kind="stable"):
        members, count = found == cluster, features.clusters + len(groups)
        if cluster in heirs or sizes[cluster] < smallest or count >= parameters.max_clusters:
            continue
        # Twice the size, or a group near the limit would be founded and absorbed by turns.
        plain = distinct[cluster] and sizes[cluster] >= 2 * smallest
        if _is_arriving(members, fresh) or (exhaustive and plain and count < choosing.READABLE):
            groups.append(members)
    return groups


def _is_arriving(members: Mask, fresh: Mask) -> bool:
    """A binomial test: are more of the members fresh than the least enrichment would make?"""
    odds = _ENRICHMENT * fresh.sum() / (~fresh).sum()
    share, size = odds / (1 + odds), members.sum()
    excess = fresh[members].sum() - size * share
    return bool(excess > _SIGMAS * np.sqrt(size * share * (1 - share) + 1))
