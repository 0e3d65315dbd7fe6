"""On DuckDB, a scan with more numbers than fit in the budget is read in groups of columns."""

import numpy as np
import pytest

from streamclust.databases.duckdb import DuckDB, streaming
from tests.support import planted


@pytest.mark.parametrize("key", ["id", None])
def test_groups_of_columns_give_the_ids_of_one_scan(duck, monkeypatch, key):
    table, truth = planted(3000, groups=3, columns=2)
    random = np.random.default_rng(0)
    for at in range(5):
        table = table.append_column(f"n{at}", [truth + random.normal(size=len(truth))])
    table = table.take(random.permutation(len(table)))
    duck.load("t", table if key else table.drop_columns("id"))
    options = {"table": "t", "batch_size": 1024, "repulsion": 1.5, "max_passes": 1}
    duck.run(name="whole", **options)

    groups = []

    def through(file, tables, through=streaming._through):
        groups.append(file)
        return through(file, tables)

    monkeypatch.setattr(streaming, "_through", through)
    monkeypatch.setattr(DuckDB, "most_scanned_numbers", 3)
    duck.run(name="parts", **options)
    assert len(groups) >= 4
    assert duck.ids("parts", key or "row_number") == duck.ids("whole", key or "row_number")
    night = duck.run(name="parts")
    assert (night.read, night.changed) == (3000, 0)
