"""The state tables, as Alembic makes them."""

from pathlib import Path

from alembic.script import ScriptDirectory

from streamclust.databases import connect
from streamclust.store.migrate import migrate, stored_revision
from streamclust.store.tables import REVISION, VERSION_TABLE, metadata
from tests.nightly.checks import assert_fails, first_night, results
from tests.support import planted


def test_the_declared_revision_is_the_head():
    assert ScriptDirectory(Path(__file__).parents[2] / "migrations").get_heads() == [REVISION]


def test_the_migrated_schema_equals_the_declared_one(db):
    with connect(db.dsn) as database:
        migrate(database, "migrated")
        migrate(database, "migrated")
        with database.transaction() as session:
            session.run("CREATE SCHEMA declared")
            session.use("declared", alone=True)
            metadata.create_all(session.connection, checkfirst=False)
            assert stored_revision(session, "migrated") == REVISION
            made = {name for schema, name in session.tables() if schema == "migrated"}
            assert made == {
                *metadata.tables,
                VERSION_TABLE,
                *["streamclust_blobs"] * db.is_postgres,
            }
            for name in metadata.tables:
                ours, theirs = (session.describe(home, name) for home in ("migrated", "declared"))
                assert (ours.columns, ours.primary_key) == (theirs.columns, theirs.primary_key)


def test_a_schema_from_a_newer_release_is_refused(db):
    first_night(db)
    before = results(db)
    db.sql(f"UPDATE {VERSION_TABLE} SET version_num = '{int(REVISION) + 1}'")
    for command in (("run", "--table", "t"), ("status",), ("drop", "--name", "t", "--yes")):
        assert_fails(db.cli(*command), 1, "newer release", "Upgrade")
    assert results(db) == before


def test_a_users_table_under_the_name_of_a_state_table_is_left_alone(db):
    db.load("t", planted(50)[0])
    db.load("streamclust_jobs", {"name": ["mine"]})
    assert_fails(db.cli("run", "--table", "t"), 2, "did not create", "--output-schema")
    assert db.cli("status", "--json").json["jobs"] == []
    assert db.tables() == {"t", "streamclust_jobs"}
