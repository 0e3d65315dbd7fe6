"""A later night's new clusters, found without refitting the old ones.

A search on real data can nearly always raise the score a little by cutting old clusters anew.
So a cluster found tonight is kept only if it is arriving: much commoner among the fresh rows,
which are new or changed, than among the rest. Or else it must be plainly distinct, where the
first search would not have overlooked it.
"""

import numpy as np

from streamclust.algorithms.base import Parameters
from streamclust.algorithms.carried import Carried
from streamclust.algorithms.cursor import UNASSIGNED, Cursor, Labels
from streamclust.algorithms.features import Features
from streamclust.algorithms.sample import Sample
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


def find_newcomers(
    cursor: Cursor, carried: Carried, parameters: Parameters, choice: choosing.Choice
) -> tuple[Sample, Labels]:
    """The rows that move to new clusters, with the labels that they have now, and their new slots.

    Those are new groups; or under -k, halves of large clusters in place of those that vanished.
    """
    features, kept, fresh, anchors = carried
    size = max(choosing.sample_rows(parameters, cursor.census) // 4, parameters.clusters or 0)
    sample = choosing.joined(
        *(each.at_most(size, choosing.MOST_ITEMS // 4) for each in (fresh, kept))
    )
    missing = (parameters.clusters or 0) - features.clusters
    if missing > 0:
        sample = choosing.with_enough_kinds(sample, cursor, parameters)
    before, random = sample.rows.labels, choosing.generator(parameters)
    rows = Rows.of(sample.rows, cursor.census, features.slots + MOST_FOUNDED, random, choice.echoes)
    placed = Model.of(Counts.of(features), choice.equal_priors).choose(sample.rows)
    labels = np.where(before == UNASSIGNED, placed, before)
    if parameters.clusters:
        held = sample.rows.pinned | np.isin(sample.positions, anchors)
        contents = choosing.contents_of(sample, cursor.census)
        slots = range(features.slots, features.slots + missing)
        labels = choosing.split(rows, labels, contents, held, slots, random)
    else:
        mixture = _grow(Mixture.of_labels(rows, labels), random)
        groups = _new_groups(mixture, before, features, parameters, choice.exhaustive)
        for slot, members in enumerate(groups, features.slots):
            labels[members] = slot
    moving = np.flatnonzero((labels >= features.slots) & ~sample.rows.pinned)
    return sample.take(moving), labels[moving]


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
