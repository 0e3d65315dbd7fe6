"""--row-weight: weighted rows give what the rows that they stand for would."""

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

import streamclust
from streamclust import DataError, UsageError
from streamclust.engine import weighing
from tests.datasets import public
from tests.support import cli, partition, planted


def customers(rows=400, seed=0, whole=True):
    """Groups in categories and in a number with gaps. One group is heavy, and some rows weigh 0."""
    table, truth = planted(rows, groups=3, columns=4, noise=0.15, seed=seed)
    random = np.random.default_rng(seed)
    weights = random.integers(4, size=rows) * (1 + 2 * (truth == 0))
    spend = (20 * (1 + truth) + random.gamma(3, 4, rows)).round(1)
    more = {
        "spend": pa.array(spend, mask=random.random(rows) < 0.1),
        "w": weights if whole else weights * random.random(rows),
        "churned": random.random(rows) < 0.2 + truth / 4,
        "revenue": random.gamma(2, 50, rows).round(),
        "region": random.choice(["north", "south", "west"], rows),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)


OUTCOMES = ["churned", "revenue", "region"]
JOINED = "FROM t JOIN t_assignments USING (id)"


def shares(db, job="t"):
    return dict(db.sql(f"SELECT cluster_id, share FROM {job}_clusters"))


def grouped(db):
    query = f"SELECT cluster_id, (sum(w) / sum(sum(w)) OVER ())::float8 {JOINED} GROUP BY 1"
    return pytest.approx(dict(db.sql(query)), abs=1e-10)


@pytest.mark.parametrize("seed", [0, 1])
def test_whole_weights_give_the_result_of_the_repeated_rows(seed, monkeypatch):
    monkeypatch.setattr(weighing, "_CELLS_AT_ONCE", 100 if seed else 10**6)
    rows = customers(seed=seed).drop_columns("id")
    copies = np.arange(len(rows)).repeat(rows["w"].to_numpy())
    weighted = streamclust.cluster(rows, row_weight="w", exclude=OUTCOMES)
    repeated = streamclust.cluster(rows.take(copies), exclude=["w", *OUTCOMES])
    ids = dict(zip(weighted.labels[copies].tolist(), repeated.labels.tolist(), strict=True))
    assert [ids[each] for each in weighted.labels[copies]] == repeated.labels.tolist()
    assert len(set(ids.values())) == len(ids) > 1

    def profiles(result, id_of):
        figures = ("share", "overall_share", "lift_where_known", "median", "overall_median")
        return {
            (id_of(row["cluster_id"]), row["attribute"], row["value"], name): row[name]
            for row in result.profiles.to_pylist()
            for name in figures
            if row["share"]
        }

    assert profiles(weighted, ids.get) == pytest.approx(profiles(repeated, int))
    assert weighted.clusters["size"].to_pylist() == np.bincount(weighted.labels)[1:].tolist()
    ours, theirs = (each.describe(against=OUTCOMES) for each in (weighted, repeated))
    for cluster in ours.overview.clusters:
        [twin] = (each for each in theirs.overview.clusters if each.id == ids[cluster.id])
        assert [(t.text, t.share) for t in cluster.traits] == [
            (t.text, t.share) for t in twin.traits
        ]
        assert cluster.label == twin.label
    assert ours.overview.ranking == theirs.overview.ranking

    def values(figures):
        own = (figures.rate, figures.mean, figures.median, figures.share_of_total)
        mix = (each for _, each in sorted((figures.mix or {}).items()))
        return [estimate.value for estimate in (*own, *mix) if estimate]

    for one, other in zip(ours.outcomes, theirs.outcomes, strict=True):
        assert values(one.overall) == pytest.approx(values(other.overall))
        for number, figures in one.clusters.items():
            assert values(figures) == pytest.approx(values(other.clusters[ids[number]]))


def test_a_survey_s_weights_count_by_their_ratios_and_noise_stays_noise():
    rows = customers(whole=False).drop_columns(["id", *OUTCOMES])
    weights = rows["w"].to_numpy()
    model = streamclust.StreamClust()
    labels = model.fit_predict(rows.drop_columns("w"), sample_weight=weights)
    assert (model.fit(rows.drop_columns("w"), sample_weight=weights * 4e4).labels_ == labels).all()
    assert (model.predict(rows.drop_columns("w")) == labels).all()
    noise = np.random.default_rng(0).choice(list("abcd"), (len(weights), 5))
    assert model.fit(noise, sample_weight=(1 + weights % 1) * 4e4).n_clusters_ == 1
    with pytest.raises(UsageError, match="one number for each of the 400 rows"):
        streamclust.cluster(noise, sample_weight=weights[1:])


