"""A DuckDB transaction that only reads."""

from collections.abc import Sequence
from functools import partial

import duckdb

from streamclust.databases.catalog import Column, Marking, Table, literal, quote
from streamclust.databases.duckdb.marks import marking
from streamclust.databases.duckdb.scanning import is_plain
from streamclust.databases.duckdb.types import column_of
from streamclust.databases.pool import Connection
from streamclust.databases.reader import ONE_SELECT, Reader, TableName
from streamclust.util.errors import UsageError

IN_THIS_DATABASE = "database_name = current_database()"
LEFT_MAIN_SCHEMA = "left main schema"  # a flag on a pooled connection, which keeps its USE

_MAX_VALUES_FOR_EXACT_QUARTILES = 5_000_000
# Each pair is equal under one of the collations NOCASE, NOACCENT and NFC.
_COLLATION_PROBES = [("a", "A"), ("e", "é"), ("é", "e\N{COMBINING ACUTE ACCENT}")]


class DuckDBReader(Reader):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._catalog: str = connection.info["catalog"]
        self._schema = "main"
        self.driver.begin()
        if connection.info.pop(LEFT_MAIN_SCHEMA, False):
            self.run(f"USE {self.qualified('main')}")

    def qualified(self, schema: str, name: str | None = None) -> str:
        # With the catalog, since a file and a schema of the same name are ambiguous.
        return ".".join(quote(part) for part in (self._catalog, schema, name) if part is not None)

    def forbid_writes(self) -> None:
        self.run("COMMIT; BEGIN TRANSACTION READ ONLY")

    def search_path(self) -> list[str]:
        return ["main"]

    def schemas(self) -> list[str]:
        query = f"SELECT schema_name FROM duckdb_schemas() WHERE {IN_THIS_DATABASE}"
        return [name for (name,) in self.rows(query)]

    def tables(self) -> list[TableName]:
        return self.rows(
            f"SELECT schema_name, table_name FROM duckdb_tables() WHERE {IN_THIS_DATABASE} "
            "UNION ALL SELECT schema_name, view_name FROM duckdb_views() "
            f"WHERE {IN_THIS_DATABASE} AND NOT internal"
        )

    def describe(self, schema: str, name: str) -> Table | None:
        in_schema = f"{IN_THIS_DATABASE} AND schema_name = {literal(schema)}"
        this_table = f"{in_schema} AND lower(table_name) = lower({literal(name)})"
        this_view = f"{in_schema} AND lower(view_name) = lower({literal(name)})"
        found = self.rows(
            "SELECT table_name, false, comment, estimated_size FROM duckdb_tables() "
            f"WHERE {this_table} UNION ALL "
            f"SELECT view_name, true, comment, NULL FROM duckdb_views() WHERE {this_view}"
        )
        if not found:
            return None
        [(name, is_view, comment, rows)] = found
        sql = self.qualified(schema, name)
        comments = dict(
            self.rows(f"SELECT column_name, comment FROM duckdb_columns() WHERE {this_table}")
        )
        described = self.rows(f"DESCRIBE {sql}")
        columns = tuple(
            column_of(column, type_name, null == "YES", comments.get(column))
            for column, type_name, null, *_ in described
        )
        has_key = any(role == "PRI" for _, _, _, role, *_ in described)
        key = has_key and self.value(
            "SELECT constraint_column_names FROM duckdb_constraints() "
            f"WHERE {this_table} AND constraint_type = 'PRIMARY KEY'"
        )
        return Table(schema, name, sql, columns, tuple(key or ()), is_view, comment, rows)

    def query_columns(self, query: str) -> tuple[Column, ...]:
        try:
            kinds = [statement.type for statement in self.driver.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise UsageError(ONE_SELECT)
            # As a subquery, since at the top level a WITH clause may write a file.
            described = self.rows(f"DESCRIBE FROM ({query}\n)")
        except duckdb.Error as error:
            raise UsageError(ONE_SELECT if "the top level" in str(error) else str(error)) from None
        return tuple(column_of(name, type_name, True, None) for name, type_name, *_ in described)

    def may_respell(self, table: Table, column: Column) -> bool:
        """The catalog does not show a column's collation, so find it by comparing texts."""
        if column.type != "VARCHAR":
            return super().may_respell(table, column)
        in_order = partial(self.in_order, table, [column])
        return any(in_order([a], [b]) and in_order([b], [a]) for a, b in _COLLATION_PROBES)

    def quartiles(self, number: str, values: int) -> str:
        """Exact quartiles hold all values in memory."""
        is_small = values <= _MAX_VALUES_FOR_EXACT_QUARTILES
        function = "quantile_cont" if is_small else "approx_quantile"
        return f"{function}({number}, [0.25, 0.5, 0.75])"

    def marking(
        self, table: Table, key: Sequence[Column], columns: Sequence[Column], filtered: bool
    ) -> Marking | None:
        """A view that joins or groups gets no marks, since it would be computed twice."""
        return marking(columns) if is_plain(self.driver, table) else None
