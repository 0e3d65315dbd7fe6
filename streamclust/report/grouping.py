"""The queries behind outcomes: one for all columns that are counted, and one for all numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import sqrt
from typing import Any, NamedTuple

from streamclust.databases.catalog import Column, Kind, listed, literal
from streamclust.databases.dialect import Dialect
from streamclust.databases.reader import Reader
from streamclust.engine.joining import Joined
from streamclust.report.agreement import Agreement
from streamclust.report.estimates import Tally
from streamclust.source.numerals import FINITE_NUMBER

_FIRST_ROWS = 10_000  # from which a column's kind is guessed


class _Cell(NamedTuple):
    """How many transactions of one cluster have one value in one column."""

    place: int  # of the column
    cluster: int
    value: str | None
    varies: bool  # among the lines of some basket
    tally: Tally


class Sums(NamedTuple):
    tally: Tally
    total: float
    squares: float  # of what each row adds to the total
    deviation: float | None
    quantiles: list[float]  # the quartiles; of a flag, its least and greatest value


class Counted(NamedTuple):
    agreement: Agreement
    tallies: dict[int, dict[str, Tally]]  # by cluster id and value


def distinct_values(joined: Joined, column: Column, limit: int, *, quick: bool) -> list[str]:
    """Up to `limit` of a column's values. If `quick`, only its first rows are read."""
    rows = (
        f"SELECT s.{column.sql}::text AS v FROM {joined.source.sql} s "
        f"WHERE s.{column.sql} IS NOT NULL"
    )
    if quick:
        rows += f" LIMIT {_FIRST_ROWS}"
    with joined.database.reading() as session:
        found = session.rows(f"SELECT DISTINCT v FROM ({rows}) t LIMIT {limit}")
    return [value for (value,) in found]


def count_values(
    joined: Joined, columns: Sequence[Column], limit: int
) -> dict[Column, Counted | None]:
    """None for a column that has over `limit` values, or varies within a basket."""
    if not columns:
        return {}
    cells = _count_cells(joined, columns, limit + 1)
    found: dict[Column, Counted | None] = {}
    for at, column in enumerate(columns):
        own = [cell for cell in cells if cell.place == at]
        varies = any(cell.varies for cell in own)
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        tallies: dict[int, dict[str, Tally]] = defaultdict(dict)
        for cell in own:
            if cell.value is not None:
                counts[cell.cluster][cell.value] = cell.tally.rows
                tallies[cell.cluster][cell.value] = cell.tally
        unlabelled = sum(cell.tally.rows for cell in own if cell.value is None)
        agreement = Agreement(column.name, dict(counts), unlabelled)
        is_usable = not varies and len(agreement.totals) <= limit
        found[column] = Counted(agreement, dict(tallies)) if is_usable else None
    return found


def _count_cells(joined: Joined, columns: Sequence[Column], limit: int) -> list[_Cell]:
    """For up to `limit` values of each column, by cluster and value."""
    places = range(len(columns))
    # Flags and integers are grouped faster as they are, and equal ones are spelled alike.
    values = [f"s.{c.sql}" if can_sum(joined, c) else f"s.{c.sql}::text" for c in columns]

    def by_grouped_column(results: Sequence[object]) -> str:
        cases = (f"WHEN grouping(v{at}) = 0 THEN {results[at]}" for at in places)
        return f"CASE {' '.join(cases)} END"

    varies = "false"
    if joined.in_lines:
        varies = by_grouped_column([f"bool_or(varies{at})" for at in places])
    texts = ", ".join(f"v{at}::text" for at in places)
    sets = ", ".join(f"(id, v{at})" for at in places)
    cells = (
        f"SELECT {by_grouped_column(places)} AS place, id, coalesce({texts}) AS v, "
        f"{varies} AS varies, {_tally(joined, 'id')} "
        f"FROM ({_rows(joined, columns, values)}) t GROUP BY GROUPING SETS ({sets})"
    )
    ranked = f"SELECT *, dense_rank() OVER (PARTITION BY place ORDER BY v) AS nth FROM ({cells}) c"
    with joined.database.reading() as session:
        rows = session.rows(f"SELECT * FROM ({ranked}) r WHERE nth <= {limit}")
    found = (_Cell._make([*row[:4], _as_tally(row[4:-1])]) for row in rows)
    return sorted(found, key=lambda cell: (cell.cluster, cell.value or ""))


def can_sum(joined: Joined, flag: Column) -> bool:
    """Whether a flag's rate is the mean of its column."""
    return flag.kind in (Kind.BOOLEAN, Kind.INTEGER) and not (flag.array or joined.in_lines)


def sum_numbers(
    joined: Joined, size: int, numbers: Sequence[Column], flags: Sequence[Column] = ()
) -> dict[Column, tuple[dict[int | None, Sums], bool]]:
    """Each column's sums by cluster id, with None for all; and whether lines were added up.

    `size` is the number of transactions. A number that is the same on all lines of every basket is
    the basket's, and counts once. Of times, a basket has its earliest.
    """
    columns = [*numbers, *flags]
    if not columns:
        return {}
    values = [_as_number(column, joined.database.dialect) for column in columns]
    rows = _rows(joined, columns, values, sums=True)
    places = range(len(columns))
    summed = [False] * len(columns)
    with joined.database.reading() as session:
        if joined.in_lines:
            varies = ", ".join(f"coalesce(bool_or(varies{at}), false)" for at in places)
            pairs = zip(session.rows(f"SELECT {varies} FROM ({rows}) t")[0], columns, strict=True)
            summed = [differs and column.kind is not Kind.TIME for differs, column in pairs]
        names = [f"sum{at}" if summed[at] else f"v{at}" for at in places]
        found = {}
        if joined.plan.row_weight:
            for at, column in enumerate(columns):
                found[column] = _weighted_sums(session, joined, rows, names[at], column in flags)
        else:
            found = dict(
                zip(columns, _plain_sums(session, rows, names, len(numbers), size), strict=True)
            )
    return {column: (found[column], summed[at]) for at, column in enumerate(columns)}


