"""Natural groups under a level that the numbers share, such as how much a customer spends at all.

    number = the group's mean + the column's loading × the row's level + noise

That is a mixture of bell curves with one covariance: a single factor plus a diagonal. In most real
tables the level is itself what divides the rows. So the groups count only if they explain the ties
that the level leaves, beat any single bell curve, and are found again by refits.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.candidate import Candidate
from streamclust.algorithms.auto.columns import Columns
from streamclust.algorithms.auto.numbers import Floats, Numbers
from streamclust.algorithms.auto.spec import Level, ModelSpec
from streamclust.algorithms.core.batches import recode
from streamclust.algorithms.core.cursor import Batch, Labels

_FEWEST_COLUMNS = 4  # one factor can explain any ties between three


class _Fit(NamedTuple):
    memberships: Floats  # by group and row
    means: Floats  # by group and column
    within: Floats  # the covariance within the groups
    loadings: Floats
    noise: Floats  # each column's own variance
    likelihood: float  # of a row, but for a constant

    @property
    def precision(self) -> Floats:
        return _precision(self.loadings, self.noise)

    @property
    def leftover(self) -> float:
        """The squared correlations that neither groups nor level explain, less those of chance."""
        unexplained = self.within - np.outer(self.loadings, self.loadings)
        squares = unexplained**2 / np.outer(self.noise, self.noise)
        return float(np.triu(squares - 1 / self.memberships.shape[1], 1).sum())

    def labels(self, numbers: Floats) -> Labels:
        scores = _scores(numbers, self.means, self.memberships.mean(axis=1), self.precision)
        return np.asarray(scores.argmax(axis=0), np.int32)


class Levels:
    def __init__(self, sample: Batch, columns: Columns) -> None:
        self._sample = sample
        self._columns = columns
        self._chosen = columns.distinct_numbers
        # A covariance takes several rows for each column, and time by the cube of their count.
        rows = min(len(sample.labels), constants.ENOUGH_ROWS)
        self._can_fit = _FEWEST_COLUMNS <= len(self._chosen) <= 2 * np.sqrt(rows)

    def explain_all(self) -> bool:
        """Are most columns numbers, with no ties beyond those of one level?"""
        searched = self._columns.searched
        if 2 * len(self._chosen) <= searched:
            return False
        if not self._can_fit:
            return len(self._chosen) < _FEWEST_COLUMNS
        ties = float((np.triu(self._alone.within, 1) ** 2).sum())
        return self._alone.leftover <= constants.LEFTOVER_SHARE * ties

    def groups(self, most: int, smallest: float, random: Generator) -> Candidate | None:
        """None unless they are apart. `smallest` is a share of the rows."""
        if not self._can_fit or most < 2 or self.explain_all():
            return None
        rows, width = self._first.shape
        if constants.CHANCE_SIGMAS * width / rows > constants.TELLING_SHARE * self._alone.leftover:
            return None  # chance could hide too much of the ties that groups would have to explain
        fit = _best_count(self._first, self._alone, most, smallest)
        if not self._is_apart(fit):
            return None
        labels = np.unique(fit.labels(self._numbers), return_inverse=True)[1].astype(np.int32)
        if self._columns.leftover(labels, ModelSpec(left_out=self._columns.numbers)) > 1:
            return None
        size = min(len(self._first), int(constants.REFIT_SHARE * len(labels)))
        resamples = (random.choice(self._numbers, size, replace=False) for _ in range(2))
        refits = [_best_count(each, _level_alone(each), most, smallest) for each in resamples]
        placed = [each.labels(self._numbers) for each in refits]
        found = Candidate(labels, self._spec(fit, labels), placed, apart=True)
        stability = found.stability.overall
        if stability < constants.REPRODUCIBLE_FROM:
            return None
        return found._replace(natural=stability >= constants.NATURAL_FROM)

    def _is_apart(self, fit: _Fit) -> bool:
        if len(fit.means) == 1:
            return False
        # Groups along one line may be slices of a second level.
        spreads = np.linalg.eigvalsh(fit.means @ fit.precision @ fit.means.T)
        is_line = spreads[-2] < constants.TELLING_SHARE * spreads[-1]
        clear = constants.LEAST_CLARITY_IN_DOUBT if is_line else constants.LEAST_CLARITY
        rows, width = self._first.shape
        whole = self._alone.within
        # Each model pays half a nat for each of its parameters.
        one_curve = -(width + np.linalg.slogdet(whole)[1]) / 2 - width**2 / rows / 4
        return bool(
            fit.leftover <= 2 * constants.LEFTOVER_SHARE * self._alone.leftover
            and fit.likelihood - fit.means.size / rows / 2 > one_curve
            and fit.memberships.max(axis=0).mean() >= clear
            and fit.loadings**2 @ (1 / fit.noise) > 1  # the level shows through the noise
            and fit.loadings.sum() > np.abs(fit.loadings).sum() / 2  # the columns rise together
        )

    def _spec(self, fit: _Fit, labels: Labels) -> ModelSpec:
        weights = np.array(self._columns.weights(labels))
        weights[self._columns.numbers] = 0
        weights[self._chosen] = self._columns.given[self._chosen]
        level = Level(fit.loadings.round(6).tolist(), fit.noise.round(6).tolist())
        spec = replace(self._columns.for_search(), spikes=(), left_out=())
        return replace(spec, weights=weights.tolist(), numbers=self._chosen, level=level)

    @cached_property
    def _alone(self) -> _Fit:
        return _level_alone(self._first)

    @property
    def _first(self) -> Floats:
        return self._numbers[: constants.ENOUGH_ROWS]

    @cached_property
    def _numbers(self) -> Floats:
        """By row and column. A gap gets the value that the row's other numbers suggest."""
        stats = self._columns.stats
        scale = Numbers.of(stats, np.arange(len(stats.counts)), ModelSpec(numbers=self._chosen))
        places = np.full(len(stats.counts), -1)
        places[scale.items] = np.arange(len(scale.items))
        _, offsets, items, labels, _ = recode(self._sample, places)
        numbers = np.full((len(labels), scale.width), np.nan)
        owners = np.repeat(np.arange(len(labels)), np.diff(offsets))
        numbers[owners, scale.columns[items]] = scale.means[items]
        return _filled(numbers)


