"""Every shape of table against its own floor, the worst first."""

import math
import sys
from collections import defaultdict
from itertools import chain, permutations
from typing import NamedTuple

import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks import tables
from benchmarks.bench import Figure, phases_of
from benchmarks.processes import in_turns, measure, timed
from benchmarks.tables import LISTED, NAMES
from tests.servers import program

_DUCKDB_FLOOR = (
    "import duckdb, sys; c = duckdb.connect(sys.argv[1]); "
    "all(c.sql(sys.argv[2]).to_arrow_reader(65_536)); list(map(c.execute, sys.argv[3:]))"
)


class Shape(NamedTuple):
    """A query on `t`, the tuned table. Its first column is the key, unless `key` says otherwise."""

    columns: str
    key: str = "id"
    options: tuple[str, ...] = ()
    share: float = 1  # of the rows
    kind: str = "TABLE"
    file: str = ""  # the ending of the file that holds the rows, if one does


def _noise(at):
    """Between 0 and 1, the same in both databases."""
    return f"((id * {7919 + 104_729 * at} + id * id % {1009 + at}) % 10007 / 10007.0)"


def _number(at):
    return f"(ascii({NAMES[at % len(NAMES)]}) + 3 * {_noise(at)})::double precision AS n{at}"


def _listed(columns):
    return ", ".join(columns)


_ITEMS = (
    f"ARRAY[{_listed(f'{c} || ({at} + 100 * (id % 50))::text' for at, c in enumerate(NAMES[:8]))}]"
)
SHAPES = {
    "tuned": Shape(f"id, {LISTED}"),
    "uuid key": Shape(f"md5(id::text)::uuid AS id, {LISTED}"),
    "text key": Shape(f"'customer ' || md5(id::text) AS id, {LISTED}"),
    "composite key": Shape(f"'shop ' || (id % 97)::text AS shop, id, {LISTED}", "shop, id"),
    "no key": Shape(LISTED, ""),
    "all numbers": Shape(f"id, {_listed(map(_number, range(22)))}"),
    "mostly NULL": Shape(
        "id, "
        + _listed(f"CASE WHEN {_noise(at)} < 0.2 THEN {c} END AS {c}" for at, c in enumerate(NAMES))
    ),
    "300 columns of text": Shape(
        "id, "
        + _listed(
            f"CASE WHEN {_noise(at)} < 0.3 THEN 'z' ELSE {NAMES[at % 22]} END AS w{at}"
            for at in range(300)
        ),
        share=22 / 300,
    ),
    "300 columns of numbers": Shape(f"id, {_listed(map(_number, range(300)))}", share=22 / 300),
    "long text": Shape(
        "id, " + _listed(f"repeat({c} || ' and more ', 20) AS {c}" for c in NAMES[:6])
    ),
    "100,000 values": Shape(f"id, {LISTED}, 'p' || (id * 7919 % 90000)::text AS product"),
    "order lines": Shape(f"id, unnest({_ITEMS}) AS sku", options=("--items", "sku")),
    "arrays": Shape(f"id, {_ITEMS} AS skus", options=("--items", "skus")),
    "a view": Shape(f"id, {LISTED}", kind="VIEW"),
    "CSV": Shape("id", file="csv"),
    "Parquet": Shape("id", file="parquet"),
}


def shapes(bench):
    """A first run on each shape. Its ratio to its floor is divided by that of the tuned shape."""
    for name, db in bench.databases.items():
        seconds = defaultdict(dict)
        for millions in bench.sizes:
            figures, tuned, where = [], None, f"{bench.title(millions)}, {name}"
            for title, shape in SHAPES.items():
                if tuned and not bench.wants(title):
                    continue
                lowest, run = _measure(bench, db, shape, millions)
                tuned, seconds[title][millions] = tuned or run.seconds / lowest.seconds, run.seconds
                ratio = run.seconds / lowest.seconds / tuned
                detail = f"floor {lowest.seconds:.1f} s; {phases_of(run)}"
                figures.append(Figure(f"{title} ÷ tuned, {where}", ratio, "≤ 2", "1.3", detail))
            yield from sorted(figures, key=lambda figure: -figure.value)
        yield from worst_growth(seconds, f"shape, {name}")


