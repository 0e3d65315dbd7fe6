"""How much each column tells about each other one, and what follows for their weights.

U(a | b) is the share of column a's entropy that column b explains: 0 for unrelated columns, and 1
where b implies a, as a city implies its state. What chance explains is taken off.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.auto import constants
from streamclust.algorithms.auto.numbers import Floats, Indices
from streamclust.algorithms.auto.vocabulary import Mask
from streamclust.algorithms.core.batches import take
from streamclust.algorithms.core.cursor import Batch, DataStats, Labels
from streamclust.util.compiled import Matrix, lean_kernel
from streamclust.util.threads import share_out

Levels = NDArray[np.int32]  # by column and row: its value, numbered from 1; 0 for a gap


class Dependence(NamedTuple):
    """By pair of columns."""

    information: Floats  # mutual information, in nats over all rows, less what chance gives
    noise: Floats  # its standard deviation where the columns are unrelated
    related: Mask  # beyond doubt
    explained: Floats  # U(a | b) at [a, b]; 0 where chance could have done it

    @classmethod
    def of(cls, levels: Levels, labels: Labels | None = None) -> Self:
        """In the whole sample, or what remains within the clusters of these labels."""
        columns, rows = levels.shape
        labels = np.zeros(rows, np.int32) if labels is None else labels[:rows]
        levels = np.ascontiguousarray(levels[:, np.argsort(labels, kind="stable")])
        sizes = np.bincount(labels)
        x_log_x = np.arange(rows + 1) * np.log(np.arange(rows + 1).clip(min=1))
        sums = np.zeros((2, columns, columns))
        widths = levels.max(axis=1) + 1
        bounds = np.append(0, sizes.cumsum())
        rises = np.diff(x_log_x)

        def count(shifts: slice) -> None:
            for shift in range(2)[shifts]:
                cells = np.zeros(int(widths.max()) ** 2, np.int32)
                _add_pair_counts(levels, widths, bounds, rises, shift, cells, sums[shift])

        share_out(count, 2, rows * columns**2)
        joint, by_chance = x_log_x[sizes].sum() - sums  # entropies, times the rows
        own = np.diag(joint)
        noise = np.sqrt(2 * (own[:, None] + own - by_chance).clip(min=0))
        information = by_chance - joint
        np.fill_diagonal(information, 0)
        beyond_chance = constants.CHANCE_SIGMAS * noise + 2 * constants.DECISIVE_NATS
        clearness = information / beyond_chance
        # A tie fades in, so that a few rows more or less never change a weight by much.
        explained = (clearness - 0.5).clip(0, 1) * information / (by_chance - own).clip(min=1)
        return cls(information, noise, clearness > 1, explained + np.eye(columns))

    def total(self, columns: Mask) -> tuple[float, float]:
        """The information in all pairs of these columns, and its standard deviation by chance."""
        pairs = np.triu(columns & columns[:, None], 1)
        return float(self.information[pairs].sum()), float(np.linalg.norm(self.noise[pairs]))

    def originals(self) -> Indices:
        """For each column, the first one that says exactly the same, which may be itself."""
        same = np.minimum(self.explained, self.explained.T) >= constants.COPY_FROM
        return _components(same)

    def copies(self) -> Indices:
        """For each column, how many say exactly the same, itself included."""
        originals = self.originals()
        return np.bincount(originals)[originals]

    def weights(self) -> Floats:
        """1 / Σ_b U(a | b)². Copies share one weight, and change that of no other column."""
        originals = self.originals()
        sums = (self.explained[:, np.unique(originals)] ** 2).sum(axis=1)
        return np.asarray(1 / sums[originals] / self.copies())

    def repeated(self, numbers: Mask) -> Mask:
        """The columns that another all but implies, and that a search for groups does without.

        To a mixture, any tie between columns is a sign of groups, so it would cut every true
        cluster by state. Numbers go only if they are copies, since two may be all that there is.
        """
        kept = np.ones(len(numbers), np.bool_)
        # The column that says least goes first, and of equals the last.
        lag = (self.explained - self.explained.T).max(axis=1).round(2)
        for least in (constants.COPY_FROM, constants.REPEAT_FROM):
            implied = (self.explained >= least) & kept & kept[:, None]
            exact = least == constants.COPY_FROM
            free = ~self._mark_groups(implied, kept, exact) & (exact | ~numbers)
            np.fill_diagonal(implied, False)
            for column in np.argsort(lag, kind="stable")[::-1]:
                kept[column] &= not (free[column] and (implied[column] & kept).any())
        return ~kept

    def _mark_groups(self, implied: Mask, kept: Mask, exact: bool) -> Mask:
        """The columns that imply each other only because the groups are very clear.

        Such a set holds most of the columns that have any tie. Exact copies need a larger set.
        """
        sets = _components(implied | implied.T)
        sizes = np.bincount(sets)[sets]
        tied = np.count_nonzero(self.related[np.ix_(kept, kept)].any(axis=1))
        if exact:
            return np.asarray((sizes > 0.75 * tied) & ((sizes > 3) | (2 * sizes >= len(kept))))
        return np.asarray(sizes > tied / 2)


def tabulate(sample: Batch, stats: DataStats) -> Levels:
    """The first rows as a table. Measures are cut into a few ranges, and baskets are left empty."""
    columns = len(stats.multivalued)
    rows = constants.GLANCE_ITEMS // columns + 1
    head = take(sample, np.arange(min(rows, 2 * constants.ENOUGH_ROWS, len(sample.labels))))
    table = np.full((columns, len(head.labels)), -1)
    owners = np.repeat(np.arange(len(head.labels)), np.diff(head.offsets))
    table[stats.attributes[head.items], owners] = head.items
    levels = np.zeros(table.shape, np.int32)
    for column in np.flatnonzero(~stats.multivalued):
        filled = table[column] >= 0
        values = table[column, filled]
        positions = stats.positions_of(values)
        if column in stats.measures:
            values = ranges(positions + 1, constants.COMPARED_RANGES)
        elif (positions >= 0).all():
            values = positions
        levels[column, filled] = 1 + np.unique(values, return_inverse=True)[1]
    return levels.clip(max=math.isqrt(constants.MOST_CELLS))  # so that any cross table fits


def ranges(values: NDArray[np.integer], most: int) -> Labels:
    """Ordered values in about equal ranges. By the root of the counts, a spike takes few."""
    roots = np.sqrt(np.bincount(values))
    middles = (np.cumsum(roots) - roots / 2) / max(roots.sum(), 1)
    return np.unique((middles * most).astype(int)[values], return_inverse=True)[1].astype(np.int32)


def _components(linked: Mask) -> Indices:
    """For each column, the first of those that it is linked with, directly or not."""
    firsts = np.arange(len(linked))
    while True:
        lower = np.where(linked, firsts, firsts[:, None]).min(axis=1)
        if not (lower < firsts).any():
            return firsts
        firsts = np.minimum(lower, firsts)


@lean_kernel
def _add_pair_counts(
    levels: Matrix[Levels],
    widths: Levels,
    bounds: Indices,
    rises: Floats,
    shift: int,
    cells: Levels,
    sums: Matrix[Floats],
) -> None:
    """Σ n ln n over the cells of each pair's cross table, within each stretch of rows.

    With `shift` 1, each row is paired with the next. Their order is random, so that shows chance.
    """
    for a in range(len(levels)):
        for b in range(a + 1):
            total = 0.0
            for part in range(len(bounds) - 1):
                first = bounds[part]
                end = bounds[part + 1]
                for step in (1, -1):  # count, and then empty the cells again
                    for row in range(first, end):
                        other = row + shift if row + shift < end else first
                        cell = np.uint64(levels[a, row] * widths[b] + levels[b, other])
                        if step > 0:
                            total += rises[np.uint64(cells[cell])]
                            cells[cell] += 1
                        else:
                            cells[cell] = 0
            sums[a, b] = sums[b, a] = total
