"""Every shape of table, and every kind of source, against its own floor, the worst first."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import permutations, product
from pathlib import Path
from typing import NamedTuple

from benchmarks import files, tables
from benchmarks.bench import Figure, failed, phases_of, worst_first
from benchmarks.floors import bare
from benchmarks.processes import CommandError, in_turns, timed
from benchmarks.tables import LISTED, NAMES
from tests.support import Db

SIZES = (0.01, 0.5, 5)
LINES = ("--date", "ts", "--amount", "amount", "--order", "invoice")
BY_HAND = """
SELECT customer_id, DATE '2025-01-01' - max(ts)::date AS days_since_last,
  DATE '2025-01-01' - min(ts)::date AS days_since_first, count(DISTINCT invoice) AS orders,
  sum(amount) AS spend, sum(amount) / count(DISTINCT invoice) AS spend_per_order,
  coalesce(-sum(amount) FILTER (WHERE amount < 0), 0) AS returns
FROM {} WHERE customer_id IS NOT NULL GROUP BY 1
"""


class Shape(NamedTuple):
    """Some columns of a generated table, or all its rows in a file."""

    columns: str = ""
    key: str = "id"
    options: tuple[str, ...] = ()
    make: Callable = tables.species
    share: float = 1  # of the rows
    kind: str = "TABLE"
    file: str = ""  # its ending
    most_rows: float = math.inf
    grouping: str = ""  # a query that turns its lines into customers
    change: str = ""  # what a night does to a row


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
_SUBSCRIBERS = (
    "id, tariff, device, channel, region, campaign, paperless, roaming, age, score, tickets, fee, "
    "minutes, gigabytes, joined"
)
SHAPES = {
    "tuned": Shape(f"id, {LISTED}", change="c0 = c1, c1 = c0"),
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
    "baskets as lines": Shape(f"id, unnest({_ITEMS}) AS sku", options=("--items", "sku")),
    "arrays": Shape(f"id, {_ITEMS} AS skus", options=("--items", "skus")),
    "a view": Shape(f"id, {LISTED}", kind="VIEW"),
    "row weights": Shape(
        f"id, {LISTED}, (0.2 + 3 * {_noise(0)})::double precision AS weight",
        options=("--row-weight", "weight"),
    ),
    "subscribers": Shape(
        _SUBSCRIBERS,
        make=tables.subscribers,
        change="minutes = minutes * 9, tariff = 'Tariff no. 0'",
    ),
    "subscribers, no key": Shape(_SUBSCRIBERS.removeprefix("id, "), "", make=tables.subscribers),
    "a survey": Shape(f"id, {_listed(f'q{at}' for at in range(40))}", make=tables.survey),
    "order lines": Shape("*", "customer_id", LINES, make=tables.purchases, grouping=BY_HAND),
    "CSV": Shape(file="csv"),
    "CSV of subscribers": Shape(file="csv", make=tables.subscribers),
    "Parquet": Shape(file="parquet"),
    "JSON Lines": Shape(file="jsonl", make=tables.subscribers),
    "a workbook": Shape(file="xlsx", make=tables.subscribers, most_rows=100_000),
    "SQLite": Shape(file="sqlite", make=tables.subscribers),
}


@dataclass(frozen=True)
class Placed:
    """A shape's rows, as the source of a job in `db`."""

    db: Db
    shape: Shape
    count: int
    table: str = ""
    path: Path | None = None

    @property
    def naming(self):
        """The options that say where the rows are, and what identifies one."""
        key = ("--key", self.shape.key) if self.shape.key else ()
        return (*(files.naming(self.path) if self.path else ("--table", self.table)), *key)

    @property
    def options(self):
        return (*self.naming, *self.shape.options)

    def reading(self):
        """The least that it takes to read the rows in key order."""
        return files.reading(self.path) if self.path else bare(self.db, self._query())

    def floor(self, *more):
        """Read the rows, and store an id for each key."""
        db = self.db
        key = self.shape.key
        db.sql("DROP TABLE IF EXISTS floor")
        keyed = [f"ALTER TABLE floor ADD PRIMARY KEY ({key})"] if db.is_postgres and key else []
        if self.path:
            ids = f"SELECT id, 1 AS n FROM generate_series(1, {self.count}) s (id)"
            writing = timed(db.sql, "; ".join([f"CREATE TABLE floor AS {ids}", *keyed]))
            return writing._replace(seconds=self.reading().seconds + writing.seconds)
        if self.shape.grouping:
            return bare(db, "SELECT 1", f"CREATE TABLE floor AS {self._query()}", *keyed, *more)
        keys = f"DISTINCT {key}" if "unnest" in self.shape.columns else key or "*"
        writing = f"CREATE TABLE floor AS SELECT {keys}, 1 AS n FROM {self.table}"
        return bare(db, self._query(), writing, *keyed, *more)

    def _query(self):
        shape = self.shape
        if shape.grouping:
            return shape.grouping.format(self.table)
        is_sorted = shape.key == "id" and shape.columns.startswith("id,")
        needs_order = shape.key and (self.db.is_postgres or not is_sorted)
        return f"SELECT * FROM {self.table}" + (f" ORDER BY {shape.key}" if needs_order else "")


