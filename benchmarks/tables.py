"""Seeded tables of any size, made a chunk at a time."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.databases import connect

GROUPS, COLUMNS = 23, 22
NAMES = [f"c{at}" for at in range(COLUMNS)]
LISTED = ", ".join(NAMES)
CHUNK_ROWS = 250_000
_LETTERS = pa.array(list("abcdefghijkl"))


def species(rows, first_id=0, seed=0):
    """22 short columns and 23 groups of unequal size, in random order.

    In each column a group allows one value, or a few. `truth` is the group.
    """
    design, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    shares = design.dirichlet(np.full(GROUPS, 4.0))
    allowed = design.integers(design.integers(2, 13, COLUMNS)[:, None], size=(GROUPS, COLUMNS, 3))
    choices = design.choice([1, 2, 3], (GROUPS, COLUMNS), p=[0.65, 0.25, 0.1])
    for start in range(first_id, first_id + rows, CHUNK_ROWS):
        ids = np.arange(start, min(start + CHUNK_ROWS, first_id + rows))
        truth = random.choice(GROUPS, len(ids), p=shares)
        columns = {
            f"c{at}": _LETTERS.take(allowed[truth, at, random.integers(choices[truth, at])])
            for at in range(COLUMNS)
        }
        yield pa.table({"id": ids, **columns, "truth": truth})


def customers(rows):
    """Numbers and categories that follow three hidden traits, so there are no natural groups.

    `churned` and `revenue` are outcomes.
    """
    loadings, random = np.random.default_rng(5).normal(size=(3, 18)), np.random.default_rng(6)
    for start in range(0, rows, CHUNK_ROWS):
        ids = np.arange(start, min(start + CHUNK_ROWS, rows))
        hidden = (
            random.normal(size=(len(ids), 3)) @ loadings + random.normal(size=(len(ids), 18))
        ).T
        yield pa.table(
            {
                "id": ids,
                **{
                    f"c{at}": _LETTERS.take(np.digitize(hidden[at], [-1, 0, 2])) for at in range(10)
                },
                **{f"n{at}": np.exp(4 + hidden[at] / 3).round(2) for at in range(10, 13)},
                **{f"n{at}": (40 + 5 * hidden[at]).astype(np.int32) for at in range(13, 16)},
                "churned": hidden[16] > 1,
                "revenue": np.exp(5 + hidden[17] / 2).round(2),
            }
        )


def subscribers(rows):
    """As a warehouse has them: long-tailed text, flags, counts, money, dates and gaps.

    Seven kinds of subscriber overlap in most columns. `truth` is the kind.
    """
    design = np.random.default_rng(11)
    random = np.random.default_rng(12)
    kinds = design.dirichlet(np.full(7, 3.0))
    values = {"tariff": 6, "device": 14, "channel": 5, "region": 60, "campaign": 400}
    ranks = {name: design.random((7, count)).argsort() for name, count in values.items()}
    levels = design.normal(size=(9, 7))
    for start in range(0, rows, CHUNK_ROWS):
        size = min(CHUNK_ROWS, rows - start)
        truth = random.choice(7, size, p=kinds)
        hidden = levels[:, truth] + 0.6 * random.normal(size=(9, size))
        gaps = random.random((3, size)) < [[0.3], [0.08], [0.6]]
        texts = {}
        for name, count in values.items():
            words = pa.array([f"{name.title()} no. {at}" for at in range(count)])
            texts[name] = words.take(ranks[name][truth, (random.zipf(1.9, size) - 1) % count])
        texts["campaign"] = pc.if_else(gaps[0], None, texts["campaign"])
        yield pa.table(
            {
                "id": np.arange(start, start + size),
                **texts,
                "paperless": hidden[0] > 0,
                "roaming": hidden[1] > 1,
                "age": pa.array((44 + 11 * hidden[2]).clip(18).astype(np.int32), mask=gaps[1]),
                "score": pa.array((6 + 2 * hidden[3]).clip(0, 10).astype(np.int16), mask=gaps[2]),
                "tickets": random.poisson(np.exp(hidden[4] - 1)).astype(np.int32),
                "fee": pa.array(np.exp(3 + hidden[5] / 2).round(2)).cast(pa.decimal128(9, 2)),
                "minutes": np.exp(5 + hidden[6]),
                "gigabytes": np.where(hidden[7] < -0.5, 0, np.exp(hidden[7]).round(3)),
                "joined": np.datetime64("2020-01-01") + (400 * hidden[8]).astype("timedelta64[D]"),
                "truth": truth,
            }
        )


def survey(rows, questions=40):
    """Answers from 1 to 5 by five types of people, who skip a question now and then."""
    leanings = np.random.default_rng(13).normal(3, 0.9, (questions, 5))
    random = np.random.default_rng(14)
    for start in range(0, rows, CHUNK_ROWS):
        size = min(CHUNK_ROWS, rows - start)
        truth = random.integers(5, size=size)
        answers = {
            f"q{at}": pa.array(
                random.normal(own[truth]).round().clip(1, 5).astype(np.int16),
                mask=random.random(size) < 0.05,
            )
            for at, own in enumerate(leanings)
        }
        yield pa.table({"id": np.arange(start, start + size), **answers, "truth": truth})


def purchases(rows):
    """A year's lines in the order of time, about three an order and fifteen a customer."""
    random = np.random.default_rng(7)
    for start in range(0, rows, CHUNK_ROWS):
        invoices = np.arange(start, min(start + CHUNK_ROWS, rows)) // 3
        buyers = (rows / 14 * random.random(len(invoices)) ** 1.5).astype(np.int64)
        seconds = (invoices * 3 / rows * 365 * 86400).astype("timedelta64[s]")
        signs = np.where(random.random(len(invoices)) < 0.02, -1, 1)
        yield pa.table(
            {
                "invoice": invoices,
                "customer_id": buyers[invoices - invoices[0]],
                "ts": np.datetime64("2024-01-01", "us") + seconds,
                "amount": (signs * random.lognormal(2.5, 0.8, len(invoices))).round(2),
            }
        )


