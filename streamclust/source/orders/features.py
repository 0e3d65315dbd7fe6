"""The query that gives one row for each customer. Both databases read the same text.

A *purchase* is a line whose amount is not negative. An order that has none is a refund: it lowers
the spend, and counts neither as an order nor as a sign of life.
"""

import datetime

from streamclust.databases.catalog import Column, Kind, quote
from streamclust.databases.dialect import named, text_literal
from streamclust.source import recipe as names
from streamclust.source.orders.lines import Lines, day_literal

MOST_FAVOURITES = 20

_AS_OF = "streamclust_as_of"
_LINES = "streamclust_lines"
_IS_PURCHASE = "coalesce(amount, 0) >= 0"


def features_query(lines: Lines, as_of: datetime.date | str) -> str:
    """`as_of` is a day, or SQL that finds one."""
    recipe = lines.recipe
    keys = ", ".join(f"k{at}" for at in range(len(lines.key)))
    shared = []
    if isinstance(as_of, datetime.date):  # with a plain date, Postgres plans well
        day = day_literal(as_of)
    else:
        shared.append(f"{_AS_OF} AS (SELECT {as_of} AS as_of)")
        day = f"(SELECT as_of FROM {_AS_OF})"
    shared.append(f"{_LINES} AS ({lines.until(day)})")
    in_window = lines.in_window(day)
    columns = {column.sql: f"k{at}" for at, column in enumerate(lines.key)}
    columns |= _features(lines, day)
    totals = named(_totals(lines, in_window))
    grouped = lines.dialect.for_grouping(_LINES, keys)
    rows = f"(SELECT {keys},\n  {totals}\nFROM {grouped} GROUP BY {keys}) t"
    if names.FAVOURITES in recipe.tastes:
        rows += f"\nLEFT JOIN ({_favourites(keys, in_window)}) f USING ({keys})"
        columns[names.FAVOURITES] = names.FAVOURITES
    if lines.attributes:
        rows += f"\nJOIN ({_latest(lines, keys)}) l USING ({keys})"
        columns |= {column.sql: f"a{at}" for at, column in enumerate(lines.attributes)}
    return "WITH " + ",\n".join(shared) + f"\nSELECT {named(columns)}\nFROM {rows}"


def features_columns(lines: Lines) -> list[Column]:
    """Those of the query."""

    def column(name: str) -> Column:
        if name == names.FAVOURITES:
            return Column(name, "text[]", Kind.TEXT, array=True)
        if name in (*names.TICKING, names.ORDERS):
            return Column(name, "integer", Kind.INTEGER)
        return Column(name, "double precision", Kind.NUMBER)

    return [*lines.key, *map(column, lines.recipe.features), *lines.attributes]


def _totals(lines: Lines, in_window: str) -> dict[str, str]:
    counted = f"{_IS_PURCHASE} AND {in_window}"
    orders = f'count(DISTINCT "day") FILTER (WHERE {counted})'
    if lines.order:  # a day's lines without a number are one order
        orders = (
            f"count(DISTINCT ordered) FILTER (WHERE {counted}) + "
            f'count(DISTINCT "day") FILTER (WHERE {counted} AND ordered IS NULL)'
        )
    totals = {
        "last_day": f'max("day") FILTER (WHERE {_IS_PURCHASE})',
        "first_day": f'min("day") FILTER (WHERE {_IS_PURCHASE})',
        "order_count": orders,
        "bought": f"sum(amount) FILTER (WHERE amount > 0 AND {in_window})",
        "returned": f"sum(amount) FILTER (WHERE amount < 0 AND {in_window})",
    }
    for at, category in enumerate(lines.recipe.categories):
        own = f"amount > 0 AND {in_window} AND category = {text_literal(category)}"
        totals[f"bought{at}"] = f"sum(amount) FILTER (WHERE {own})"
    return totals


def _features(lines: Lines, as_of: str) -> dict[str, str]:
    spend = lines.money("coalesce(bought, 0) + coalesce(returned, 0)")
    features = {
        names.DAYS_SINCE_LAST: f"({as_of} - last_day)::integer",
        names.DAYS_SINCE_FIRST: f"({as_of} - first_day)::integer",
        names.ORDERS: "order_count::integer",
        names.SPEND: spend,
        names.SPEND_PER_ORDER: f"{spend} / nullif(order_count, 0)",
        names.RETURNS: lines.money("-returned"),
    }
    for at, name in enumerate(lines.recipe.shares):
        features[name] = f"{lines.money(f'bought{at}')} / nullif({lines.money('bought')}, 0)"
    return {quote(name): value for name, value in features.items()}


def _favourites(keys: str, in_window: str) -> str:
    """The categories with the largest shares of a customer's spend, largest first."""
    ranked = (
        f"SELECT {keys}, category, "
        f"row_number() OVER (PARTITION BY {keys} ORDER BY sum(amount) DESC, category) AS place "
        f"FROM {_LINES} WHERE amount > 0 AND {in_window} AND category IS NOT NULL "
        f"GROUP BY {keys}, category"
    )
    return (
        f"SELECT {keys}, array_agg(category ORDER BY place) AS {names.FAVOURITES} "
        f"FROM ({ranked}) r WHERE place <= {MOST_FAVOURITES} GROUP BY {keys}"
    )


def _latest(lines: Lines, keys: str) -> str:
    """Of lines with the same time, it takes the same one in both databases, and one with values."""
    attributes = [f"a{at}" for at in range(len(lines.attributes))]
    ties = (f'{name}::text COLLATE "C" NULLS LAST' for name in attributes)
    place = f"row_number() OVER (PARTITION BY {keys} ORDER BY moment DESC, {', '.join(ties)})"
    ranked = f"SELECT {keys}, {', '.join(attributes)}, {place} AS place FROM {_LINES}"
    return f"SELECT * FROM ({ranked}) r WHERE place = 1"
