"""Creating and upgrading the state tables of a schema."""

import io
import threading
from pathlib import Path

from streamclust.databases.base import Database, Home
from streamclust.store.tables import REVISION, STATE_TABLES, VERSION_TABLE, jobs, version
from streamclust.util.errors import DatabaseError, UsageError

_PACKAGE = Path(__file__).parents[1]
_ALEMBIC = threading.Lock()  # its context is global to the process


def stored_revision(session: Home, schema: str) -> str | None:
    """The schema's revision, or None if it has no state tables. A newer one is refused."""
    if not session.has_table(schema, VERSION_TABLE):
        return None
    table = session.qualified(schema, VERSION_TABLE)
    revision: str | None = session.value(f"SELECT version_num FROM {table}")
    if revision and not (revision.isdecimal() and int(revision) <= int(REVISION)):
        raise DatabaseError(
            f"The streamclust tables in schema {schema!r} were migrated by a newer release "
            f"(format {revision}; this release knows up to {REVISION}). Upgrade streamclust."
        )
    return revision


def migrate(database: Database, schema: str) -> None:
    """Bring a schema to the newest revision, in one transaction, creating it if need be."""
    with database.transaction() as session:
        if stored_revision(session, schema) == REVISION:
            return
    with database.transaction(name="migrate") as session:
        session.take_turn(f"migrate {schema}")  # two jobs may both be the first
        if schema not in session.schemas():
            session.run(f"CREATE SCHEMA {session.qualified(schema)}")
        revision = stored_revision(session, schema)
        session.use(schema, alone=True)
        if not revision:
            _create_tables(session, schema)
        elif revision != REVISION:
            session.run(upgrade_sql(database, revision))


def upgrade_sql(database: Database, revision: str) -> str:
    """What the migrations after a revision do."""
    # Loaded late, since they take longer to import than a small run takes.
    from alembic import command
    from alembic.config import Config

    sql = io.StringIO()
    config = Config(attributes={"dialect": database.alembic_dialect()}, output_buffer=sql)
    # A wheel has the migrations inside the package; a checkout has them beside it.
    places = (_PACKAGE / "_migrations", _PACKAGE.parent / "migrations")
    location = next(place for place in places if place.is_dir())
    config.set_main_option("script_location", str(location).replace("%", "%%"))
    with _ALEMBIC:
        command.upgrade(config, f"{revision}:head", sql=True)
    return sql.getvalue()


def _create_tables(session: Home, schema: str) -> None:
    """As the migrations would leave them."""
    if session.has_table(schema, jobs.name):
        raise UsageError(
            f"Schema {schema!r} has a table {jobs.name} that streamclust did not create. "
            "Rename it, or give another --output-schema."
        )
    for table in STATE_TABLES:
        table.create(session)
    session.create_blob_store()
    version.insert(session, version_num=REVISION)
