"""Values come back from the databases, and from blobs, exactly as they went in."""

from functools import partial

import numpy as np
import pyarrow as pa

from streamclust.databases import connect
from streamclust.databases.catalog import Form, Read, Scan
from streamclust.store import blobs
from streamclust.store.migrate import migrate
from streamclust.store.reader import reader


def test_text_made_of_escapes_is_read_as_it_is(db):
    random = np.random.default_rng(0)
    letters = list('\\\\\\Nntbv.,"\t\n\r\b\f\v\ufeff é')
    texts = ["".join(random.choice(letters, random.integers(6))) for _ in range(2000)]
    texts += [r"\N", r"\.", None]
    lists = [[text, "a"] for text in texts]
    db.load("t", {"id": range(len(texts)), "text": texts, "list": lists})
    with connect(db.dsn) as database:
        with database.transaction() as session:
            table = session.find_table("t")
        forms = (Form.INTEGER, Form.TEXT, Form.LIST)
        scan = Scan(table, list(map(Read, table.columns, forms)), table.columns[:1])
        rows = pa.concat_tables(database.stream(scan))
    assert (rows[1].to_pylist(), rows[2].to_pylist()) == (texts, lists)


def test_a_blob_keeps_keys_whose_steps_overflow():
    keys = pa.table({"full": [2**63 - 1, -(2**63), 0, 2**63 - 1], "gaps": [1, None, 3, 4]})
    assert blobs.unpack(7, blobs.pack(7, {"keys": keys}))["keys"] == keys


def test_blobs_that_were_stored_out_of_order_are_read_together(db):
    """Large enough for DuckDB to read them on several threads."""
    random = np.random.default_rng(0)
    parts = {blobs.Part.KEYS: 50_000, blobs.Part.ITEMS: 30_000, blobs.Part.LABELS: 9}
    contents = [
        {part: random.integers(2**62, size=random.integers(most)) for part, most in parts.items()}
        for _ in range(40)
    ]
    with connect(db.dsn) as database:
        migrate(database, db.schema)
        transaction = partial(database.transaction, db.schema)
        for part in parts:
            for numbers in np.split(random.permutation(40), 2):
                stored = {blobs.address(1, part, int(n)): contents[n][part] for n in numbers}
                with transaction() as session:
                    session.put_blobs(
                        {at: blobs.pack(at, {part.name: words}) for at, words in stored.items()}
                    )
        read = reader(transaction, 1).each(range(40), *parts)
        for content, block in zip(contents, read, strict=True):
            assert all(np.array_equal(block[part.name], content[part]) for part in parts)
