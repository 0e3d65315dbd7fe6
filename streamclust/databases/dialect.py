"""The SQL that each database writes in its own way."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from streamclust.databases.catalog import Column

Codes = Sequence[int | None]
Step = Mapping[str, str]  # new columns by name, whose SQL may use all earlier ones

_NEEDS_ESCAPE = re.compile(r"[\x01-\x1f\x7f\\%{}]")


class Dialect(ABC):
    spaces: ClassVar[str]  # a pattern for any one of the characters that Arrow trims

    # Reading a value. Scans and the scoring query share these, so that they give the same items.

    def as_text(self, value: str, column: Column) -> str:
        """The text of a column's value, or of one element if the column is an array."""
        return self.in_utc(value) if column.is_zoned else f"{value}::text"

    def without_zone(self, moment: str) -> str:
        """A timestamp with a zone as a plain one, in UTC."""
        return f"({moment} AT TIME ZONE 'UTC')"

    @abstractmethod
    def in_utc(self, moment: str) -> str:
        """The text of a timestamp with a zone, whatever the session's time zone."""

    @abstractmethod
    def as_number(self, value: str, column: Column) -> str:
        """The value as a double, which is infinite if it is too large. For a time, `as_days`."""

    @abstractmethod
    def as_days(self, moment: str) -> str:
        """Days since 1970, or since midnight for a time of day. An interval's length in days."""

    def for_grouping(self, table: str, keys: str) -> str:
        """The table as a FROM item, for aggregates that use its computed columns many times."""
        return table

    # The steps of a scoring query. A *code* is an item's place in the arrays of scores, from 1.
    # It is NULL for an item that the model does not know.

    @abstractmethod
    def word_code(self, text: str, words: Sequence[str], first: int) -> str:
        """The code of a text: `first` for the first of the words, and so on."""

    def styled_code(
        self, value: str, column: Column, words: Sequence[str], first: int
    ) -> str | None:
        """Replaces `word_code` where the session's settings can change the value's text."""
        return None

    def edges_for(self, column: Column, edges: Sequence[float]) -> Sequence[float]:
        """The edges to compare `as_number` with, to get the same ranges as from a scan."""
        return edges

    @abstractmethod
    def range_code(self, number: str, edges: Sequence[float], codes: Codes) -> str:
        """The code of the range that a finite number is in. A range includes its lower edge."""

    @abstractmethod
    def mapped(self, elements: str, column: Column | None, code: Callable[[str], str]) -> str:
        """The codes of an array's elements. Give the `column` if the array is one."""

    def with_codes(self, rows: str, inputs: Sequence[str], numbers: Step, codes: str) -> str:
        """Add the column `codes`. Its SQL uses the `inputs`, and the `numbers` made from them."""
        if numbers:
            rows = self.extended(rows, numbers)
        return self.extended(rows, {"codes": codes})

    @abstractmethod
    def sums(self, rows: str, arrays: Mapping[str, str], repeats: bool) -> str:
        """Add to each row `known`, the number of its `codes`, and each array's sum over them.

        If a row's codes can have `repeats`, each is counted once.
        """

    @abstractmethod
    def extended(self, rows: str, step: Step) -> str:
        """Add columns to the rows. Each is computed once, however often it is used."""


def plain_text(value: str) -> str:
    """SQL for a value's text without its collation, under some of which Postgres cannot search."""
    return f'(({value})::text COLLATE "C")'


def text_literal(text: str) -> str:
    """A string in which no template engine, driver or terminal finds a special character."""
    escaped = _NEEDS_ESCAPE.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
    prefix = "" if escaped == text else "E"
    return prefix + "'" + escaped.replace("'", "''") + "'"


def number_literal(number: float) -> str:
    if float(number).is_integer() and abs(number) < 2**31:
        return str(int(number))
    text = repr(float(number))
    # Without an exponent DuckDB reads it as a decimal, which could lose the last bit.
    return text if "e" in text else f"{text}e0"


def array(values: Iterable[object], element_type: str) -> str:
    listed = ", ".join("NULL" if value is None else str(value) for value in values)
    return f"ARRAY[{listed}]::{element_type}[]"


def named(step: Step) -> str:
    return ",\n  ".join(f"{value} AS {name}" for name, value in step.items())
