import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import streamclust
from tests.datasets import public
from tests.nightly.checks import assert_fails
from tests.support import Db, cli


@pytest.mark.parametrize(
    ("name", "options", "transactions"),
    [
        ("groceries-baskets.csv", ["--baskets"], 9835),
        (
            "groceries-lines.csv",
            ["--no-header", "--key", "column1,column2", "--items", "column3"],
            14963,
        ),
        ("retail-baskets.dat", ["--baskets", "--separator", " "], 88162),
    ],
)
def test_public_files_run_as_they_are(name, options, transactions):
    quick = ["-r", 1.5, "--max-clusters", 10, "--max-passes", 1]
    outcome = cli("run", "--file", public(name), *options, *quick, "--json")
    assert (outcome.json["rows"], outcome.json["unassigned"]) == (transactions, 0)
    assert "streamclust.duckdb" in outcome.err


def test_text_that_looks_like_a_number_or_a_gap_stays_as_written(db):
    Path("t.csv").write_text("Stock\n\ncode;version;country\n" + "007;1.10;NA\n7;1.1;\n" * 2)
    outcome = db.cli("run", "--file", "t.csv", "-r", 2)
    assert "skipped the title above it, 'Stock'" in outcome.out
    assert {value for (value,) in db.sql("SELECT value FROM t_profiles")} == {
        *("007", "7", "1.10", "1.1", "NA")
    }


def test_only_numbers_without_leading_zeros_are_binned():
    rows = [{"age": str(20 + n % 40), "zip": f"{n % 40:03}"} for n in range(200)]
    Path("t.csv").write_text("age,zip\n" + "".join("{age},{zip}\n".format(**row) for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), "t.parquet")

    def binned(file):
        plan = cli("run", "--file", file, "--dry-run", "--json").json["plan"]
        return [entry["column"] for entry in plan if entry["bins"]]

    assert binned("t.csv") == binned("t.parquet") == ["age"]


def test_a_file_that_breaks_far_down_leaves_the_last_result():
    Path("t.csv").write_text("a,b\n" + "x,y\n" * 3)
    assert cli("run", "--file", "t.csv", "-r", 2).code == 0
    Path("t.csv").write_text("a,b\n" + "x,y\n" * 300_000 + "x")
    outcome = cli("run", "--file", "t.csv")
    assert outcome.code == 1
    assert "t.csv, line 300002" in outcome.err
    assert Db("streamclust.duckdb").ids("t", "row_number") == {1: 1, 2: 1, 3: 1}


def test_keys_and_categories_are_not_respelled_as_numbers():
    Path("t.csv").write_text('ref,sizes\n100 200,"1,2"\n101 200,"1,3"\n')
    assert cli("run", "--file", "t.csv", "--key", "REF", "--categorical", "sizes").code == 0
    db = Db("streamclust.duckdb")
    assert set(db.ids("t", "ref")) == {"100 200", "101 200"}
    assert set(db.sql("SELECT value FROM t_profiles")) == {("1,2",), ("1,3",)}


def test_a_files_own_row_number_is_not_confused_with_ours():
    Path("t.csv").write_text("row_number,a\n9,x\n8,y\n")
    assert_fails(cli("run", "--file", "t.csv", "--key", "row_number"), 2, "row_number_source")
    assert cli("run", "--file", "t.csv", "--key", "row_number_source").code == 0
    assert set(Db("streamclust.duckdb").ids("t", "row_number_source")) == {"8", "9"}


@pytest.mark.parametrize(
    "text", ["Milk,Tea\nMilk,\nMilk,Tea\n,Tea\n", "plan,2019,2021\na,1,2\nb,3,4\nc,5,6\n"]
)
def test_header_settles_a_first_row_that_could_be_data(text):
    Path("t.csv").write_text(text)
    assert_fails(cli("run", "--file", "t.csv"), 1, "--header")
    assert cli("run", "--file", "t.csv", "--header", "--json").json["rows"] == 3


