"""Bringing a table up to date in place, from rows that are staged in the same transaction.

In the conditions here, `t` is the table and `s` the stage.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from streamclust.databases.base import Home
from streamclust.databases.catalog import Column, Table, listed


@dataclass(frozen=True)
class Stage:
    session: Home
    sql: str

    def delete_others(self, table: str, match: str) -> None:
        self.session.run(
            f"DELETE FROM {table} t WHERE NOT EXISTS (SELECT 1 FROM {self.sql} s WHERE {match})"
        )

    def merge(
        self,
        table: str,
        match: str,
        updated: Sequence[Column],
        columns: Sequence[Column],
        *,
        by_key: bool = False,
    ) -> None:
        """`by_key` says that the match is on the key by which the table is ordered."""
        changes = ", ".join(f"{column.sql} = s.{column.sql}" for column in updated)
        # As text, because not every type that a source may have can be compared.
        differs = " OR ".join(f"t.{c.sql}::text IS DISTINCT FROM s.{c.sql}::text" for c in updated)
        run = self.session.run_in_key_order if by_key else self.session.run
        run(f"UPDATE {table} t SET {changes} FROM {self.sql} s WHERE {match} AND ({differs})")
        run(
            f"INSERT INTO {table} ({', '.join(column.sql for column in columns)}) "
            f"SELECT {listed(columns, 's')} FROM {self.sql} s "
            f"WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {match})"
        )


@contextmanager
def staged(
    session: Home, sql: str, columns: Sequence[Column], rows: Iterable[pa.Table]
) -> Iterator[Stage]:
    """Rows in a table that no one else ever sees. A temporary one would need a privilege."""
    session.run(f"CREATE TABLE {sql} ({', '.join(column.definition for column in columns)})")
    session.unlog(sql)  # a subscriber that gets rows for a table that it lacks stops replicating
    session.insert(sql, rows)
    session.analyze(sql)
    yield Stage(session, sql)
    session.run(f"DROP TABLE {sql}")


def delete_repeats(session: Home, table: Table, key: Sequence[Column], match: str) -> None:
    """Where no index forbids it, someone may have inserted a row twice."""
    if not table.primary_key:
        keys = listed(key, "r")
        repeats = f"SELECT {keys} FROM {table.sql} r GROUP BY {keys} HAVING count(*) > 1"
        session.run(f"DELETE FROM {table.sql} t USING ({repeats}) s WHERE {match}")


def equal(columns: Sequence[Column]) -> str:
    return " AND ".join(f"t.{column.sql} = s.{column.sql}" for column in columns)
