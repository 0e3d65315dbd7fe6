"""From a fit's labels to as many clusters as were asked for, in which equal rows stay together."""

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.mixture import SearchSample
from streamclust.algorithms.auto.placement import score_table
from streamclust.algorithms.auto.proposals import nearest
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import UNASSIGNED, Labels
from streamclust.util.hashes import Hashes


def united(labels: Labels, contents: Hashes) -> Labels:
    """Labels without gaps, under which equal rows share a cluster."""
    _, first, same = np.unique(contents, return_index=True, return_inverse=True)
    return np.unique(labels[first[same]], return_inverse=True)[1].astype(np.int32)


def balance(
    sample: SearchSample,
    spec: ModelSpec,
    labels: Labels,
    contents: Hashes,
    count: int,
    random: Generator,
) -> Labels:
    """Place the rows again and again, and halve clusters to make up the count."""
    for _ in range(2):  # new halves need evening out, which can empty a cluster
        for _ in range(constants.EM_STEPS):
            counts = sample.counts(labels, int(labels.max()) + 1)
            before = labels
            labels = score_table(counts, spec).best(sample.batch)
            labels[labels == UNASSIGNED] = counts.sizes.argmax()  # none of their items is modelled
            if np.mean(labels != before) < constants.SETTLED_SHARE:
                break
        labels = united(labels, contents)
        missing = range(labels.max() + 1, count)
        labels = split(sample, labels, contents, sample.batch.pinned, missing, random)
    return labels


def split(
    sample: SearchSample,
    labels: Labels,
    contents: Hashes,
    held: Mask,
    new: range,
    random: Generator,
) -> Labels:
    """Halve the largest cluster once for each new label, while one has rows that differ.

    `contents` is equal for equal rows, which stay together. Rows that are `held` do not move.
    """
    labels = labels.copy()
    held = np.isin(contents, contents[held])
    _, distinct = np.unique(contents, return_index=True)
    for label in new:
        divisible = np.bincount(labels[distinct], minlength=new.stop) > 1
        divisible &= np.bincount(labels[~held], minlength=new.stop) > 0
        if not divisible.any():
            break
        sizes = np.bincount(labels, minlength=new.stop)
        largest = np.argmax(np.where(divisible, sizes, 0))
        members = random.permutation(np.flatnonzero(labels == largest))
        members = members[np.argsort(~held[members], kind="stable")]  # the first one stays
        kinds = contents[members]
        free = (kinds != kinds[0]) & ~held[members]
        seeds = np.array([0, free.argmax()])
        leaving = nearest(sample.vocabulary, take(sample.batch, members), seeds, random) == 1
        leaving[seeds[1]] = True
        labels[members[np.isin(kinds, kinds[leaving]) & free]] = label
    return labels
