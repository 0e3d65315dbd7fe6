"""Every shape of table and every operation, each against a floor, the worst first."""

import sys
from typing import NamedTuple

from benchmarks import tables
from benchmarks.bench import Figure, phases_of
from benchmarks.processes import in_turns, measure
from tests.servers import program

MILLIONS = 0.5
_DUCKDB_FLOOR = (
    "import duckdb, sys; c = duckdb.connect(sys.argv[1]); "
    "all(c.sql(sys.argv[2]).to_arrow_reader(65_536)); c.execute(sys.argv[3])"
)
_ON_A_FRAME = (
    "import duckdb, streamclust, sys; c = duckdb.connect(sys.argv[1]); "
    "streamclust.cluster(getattr(c.sql(sys.argv[2]), sys.argv[3])())"
)
_TEXTS = [f"c{at}" for at in range(tables.COLUMNS)]
_ALL = ", ".join(_TEXTS)


class Shape(NamedTuple):
    """A query on `t`, the tuned table. Its first column is the key, unless `key` says otherwise."""

    columns: str
    key: str = "id"
    options: tuple[str, ...] = ()
    share: float = 1  # of the rows
    kind: str = "TABLE"


def _noise(at):
    """Between 0 and 1, the same in both databases."""
    return f"((id * {7919 + 104_729 * at} + id * id % {1009 + at}) % 10007 / 10007.0)"


def _number(at):
    return f"(ascii({_TEXTS[at % len(_TEXTS)]}) + 3 * {_noise(at)})::double precision AS n{at}"


def _listed(columns):
    return ", ".join(columns)


_ITEMS = (
    f"ARRAY[{_listed(f'{c} || ({at} + 100 * (id % 50))::text' for at, c in enumerate(_TEXTS[:8]))}]"
)
SHAPES = {
    "tuned": Shape(f"id, {_ALL}"),
    "uuid key": Shape(f"md5(id::text)::uuid AS id, {_ALL}"),
    "text key": Shape(f"'customer ' || md5(id::text) AS id, {_ALL}"),
    "composite key": Shape(f"'shop ' || (id % 97)::text AS shop, id, {_ALL}", "shop, id"),
    "no key": Shape(_ALL, ""),
    "all numbers": Shape(f"id, {_listed(map(_number, range(22)))}"),
    "mostly NULL": Shape(
        "id, "
        + _listed(
            f"CASE WHEN {_noise(at)} < 0.2 THEN {c} END AS {c}" for at, c in enumerate(_TEXTS)
        )
    ),
    "300 columns of text": Shape(
        "id, "
        + _listed(
            f"CASE WHEN {_noise(at)} < 0.3 THEN 'z' ELSE {_TEXTS[at % 22]} END AS w{at}"
            for at in range(300)
        ),
        share=22 / 300,
    ),
    "300 columns of numbers": Shape(f"id, {_listed(map(_number, range(300)))}", share=22 / 300),
    "long text": Shape(
        "id, " + _listed(f"repeat({c} || ' and more ', 20) AS {c}" for c in _TEXTS[:6])
    ),
    "100,000 values": Shape(f"id, {_ALL}, 'p' || (id * 7919 % 90000)::text AS product"),
    "order lines": Shape(f"id, unnest({_ITEMS}) AS sku", options=("--items", "sku")),
    "arrays": Shape(f"id, {_ITEMS} AS skus", options=("--items", "skus")),
    "a view": Shape(f"id, {_ALL}", kind="VIEW"),
}


def shapes(bench):
    """A first run on each shape. Its ratio to its floor is divided by that of the tuned shape."""
    for name, db in bench.databases.items():
        figures, tuned = [], None
        for title, shape in SHAPES.items():
            _create(bench, db, shape)
            source = ("--table", "shaped", *("--key", shape.key) * bool(shape.key), *shape.options)
            floor, run = in_turns(
                bench.repeats,
                floor=lambda db=db, shape=shape: _floor(db, shape),
                run=lambda db=db, source=source: bench.run(db, *source),
            ).values()
            db.sql(f"DROP {shape.kind} shaped")
            tuned = tuned or run.seconds / floor.seconds
            detail = f"floor {floor.seconds:.1f} s; {phases_of(run)}"
            ratio = run.seconds / floor.seconds / tuned
            figures.append(Figure(f"{title} ÷ tuned, {name}", ratio, "≤ 2", "1.3", detail))
        yield from sorted(figures, key=lambda figure: -figure.value)