def _plain_sums(
    session: Reader, rows: str, values: Sequence[str], numbers: int, size: int
) -> Iterator[dict[int | None, Sums]]:
    """In one query. The first values are `numbers`, and the others flags."""
    figures = []
    for at, v in enumerate(values):
        figures += [f"count({v})", f"sum({v})"]
        if at < numbers:
            figures += [f"stddev_samp({v})", session.quartiles(v, size * numbers)]
        else:
            figures += ["NULL", f"ARRAY[min({v}), max({v})]"]
    found = session.rows(
        f"SELECT id, {', '.join(figures)} FROM ({rows}) t GROUP BY ROLLUP (id) ORDER BY id"
    )
    for first in range(0, len(figures), 4):
        by_cluster = {}
        for cluster, *all_figures in found:
            count, total, deviation, quantiles = all_figures[first : first + 4]
            if count:
                squares = (deviation or 0) ** 2 * (count - 1) + total**2 / count
                by_cluster[cluster] = Sums(_as_tally([count]), total, squares, deviation, quantiles)
        yield by_cluster


def _weighted_sums(
    session: Reader, joined: Joined, rows: str, value: str, is_flag: bool
) -> dict[int | None, Sums]:
    """No database has weighted quantiles, so the weights are added up along the values."""
    by_value = (
        f"SELECT id, {value}::double precision AS v, {_tally(joined, value)} FROM ({rows}) t "
        f"WHERE {value} IS NOT NULL GROUP BY GROUPING SETS ((id, {value}), ({value})) "
        "HAVING sum(w) > 0"
    )
    running = (
        "SELECT *, sum(weight) OVER (PARTITION BY id ORDER BY v) AS below, "
        "sum(weight) OVER (PARTITION BY id) AS whole, "
        f"sum(weight * v) OVER (PARTITION BY id) AS total FROM ({by_value}) g"
    )
    quartiles = (
        f"(min(v) FILTER (WHERE below >= whole * {share}) "
        f"+ min(v) FILTER (WHERE below > whole * {share})) / 2"
        for share in (0.25, 0.5, 0.75)
    )
    found = session.rows(
        "SELECT id, max(total), sum(squares * v * v), sum(weight * power(v - total / whole, 2)), "
        f"ARRAY[{'min(v), max(v)' if is_flag else ', '.join(quartiles)}], "
        f"sum(n), max(whole), sum(squares) FROM ({running}) r GROUP BY id ORDER BY id"
    )
    by_cluster = {}
    for cluster, total, squares, spread, quantiles, *counted in found:
        tally = _as_tally(counted)
        free = tally.weight - tally.squares / tally.weight  # n − 1, if the weights are 1
        deviation = sqrt(spread / free) if free > 0 else None
        by_cluster[cluster] = Sums(tally, total, squares, deviation, quantiles)
    return by_cluster


def _tally(joined: Joined, counted: str) -> str:
    """The aggregates that `_as_tally` takes."""
    weights = ", sum(w) AS weight, sum(w * w) AS squares" if joined.plan.row_weight else ""
    return f"count({counted}) AS n{weights}"


def _as_tally(figures: Sequence[Any]) -> Tally:
    rows, *weights = figures
    weight, squares = weights or (rows, rows)
    return Tally(int(rows), weight or 0, squares or 0)


def _rows(
    joined: Joined, columns: Sequence[Column], values: Sequence[str], sums: bool = False
) -> str:
    """A row for each clustered transaction: `id`, `v0`, `v1` and so on, and any weight `w`."""
    rows = f"FROM {joined.rows(columns)} WHERE a.cluster_id IS NOT NULL"
    numbers = [_as_number(column, joined.database.dialect) for column in joined.plan.weight_columns]
    weights = [f"greatest({number}, 0)" for number in numbers]
    if not joined.in_lines:
        named = [f"{value} AS v{at}" for at, value in enumerate(values)]
        named += (f"{weight} AS w" for weight in weights)
        return f"SELECT a.cluster_id AS id, {', '.join(named)} {rows}"
    named = [f"max({weight}) AS w" for weight in weights]
    for at, value in enumerate(values):
        named += [f"min({value}) AS v{at}", f"min({value}) <> max({value}) AS varies{at}"]
        if sums:
            named.append(f"sum({value}) AS sum{at}")
    key = listed(joined.plan.identity(), "a")
    return f"SELECT a.cluster_id AS id, {', '.join(named)} {rows} GROUP BY a.cluster_id, {key}"


def _as_number(column: Column, dialect: Dialect) -> str:
    """NULL for what is not a finite number."""
    if column.kind is Kind.BOOLEAN:
        return f"s.{column.sql}::boolean::integer"
    if column.kind is Kind.TEXT:
        text = f"trim(s.{column.sql}::text)"
        return f"CASE WHEN {text} ~ {literal(FINITE_NUMBER)} THEN {text}::double precision END"
    number = f"s.{column.sql}::double precision"
    if column.kind is Kind.INTEGER:
        return number
    if column.kind is Kind.TIME:
        number = dialect.as_days(f"s.{column.sql}")
    return f"CASE WHEN abs({number}) < 1e100 THEN {number} END"
