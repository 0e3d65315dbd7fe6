"""Writing tables on DuckDB. They get no key or index, since an index lives in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

import duckdb
import pyarrow as pa

from streamclust.databases.catalog import Column, ColumnFill, listed, literal, quote
from streamclust.databases.duckdb.reader import IN_THIS_DATABASE
from streamclust.databases.duckdb.types import unpacked_variant
from streamclust.databases.home import TableWriter
from streamclust.databases.reader import TableName
from streamclust.util.streams import gathered

ARROW = "streamclust_arrow"  # the name by which `run_on` shows its data


class DuckDBTables(TableWriter):
    def create(self, table: str, schema: pa.Schema) -> None:
        run_on(self.driver, schema.empty_table(), f"CREATE TABLE {table} AS FROM {ARROW}")

    def insert(self, table: str, batches: Iterable[pa.Table], fresh: bool = False) -> None:
        statement = self._inserting(table)
        for batch in gathered(batches):
            run_on(self.driver, batch, statement(batch.schema))

    def load(self, table: str, batches: Iterable[pa.Table]) -> None:
        """DuckDB inserts on several threads only within a statement that may reorder rows."""
        is_serial = "current_setting('lock_configuration') OR current_setting('threads') = 1"
        if self.value(f"SELECT {is_serial}"):
            self.insert(table, batches)
            return
        statement = self._inserting(table)
        self.run("SET SESSION preserve_insertion_order = false")
        try:
            for schema, alike in groupby(batches, attrgetter("schema")):
                _run_on_stream(self.driver, schema, alike, statement(schema))
        finally:
            with suppress(duckdb.Error):  # after a failed insert, keep that insert's error
                self.run("SET SESSION preserve_insertion_order = true")

    def fill_column(self, fill: ColumnFill, wait: bool) -> tuple[int, int]:
        written = self.value(
            f"UPDATE {fill.table} s SET {fill.column} = a.cluster_id FROM {fill.ids} a "
            f"WHERE {fill.differs}"
        )
        return written, written

    def hash_of(self, key: Sequence[Column], number: str) -> str:
        return f"hash(xor(hash({listed(key, 't')}), hash({number})))"

    def commented_columns(self, text: str) -> list[TableName]:
        return self.rows(
            "SELECT DISTINCT schema_name, table_name FROM duckdb_columns() "
            f"WHERE {IN_THIS_DATABASE} AND contains(comment, {literal(text)}) ORDER BY ALL"
        )

    def _inserting(self, table: str) -> Callable[[pa.Schema], str]:
        """The statement that appends Arrow data of some schema."""
        variants = {name for name, kind, *_ in self.rows(f"DESCRIBE {table}") if kind == "VARIANT"}

        def selected(field: pa.Field) -> str:
            name = quote(field.name)
            is_packed = field.name in variants and field.type == pa.string()
            return f"{unpacked_variant(name)} AS {name}" if is_packed else name

        def statement(schema: pa.Schema) -> str:
            values = ", ".join(map(selected, schema))
            return f"INSERT INTO {table} BY NAME SELECT {values} FROM {ARROW}"

        return statement


def run_on(
    connection: duckdb.DuckDBPyConnection, data: pa.Table | pa.RecordBatchReader, sql: str
) -> None:
    connection.from_arrow(data.__arrow_c_stream__()).query(ARROW, sql)


def _run_on_stream(
    connection: duckdb.DuckDBPyConnection, schema: pa.Schema, tables: Iterable[pa.Table], sql: str
) -> None:
    """DuckDB's threads ask for the tables, and would pass on only the text of an error."""
    errors = []

    def batches() -> Iterator[pa.RecordBatch]:
        try:
            for table in tables:
                yield from filter(len, table.to_batches())
        except BaseException as error:
            errors.append(error)

    run_on(connection, pa.RecordBatchReader.from_batches(schema, batches()), sql)
    if errors:
        raise errors[0]