@contextmanager
def placed(bench, db, title, millions):
    """Made on first use. A table is dropped afterwards, unless the bench keeps its tables."""
    shape = SHAPES[title]
    count = round(bench.rows(millions) * shape.share)
    if shape.file:
        path = bench.folder / f"{shape.make.__name__}_{count}.{shape.file}"
        files.write(path, shape.make(count))
        yield Placed(db, shape, count, path=path)
        return
    table = "_".join(["shape", *re.findall(r"\w+", title.lower()), str(bench.rows(millions))])
    if table not in db.tables():
        _create(db, shape, table, bench.table(db, shape.make, millions), count)
    yield Placed(db, shape, count, table)
    if not bench.keeps_tables or shape.kind == "VIEW":
        db.sql(f"DROP {shape.kind} {table}")


def _create(db, shape, table, generated, count):
    some = f"WHERE id < {count}" if shape.share < 1 else ""
    db.sql(f"CREATE {shape.kind} {table} AS SELECT {shape.columns} FROM {generated} {some}")
    if shape.kind == "TABLE":
        if db.is_postgres and shape.key and not shape.grouping:
            unique = "" if "unnest" in shape.columns else "UNIQUE"
            db.sql(f"CREATE {unique} INDEX ON {table} ({shape.key})")
        tables.settle(db.dsn, table)


def chosen(bench, millions, usual=SHAPES):
    """The titles that --shape names, or else the usual ones, if they come in this size."""
    named = [title for title in SHAPES if any(text in title for text in bench.chosen_shapes)]
    titles = named if bench.chosen_shapes else usual
    return [title for title in titles if bench.rows(millions) <= SHAPES[title].most_rows]


def generate(bench):
    for db, millions in product(bench.databases.values(), bench.sizes(*SIZES)):
        for title in filter(bench.wants, chosen(bench, millions)):
            with placed(bench, db, title, millions):
                pass


def shapes(bench):
    """A first run on each shape. Its ratio to its floor is divided by that of the tuned shape."""
    for name, db in bench.databases.items():
        seconds = defaultdict(dict)
        for millions in bench.sizes(*SIZES):
            figures = []
            tuned = None
            for title in dict.fromkeys(["tuned", *filter(bench.wants, chosen(bench, millions))]):
                measure = f"{title} ÷ tuned, {bench.title(millions)}, {name}"
                try:
                    lowest, run = _first_run(bench, db, title, millions)
                except CommandError as error:
                    figures.append(failed(measure, error))
                    continue
                ratio = run.seconds / lowest.seconds
                tuned = tuned or ratio
                seconds[title][millions] = run.seconds
                detail = f"floor {lowest.seconds:.1f} s; {phases_of(run)}"
                figures.append(Figure(measure, ratio / tuned, "≤ 2", "1.3", detail))
            yield from worst_first(figures)
        yield from worst_growth(seconds, f"shape, {name}")


def _first_run(bench, db, title, millions):
    with placed(bench, db, title, millions) as rows:
        run = partial(bench.run, db, *rows.options)
        return in_turns(bench.repeats_at(millions), floor=rows.floor, run=run).values()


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
