"""A night that reads only the changes gives exactly the result of one that reads everything."""

import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamclust
from streamclust.databases import connect
from streamclust.databases.duckdb import marks
from streamclust.engine import row_sample
from streamclust.engine.changes import merging
from streamclust.store.blobs import Part, address, buckets_of
from tests.faults.driver import pause_at, wait_for
from tests.nightly.checks import LONG, assert_current, first_night
from tests.nightly.scenes import assert_as_scored
from tests.nightly.shop import customers
from tests.nightly.twins import Twins
from tests.servers import private_postgres, program, standby_of
from tests.support import Db, planted

pytestmark = pytest.mark.slow

ROWS = 400
# The table that is made from `facts`, and the job's options.
SHAPES = {
    "integer key": ("SELECT * FROM facts", {"key": "id"}),
    "text and integer key": (
        "SELECT 'it''s \\ \"' || (id % 7)::text AS shop, * FROM facts",
        {"key": "shop, id", "algorithm": "clope", "repulsion": 1.5, "missing": "value"},
    ),
    "lines": (
        "SELECT id, spend, unnest(ARRAY[plan, region, channel, 'x' || (id % 90)::text]) AS item "
        "FROM facts",
        {"key": "id", "items": "item", "columns": "spend", "min_support": 5},
    ),
    "adapting": ("SELECT * FROM facts", {"key": "id", "adapt": True}),
    "frozen": ("SELECT * FROM facts", {"key": "id", "freeze": True, "clusters": 6}),
    "arrays, filtered": (
        "SELECT id, stars, ARRAY[plan, region, coupon] AS tags FROM facts",
        {"key": "id", "where": "stars > 1", "algorithm": "gacuc", "clusters": 3, "freeze": True},
    ),
}


@pytest.mark.parametrize("seed", range(10 if LONG else 1))
@pytest.mark.parametrize("shape", SHAPES)
def test_any_history_ends_alike_both_ways(db, monkeypatch, shape, seed):
    random = np.random.default_rng([seed, len(shape)])
    monkeypatch.setattr(row_sample, "SAMPLE_ROWS", 150)
    monkeypatch.setattr(merging, "COMPACT_AFTER_RUNS", 3 if LONG else 2)
    monkeypatch.setattr(merging, "_FEWEST_WAITING", 1)
    monkeypatch.setattr(merging, "_WAITING_BLOCKS", random.choice([0.3, 3]))
    query, options = SHAPES[shape]
    db.load("facts", customers(ROWS))
    db.sql(f"CREATE TABLE t AS {query}; CREATE INDEX keys ON t (id)")
    twins, next_id, cheap_nights = Twins(db), ROWS + 1, 0
    twins.run(table="t", batch_size=64, **options)
    for night in range(12 if LONG else 4):
        touched = [_edit(db, random, next_id + 20 * turn) for turn in range(random.integers(3))]
        next_id += 100
        ids = ", ".join(map(str, [0, *(id for each in touched for id in each)]))
        db.sql(
            f"DELETE FROM t WHERE id IN ({ids}); "
            f"INSERT INTO t SELECT * FROM ({query}) q WHERE id IN ({ids})"
        )
        summary = twins.run(batch_size=int(random.choice([25, 64, 1000])))
        if not options.keys() & {"algorithm", "adapt", "freeze"}:
            assert_as_scored(db, job="cheap")
        cheap_nights += summary.read <= sum(map(len, touched))
        if night and random.random() < 0.15:
            twins.roll_back()
    assert cheap_nights >= (3 if LONG else 2)


def _edit(db, random, free_id):
    """One change to `facts`. Return the ids that it touched."""
    ids = [id for (id,) in db.sql("SELECT id FROM facts ORDER BY id")]
    start = random.integers(len(ids) - 30)
    some = ids[start : start + 30] if random.random() < 0.3 else random.choice(ids, 9).tolist()
    among, kind = f"id IN ({', '.join(map(str, some))})", random.integers(8)
    if kind < 2:  # before all others, or after
        first = -free_id if kind else free_id
        db.append("facts", customers(15, seed=free_id, first_id=first))
        return list(range(first, first + 15))
    db.sql(
        [
            f"DELETE FROM facts WHERE {among}",
            f"UPDATE facts SET plan = 'new {free_id}', stars = 6 - stars WHERE {among}",
            f"UPDATE facts SET spend = spend + 0.001 WHERE {among}",
            f"UPDATE facts SET region = NULL, channel = NULL WHERE {among}",
            f"UPDATE facts SET plan = 'Student', region = 'abroad', channel = 'post', "
            f"pays = 'later', price = 4.99, spend = spend / 2 WHERE {among}",
            f"UPDATE facts SET id = {free_id} WHERE id = {some[0]}",
        ][kind - 2]
    )
    return [*some, free_id]


