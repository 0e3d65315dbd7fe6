"""A table of order lines in one form: with a day and an amount, whatever their types."""

import datetime
from dataclasses import dataclass
from functools import cached_property

from streamclust.databases.catalog import Column, Kind, Table, quote
from streamclust.databases.dialect import Dialect, plain_text, text_literal
from streamclust.source.numerals import FINITE_NUMBER
from streamclust.source.recipe import Recipe
from streamclust.source.times import WITH_ZONE
from streamclust.util.errors import UsageError

MILLIONTHS = 10**6  # Amounts are added in these, so that a sum is the same in any order.
_TODAY = "(SELECT current_date)"  # computed once, and not for each line
_COMPACT_DAY = r"^([12][0-9]{3})([01][0-9])([0-3][0-9])$"
_MOMENT = r"^[0-9]{4}[-/][01]?[0-9][-/][0-3]?[0-9]([ T][0-9]{1,2}:[0-9]{2}.*)?$"


@dataclass(frozen=True)
class Lines:
    """Its SQL is for the rows `s` of the table."""

    table: Table
    recipe: Recipe
    dialect: Dialect

    @cached_property
    def key(self) -> list[Column]:
        key = self.table.select(self.recipe.key, "--key")
        for column in key:
            if column.name.casefold() in self.recipe.features:
                raise UsageError(
                    f"The key {column.name!r} has the name of a feature. Rename it in a --query."
                )
        return key

    @cached_property
    def date(self) -> Column:
        column = self.table.column(self.recipe.date, "--date")
        is_dated = column.common_type.startswith(("date", "timestamp"))
        if column.array or not (is_dated or column.kind in (Kind.TEXT, Kind.INTEGER)):
            raise _wrong_type("--date", column, "dates")
        return column

    @cached_property
    def amount(self) -> Column:
        column = self.table.column(self.recipe.amount, "--amount")
        if column.array or column.kind not in (Kind.INTEGER, Kind.NUMBER, Kind.TEXT):
            raise _wrong_type("--amount", column, "numbers")
        return column

    @cached_property
    def order(self) -> Column | None:
        return self.table.column(self.recipe.order, "--order") if self.recipe.order else None

    @cached_property
    def category(self) -> Column | None:
        if not self.recipe.category:
            return None
        column = self.table.column(self.recipe.category, "--category")
        if column.array or column.kind in (Kind.NESTED, Kind.BINARY):
            raise _wrong_type("--category", column, "one value for each line")
        return column

    @cached_property
    def attributes(self) -> list[Column]:
        named = self.table.select(self.recipe.attributes, "--columns")
        return [column for column in named if column not in self.key]

    @property
    def columns(self) -> list[Column]:
        named = (*self.key, self.date, self.amount, self.order, self.category, *self.attributes)
        return list(dict.fromkeys(filter(None, named)))

    @property
    def has_customer(self) -> str:
        return " AND ".join(map(_is_filled, self.key))

    @property
    def moment(self) -> str:
        """A date, or a timestamp without a zone. One that had a zone is in UTC."""
        value = f"s.{self.date.sql}"
        if self.date.kind is Kind.TIME:
            return self.dialect.without_zone(value) if self.date.is_zoned else value
        spelled = text_literal(r"\1-\2-\3")
        text = f"regexp_replace(trim({plain_text(value)}), {text_literal(_COMPACT_DAY)}, {spelled})"
        return (
            f"CASE WHEN {text} !~ {text_literal(_MOMENT)} THEN NULL "
            f"WHEN {text} ~ {text_literal(WITH_ZONE)} THEN {text}::timestamptz AT TIME ZONE 'UTC' "
            f"ELSE {text}::timestamp END"
        )

    @property
    def day(self) -> str:
        return f"({self.moment})::date"

    @property
    def is_exact(self) -> bool:
        """Whether the amounts can be added as they are."""
        return self.amount.kind is Kind.INTEGER or self.amount.common_type == "numeric"

    @property
    def value(self) -> str:
        """The amount: in `MILLIONTHS`, unless it `is_exact`. NULL where there is no number."""
        value = f"s.{self.amount.sql}"
        if self.amount.kind is Kind.TEXT:
            text = f"trim({plain_text(value)})"
            is_number = f"{text} ~ {text_literal(FINITE_NUMBER)}"
            return f"CASE WHEN {is_number} THEN round({text}::double precision * {MILLIONTHS}) END"
        if self.is_exact:
            return f"CASE WHEN {_is_finite(value)} THEN {value} END"
        value = self.dialect.as_number(value, self.amount)
        return f"CASE WHEN {_is_finite(value)} THEN round({value} * {MILLIONTHS}) END"

    def money(self, total: str) -> str:
        """A sum of `value` as a double."""
        factor = MILLIONTHS if self.is_exact else 1
        return f"round(coalesce({total}, 0)::double precision * {factor}) / {MILLIONTHS}"

    def unreadable(self, column: Column, read: str) -> str:
        """SQL for a value of a column of text that is there, though `read` gives NULL."""
        if column.kind in (Kind.TIME, Kind.NUMBER):
            return "NULL"
        text = plain_text(f"s.{column.sql}")
        is_there = f"lower(trim({text})) NOT IN ('', 'nan')"
        return f"min(CASE WHEN ({read}) IS NULL AND {is_there} THEN {text} END)"

    @property
    def is_dated(self) -> str:
        return f"{self._comparable} IS NOT NULL"

    def is_due(self, day: str) -> str:
        """Whether the line is from that day or an earlier one."""
        return f"{self._comparable} < {self._start_of(f'({day} + 1)')}"

    def in_window(self, as_of: str) -> str:
        """Whether a line of `until` is recent enough to count."""
        return f'"day" > {as_of} - {self.recipe.window}' if self.recipe.window else "true"

    def latest_day(self, today: str) -> str:
        """The aggregate for the as-of date. A typing error in a year must not set it."""
        latest = f"max({self._comparable}) FILTER (WHERE {self.is_due(today)})"
        return f"({self.dialect.without_zone(latest) if self.date.is_zoned else latest})::date"

    def as_of(
        self, fixed: datetime.date | None, earliest: datetime.date | None
    ) -> datetime.date | str:
        """For a query that is run again and again: the day, or SQL that finds it."""
        if fixed:
            return fixed
        latest = f"(SELECT {self.latest_day(_TODAY)} FROM {self.table.sql} s)"
        return f"greatest({latest}, {day_literal(earliest)})" if earliest else latest

    def until(self, as_of: str) -> str:
        """A query of the customers' lines up to that day, under names that cannot clash."""
        columns = {f"k{at}": f"s.{column.sql}" for at, column in enumerate(self.key)}
        columns |= {f"a{at}": f"s.{column.sql}" for at, column in enumerate(self.attributes)}
        columns |= {"day": self.day, "amount": self.value}
        if self.attributes:
            columns["moment"] = self.moment
        if self.order:
            columns["ordered"] = f"CASE WHEN {_is_filled(self.order)} THEN s.{self.order.sql} END"
        if self.category:
            text = self.dialect.as_text(f"s.{self.category.sql}", self.category)
            columns["category"] = f"nullif({plain_text(text)}, '')"
        selected = ", ".join(f"{value} AS {quote(name)}" for name, value in columns.items())
        is_real = f"{self._comparable} >= {self._start_of(day_literal(datetime.date.min))}"
        wanted = f"{self.has_customer} AND {is_real} AND {self.is_due(as_of)}"
        return f"SELECT {selected}\nFROM {self.table.sql} s\nWHERE {wanted}"

    @property
    def _comparable(self) -> str:
        """The date as it is stored, where it can be: converting each line costs more than a sum."""
        value = f"s.{self.date.sql}"
        if self.date.kind is not Kind.TIME:
            return f"({self.moment})"
        if self.date.common_type == "date":
            return value
        # Nanoseconds do not reach back to the year 1.
        return f"{value}::timestamptz" if self.date.is_zoned else f"{value}::timestamp"

    def _start_of(self, day: str) -> str:
        """For comparing with `_comparable`. AT TIME ZONE works both ways."""
        return self.dialect.without_zone(f"{day}::timestamp") if self.date.is_zoned else day


def day_literal(day: datetime.date) -> str:
    return f"DATE '{day.isoformat()}'"


def _is_finite(number: str) -> str:
    """Not by a comparison, which DuckDB may answer from a Parquet file's range without its NaNs."""
    return f"{number} - {number} = 0"


def _is_filled(column: Column) -> str:
    value = f"s.{column.sql}"
    if column.kind is Kind.TEXT:
        return f"coalesce({plain_text(value)}, '') <> ''"
    if column.common_type in ("real", "double precision"):
        return f"coalesce({_is_finite(value)}, false)"
    return f"{value} IS NOT NULL"


def _wrong_type(option: str, column: Column, wanted: str) -> UsageError:
    return UsageError(
        f"{option}: column {column.name!r} is of type {column.type}, and must hold {wanted}. "
        "Name another, or convert it in a --query."
    )