def test_money_and_gaps_give_the_clusters_of_the_plain_numbers():
    rows = [(n % 3, 1000 * (n % 3) + n / 4, None if n % 9 else "NA") for n in range(300)]
    plain = "".join(f"k{k},{spend},{'' if gap else spend // 7}\n" for k, spend, gap in rows)
    saved = "".join(f'k{k},"${spend:,.2f}",{gap or f"{spend // 7}%"}\n' for k, spend, gap in rows)
    db, profiles = Db("streamclust.duckdb"), []
    for name, text in {"plain": plain, "saved": saved}.items():
        Path(f"{name}.csv").write_text("kind,spend,share\n" + text)
        assert streamclust.run(file=f"{name}.csv").skipped == {}
        profiles.append(db.sql(f"FROM {name}_profiles ORDER BY ALL"))
    assert profiles[0] == profiles[1]


def test_a_job_s_columns_stay_text_or_numbers_whatever_a_night_brings():
    def night(last):
        body = "".join(f"{n},{n % 3},{n % 2}0115\n" for n in range(30))
        Path("t.csv").write_text(f"id,grade,zip\n{body}98,NA,NA\n99,{last},10115\n")
        return streamclust.run(file="t.csv", key="id", repulsion=2)

    night("A")
    assert night("1").changed == 1  # the grade NA is still a value, though all others are numbers


def test_a_gap_among_codes_is_missing_on_every_night():
    Path("t.csv").write_text("a,zip\n" + "x,10115\ny,80331\n" * 9 + "x,NA\n")
    assert [streamclust.run(file="t.csv", repulsion=2).changed for _ in range(2)] == [0, 0]
    assert ("NA",) not in Db("streamclust.duckdb").sql("SELECT value FROM t_profiles")


def test_parquet_types_that_no_database_has_are_read_and_exported():
    columns = {
        "half": np.float16([1, 2]),
        "wide": pa.array([1, 2], pa.decimal256(50, 2)),
        "at": pa.array([1, 2], pa.timestamp("ns", "UTC")),
    }
    pq.write_table(pa.table(columns), "t.parquet")
    assert cli("run", "--file", "t.parquet").code == 0
    assert cli("export", "--output", "out.parquet", "--all-columns").code == 0
    exported = pq.read_table("out.parquet")
    assert exported["at"].equals(pa.chunked_array([columns["at"]]))
    assert (exported["half"].to_pylist(), exported["wide"].to_pylist()) == (
        [1, 2],
        [1, 2],
    )


def test_long_names_stay_whole_on_postgres_and_the_copy_outlasts_the_file(postgres, monkeypatch):
    monkeypatch.setattr("streamclust.source.files.copy._PIECE_BYTES", 1)
    one, other = (f"{'q' * 63}{number}" for number in (1, 2))
    Path("parts").mkdir()
    for part in range(11):
        Path(f"parts/{part}.csv").write_text(f"{one},{other}\nx,y{part}\n")
    postgres.run(file="parts", repulsion=1.1)
    assert postgres.sql("SELECT DISTINCT attribute FROM parts_profiles ORDER BY 1") == [
        (one,),
        (other,),
    ]
    shutil.rmtree("parts")
    postgres.cli("export", "--output", "out.csv", "--columns", other)
    assert csv.read_csv("out.csv")[other].to_pylist() == [f"y{part}" for part in range(11)]
    postgres.cli("drop", "--name", "parts", "--yes")
    assert postgres.value("SELECT count(*) FROM streamclust_blobs") == 0


def test_a_job_that_has_had_its_file_in_a_table_on_postgres_goes_on_so(postgres, monkeypatch):
    Path("t.csv").write_text("id,v\n" + "".join(f"k{n},word{n % 2}\n" for n in range(40)))
    with monkeypatch.context() as earlier:
        earlier.setattr("streamclust.source.opening._has_had_table", lambda job: True)
        postgres.run(file="t.csv", key="id", where="v ~ 'd1'")  # DuckDB would match whole values
    night = postgres.run(name="t")
    assert (night.rows, night.new, night.deleted) == (20, 0, 0)


@pytest.mark.parametrize("write", [csv.write_csv, pq.write_table])
def test_a_files_name_does_not_change_its_plan(write):
    rows = pa.table({"size": [str(n * n % 97) for n in range(300)], "kind": list("abc") * 100})
    plans = []
    for name in ("rows.parquet", "rows.csv", "rows"):
        write(rows, name)
        plans.append(streamclust.run(file=name, dry_run=True).plan)
    assert plans[0] == plans[1] == plans[2]
    assert plans[0][1]["use"] == "bins"
