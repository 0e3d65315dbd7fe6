"""Scoring other rows against a stored model."""

import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import streamclust
from streamclust.options import ALGORITHMS
from tests.nightly.checks import COLUMNS, assert_fails, first_night, method, results
from tests.support import planted


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_known_rows_get_their_cluster_and_unseen_items_get_null(postgres, algorithm):
    postgres.load("t", planted(200, noise=0)[0])
    postgres.run(table="t", **method(algorithm))
    postgres.sql("CREATE TABLE u AS SELECT * FROM t; INSERT INTO u (id, c0) VALUES (0, 'unseen')")
    scored = streamclust.predict(postgres.dsn, name="t", table="u", into="scores")
    assert (scored.rows, scored.unassigned) == (201, 1)
    unseen, *rows = postgres.sql("SELECT id, cluster_id, fit, runner_up FROM scores ORDER BY id")
    assert unseen == (0, None, None, None)
    assert {key: cluster for key, cluster, _, _ in rows} == postgres.ids("t")
    assert all(fit == 1 and second in {1, 2, 3, 4} - {best} for _, best, fit, second in rows)


def test_fit_is_the_mean_share_of_the_items_and_the_job_is_unchanged(db):
    first_night(db)
    db.load("u", planted(30, noise=0.3, seed=2)[0])
    db.sql("UPDATE u SET c0 = 'unseen' WHERE id < 10")
    state = "SELECT * FROM streamclust_jobs, streamclust_runs"
    before = results(db), db.sql(state)
    for _ in range(2):  # the second refills the table
        assert db.cli("predict", "--name", "t", "--table", "u", "--into", "scores").code == 0
    items = " UNION ALL ".join(
        f"SELECT id, '{c}' AS attribute, {c} AS value FROM u" for c in COLUMNS
    )
    fits = db.sql(
        f"SELECT min(fit), sum(share) / 8 FROM scores JOIN ({items}) i USING (id) "
        "JOIN t_profiles USING (cluster_id, attribute, value) GROUP BY id"
    )
    assert len(fits) == 30
    assert all(fit == pytest.approx(recounted) for fit, recounted in fits)
    assert (results(db), db.sql(state)) == before


def test_predict_overwrites_no_one_and_names_what_is_missing(postgres):
    first_night(postgres)
    postgres.sql("CREATE TABLE u AS SELECT id, c0 FROM t")
    before = results(postgres)
    for into in ("u", "t", "t_assignments"):
        assert_fails(postgres.cli("predict", "--table", "t", "--into", into), 2, "--into")
    assert_fails(postgres.cli("predict", "--table", "u", "--into", "scores"), 2, "'c1' is missing")
    assert results(postgres) == before
    assert "scores" not in postgres.tables()


def test_order_lines_are_not_scored_one_by_one_for_lack_of_their_key(postgres):
    postgres.load("t", {"o": [1, 1, 2, 2], "sku": ["a", "b", "c", "d"]})
    postgres.run(table="t", key="o", items="sku", algorithm="clope")
    postgres.load("u", {"id": [1, 2], "cart": [7, 7], "sku": ["c", "d"]})
    predict = ("predict", "--table", "u", "--into", "scores")
    assert_fails(postgres.cli(*predict), 2, "--key")
    assert postgres.cli(*predict, "--key", "cart").code == 0
    assert postgres.sql("SELECT cart, cluster_id FROM scores") == [(7, postgres.ids("t", "o")[2])]


def test_a_model_from_a_file_scores_a_table_with_proper_types(postgres):
    table, truth = planted(200, columns=2, noise=0)
    spend = truth * 100 + table["id"].to_numpy() / 8
    table = table.append_column("floor", [truth]).append_column("spend", [spend])
    csv.write_csv(table, "t.csv")
    postgres.run(file="t.csv", exclude="id", clusters=4)
    postgres.load("u", table)
    streamclust.predict(postgres.dsn, table="u", into="scores")
    assert dict(postgres.sql("SELECT id, cluster_id FROM scores")) == postgres.ids(
        "t", "row_number"
    )
    assert postgres.value("SELECT min(fit) FROM scores") > 0.75


def test_a_table_made_like_the_scores_is_not_taken_for_them(postgres):
    first_night(postgres)
    streamclust.predict(postgres.dsn, table="t", into="scores")
    postgres.sql("CREATE TABLE history (LIKE scores INCLUDING ALL)")
    assert_fails(postgres.cli("predict", "--table", "t", "--into", "history"), 2, "--into")


def test_into_forgives_letter_case_and_questions_an_unknown_schema(db):
    first_night(db)
    for into in ("scores", "SCORES", f"{db.schema.title()}.Scores"):
        assert streamclust.predict(db.dsn, table="t", into=into).table == f"{db.schema}.scores"
    assert_fails(db.cli("predict", "--table", "t", "--into", "x.scores"), 2, "no schema 'x'")
    streamclust.predict(db.dsn, table="t", into='"x.scores"')
    assert "x.scores" in db.tables()


def test_a_table_of_the_first_release_gains_columns_and_keeps_its_views(db):
    first_night(db)
    streamclust.predict(db.dsn, table="t", into="scores")
    db.sql("ALTER TABLE scores DROP outlier; ALTER TABLE scores DROP probability")
    db.sql("CREATE VIEW every AS SELECT * FROM scores")
    rows = streamclust.predict(db.dsn, table="t", into="scores").rows
    assert db.sql("SELECT count(probability), count(outlier) FROM scores") == [(rows, rows)]
    assert db.value("SELECT count(fit) FROM every") == rows


def test_a_condition_a_query_and_files_are_scored_like_the_table(db):
    table, truth = planted(300)
    table = table.append_column("half", [truth / 2]).append_column("even", [truth % 2 == 0])
    db.load("t", table)
    db.run(table="t", where="id > 50")
    table[:100].to_pandas().to_csv("t.csv", index=False)  # with 1.0 and True
    pq.write_table(table[:100], "t.parquet")
    sources = [{"table": "t", "where": "id <= 100"}, {"where": "id <= 100"}, {"file": "t.csv"}]
    sources += [{"query": "SELECT * FROM t WHERE id <= 100;"}, {"file": "t.parquet"}]
    found = []
    for at, source in enumerate(sources):
        assert streamclust.predict(db.dsn, into=f"scores{at}", **source).rows == 100
        found.append({(int(key), *rest) for key, *rest in db.sql(f"SELECT * FROM scores{at}")})
    assert found == found[:1] * len(sources)
    assert_fails(db.cli("predict", "--into", "scores"), 2, "--table")