def test_the_summary_counts_the_rows_that_were_read(db):
    first_night(db)
    assert db.run(name="t").read == 0
    db.sql("DELETE FROM t WHERE id <= 5; UPDATE t SET c0 = 'other' WHERE id IN (10, 300)")
    db.append("t", planted(3, first_id=1000)[0])
    night = db.cli("run", "--name", "t", "--json").json
    assert [night[name] for name in ("read", "new", "changed", "deleted")] == [5, 3, 2, 5]
    assert_current(db)
    db.sql("UPDATE t SET c1 = c2 || '' WHERE id % 2 = 0")
    assert db.run(name="t", force=True).read == 398
    assert db.run(name="t", full_refresh=True).read == 398


SWAP = (
    "UPDATE t SET c0 = o.c0, c1 = o.c1, c2 = o.c2 FROM t o WHERE t.id + o.id = 5 AND t.id IN (1, 4)"
)
REBUILD = (
    "CREATE TABLE u AS SELECT id, CASE id WHEN 9 THEN 'x' ELSE c0 END AS c0, c1, c2, c3, c4, c5, "
    "c6, c7 FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t"
)
RENAMES = (
    "ALTER TABLE t RENAME c0 TO x; ALTER TABLE t RENAME c1 TO c0; ALTER TABLE t RENAME x TO c1"
)


@pytest.mark.parametrize(
    "change",
    [
        SWAP,
        REBUILD,
        RENAMES,
        "ALTER TABLE t DROP c7; ALTER TABLE t ADD c7 text DEFAULT 'v1'",
        "ALTER TABLE t ALTER c3 TYPE varchar(9) USING CASE id WHEN 3 THEN 'x' ELSE c3 END",
    ],
    ids=["swap", "rebuild", "renames", "column anew", "type"],
)
def test_a_change_that_is_easily_missed_is_seen(db, change):
    db.load("t", planted(ROWS)[0], key=None)
    twins = Twins(db)
    twins.run(table="t", key="id")
    db.sql(change)
    assert twins.run().changed
    assert_current(db, "cheap")


def test_our_own_column_changes_no_row(db):
    db.load("t", planted(ROWS)[0])
    db.run(table="t", write_column="segment")
    assert db.run(name="t").changed == 0
    db.append("t", planted(5, first_id=1000)[0])
    assert [db.run(name="t").read for _ in range(3)] == [5, 5 * db.is_postgres, 0]
    assert db.ids("t") == dict(db.sql("SELECT id, segment FROM t"))


@pytest.mark.parametrize("source", [{"table": "v"}, {"query": "SELECT * FROM v"}])
def test_a_view_that_is_defined_anew_is_read_as_it_is_now(db, source):
    db.load("t", planted(ROWS)[0])
    db.sql("CREATE VIEW v AS SELECT id, c0, c1, c2 FROM t")
    twins = Twins(db)
    twins.run(key="id", **source)
    edited = "CASE WHEN id > 1 THEN c2 END AS c2"
    db.sql(f"CREATE OR REPLACE VIEW v AS SELECT id, c0, c1, {edited} FROM t")
    night = twins.run()
    assert (night.changed, night.read) == (1, ROWS if db.is_postgres else 1)


def test_a_table_that_loses_nearly_all_its_rows_is_read_again(postgres):
    first_night(postgres, rows=800, batch_size=20)
    postgres.sql("DELETE FROM t WHERE id % 25 > 0")
    assert postgres.run(name="t", force=True).read == 32
    assert_current(postgres)


def test_a_pause_and_a_row_that_leaves_meanwhile_lose_nothing(db, monkeypatch):
    first_night(db, batch_size=50)
    db.sql("UPDATE t SET c0 = 'other' WHERE id IN (10, 20, 300)")
    pause_at(db, "within changes", name="t")
    fetch = merging.Merger._fetch

    def late(merger, deltas):
        with merger._builder.source.database.transaction() as session:
            session.run("DELETE FROM t WHERE id = 20")
        return fetch(merger, deltas)

    monkeypatch.setattr(merging.Merger, "_fetch", late)
    night = db.run(name="t")
    assert (night.resumed, night.changed, night.deleted, night.read) == (True, 2, 1, ROWS - 1)
    assert_current(db)


