"""A DuckDB transaction that can write. It needs no locks, since one process has the file."""

import duckdb

from streamclust.databases.duckdb.blobs import DuckDBBlobs
from streamclust.databases.duckdb.reader import LEFT_MAIN_SCHEMA
from streamclust.databases.duckdb.tables import DuckDBTables
from streamclust.databases.home import Home


class DuckDBHome(DuckDBBlobs, DuckDBTables, Home):
    def has_table(self, schema: str, name: str) -> bool:
        """`sql` only binds the name. Unlike `execute`, it does not abort the transaction."""
        try:
            self.driver.sql(f"FROM {self.qualified(schema, name)}")
        except (duckdb.CatalogException, duckdb.BinderException):
            return False
        return True

    def change(self, sql: str) -> int:
        return int(self.value(sql))

    def use(self, schema: str, alone: bool = False) -> None:
        self._schema = schema
        if schema != "main":
            self.connection.info[LEFT_MAIN_SCHEMA] = True
            self.run(f"USE {self.qualified(schema)}")
