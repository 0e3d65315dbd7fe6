"""A job on order lines from night to night, and the commands that follow it."""

import datetime
import re
from collections import Counter

import numpy as np
import pyarrow.compute as pc
import pytest
from pyarrow import parquet

import streamclust
from streamclust.source import sampling
from streamclust.source.table import TableSource
from tests.datasets import public
from tests.nightly.checks import LONG, results
from tests.orders.shop import JOB, features_by_hand, lines_of, published_features

LAST_DAY = datetime.date(2023, 12, 26)


def job(db, customers=400, **options):
    lines = lines_of(customers)
    db.load("lines", lines)
    return lines, db.run(**JOB, order="invoice", clusters=4, **options)


def queried(db, **options):
    query = streamclust.sql(db.dsn, **{"table": "lines"} | options)
    return {key: number for key, number, _ in db.sql(query)}


@pytest.mark.parametrize(
    "options", [{}, {"category": "product", "window": 90, "columns": "city,returns"}], ids=str
)
def test_predict_sql_and_a_model_file_take_the_lines(db, options):
    job(db, **options)
    ids = db.ids("t", "customer")
    assert queried(db) == queried(db, table="t_features") == ids
    streamclust.save(db.dsn, name="t", output="model.json")
    db.run(table="lines", name="prod", model="model.json")
    assert db.ids("prod", "customer") == ids
    assert streamclust.compare(db.dsn, name="t", model="model.json").moved == 0
    # One customer's lines end early, and must not make that customer look recent.
    lapsed = db.value("SELECT customer FROM t_features ORDER BY days_since_last DESC LIMIT 1")
    for where in ("true", f"customer = {lapsed}"):
        streamclust.predict(db.dsn, name="t", table="lines", where=where, into="scored")
        scored = dict(db.sql("SELECT customer, cluster_id FROM scored"))
        assert scored
        assert scored.items() <= ids.items()


def test_fit_adds_the_lines_up_once_and_finds_the_clusters_of_a_run(db, monkeypatch):
    monkeypatch.setattr("streamclust.source.inspecting.HEAD_ROWS", 50)
    for name, value in {"_MOST_ROWS": 100, "_LARGE_FROM_SAMPLES": 2}.items():
        monkeypatch.setattr(sampling, name, value)  # so that it is fitted from a sample
    job(db, category="product", columns="city")
    reads = []
    read = TableSource.read

    def counted(source, *arguments, **keywords):
        reads.append(source.recipe)
        return read(source, *arguments, **keywords)

    monkeypatch.setattr(TableSource, "read", counted)
    streamclust.fit(db.dsn, name="t", output="model.json")
    assert len(list(filter(None, reads))) == 1
    assert streamclust.compare(db.dsn, name="t", model="model.json").moved == 0


def test_a_stalled_feed_moves_nobody_and_the_summary_says_so(postgres):
    _, first = job(postgres)
    assert first.as_of == str(LAST_DAY)
    again = postgres.run(name="t")
    assert (again.as_of, again.changed) == (first.as_of, 0)
    assert "has not moved" in again.remarks[0]


def test_months_may_pass_at_once_and_a_rollback_restores_the_features(db):
    job(db, as_of="2023-08-01", window=60)
    before = published_features(db), results(db)
    db.sql("CREATE VIEW mine AS SELECT customer, spend FROM t_features")
    later = db.run(name="t", as_of="latest")
    assert later.guards == []
    assert later.moved > 0.2 * later.rows
    assert db.value("SELECT count(*) FROM mine") == later.rows
    streamclust.rollback(db.dsn)
    assert (published_features(db), results(db)) == before
    db.sql("DROP VIEW mine")
    db.run(name="t", full_refresh=True, category="product")
    assert "share_p0" in published_features(db)[1]
    streamclust.drop(db.dsn, name="t")
    assert {name for name in db.tables() if not name.startswith("streamclust_")} == {"lines"}