def test_stored_rows_are_freed_once_no_result_needs_them(postgres, monkeypatch):
    def buckets():
        found = postgres.sql("SELECT DISTINCT address >> 40 FROM streamclust_blobs")
        return {bucket for (bucket,) in found}

    monkeypatch.setattr(merging, "COMPACT_AFTER_RUNS", 2)
    first_night(postgres, keep=1)
    assert [postgres.run(name="t").base_run for _ in range(2)] == [1, 1]
    assert buckets() == {*buckets_of(1)[:2], *buckets_of(3)[:2]}
    night = postgres.run(name="t", keep=9)
    assert (night.base_run, night.read) == (4, 0)
    assert buckets() == set(buckets_of(4)[:3])
    assert streamclust.status(postgres.dsn)[0].kept == [4, 3]


def test_damage_to_the_stored_items_only_makes_a_night_read_everything(postgres):
    first_night(postgres)
    postgres.run(name="t")
    postgres.sql(f"DELETE FROM streamclust_blobs WHERE address = {address(1, Part.ITEMS)}")
    postgres.sql("UPDATE t SET c0 = 'other' WHERE id = 1")
    night = postgres.run(name="t")
    assert (night.read, night.changed, night.base_run) == (ROWS, 1, night.run)
    assert_current(postgres)


def test_a_transaction_that_outlasts_a_run_is_seen_by_the_next(postgres):
    first_night(postgres)
    with postgres.connect() as slow, slow.transaction():
        slow.execute("UPDATE t SET c0 = 'late' WHERE id = 7")
        postgres.sql("UPDATE t SET c0 = 'early' WHERE id = 8")
        assert postgres.run(name="t").read == 1
    postgres.sql("VACUUM (FULL, FREEZE) t")
    assert postgres.run(name="t").read == 1
    assert_current(postgres)


def test_a_renamed_label_of_an_enum_changes_its_rows(postgres):
    postgres.load("t", planted(ROWS)[0])
    postgres.sql(
        "CREATE TYPE mood AS ENUM ('up', 'down'); ALTER TABLE t ADD mood mood DEFAULT 'up'; "
        "UPDATE t SET mood = 'down' WHERE id < 4"
    )
    postgres.run(table="t")
    postgres.sql("ALTER TYPE mood RENAME VALUE 'down' TO 'low'")
    assert postgres.run(name="t").changed == 3


def test_a_row_that_takes_the_place_of_its_hidden_twin_is_seen(postgres):
    postgres.load("rows", planted(ROWS)[0])
    postgres.sql(
        "CREATE TABLE t AS SELECT *, 0 AS since FROM rows UNION ALL "
        "SELECT id, 'x', c1, c2, c3, c4, c5, c6, c7, id FROM rows WHERE id < 3; "
        "CREATE TABLE today AS SELECT 1 AS day"
    )
    where = "since = CASE id WHEN (SELECT day FROM today) THEN id ELSE 0 END"
    postgres.run(table="t", key="id", exclude="since", where=where)
    postgres.sql("UPDATE today SET day = 2")
    night = postgres.run(name="t")
    assert (night.changed, night.read) == (2, 2)


def test_a_partition_that_is_exchanged_for_its_twin_is_seen(postgres):
    postgres.load("rows", planted(ROWS)[0])
    postgres.sql(
        "CREATE TABLE t (LIKE rows INCLUDING ALL) PARTITION BY RANGE (id); "
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (1) TO (6); "
        "CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t SELECT * FROM rows; "
        "CREATE TABLE twin (LIKE t); "
        "INSERT INTO twin SELECT id, 'x', c1, c2, c3, c4, c5, c6, c7 FROM low"
    )
    postgres.run(table="t")
    postgres.sql(
        "ALTER TABLE t DETACH PARTITION low; "
        "ALTER TABLE t ATTACH PARTITION twin FOR VALUES FROM (1) TO (6)"
    )
    night = postgres.run(name="t")
    assert (night.changed, night.read) == (5, 5)


