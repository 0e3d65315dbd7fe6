"""A row's mark on DuckDB is a hash of its values, which costs a small part of reading them."""

import re
from collections.abc import Iterator, Sequence

import duckdb

from streamclust.databases.catalog import Column, Marking

_LOOKUPS = 50
# One machine word each, whose hash is one to one.
_WORDS = re.compile(
    r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DATE|TIME|TIMESTAMP[A-Z_ ]*"
    r"|DECIMAL\((\d|1[0-8]),\d+\)"
)


def marking(columns: Sequence[Column]) -> Marking:
    values = ", ".join(value for column in columns for value in _hashed(column))
    return Marking(f"(hash({values}) >> 1)::BIGINT", "BIGINT", duckdb.__version__, _LOOKUPS)


def _hashed(column: Column) -> Iterator[str]:
    """DuckDB's hash is made for joins, so it needs help to tell all values apart.

    As bytes, text loses its collation, and [] differs from NULL. Texts that differ only in every
    eighth byte collide once in 256 times, but not again when they are shifted by four.
    """
    if _WORDS.fullmatch(column.type):
        yield column.sql
    else:
        yield f"encode({column.sql}::VARCHAR)"
        yield f"encode('four' || {column.sql}::VARCHAR)"