def worst_growth(seconds, what):
    """From each task's seconds by size, where one size is ten times another."""
    ratios = [
        (own[large] / own[small], title)
        for title, own in seconds.items()
        for small, large in permutations(own, 2)
        if math.isclose(large, 10 * small)
    ]
    if ratios:
        ratio, title = max(ratios)
        yield Figure(f"time for 10 times the rows, worst {what}", ratio, "≤ 11", "10", title)


def _measure(bench, db, shape, millions):
    create(bench, db, shape, millions)
    source = ("--file", _save(bench, db, shape.file)) if shape.file else ("--table", "shaped")
    source += (*("--key", shape.key) * bool(shape.key), *shape.options)
    runs = in_turns(
        bench.repeats_at(millions),
        floor=lambda: _file_floor(db, source[1]) if shape.file else floor(db, shape),
        run=lambda: bench.run(db, *source),
    )
    db.sql(f"DROP {shape.kind} shaped; DROP TABLE floor")
    return runs.values()


def create(bench, db, shape, millions):
    tuned, rows = bench.table(db, tables.species, millions), bench.rows(millions) * shape.share
    db.sql(
        f"CREATE {shape.kind} shaped AS SELECT {shape.columns} FROM {tuned} WHERE id < {rows:.0f}"
    )
    if shape.kind == "TABLE":
        if db.is_postgres and shape.key:
            unique = "UNIQUE" * ("unnest" not in shape.columns)
            db.sql(f"CREATE {unique} INDEX ON shaped ({shape.key})")
        tables.settle(db.dsn, "shaped")


def floor(db, shape, *more):
    """Read all rows in key order, and store an id for each key."""
    reading = "SELECT * FROM shaped" + f" ORDER BY {shape.key}" * bool(shape.key)
    if shape.key == "id" and shape.columns.startswith("id,") and not db.is_postgres:
        reading = "SELECT * FROM shaped"  # as it is stored, so nothing need be sorted
    keys = "DISTINCT " * ("unnest" in shape.columns) + (shape.key or "*")
    writing = [f"CREATE TABLE floor AS SELECT {keys}, 1 AS n FROM shaped"]
    writing += [f"ALTER TABLE floor ADD PRIMARY KEY ({shape.key})"] * (
        db.is_postgres and shape.key != ""
    )
    db.sql("DROP TABLE IF EXISTS floor")
    return bare(db, reading, *writing, *more)


def bare(db, reading, *statements):
    """The database's own client takes the rows of a query, and runs the statements."""
    if not db.is_postgres:
        return measure(sys.executable, "-c", _DUCKDB_FLOOR, db.dsn, reading, *statements)
    commands = (f"\\copy ({reading}) TO '/dev/null'", *statements)
    return measure(program("psql"), "-X1", db.dsn, *(f"--command={each}" for each in commands))


def _save(bench, db, ending):
    path, rows = bench.folder / f"shaped.{ending}", db.value("SELECT count(*) FROM shaped")
    chunks = (chunk.drop_columns("truth") for chunk in tables.species(rows))
    first = next(chunks)
    with (csv.CSVWriter if ending == "csv" else pq.ParquetWriter)(path, first.schema) as writer:
        for chunk in chain([first], chunks):
            writer.write_table(chunk)
    return path


def _file_floor(db, path):
    """DuckDB reads the file, and the job's database takes as many ids as for the table."""
    reading = measure(sys.executable, "-c", _DUCKDB_FLOOR, ":memory:", f"FROM '{path}'")
    db.sql("DROP TABLE IF EXISTS floor")
    keyed = ["ALTER TABLE floor ADD PRIMARY KEY (id)"] * db.is_postgres
    writing = timed(db.sql, "; ".join(["CREATE TABLE floor AS SELECT id, 1 FROM shaped", *keyed]))
    return reading._replace(seconds=reading.seconds + writing.seconds)
