"""Folders and globs of files, and Parquet where it lies."""

import gzip
import os
import shutil
import tempfile
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import streamclust
from streamclust.source.files.folders import Files
from tests.faults.driver import Fault, kill_at
from tests.nightly.checks import assert_fails
from tests.support import Db, cli, planted

ROWS = planted(600)[0].drop_columns("id")
WRITERS = {"parquet": pq.write_table, "csv": csv.write_csv}
LANDS = {"land=DE": "DE", "land=C%C3%B4te%2Fx": "Côte/x", "land=__HIVE_DEFAULT_PARTITION__": None}


def save(path, rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    WRITERS[Path(path).suffix[1:]](rows, path)


def save_lake(kind):
    """Twelve parts and some clutter. Return their rows in order."""
    parts = []
    for part in range(12):
        folder = sorted(LANDS)[part // 4]
        rows = ROWS[50 * part : 50 * part + 50]
        save(
            f"a=b/[sales]/{folder}/part-{part}.{kind}",
            rows.select(range(8)[:: -1 if part % 2 else 1]),
        )
        parts.append(rows.append_column("land", [pa.array([LANDS[folder]] * 50, "string")]))
    for clutter in ("_SUCCESS", ".part-0.crc", "_temporary/0/part-0." + kind, "README.md"):
        Path("a=b/[sales]", clutter).parent.mkdir(parents=True, exist_ok=True)
        Path("a=b/[sales]", clutter).write_text("clutter")
    return pa.concat_tables(parts).add_column(0, "id", [range(1, 601)])


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.slow
def test_a_folder_gives_the_ids_of_its_rows_in_a_table(db, kind):
    db.load("t", save_lake(kind))
    db.run(table="t", repulsion=2)
    options = ("--file", "a=b/[sales]", "-r", 2, "--batch-size", 100)
    kill_at(db, *options, fault=Fault("after", "within snapshot", 2))
    summary = db.run(name="[sales]")
    assert summary.resumed and "README.md" in summary.remarks[0]
    assert db.ids("[sales]", "row_number") == db.ids("t")
    lands = (
        streamclust.describe(db.dsn, name=name, cluster=1, against="land")
        for name in ("t", "[sales]")
    )
    assert len({repr((each.outcomes, each.typical_rows)) for each in lands}) == 1

    save(f"a=b/[sales]/land=zz/new.{kind}", ROWS[:20])
    night = db.run(name="[sales]")
    assert (night.new, night.changed, night.deleted) == (20, 0, 0)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_glob_chooses_files_and_where_chooses_rows(kind):
    save_lake(kind)
    summary = streamclust.run(file=f"a=b/*/**/part-1*.{kind}", where="land IS NULL", repulsion=2)
    assert (summary.name, summary.rows) == ("part-1", 100)


def test_parquet_keeps_its_types_and_partitions_get_theirs():
    rows = pa.table({"day": [date(2024, 2, 1)], "tags": [["a", "b"]], "file_index": [7]})
    save("lake/year=2024/on=2024-02-01/shop=007/p.parquet", rows)
    Path("p.gz").write_bytes(gzip.compress(next(Path("lake").rglob("*.parquet")).read_bytes()))
    for name, partitions in {
        "lake": {"year": 2024, "on": date(2024, 2, 1), "shop": "007"},
        "p.gz": {},
    }.items():
        job = streamclust.run(file=name, repulsion=2).name
        streamclust.export(name=job, output="out.parquet", all_columns=True)
        [row] = pq.read_table("out.parquet").drop_columns(["cluster_id", "label"]).to_pylist()
        assert row == {"row_number": 1, **rows.to_pylist()[0], **partitions}
    save("baskets.parquet", rows.select(["tags"]))
    assert streamclust.run(file="baskets.parquet", baskets=True).rows == 1
    assert_fails(cli("run", "--file", "p.gz", "--name", "b", "--baskets"), 2, "--items")


def test_rows_are_never_paired_by_numbers_that_have_shifted():
    save("t.parquet", ROWS)
    streamclust.run(file="t.parquet", repulsion=2)
    save("t.parquet", ROWS[1:])
    assert_fails(cli("describe", "--against", "c0"), 2, "Run the job again")
    assert cli("describe").code == cli("run", "--name", "t").code == 0
    assert cli("describe", "--against", "c0").code == 0
    assert_fails(cli("export", "--output", "t.parquet"), 2, "source file")


def test_files_that_change_while_a_run_is_stopped_are_read_again(duck):
    save("t.parquet", ROWS[::-1])
    kill_at(
        duck,
        "--file",
        "t.parquet",
        "-r",
        2,
        "--batch-size",
        100,
        fault=Fault("after", "within snapshot", 2),
    )
    save("t.parquet", ROWS)
    assert "read again" in duck.run(name="t").remarks[0]
    streamclust.run(file="t.parquet", repulsion=2)
    assert duck.ids("t", "row_number") == Db("streamclust.duckdb").ids("t", "row_number")


@pytest.mark.parametrize(
    ("files", "code", "message"),
    [
        ({"a.csv": "x,y\n1,2\n", "b.csv": "x,z\n1,2\n"}, 1, "b.csv and the files before it differ"),
        ({"a.csv": "x,y\n1,2\n", "b.parquet": "PAR1"}, 2, "Parquet files and also a.csv"),
        ({"x=1/a.parquet": "PAR1 and no more"}, 1, "lake/x=1/a.parquet is cut off"),
        ({"x=1/a.parquet": "\0\0\0\0", "x=2/a.parquet": "PAR1"}, 1, "x=1/a.parquet is cut off"),
        ({"a.parquet": ""}, 1, "a.parquet is cut off"),
        ({"a.parquet": "PAR1", "_delta_log/0.json": "{}"}, 2, "deleted rows"),
        ({"_SUCCESS": ""}, 2, "no file in"),
    ],
)
def test_a_doubtful_folder_is_refused(files, code, message):
    for name, text in files.items():
        Path("lake", name).parent.mkdir(parents=True, exist_ok=True)
        Path("lake", name).write_text(text)
    assert_fails(cli("run", "--file", "lake"), code, message)


def test_a_file_that_is_damaged_within_is_named_with_its_folder(db):
    for part in (1, 2):
        save(f"lake/part={part}/rows.parquet", ROWS)
    with Path("lake/part=2/rows.parquet").open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 40)
    assert_fails(db.cli("run", "--file", "lake"), 1, "part=2/rows.parquet is cut off or damaged")


def test_a_linked_partition_is_read_and_a_broken_link_stops_the_run(db):
    for part in range(3):
        save(f"lake/part={part}/rows.parquet", ROWS[100 * part : 100 * part + 100])
    db.run(file="lake", repulsion=2)
    shutil.move("lake/part=1", "archive")
    Path("lake/part=1").symlink_to("../archive")
    night = db.run(name="lake")
    assert (night.rows, night.changed, night.deleted) == (300, 0, 0)
    shutil.rmtree("archive")
    assert_fails(db.cli("run", "--name", "lake"), 2, "Cannot read", "lake/part=1")
    assert len(db.ids("lake", "row_number")) == 300


@pytest.mark.parametrize("typed", ["lake", "lake/*", "lake/*/*.csv", "lake/**/*.csv", "lake/**"])
def test_links_never_make_a_file_count_twice(typed):
    save("lake/day=1/rows.csv", ROWS[:5])
    save("sibling/rows.csv", ROWS[:5])
    Path("lake/current").symlink_to("day=1")
    Path("lake/day=1/up").symlink_to("../..")
    notes = []
    assert Files.find(typed, notes.append).paths == [Path("lake/day=1/rows.csv")]
    assert notes == ["These files were not read: current/rows.csv."]


@contextmanager
def without_root():
    """Permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize("mode", [0o000, 0o400, 0o100], ids=oct)
@pytest.mark.parametrize("pattern", ["", "*/*.csv", "**/*.csv"])
def test_a_partition_that_cannot_be_read_is_refused(pattern, mode):
    with without_root(), tempfile.TemporaryDirectory() as lake:
        for folder in ("day=1", "day=2", "_temporary"):
            Path(lake, folder).mkdir()
            Path(lake, folder, "rows.csv").write_text("a\nx\n")
        Path(lake, "_temporary").chmod(mode)
        assert len(Files.find(f"{lake}/{pattern}").paths) == 2
        Path(lake, "day=2").chmod(mode)
        with pytest.raises(streamclust.UsageError, match=r"day=2.*: Permission denied"):
            Files.find(f"{lake}/{pattern}")


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/0.commit", "metadata/v1.metadata.json"]
)
def test_no_part_of_a_table_with_a_log_is_read(log):
    save("lake/t/data/day=1/a.parquet", ROWS[:5])
    save("lake/t/export.csv", ROWS[:5])
    Path("lake/t", log).parent.mkdir()
    Path("lake/t", log).write_text("{}")
    Path("link").symlink_to("lake/t/data")
    inside = ["lake/t/data/day=1", "lake/t/data/day=1/a.parquet", "lake/t/**/*.parquet"]
    for typed in ["lake", "lake/*/data/*/*.parquet", "link", *inside]:
        assert_fails(cli("run", "--file", typed), 2, "lake/t is a Delta, Iceberg or Hudi table")
    assert Files.find("lake/t/*.csv").paths == [Path("lake/t/export.csv")]


def save_months(*months, kind="parquet"):
    for month in months:
        save(f"lake/year={2024 + (month < '09')}/month={month}/rows.{kind}", ROWS[:100])


def test_a_partition_keeps_its_type_as_months_come_and_go(db):
    save_months("10", "11", "12")
    db.run(file="lake", name="numbers", repulsion=2)
    save_months("01")
    night = db.run(name="numbers")
    assert (night.new, night.changed) == (100, 0)
    assert streamclust.describe(db.dsn, name="numbers", cluster=1).typical_rows
    db.run(file="lake", name="text", repulsion=2)
    shutil.rmtree("lake/year=2025")
    night = db.run(name="text", force=True)  # a quarter of the rows have left
    assert (night.deleted, night.changed) == (100, 0)


def test_a_condition_on_months_still_holds_when_january_arrives(db):
    save_months("10", "11", "12")
    db.run(file="lake", exclude="year,month", where="year > 2024 OR month > 10", repulsion=2)
    save_months("01")
    assert db.run(name="lake").new == 100


def test_a_lake_of_text_files_goes_on_when_january_arrives(db):
    save_months("10", "11", "12", kind="csv")
    db.run(file="lake", repulsion=2)
    save_months("01", kind="csv")
    night = db.run(name="lake")
    assert (night.new, night.changed) == (100, 0)


def test_a_timestamp_without_a_zone_is_utc_on_postgres(postgres):
    save("t.parquet", pa.table({"at": [datetime(2024, 1, 1)], "a": ["x"]}))
    postgres.run(file="t.parquet", key="at", repulsion=2)
    assert postgres.ids("t", "at") == {datetime(2024, 1, 1, tzinfo=UTC): 1}
