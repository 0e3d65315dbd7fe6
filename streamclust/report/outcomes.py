"""Outcomes by cluster: the rate of a flag, the size of a number, the mix of a category."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from streamclust.databases.catalog import Column, Kind
from streamclust.engine.joining import Joined
from streamclust.engine.result.attributes import yes_of
from streamclust.report import estimates
from streamclust.report.agreement import Agreement
from streamclust.report.amounts import is_amount
from streamclust.report.estimates import Estimate, Tally
from streamclust.report.grouping import (
    Counted,
    Sums,
    can_sum,
    count_values,
    distinct_values,
    sum_numbers,
)
from streamclust.report.published import Published
from streamclust.source.numerals import FINITE_NUMBER
from streamclust.source.plan import caption_of
from streamclust.source.times import Unit
from streamclust.source.treatments import FEW_NUMBERS
from streamclust.util.errors import DataError, UsageError

MAX_OUTCOMES = 20
MAX_VALUES = 1000


class Measure(StrEnum):
    FLAG = "flag"
    NUMBER = "number"
    CATEGORY = "category"


@dataclass(frozen=True)
class Figures:
    """An outcome among the rows of one cluster, or of all, that have a value."""

    rows: int
    rate: Estimate | None = None
    mean: Estimate | None = None
    median: Estimate | None = None
    total: float | None = None
    share_of_total: Estimate | None = None  # only of a positive total
    mix: dict[str, Estimate] | None = None  # the commonest first
    deviation: float | None = None  # the standard one, of a number

    @property
    def headline(self) -> Estimate | None:
        return self.rate or self.mean


@dataclass(frozen=True)
class Outcome:
    column: str
    kind: Measure
    overall: Figures
    clusters: dict[int, Figures]  # by id; a cluster without any value is not among them
    yes: str | None = None  # the value that a flag's rate counts
    summed: bool = False  # the lines of a basket were added up
    is_amount: bool = False  # so that a share of the total means something
    unit: Unit | None = None  # of a time, whose figures are in days
    caption: str | None = None

    @property
    def title(self) -> str:
        return self.caption or self.column


def compare(
    published: Published, columns: Sequence[Column]
) -> tuple[list[Outcome], Agreement | None]:
    """The outcomes, and for a single column with few values its agreement with the clusters."""
    in_file = bool(published.run.options.file)
    outcomes, agreement = measure(published.beside_source(columns), published.summary.rows, in_file)
    pairs = zip(outcomes, columns, strict=True)
    return [replace(outcome, caption=caption_of(column)) for outcome, column in pairs], agreement


def measure(joined: Joined, size: int, in_file: bool) -> tuple[list[Outcome], Agreement | None]:
    """`size` is the number of transactions. The text of a file may be numbers."""
    columns = list(joined.columns)
    seen = {c: distinct_values(joined, c, MAX_VALUES + 1, quick=True) for c in columns}
    numbers = [c for c in columns if _holds_numbers(c, seen[c], in_file)]
    for column in columns:
        if column not in numbers and len(seen[column]) > MAX_VALUES:
            raise _too_many(column)
    may_be_label = len(columns) == 1 and len(seen[columns[0]]) <= MAX_VALUES
    # Flags can share the query of the numbers, which saves a join.
    flags = [c for c in columns if numbers and c not in numbers and can_sum(joined, c)]
    counted = [c for c in columns if may_be_label or c not in (*numbers, *flags)]
    tabulated = count_values(joined, counted, MAX_VALUES)
    sums = sum_numbers(joined, size, numbers, flags)
    # The first rows of a number may look like a flag or a code, so judge again by all rows.
    late = [column for column in flags if not _is_flag(sums[column][0])]
    for column, values in tabulated.items():
        if column in numbers:
            continue
        if values:
            seen[column] = list(values.agreement.totals)
        else:
            seen[column] = distinct_values(joined, column, MAX_VALUES + 1, quick=False)
        if _holds_numbers(column, seen[column], in_file):
            late.append(column)
    sums |= sum_numbers(joined, size, late)
    outcomes = []
    for column in columns:
        if column in numbers or column in late:
            outcomes.append(_of_numbers(column, *sums[column]))
        elif column in flags:
            outcomes.append(_of_flag(column, sums[column][0]))
        elif values := tabulated[column]:
            outcomes.append(_of_values(values))
        elif len(seen[column]) > MAX_VALUES:
            raise _too_many(column)
        else:
            raise DataError(
                f"--against: the rows of one basket differ in {column.name!r}. "
                "Choose a number, or a column that has one value for each key."
            )
    label = tabulated.get(columns[0]) if len(columns) == 1 else None
    return outcomes, label.agreement if label else None


def _yes(values: Sequence[str]) -> str | None:
    """As `yes_of`, where 1.00 is 1 and a blank is no value."""
    plain = {_without_trailing_zeros(value): value for value in values}
    yes = yes_of([value for value in plain if value.strip()])
    return plain.get(yes, yes) if yes else None


def _without_trailing_zeros(value: str) -> str:
    return value.rstrip("0").removesuffix(".") if "." in value else value


def _holds_numbers(column: Column, values: Sequence[str], in_file: bool) -> bool:
    """A table's text is a code, unless it has too many values for one."""
    values = [value.strip(" ") for value in values if value.strip()]  # as SQL's `trim` does
    if column.array or _yes(values):
        return False
    if column.kind is Kind.TEXT:
        too_many_for_a_code = len(values) > (0 if in_file else FEW_NUMBERS)
        return too_many_for_a_code and all(re.match(FINITE_NUMBER, value) for value in values)
    if Unit.of(column):  # a few dates are cohorts
        return len(values) > FEW_NUMBERS
    return column.kind in (Kind.INTEGER, Kind.NUMBER)


