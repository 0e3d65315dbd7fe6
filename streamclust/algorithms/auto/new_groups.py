"""Finding the groups that a model which holds still explains badly.

A search can cut any real table anew, and drift or a peak moves many rows at once. So a group counts
only if its rows have little support in their clusters, are distinct from all others, and are new.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.auto import constants, nightly, sampling
from streamclust.algorithms.auto.held import HeldScores
from streamclust.algorithms.auto.mixture import Mixture, SearchSample
from streamclust.algorithms.auto.numbers import Indices
from streamclust.algorithms.auto.placement import table_of
from streamclust.algorithms.auto.proposals import among
from streamclust.algorithms.auto.search import Limits, attempt
from streamclust.algorithms.auto.spec import Choice, ModelSpec
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.base import Parameters
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats, Labels
from streamclust.algorithms.core.features import Features


class Tonight(NamedTuple):
    """An even sample of the rows that have items, with what the last result says of them."""

    rows: Batch  # labelled by the held table
    old_slots: Labels
    fresh: Mask  # new, or with other items
    arrived: Mask  # known to be new


class Group(NamedTuple):
    members: Mask  # among the sample's rows
    old_slot: int | None  # the cluster that it is, if the same rows have only got other values


def find_groups(
    held: HeldScores, tonight: Tonight, stats: DataStats, parameters: Parameters, choice: Choice
) -> Iterator[Group]:
    """Largest first."""
    rows = tonight.rows
    support = held.support(rows, excused=_awaiting_scores(held, rows))
    share = smallest_group(parameters, stats, choice) / stats.filled
    fewest = max(share * len(support), constants.FEWEST_ROWS)
    unexplained = support < nightly.LEAST_SUPPORT
    if unexplained.sum() < fewest:
        return
    found, is_group = _search(rows, unexplained, stats, parameters, choice.model)
    is_category = ~np.isin(stats.attributes, [*choice.model.numbers, *stats.measures])
    sizes = np.bincount(found, minlength=len(is_group))
    for cluster in np.argsort(-sizes, kind="stable"):
        members = found == cluster
        if sizes[cluster] < fewest or not is_group[cluster]:
            continue
        if support[members].mean() >= nightly.LEAST_SUPPORT:
            continue
        # A fit that found every distinct group would have found this one, even at half its size.
        found_all = choice.exhaustive or (choice.structure == "natural" and parameters.clusters)
        is_plain = found_all and sizes[cluster] >= 2 * fewest
        is_new = is_plain or is_arriving(members, tonight.fresh)
        # The numbers of existing rows drift and peak. So it takes new rows, or other categories.
        if (
            is_arriving(members, tonight.arrived)
            or _has_new_categories(held, rows, members, is_category)
            or (is_new and _has_other_categories(held, rows, members, is_category))
        ):
            yield Group(members, _same_cluster(members, tonight.old_slots))


def smallest_group(parameters: Parameters, stats: DataStats, choice: Choice) -> int:
    """In rows of the whole table."""
    smallest = sampling.min_size(parameters, stats)
    if choice.model.segments:
        return max(smallest, int(nightly.SMALLEST_NEW_SEGMENT * stats.filled))
    return smallest


def is_arriving(members: Mask, fresh: Mask) -> bool:
    """A binomial test: are more of the members fresh than the least enrichment would make?"""
    weighted = nightly.LEAST_ENRICHMENT * fresh.sum()
    share = weighted / (weighted + (~fresh).sum())
    size = members.sum()
    excess = fresh[members].sum() - size * share
    return bool(excess > constants.CHANCE_SIGMAS * np.sqrt(size * share * (1 - share) + 1))


def _awaiting_scores(held: HeldScores, rows: Batch) -> Mask:
    """The unknown values that explained rows have too, such as new products. They need no group."""
    explained = take(rows, np.flatnonzero(held.explains(rows)))
    in_explained = np.bincount(explained.items, minlength=len(held.codes))
    in_all = np.bincount(rows.items, minlength=len(held.codes))
    return held.unknown & (in_explained >= nightly.LEAST_EXPLAINED_SHARE * in_all)


def _search(
    rows: Batch, unexplained: Mask, stats: DataStats, parameters: Parameters, spec: ModelSpec
) -> tuple[Labels, Mask]:
    """Propose clusters among unexplained rows. Return all labels, and which are groups."""
    random = np.random.default_rng(parameters.seed)
    odd = _some_of(unexplained, random)
    searched = take(rows, np.append(odd, _some_of(~unexplained, random)))
    most = int(rows.labels.max()) + 1 + constants.MOST_PROPOSED
    sample = SearchSample.of(searched, stats, spec, most, random, blur=constants.EXTRA_VARIANCE)
    mixture = Mixture.of_labels(sample, searched.labels)
    mixture = attempt(mixture, among(np.arange(len(odd))), Limits(1, most, 2), random)
    features = Features(stats, parameters.memory, mixture.clusters)
    searched = searched._replace(labels=mixture.labels())
    features.add(searched)
    is_group = _are_distinct(mixture) & _are_coherent(mixture) & _are_tight(features, searched)
    return table_of(features, spec).best(rows), is_group


def _are_distinct(mixture: Mixture) -> Mask:
    """The clusters that would lose much by a merge with any other of some size."""
    sizes = mixture.counts.sizes
    is_close = -mixture.merge_gains() <= constants.DISTINCT_NATS * np.minimum.outer(sizes, sizes)
    is_rival = sizes >= nightly.RIVAL_SHARE * sizes[:, None]
    return np.asarray(~(is_close & is_rival).any(axis=1))


def _are_coherent(mixture: Mixture) -> Mask:
    """The clusters that predict their rows clearly better than the whole sample does.

    Rows that have nothing in common but that they fit nowhere make no such cluster.
    """
    labels = mixture.labels()
    whole = Mixture.of_labels(mixture.rows, np.zeros_like(labels))
    whole.sweep(1)
    gains = np.bincount(labels, mixture.fits - whole.fits, mixture.clusters)
    sizes = np.bincount(labels, minlength=mixture.clusters)
    return (gains > constants.DISTINCT_NATS * sizes * (1 - sizes / len(labels))) & (
        sizes < len(labels)
    )


def _are_tight(features: Features, rows: Batch) -> Mask:
    """The clusters whose rows share their values about as often as others do. Noise does not."""
    sizes = features.sizes
    fits = np.bincount(rows.labels, features.fit(rows), len(sizes))
    own = (fits * sizes - features.areas) / (sizes - 1).clip(min=1)  # no row counts for itself
    others = (own.sum() - own) / (features.areas.sum() - features.areas).clip(min=1)
    return np.asarray(own >= nightly.LEAST_TIGHTNESS * others * features.areas)


def _some_of(wanted: Mask, random: np.random.Generator) -> Indices:
    return random.permutation(np.flatnonzero(wanted))[: constants.ENOUGH_ROWS]


def _same_cluster(members: Mask, old_slots: Labels) -> int | None:
    """The old cluster with which it shares most of the rows of both, if there is one."""
    shared = np.bincount(old_slots[members & (old_slots != UNASSIGNED)], minlength=1)
    slot = int(shared.argmax())
    larger = max(members.sum(), np.count_nonzero(old_slots == slot))
    return slot if shared[slot] > larger / 2 else None


def _has_new_categories(held: HeldScores, rows: Batch, members: Mask, is_category: Mask) -> bool:
    """Whether unknown categories alone are enough to leave the group unexplained."""
    items = take(rows, np.flatnonzero(members)).items
    return bool((held.unknown & is_category)[items].mean() > 1 - nightly.LEAST_SUPPORT)


def _has_other_categories(held: HeldScores, rows: Batch, members: Mask, is_category: Mask) -> bool:
    """Whether the group's categories fail to explain it, where those of other rows explain them."""
    evidence = held.evidence(rows)
    is_own = np.repeat(members, np.diff(rows.offsets))
    ours = evidence[is_category[rows.items] & is_own]
    theirs = evidence[is_category[rows.items] & ~is_own]
    if not len(ours) or theirs.sum() <= (1 - nightly.LEAST_SUPPORT) * evidence[~is_own].sum():
        return False
    return bool(ours.mean() < nightly.LEAST_SUPPORT * max(theirs.mean(), held.least_usual))
