"""Columns that only repeat each other do not multiply the clusters."""

import numpy as np
import pytest

import streamclust
from tests.algorithms.auto.groups import ari
from tests.support import planted


def with_redundant_columns(table, seed=0):
    random = np.random.default_rng([9, seed])
    city, net = random.integers(40, size=len(table)), random.lognormal(3, 1, len(table))
    repeats = {"city": city, "state": city // 4, "region": city // 20}
    for name, values in repeats.items():
        table = table.append_column(name, [[f"{name} {value}" for value in values]])
    table = table.append_column("street", [[f"s{n}" for n in random.integers(400, size=len(net))]])
    return table.append_column("net", [net]).append_column("gross", [net * 1.2])


def test_they_are_named_and_found_no_cluster_on_any_night(duck):
    table, truth = planted(5000, noise=0.2)
    duck.load("t", with_redundant_columns(table))
    first = duck.run(table="t")
    assert first.clusters == 4
    assert ari(truth, np.array([cluster for _, cluster in sorted(duck.ids("t").items())])) > 0.97
    assert any("'city', 'state', 'region', 'net', 'gross'" in remark for remark in first.remarks)
    duck.append(
        "t", with_redundant_columns(planted(500, noise=0.2, seed=1, first_id=9000)[0], seed=1)
    )
    assert duck.run(name="t").clusters == 4


@pytest.mark.parametrize("columns", [2, 3])
def test_a_few_columns_that_hold_the_only_groups_are_kept(columns):
    random = np.random.default_rng(0)
    truth = random.integers(3, size=2000)
    frame = {f"noise{n}": random.integers(5, size=2000) for n in range(12)}
    found = streamclust.cluster(frame | {f"c{n}": (truth + n) % 3 for n in range(columns)})
    assert found.summary.choice["echoes"] == []
    assert ari(truth, found.labels) == pytest.approx(1)
