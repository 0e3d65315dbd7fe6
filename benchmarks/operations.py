"""Every operation against its own floor, the worst first.

A floor here is the least that the database has to do, plus importing the libraries.
"""

import sys
from collections import defaultdict

from benchmarks.bench import Figure, command
from benchmarks.processes import in_turns, measure
from benchmarks.shapes import SHAPES, bare, create, floor, worst_growth
from benchmarks.speed import DEPENDENCIES
from benchmarks.tables import settle

_FRAME = "import duckdb, sys; frame = duckdb.connect(sys.argv[1]).table('shaped').{}(); "
_CLUSTER = "import streamclust; streamclust.cluster(frame, exclude='id')"
_SOME = "WHERE id % 100 = 0"


def operations(bench):
    """Each operation on the tuned shape."""
    for name, db in bench.databases.items():
        seconds = defaultdict(dict)
        for millions in bench.sizes:
            create(bench, db, SHAPES["tuned"], millions)
            imports = measure(sys.executable, "-c", f"import {DEPENDENCIES}").seconds
            figures = []
            for title, (ours, least) in _operations(bench, db).items():
                if bench.wants(title) or title == "`auto`":
                    run, lowest = in_turns(bench.repeats_at(millions), a=ours, b=least).values()
                    seconds[title][millions] = run.seconds
                    detail = (
                        f"{run.seconds:.1f} s; floor {lowest.seconds:.1f} s; {run.megabytes:.0f} MB"
                    )
                    where = f"{title} ÷ floor, {bench.title(millions)}, {name}"
                    figures.append(
                        Figure(where, run.seconds / (imports + lowest.seconds), detail=detail)
                    )
            db.sql("DROP TABLE shaped; DROP TABLE floor; DROP TABLE IF EXISTS scored")
            yield from sorted(figures, key=lambda figure: -figure.value)
        yield from worst_growth(seconds, f"operation, {name}")


def _operations(bench, db):
    """Each with its floor, in an order in which each finds what it needs."""
    source = ("--table", "shaped", "--key", "id")

    def on_the_job(verb, *options):
        return lambda: command(verb, db, "bench", *options)

    def first(*options):
        return lambda: bench.run(db, *source, *options)

    def reading(query, *statements):
        return lambda: bare(db, query, *statements)

    def all_rows(*more):
        return lambda: floor(db, SHAPES["tuned"], *more)

    def night():
        db.sql(f"UPDATE shaped SET c0 = c1, c1 = c0 {_SOME}")
        return bench.run(db, first=False)

    def rollback():
        night()
        return command("rollback", db, "bench", "--yes")

    def with_column():
        settle(db.dsn, "shaped")
        return all_rows("UPDATE shaped SET segment = f.n FROM floor f WHERE f.id = shaped.id")()

    def on_a_frame(kind):
        made = _FRAME.format(kind)
        return [
            lambda code=code: measure(sys.executable, "-c", code, db.dsn)
            for code in (made + _CLUSTER, made)
        ]

    some_ids, profiles = (
        f"UPDATE floor SET n = n + 1 {_SOME}",
        reading("SELECT * FROM bench_profiles"),
    )
    frames = {"`cluster`, pandas": on_a_frame("df"), "`cluster`, Polars": on_a_frame("pl")}
    return {
        **{f"`{a}`": (first("--algorithm", a), all_rows()) for a in ("clope", "hclope")},
        **{f"`{a}`": (first("--algorithm", a, "-k", 23), all_rows()) for a in ("gacuc", "inbiac")},
        "`-k 100`": (first("-k", 100), all_rows()),
        **({} if db.is_postgres else frames),
        "`auto`": (first(), all_rows()),
        "`predict`": (on_the_job("predict", *source, "--into", "scored"), all_rows()),
        "`tune`": (on_the_job("tune"), reading("SELECT * FROM shaped")),
        "`describe`": (on_the_job("describe"), profiles),
        "`report`": (on_the_job("report", "--output", bench.folder / "report.html"), profiles),
        "`export`": (
            on_the_job("export", "--output", bench.folder / "ids.parquet"),
            reading("SELECT * FROM bench_assignments ORDER BY id"),
        ),
        "a later night": (night, reading("SELECT id FROM shaped", some_ids)),
        "`rollback`": (rollback, reading("SELECT 1", some_ids)),
        "`--write-column`": (first("--write-column", "segment"), with_column),
    }
