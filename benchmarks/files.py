"""Generated rows in each kind of file, and the least that it takes to read them."""

import sqlite3
import sys
from contextlib import closing
from itertools import chain

import duckdb
import pyarrow as pa
import xlsxwriter

from benchmarks.floors import bare
from benchmarks.processes import measure
from tests.support import Db

_SQLITE_TYPES = {pa.string(): "text", pa.float64(): "real", pa.date32(): "date"}
_READERS = {
    ".sqlite": (
        "import sqlite3, sys; rows = sqlite3.connect(sys.argv[1]).execute('SELECT * FROM source'); "
        "all(iter(lambda: rows.fetchmany(5000), []))"
    ),
    ".xlsx": (
        "import python_calamine, sys; "
        "python_calamine.load_workbook(sys.argv[1]).get_sheet_by_index(0).to_python()"
    ),
}


def write(path, chunks):
    """Unless the file is there already."""
    if path.exists():
        return
    chunks = (chunk.drop_columns("truth") for chunk in chunks)
    first = next(chunks)
    batches = (batch for chunk in chain([first], chunks) for batch in chunk.to_batches())
    writer = {".sqlite": _write_sqlite, ".xlsx": _write_workbook}.get(path.suffix, _write_by_duckdb)
    unfinished = path.with_stem("unfinished")
    unfinished.unlink(missing_ok=True)
    writer(unfinished, pa.RecordBatchReader.from_batches(first.schema, batches))
    unfinished.rename(path)


def naming(path):
    """The options that make it a job's source."""
    if path.suffix == ".sqlite":
        return ("--source-dsn", f"sqlite:///{path}", "--table", "source")
    return ("--file", path)


def reading(path):
    if path.suffix in _READERS:
        return measure(sys.executable, "-c", _READERS[path.suffix], path)
    return bare(Db(":memory:"), f"FROM '{path}'")


def _write_by_duckdb(path, rows):
    with duckdb.connect() as connection:
        connection.register("source", rows)
        connection.execute(f"COPY source TO '{path}'")


def _write_sqlite(path, rows):
    types = (f"{item.name} {_SQLITE_TYPES.get(item.type, 'numeric')}" for item in rows.schema)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE source ({', '.join(types)})")
        marks = ", ".join("?" * len(rows.schema))
        connection.executemany(f"INSERT INTO source VALUES ({marks})", _tuples(rows))


def _write_workbook(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(chain([rows.schema.names], _tuples(rows))):
            sheet.write_row(number, 0, row)


def _tuples(rows):
    for batch in rows:
        yield from zip(*(_plain(column).to_pylist() for column in batch.columns), strict=True)


def _plain(column):
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())
    return column.cast(pa.string()) if pa.types.is_date(column.type) else column
