"""Groups under a level that all numbers share."""

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from tests.algorithms.auto.groups import ari, draw_groups

pytestmark = pytest.mark.slow

# Each group spends more on two things than its level suggests.
NAMES = ("wine", "fruit", "meat", "fish", "sweets", "bread", "tea", "toys")
MEANS = 1.2 * np.repeat(np.eye(4), 2, axis=1)


def spending(truth, level=0.8, seed=0, gaps=0.0, first_id=0):
    random = np.random.default_rng(seed)
    logs = MEANS[truth] + level * random.normal(size=(len(truth), 1))
    values = np.exp(3 + logs + random.normal(0, 0.25, logs.shape)).round(2)
    columns = [pa.array(each, mask=random.random(len(truth)) < gaps) for each in values.T]
    return pa.table([first_id + np.arange(len(truth)), *columns], names=["id", *NAMES])


def test_the_groups_are_found_and_described_apart_from_the_level():
    truth = draw_groups(1500, 4)
    found = streamclust.cluster(spending(truth), key="id")
    assert (found.summary.clusters, found.summary.structure) == (4, "natural")
    assert ari(truth, found.labels) > 0.97
    assert "shared level" in " ".join(found.summary.remarks)
    label = found.clusters["label"][int(found.labels[truth.argmin()]) - 1].as_py()
    assert label.startswith("high wine, high fruit")
    assert label.endswith("for its level")
    asked = streamclust.cluster(spending(truth), key="id", clusters=4)
    assert np.array_equal(asked.labels, found.labels)


@pytest.mark.parametrize(("groups", "level", "is_natural"), [(1, 0.8, False), (4, 0, True)])
def test_it_takes_both_groups_and_a_level(groups, level, is_natural):
    summary = streamclust.cluster(spending(draw_groups(1500, groups), level), key="id").summary
    assert summary.choice["model"]["level"] is None
    assert (summary.structure == "natural") == is_natural


def test_with_gaps_a_run_predict_and_sql_agree_and_nights_hold_still(db):
    truth = draw_groups(1500, 4)
    db.load("t", spending(truth, gaps=0.05))
    assert db.run(table="t", key="id").choice["model"]["level"]
    ids = db.ids("t")
    assert ari(truth, np.array([ids[row] for row in range(1500)])) > 0.85
    assert {row[0]: row[1] for row in db.sql(streamclust.sql(db.dsn, table="t"))} == ids
    streamclust.predict(db.dsn, table="t", into="scores")
    assert dict(db.sql("SELECT id, cluster_id FROM scores")) == ids
    described = streamclust.describe(db.dsn, name="t")
    leanings = {each.id: each.leanings for each in described.overview.clusters}[ids[truth.argmin()]]
    assert {each.text for each in leanings[:2]} == {"high wine", "high fruit"}
    assert all(each.distance < 0 for each in leanings[2:])
    assert f"For its level, in standard deviations: {leanings[0].text}" in described._repr_html_()
    labels = db.sql("SELECT cluster_id, label FROM t_clusters ORDER BY 1")
    db.append("t", spending(draw_groups(500, 4, 1), seed=1, gaps=0.05, first_id=1500))
    night = db.run(name="t")
    assert (night.clusters, night.moved, night.refit_advised) == (4, 0, None)
    assert db.sql("SELECT cluster_id, label FROM t_clusters ORDER BY 1") == labels
