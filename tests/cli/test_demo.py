from collections import Counter, defaultdict

from streamclust.api.demo import customers
from streamclust.report.agreement import Agreement
from tests.support import cli


def test_the_demo_finds_the_segments_that_it_planted_and_can_be_repeated(db):
    assert db.cli("demo", "--rows", 3000).code == 0
    outcome = db.cli("demo", "--rows", 1000)
    assert "1,000 rows in 6 clusters" in outcome.out
    assert "products: nappies" in outcome.out
    ids, counts = db.ids("demo_customers", "customer_id"), defaultdict(Counter)
    for key, segment in enumerate(customers(1000)[1], 1):
        counts[ids[key]][segment] += 1
    assert Agreement("segment", counts).ari > 0.95


def test_the_demo_ignores_the_environments_database(duck, monkeypatch):
    monkeypatch.setenv("STREAMCLUST_DSN", duck.dsn)
    assert "report --dsn streamclust.duckdb" in cli("demo", "--rows", 100).out
    assert duck.tables() == set()


def test_the_demo_leaves_a_users_table_alone(db):
    db.load("demo_customers", {"id": [1]})
    assert db.cli("demo").code == 2
    assert db.sql("SELECT * FROM demo_customers") == [(1,)]


def test_the_demo_leaves_a_users_job_alone(duck):
    duck.load("mine", {"id": [1, 2], "a": ["x", "x"]})
    duck.run(table="mine", name="demo_customers", repulsion=2)
    assert duck.cli("demo", "--rows", 100).code == 2
    assert duck.ids("demo_customers") == {1: 1, 2: 1}
