"""The state tables as the newest migration leaves them. Times are UTC."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streamclust.databases.catalog import literal
from streamclust.databases.transaction import Transaction

REVISION = "3"
VERSION_TABLE = "streamclust_version"

Row = dict[str, Any]


@dataclass(frozen=True)
class StateTable:
    """Its statements go to the schema that the session uses. `where` is SQL."""

    name: str
    columns: Mapping[str, str]  # each one's type and constraints

    def create(self, session: Transaction) -> None:
        definitions = ", ".join(f"{name} {kind}" for name, kind in self.columns.items())
        session.run(f"CREATE TABLE {self.name} ({definitions})")

    def select(self, session: Transaction, where: str) -> list[Row]:
        rows = session.rows(f"SELECT {', '.join(self.columns)} FROM {self.name} WHERE {where}")
        return [dict(zip(self.columns, row, strict=True)) for row in rows]

    def insert(self, session: Transaction, **values: Any) -> None:
        row = ", ".join(map(_as_sql, values.values()))
        session.run(f"INSERT INTO {self.name} ({', '.join(values)}) VALUES ({row})")

    def update(self, session: Transaction, where: str, **values: Any) -> int:
        """Return how many rows were changed."""
        changes = ", ".join(f"{name} = {_as_sql(value)}" for name, value in values.items())
        return session.change(f"UPDATE {self.name} SET {changes} WHERE {where}")

    def delete(self, session: Transaction, where: str) -> None:
        session.run(f"DELETE FROM {self.name} WHERE {where}")


def _as_sql(value: int | str | datetime | None) -> str:
    if value is None:
        return "NULL"
    return literal(str(value)) if isinstance(value, str | datetime) else str(value)


jobs = StateTable(
    "streamclust_jobs",
    {
        "name": "text PRIMARY KEY",
        "published_run": "integer",
        "pending_run": "integer",
        "next_cluster_id": "integer NOT NULL",
    },
)

# Options, plan, progress and summary are JSON.
runs = StateTable(
    "streamclust_runs",
    {
        "id": "integer PRIMARY KEY",
        "job": "text NOT NULL",
        "status": "text NOT NULL",
        "full_refresh": "boolean NOT NULL",
        "holds_data": "boolean NOT NULL",
        "started_at": "timestamp NOT NULL",
        "updated_at": "timestamp NOT NULL",
        "options": "text NOT NULL",
        "plan": "text",
        "progress": "text",
        "summary": "text",
    },
)

leases = StateTable(
    "streamclust_leases",
    {
        "job": "text PRIMARY KEY",
        "token": "bigint NOT NULL",
        "host": "text NOT NULL",
        "pid": "integer NOT NULL",
        "renewed_at": "timestamp NOT NULL",
    },
)

# As Alembic would make it.
version = StateTable(VERSION_TABLE, {"version_num": "varchar(32) PRIMARY KEY"})

STATE_TABLES = (jobs, runs, leases, version)
