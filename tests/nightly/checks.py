"""What the tests of nights and of faults set up, and what they expect of any published result."""

import os

from streamclust.algorithms.base import algorithm_class
from streamclust.databases.catalog import quote
from streamclust.store.result_tables import KINDS
from tests.support import planted

LONG = bool(os.environ.get("STREAMCLUST_LONG_TESTS"))
COLUMNS = [f"c{column}" for column in range(8)]


def method(algorithm, clusters=4):
    """The options without which an algorithm does not run."""
    needs = algorithm_class(algorithm).needs
    return {"algorithm": algorithm} | ({"clusters": clusters} if needs else {})


def words(options):
    """Keyword options as they are typed."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def first_night(db, rows=400, **options):
    """Job `t` on a table `t` of four planted groups. Returns each key's id."""
    db.load("t", planted(rows)[0])
    db.run(table="t", **options)
    return db.ids("t")


def results(db, job="t", schema=None):
    """The three result tables, whole."""
    tables = (f"{quote(schema or db.schema)}.{quote(f'{job}_{kind}')}" for kind in KINDS)
    with db.connect() as connection:
        return [
            sorted(connection.execute(f"SELECT * FROM {t}").fetchall(), key=repr) for t in tables
        ]


def assert_current(db, job="t", columns=COLUMNS):
    """The job's tables have the keys of table `t`, and their counts equal a recount of it."""
    items = " UNION ALL ".join(
        f"SELECT id, '{c}' AS attribute, {c} AS value FROM t" for c in columns
    )
    ids = f"{job}_assignments"
    pairs = {
        "SELECT id FROM t": f"SELECT id FROM {ids}",
        f"SELECT cluster_id, size FROM {job}_clusters": (
            f"SELECT cluster_id, count(*) FROM {ids} WHERE cluster_id IS NOT NULL GROUP BY 1"
        ),
        f"SELECT cluster_id, attribute, value, count FROM {job}_profiles": (
            f"SELECT cluster_id, attribute, value, count(*) FROM ({items}) i JOIN {ids} USING (id) "
            "WHERE value IS NOT NULL GROUP BY 1, 2, 3"
        ),
    }
    with db.connect() as connection:
        for queries in pairs.items():
            found, expected = (sorted(connection.execute(query).fetchall()) for query in queries)
            assert found == expected, queries[0]


def assert_fails(outcome, code, *phrases):
    """One message that holds these phrases, and no traceback."""
    assert outcome.code == code, outcome
    assert f"\n{outcome.err}".count("\nError:") == 1, outcome.err
    assert 'File "' not in outcome.err, outcome.err
    for phrase in phrases:
        assert phrase in outcome.err, outcome.err
