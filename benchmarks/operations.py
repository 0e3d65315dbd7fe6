"""Operations crossed with shapes: the time against a floor, and the memory against the budget.

A floor here is the least that the database has to do, plus importing its driver, Arrow and NumPy.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import product
from typing import NamedTuple

from benchmarks import tables
from benchmarks.bench import Bench, Figure, command, failed, worst_first
from benchmarks.floors import bare
from benchmarks.processes import CommandError, in_turns, measure
from benchmarks.shapes import SHAPES, SIZES, Placed, chosen, placed, worst_growth

CROSSED = ("tuned", "subscribers", "order lines")  # unless --shape names others
BUDGETS = {"512MB": 512, "1GB": 1000}
AUTO = "`auto`"

_FRAME = "import duckdb, sys; frame = duckdb.connect(sys.argv[1]).table(sys.argv[2]).{}(); "
_CLUSTER = "import streamclust; streamclust.cluster(frame, exclude='id')"
_SQLITE_INSERT = (
    "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); "
    "c.execute('CREATE TABLE ids (id bigint PRIMARY KEY, cluster_id integer, label text)'); "
    "rows = ((key, key % 9, 'a label of some words') for key in range(int(sys.argv[2]))); "
    "c.executemany('INSERT INTO ids VALUES (?, ?, ?)', rows); c.commit()"
)
_SOME = "WHERE id % 100 = 0"


class Operation(NamedTuple):
    ours: Callable
    floor: Callable


def operations(bench):
    """Each operation on the tuned shape, on subscribers and on order lines, the worst first."""
    for name, db in bench.databases.items():
        driver = "psycopg" if db.is_postgres else "duckdb"
        importing = partial(measure, sys.executable, "-c", f"import {driver}, numpy, pyarrow")
        imports = in_turns(3, imports=importing)["imports"].seconds
        seconds = defaultdict(dict)
        for millions in bench.sizes(*SIZES):
            figures = []
            for title, operation in _crossed(bench, db, millions, CROSSED):
                where = f"{title} ÷ floor, {bench.title(millions)}, {name}"
                try:
                    runs = in_turns(bench.repeats_at(millions), **operation._asdict())
                except CommandError as error:
                    figures.append(failed(where, error))
                    continue
                run, lowest = runs.values()
                seconds[title][millions] = run.seconds
                times = f"{run.seconds:.1f} s; floor {lowest.seconds:.1f} s"
                ratio = run.seconds / (imports + lowest.seconds)
                figures.append(Figure(where, ratio, detail=f"{times}; {run.megabytes:.0f} MB"))
            yield from worst_first(figures)
        yield from worst_growth(seconds, f"operation, {name}")


def memory(bench):
    """Peak memory ÷ `--memory`: a first run on every shape, and the operations on those three."""
    millions = bench.size(5)
    for (name, db), (budget, megabytes) in product(bench.databases.items(), BUDGETS.items()):
        figures = []
        for title, operation in _crossed(bench, db, millions, SHAPES, ("--memory", budget)):
            where = f"peak ÷ {budget}, {title}, {bench.title(millions)}, {name}"
            try:
                run = operation.ours()
            except CommandError as error:
                figures.append(failed(where, error))
                continue
            detail = f"{run.megabytes:.0f} MB; {run.seconds:.1f} s"
            figures.append(Figure(where, run.megabytes / megabytes, "≤ 1", detail=detail))
        yield from worst_first(figures)


def _crossed(bench, db, millions, usual, settings=()):
    """The wanted operations on the wanted shapes, each with its title."""
    for shape in chosen(bench, millions, usual):
        with placed(bench, db, shape, millions) as rows:
            every = Job(bench, rows, settings).operations()
            for title in filter(bench.wants, every):
                if title == AUTO or bench.chosen_shapes or shape in CROSSED:
                    yield f"{title} on {shape}", every[title]
    db.sql("DROP TABLE IF EXISTS floor; DROP TABLE IF EXISTS scored; DROP TABLE IF EXISTS nightly")


@dataclass
class Job:
    """The bench's job on some rows. Each operation first brings it into the state that it needs."""

    bench: Bench
    rows: Placed
    settings: tuple[str, ...]  # for every first run; the job remembers them
    is_fitted: bool = False  # by `auto`, with nothing done since

    def operations(self):
        return self._first_runs() | self._commands() | self._nights() | self._frames()

    def _first_runs(self):
        choices = {
            "`clope`": ("--algorithm", "clope"),
            "`hclope`": ("--algorithm", "hclope"),
            "`gacuc`": ("--algorithm", "gacuc", "-k", 23),
            "`inbiac`": ("--algorithm", "inbiac", "-k", 23),
            "`-k 100`": ("-k", 100),
        }
        runs = {title: partial(self._first, *options) for title, options in choices.items()}
        runs["`run --model`"] = lambda: self._first("--model", self._model("save"))
        runs[AUTO] = self._first
        return {title: Operation(run, self.rows.floor) for title, run in runs.items()}

    def _commands(self):
        rows = self.rows
        folder = self.bench.folder
        profiles = partial(bare, rows.db, "SELECT * FROM bench_profiles")
        ids = partial(bare, rows.db, "SELECT * FROM bench_assignments ORDER BY 1")
        export = ("export", "--output", folder / "ids.parquet")
        today = datetime.now(UTC).date()
        split = ("fit", "--split", 1, "-k", 2)
        refit = ("fit", "--seed", 1, "-k", 9)
        floors = {
            "`predict`": (("predict", *rows.naming, "--into", "scored"), rows.floor),
            "`tune`": (("tune",), rows.reading),
            "`fit`": (("fit", "--output", folder / "model.json"), rows.reading),
            "`fit --split`": ((*split, "--output", folder / "model.json"), rows.reading),
            "`save`": (("save", "--output", folder / "model.json"), profiles),
            "`rules`": (("rules",), profiles),
            "`describe`": (("describe",), profiles),
            "`report`": (("report", "--output", folder / "report.html"), profiles),
            "`export`": (export, ids),
            "`export --as-of`": ((*export, "--as-of", today), ids),
        }
        return {
            **{
                title: Operation(partial(self._command, *words), floor)
                for title, (words, floor) in floors.items()
            },
            "`export --to`": Operation(self._export_to, self._insert_by_driver),
            "`compare`": Operation(partial(self._with_model, "compare", refit), rows.reading),
            "promoting a split": Operation(partial(self._with_model, "run", split), rows.floor),
            "promoting a refit": Operation(partial(self._with_model, "run", refit), rows.floor),
        }

    def _nights(self):
        """These change the rows, and so they work on a copy."""
        db = self.rows.db
        change = self.rows.shape.change
        copy = replace(self.rows, table="nightly")

        def first(*options):
            tables.copy(db, self.rows.table, copy.table)
            self.is_fitted = False
            return self.bench.run(db, *copy.options, *self.settings, *options)

        def night():
            first()
            db.sql(f"UPDATE nightly SET {change} {_SOME}")
            return self.bench.run(db, first=False)

        def rollback():
            night()
            return command("rollback", db, "bench", "--yes")

        def some_ids(reading):
            return bare(db, reading, f"UPDATE bench_assignments SET cluster_id = 1 {_SOME}")

        def with_column():
            tables.settle(db.dsn, copy.table)
            return copy.floor("UPDATE nightly SET segment = n FROM floor f WHERE f.id = nightly.id")

        nights = {
            "a later night": Operation(night, partial(some_ids, "SELECT id FROM nightly")),
            "`rollback`": Operation(rollback, partial(some_ids, "SELECT 1")),
            "`--write-column`": Operation(partial(first, "--write-column", "segment"), with_column),
        }
        return nights if change else {}

    def _frames(self):
        """A frame is in memory already, so no budget holds for it."""
        rows = self.rows
        if rows.db.is_postgres or self.settings or not rows.shape.change:
            return {}

        def python(code):
            return partial(measure, sys.executable, "-c", code, rows.db.dsn, rows.table)

        frames = {"pandas": _FRAME.format("df"), "Polars": _FRAME.format("pl")}
        return {
            f"`cluster`, {library}": Operation(python(made + _CLUSTER), python(made))
            for library, made in frames.items()
        }

    def _first(self, *options):
        self.is_fitted = False
        run = self.bench.run(self.rows.db, *self.rows.options, *self.settings, *options)
        self.is_fitted = not options
        return run

    def _command(self, verb, *options):
        if not self.is_fitted:
            self._first()
        self.is_fitted = verb != "run"
        return command(verb, self.rows.db, "bench", *options)

    def _model(self, *words):
        file = self.bench.folder / "model.json"
        self._command(*words, "--output", file)
        return file

    def _with_model(self, verb, fitting):
        return self._command(verb, "--model", self._model(*fitting))

    def _export_to(self):
        return self._command("export", "--to", f"sqlite:///{self._new_sqlite()}", "--into", "ids")

    def _insert_by_driver(self):
        count = self.rows.db.value("SELECT count(*) FROM bench_assignments")
        return measure(sys.executable, "-c", _SQLITE_INSERT, self._new_sqlite(), count)

    def _new_sqlite(self):
        file = self.bench.folder / "ids.sqlite"
        file.write_bytes(b"")
        return file
