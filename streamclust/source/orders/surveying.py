"""What has to be known of all the lines before any customer's features can be computed."""

import datetime
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamclust.databases.reader import Reader
from streamclust.source.orders.lines import Lines, day_literal
from streamclust.source.recipe import Recipe, Survey
from streamclust.util.errors import DataError
from streamclust.util.figures import counted

MOST_SHARES = 20
COVERED = 0.8  # of all spend, by the categories with a share each; or else favourites say more
_LEAST_SHARE = 0.002  # of all spend; hardly a customer buys from a smaller category


def surveyed(
    reader: Reader, lines: Lines, fixed: datetime.date | None, earliest: datetime.date | None = None
) -> Recipe:
    """The recipe with its survey. Unless the as-of date is `fixed`, it follows the lines."""
    today = day_literal(reader.value("SELECT current_date"))
    limit = day_literal(fixed) if fixed else today
    of_customers = f"count(*) FILTER (WHERE {lines.has_customer} AND"
    [(latest, every, dated, due, with_customer, odd_date, odd_amount)] = reader.rows(
        f"SELECT {lines.latest_day(today)} - DATE '0001-01-01', count(*), "
        f"{of_customers} {lines.is_dated}), {of_customers} {lines.is_due(limit)}), "
        f"{of_customers} true), {lines.unreadable(lines.date, lines.moment)}, "
        f"{lines.unreadable(lines.amount, lines.value)} FROM {lines.table.sql} s"
    )
    if odd_date is not None:
        raise DataError(
            f"--date: column {lines.date.name!r} holds {odd_date[:40]!r}, which is no date like "
            "2024-03-31 or 20240331. Correct it, or convert the column in a --query."
        )
    if odd_amount is not None:
        raise DataError(
            f"--amount: column {lines.amount.name!r} holds {odd_amount[:40]!r}, which is no "
            "number like 1234.50. Correct it, or convert the column in a --query."
        )
    found = None if latest is None else datetime.date.min + datetime.timedelta(latest)
    as_of = fixed or max(filter(None, (found, earliest)), default=datetime.date.today())
    if every and not due:
        raise DataError(_why_none(lines, with_customer, dated, as_of))
    survey = Survey(as_of, due, every - with_customer, with_customer - dated, dated - due)
    return replace(lines.recipe, survey=survey)


def largest_categories(reader: Reader, lines: Lines, as_of: datetime.date) -> list[str]:
    """Those that get a share each: none, if a few do not make up most of the spend."""
    day = day_literal(as_of)
    rows = reader.rows(
        "SELECT category, sum(amount)::double precision / sum(sum(amount)) OVER () "
        f"FROM ({lines.until(day)}) l "
        f"WHERE amount > 0 AND category IS NOT NULL AND {lines.in_window(day)} "
        f"GROUP BY category ORDER BY 2 DESC, category LIMIT {MOST_SHARES}"
    )
    if np.sum([share for _, share in rows]) < COVERED:
        return []
    return [category for category, share in rows if share >= _LEAST_SHARE]


def on_survey(survey: Survey, last: Survey | None, is_fixed: bool) -> Iterator[str]:
    if is_fixed:
        reason = "which --as-of has fixed; --as-of latest lets it follow the lines"
    elif last and last.as_of == survey.as_of:
        reason = "which has not moved since the last run: no later line has arrived"
    else:
        reason = "the latest date in the source"
    yield f"Customers are from {counted(survey.lines, 'line')}, as of {survey.as_of}, {reason}."
    left_out = {
        "without a customer": survey.without_customer,
        "without a date": survey.without_date,
        "dated in the future": 0 if is_fixed else survey.later,
    }
    if kinds := [f"{counted(count, 'line')} {why}" for why, count in left_out.items() if count]:
        yield f"Left out: {', '.join(kinds)}."


def _why_none(lines: Lines, with_customer: int, dated: int, as_of: datetime.date) -> str:
    if not with_customer:
        return f"No line has a customer in {lines.key[0].name!r}. Check --key."
    if not dated:
        return f"No customer's line has a date in {lines.date.name!r}. Check --date."
    return f"Every line is dated after {as_of}. Check --date, or give a later --as-of."
