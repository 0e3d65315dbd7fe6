"""Each mistake gets one clear message and the right exit code, and changes no result."""

from pathlib import Path

import pytest

from streamclust.engine import snapshot
from streamclust.source import encoding, planning, reading
from tests.nightly.checks import assert_fails, first_night, results
from tests.support import cli, planted

WRONG_USAGE = {
    "--table tt": "Did you mean 't'",
    "--name nobody": "no job 'nobody'",
    "--table t --name x --key idd": "Did you mean 'id'",
    "--table t --name x --columns c0,c11": "Did you mean 'c1'",
    "--table t --name x --exclude nothing": "no column 'nothing'",
    "--table t --name x --items c0": "--separator",
    "--table t -r 0": "above 0",
    "--table t -r -1": "above 0",
    "--table t -r nan": "above 0",
    "--table t --name x --algorithm gacuc": "needs -k",
    "--table t --name x --algorithm inbiac -k 0": "from 1",
    "--table t --name x -k 11 --max-clusters 10": "above --max-clusters",
    "--table t --name x --algorithm clope -k 3": "does not use -k",
    "--table t --name x --algorithm gacuc -k 3 -r 2": "does not use -r",
    "--table t --name x --algorithm inbiac -k 3 --polish": "does not use --polish",
    "--table t --algorithm kmeans": "'kmeans'",
    "--table t --name " + "x" * 52: "51 bytes",
    "--table t --name mine": "not created by this job",
    "--table t --name seen": "not created by this job",
}


def test_wrong_usage_is_exit_2(db):
    first_night(db)
    db.sql(
        "CREATE TABLE mine_profiles AS SELECT 1 AS a; CREATE VIEW seen_clusters AS SELECT 1 AS a"
    )
    before = results(db), db.tables()
    for words, phrase in WRONG_USAGE.items():
        outcome = db.cli("run", *words.split(), "--json")
        assert_fails(outcome, 2, phrase)
        assert outcome.json["status"] == "failed"
        assert phrase in outcome.json["error"]
    assert (results(db), db.tables()) == before


def test_null_or_repeated_keys_change_nothing_and_do_not_linger(db):
    db.load("t", planted(100)[0], key=None)
    db.run(table="t", key="id")
    before = results(db)
    db.sql("INSERT INTO t (id, c0) VALUES (NULL, 'v1')")
    assert_fails(db.cli("run", "--name", "t"), 1, "'id' is NULL")
    db.sql("UPDATE t SET id = 50 WHERE id IS NULL")
    assert_fails(db.cli("run", "--name", "t", "--batch-size", 50), 1, "id = 50 is repeated")
    assert results(db) == before
    db.sql("UPDATE t SET id = 0 WHERE c1 IS NULL")
    assert db.run(name="t").new == 1


def test_an_empty_table_is_refused_and_binds_no_options(db):
    db.load("t", planted(100)[0].slice(0, 0))
    assert_fails(db.cli("run", "--table", "t", "-k", 9), 3, "is empty")
    assert "t_assignments" not in db.tables()
    assert "is empty" in db.cli("status").out
    db.append("t", planted(100)[0])
    assert db.run(table="t", clusters=2).clusters == 2


@pytest.mark.parametrize(
    "command", ["run --table t", "status", "drop --name t --yes", "predict --table t --into u"]
)
def test_a_mistyped_duckdb_path_creates_no_file(command):
    for dsn in ("shop.duckdb", "duckdb:///shop.duckdb"):
        assert_fails(cli(*command.split(), "--dsn", dsn), 2, "no DuckDB file", "shop.duckdb")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["notes.txt", "rows.csv"])
def test_a_file_that_is_no_database_is_left_as_it_is(name):
    Path(name).write_text("a,b\n1,2\n1,3\n")
    outcome = cli("run", "--dsn", name, "--table", Path(name).stem)
    assert_fails(outcome, outcome.code or "no success", name)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [
        (name, "a,b\n1,2\n1,3\n")
    ]


def test_too_many_columns_are_refused_before_anything_is_written(duck):
    duck.load("t", {f"c{column}": ["a"] for column in range(planning.MAX_COLUMNS + 1)})
    assert_fails(duck.cli("run", "--table", "t"), 1, f"{planning.MAX_COLUMNS:,}", "--columns")
    assert duck.tables() == {"t"}


@pytest.mark.parametrize(
    ("rows", "key", "item", "phrase"),
    [
        (encoding.MAX_ITEMS + 1, "1", "n", f"limit of {encoding.MAX_ITEMS:,}"),
        (reading.MAX_LINES + 1, "1", "n % 2", f"{reading.MAX_LINES:,} rows share"),
        (800_000, "n // 2", "n", "raise --memory"),
    ],
    ids=["items in a basket", "lines of a basket", "distinct items"],
)
def test_a_source_past_a_limit_is_refused_and_leaves_no_blocks(duck, rows, key, item, phrase):
    duck.sql(f"CREATE TABLE t AS SELECT {key} AS o, {item} AS sku FROM range({rows}) r(n)")
    words = ("--table", "t", "--key", "o", "--items", "sku", "--memory", "512MB")
    assert_fails(duck.cli("run", *words), 1, phrase)
    assert not any("blobs" in name for name in duck.tables())


def test_too_many_rows_are_refused_by_their_estimate(postgres):
    postgres.load("t", planted(100)[0])
    rows = snapshot.MAX_TRANSACTIONS
    postgres.sql(f"UPDATE pg_class SET reltuples = {2 * rows} WHERE oid = 't'::regclass")
    assert_fails(postgres.cli("run", "--table", "t"), 1, f"{rows:,}")


def test_the_cap_on_clusters_is_reported(postgres):
    postgres.load("t", planted(100, noise=0.5)[0])
    summary = postgres.run(table="t", repulsion=4, max_clusters=3)
    assert summary.clusters == 3
    assert any("--max-clusters" in remark for remark in summary.remarks)


def test_too_little_memory_is_refused_but_a_job_that_remembers_it_goes_on(postgres):
    postgres.load("t", planted(100)[0])
    assert_fails(postgres.cli("run", "--table", "t", "--memory", "256MB"), 2, "at least 512MB")
    postgres.run(table="t", memory="600MB")
    postgres.sql("UPDATE streamclust_runs SET options = replace(options, '600000000', '256000000')")
    assert postgres.run(name="t").rows == 100
    assert "256000000" in postgres.value("SELECT options FROM streamclust_runs WHERE id = 2")
