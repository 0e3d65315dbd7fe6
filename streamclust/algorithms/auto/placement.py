"""From the clusters' counts to their scores, and from the scores' choices back to the counts."""

from typing import Any

import numpy as np

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.evidence import DenseCounts
from streamclust.algorithms.auto.numbers import Floats, bell_curves
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.core.cursor import Batch, Labels
from streamclust.algorithms.core.features import Features
from streamclust.algorithms.core.scores import ScoreTable, Weights
from streamclust.algorithms.core.table import FeatureTable, look_ahead, move
from streamclust.util.compiled import lean_kernel


def table_of(features: Features, spec: ModelSpec) -> ScoreTable:
    """The rounded scores of the commonest items."""
    return score_table(DenseCounts.of(features, spec), spec).rounded()


def score_table(counts: DenseCounts, spec: ModelSpec) -> ScoreTable:
    """bias = ln N, or 0 under equal priors; and −∞ for an empty slot."""
    with np.errstate(divide="ignore"):
        bias = np.log(np.sign(counts.sizes) if spec.equal_priors else counts.sizes)
    if spec.level:
        weights, levels = level_scores(counts)
        return ScoreTable.padded(weights, bias - levels**2 / 2)
    weights = segment_scores(counts) if spec.segments else group_scores(counts)
    return ScoreTable.padded(weights, bias)


def group_scores(counts: DenseCounts) -> Weights:
    """Each item's score in each natural group. The evidence says how far to trust the counts."""
    strengths = counts.evidence()[1]
    curves = bell_curves(counts.moments, strengths.numbers[:, None])
    return _scores(counts, _probabilities(counts, strengths.families), *curves)


def level_scores(counts: DenseCounts) -> tuple[Weights, Floats]:
    """Each item's score in each group under a shared level, and the groups' own levels.

    With each group's level taken out of its means, a row's level adds the same to every group's
    score. So the score is still a sum over the items.
    """
    space = counts.vocabulary
    assert space.level is not None
    means, levels = levelled_means(counts)
    slopes = (means / space.level[1][:, None])[space.numbers.columns]
    scores = np.log(_probabilities(counts, counts.evidence()[1].families))[space.categories]
    halfway = means[space.numbers.columns] / 2
    scores[space.numbers.items] += slopes * (space.numbers.means[:, None] - halfway)
    return scores * space.weights[:, None], levels


def levelled_means(counts: DenseCounts) -> tuple[Floats, Floats]:
    """By column and cluster, the mean less what the cluster's level explains; and those levels."""
    space = counts.vocabulary
    assert space.level is not None
    loadings, noise = space.level
    weights = np.zeros(space.numbers.width)
    weights[space.numbers.columns] = space.weights[space.numbers.items]
    means, _ = bell_curves(counts.moments, np.ones(1))
    pull = weights * loadings / noise
    levels = pull @ means / (1 + pull @ loadings)
    return means - np.outer(loadings, levels), levels


def segment_scores(counts: DenseCounts, fits: int = 1) -> Weights:
    """Each item's score in each segment, of so many interleaved fits.

    Segments lean towards the whole table and share part of their variances. Otherwise each would
    shrink onto the few values that it can predict best, and no refit would find it again.
    """
    vocabulary = counts.vocabulary
    strengths = np.maximum(np.bincount(vocabulary.families, minlength=len(vocabulary.baskets)), 2)
    odds = _probabilities(counts, strengths.astype(np.float64))
    odds += constants.SMOOTHING * vocabulary.shares.astype(np.float32)[:, None]
    moments = counts.moments.reshape(3, vocabulary.numbers.width, len(counts.sizes) // fits, fits)
    means, variances = bell_curves(moments, np.ones(1))
    rows = moments[0] + 1e-9
    pooled = (variances * rows).sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True)
    variances += constants.POOLED_VARIANCE * (pooled - variances) + constants.EXTRA_VARIANCE
    shape = counts.moments.shape[1:]
    return _scores(counts, odds, means.reshape(shape), variances.reshape(shape))


def _probabilities(counts: DenseCounts, strengths: Floats) -> Weights:
    """(Occ + β·p) / (Σ Occ + β), by category and cluster."""
    odds = counts.occurrences.astype(np.float32)
    odds += counts.vocabulary.priors(strengths).astype(np.float32)[:, None]
    odds /= (counts.totals() + strengths[:, None]).astype(np.float32)[counts.vocabulary.families]
    return odds


def _scores(counts: DenseCounts, odds: Weights, means: Floats, variances: Floats) -> Weights:
    """The column's weight times the log probability of the item's category and of its number."""
    vocabulary = counts.vocabulary
    scores = np.log(odds, out=odds)
    if vocabulary.numbers.width:
        scores = scores.take(vocabulary.categories, axis=0)
        vocabulary.numbers.add_log_densities(means, variances, scores)
    scores *= vocabulary.weights[:, None]
    return scores


def relocate(features: Features, batch: Batch, targets: Labels) -> int:
    """Give transactions new labels, and keep the features in step. Return how many moved."""
    moved = int(np.count_nonzero(targets != batch.labels))
    features.run(lambda table, rows, first: _relocate(table, rows, first, targets), batch)
    return moved


@lean_kernel
def _relocate(table: FeatureTable, batch: Batch, first: int, targets: Labels) -> int:
    """Return the row at which room ran out."""
    for row in range(first, len(targets)):
        source: Any = np.int64(batch.labels[row])
        target: Any = np.int64(targets[row])
        if source != target:
            look_ahead(table, batch, targets, row)
            items = batch.items[batch.offsets[row] : batch.offsets[row + 1]]
            if not move(table, items, source, target):
                return row
            batch.labels[row] = target
    return len(targets)
