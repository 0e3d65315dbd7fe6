"""The state tables as Alembic makes them, and state that a newer release has stored."""

import json
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pytest
from alembic.script import ScriptDirectory

from streamclust.databases import connect
from streamclust.databases.catalog import literal
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.migrate import migrate, stored_revision, upgrade_sql
from streamclust.store.tables import REVISION, VERSION_TABLE
from streamclust.util.errors import DamagedStateError
from tests.nightly.checks import assert_fails, first_night, results
from tests.support import planted


def test_the_declared_revision_is_the_head():
    assert ScriptDirectory(Path(__file__).parents[2] / "migrations").get_heads() == [REVISION]


def test_the_migrated_schema_equals_the_declared_one(db):
    with connect(db.dsn) as database:
        migrate(database, "declared")
        migrate(database, "declared")
        with database.transaction() as session:
            session.run("CREATE SCHEMA migrated")
            session.use("migrated", alone=True)
            session.run(upgrade_sql(database, "base"))
            found = {"declared": {}, "migrated": {}}
            for schema, name in session.tables():
                table = session.describe(schema, name)
                found[schema][name] = (table.columns, table.primary_key)
            assert [stored_revision(session, schema) for schema in found] == [REVISION] * 2
    assert found["declared"] == found["migrated"]
    assert len(found["declared"]) == 4 + db.is_postgres


def test_a_schema_from_a_newer_release_is_refused(db):
    first_night(db)
    before = results(db)
    db.sql(f"UPDATE {VERSION_TABLE} SET version_num = '{int(REVISION) + 1}'")
    for command in (("run", "--table", "t"), ("status",), ("drop", "--name", "t", "--yes")):
        assert_fails(db.cli(*command), 1, "newer release", "Upgrade")
    assert results(db) == before


def assert_refused_as_newer(db, sign):
    """The source has changed, so a run that went ahead would show in the results."""

    def stored():
        published = db.sql("SELECT published_run, next_cluster_id FROM streamclust_jobs")
        return results(db), published, db.sql("SELECT * FROM streamclust_runs WHERE id = 1")

    db.sql("DELETE FROM t WHERE id < 9")
    before = stored()
    for command in (("run", "--name", "t"), ("sql", "--table", "t")):
        assert_fails(db.cli(*command), 1, "newer release", sign, "Upgrade")
    assert stored() == before


@pytest.mark.parametrize("column", ["options", "plan"])
def test_a_run_with_an_unknown_option_or_plan_field_is_refused(db, column):
    first_night(db)
    newer = json.loads(db.value(f"SELECT {column} FROM streamclust_runs")) | {"novelty": 1}
    db.sql(f"UPDATE streamclust_runs SET {column} = {literal(json.dumps(newer))}")
    runs = db.sql("SELECT * FROM streamclust_runs")
    assert_refused_as_newer(db, "'novelty'")
    assert db.sql("SELECT * FROM streamclust_runs") == runs


def test_a_blob_in_a_newer_format_is_refused_and_not_repaired(db):
    newer = blobs.FORMAT + 1
    pack = blobs.pack

    def pack_the_model_as_newer(at, *arguments):
        is_model = at == blobs.address(1, Part.MODEL)
        with patch.object(blobs, "FORMAT", newer if is_model else blobs.FORMAT):
            return pack(at, *arguments)

    with patch.object(blobs, "pack", pack_the_model_as_newer):
        first_night(db)
    assert_refused_as_newer(db, f"format {newer}")


@pytest.mark.parametrize("number", [0, blobs.FORMAT - 1, blobs.FORMAT + 1, 255])
def test_a_blob_whose_format_number_alone_is_corrupted_counts_as_damaged(number):
    blob = bytearray(blobs.pack(7, {"rows": 1}))
    assert blob[0] == blobs.FORMAT
    blob[0] = number
    with pytest.raises(DamagedStateError):
        blobs.unpack(7, pa.py_buffer(blob))


def test_no_two_parts_share_an_address():
    parts = Part.__members__.values()  # with any aliases
    addresses = [
        blobs.address(run, part, block)
        for run in (1, 2, 3)
        for part in parts
        for block in (0, 1, 2, 16, 65_536)
    ]
    assert len(set(addresses)) == len(addresses)


def test_a_users_table_under_the_name_of_a_state_table_is_left_alone(db):
    db.load("t", planted(50)[0])
    db.load("streamclust_jobs", {"name": ["mine"]})
    assert_fails(db.cli("run", "--table", "t"), 2, "did not create", "--output-schema")
    assert db.cli("status", "--json").json["jobs"] == []
    assert db.tables() == {"t", "streamclust_jobs"}
