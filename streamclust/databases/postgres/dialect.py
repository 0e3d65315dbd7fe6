"""Postgres's SQL. A scoring query's steps are lateral, so a filter on the key reaches the index."""

from collections.abc import Callable, Mapping, Sequence

from streamclust.databases.catalog import Column, Kind
from streamclust.databases.dialect import (
    Codes,
    Dialect,
    Step,
    array,
    named,
    number_literal,
    plain_text,
    text_literal,
)
from streamclust.databases.postgres.styles import FLOAT_TYPES, can_cast, edge_for_reals, styled_type


class PostgresDialect(Dialect):
    spaces = r"[\t-\r\u001c-\u0020\u0085\u00a0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"

    def without_zone(self, moment: str) -> str:
        """A zone's name would be looked up anew for every value."""
        return f"({moment} AT TIME ZONE INTERVAL '0')"

    def for_grouping(self, table: str, keys: str) -> str:
        """Sorted in a subquery, each column is computed once, and by parallel workers."""
        return f"(SELECT * FROM {table} ORDER BY {keys}) {table}"

    def in_utc(self, moment: str) -> str:
        """The offset goes before a trailing BC, and infinity gets none."""
        return rf"regexp_replace(({moment} AT TIME ZONE 'UTC')::text, '(\d)( BC)?$', '\1+00\2')"

    def as_number(self, value: str, column: Column) -> str:
        if column.kind is Kind.TIME:
            return self.as_days(value)
        if column.element_type == "money":
            return f"{value}::numeric::double precision"
        if column.kind is Kind.INTEGER or column.common_type in FLOAT_TYPES:
            return f"{value}::double precision"
        if column.kind is Kind.NUMBER:
            return _as_double(value)
        text = plain_text(value)
        finite = _as_double(f"{text}::numeric")  # before Postgres 14, numeric has no infinity
        return f"CASE WHEN {text} ~ '[0-9]' THEN {finite} ELSE {text}::double precision END"

    def as_days(self, moment: str) -> str:
        return f"date_part('epoch', {moment}) / 86400"

    def word_code(self, text: str, words: Sequence[str], first: int) -> str:
        """The JSON object is built once, and finds a key by binary search."""
        codes = {word: code for code, word in enumerate(words, first) if "\0" not in word}
        keys = array(map(text_literal, codes), "text")
        values = array(codes.values(), "text")
        return f"(jsonb_object({keys}, {values}) ->> ({text}))::integer"

    def styled_code(
        self, value: str, column: Column, words: Sequence[str], first: int
    ) -> str | None:
        """The query casts the words to the value's type, and then spells both in the same way."""
        type_name = styled_type(column)
        if type_name is None:
            return None

        def spelled(typed: str) -> str:
            if type_name not in FLOAT_TYPES:
                return self.as_text(typed, column)
            # By its bits, since its text may be rounded. Adding 0 turns -0 into 0.
            return f"CASE WHEN {typed} = 'NaN' THEN 'NaN' ELSE float8send({typed} + 0)::text END"

        codes = {word: code for code, word in enumerate(words, first) if can_cast(word, type_name)}
        pairs = f"{array(map(text_literal, codes), 'text')}, {array(codes.values(), 'integer')}"
        key = spelled(f"word::{type_name}")
        lookup = f"SELECT jsonb_object_agg({key}, code) FROM unnest({pairs}) w (word, code)"
        return f"(({lookup}) ->> ({spelled(value)}))::integer"

    def edges_for(self, column: Column, edges: Sequence[float]) -> Sequence[float]:
        return list(map(edge_for_reals, edges)) if column.common_type == "real" else edges

    def range_code(self, number: str, edges: Sequence[float], codes: Codes) -> str:
        thresholds = array(map(number_literal, edges), "double precision")
        return f"({array(codes, 'integer')})[width_bucket({number}, {thresholds}) + 1]"

    def mapped(self, elements: str, column: Column | None, code: Callable[[str], str]) -> str:
        return f"ARRAY(SELECT {code('e')} FROM (SELECT unnest({elements}) AS e) e)"

    def with_codes(self, rows: str, inputs: Sequence[str], numbers: Step, codes: str) -> str:
        """The step works on a copy of its inputs, so that it mentions each of them only once.

        Postgres may cache a lateral step by all its mentions, and fails if there are over 1,664.
        """
        copy = f"(SELECT {', '.join(inputs)} OFFSET 0) inputs"
        if numbers:
            copy = self.extended(copy, numbers)
        return f"{rows},\nLATERAL (SELECT {codes} AS codes\nFROM {copy} OFFSET 0) with_codes"

    def sums(self, rows: str, arrays: Mapping[str, str], repeats: bool) -> str:
        sums = {name: f"sum(({values})[c])" for name, values in arrays.items()}
        items = "SELECT DISTINCT unnest(codes) AS c" if repeats else "SELECT unnest(codes) AS c"
        step = {"known": "count(c)::double precision"} | sums
        return f"{rows},\nLATERAL (SELECT {named(step)}\n  FROM ({items}) items) sums"

    def extended(self, rows: str, step: Step) -> str:
        """OFFSET 0 keeps the planner from inlining each expression wherever it is used."""
        return f"{rows},\nLATERAL (SELECT {named(step)}\n  OFFSET 0) with_{next(iter(step))}"


def _as_double(numeric: str) -> str:
    """Postgres refuses to cast a number that a scan reads as infinity or 0."""
    least, greatest = FLOAT_TYPES["double precision"]
    is_huge = f"abs({numeric}) > {greatest} AND {numeric} <> 'NaN'"
    return (
        f"CASE WHEN {is_huge} THEN sign({numeric}) * 'Infinity'::double precision "
        f"WHEN abs({numeric}) < {least} THEN 0 ELSE {numeric}::double precision END"
    )


DIALECT = PostgresDialect()
