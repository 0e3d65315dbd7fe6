from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.datasets import public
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

    assert (binned("t.csv"), binned("t.parquet")) == (["age"], [])


def test_a_file_that_breaks_far_down_leaves_the_last_result():
    Path("t.csv").write_text("a,b\n" + "x,y\n" * 3)
    assert cli("run", "--file", "t.csv", "-r", 2).code == 0
    Path("t.csv").write_text("a,b\n" + "x,y\n" * 300_000 + "x")
    outcome = cli("run", "--file", "t.csv")
    assert outcome.code == 1
    assert "t.csv, line 300002" in outcome.err
    assert Db("streamclust.duckdb").ids("t", "row_number") == {1: 1, 2: 1, 3: 1}