def test_a_replica_is_read_by_its_changes_until_it_may_have_gone_back(duck):
    with private_postgres() as server:
        primary = Db(server.dsn)
        primary.load("t", planted(ROWS)[0])
        with standby_of(server, "") as standby:
            duck.run(table="t", source_dsn=standby.dsn)
            primary.sql("UPDATE t SET c0 = 'other' WHERE id = 1")
            wait_for(lambda: Db(standby.dsn).value("SELECT c0 FROM t WHERE id = 1") == "other")
            assert duck.run(name="t").read == 1
            standby.control("restart")
            assert duck.run(name="t").read == ROWS


def test_a_table_that_is_restored_from_a_dump_is_read_again(postgres):
    first_night(postgres)
    dump = subprocess.check_output([program("pg_dump"), "--clean", "--table=t", postgres.dsn])
    edited = dump.replace(b"\n7\tv", b"\n7\tx")
    subprocess.run([program("psql"), "-Xqo/dev/null", postgres.dsn], input=edited, check=True)
    assert postgres.run(name="t").changed == 1
    assert_current(postgres)


@pytest.mark.parametrize(
    ("type", "values"),
    [
        ("text", "'abcdefg' || chr(33 + n::int % 90) || 'abcdefg' || chr(33 + n::int // 90)"),
        ("text COLLATE nocase", "translate(bin(n), '01', 'aA')"),
        ("text[]", "[NULL, [], [NULL], [''], ['NULL'], ['a, b'], ['a', 'b']][n + 1]"),
        ("interval", "[INTERVAL 1 MONTH, INTERVAL 30 DAY, INTERVAL 720 HOUR][n + 1]"),
        ("hugeint", "n - 4000"),
    ],
)
def test_values_that_duckdb_hashes_alike_get_different_marks(duck, type, values):
    duck.sql(f"CREATE TABLE t (v {type}); INSERT INTO t SELECT {values} FROM range(8100) r (n)")
    with connect(duck.dsn) as database, database.transaction() as session:
        mark = marks.marking(session.find_table("t").columns).sql
    texts = "coalesce(encode(v::text), 'none')"
    [(values, plain, ours)] = duck.sql(
        f"SELECT count(DISTINCT {texts}), count(DISTINCT hash(v)), count(DISTINCT {mark}) FROM t"
    )
    assert plain < ours == values


def test_other_hashes_after_an_upgrade_make_a_night_read_everything(duck, monkeypatch):
    first_night(duck)
    hashed = marks._hashed
    monkeypatch.setattr(marks, "_hashed", lambda column: [*hashed(column), "1"])
    night = duck.run(name="t")
    assert (night.read, night.changed) == (ROWS, 0)
    assert duck.run(name="t").read == 0


@pytest.mark.parametrize("key", [{}, {"key": "id"}], ids=["numbered", "keyed"])
def test_a_folder_is_read_by_its_changes(duck, tmp_path, key):
    rows, folder = planted(ROWS + 10)[0], tmp_path / "parts"
    folder.mkdir()
    pq.write_table(rows[:300], folder / "1.parquet")
    pq.write_table(rows[300:ROWS], folder / "2.parquet")
    twins = Twins(duck)
    twins.run(file=folder, **key)
    pq.write_table(pa.concat_tables([rows[300:390], rows[391:ROWS]]), folder / "2.parquet")
    pq.write_table(rows[ROWS:], folder / "3.parquet")
    assert 10 <= twins.run().read <= (10 if key else 19)  # the later rows have other numbers


KEYS = {
    "uuid": "md5(id::text)::uuid",
    "date": "DATE '1999-12-25' + id::int",
    "moment": "TIMESTAMPTZ '2020-03-28 22:00+01' + id * INTERVAL '1.5 hour'",
    "decimal": "(id / 8.0)::numeric(9, 3)",
    "float": "(id / 7.0)::real",
    "bytes": "('a''b' || id::text)::bytea",
    "odd text": "(ARRAY['NULL', '', ' {\"a\", b} ', '\\', 'é%s'])[id % 5 + 1] || id::text",
    "array": "ARRAY[id % 3, id]",
}


@pytest.mark.parametrize("kind", KEYS)
def test_rows_are_fetched_by_keys_of_any_type(db, kind):
    db.load("rows", planted(200, first_id=5)[0])
    db.sql(f"CREATE TABLE t AS SELECT {KEYS[kind]} AS k, * FROM rows")
    db.run(table="t", key="k", exclude="id")
    db.sql("UPDATE t SET c0 = 'other' WHERE id BETWEEN 20 AND 26")
    night = db.run(name="t")
    assert (night.read, night.changed) == (7, 7)