def _is_flag(by_cluster: dict[int | None, Sums]) -> bool:
    return all(set(sums.quantiles) <= {0, 1} for sums in by_cluster.values())


def _of_flag(column: Column, by_cluster: dict[int | None, Sums]) -> Outcome:
    if None not in by_cluster:
        raise _no_values(column.name)
    rates = {
        number: Figures(sums.tally.rows, rate=estimates.rate(sums.total, sums.tally))
        for number, sums in by_cluster.items()
    }
    clusters = {number: each for number, each in rates.items() if number is not None}
    yes = "true" if column.kind is Kind.BOOLEAN else "1"
    return Outcome(column.name, Measure.FLAG, rates[None], clusters, yes)


def _of_values(counted: Counted) -> Outcome:
    agreement, tallies = counted
    yes = _yes(list(agreement.totals))

    def figures(by_value: Mapping[str, Tally]) -> Figures | None:
        known = (tally for value, tally in by_value.items() if value.strip() or not yes)
        among = sum(known, Tally())
        if not among.weight:
            return None
        if yes:
            return Figures(
                among.rows, rate=estimates.rate(by_value.get(yes, Tally()).weight, among)
            )
        commonest = sorted(by_value, key=lambda value: -by_value[value].weight)
        mix = {value: estimates.rate(by_value[value].weight, among) for value in commonest}
        return Figures(among.rows, mix=mix)

    totals = defaultdict[str, Tally](Tally)
    for by_value in tallies.values():
        for value, tally in by_value.items():
            totals[value] += tally
    if not (overall := figures(totals)):
        raise _no_values(agreement.column)
    clusters = {number: each for number, own in tallies.items() if (each := figures(own))}
    kind = Measure.FLAG if yes else Measure.CATEGORY
    return Outcome(agreement.column, kind, overall, clusters, yes)


def _of_numbers(column: Column, by_cluster: dict[int | None, Sums], summed: bool) -> Outcome:
    if not (every := by_cluster.get(None)):
        raise _no_values(column.name)
    has_total = every.total > 0 and column.kind is not Kind.TIME

    def figures(sums: Sums) -> Figures:
        both = sums.total, sums.squares, every.total, every.squares
        return Figures(
            sums.tally.rows,
            mean=estimates.mean(sums.total, sums.deviation, sums.tally),
            median=estimates.median(sums.quantiles, sums.tally),
            total=sums.total,
            share_of_total=estimates.share_of_total(*both) if has_total else None,
            deviation=sums.deviation,
        )

    clusters = {number: figures(sums) for number, sums in by_cluster.items() if number is not None}
    mean = every.total / every.tally.weight
    return Outcome(
        column.name,
        Measure.NUMBER,
        figures(every),
        clusters,
        summed=summed,
        is_amount=has_total and (summed or is_amount(column.name, mean, every.deviation or 0)),
        unit=Unit.of(column),
    )


def _too_many(column: Column) -> UsageError:
    return UsageError(
        f"--against: column {column.name!r} has over {MAX_VALUES:,} values that are not all "
        "numbers. Choose a flag, a number, or a column with fewer values."
    )


def _no_values(name: str) -> DataError:
    return DataError(f"--against: no clustered row has a value in {name!r}.")