@pytest.mark.parametrize(
    ("damage", "guard"),
    [
        ("DELETE FROM lines WHERE invoice % 5 < 2", "lost"),
        ("INSERT INTO lines SELECT * FROM lines", "shifted"),
    ],
)
def test_lost_and_doubled_lines_are_refused(postgres, damage, guard):
    job(postgres)
    postgres.sql(damage)
    assert postgres.cli("run", "--name", "t", "--json").json["guards"][0]["guard"] == guard


def test_a_paused_run_resumes_with_the_lines_that_it_had_read(postgres):
    postgres.load("lines", lines_of(400))
    assert postgres.run(**JOB, clusters=3, batch_size=100, max_time=0).status == "paused"
    postgres.sql("DELETE FROM lines")
    assert postgres.run(name="t").rows == 400


def test_labels_read_as_a_marketer_says_them_and_are_true(duck):
    job(duck, 2000)
    conditions = {
        r"bought in the last (\d+) days": "days_since_last < {}",
        r"no order for (\d+)\+ days": "days_since_last >= {}",
        r"(\d+)\+ orders": "orders >= {}",
        r"spend ≥ ([\d,]+)": "spend >= {}",
    }
    checked = 0
    for number, label in duck.sql("SELECT cluster_id, label FROM t_clusters"):
        assert "_" not in label
        for pattern, condition in conditions.items():
            if found := re.search(pattern, label):
                share = duck.value(
                    f"SELECT avg(({condition.format(found[1].replace(',', ''))})::int) FROM "
                    f"t_features JOIN t_assignments USING (customer) WHERE cluster_id = {number}"
                )
                assert share > 0.5, label
                checked += 1
    assert checked >= 3


def test_a_backtest_equals_a_plain_recount(db):
    lines, _ = job(db)
    found = streamclust.describe(db.dsn, backtest=90).backtest
    earlier = queried(db, as_of=found.as_of)
    later = features_by_hand(lines, LAST_DAY, window=90)
    now = db.ids("t", "customer")
    assert (found.as_of, found.has_hindsight) == ("2023-09-27", True)
    assert len(found.bands) == len(found.segments) == 4
    assert sum(band.customers for band in found.bands) == len(earlier)
    means = {}
    for group in found.segments:
        own = [key for key, number in earlier.items() if number == group.cluster_id]
        assert group.customers == len(own)
        assert group.bought_again == pytest.approx(np.mean([later[k]["orders"] > 0 for k in own]))
        assert group.mean_spend == pytest.approx(np.mean([later[key]["spend"] for key in own]))
        assert group.now == Counter(now[key] for key in own)
        means[group.cluster_id] = np.mean([np.log1p(later[key]["spend"]) for key in own])
    logs = [np.log1p(later[key]["spend"]) for key in earlier]
    assert found.segments_r2 == pytest.approx(
        np.var([means[n] for n in earlier.values()]) / np.var(logs)
    )
    assert "fitted on later" in db.cli("describe", "--backtest", 90).out
    page = streamclust.write_report(db.dsn, backtest=90).read_text()
    assert "RFM" in page


def test_a_replay_of_a_real_shop_raises_no_alarm_and_customers_lapse(db):
    lines = parquet.read_table(public("online-retail-lines.parquet"))
    lines = lines.select(["customer_id", "ts", "amount", "invoice"])
    if not LONG:
        lines = lines.filter(pc.less(lines["customer_id"], 14000))
    db.load("lines", lines)
    first = datetime.date(2011, 9, 1)
    db.run(**JOB | {"key": "customer_id"}, order="invoice", as_of=first)
    lapsed = db.value(
        "SELECT cluster_id FROM t_assignments JOIN t_features USING (customer_id) "
        "GROUP BY 1 ORDER BY avg(days_since_last) DESC LIMIT 1"
    )
    for days in range(1, 100) if LONG else (1, 2, 3, 10, 40):
        summary = db.run(name="t", as_of=first + datetime.timedelta(days))
        assert summary.guards == []
        assert db.ids("t", "customer_id") == queried(db, table="t_features")
    for side in ("from", "to"):
        moves = f"FROM t_moves WHERE {side}_cluster_id = {lapsed} AND from_cluster_id IS NOT NULL"
        assert db.value(f"SELECT count(*) {moves}") > 5
