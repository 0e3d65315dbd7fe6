"""A Postgres transaction that only reads."""

from collections.abc import Sequence

from streamclust.databases.catalog import Access, Column, Marking, Table, literal, quote
from streamclust.databases.pool import Connection
from streamclust.databases.postgres import versions
from streamclust.databases.postgres.columns import RELATIONS, columns_of, oid_of, query_columns
from streamclust.databases.postgres.grants import missing_grants
from streamclust.databases.postgres.marks import marking
from streamclust.databases.reader import Reader, RowVersions, TableName

# Whoever queues behind our wait is held up no longer than this. It exceeds the default
# `deadlock_timeout` of 1 s, after which autovacuum is told to give way.
LOCK_TIMEOUT = "1500ms"

_SETTINGS = {
    "lock_timeout": LOCK_TIMEOUT,
    "statement_timeout": "0",  # it would cover a whole COPY
    "idle_in_transaction_session_timeout": "10min",
    "jit": "off",
    "random_page_cost": "1.1",  # we look keys up in their order, which is hardly random
    # Keys and values travel as text, which must read the same on every night and machine.
    "standard_conforming_strings": "on",
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}
_IS_TABLE_OR_VIEW = "c.relkind IN ('r', 'p', 'v', 'm', 'f')"


class PostgresReader(Reader):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        settings = dict(_SETTINGS)
        if self.driver.info.server_version >= 170_000:
            settings["transaction_timeout"] = "0"
        self.run("; ".join(f"SET LOCAL {name} = '{value}'" for name, value in settings.items()))

    def qualified(self, schema: str, name: str | None = None) -> str:
        return quote(schema) if name is None else f"{quote(schema)}.{quote(name)}"

    def forbid_writes(self) -> None:
        self.run("SET TRANSACTION READ ONLY")

    def search_path(self) -> list[str]:
        return list(self.value("SELECT current_schemas(false)::text[]"))

    def schemas(self) -> list[str]:
        query = "SELECT nspname FROM pg_namespace WHERE has_schema_privilege(oid, 'USAGE')"
        return [name for (name,) in self.rows(query)]

    def tables(self) -> list[TableName]:
        return self.rows(
            f"SELECT n.nspname, c.relname FROM {RELATIONS} WHERE {_IS_TABLE_OR_VIEW} "
            "AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema' ORDER BY 1, 2"
        )

    def describe(self, schema: str, name: str) -> Table | None:
        found = self.rows(
            "SELECT c.oid, c.relkind NOT IN ('r', 'p'), obj_description(c.oid, 'pg_class'), "
            f"c.reltuples::bigint FROM {RELATIONS} WHERE {_IS_TABLE_OR_VIEW} "
            f"AND n.nspname = {literal(schema)} AND c.relname = {literal(name)}"
        )
        if not found:
            return None
        [(oid, is_view, comment, rows)] = found
        key = self.rows(
            "SELECT a.attname FROM pg_constraint c JOIN pg_attribute a "
            "ON a.attrelid = c.conrelid AND a.attnum = ANY (c.conkey) "
            f"WHERE c.conrelid = {oid} AND c.contype = 'p' "
            "ORDER BY array_position(c.conkey, a.attnum)"
        )
        return Table(
            schema,
            name,
            sql=self.qualified(schema, name),
            columns=columns_of(self, oid),
            primary_key=tuple(column for (column,) in key),
            is_view=is_view,
            comment=comment,
            estimated_rows=rows if rows > 0 else None,
            id=oid,
        )

    def query_columns(self, query: str) -> tuple[Column, ...]:
        return query_columns(self, query)

    def missing_grants(self, access: Access) -> list[str]:
        return missing_grants(self, access)

    def hides_rows(self, table: Table) -> bool:
        return bool(table.id and self.value(f"SELECT row_security_active({oid_of(self, table)})"))

    def marking(
        self, table: Table, key: Sequence[Column], columns: Sequence[Column], filtered: bool
    ) -> Marking | None:
        return marking(self, table, key, columns, filtered)

    def is_indexed(self, table: Table, columns: Sequence[Column]) -> bool:
        """An index counts if it begins with the columns, and sorts them as ORDER BY does."""
        if not table.id or not columns:
            return False
        indexes = self.rows(
            "SELECT array(SELECT a.attname::text FROM generate_series(0, i.indnkeyatts - 1) place "
            "LEFT JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place] "
            "AND a.attcollation = i.indcollation[place] AND i.indoption[place] = 0 "
            "AND i.indclass[place] IN (SELECT oid FROM pg_opclass WHERE opcdefault) "
            "ORDER BY place) FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid "
            "JOIN pg_am m ON m.oid = c.relam AND m.amname = 'btree' "
            f"WHERE i.indrelid = {oid_of(self, table)} "
            "AND i.indisvalid AND i.indpred IS NULL"
        )
        names = [column.name for column in columns]
        return any(index[: len(names)] == names for (index,) in indexes)

    def can_page(self, table: Table, columns: Sequence[Column]) -> bool:
        name = self.qualified(table.schema, table.name)
        return self.is_indexed(table, columns) and versions.are_visible(self, name)

    def row_versions(self, table: Table) -> RowVersions:
        return versions.sample(self, self.qualified(table.schema, table.name))

    def count_versions(self, table: Table, sampled: RowVersions) -> int:
        return versions.count_current(self, self.qualified(table.schema, table.name), sampled)
