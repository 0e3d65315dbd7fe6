"""Values come back from the databases, and from blobs, exactly as they went in."""

import numpy as np
import pyarrow as pa

from streamclust.databases import connect
from streamclust.databases.catalog import Form, Read, Scan
from streamclust.store import blobs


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
