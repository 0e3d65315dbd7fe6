"""All that differs between Postgres and DuckDB. Nothing else asks which one it has."""

import pkgutil
import re

from streamclust.databases.base import Database
from streamclust.util.errors import UsageError, redacted

# A new database is one module and one line here. The first pattern that fits the DSN wins.
_DATABASES = {
    r"postgres(ql)?(\+\w+)?://|\s*(host|hostaddr|port|dbname|user|password|service)\s*=": (
        "streamclust.databases.postgres:Postgres"
    ),
    r"duckdb://|(?!.*://)": "streamclust.databases.duckdb:DuckDB",
}


def connect(dsn: str, *, read_only: bool = False, create: bool = False) -> Database:
    """Open a database. Only `create` makes a new file."""
    for pattern, location in _DATABASES.items():
        if re.match(pattern, dsn, re.IGNORECASE):
            database: Database = pkgutil.resolve_name(location)(dsn, read_only, create)
            return database
    raise UsageError(
        f"--dsn starts with {redacted(dsn).partition('://')[0]}://, which is not supported. "
        "Give postgresql://host/database or the path of a DuckDB file."
    )
