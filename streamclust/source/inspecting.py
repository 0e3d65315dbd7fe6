"""Reading no more of each column than its plan needs. All of it would double the cost of a run.

Most columns plainly hold a few categories. Such a column is planned from the first rows, with the
most distinct values for which that plan is right. The snapshot checks the bound, so the plan that
stands is the one that all rows give. The bins of a large source are planned from its sample.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from streamclust.databases.catalog import Column, Form
from streamclust.source.base import Source
from streamclust.source.plan import Plan
from streamclust.source.sampling import is_large, numbering_key, sample_rate
from streamclust.source.statistics import Statistics, gather
from streamclust.source.treatments import bound_of, is_measured

HEAD_ROWS = 8192


class Inspection(NamedTuple):
    statistics: list[Statistics]
    bounds: dict[Column, int]  # of the columns that only the first rows have shown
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

    def read(rows: Source, wanted: Sequence[Column], limit: int | None = None) -> Inspection:
        statistics = list(map(blank, wanted))
        count = gather(rows, statistics, progress, limit, plan.row_weight) if wanted else 0
        return Inspection(statistics, {}, count)

    in_lines = plan.is_in_lines(source.table)
    head = read(source, columns, HEAD_ROWS)
    if head.rows < HEAD_ROWS and not in_lines:
        return head
    guessed = filter(may_guess, head.statistics)
    bounds = {each.column: bound for each in guessed if (bound := bound_of(each))}
    known = {each.column: each for each in head.statistics if each.column in bounds}
    rows = 0
    numbers = [e.column for e in head.statistics if e.column not in known and e.form is Form.NUMBER]
    if numbers and not plan.baskets and (key := numbering_key(plan.key)):
        rows, _, lowest = source.extent(key)
        if is_large(rows, len(columns)):
            sample = read(source.sample(key, lowest, sample_rate(rows, len(columns))), numbers)
            known |= {each.column: each for each in sample.statistics if is_measured(each)}
    others = [column for column in columns if column not in known]
    if in_lines:  # an attribute counts once for each basket, not for each line
        source = source.distinct(list(dict.fromkeys([*plan.key, *others, *plan.weight_columns])))
    rest = read(source, others)
    known |= {each.column: each for each in rest.statistics}
    return Inspection([known[column] for column in columns], bounds, max(rows, rest.rows))
