"""A Postgres transaction that can write."""

from streamclust.databases.catalog import literal, quote
from streamclust.databases.home import Home
from streamclust.databases.postgres.blobs import PostgresBlobs
from streamclust.databases.postgres.columns import RELATIONS
from streamclust.databases.postgres.locks import PostgresLocks
from streamclust.databases.postgres.reader import PostgresReader
from streamclust.databases.postgres.tables import PostgresTables


class PostgresHome(PostgresReader, PostgresTables, PostgresBlobs, PostgresLocks, Home):
    def has_table(self, schema: str, name: str) -> bool:
        named = f"n.nspname = {literal(schema)} AND c.relname = {literal(name)}"
        return bool(self.value(f"SELECT true FROM {RELATIONS} WHERE {named}"))

    def use(self, schema: str, alone: bool = False) -> None:
        path = literal(quote(schema))
        if not alone:  # the source's types may be in schemas on the old path
            path += " || coalesce(', ' || nullif(setting, ''), '')"
        self.run(
            f"SELECT set_config('search_path', {path}, true) "
            "FROM current_setting('search_path') setting"
        )
