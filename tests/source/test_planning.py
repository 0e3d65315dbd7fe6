"""Which columns are used, and how. The plan depends on the values alone."""

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust.source import inspecting, statistics
from tests.support import planted, public_table

ROWS = 400


def uses(summary):
    return {entry["column"]: entry["use"] for entry in summary.plan}


def values(db, job, column):
    query = f"SELECT value, sum(count) FROM {job}_profiles WHERE attribute = '{column}' GROUP BY 1"
    return dict(db.sql(query))


@pytest.fixture
def customers(db):
    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(ROWS),
        "tier": random.choice(["gold", "silver"], ROWS),
        "constant": ["same"] * ROWS,
        "member": random.random(ROWS) < 0.5,
        "children": random.integers(5, size=ROWS),
        "age": random.integers(18, 80, ROWS),
        "district": random.integers(10_000, 10_040, ROWS),
        "refunds": np.where(random.random(ROWS) < 0.8, 0, random.random(ROWS) * 90),
        "store_id": random.integers(30, size=ROWS),
        "serial": random.permutation(ROWS) + 5000,
        "email": [f"user{number}@example.com" for number in range(ROWS)],
        "tags": [["new", "app"][: number % 3] for number in range(ROWS)],
    }
    db.load("raw", columns)
    db.sql(
        "CREATE TABLE t AS SELECT *, md5(email)::uuid AS token, DATE '2024-01-01' AS joined, "
        """'{"a": 1}'::json AS extra, 'x'::bytea AS photo FROM raw"""
    )
    return {"table": "t", "key": "id", "repulsion": 1.2}


def test_a_dry_run_gives_each_column_s_treatment_and_writes_nothing(db, customers):
    summary = db.run(**customers, dry_run=True)
    assert uses(summary) == {
        "id": "key",
        **dict.fromkeys(["tier", "constant", "member", "children", "store_id"], "category"),
        **dict.fromkeys(["age", "district", "refunds"], "bins"),
        **dict.fromkeys(["serial", "email", "token", "joined", "extra", "photo"], "skipped"),
        "tags": "elements",
    }
    assert all(entry["reason"] for entry in summary.plan)
    shown = db.cli("run", "--table", "t", "--key", "id", "--dry-run").out
    assert "personal data" in shown
    assert "t_assignments" in shown
    assert db.tables() == {"raw", "t"}


def test_numbers_are_binned_unless_exempted(db, customers):
    summary = db.run(**customers, categorical="district", bins=["4", "children=1,3"])
    assert set(summary.skipped) == {"serial", "email", "token", "joined", "extra", "photo"}
    assert len(values(db, "t", "district")) == 40
    assert set(values(db, "t", "children")) == {"< 1", "1–2", "≥ 3"}
    assert values(db, "t", "refunds")["0"] == db.value("SELECT count(*) FROM t WHERE refunds = 0")
    ages = values(db, "t", "age")
    assert len(ages) == 4
    for name in (name for name in ages if "–" in name):
        within = f"SELECT count(*) FROM t WHERE age BETWEEN {name.replace('–', ' AND ')}"
        assert 80 < ages[name] == db.value(within) < 120


def test_named_columns_are_never_skipped(db, customers):
    summary = db.run(**customers, columns="email,joined", dry_run=True)
    assert (uses(summary)["email"], uses(summary)["joined"]) == ("category", "bins")


def test_nan_and_infinities_are_items_of_their_own(db):
    numbers = [*np.linspace(-1, 1, 100), np.nan, np.nan, np.inf, -np.inf, None]
    db.load("t", {"id": range(105), "x": pa.array(numbers, pa.float64())})
    assert db.run(table="t", repulsion=2).unassigned == 1
    counts = values(db, "t", "x")
    assert (counts["NaN"], counts["inf"], counts["-inf"], len(counts)) == (2, 1, 1, 8)


def test_first_rows_that_mislead_give_the_plan_of_a_full_scan(db, monkeypatch):
    monkeypatch.setattr(inspecting, "HEAD_ROWS", 2048)
    late = np.arange(6000) >= 2500
    table = planted(6000)[0].append_column("amount", [np.where(late, np.arange(6000) % 97, 1)])
    notes = np.where(late, np.char.add("note ", np.arange(6000).astype(str)), "none")
    db.load("t", table.append_column("note", [notes]))
    db.sql("CREATE TABLE u AS SELECT * FROM t ORDER BY id DESC")
    for name in "tu":
        summary = db.run(table=name, key="id", repulsion=1.5, max_passes=1)
        assert summary.skipped == {"note": "nearly unique"}
    assert values(db, "t", "amount") == values(db, "u", "amount")
    assert len(values(db, "t", "amount")) <= 6
    assert db.ids("t") == db.ids("u")


def test_a_column_with_very_many_values_is_skipped_or_refused_by_name(duck):
    duck.sql(
        "CREATE TABLE t AS SELECT i AS id, (i % 3)::text AS a, 'page ' || i % 800000 AS url "
        "FROM range(1700000) r(i)"
    )
    skipped = duck.run(table="t", key="id", dry_run=True).skipped
    assert skipped == {"url": "over 100,000 values"}
    with pytest.raises(streamclust.LimitError, match=r"'url'.*--memory"):
        duck.run(table="t", key="id", columns="a,url", memory="512MB")


