"""A fact counts once, however many columns hold it."""

from collections import Counter

import numpy as np
import pytest

import streamclust
from streamclust.algorithms.auto.dependence import Dependence
from tests.algorithms.auto.groups import ari, draw_groups, frame_of, table_of
from tests.support import planted


def with_redundant_columns(table, seed=0):
    random = np.random.default_rng([9, seed])
    city, net = random.integers(40, size=len(table)), random.lognormal(3, 1, len(table))
    places = {"city": city, "state": city // 4, "region": city // 10, "country": city // 20}
    for name, values in places.items():
        table = table.append_column(name, [[f"{name} {value}" for value in values]])
    months = random.integers(1, 60, len(table))
    for name, values in {"net": net, "gross": net * 1.2, "months": months}.items():
        table = table.append_column(name, [values])
    return table.append_column("total", [net * months])


def test_they_share_their_weight_and_add_no_cluster_on_any_night(duck):
    table, truth = planted(3000, noise=0.2)
    duck.load("t", with_redundant_columns(table))
    first = duck.run(table="t")
    assert (first.clusters, first.structure) == (4, "natural")
    assert ari(truth, np.array([cluster for _, cluster in sorted(duck.ids("t").items())])) > 0.97
    assert first.weights["c0"] == pytest.approx(1, abs=0.05)
    assert first.weights["net"] == first.weights["gross"] <= 0.5
    assert first.weights["country"] == pytest.approx(1 / 4, abs=0.02)
    more = planted(300, noise=0.2, seed=1, first_id=9000)[0]
    duck.append("t", with_redundant_columns(more, seed=1))
    assert duck.run(name="t").clusters == 4


def test_three_columns_among_noise_are_groups_unless_they_are_copies():
    truth = draw_groups(1500, 3)
    noise = frame_of(table_of(truth, 1, 8, 5), "noise")
    signs = frame_of(table_of(truth, 0.05, 3, seed=1))
    assert ari(truth, streamclust.cluster(noise | signs).labels) > 0.9
    copies = dict.fromkeys(signs, truth)
    assert streamclust.cluster(noise | copies).summary.structure == "none"


def test_information_is_a_pairs_entropy_by_chance_less_its_entropy_within_the_clusters():
    def entropy(*columns):
        counts = np.array(list(Counter(zip(*columns, strict=True)).values()))
        return -counts @ np.log(counts / counts.sum())

    labels = draw_groups(200, 2).astype(np.int32)
    levels = table_of(draw_groups(200, 4, seed=1), 0.3, columns=2, values=5).T.astype(np.int32)
    parts = [levels[:, labels == cluster] for cluster in range(2)]
    expected = sum(entropy(np.roll(a, -1), b) - entropy(a, b) for a, b in parts)
    assert Dependence.of(levels, labels).information[0, 1] == pytest.approx(expected)


def test_copies_share_one_weight_and_change_no_other():
    levels = table_of(draw_groups(500, 4), 0.3, columns=4).T.astype(np.int32)
    plain, tripled = (
        Dependence.of(each).weights() for each in (levels, levels[[0, 1, 2, 3, 0, 0]])
    )
    assert plain.max() < 1
    assert tripled == pytest.approx(plain[[0, 1, 2, 3, 0, 0]] / [3, 1, 1, 1, 3, 3])
