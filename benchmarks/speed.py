"""Whole commands against the floor, against each other and against the peers."""

import sys
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks import kernels, tables
from benchmarks.bench import CLOPE, HERE, Figure, phases_of
from benchmarks.processes import in_turns, measure
from benchmarks.shapes import placed
from tests.datasets import public
from tests.servers import program
from tests.support import public_table

WEKA = Path("/usr/share/java/weka.jar")
DUCKDB_TARGETS = {"clope": ("≤ 4", "2.5"), "auto": ("≤ 4.5", "2.5")}  # the must and the aim
# The must and the aim, on Postgres and on DuckDB.
NIGHTS = {
    "changed": ("a night with 1% change", (0.33, 0.25), (0.5, 0.35)),
    "same": ("a night with no change", (0.25, 0.15), (0.3, 0.2)),
    "rebuilt": ("a night after a rebuild", (1.1, 0.5), (1.1, 0.5)),
}


def floor(bench):
    """CLOPE and auto against the floor, and the checkpoints."""
    millions = bench.size(5)
    rows = bench.title(millions)
    for name, db in bench.databases.items():
        source = bench.species(db, millions)
        runs = in_turns(
            bench.repeats,
            floor=partial(_floor, bench, db, source[1]),
            clope=partial(bench.run, db, *source, *CLOPE),
            auto=partial(bench.run, db, *source),
        )
        bench.bars[f"{name}, {rows} rows"] = {task: run.seconds for task, run in runs.items()}
        lowest = runs.pop("floor")
        for algorithm, run in runs.items():
            must, aim = ("≤ 1.3", "1.1") if db.is_postgres else DUCKDB_TARGETS[algorithm]
            detail = f"floor {lowest.seconds:.1f} s; {phases_of(run)}"
            title = f"`{algorithm}`, {rows}, {name} ÷ floor"
            yield Figure(title, run.seconds / lowest.seconds, must, aim, detail)
        clope, auto = runs.values()
        yield Figure(f"`auto` ÷ `clope`, {name}", auto.seconds / clope.seconds, "≤ 1.5", "1")
        share = 100 * clope.json["seconds"]["checkpoints"] / clope.seconds
        yield Figure(f"checkpoints, % of `clope`, {name}", share, "≤ 5", "2")


def large(bench):
    """`auto` against the floor on 50 million rows of DuckDB, where fixed costs no longer count."""
    db = bench.databases["DuckDB"]
    millions = bench.size(50)
    source = bench.species(db, millions)
    lowest, run = in_turns(
        bench.repeats_at(millions),
        floor=partial(_floor, bench, db, source[1]),
        auto=partial(bench.run, db, *source),
    ).values()
    detail = f"floor {lowest.seconds:.1f} s; {phases_of(run)}"
    title = f"`auto`, {bench.title(millions)}, DuckDB ÷ floor"
    yield Figure(title, run.seconds / lowest.seconds, "≤ 3", "2", detail)


def weighted(bench):
    """A run with `--row-weight`, against one on the same table without the weights."""
    millions = bench.size(5)
    for name, db in bench.databases.items():
        with placed(bench, db, "row weights", millions) as rows:
            plain, run = in_turns(
                bench.repeats,
                plain=partial(bench.run, db, *rows.naming, "--exclude", "weight"),
                weighted=partial(bench.run, db, *rows.options),
            ).values()
        detail = f"{phases_of(run)}, against {phases_of(plain)}"
        title = f"`--row-weight` ÷ a plain run, {bench.title(millions)}, {name}"
        yield Figure(title, run.seconds / plain.seconds, "≤ 1.2", "1", detail)


def night(bench):
    """Later nights against the first: with no change, with 1%, and after the table was rebuilt."""
    options = ("--table", "nightly", "--key", "id", "--exclude", "truth")
    for name, db in bench.databases.items():
        turns = count()

        def first(db=db):
            tables.copy(db, bench.table(db, tables.species, bench.size(5)), "nightly")
            return bench.run(db, *options)

        def changed(db=db, turns=turns):
            """1% of the rows change: half in one value, and half take another row's values."""
            turn, other = next(turns), "CASE c0 WHEN 'a' THEN 'b' ELSE 'a' END"
            copied = ", ".join(f"{name} = o.{name}" for name in tables.NAMES)
            db.sql(f"UPDATE nightly SET c0 = {other} WHERE id % 200 = {100 + turn}")
            db.sql(
                f"UPDATE nightly SET {copied} FROM nightly o "
                f"WHERE nightly.id % 200 = {turn} AND o.id = nightly.id + 1"
            )
            tables.settle(db.dsn, "nightly")
            return bench.run(db, first=False)

        def rebuilt(db=db):
            tables.copy(db, "nightly", "rebuilt")
            db.sql("DROP TABLE nightly; ALTER TABLE rebuilt RENAME TO nightly")
            return bench.run(db, first=False)

        runs = in_turns(
            bench.repeats,
            first=first,
            same=lambda db=db: bench.run(db, first=False),
            changed=changed,
            rebuilt=rebuilt,
        )
        db.sql("DROP TABLE nightly")
        for kind, (title, *targets) in NIGHTS.items():
            run, (must, aim) = runs[kind], targets[not db.is_postgres]
            times = f"first {runs['first'].seconds:.1f} s; {phases_of(run)}"
            detail = f"{times}; {run.json['read']:,} read, {run.json['moved']:,} moved"
            ratio = run.seconds / runs["first"].seconds
            yield Figure(f"{title} ÷ first run, {name}", ratio, f"≤ {must}", str(aim), detail)
        yield _guards_share(runs["changed"], f"a night on which 1% changes, {name}")