def order_lines(rows, items=100_000, tastes=20):
    """Lines of orders of about ten, in no order. An order draws most items from its taste's."""
    random = np.random.default_rng(2)
    for start in range(0, rows, CHUNK_ROWS):
        size = min(CHUNK_ROWS, rows - start)
        orders = random.integers(rows // 10, size=size)
        taste = np.where(random.random(size) < 0.8, orders, random.integers(tastes, size=size))
        rank = (items // tastes * random.random(size) ** 3).astype(np.int64)
        sku = pa.array(rank * tastes + taste % tastes).cast(pa.string())
        yield pa.table({"order_id": orders, "sku": sku})


def noisy(rows, groups=300):
    """So many groups and stray values that the passes cost more than reading does."""
    design, random = np.random.default_rng(3), np.random.default_rng(4)
    typical = design.integers(12, size=(groups, COLUMNS))
    for start in range(0, rows, CHUNK_ROWS):
        ids = np.arange(start, min(start + CHUNK_ROWS, rows))
        values = typical[random.integers(groups, size=len(ids))]
        stray = random.random(values.shape) < 0.02
        values[stray] = random.integers(12, size=stray.sum())
        yield pa.table(
            {"id": ids, **{f"c{c}": _LETTERS.take(values[:, c]) for c in range(COLUMNS)}}
        )


def create(dsn, name, chunks):
    """Load a table. Postgres gives `id` a primary key, and is left with nothing to catch up on."""
    first = next(chunks := iter(chunks))
    with connect(dsn, create=True) as database, database.transaction() as session:
        session.create(name, first.schema)
        session.insert(name, [first])
        session.insert(name, chunks)
        if "id" in first.column_names:
            session.add_key(name, ["id"])
    settle(dsn, name)


def copy(db, table, name):
    db.sql(f"DROP TABLE IF EXISTS {name}")
    db.sql(f"CREATE TABLE {name} AS SELECT * FROM {table} ORDER BY id")
    if db.is_postgres:
        db.sql(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
    settle(db.dsn, name)


def settle(dsn, name):
    from tests.support import Db

    db = Db(dsn)
    if db.is_postgres:
        db.sql(f"VACUUM (ANALYZE) {name}")
    db.sql("CHECKPOINT")
