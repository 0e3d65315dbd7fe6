"""The steps in which `auto` measures numbers, and the bins that users see of them."""

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust.source.scales import positions_of_few, step_edges
from streamclust.source.sketches import Histogram
from tests.algorithms.auto.groups import continuum

RANDOM = np.random.default_rng(0)
SHAPES = {
    "even": RANDOM.random(2000),
    "skewed": RANDOM.lognormal(0, 2, 2000),
    "skewed to the left": -RANDOM.lognormal(0, 2, 2000),
    "mostly zero": RANDOM.lognormal(5, 1, 2000) * (RANDOM.random(2000) < 0.2),
    "with outliers": np.append(RANDOM.normal(size=1980), np.full(20, 1e12)),
}


def steps_of(numbers):
    histogram = Histogram()
    histogram.add(numbers)
    return np.searchsorted(step_edges(histogram, columns=10), numbers, side="right")


def load(db, rows=1000):
    frame = continuum(rows)
    frame["age"] = frame["age"].astype(int)
    db.load("t", pa.table({"id": np.arange(rows), **frame}))


@pytest.mark.parametrize("shape", SHAPES)
def test_steps_spread_the_values_out_and_ignore_the_unit(shape):
    numbers = SHAPES[shape]
    steps = steps_of(numbers)
    assert np.bincount(steps[numbers != 0]).max() < 0.08 * np.count_nonzero(numbers)
    assert np.array_equal(steps_of(numbers * 1.8 + 32), steps)


@pytest.mark.parametrize("numbers", [[1.0], [-1.7e308, 0, 1.7e308], [5e-324, 1e-323], [np.inf]])
def test_extreme_columns_get_finite_edges_or_none(numbers):
    assert len(steps_of(np.array(numbers))) == len(numbers)


def test_few_numbers_keep_their_gaps_within_a_limit():
    assert positions_of_few(np.array([3, 0, 1, 2, 5, 999.0])).tolist() == [3, 0, 1, 2, 5, 9]


def test_profiles_show_the_bins_and_equal_a_recount(db):
    load(db)
    summary = db.run(table="t")
    shown = db.sql("SELECT value, cluster_id, count FROM t_profiles WHERE attribute = 'age'")
    assert len({value for value, _, _ in shown}) == 5
    for value, cluster, count in shown:
        test = (
            f"BETWEEN {value.replace('–', ' AND ')}" if "–" in value else value.replace("≥", ">=")
        )
        rows = f"t JOIN t_assignments USING (id) WHERE cluster_id = {cluster} AND age {test}"
        assert db.value(f"SELECT count(*) FROM {rows}") == count
    widths = "SELECT cluster_id, count(*) FROM t_profiles GROUP BY 1 ORDER BY 1"
    assert db.sql("SELECT cluster_id, width FROM t_clusters ORDER BY 1") == db.sql(widths)
    fit = db.value("SELECT sum(count * share) / sum(count) FROM t_profiles")
    assert summary.fit == pytest.approx(fit)


def test_a_counter_that_ticks_and_prices_that_creep_cause_no_churn(duck):
    load(duck, 2000)
    first, before = duck.run(table="t"), duck.ids("t")
    for _ in range(6):
        duck.sql("UPDATE t SET tenure = tenure + 0.03, spend = spend * 1.002")
        night, ids = duck.run(name="t"), duck.ids("t")
        assert (night.refit, night.sizes.keys()) == (False, first.sizes.keys())
        assert np.mean([ids[key] == before[key] for key in ids]) >= 0.99
        before = ids
    assert (night.stability, night.cluster_stability) == (first.stability, first.cluster_stability)


def test_a_new_number_between_the_known_ones_is_scored_by_its_neighbours():
    spend = np.append(RANDOM.normal(100, 5, 100), RANDOM.normal(300, 5, 100))
    found = streamclust.cluster({"spend": spend}, clusters=2)
    assert list(found.predict({"spend": [150.0, 250.0]})) == [found.labels[0], found.labels[-1]]


def test_the_published_algorithms_see_only_the_bins():
    frame = {"x": SHAPES["even"]}
    found = streamclust.cluster(frame, algorithm="clope")
    assert found.summary.clusters == len(found.profiles) == 5