def operations(bench):
    """Each operation on the tuned shape, against that table's floor."""
    for name, db in bench.databases.items():
        _create(bench, db, SHAPES["tuned"])
        runs = in_turns(bench.repeats, **_operations(bench, db))
        db.sql("DROP TABLE shaped; DROP TABLE scored")
        floor = runs.pop("floor").seconds
        for title, run in sorted(runs.items(), key=lambda pair: -pair[1].seconds):
            detail = f"{run.seconds:.1f} s; {run.megabytes:.0f} MB"
            yield Figure(f"{title} ÷ floor, {name}", run.seconds / floor, detail=detail)


def _operations(bench, db):
    """In an order in which each finds what it needs."""
    source, job = ("--table", "shaped", "--key", "id"), ("--dsn", db.dsn, "--name", "bench")

    def command(*words):
        return lambda: measure(sys.executable, "-m", "streamclust", words[0], *job, *words[1:])

    def first(*options):
        return lambda: bench.run(db, *source, *options)

    def night():
        db.sql("UPDATE shaped SET c0 = c1, c1 = c0 WHERE id % 100 = 0")
        return bench.run(db, first=False)

    def on_a_frame(kind):
        rows = f"SELECT {_ALL} FROM shaped"
        return lambda: measure(sys.executable, "-c", _ON_A_FRAME, db.dsn, rows, kind)

    return {
        "floor": lambda: _floor(db, SHAPES["tuned"]),
        **{f"`{each}`": first("--algorithm", each) for each in ("clope", "hclope")},
        **{f"`{each}`": first("--algorithm", each, "-k", 23) for each in ("gacuc", "inbiac")},
        "`-k 100`": first("-k", 100),
        "`--write-column`": first("--write-column", "segment"),
        "`auto`": first(),
        "a later night": night,
        "`rollback`": command("rollback", "--yes"),
        "`predict`": command("predict", *source, "--into", "scored"),
        "`tune`": command("tune"),
        "`describe`": command("describe"),
        "`report`": command("report", "--output", bench.folder / "report.html"),
        "`export`": command("export", "--output", bench.folder / "ids.parquet"),
        **(
            {}
            if db.is_postgres
            else {"`cluster`, pandas": on_a_frame("df"), "`cluster`, Polars": on_a_frame("pl")}
        ),
    }


def _create(bench, db, shape):
    tuned, rows = bench.table(db, tables.species, MILLIONS), bench.rows(MILLIONS) * shape.share
    db.sql(
        f"CREATE {shape.kind} shaped AS SELECT {shape.columns} FROM {tuned} WHERE id < {rows:.0f}"
    )
    if shape.kind == "TABLE":
        if db.is_postgres and shape.key:
            db.sql(f"CREATE INDEX ON shaped ({shape.key})")
        tables.settle(db.dsn, "shaped")


def _floor(db, shape):
    """Read all rows in key order, and store an id for each key."""
    reading = "SELECT * FROM shaped" + f" ORDER BY {shape.key}" * bool(shape.key)
    keys = "DISTINCT " * ("unnest" in shape.columns) + (shape.key or "*")
    writing = f"DROP TABLE IF EXISTS floor; CREATE TABLE floor AS SELECT {keys}, 1 AS n FROM shaped"
    if not db.is_postgres:
        return measure(sys.executable, "-c", _DUCKDB_FLOOR, db.dsn, reading, writing)
    writing += f"; ALTER TABLE floor ADD PRIMARY KEY ({shape.key})" * bool(shape.key)
    return measure(
        program("psql"), "-X1", db.dsn, "-c", f"\\copy ({reading}) TO '/dev/null'", "-c", writing
    )
