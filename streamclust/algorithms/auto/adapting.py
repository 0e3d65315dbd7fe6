"""Under --adapt: a later night's new clusters, found without refitting the old ones.

A search on real data can nearly always raise the score a little by cutting old clusters anew.
So a cluster found tonight is kept only if it is arriving: much commoner among the fresh rows,
which are new or changed, than among the rest. Or else it must be plainly distinct, where the
first search would not have overlooked it.
"""

import numpy as np

from streamclust.algorithms.auto import constants, sampling
from streamclust.algorithms.auto.balancing import split
from streamclust.algorithms.auto.evidence import DenseCounts
from streamclust.algorithms.auto.mixture import Mixture, SearchSample
from streamclust.algorithms.auto.new_groups import is_arriving, smallest_group
from streamclust.algorithms.auto.placement import score_table
from streamclust.algorithms.auto.proposals import among_misfits
from streamclust.algorithms.auto.search import Limits, attempt, beats
from streamclust.algorithms.auto.spec import Choice
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.base import Parameters
from streamclust.algorithms.core.cursor import UNASSIGNED, Cursor, Labels
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.sample import Sample
from streamclust.algorithms.core.warm_start import WarmStart


def adapt_clusters(
    cursor: Cursor, warm: WarmStart, parameters: Parameters, choice: Choice
) -> tuple[Sample, Labels]:
    """The rows that move to new clusters, still with their present labels; and their new slots.

    The new clusters are new groups. Under -k they are instead halves of large clusters, which
    replace the clusters that vanished.
    """
    features, kept, fresh, anchors = warm
    size = max(sampling.sample_rows(parameters, cursor.stats) // 4, parameters.clusters or 0)
    items = constants.MOST_CELLS // 4
    sample = sampling.joined(fresh.at_most(size, items), kept.at_most(size, items))
    missing = (parameters.clusters or 0) - features.clusters
    if missing > 0:
        sample = sampling.with_enough_kinds(sample, cursor, parameters)
    before = sample.rows.labels
    random = np.random.default_rng(parameters.seed)
    spec = choice.model
    room = features.slots + constants.MOST_PROPOSED
    # Rows whose numbers have crept over the edge of a range are fresh and alike, but no group.
    searched = SearchSample.of(
        sample.rows, cursor.stats, spec, room, random, blur=constants.EXTRA_VARIANCE
    )
    placed = score_table(DenseCounts.of(features, spec), spec).best(sample.rows)
    labels = np.where(before == UNASSIGNED, placed, before)
    if parameters.clusters:
        held = sample.rows.pinned | np.isin(sample.positions, anchors)
        contents = sampling.contents_of(sample.rows, cursor.stats)
        slots = range(features.slots, features.slots + missing)
        labels = split(searched, labels, contents, held, slots, random)
    else:
        mixture = _grow(Mixture.of_labels(searched, labels), random)
        groups = _new_groups(mixture, before, features, parameters, choice)
        for slot, members in enumerate(groups, features.slots):
            labels[members] = slot
    moving = np.flatnonzero((labels >= features.slots) & ~sample.rows.pinned)
    return sample.take(moving), labels[moving]


def _grow(best: Mixture, random: np.random.Generator) -> Mixture:
    """Propose clusters among many misfits and among few, for as long as that adds some."""
    best.sweep(2)
    limits = Limits(1, best.clusters + constants.MOST_PROPOSED, 2)
    before = 0
    while before < best.clusters < limits.most:
        before = best.clusters
        for share in (0.2, 0.02):
            candidate = attempt(best, among_misfits(share), limits, random)
            if beats(candidate, best):
                best = candidate
    return best


def _new_groups(
    mixture: Mixture, before: Labels, features: Features, parameters: Parameters, choice: Choice
) -> list[Mask]:
    """The rows of each new group, largest first."""
    found = mixture.labels()
    fresh = before == UNASSIGNED
    overlaps = np.zeros((features.slots, mixture.clusters))
    np.add.at(overlaps, (before[~fresh], found[~fresh]), 1)
    heirs = overlaps[overlaps.any(axis=1)].argmax(axis=1)
    distinct = -mixture.merge_gains().max(axis=1) > constants.DISTINCT_NATS * mixture.counts.sizes
    # Fresh and carried rows were sampled at different rates.
    totals = np.array([features.sizes.sum(), features.stats.filled - features.sizes.sum()])
    kinds = fresh.astype(np.intp)
    sizes = np.bincount(found, totals[kinds] / np.bincount(fresh)[kinds])
    smallest = smallest_group(parameters, features.stats, choice)
    groups: list[Mask] = []
    for cluster in np.argsort(-sizes, kind="stable"):
        members = found == cluster
        count = features.clusters + len(groups)
        if cluster in heirs or sizes[cluster] < smallest or count >= parameters.max_clusters:
            continue
        # Twice the size, or a group near the limit would be created and absorbed by turns.
        plain = distinct[cluster] and sizes[cluster] >= 2 * smallest
        not_overlooked = choice.exhaustive and plain and count < constants.MOST_CLUSTERS
        if is_arriving(members, fresh) or not_overlooked:
            groups.append(members)
    return groups
