"""The pieces of a scoring query that each database spells in its own way."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

from streamclust.databases.catalog import Column

Codes = Sequence[int | None]
Step = Mapping[str, str]  # new columns, by name, which may use all earlier ones

ZONED = re.compile(r"(?i)timestamp.* with time zone")


class Dialect(ABC):
    """A *code* is an item's place in the arrays of scores, from 1, or NULL if it has none."""

    spaces: ClassVar[str]  # a pattern for any one of the characters that Arrow trims

    @abstractmethod
    def in_utc(self, moment: str) -> str: ...

    @abstractmethod
    def word_code(self, text: str, words: Sequence[str], first: int) -> str:
        """`first` for the first of the words, and so on."""

    @abstractmethod
    def range_code(self, number: str, edges: Sequence[float], codes: Codes) -> str:
        """The code for the range of a finite number. A range includes its lower edge."""

    @abstractmethod
    def mapped(self, elements: str, column: Column | None, code: Callable[[str], str]) -> str:
        """An array of the elements' codes. They are the `column`, if one is given."""

    @abstractmethod
    def sums(self, rows: str, arrays: Mapping[str, str], repeats: bool) -> str:
        """The rows with the number of their `codes` as `known`, and each array's sum over them."""

    @abstractmethod
    def extended(self, rows: str, step: Step) -> str:
        """The rows with further columns, each of which is worked out once."""


def text_literal(text: str) -> str:
    """With escapes for what a template, a driver or a terminal could take for its own."""
    escaped = re.sub(r"[\x01-\x1f\x7f\\%{}]", lambda found: f"\\x{ord(found[0]):02x}", text)
    return "E" * (escaped != text) + "'" + escaped.replace("'", "''") + "'"


def number_literal(number: float) -> str:
    """An exponent keeps DuckDB from reading it as a decimal, which could lose the last bit."""
    if float(number).is_integer() and abs(number) < 2**31:
        return str(int(number))
    return text if "e" in (text := repr(float(number))) else f"{text}e0"


def array(values: Iterable[object], element_type: str) -> str:
    listed = ", ".join("NULL" if value is None else str(value) for value in values)
    return f"ARRAY[{listed}]::{element_type}[]"


def named(step: Step) -> str:
    return ",\n  ".join(f"{value} AS {name}" for name, value in step.items())