def test_ids_e_mails_and_timestamps_do_not_change_the_result_for_adult(duck, postgres):
    adult = public_table("adult.csv").drop_columns("class")
    numbers = ["age", "fnlwgt", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
    for name in numbers:
        adult = adult.set_column(adult.column_names.index(name), name, adult[name].cast(pa.int64()))
    duck.load("t", adult)
    postgres.load("plain", adult)
    postgres.sql(
        "CREATE TABLE t AS SELECT md5(id::text)::uuid AS token, *, id || '@example.com' AS email, "
        "now() + id * interval '1 minute' AS seen FROM plain ORDER BY age"
    )
    duck.run(table="t")
    assert set(postgres.run(table="t", key="id").skipped) == {"token", "email", "seen"}
    assert duck.ids("t") == postgres.ids("t")


def test_a_domain_is_treated_as_the_type_at_its_bottom(postgres):
    postgres.sql(
        "CREATE DOMAIN amount AS numeric; CREATE DOMAIN price AS amount; "
        "CREATE DOMAIN moment AS date; CREATE TABLE t AS SELECT (n % 90 * 1.5)::price AS price, "
        "'{2020-01-01}'::moment[] AS visits FROM generate_series(1, 300) n"
    )
    plan = postgres.run(table="t", dry_run=True).plan
    assert [entry["use"] for entry in plan] == ["bins", "skipped"]


def test_a_few_repeated_rows_do_not_make_a_measure_of_a_serial_number(duck):
    serial = np.append(np.arange(5000), np.arange(20)) + 1000
    drawn = np.random.default_rng(0).integers(100_000, size=len(serial))
    duck.load("t", {"number": serial, "income": drawn, "__index_level_0__": drawn})
    planned = uses(duck.run(table="t", dry_run=True))
    assert planned == {"number": "skipped", "income": "bins", "__index_level_0__": "skipped"}


def test_money_is_binned(postgres):
    postgres.sql("CREATE TABLE t AS SELECT (n % 90 * 99.5)::money m FROM generate_series(1, 300) n")
    postgres.run(table="t", bins={"m": [1000]})
    assert sorted(values(postgres, "t", "m").values()) == [43, 257]


def test_equal_numbers_are_one_item_with_one_name_on_both_databases(db):
    db.load("t", {"x": [0.0, -0.0, 10.0, 0.25, np.inf, -np.inf, np.nan, None]})
    db.sql(f"ALTER TABLE t ADD y {'numeric' if db.is_postgres else 'decimal(5, 2)'} DEFAULT 0.1")
    db.sql("UPDATE t SET y = 0.10 WHERE x = 0; UPDATE t SET y = 100.00 WHERE x = 10")
    db.run(table="t", categorical="x,y")
    assert values(db, "t", "x") == {"0": 2, "10": 1, "0.25": 1, "inf": 1, "-inf": 1, "NaN": 1}
    assert values(db, "t", "y") == {"0.1": 7, "100": 1}


def test_codes_are_no_amounts_and_a_loaders_columns_are_skipped(db):
    random, rows = np.random.default_rng(0), planted(ROWS)[0].select(["id", "c0", "c1"])
    added = {
        "Zip": random.integers(10_000, 10_040, ROWS),
        "ORDERNUMBER": random.integers(10_000, 10_300, ROWS),
        "number_of_orders": random.integers(300, size=ROWS),
        "_dlt_load_id": np.full(ROWS, 1700086400.25),
        "_AIRBYTE_META": ["a", "b"] * (ROWS // 2),
        "_fivetran_deleted": [False] * ROWS,
    }
    db.load("t", rows.to_pydict() | added)
    found = uses(db.run(table="t", dry_run=True))
    assert [found[name] for name in added] == ["category", "skipped", "bins", *["skipped"] * 3]
    db.run(table="t")
    db.sql("UPDATE t SET _dlt_load_id = _dlt_load_id + 86400")
    assert db.run(name="t").changed == 0


def test_sparse_columns_are_planned_from_the_first_rows(db, monkeypatch):
    limits = []

    def gather(source, columns, progress, limit, row_weight):
        limits.append(limit)
        return statistics.gather(source, columns, progress, limit, row_weight)

    monkeypatch.setattr(inspecting, "gather", gather)
    rows = np.arange(20_000)
    rare = pa.array(np.char.add("reason ", (rows % 7).astype(str)), mask=rows % 50 > 0)
    db.load("t", planted(len(rows))[0].append_column("rare", rare))
    db.run(table="t", key="id", repulsion=1.5, max_passes=1)
    assert len(values(db, "t", "rare")) == 7
    assert limits == [inspecting.HEAD_ROWS]


@pytest.mark.parametrize("seed", range(4))
def test_a_run_has_the_plan_of_a_full_scan_however_sparse_its_columns(duck, monkeypatch, seed):
    monkeypatch.setattr(inspecting, "HEAD_ROWS", 500)
    random, rows = np.random.default_rng(seed), np.arange(4000)
    columns = {"id": rows, "kind": rows % 3}
    for name in ("a", "b_id", "c", "d_code"):
        drawn = random.integers(np.where(rows < 500, 5, random.choice([5, 30, 5000])))
        drawn = drawn.astype(str if name < "c" else int)
        columns[name] = pa.array(drawn, mask=random.random(4000) > random.choice([0.02, 0.2]))
    duck.load("t", columns)
    options = {"table": "t", "key": "id", "repulsion": 1.5, "max_passes": 1}
    planned = duck.run(**options).plan
    monkeypatch.setattr(inspecting, "bound_of", lambda head: None)
    assert duck.run(**options, name="scanned").plan == planned