def _filled(numbers: Floats) -> Floats:
    gaps = np.isnan(numbers)
    numbers = np.nan_to_num(numbers)
    for _ in range(constants.EM_STEPS if gaps.any() else 0):
        precision = np.linalg.inv(_covariance(numbers))
        surprise = numbers @ precision / np.diag(precision)
        numbers -= gaps * surprise / 2  # halved, since the gaps of a row all move at once
    return numbers


def _level_alone(numbers: Floats) -> _Fit:
    rows, width = numbers.shape
    return _improve(numbers, np.ones((1, rows)), np.ones(width), 3 * constants.EM_STEPS)


def _best_count(numbers: Floats, alone: _Fit, most: int, smallest: float) -> _Fit:
    """Split one group after another, while that explains the rows or their ties clearly better."""
    best = alone
    while len(best.means) < min(most, 2 * constants.SEGMENT_COUNTS[-1]):
        split = max(_splits(numbers, best), key=lambda each: each.likelihood)
        fit = _improve(numbers, split.memberships, split.noise, 3 * constants.EM_STEPS)
        explained = best.leftover - fit.leftover
        if fit.memberships.mean(axis=1).min() < smallest or (
            fit.likelihood - best.likelihood < constants.CLUSTER_PRICE
            and explained < constants.LEFTOVER_SHARE / 2 * abs(alone.leftover)
        ):
            break
        best = fit
    return best


def _splits(numbers: Floats, fit: _Fit) -> Iterator[_Fit]:
    """The groups that are widest, each cut across its longest axis."""
    whiten = np.linalg.cholesky(fit.precision)
    whitened = numbers @ whiten
    cuts = []
    for group, members in enumerate(fit.memberships):
        residuals = whitened - fit.means[group] @ whiten
        variances, axes = np.linalg.eigh((residuals.T * members) @ residuals)
        cuts.append((variances[-1] - members.sum(), group, residuals @ axes[:, -1] > 0))
    for _, group, side in sorted(cuts, key=lambda cut: -cut[0])[:2]:
        memberships = np.vstack([fit.memberships, fit.memberships[group] * side])
        memberships[group] *= ~side
        yield _improve(numbers, memberships, fit.noise, constants.EM_STEPS // 3)


def _improve(numbers: Floats, memberships: Floats, noise: Floats, steps: int) -> _Fit:
    """Take `steps` steps of EM, or fewer once they gain nothing."""
    whole = _covariance(numbers)
    likelihood = -np.inf
    for _ in range(steps):
        shares = memberships.mean(axis=1).clip(min=1e-9)
        means = memberships @ numbers / len(numbers) / shares[:, None]
        within = whole - (means.T * shares) @ means
        loadings, noise = _factor(within, noise)
        precision = _precision(loadings, noise)
        scores = _scores(numbers, means, shares, precision)
        tops = scores.max(axis=0)
        memberships = np.exp(scores - tops)
        totals = memberships.sum(axis=0)
        memberships /= totals
        before = likelihood
        likelihood = float(np.mean(tops + np.log(totals)))
        likelihood += (np.linalg.slogdet(precision)[1] - (precision * whole).sum()) / 2
        if abs(likelihood - before) < constants.NEGLIGIBLE:
            break
    return _Fit(memberships, means, within, loadings, noise, likelihood)


def _factor(covariance: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """The best loadings beside this noise (Lawley 1940), and the noise that they leave."""
    scale = np.sqrt(noise)
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    loadings = scale * axes[:, -1] * np.sqrt(max(variances[-1] - 1, 0))
    loadings *= np.copysign(1, loadings.sum())
    return loadings, (np.diag(covariance) - loadings**2).clip(min=constants.LEAST_NOISE)


def _covariance(numbers: Floats) -> Floats:
    return numbers.T @ numbers / len(numbers) + constants.LEAST_NOISE * np.eye(numbers.shape[1])


def _precision(loadings: Floats, noise: Floats) -> Floats:
    scaled = loadings / noise
    return np.asarray(np.diag(1 / noise) - np.outer(scaled, scaled) / (1 + scaled @ loadings))


def _scores(numbers: Floats, means: Floats, shares: Floats, precision: Floats) -> Floats:
    """By group and row: the log probability, but for what all groups share."""
    slopes = means @ precision
    bias = np.log(shares) - (slopes * means).sum(axis=1) / 2
    return np.asarray(slopes @ numbers.T + bias[:, None])
