"""The queries for a scan. They avoid sorting where they can, and send repetitive text as codes."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

import duckdb

from streamclust.databases.catalog import (
    BRIEF_LENGTH,
    Form,
    Kind,
    Read,
    Scan,
    Table,
    abridged,
    among,
    between,
    listed,
)
from streamclust.databases.duckdb.dialect import DIALECT
from streamclust.databases.duckdb.types import flattened, packed_variant

# In a shorter or wider table, finding the distinct values costs more than codes save.
CODED_FROM_ROWS = 200_000
_CODED_UP_TO_COLUMNS = 200
_HEAD_ROWS = 30_000  # the distinct values are first looked for in so many rows
_MIN_ROWS_PER_VALUE = 16  # of a batch, since the whole dictionary travels with each
_VECTOR_ROWS = 2048  # DuckDB reads so many rows at a time
_WINDOW_BYTES = 8 * 10**6
_STREAMING_OPERATORS = {"PROJECTION", "FILTER", "SEQ_SCAN", "READ_PARQUET"}
_RANDOMNESS = re.compile(r"(random|uuid\w*)\(|Sample Method")

Cursor = duckdb.DuckDBPyConnection


def queries_for(cursor: Cursor, scan: Scan) -> Iterator[str]:
    """The queries are valid only within the cursor's transaction.

    If the texts are long documents, even one of DuckDB's vectors would not fit its memory. A brief
    read of such a table is divided into windows of a few rows.
    """
    if scan.among is not None:
        cursor.register("streamclust_keys", scan.among)
        yield _query(cursor, scan, among(scan.order, "s", "streamclust_keys"))
        return
    longest = _statistic(cursor, scan, "max_string_length")
    row_bytes = sum(longest.values())
    if row_bytes * _VECTOR_ROWS > _WINDOW_BYTES:  # the mean is a closer bound
        totals = _statistic(cursor, scan, "total_string_length")
        row_bytes = sum(totals.values()) // (scan.table.estimated_rows or 1)
    window_rows = _WINDOW_BYTES // max(row_bytes, 1) + 1
    # The SQL that abridges a column takes a millisecond to plan, and few columns need it.
    short = {read for read, length in longest.items() if length <= BRIEF_LENGTH}
    reads = [read._replace(brief=False) if read in short else read for read in scan.reads]
    scan = replace(scan, reads=reads)
    if window_rows > _VECTOR_ROWS:
        yield _query(cursor, scan, "true")
        return
    [(last,)] = cursor.execute(f"SELECT max(rowid) FROM {scan.table.sql}").fetchall()
    for start in range(0, last + 1, window_rows):
        yield _query(cursor, scan, f"s.rowid BETWEEN {start} AND {start + window_rows - 1}")


def _statistic(cursor: Cursor, scan: Scan, name: str) -> dict[Read, int]:
    """For each brief text of which the table's statistics know it."""
    table = scan.table
    texts = [read for read in scan.reads if read.brief and read.column.type == "VARCHAR"]
    has_rowid = not table.is_view and not table.find("rowid")
    if not (texts and has_rowid and table.estimated_rows):
        return {}
    first = cursor.execute(f"SELECT rowid FROM {table.sql} LIMIT 1").fetchall()
    if not first:
        return {}
    values = ", ".join(f"stats({read.column.sql}).{name}::BIGINT" for read in texts)
    [row] = cursor.execute(
        f"SELECT {values} FROM {table.sql} WHERE rowid = {first[0][0]}"
    ).fetchall()
    return {read: value for read, value in zip(texts, row, strict=True) if value is not None}


def _query(cursor: Cursor, scan: Scan, condition: str) -> str:
    in_bounds = between(scan.order, "s", scan.after, scan.until)
    rows = f"{scan.table.sql} s WHERE {in_bounds} AND {condition}"
    codes: dict[Read, str] = {}
    needs_sort = bool(scan.order)
    # Both savings cost an extra pass, which a few keys do not repay.
    if scan.among is None and (scan.order or scan.coded):
        plain = is_plain(cursor, scan.table)
        if plain:
            codes = _codes(cursor, scan, rows)
        if needs_sort and (plain or is_plain(cursor, scan.table, in_memory=True)):
            needs_sort = not _is_stored_in_order(cursor, scan)
    selected = (f"{codes.get(read, _value(read))} AS c{at}" for at, read in enumerate(scan.reads))
    query = f"SELECT {', '.join(selected)} FROM {rows}"
    if needs_sort:
        query += f" ORDER BY {listed(scan.order, 's')}"
    return query if scan.limit is None else f"{query} LIMIT {scan.limit}"


