"""Reading no more of each column than its plan needs. All of it would double the cost of a run.

Most columns plainly hold a few categories. Such a column is planned from the first rows, with the
most distinct values for which that plan is right. The snapshot checks the bound, so the plan that
stands is the one that all rows give. The bins of a large source are planned from its sample.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamclust.databases.catalog import Column
from streamclust.source.base import Source
from streamclust.source.plan import Plan
from streamclust.source.sampling import is_large, numbering_key, sample_rate
from streamclust.source.statistics import Statistics, gather
from streamclust.source.treatments import bound_of, is_surely_binned

HEAD_ROWS = 8192

_MIN_SAMPLED_VALUES = 2000  # a column with fewer gets its bins from all rows


class Inspection(NamedTuple):
    statistics: list[Statistics]
    bounds: dict[Column, int]  # of the columns that only the first rows have shown
    samples: dict[Column, Statistics]  # of the columns whose bins come from the sample
    rows: int  # the source has at least so many


def inspect_columns(
    source: Source,
    plan: Plan,
    columns: Sequence[Column],
    blank: Callable[[Column], Statistics],
    may_guess: Callable[[Statistics], bool],
    progress: Callable[[int], None],
) -> Inspection:
    """`blank` makes a column's empty statistics."""

    def read(
        rows: Source, wanted: Sequence[Column], limit: int | None = None
    ) -> tuple[dict[Column, Statistics], int]:
        """With the number of rows that were read."""
        statistics = list(map(blank, wanted))
        count = gather(rows, statistics, progress, limit, plan.row_weight) if wanted else 0
        return {each.column: each for each in statistics}, count

    in_lines = plan.is_in_lines(source.table)
    heads, rows = read(source, columns, HEAD_ROWS)
    if rows < HEAD_ROWS and not in_lines:
        return Inspection(list(heads.values()), {}, {}, rows)
    bounds = {
        c: bound for c, head in heads.items() if may_guess(head) and (bound := bound_of(head))
    }
    numbers = [c for c, head in heads.items() if c not in bounds and head.may_be_measured]
    known = {column: heads[column] for column in bounds}
    del heads  # a wide table's histograms are large
    samples = {}
    rows = 0
    if numbers and not plan.baskets and (key := numbering_key(plan.key)):
        rows, _, lowest = source.extent(key)
        if is_large(rows, len(columns)):
            drawn, _ = read(source.sample(key, lowest, sample_rate(rows, len(columns))), numbers)
            samples = {c: each for c, each in drawn.items() if each.filled >= _MIN_SAMPLED_VALUES}
    known |= {column: each for column, each in samples.items() if is_surely_binned(each)}
    others = [column for column in columns if column not in known]
    if in_lines:  # an attribute counts once for each basket, not for each line
        source = source.distinct(list(dict.fromkeys([*plan.key, *others, *plan.weight_columns])))
    scanned, count = read(source, others)
    known |= scanned
    return Inspection([known[column] for column in columns], bounds, samples, max(rows, count))
