"""From a sample to the clusters that a run starts with: hard labels, and as many as were asked."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.mixture import Mixture, Rows
from streamclust.algorithms.auto.placement import Model
from streamclust.algorithms.auto.proposals import nearest
from streamclust.algorithms.auto.redundancy import find_redundant_columns
from streamclust.algorithms.auto.search import Bounds, search
from streamclust.algorithms.base import Parameters
from streamclust.algorithms.core.batches import join, take
from streamclust.algorithms.core.cursor import UNASSIGNED, Cursor, DataStats, Labels
from streamclust.algorithms.core.sample import Sample, by_content, draw, draw_distinct
from streamclust.util.hashes import Hashes

Mask = NDArray[np.bool_]


class Choice(NamedTuple):
    """What the search settled on. It is stored with the job."""

    clusters: int
    sample_rows: int
    candidates: int
    evidence: float  # bits per row that the clusters save over a single one
    supported: bool  # is there evidence for that many clusters?
    exhaustive: bool  # would a distinct group have been given a cluster?
    equal_priors: bool
    echoes: list[int]  # the columns that were left out of the search


def generator(parameters: Parameters) -> Generator:
    return np.random.default_rng(parameters.seed % 2**64)


def most_clusters(parameters: Parameters) -> int:
    return parameters.clusters or min(constants.MOST_CLUSTERS, parameters.max_clusters)


def min_size(parameters: Parameters, stats: DataStats) -> int:
    """In rows. Without -k it defaults to 0.1% of them, and at least 2."""
    size = parameters.min_size
    if size is None:
        return 1 if parameters.clusters else max(2, math.ceil(stats.filled / 1000))
    return max(1, math.ceil(round(size * stats.filled if size < 1 else size, 6)))


def sample_rows(parameters: Parameters, stats: DataStats) -> int:
    rows = constants.USUAL_SAMPLE_ITEMS * stats.filled // max(int(stats.counts.sum()), 1)
    clusters = most_clusters(parameters)
    rows = min(
        max(rows, constants.FEWEST_SAMPLE_ROWS),
        constants.MOST_SAMPLE_ROWS,
        constants.MOST_MEMBERSHIPS // (clusters + constants.MOST_PROPOSED),
    )
    return max(rows, clusters)


def draw_sample(cursor: Cursor, parameters: Parameters) -> Sample:
    sample = draw(
        cursor, parameters.seed, sample_rows(parameters, cursor.stats), constants.MOST_SAMPLE_ITEMS
    )
    return with_enough_kinds(sample, cursor, parameters)


def with_enough_kinds(sample: Sample, cursor: Cursor, parameters: Parameters) -> Sample:
    """Add rare rows to a sample that has fewer distinct ones than the clusters asked for."""
    asked, known = parameters.clusters or 1, contents_of(sample, cursor.stats)
    if len(np.unique(known)) >= asked or len(known) == cursor.stats.filled:
        return sample
    rare = draw_distinct(cursor, parameters.seed, asked, int(cursor.stats.counts.sum()))
    return joined(
        sample, rare.take(np.flatnonzero(~np.isin(contents_of(rare, cursor.stats), known)))
    )


def joined(*samples: Sample) -> Sample:
    batches, *columns = zip(*samples, strict=True)
    return Sample(join(batches), *map(np.concatenate, columns))


def contents_of(sample: Sample, stats: DataStats) -> Hashes:
    return by_content(0, len(stats.counts))(sample.rows)


def choose(sample: Sample, stats: DataStats, parameters: Parameters) -> tuple[Choice, Labels]:
    """Cluster the sample. Labels count from 0 without gaps, and equal rows share one."""
    asked, most, random = parameters.clusters or 1, most_clusters(parameters), generator(parameters)
    redundant = find_redundant_columns(sample.rows, stats)
    rows = Rows.of(sample.rows, stats, most + constants.MOST_PROPOSED, random, redundant)
    smallest = min_size(parameters, stats) * rows.number / stats.filled
    if rows.number < stats.filled:
        smallest *= 0.6  # a group can be short by chance; the passes apply the true limit
    bounds = Bounds(asked, most, max(smallest, 1 if parameters.clusters else 2))
    mixture, candidates, exhaustive = search(rows, bounds, random)
    if asked == 1 and _is_continuum(mixture) and _bits_per_row(mixture) < constants.WEAK_EVIDENCE:
        # There is structure, but every count explains it about equally well: take a usual one.
        asked = min(
            max(constants.FALLBACK_CLUSTERS, mixture.clusters),
            most,
            int(rows.number / bounds.smallest),
        )
        mixture, more, _ = search(rows, Bounds(asked, asked, bounds.smallest), random)
        candidates += more

    contents = contents_of(sample, stats)
    labels = _united(mixture.labels(), contents)
    sizes = np.bincount(labels)
    short = bool(np.count_nonzero(sizes >= smallest) < asked > 1)
    equal_priors = short or _is_continuum(mixture)
    if equal_priors:
        labels[sizes[labels] < min(smallest, sizes.max())] = UNASSIGNED
        for _ in range(2):  # new halves need evening out, which can empty a cluster
            labels = _united(_even_out(rows, labels), contents)
            missing = range(labels.max() + 1, asked)
            labels = split(rows, labels, contents, rows.batch.pinned, missing, random)
    choice = Choice(
        clusters=int(labels.max()) + 1,
        sample_rows=rows.number,
        candidates=candidates,
        evidence=_bits_per_row(mixture),
        supported=len(sizes) >= asked and mixture.score > constants.DECISIVE,
        exhaustive=exhaustive and not equal_priors,
        equal_priors=equal_priors,
        echoes=redundant,
    )
    return choice, labels


def split(
    rows: Rows, labels: Labels, contents: Hashes, held: Mask, new: range, random: Generator
) -> Labels:
    """Halve the largest cluster once for each new label, while one has rows that differ.

    `contents` is equal for equal rows, which stay together. Rows that are `held` do not move.
    """
    labels, held = labels.copy(), np.isin(contents, contents[held])
    _, distinct = np.unique(contents, return_index=True)
    for label in new:
        divisible = np.bincount(labels[distinct], minlength=new.stop) > 1
        divisible &= np.bincount(labels[~held], minlength=new.stop) > 0
        if not divisible.any():
            break
        largest = np.argmax(np.bincount(labels, minlength=new.stop) * divisible)
        members = random.permutation(np.flatnonzero(labels == largest))
        members = members[np.argsort(~held[members], kind="stable")]  # the first one stays
        kinds = contents[members]
        free = (kinds != kinds[0]) & ~held[members]
        seeds = np.array([0, free.argmax()])
        leaving = nearest(take(rows.batch, members), seeds, random) == 1
        leaving[seeds[1]] = True
        labels[members[np.isin(kinds, kinds[leaving]) & free]] = label
    return labels


def _is_continuum(mixture: Mixture) -> bool:
    """Are these baskets without clear groups? Then the largest cluster would swallow the rest."""
    strongest = mixture.memberships.max(axis=1).mean(dtype=np.float64)
    return mixture.rows.baskets and bool(strongest < constants.CLEAR_MEMBERSHIP)


def _bits_per_row(mixture: Mixture) -> float:
    return mixture.score / mixture.rows.number / math.log(2)


def _even_out(rows: Rows, labels: Labels) -> Labels:
    """Place the rows again and again under equal priors, which lets small clusters grow."""
    for _ in range(constants.BALANCING_PASSES):
        counts = rows.counts(labels, int(labels.max()) + 1)
        before, labels = labels, Model.of(counts, equal_priors=True).choose(rows.batch)
        labels[labels == UNASSIGNED] = counts.sizes.argmax()  # none of their items is modelled
        if np.mean(labels != before) < 0.01:
            break
    return labels


def _united(labels: Labels, contents: Hashes) -> Labels:
    """Labels without gaps, under which equal rows share a cluster."""
    _, first, same = np.unique(contents, return_index=True, return_inverse=True)
    return np.unique(labels[first[same]], return_inverse=True)[1].astype(np.int32)
