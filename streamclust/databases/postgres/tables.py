"""Writing tables on Postgres."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from streamclust.databases.catalog import Column, ColumnFill, Kind, Table, literal, quote
from streamclust.databases.home import TableWriter
from streamclust.databases.postgres import versions
from streamclust.databases.postgres.columns import RELATIONS, definitions
from streamclust.databases.postgres.copy import copy_in
from streamclust.databases.reader import TableName
from streamclust.util.figures import ASCII


class PostgresTables(TableWriter):
    def create(self, table: str, schema: pa.Schema) -> None:
        self.run(f"CREATE TABLE {table} ({definitions(schema)})")
        self.run("SET LOCAL TimeZone = 'UTC'")  # the rows may have timestamps without a zone

    def insert(self, table: str, batches: Iterable[pa.Table], fresh: bool = False) -> None:
        """Frozen rows spare their first reader, and vacuum, from writing every page again."""
        copy_in(self.driver, table, batches, freeze=fresh)

    def add_key(self, table: str, columns: Sequence[str]) -> None:
        if columns:
            self.run(f"ALTER TABLE {table} ADD PRIMARY KEY ({', '.join(map(quote, columns))})")
        else:  # a replicated table without any identity refuses updates and deletes
            self.run(f"ALTER TABLE {table} REPLICA IDENTITY FULL")

    def analyze(self, table: str) -> None:
        self.run(f"ANALYZE {table}")

    def run_in_key_order(self, sql: str) -> None:
        """A hash join that spills would visit, and write out, each page once for each batch."""
        self.run(f"SET LOCAL enable_hashjoin = off; {sql}; SET LOCAL enable_hashjoin TO DEFAULT")

    def unlog(self, table: str) -> None:
        self.run(f"ALTER TABLE {table} SET UNLOGGED")

    def fill_column(self, fill: ColumnFill, wait: bool) -> tuple[int, int]:
        if not versions.are_visible(self, fill.table):
            return self._fill_by_key(fill)
        differing = f"FROM {fill.table} s, {fill.ids} a WHERE {fill.differs}"
        lock = "FOR NO KEY UPDATE OF s"
        if wait:
            self.run(f"SELECT {differing} LIMIT 1 {lock}")
        # Rows are matched by place, since a basket's lines share a key and one may be locked.
        same = f"s.tableoid = d.part AND s.ctid = d.place AND {fill.within}"
        [(differed, written)] = self.rows(
            "WITH differing AS MATERIALIZED "
            f"(SELECT s.tableoid AS part, s.ctid AS place, a.cluster_id {differing}), "
            "locked AS MATERIALIZED "
            f"(SELECT d.* FROM {fill.table} s, differing d WHERE {same} {lock} SKIP LOCKED), "
            f"written AS (UPDATE {fill.table} s SET {fill.column} = d.cluster_id FROM locked d "
            f"WHERE {same} RETURNING s.{fill.column} IS NOT DISTINCT FROM d.cluster_id AS took) "
            "SELECT (SELECT count(*) FROM differing), (SELECT count(*) FROM written WHERE took)"
        )
        return differed, written

    def _fill_by_key(self, fill: ColumnFill) -> tuple[int, int]:
        """Without `ctid`, locked rows cannot be skipped. `lock_timeout` bounds the wait."""
        [(differed, written)] = self.rows(
            f"WITH written AS (UPDATE {fill.table} s SET {fill.column} = a.cluster_id "
            f"FROM {fill.ids} a WHERE {fill.differs} "
            f"RETURNING s.{fill.column} IS NOT DISTINCT FROM a.cluster_id AS took) "
            f"SELECT (SELECT count(*) FROM {fill.table} s, {fill.ids} a WHERE {fill.differs}), "
            "(SELECT count(*) FROM written WHERE took)"
        )
        return differed, written

    def hash_of(self, key: Sequence[Column], number: str) -> str:
        seed = number
        for column in key:
            if column.kind is Kind.INTEGER and not column.array:
                seed = f"hashint8extended(t.{column.sql}, {seed})"
            else:
                seed = f'hashtextextended(t.{column.sql}::text COLLATE "C", {seed})'
        return seed

    def commented_columns(self, text: str) -> list[TableName]:
        return self.rows(
            f"SELECT DISTINCT n.nspname, c.relname FROM {RELATIONS} JOIN pg_description d "
            "ON d.objoid = c.oid AND d.classoid = 'pg_class'::regclass AND d.objsubid > 0 "
            f"WHERE strpos(d.description, {literal(text)}) > 0 ORDER BY 1, 2"
        )

    def child_with_column(self, table: Table, name: str, unless_marked: str) -> str | None:
        child: str | None = self.value(
            "WITH RECURSIVE child AS (SELECT inhrelid AS oid FROM pg_inherits "
            f"WHERE inhparent = {table.id} "
            "UNION SELECT inhrelid FROM pg_inherits, child WHERE inhparent = child.oid) "
            "SELECT oid::regclass::text FROM child JOIN pg_attribute ON attrelid = oid "
            f"WHERE attname = {literal(name)} AND attislocal "
            f"AND strpos(coalesce(col_description(oid, attnum), ''), {literal(unless_marked)}) = 0"
        )
        return child

    def publication(self, schema: str) -> str | None:
        wanted = "puballtables"
        if self.driver.info.server_version >= 150_000:
            wanted += (
                " OR oid IN (SELECT pnpubid FROM pg_publication_namespace JOIN pg_namespace n "
                f"ON n.oid = pnnspid WHERE nspname = {literal(schema)})"
            )
        name: str | None = self.value(
            f"SELECT min(pubname::text) FROM pg_publication WHERE {wanted}"
        )
        return name

    def is_replicated(self, table: Table) -> bool:
        named = f"schemaname = {literal(table.schema)} AND tablename = {literal(table.name)}"
        return bool(self.rows(f"SELECT 1 FROM pg_publication_tables WHERE {named}"))

    def table_bytes(self, table: Table) -> int:
        return int(self.value(f"SELECT pg_total_relation_size({literal(table.sql)})"))

    def missing_symbols(self) -> dict[str, str]:
        encoding = self.driver.info.parameter_status("server_encoding")
        if encoding in ("UTF8", "SQL_ASCII"):
            return {}
        codec = encoding.replace("WIN", "cp")
        try:
            return {
                symbol: text for symbol, text in ASCII.items() if not symbol.encode(codec, "ignore")
            }
        except LookupError:  # Python does not know the encoding
            return ASCII