def ticking(bench):
    """A night on which the numbers of every row have changed, against the first."""
    options = ("--table", "nightly", "--key", "id", "--exclude", "churned,revenue")
    for name, db in bench.databases.items():
        source = bench.table(db, tables.customers, bench.size(5))

        def first(db=db, source=source):
            tables.copy(db, source, "nightly")
            return bench.run(db, *options)

        def ticked(db=db):
            db.sql("UPDATE nightly SET n10 = n10 + 0.5, n11 = n11 + 0.5, n13 = n13 + 1")
            tables.settle(db.dsn, "nightly")
            return bench.run(db, first=False)

        before, run = in_turns(bench.repeats, first=first, ticked=ticked).values()
        db.sql("DROP TABLE nightly")
        detail = f"first {before.seconds:.1f} s; {phases_of(run)}; {run.json['moved']:,} moved"
        title = f"a night on which all numbers change ÷ first run, {name}"
        yield Figure(title, run.seconds / before.seconds, "≤ 1", "0.7", detail)
        yield _guards_share(run, f"that night, {name}")


def _guards_share(run, night):
    return Figure(f"guards, % of {night}", 100 * run.json["seconds"]["guards"] / run.seconds, "≤ 5")


def passes(bench):
    """The algorithms alone, and CLOPE beside Weka's."""
    ours = kernels.clope_throughput()
    if WEKA.exists():
        table = public_table("mushroom.csv").drop_columns(["id", "class"])
        file = bench.folder / "mushroom10.csv"
        filled = pa.table([column.fill_null("?") for column in table.columns], table.column_names)
        csv.write_csv(pa.concat_tables([filled] * 10), file, csv.WriteOptions(quoting_style="none"))
        seconds, clusters = measure("java", "-cp", WEKA, HERE / "WekaClope.java", file).json
        theirs = 3 * 10 * len(table) / seconds  # the same three passes
        detail = f"{ours / 1e6:.1f}M against {theirs / 1e6:.4f}M; Weka finds {clusters} clusters"
        yield Figure("row-passes per CPU second ÷ Weka's", ours / theirs, "≥ 400", "800", detail)
    else:
        yield Figure(
            "million row-passes per CPU second", ours / 1e6, detail="Weka is not installed"
        )
    db = bench.databases["DuckDB"]
    source, alone = (*bench.species(db, bench.size(5)), "--max-passes", 2), kernels.pass_costs()
    runs = in_turns(
        bench.repeats,
        clope=lambda: bench.run(db, *source, *CLOPE),
        gacuc=lambda: bench.run(db, *source, "--algorithm", "gacuc", "-k", tables.GROUPS),
        inbiac=lambda: bench.run(db, *source, "--algorithm", "inbiac", "-k", tables.GROUPS),
    )
    each = {name: run.json["seconds"]["passes"] / run.json["passes"] for name, run in runs.items()}
    for name, ratio in alone.items():
        detail = f"{each[name]:.2f} s against {each['clope']:.2f} s; kernels alone: {ratio:.1f}"
        title = f"`{name}` pass ÷ `clope` pass, {bench.title(bench.size(5))}"
        yield Figure(title, each[name] / each["clope"], "≤ 2", detail=detail)
    size = kernels.full_features_megabytes()
    yield Figure("features of 10,000 items × 1,000 clusters, MB", size, "≤ 60", "40")


def small(bench):
    """Exact HCLOPE, and CLOPE with tens of thousands of clusters."""
    db = bench.databases["DuckDB"]
    for name, options in {
        "mushroom": ("--file", public("mushroom.csv"), "--exclude", "class", "-r", 1.5),
        "groceries": ("--file", public("groceries-baskets.csv"), "--baskets", "-r", 1.5),
    }.items():
        clope, hclope = in_turns(
            bench.repeats,
            clope=lambda options=options: bench.run(db, *options),
            hclope=lambda options=options: bench.run(db, *options, "--algorithm", "hclope"),
        ).values()
        ratio, detail = hclope.seconds / clope.seconds, f"{hclope.seconds:.1f} s"
        yield Figure(f"exact `hclope` ÷ `clope`, {name}", ratio, "≤ 5", detail=detail)

    retail = ("--file", public("retail-baskets.dat"), "--baskets", "--separator", " ")
    run = bench.run(db, *retail, *CLOPE, "--max-clusters", 100_000, "--max-passes", 100)
    detail = f"{phases_of(run)}; converged: {run.json['converged']}"
    yield Figure("retail without a cap, MB", run.megabytes, "≤ 1,000", detail=detail)
    ratio = kernels.retail_without_cap()["pass_ratio"]
    yield Figure("its pass ÷ one that looks at every cluster", ratio, aim="≪ 1")


def _floor(bench, db, table):
    if not db.is_postgres:
        return measure(sys.executable, HERE / "rivals.py", "floor", db.dsn, table)
    pairs = bench.folder / f"{table}.csv"
    if not pairs.exists():
        ids = np.arange(db.value(f"SELECT count(*) FROM {table}"))
        csv.write_csv(pa.table({"id": ids, "cluster": ids % tables.GROUPS}), pairs)
    db.sql("DROP TABLE IF EXISTS floor; CHECKPOINT")
    statements = [
        f"\\copy (SELECT id, {tables.LISTED} FROM {table} ORDER BY id) TO '/dev/null'",
        "CREATE TABLE floor (id bigint, cluster_id integer)",
        f"\\copy floor FROM '{pairs}' CSV HEADER",
        "ALTER TABLE floor ADD PRIMARY KEY (id)",
    ]
    return measure(program("psql"), "-X1", db.dsn, *(f"--command={each}" for each in statements))
