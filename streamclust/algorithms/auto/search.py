"""The search for the groups with the most evidence: grow, prune, and keep what scores better.

Each round proposes clusters in one of several ways, lets all rows find their places, and takes
away the clusters that do not pay. The best outcome so far is the next round's start.
"""

import math
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.mixture import Mixture, SearchSample
from streamclust.algorithms.auto.numbers import Floats
from streamclust.algorithms.auto.proposals import Proposal, afresh, among_misfits, by_halving
from streamclust.algorithms.core.vectors import VECTOR


class Limits(NamedTuple):
    """What a search may return."""

    fewest: int  # clusters
    most: int  # clusters
    smallest: float  # the fewest rows of the sample in a cluster


def search_afresh(
    sample: SearchSample, limits: Limits, budget: float, random: Generator
) -> Mixture:
    """Find the larger groups. It takes one round, and more while the budget lasts."""
    whole = Mixture.of_labels(sample, np.zeros(sample.number, np.int32))
    proposals = [afresh(limits.fewest), among_misfits(0.3), by_halving]
    return _search(whole, proposals, limits, budget, random)


def search_on(found: Mixture, limits: Limits, random: Generator) -> Mixture:
    """Add the groups that were too small or too close to show in fewer rows."""
    proposals = [among_misfits(0.1), by_halving, among_misfits(0.03)]
    return _search(found.copy(), proposals, limits, math.inf, random)


def _search(
    best: Mixture, proposals: list[Proposal], limits: Limits, budget: float, random: Generator
) -> Mixture:
    """Go on from `best` until no kind of proposal gains, or the budget is spent."""
    best.sweep(1)
    idle_rounds = 0
    for propose in cycle(proposals):
        candidate = attempt(best, propose, limits, random)
        budget -= best.rows.sweep_cost(candidate.clusters + VECTOR)
        clear_gain = constants.SETTLED_SHARE * abs(best.score) + constants.DECISIVE_NATS
        idle_rounds = 0 if candidate.score > best.score + clear_gain else idle_rounds + 1
        if best.clusters < min(candidate.clusters, limits.fewest) or beats(candidate, best):
            best = candidate
        if idle_rounds == len(proposals) or budget < 0:
            break
    return _trim(best, limits)


def attempt(mixture: Mixture, propose: Proposal, limits: Limits, random: Generator) -> Mixture:
    """One round, on a copy of the mixture."""
    mixture = mixture.with_new_clusters(*propose(mixture, random))
    mixture.sweep(3)  # β is estimated between calls, and changes most at first
    mixture.sweep(20 if mixture.rows.baskets else 8)
    for sweeps in (5, 2):  # clusters that take long to drift into each other go the second time
        while mixture.clusters > limits.fewest and _prune(mixture, limits):
            mixture.sweep(2)
        mixture.sweep(sweeps)
    return mixture


def beats(candidate: Mixture, best: Mixture) -> bool:
    price = constants.DECISIVE_NATS if candidate.clusters > best.clusters else 0.0
    return candidate.score > best.score + price


def _penalties(mixture: Mixture) -> Floats:
    """What each cluster must add to the score, beyond paying for its distributions.

    The prior never fits exactly, and without this a large group is cut up along its rare items.
    So the cap is higher for a cluster that has many of those that occur only a few times in each.
    """
    _, occurrences, _, sizes = mixture.counts
    rare = occurrences[occurrences.mean(axis=1) <= 3].sum(axis=0)
    mean_gain = max(mixture.score, 0) / mixture.rows.number
    penalties: Floats = np.minimum(
        constants.PENALTY_SHARE * mean_gain * sizes,
        constants.MOST_PENALTY * (sizes + 2 * rare),
    )
    return penalties


def _net_gains(mixture: Mixture, penalties: Floats) -> Floats:
    """What each cluster adds beyond its penalty, roughly.

    `drop_losses` caps a row's loss at −ln NEGLIGIBLE. The penalty of long rows can exceed that,
    which would drop even their clearest clusters, so the penalty is capped too.
    """
    most = -np.log(constants.NEGLIGIBLE) / 2 * mixture.counts.sizes
    return np.asarray(mixture.drop_losses() - np.minimum(penalties, most))


def _prune(mixture: Mixture, limits: Limits) -> bool:
    """Dissolve or merge some clusters that are too small or earn too little. Were there any?"""
    sizes = mixture.counts.sizes
    penalties = _penalties(mixture)
    saved_penalties = np.minimum.outer(penalties, penalties)  # by merging each pair
    spare = mixture.clusters - limits.fewest
    excess = mixture.clusters - limits.most
    if too_small := int(np.count_nonzero(sizes < limits.smallest)):
        mixture.drop(np.argsort(sizes, kind="stable")[: min(too_small, spare)])
    elif pairs := _best_pairs(mixture.merge_gains() + saved_penalties, excess) or _slices(mixture):
        mixture.merge(pairs[:spare])
    elif (
        mixture.rows.vocabulary.numbers.width
        and mixture.certainties().min() < constants.LEAST_CERTAINTY
    ):
        # Such a cluster only corrects the shape of another's bell curve.
        mixture.drop(mixture.certainties().argmin(axis=0, keepdims=True))
    elif (net_gains := _net_gains(mixture, penalties)).min() < constants.DECISIVE_NATS:
        mixture.drop(net_gains.argmin(axis=0, keepdims=True))
    else:
        return False
    return True


def _slices(mixture: Mixture) -> list[tuple[int, int]]:
    if not mixture.rows.vocabulary.numbers.width:
        return []
    return _best_pairs(np.where(mixture.slices(), 1.0, -1.0), 0)


def _best_pairs(gains: Floats, excess: int) -> list[tuple[int, int]]:
    """Disjoint pairs to merge, best first: those that gain, or that lose least if some must go."""
    partners = gains.argmax(axis=1)
    best = gains.max(axis=1)
    pairs: list[tuple[int, int]] = []
    for rank, cluster in enumerate(np.argsort(-best, kind="stable")):
        pair = int(cluster), int(partners[cluster])
        if (best[cluster] > 0 or rank < excess) and all(set(pair).isdisjoint(p) for p in pairs):
            pairs.append(pair)
    return pairs


def _trim(best: Mixture, limits: Limits) -> Mixture:
    """Do without the weakest cluster for as long as the others make up for it.

    `_prune` judges by estimates, which miss a cluster that has taken a few rows from many others.
    """
    while best.clusters > limits.fewest:
        penalties = _penalties(best)
        weakest = _net_gains(best, penalties).argmin(axis=0, keepdims=True)
        trimmed = best.copy()
        trimmed.drop(weakest)
        trimmed.sweep(2)
        trimmed.sweep(8)
        if trimmed.score + penalties[weakest[0]] + constants.DECISIVE_NATS < best.score:
            break
        best = trimmed
    return best