def test_figures_equal_a_weighted_group_by_on_every_night(db, tmp_path):
    db.load("t", customers(whole=False))
    first = db.run(table="t", row_weight="w", exclude=OUTCOMES)
    assert shares(db) == grouped(db)
    assert sum(first.sizes.values()) == 400
    effective = db.value("SELECT power(sum(w), 2) / sum(w * w) FROM t")
    assert first.row_weights["effective_rows"] == pytest.approx(effective)
    assert f"The effective size is {effective:.0f} rows" in db.cli("describe").out

    churned, revenue, _ = streamclust.describe(db.dsn, against=OUTCOMES).outcomes
    rate = db.value("SELECT sum(w * churned::int) / sum(w) FROM t")
    estimate = churned.overall.rate
    assert estimate.value == pytest.approx(rate)
    reach = 1.96 * np.sqrt(rate * (1 - rate) / effective)
    assert estimate.high - estimate.low == pytest.approx(2 * reach, rel=0.02)
    means = dict(db.sql(f"SELECT cluster_id, sum(w * revenue) / sum(w) {JOINED} GROUP BY 1"))
    assert {n: each.mean.value for n, each in revenue.clusters.items()} == pytest.approx(means)

    before = shares(db)
    ids = db.ids("t")
    db.sql("UPDATE t SET w = w * 3 + 1 WHERE id <= 20")
    night = db.run(name="t")
    assert (night.changed, night.read, night.refit_advised, db.ids("t")) == (20, 20, None, ids)
    assert shares(db) == grouped(db) != before
    assert db.run(name="t").changed == 0
    assert shares(db) == grouped(db)
    streamclust.rollback(db.dsn, name="t")
    assert shares(db) == before

    # A whole cluster can come to weigh nothing.
    db.sql("UPDATE t SET w = 0 WHERE id IN (SELECT id FROM t_assignments WHERE cluster_id = 2)")
    db.run(name="t", force=True)
    assert shares(db) == grouped(db)
    report = streamclust.write_report(db.dsn, against=OUTCOMES, output=tmp_path / "r.html")
    assert "are weighted by w" in report.read_text()


def test_a_model_file_is_weighted_and_also_places_rows_without_a_weight(postgres):
    postgres.load("t", customers())
    postgres.run(table="t", row_weight="w", exclude=OUTCOMES)
    streamclust.fit(postgres.dsn, name="t", split=[1], clusters=2, output="m.json")
    postgres.run(name="t", model="m.json")
    assert shares(postgres) == grouped(postgres)
    described = streamclust.describe(model="m.json").overview.clusters
    assert {each.id: each.share for each in described} == grouped(postgres)
    postgres.load("u", customers().drop_columns("w"))
    assert "each row counts once" in " ".join(postgres.run(table="u", model="m.json").remarks)
    assert postgres.ids("u") == postgres.ids("t")
    query = streamclust.sql(postgres.dsn, name="t", table="u")
    assert dict(postgres.sql(f"SELECT id, cluster_id FROM ({query}) q")) == postgres.ids("t")


def test_a_file_baskets_and_a_table_without_a_key_are_weighted_alike(duck):
    rows = customers()
    duck.load("t", rows)
    duck.run(table="t", row_weight="w", exclude=OUTCOMES)
    csv.write_csv(rows, "f.csv")
    duck.run(file="f.csv", row_weight="W", exclude=["id", *OUTCOMES])
    assert shares(duck, "f") == grouped(duck)
    duck.load("k", rows.drop_columns("id"))
    duck.run(table="k", row_weight="w", exclude=OUTCOMES)
    assert partition(duck.ids("k", "row_number")) == partition(duck.ids("t"))
    ours, theirs = (streamclust.describe(duck.dsn, name=n, against="revenue") for n in "kt")
    assert ours.outcomes[0].overall == theirs.outcomes[0].overall

    duck.sql("CREATE TABLE lines AS SELECT id, w, unnest(['a' || c0, 'b' || c1]) AS sku FROM t")
    lines = duck.run(table="lines", key="id", items="sku", row_weight="w", clusters=2)
    assert lines.row_weights["total"] == duck.value("SELECT sum(w) FROM t")


@pytest.mark.parametrize("wrong, shown", [("NULL", "NULL"), ("-2", "-2"), ("'NaN'", "nan")])
def test_a_wrong_weight_is_refused_by_its_row(postgres, wrong, shown):
    postgres.load("t", customers(40, whole=False))
    postgres.sql(f"UPDATE t SET w = {wrong} WHERE id = 17")
    with pytest.raises(DataError, match=f"'w' is {shown} in the row with id = 17"):
        postgres.run(table="t", row_weight="w")


def test_what_cannot_be_weighted_is_refused(duck):
    duck.load("t", customers(40))
    for options, cause in [
        (["--algorithm=clope"], "clope does not use --row-weight"),
        (["--algorithm=gacuc", "-k2"], "gacuc does not use --row-weight"),
        (["--adapt"], "--adapt cannot go with --row-weight"),
        (["--where=w = 0"], "every weight in 'w' is zero"),
    ]:
        outcome = duck.cli("run", "--table=t", "--row-weight=w", *options)
        assert outcome.code and cause in outcome.err
        duck.cli("drop", "--name=t", "--yes")
    assert "Give a column of numbers" in duck.cli("run", "--table=t", "--row-weight=churned").err


@pytest.mark.slow
def test_a_real_survey_takes_one_command(duck):
    file = public("nonvoters.csv")
    options = ["--columns=Q2_*", "--missing-value=-1", "--row-weight=weight", "--key=RespId"]
    assert cli("run", "--dsn", duck.dsn, "--file", file, *options).code == 0
    expected = duck.sql(
        "SELECT cluster_id, sum(weight) / sum(sum(weight)) OVER () "
        f"FROM '{file}' s JOIN nonvoters_assignments a ON a.RespId::int = s.RespId "
        "WHERE cluster_id IS NOT NULL GROUP BY 1"
    )
    assert len(expected) > 2
    assert shares(duck, "nonvoters") == pytest.approx(dict(expected), abs=1e-10)
