"""DuckDB sends a large table's repetitive text as codes, which must change nothing."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import streamclust
from streamclust.databases import connect
from streamclust.databases.catalog import Read, Scan
from streamclust.databases.duckdb import scanning
from tests.nightly.checks import results
from tests.support import planted

ODD = ["a", "A", "a ", "", "NULL", None, "it's", "nul\0", "é", "e\u0301"]


@pytest.fixture
def small_is_large(monkeypatch):
    monkeypatch.setattr(scanning, "CODED_FROM_ROWS", 1)
    monkeypatch.setattr(scanning, "_HEAD_ROWS", 100)


def test_only_columns_of_few_values_are_coded_and_none_loses_one(duck, small_is_large):
    rows = np.arange(6000)
    columns = {
        "odd": [ODD[row % len(ODD)] for row in rows],
        "late": ["early"] * 5999 + ["late"],
        "full_byte": [str(row % 256) if row % 256 else None for row in rows],
        "empty": pa.nulls(6000, pa.string()),
        "many": [str(row) for row in rows],
        "many_later": [str(row * (row > 200)) for row in rows],
    }
    duck.load("t", columns)
    duck.sql("ALTER TABLE t ALTER odd TYPE varchar COLLATE nocase.noaccent")
    with connect(duck.dsn, read_only=True) as database:
        with database.transaction() as session:
            table = session.find_table("t")
        reads = list(map(Read.exact, table.columns))
        read = pa.concat_tables(database.stream(Scan(table, reads, coded=reads)))
    assert [column.to_pylist() for column in read] == list(pa.table(columns).to_pydict().values())
    assert [pa.types.is_dictionary(column.type) for column in read] == [True] * 4 + [False] * 2


@pytest.mark.parametrize("missing", ["skip", "value"])
def test_a_table_that_grows_large_has_the_same_rows_and_clusters(duck, request, missing):
    random = np.random.default_rng(0)
    table = planted(3000)[0].append_column("odd", [random.choice(np.array(ODD, object), 3000)])
    table = table.append_column("byte", [[str(n) if n else None for n in np.arange(3000) % 256]])
    duck.load("t", table.take(random.permutation(3000)))
    options = {"table": "t", "missing": missing, "batch_size": 700}
    duck.run(name="plain", **options)
    request.getfixturevalue("small_is_large")
    duck.run(name="coded", **options)
    assert results(duck, "coded") == results(duck, "plain")
    night = duck.run(name="plain")
    assert (night.new, night.changed, night.deleted) == (0, 0, 0)


def test_rows_without_a_key_are_copied_and_scored_from_their_codes(duck, small_is_large):
    odd = np.random.default_rng(0).choice(np.array(ODD, object), 3000)
    duck.load("t", planted(3000)[0].drop_columns("id").append_column("odd", [odd]))
    duck.run(table="t", repulsion=2)
    streamclust.predict(duck.dsn, name="t", table="t", into="scored")
    rows = duck.sql("SELECT c0, odd FROM t")
    assert duck.sql("SELECT c0, odd FROM t_assignments ORDER BY row_number") == rows
    assert Counter(duck.sql("SELECT c0, odd FROM scored")) == Counter(rows)
    duck.sql("DELETE FROM t WHERE rowid < 9")
    assert duck.run(name="t").deleted == 9
    streamclust.rollback(duck.dsn, name="t")
    assert duck.sql("SELECT c0, odd FROM t_assignments ORDER BY row_number") == rows


def test_few_numbers_that_arrive_as_codes_have_their_medians(duck, small_is_large):
    csv.write_csv(
        pa.table({"side": ["l", "r"] * 500, "stars": [1, 4, 2, 4, 2, 5] * 166 + [2, 4] * 2}),
        "t.csv",
    )
    duck.run(file="t.csv", clusters=2)
    medians = "SELECT DISTINCT median FROM t_profiles WHERE attribute = 'stars' ORDER BY 1"
    assert duck.sql(medians) == [(2,), (4,)]
