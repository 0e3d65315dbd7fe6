"""A large source is planned and fitted from its sample, while its rows are being read."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv

import streamclust
from streamclust.engine import sample_fit, starting
from streamclust.source import inspecting, sampling
from streamclust.source.sampling import draws_of, is_drawn_sql
from streamclust.util.threads import cores
from tests.support import planted

ROWS = 8000


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_ROWS", 400)
    monkeypatch.setattr(sample_fit, "_MOST_UNSCORED_SHARE", 0.02)
    monkeypatch.setattr(inspecting, "HEAD_ROWS", 200)
    monkeypatch.setattr(inspecting, "_MIN_SAMPLED_VALUES", 100)


@pytest.fixture
def reads(monkeypatch):
    """The columns and the number of rows of each read for the plan."""
    made = []

    def gather(source, statistics, *rest, gather=inspecting.gather):
        rows = gather(source, statistics, *rest)
        made.append(([each.column.name for each in statistics], rows))
        return rows

    monkeypatch.setattr(inspecting, "gather", gather)
    return made


def customers(ids):
    """Sorted by group, so that the first rows are no sample."""
    table, truth = planted(ROWS, groups=3, columns=4, noise=0.3)
    random = np.random.default_rng(1)
    table = table.append_column("spend", [(10 * truth + random.gamma(4, 3, ROWS)).round(2)])
    table = table.append_column("w", [1 + random.random(ROWS) * (truth + 1)])
    return table.take(np.argsort(truth, kind="stable")).set_column(0, "id", [ids])


@pytest.mark.parametrize("options", [{"exclude": "w"}, {"row_weight": "w"}])
def test_the_head_start_changes_no_id(postgres, duck, monkeypatch, reads, options):
    ids = np.random.default_rng(0).integers(1, 2**40, ROWS).cumsum() - 2**50
    drawn_later = []

    def sampled(*arguments, sampled=starting.sampled):
        drawn_later.append(True)
        return sampled(*arguments)

    monkeypatch.setattr(starting, "sampled", sampled)
    for db in (postgres, duck):
        db.load("t", customers(ids))
        db.sql("ANALYZE t")
        summary = db.run(table="t", clusters=3, **options)
        assert summary.passes == 1
    streamclust.fit(duck.dsn, name="t", output="m.json")
    assert streamclust.compare(duck.dsn, name="t", model="m.json").moved == 0
    assert not drawn_later or cores() == 1
    duck.run(table="t", name="alone", clusters=3, threads=1, **options)
    assert drawn_later
    assert postgres.ids("t") == duck.ids("t") == duck.ids("alone")
    assert max(rows for _, rows in reads) < ROWS / 10
    query = streamclust.sql(duck.dsn, name="t", table="t")
    assert dict(duck.sql(f"SELECT id, cluster_id FROM ({query})")) == duck.ids("t")
    bins = duck.sql("SELECT DISTINCT overall_share FROM t_profiles WHERE attribute = 'spend'")
    assert [share for (share,) in bins] == pytest.approx([0.2] * 5, abs=0.05)


def test_a_frame_and_a_file_give_the_clusters_of_a_table_whose_keys_count_up(duck):
    rows = customers(np.arange(70, 70 + ROWS)).drop_columns("w")
    duck.load("t", rows)
    duck.run(table="t")
    labels = streamclust.cluster(rows.drop_columns("id")).labels.tolist()
    assert [cluster for _, cluster in sorted(duck.ids("t").items())] == labels
    csv.write_csv(rows.drop_columns("id"), "f.csv")
    duck.run(file="f.csv")
    assert [cluster for _, cluster in sorted(duck.ids("f", "row_number").items())] == labels


def test_what_a_sample_cannot_show_is_read_from_all_rows(duck, reads):
    random = np.random.default_rng(2)
    rows = customers(np.arange(ROWS)).drop_columns("w")
    rows = rows.append_column("acct", [random.permutation(3 * ROWS)[:ROWS]])
    rows = rows.append_column(
        "rare", pa.array(random.random(ROWS), mask=random.random(ROWS) > 0.02)
    )
    rows = rows.append_column("shop", [[f"shop {n}" for n in random.integers(900, size=ROWS)]])
    duck.load("t", rows)
    summary = duck.run(table="t")
    assert reads[-1] == (["acct", "rare", "shop"], ROWS)
    assert summary.skipped == {"acct": "ids"}
    assert summary.passes > 1  # which learn the shops that the sample lacks


def test_k_is_met_by_rows_that_the_sample_lacks(duck):
    kinds = np.zeros(ROWS, int)
    kinds[np.flatnonzero(draws_of(np.arange(ROWS)) > 0.5)[:2]] = [1, 2]
    duck.load("t", {"id": np.arange(ROWS), "a": kinds, "b": kinds})
    assert duck.run(table="t", clusters=3).clusters == 3


def test_both_databases_draw_as_numpy_does(postgres, duck):
    keys = st.integers(-(2**63) + 1, 2**63 - 1)

    @settings(max_examples=15, deadline=None)
    @given(st.lists(keys, min_size=1, max_size=30, unique=True), st.sampled_from([0.25, 0.5]))
    def check(numbers, rate):
        numbers = np.sort(numbers)
        lowest = int(numbers[0])
        values = ", ".join(f"({number})" for number in numbers)
        drawn = is_drawn_sql("n", lowest, str(rate))
        for db in (postgres, duck):
            found = db.sql(f"SELECT n FROM (VALUES {values}) t (n) WHERE {drawn} ORDER BY n")
            assert [n for (n,) in found] == numbers[draws_of(numbers, lowest) < rate].tolist()

    check()
