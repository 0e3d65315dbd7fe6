"""Seeded tables of any size, made a chunk at a time."""

import numpy as np
import pyarrow as pa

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


def settle(dsn, name):
    from tests.support import Db

    db = Db(dsn)
    if db.is_postgres:
        db.sql(f"VACUUM (ANALYZE) {name}")
    db.sql("CHECKPOINT")
