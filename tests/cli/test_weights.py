"""`--weight`, and what the summary, `--dry-run` and `tune` say of weights and trust."""

import numpy as np
import pyarrow as pa
import pytest

from tests.algorithms.auto.groups import continuum
from tests.nightly.checks import assert_fails


@pytest.fixture
def shop(duck):
    frame = continuum(500)
    duck.load("t", pa.table({"id": np.arange(500), **frame, "months": frame["age"] * 12}))
    return duck


def test_a_dry_run_shows_the_weights_that_the_run_uses_and_remembers(shop):
    command = "run", "--table", "t", "--weight", "income=2", "--weight", "channel=0.5"
    planned = {
        row["column"]: row["weight"]
        for row in shop.cli(*command, "--dry-run", "--json").json["plan"]
    }
    text = shop.cli(*command).out
    night = shop.cli("run", "--name", "t", "--json").json
    assert planned == night["weights"] | {"id": None}
    assert planned["age"] == planned["months"] <= 0.5 < 1 < planned["income"]
    assert f"Structure: {night['structure']}. Stability: {night['stability']:.2f}" in text
    assert f"age {planned['age']:.2f}" in text
    assert night["cluster_stability"].keys() == night["sizes"].keys()
    assert_fails(shop.cli("run", "--name", "t", "--weight", "income=3"), 2, "--full-refresh")


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("--weight income", "like income=2"),
        ("--weight income=-1", "from 0 to"),
        ("--weight incme=2", "'income'"),
        ("--weight age=2 --exclude age", "not clustered"),
        ("--weight age=0 --columns age", "every column"),
        ("--weight age=2 --algorithm clope", "does not use --weight"),
    ],
)
def test_a_wrong_weight_is_a_clear_error(shop, words, phrase):
    assert_fails(shop.cli("run", "--table", "t", *words.split()), 2, phrase)


def test_tune_shows_the_stability_of_each_count(shop):
    tuning = shop.cli(
        "tune", "--table", "t", "--max-clusters", "4", "--weight", "age=2", "--json"
    ).json
    assert [each["parameter"] for each in tuning["candidates"]] == ["none", "k=2", "k=3", "k=4"]
    assert all(0.3 < each["stability"] <= 1 for each in tuning["candidates"])
    assert tuning["command"].count("--weight age=2") == 1
