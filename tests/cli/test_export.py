import csv
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support import cli


def exported(path="out.csv"):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_keys_come_in_order_with_their_ids_and_labels(db):
    db.load("t", {"id": [2**60, 3, 1, 2], "a": ["x", "y", "x", None]})
    db.run(table="t", repulsion=2)
    assert db.cli("export", "--output", "out.csv").out == "Wrote 4 rows to out.csv.\n"
    assert exported() == [
        ["id", "cluster_id", "label"],
        ["1", "1", "a: x"],
        ["2", "", ""],
        ["3", "2", "a: y"],
        [str(2**60), "1", "a: x"],
    ]


def test_formulas_stay_text_and_numbers_stay_numbers(db):
    risky = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1", "-1+1"]
    safe = ["-5", "-1.5e3", "a=b", 'say "hi",\nthen go']
    db.load("t", {"=note": risky + safe, "label": ["x"] * 11})
    db.run(table="t", columns="label", repulsion=2)
    db.sql("UPDATE t_clusters SET label = '=HYPERLINK(1)'")
    assert db.cli("export", "--output", "out.csv", "--all-columns").code == 0
    header, *rows = exported()
    assert header == ["row_number", "label_source", "'=note", "cluster_id", "label"]
    assert [row[2] for row in rows] == ["'" + text for text in risky] + safe
    assert rows[0][4] == "'=HYPERLINK(1)"


def test_parquet_keeps_types_and_values(db):
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a text, ok boolean, born date, seen timestamptz, "
        "price numeric(6, 2), ratio double precision, sizes int[]); INSERT INTO t VALUES "
        "(1, '=1', true, '2024-02-01', '2024-02-01 10:00:00.5+02', 1.10, 0.1, ARRAY[1, NULL]), "
        "(2, '=1', NULL, NULL, NULL, NULL, NULL, NULL)"
    )
    db.run(table="t", columns="a", repulsion=2)
    assert db.cli("export", "--output", "out.parquet", "--all-columns").code == 0
    seen = datetime(2024, 2, 1, 8, 0, 0, 500_000, UTC)
    assert [list(row.values()) for row in pq.read_table("out.parquet").to_pylist()] == [
        [1, "=1", True, date(2024, 2, 1), seen, Decimal("1.10"), 0.1, [1, None], 1, "all rows"],
        [2, "=1", None, None, None, None, None, None, 1, "all rows"],
    ]


@pytest.mark.parametrize(
    ("output", "message"),
    [("in.csv", "the job's source file"), ("no/out.csv", "existing folder"), ("x.xlsx", ".csv or")],
)
def test_a_wrong_output_is_refused_and_the_source_survives(output, message, tmp_path):
    Path("in.csv").write_text("a,b\nx,y\nx,z\n")
    assert cli("run", "--file", "in.csv", "-r", 2).code == 0
    outcome = cli("export", "--output", output)
    assert outcome.code == 2
    assert message in outcome.err
    assert "the job's database" in cli("report", "--output", "streamclust.duckdb").err
    assert Path("in.csv").read_text() == "a,b\nx,y\nx,z\n"
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", "streamclust.duckdb"}


def test_a_failed_export_leaves_the_last_one(duck):
    duck.sql("CREATE TABLE t AS SELECT 'x' AS a, 'infinity'::date AS day")
    duck.run(table="t", repulsion=2)
    Path("out.parquet").write_text("earlier")
    outcome = duck.cli("export", "--output", "out.parquet", "--columns", "day")
    assert "Export to .csv" in outcome.err
    assert Path("out.parquet").read_text() == "earlier"
