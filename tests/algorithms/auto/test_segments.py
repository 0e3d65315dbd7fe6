"""Rows without natural groups get a few segments, and the summary says how far to trust them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import streamclust
from streamclust.algorithms.auto.stability import Stability
from streamclust.algorithms.base import Findings
from streamclust.api.demo import customers
from streamclust.engine.advice import on_weak_clusters
from tests.algorithms.auto.groups import ari, continuum, draw_groups, frame_of, table_of
from tests.datasets import public

FRAME = continuum(1500)


def test_a_continuum_gets_a_few_segments_that_a_refit_finds_again():
    found = streamclust.cluster(FRAME)
    summary, kept = found.summary, np.arange(1500) % 5 > 0
    assert summary.structure == "reproducible"
    assert 3 <= summary.clusters <= 12
    assert min(summary.sizes.values()) >= 0.02 * summary.rows
    refit = streamclust.cluster({name: values[kept] for name, values in FRAME.items()}, seed=1)
    agreement = ari(np.asarray(found.labels)[kept], refit.labels)
    assert agreement >= 0.85
    assert summary.stability == pytest.approx(agreement, abs=0.1)
    assert summary.cluster_stability.keys() == summary.sizes.keys()


def test_two_related_numbers_are_enough_for_segments():
    summary = streamclust.cluster(FRAME, columns="income,savings").summary
    assert 3 <= summary.clusters <= 12
    assert summary.structure != "natural"


@pytest.mark.parametrize(
    ("noise", "clusters", "structure"),
    [(0.1, 4, "natural"), (0.1, 2, "reproducible"), (1, 4, "none")],
)
def test_with_k_the_structure_is_that_of_those_clusters(noise, clusters, structure):
    table = table_of(draw_groups(600, 4), noise, columns=8)
    summary = streamclust.cluster(frame_of(table), clusters=clusters).summary
    assert (summary.clusters, summary.structure) == (clusters, structure)
    assert (summary.stability > 0.8) == (noise < 1)


@pytest.mark.parametrize(("limits", "most"), [({"max_clusters": 2}, 2), ({"min_size": 0.26}, 3)])
def test_segments_keep_to_the_limits(limits, most):
    summary = streamclust.cluster(FRAME, **limits).summary
    assert 2 <= summary.clusters <= most
    assert min(summary.sizes.values()) >= limits.get("min_size", 0) * summary.rows


@pytest.mark.parametrize("column", ["income", "age"])
def test_a_weight_decides_what_the_segments_follow(column):
    found = streamclust.cluster(FRAME, clusters=2, weight={column: 8})
    values = np.log(FRAME[column])
    within = sum(values[np.asarray(found.labels) == id].var() for id in (1, 2)) / 2
    assert within < 0.45 * values.var()
    assert max(found.summary.weights, key=found.summary.weights.get) == column


def test_a_weight_of_0_leaves_a_column_in_the_profiles_but_out_of_the_model():
    first, second = draw_groups(800, 2, seed=1), draw_groups(800, 3, seed=2)
    table = np.hstack([table_of(first, 0.2, columns=8), table_of(second, 0.2, 8, seed=1)])
    found = streamclust.cluster(frame_of(table), weight={f"c{n}": 0 for n in range(8)})
    assert ari(second, found.labels) > 0.97
    assert len(set(found.profiles["attribute"].to_pylist())) == 16


def test_stability_is_the_adjusted_rand_index_and_each_clusters_best_overlap():
    labels = np.repeat(np.arange(3, dtype=np.int32), 10)
    merged = np.minimum(labels, 1)
    stability = Stability.of(labels, [2 - labels, merged], 3)
    assert stability.overall == pytest.approx((1 + ari(labels, merged)) / 2)
    assert stability.by_cluster.tolist() == [1, 0.75, 0.75]


def test_slices_of_recency_frequency_and_spend_are_not_called_natural():
    lines = pd.read_csv(public("groceries-lines.csv"), names=["member", "day", "item"])
    lines["age"] = (pd.Timestamp("2016") - pd.to_datetime(lines["day"], dayfirst=True)).dt.days
    members = lines.groupby("member").agg({"age": "min", "day": "nunique", "item": "count"})
    assert streamclust.cluster(members).summary.structure == "reproducible"


def test_thousands_of_rows_get_five_segments_or_more_and_k_gives_the_same():
    frame = continuum(4000)
    found = streamclust.cluster(frame)
    assert 5 <= found.summary.clusters <= 8
    asked = streamclust.cluster(frame, clusters=found.summary.clusters)
    assert np.array_equal(asked.labels, found.labels)
    assert asked.summary.stability >= found.summary.stability  # whose refits choose a count too


def test_round_numbers_get_no_segments_of_their_own():
    age = FRAME["age"]
    heaped = np.where(np.arange(len(age)) % 2, np.round(age, -1), age)
    model = streamclust.cluster(FRAME | {"age": heaped}, clusters=4).summary.choice["model"]
    assert (model["segments"], model["spikes"]) == (True, [])


def test_two_blocks_that_leave_no_room_for_a_third_stay_two():
    random = np.random.default_rng(0)
    high = np.arange(800) % 2
    ratings = (2 + 2 * high[:, None] + random.normal(0, 0.7, (800, 12))).round().clip(1, 5)
    ratings[(random.random((800, 1)) < 0.2) & (random.random((800, 12)) < 0.6)] = np.nan
    found = streamclust.cluster(pd.DataFrame(ratings).add_prefix("q"))
    assert found.summary.clusters == 2
    assert ari(high, found.labels) > 0.97


def test_a_growing_weight_keeps_the_count_and_shifts_the_borders_gradually():
    table, kinds = customers(2000)
    truth = np.unique(kinds, return_inverse=True)[1]
    fits = [
        streamclust.cluster(table, key="customer_id", weight={"spend_a_visit": weight})
        for weight in (2, 2.01, 100)
    ]
    assert [fit.summary.clusters for fit in fits] == [6, 6, 6]
    assert ari(fits[0].labels, fits[1].labels) > 0.99
    assert ari(truth, fits[1].labels) > 0.95
    assert [fit.summary.structure == "natural" for fit in fits] == [True, True, False]


def test_fewer_clusters_than_natural_groups_are_not_tiny():
    frame = pd.read_csv(public("mushroom.csv")).drop(columns="class").sample(frac=1, random_state=0)
    sizes = streamclust.cluster(frame, clusters=4).summary.sizes
    assert min(sizes.values()) > 0.1 * len(frame)


def test_weak_clusters_are_named():
    findings = Findings("reproducible", 0.85, {1: 0.95, 2: 0.18, 3: 0.7}, {}, {})
    assert on_weak_clusters(findings) == [
        "Refits do not find cluster 2 (0.18) again, so do not build on it."
    ]
    assert not on_weak_clusters(replace(findings, cluster_stability={1: 0.95, 2: 0.7}))
