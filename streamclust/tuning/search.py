"""The search for the best mixture of a sample: grow, prune, and keep what scores better.

Each round founds clusters in one of several ways, lets all rows find their places, and takes
away the clusters that do not pay. The outcome is a candidate; the best is the next round's start.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.tuning.evidence import Floats
from streamclust.tuning.founding import Founding, afresh, among_misfits, by_halving
from streamclust.tuning.mixture import Mixture, Rows

DECISIVE = 3.0  # a difference in score that is not chance: odds of 20 to 1
_RENT = 0.3  # of the mean gain per row
_RENT_CAP, _RARE_CAP = 0.25, 0.5  # nats per row, and per occurrence of a rare item
_RARE = 3  # occurrences per cluster, at most
# In units of `Mixture.work`, of which a processor does some 5 · 10⁹ a second.
_PATIENCE = 5e8  # cheap rounds are repeated until so much has been spent without a gain
_BUDGET = 2.5e10
_BUDGET_WHEN_FULL = 6e9  # with the most clusters allowed, further rounds only shift borders
_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 40  # whatever they cost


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
    # Growing falls short where the count is fixed, or where rows are too sparse to found much on.
    if bounds.fewest > 1 or rows.baskets:
        rounds.insert(1, fresh)
    plans = cycle(rounds)
    tried = work = idle_rounds = idle_work = 0
    while tried < _FEWEST_ROUNDS or (tried < _MOST_ROUNDS and work < _budget(best, bounds)):
        candidate = attempt(best, next(plans) if tried else fresh, bounds, random)
        tried, work = tried + 1, work + candidate.work
        idle_rounds, idle_work = idle_rounds + 1, idle_work + candidate.work
        if candidate.score > best.score + abs(best.score) / 1000 + DECISIVE:
            idle_rounds = idle_work = 0
        if best.clusters < min(candidate.clusters, bounds.fewest) or beats(candidate, best):
            best = candidate
        if idle_rounds >= len(rounds) * (1 if idle_work > _PATIENCE else 4):
            break
    best = _trim(best, bounds)
    return Found(best, tried + 1, work < _BUDGET and best.clusters < bounds.most)


def attempt(mixture: Mixture, founding: Founding, bounds: Bounds, random: Generator) -> Mixture:
    """One round, on a copy of the mixture."""
    mixture = mixture.with_newcomers(*founding(mixture, random))
    mixture.sweep(3)  # β is estimated between calls, and changes most at first
    mixture.sweep(20 if mixture.rows.baskets else 8)
    while mixture.clusters > bounds.fewest and _prune(mixture, bounds):
        mixture.sweep(2)
    mixture.sweep(5)
    return mixture


def beats(candidate: Mixture, best: Mixture) -> bool:
    return candidate.score > best.score + DECISIVE * (candidate.clusters > best.clusters)


def _budget(best: Mixture, bounds: Bounds) -> float:
    return _BUDGET if best.clusters < bounds.most else _BUDGET_WHEN_FULL


def _rents(mixture: Mixture) -> Floats:
    """What each cluster must add to the score, beyond paying for its distributions.

    The prior never fits exactly, and without rent a large group is cut up along its rare items.
    So the cap is higher for a cluster that has many.
    """
    _, occurrences, sizes = mixture.counts
    rare = occurrences[occurrences.mean(axis=1) <= _RARE].sum(axis=0)
    mean_gain = max(mixture.score, 0) / mixture.rows.number
    rents: Floats = np.minimum(_RENT * mean_gain * sizes, _RENT_CAP * sizes + _RARE_CAP * rare)
    return rents


def _prune(mixture: Mixture, bounds: Bounds) -> bool:
    """Dissolve or merge some clusters that are too small or earn too little. Were there any?"""
    sizes, rents = mixture.counts.sizes, _rents(mixture)
    spare, excess = mixture.clusters - bounds.fewest, mixture.clusters - bounds.most
    if crumbs := int(np.count_nonzero(sizes < bounds.smallest)):
        mixture.drop(np.argsort(sizes, kind="stable")[: min(crumbs, spare)])
    elif pairs := _best_pairs(mixture.merge_gains() + np.minimum.outer(rents, rents), excess):
        mixture.merge(pairs[:spare])
    elif (earnings := mixture.drop_losses() - rents).min() < DECISIVE:
        mixture.drop(earnings.argmin(axis=0, keepdims=True))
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
        rents = _rents(best)
        weakest = (best.drop_losses() - rents).argmin(axis=0, keepdims=True)
        trimmed = best.copy()
        trimmed.drop(weakest)
        trimmed.sweep(2)
        trimmed.sweep(8)
        if trimmed.score + rents[weakest[0]] + DECISIVE < best.score:
            break
        best = trimmed
    return best
