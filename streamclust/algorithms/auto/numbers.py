"""Numbers: within a cluster, the positions of a column's items follow a bell curve.

A cluster's mean and variance come from its *moments*, Σ Occ·(1, x, x²), and so from its counts
alone. As for categories, the prior is β imaginary rows that are spread like the whole table.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.core.cursor import DataStats
from streamclust.algorithms.core.scores import Weights
from streamclust.util.compiled import Cube, Matrix, lean_kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Numbers(NamedTuple):
    """The items that are numbers, column after column. Each column has mean 0 and variance 1."""

    items: Indices
    columns: Indices  # of each item, counting only the columns that have numbers
    means: Floats  # x, by item
    squares: Floats  # x², plus the variance of the stretch of values that the item stands for

    @classmethod
    def of(cls, stats: DataStats, codes: Indices, spec: ModelSpec, blur: float = 0) -> Self:
        """Among the items with these codes. `blur` adds to every item's variance."""
        attributes = stats.attributes[codes]
        positions = stats.positions_of(codes)
        spikes = [complex(*spike) for spike in spec.spikes]
        ordinary = np.isin(attributes, spec.numbers) & (positions >= 0)
        items = np.flatnonzero(ordinary & ~np.isin(attributes + 1j * positions, spikes))
        items = items[np.lexsort((positions[items], attributes[items]))]
        columns = np.unique(attributes[items], return_inverse=True)[1]
        counts = np.maximum(stats.counts[codes[items]], 1)
        shares = counts / np.bincount(columns, counts)[columns]
        centred = positions[items] - np.bincount(columns, shares * positions[items])[columns]
        # Two items share a place where the edge of a bin runs through a step.
        places, place = np.unique((columns << 32) + positions[items], return_inverse=True)
        gaps = np.diff(places, prepend=-(2**32), append=2**62)
        # A column with a single place gets the gap to the next column, whose square needs a float.
        widths = np.minimum(gaps[:-1], gaps[1:])[place].astype(float)
        squares = centred**2 + widths**2 / 12
        variances = np.bincount(columns, shares * squares)[columns]
        if spec.segments:
            ties = constants.TIE_VARIANCE * np.bincount(place, shares)[place] ** 2
        else:
            ties = np.zeros(len(items))
        return cls(items, columns, centred / np.sqrt(variances), squares / variances + ties + blur)

    @property
    def width(self) -> int:
        """How many columns there are."""
        return int(self.columns[-1]) + 1 if len(self.columns) else 0

    def moments(self, occurrences: Floats) -> Floats:
        """Σ Occ·(1, x, x²), by power, column and cluster."""
        moments = np.zeros((3, self.width, occurrences.shape[1]))
        if self.width:
            _add_moments(self, occurrences, moments)
        return moments

    def add_log_densities(self, means: Floats, variances: Floats, scores: Weights) -> None:
        """To scores by item and cluster. Student's t keeps a wild value from outvoting the rest."""
        distances = np.empty((len(self.items), means.shape[1]), np.float32)
        _measure_distances(self, means, 1 / (constants.DEGREES_OF_FREEDOM * variances), distances)
        heights = (np.log(variances) / -2).astype(np.float32)
        _add_densities(self, np.log(distances, out=distances), heights, scores)


def bell_curves(moments: Floats, strengths: Floats) -> tuple[Floats, Floats]:
    """The means and variances, with β imaginary rows added."""
    rows, sums, squares = moments
    means = sums / (rows + strengths)
    return means, (squares + strengths) / (rows + strengths) - means**2


def log_evidence(moments: Floats, strengths: Floats) -> Floats:
    """The log probability of a cluster's numbers, with its mean and variance integrated out.

    With n = N + β and the variance v of `bell_curves`, and but for a constant per row, it is
    f(n, v) − f(β, 1), where f(n, v) = lnΓ(n/2) − n/2 · ln(n·v/2) − ln(n)/2.
    """

    def f(rows: Floats, variances: Floats | float) -> Floats:
        half = rows / 2
        # Stirling's series, taken two steps up, where it is exact to four digits.
        log_gamma = (half + 1.5) * np.log(half + 2) - half + 1 / (12 * half + 24)
        log_gamma -= np.log(half * (half + 1))
        return np.asarray(log_gamma - half * np.log(half * variances) - np.log(rows) / 2)

    return f(moments[0] + strengths, bell_curves(moments, strengths)[1]) - f(strengths, 1)


def alike_but_for_shape(moments: Floats, strengths: Floats) -> NDArray[np.bool_]:
    """The pairs of clusters whose numbers have no gap between them, in any column."""
    means, variances = bell_curves(moments, strengths[:, None])
    distances = (means[:, None] - means[:, :, None]) ** 2
    distances /= np.maximum(variances[:, None], variances[:, :, None])
    return np.asarray(distances.max(axis=0) < constants.GAP_SIGMAS**2)


def find_spikes(stats: DataStats, columns: list[int], for_segments: bool) -> list[list[int]]:
    """The columns and positions of the numbers that are far commoner than their neighbours.

    Segments keep round numbers on the scale, or chance would decide which of them get a segment.
    So they do with a value that most rows have: how far a row is from it matters.
    """
    positions = stats.positions_of(np.arange(len(stats.counts)))
    spikes = []
    for column in columns:
        own = (stats.attributes == column) & (positions >= 0)
        counts = np.bincount(positions[own], stats.counts[own])
        held = np.flatnonzero(counts)
        around = np.pad(counts[held], 1)
        usual = np.maximum(around[:-2], around[2:])
        found = counts[held] > constants.SPIKE_RATIO * usual + constants.CHANCE_SIGMAS**2
        if for_segments:
            found[1:-1] = False
            found &= counts[held] <= counts.sum() / 2
        spikes += [[column, int(at)] for at in held[found]]
    return spikes


@lean_kernel
def _add_moments(numbers: Numbers, occurrences: Matrix[Floats], moments: Cube[Floats]) -> None:
    for at in range(len(numbers.items)):
        item = numbers.items[at]
        column = numbers.columns[at]
        mean = numbers.means[at]
        square = numbers.squares[at]
        for cluster in range(occurrences.shape[1]):
            count = occurrences[item, cluster]
            moments[0, column, cluster] += count
            moments[1, column, cluster] += count * mean
            moments[2, column, cluster] += count * square


@lean_kernel
def _measure_distances(
    numbers: Numbers,
    means: Matrix[Floats],
    scales: Matrix[Floats],
    distances: Matrix[Weights],
) -> None:
    """1 + scale · (x − mean)², by item and cluster."""
    for at in range(len(numbers.items)):
        column = numbers.columns[at]
        x = numbers.means[at]
        square = numbers.squares[at]
        for cluster in range(means.shape[1]):
            mean = means[column, cluster]
            distances[at, cluster] = 1 + scales[column, cluster] * (square + mean * (mean - 2 * x))


@lean_kernel
def _add_densities(
    numbers: Numbers, logs: Matrix[Weights], heights: Matrix[Weights], scores: Matrix[Weights]
) -> None:
    """`logs` are those of the distances, and `heights` those of the curves' peaks."""
    power = np.float32((constants.DEGREES_OF_FREEDOM + 1) / 2)
    for at in range(len(numbers.items)):
        item = numbers.items[at]
        column = numbers.columns[at]
        for cluster in range(scores.shape[1]):
            scores[item, cluster] += heights[column, cluster] - power * logs[at, cluster]
