"""The page of guarantees agrees with the tests and the code."""

import re
from pathlib import Path

from streamclust.engine.snapshot import MAX_TRANSACTIONS
from streamclust.options import MAX_NAME_BYTES
from streamclust.source.encoding import MAX_ITEMS
from streamclust.source.planning import MAX_COLUMNS
from streamclust.source.reading import MAX_LINES

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guarantees.md").read_text()


def test_every_guarantee_names_tests_that_exist():
    rows = re.findall(r"(?m)^\| (?!guarantee \|).*", PAGE.partition("## Where they end")[0])
    assert rows
    for row in rows:
        tests = re.findall(r"`(tests/\S+)::(\w+)`", row)
        assert tests, row
        for path, name in tests:
            assert f"def {name}(" in (ROOT / path).read_text()


def test_the_stated_limits_are_those_in_force():
    limits = {
        "transactions": MAX_TRANSACTIONS,
        "clustered columns": MAX_COLUMNS,
        "items in one transaction": MAX_ITEMS,
        "rows that share one key": MAX_LINES,
        "a job's name": MAX_NAME_BYTES,
    }
    for what, limit in limits.items():
        assert f"| {what} | {limit:,} " in PAGE
