"""One transaction, and the plain SQL that runs in it."""

from abc import ABC, abstractmethod
from typing import Any

from streamclust.databases.pool import Connection


class Transaction(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.driver = connection.driver

    def run(self, sql: str) -> None:
        self.driver.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(self.driver.execute(sql).fetchall())

    def change(self, sql: str) -> int:
        """Run an UPDATE, and return how many rows it changed."""
        return int(self.driver.execute(sql).rowcount)

    def value(self, sql: str) -> Any:
        """The first field of the first row, or None."""
        return next((row[0] for row in self.rows(sql)), None)

    @abstractmethod
    def qualified(self, schema: str, name: str | None = None) -> str:
        """The full, quoted name of a schema or of a table in it."""