def is_plain(cursor: Cursor, table: Table, in_memory: bool = False) -> bool:
    """Whether it is cheap to read twice, and then gives the same rows in the same order.

    Arrow data counts only with `in_memory`: it lacks the dictionaries that make codes and hashes
    cheap.
    """
    if not table.is_view:
        return True
    [(_, plan)] = cursor.execute(f"EXPLAIN (FORMAT json) FROM {table.sql}").fetchall()
    steps = json.loads(plan)
    for step in steps:  # the list grows, until it has the whole tree
        steps += step["children"]
    operators = {step["name"].strip() for step in steps}
    if in_memory:
        operators.discard("PYTHON_ARROW_SCAN")
    return operators <= _STREAMING_OPERATORS and not _RANDOMNESS.search(plan)


def _value(read: Read) -> str:
    column = read.column
    value = f"s.{column.sql}"
    if read.packed:
        return packed_variant(value)
    if read.form is Form.INTEGER:
        return f"{value}::BIGINT"
    if read.form is Form.NUMBER:
        return DIALECT.as_number(value, column)
    if read.form is Form.LIST:
        elements = flattened(value, column)
        if column.is_zoned:
            return f"list_transform({elements}, lambda e: {DIALECT.in_utc('e')})"
        return f"{elements}::VARCHAR[]"
    text = f"{value}::VARCHAR" if column.array else f"({DIALECT.as_text(value, column)})"
    return abridged(text) if read.brief else text


def _codes(cursor: Cursor, scan: Scan, rows: str) -> dict[Read, str]:
    """Casts to temporary enums, for the columns that have few distinct values.

    DuckDB stores such text as a dictionary. TRY_CAST converts that once, where CAST would convert
    every row.
    """
    if not scan.coded or len(scan.reads) > _CODED_UP_TO_COLUMNS:
        return {}
    counting = f"SELECT count(*) FROM (SELECT 1 FROM {rows} LIMIT {CODED_FROM_ROWS})"
    length = scan.table.estimated_rows or cursor.execute(counting).fetchall()[0][0]
    if length < CODED_FROM_ROWS:
        return {}
    limit = scan.batch_rows // _MIN_ROWS_PER_VALUE
    texts = (read for read in scan.coded if read.column.type == "VARCHAR")
    enums = {read: f"temp.main.values_{at}" for at, read in enumerate(texts)}
    casts = {read: f"TRY_CAST({_value(read)} AS {enum})" for read, enum in enums.items()}
    coded: dict[Read, str] = {}
    # Take the values from the first rows. For a column that has others later, take them from all.
    for source in (f"(FROM {rows} LIMIT {_HEAD_ROWS}) s", rows):
        for read, enum in enums.items():
            cursor.execute(
                f'CREATE OR REPLACE TEMP TYPE {enum} AS ENUM (SELECT DISTINCT v COLLATE "binary" '
                f"FROM (SELECT {_value(read)} AS v FROM {source}) WHERE v NOT NULL LIMIT {limit})"
            )
        is_small = {
            read: f"len(enum_range(NULL::{enum})) < {limit}" for read, enum in enums.items()
        }
        small = _passing(cursor, is_small)
        is_complete = {read: f"count({casts[read]}) = count({_value(read)})" for read in small}
        coded |= {read: casts[read] for read in _passing(cursor, is_complete, f"FROM {rows}")}
        enums = {read: enums[read] for read in small if read not in coded}
    return coded


def _passing(cursor: Cursor, tests: dict[Read, str], clauses: str = "") -> list[Read]:
    """The reads whose SQL condition is true."""
    if not tests:
        return []
    [results] = cursor.execute(f"SELECT {', '.join(tests.values())} {clauses}").fetchall()
    return [read for read, passed in zip(tests, results, strict=True) if passed]


def _is_stored_in_order(cursor: Cursor, scan: Scan) -> bool:
    """Checking costs one read of the key, while a needless sort would spill the whole table."""
    if any(column.kind is Kind.TEXT for column in scan.order[1:]):
        return False  # inside a tuple, text may not compare by its collation
    key = f"({listed(scan.order, 's')})"
    descents = f"SELECT {key} < lag({key}) OVER () AS falls FROM {scan.table.sql} s"
    return not cursor.execute(f"SELECT 1 FROM ({descents}) WHERE falls LIMIT 1").fetchall()
