"""The search for the best mixture of a sample: grow, prune, and keep what scores better.

Each round proposes clusters in one of several ways, lets all rows find their places, and takes
away the clusters that do not pay. The outcome is a candidate; the best is the next round's start.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.evidence import Floats
from streamclust.algorithms.auto.mixture import Mixture, Rows
from streamclust.algorithms.auto.proposals import Proposal, afresh, among_misfits, by_halving


class Bounds(NamedTuple):
    fewest: int  # clusters
    most: int
    smallest: float  # rows of the sample in a cluster


class Found(NamedTuple):
    mixture: Mixture
    candidates: int
    exhaustive: bool  # neither the budget nor the most clusters allowed cut the search short


def search(rows: Rows, bounds: Bounds, random: Generator) -> Found:
    """The best mixture within the bounds. It can fall short of `fewest` if rows are alike."""
    best = Mixture.of_labels(rows, np.zeros(rows.number, np.int32))
    if bounds.most == 1:
        return Found(best, 1, exhaustive=False)
    best.sweep(1)
    rounds = [among_misfits(0.3), by_halving, among_misfits(0.1), among_misfits(0.03)]
    fresh = afresh(bounds.fewest)
    # Growing falls short where the count is fixed, or where rows are too sparse to grow from.
    if bounds.fewest > 1 or rows.baskets:
        rounds.insert(1, fresh)
    plans = cycle(rounds)
    tried = cost = idle_rounds = idle_cost = 0
    while tried < constants.FEWEST_ROUNDS or (
        tried < constants.MOST_ROUNDS and cost < _budget(best, bounds)
    ):
        candidate = attempt(best, next(plans) if tried else fresh, bounds, random)
        tried, cost = tried + 1, cost + candidate.cost
        idle_rounds, idle_cost = idle_rounds + 1, idle_cost + candidate.cost
        if candidate.score > best.score + abs(best.score) / 1000 + constants.DECISIVE:
            idle_rounds = idle_cost = 0
        if best.clusters < min(candidate.clusters, bounds.fewest) or beats(candidate, best):
            best = candidate
        if idle_rounds >= len(rounds) * (1 if idle_cost > constants.PATIENCE else 4):
            break
    best = _trim(best, bounds)
    return Found(best, tried + 1, cost < constants.SEARCH_BUDGET and best.clusters < bounds.most)


def attempt(mixture: Mixture, propose: Proposal, bounds: Bounds, random: Generator) -> Mixture:
    """One round, on a copy of the mixture."""
    mixture = mixture.with_new_clusters(*propose(mixture, random))
    mixture.sweep(3)  # β is estimated between calls, and changes most at first
    mixture.sweep(20 if mixture.rows.baskets else 8)
    while mixture.clusters > bounds.fewest and _prune(mixture, bounds):
        mixture.sweep(2)
    mixture.sweep(5)
    return mixture


def beats(candidate: Mixture, best: Mixture) -> bool:
    return candidate.score > best.score + constants.DECISIVE * (candidate.clusters > best.clusters)


def _budget(best: Mixture, bounds: Bounds) -> float:
    return (
        constants.SEARCH_BUDGET
        if best.clusters < bounds.most
        else constants.SEARCH_BUDGET_WHEN_FULL
    )


def _penalties(mixture: Mixture) -> Floats:
    """What each cluster must add to the score, beyond paying for its distributions.

    The prior never fits exactly, and without this a large group is cut up along its rare items.
    So the cap is higher for a cluster that has many.
    """
    _, occurrences, sizes = mixture.counts
    rare = occurrences[occurrences.mean(axis=1) <= constants.RARE_COUNT].sum(axis=0)
    mean_gain = max(mixture.score, 0) / mixture.rows.number
    penalties: Floats = np.minimum(
        constants.PENALTY_SHARE * mean_gain * sizes,
        constants.PENALTY_PER_ROW * sizes + constants.PENALTY_PER_RARE_ITEM * rare,
    )
    return penalties


def _prune(mixture: Mixture, bounds: Bounds) -> bool:
    """Dissolve or merge some clusters that are too small or earn too little. Were there any?"""
    sizes, penalties = mixture.counts.sizes, _penalties(mixture)
    spare, excess = mixture.clusters - bounds.fewest, mixture.clusters - bounds.most
    if too_small := int(np.count_nonzero(sizes < bounds.smallest)):
        mixture.drop(np.argsort(sizes, kind="stable")[: min(too_small, spare)])
    elif pairs := _best_pairs(
        mixture.merge_gains() + np.minimum.outer(penalties, penalties), excess
    ):
        mixture.merge(pairs[:spare])
    elif (net_gains := mixture.drop_losses() - penalties).min() < constants.DECISIVE:
        mixture.drop(net_gains.argmin(axis=0, keepdims=True))
    else:
        return False
    return True


def _best_pairs(gains: Floats, excess: int) -> list[tuple[int, int]]:
    """Disjoint pairs to merge, best first: those that gain, or that lose least if some must go."""
    partners, best = gains.argmax(axis=1), gains.max(axis=1)
    pairs: list[tuple[int, int]] = []
    for rank, cluster in enumerate(np.argsort(-best, kind="stable")):
        pair = int(cluster), int(partners[cluster])
        if (best[cluster] > 0 or rank < excess) and all(set(pair).isdisjoint(p) for p in pairs):
            pairs.append(pair)
    return pairs


def _trim(best: Mixture, bounds: Bounds) -> Mixture:
    """Do without the weakest cluster for as long as the others make up for it.

    `_prune` judges by estimates, which miss a cluster that has taken a few rows from many others.
    """
    while best.clusters > bounds.fewest:
        penalties = _penalties(best)
        weakest = (best.drop_losses() - penalties).argmin(axis=0, keepdims=True)
        trimmed = best.copy()
        trimmed.drop(weakest)
        trimmed.sweep(2)
        trimmed.sweep(8)
        if trimmed.score + penalties[weakest[0]] + constants.DECISIVE < best.score:
            break
        best = trimmed
    return best
