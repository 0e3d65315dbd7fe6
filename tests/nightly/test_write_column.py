"""`--write-column`: the id in the source table."""

import pytest

import streamclust
from streamclust.engine.publish import column
from tests.faults.driver import pause_at
from tests.nightly.checks import COLUMNS, assert_fails, first_night
from tests.support import planted


def segments(db):
    return dict(db.sql("SELECT id, segment FROM t"))


def test_the_column_follows_the_assignments_and_is_no_jobs_input(db):
    assert first_night(db, write_column="segment") == segments(db)
    db.append("t", planted(10, first_id=1000)[0])
    db.sql("UPDATE t SET segment = 99 WHERE id = 7")
    summary = db.run(name="t")
    assert (summary.changed, summary.new_columns) == (0, [])
    assert db.ids("t") == segments(db)
    db.sql("CREATE VIEW v AS SELECT * FROM t")
    for table in ("t", "v"):
        plan = db.run(table=table, name="other", key="id", dry_run=True).plan
        assert [entry["column"] for entry in plan if entry["use"] == "category"] == COLUMNS
    other = ("run", "--table", "t", "--name", "other")
    assert_fails(db.cli(*other, "--columns", "c0,segment"), 2, "own ids")
    assert_fails(db.cli(*other, "--write-column", "segment"), 2, "did not create")


def test_only_rows_whose_id_differs_are_touched(postgres):
    first_night(postgres, write_column="segment")
    postgres.sql("UPDATE t SET segment = NULL WHERE id IN (3, 399)")
    versions = "SELECT id, xmin::text FROM t"
    before = set(postgres.sql(versions))
    postgres.run(name="t")
    assert sorted(key for key, _ in set(postgres.sql(versions)) - before) == [3, 399]


def test_a_users_column_a_view_and_a_keyless_table_are_refused_before_any_work(db):
    db.load("t", planted(50)[0])
    db.sql("CREATE VIEW v AS SELECT * FROM t; CREATE TABLE keyless AS SELECT * FROM t")
    for words, phrase in [
        (("--table", "t", "--write-column", "C0"), "did not create"),
        (("--table", "v", "--key", "id", "--write-column", "segment"), "not a base table"),
        (("--table", "keyless", "--write-column", "segment"), "has no key"),
    ]:
        assert_fails(db.cli("run", *words), 2, phrase)
    assert db.tables() == {"t", "v", "keyless"}


def test_a_rebuilt_source_gets_the_column_again_unless_it_has_its_own(db):
    ids = first_night(db, write_column="segment")
    rebuild = "CREATE TABLE u AS SELECT id, {} FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t"
    db.sql(rebuild.format(", ".join(COLUMNS)))
    db.run(name="t")
    assert segments(db) == ids
    db.sql(rebuild.format(", ".join([*COLUMNS, "-1 AS segment"])))
    assert_fails(db.cli("run", "--name", "t"), 2, "did not create")
    streamclust.drop(db.dsn, name="t")
    assert set(segments(db).values()) == {-1}


def test_every_line_of_a_basket_with_a_composite_key_is_written_across_pauses(db, monkeypatch):
    monkeypatch.setattr(column, "RANGE_ROWS", 1)
    lines = [(shop, o, f"{o % 2}{item}") for shop in "ab" for o in range(9) for item in "xyz"]
    db.load("t", dict(zip(["shop", "o", "sku"], zip(*lines, strict=True), strict=True)))

    class Impatient(streamclust.Observer):
        def progress(self, phase, done, total):
            if phase == "write column":
                self.stop.set()

    options = {"table": "t", "key": "shop,o", "items": "sku", "write_column": "segment"}
    written = []
    while db.run(**options, batch_size=18, observer=Impatient()).status == "paused":
        written.append(db.value("SELECT count(segment) FROM t"))
    assert written == [18, 36]
    same = "SELECT count(*) FROM t JOIN t_assignments USING (shop, o) WHERE segment = cluster_id"
    assert db.value(same) == len(lines)


@pytest.mark.parametrize(
    "extra",
    [
        "CREATE INDEX by_c0 ON t (c0)",
        "CREATE TABLE child (parent bigint REFERENCES t (id)); INSERT INTO child VALUES (1)",
    ],
)
def test_a_duckdb_table_with_indexes_or_references_takes_the_column(duck, extra):
    duck.sql("CREATE TABLE t (id bigint PRIMARY KEY, c0 text, c1 text, c2 text)")
    duck.append("t", planted(100, columns=3)[0])
    duck.sql(extra)
    duck.run(table="t", write_column="segment")
    assert duck.ids("t") == segments(duck)
    # DuckDB drops no column of such a table.
    assert_fails(duck.cli("drop", "--name", "t", "--yes"), 1, "job is dropped", "yourself")
    assert streamclust.status(duck.dsn) == []


def test_a_failing_trigger_leaves_the_result_published_and_says_so(postgres):
    postgres.load("t", planted(100)[0])
    postgres.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; "
        "END $$; CREATE TRIGGER guard BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    failed = postgres.cli("run", "--table", "t", "--write-column", "segment")
    assert_fails(failed, 1, "is published", "not now")
    postgres.sql("DROP TRIGGER guard ON t")
    assert postgres.run(name="t").written == 0
    assert postgres.ids("t") == segments(postgres)


def test_a_column_that_is_no_longer_written_is_reported(db):
    first_night(db, write_column="segment")
    assert not any("old ids" in remark for remark in db.run(name="t").remarks)
    remarks = db.run(name="t", write_column="tribe").remarks
    assert sum("'segment'" in remark and "old ids" in remark for remark in remarks) == 1


def test_going_back_to_another_column_in_mid_write_fills_it_whole(db):
    first_night(db, write_column="segment", batch_size=100)
    db.sql("UPDATE t SET segment = NULL")
    pause_at(db, "write range", name="t", write_column="tribe")
    db.run(name="t", write_column="segment")
    assert segments(db) == db.ids("t")
