import pytest

import streamclust
from tests.support import public_table

HOSTILE = "[bold]<b>\x1b[31m"
PETS = {
    "id": [1, 2, 3, 4, 5, 6, 7],
    "sound": ["purr", "purr", "purr", "purr", "bark", "bark", None],
    "food": ["fish", "fish", "fish", "milk", HOSTILE, HOSTILE, None],
    "kind": ["cat", "cat", None, "dog", "dog", "dog", "cat"],
}


@pytest.fixture
def pets(db):
    db.load("pets", PETS)
    db.run(table="pets", exclude="kind", repulsion=1.05)
    return db


@pytest.mark.parametrize("keyed", [True, False])
def test_mushrooms_against_their_class_match_the_article(db, keyed):
    table = public_table("mushroom.csv")
    db.load("mushroom", table if keyed else table.drop_columns("id"))
    db.run(table="mushroom", exclude="class", repulsion=2.6)
    lines = db.cli("describe", "--against", "class").out.splitlines()
    assert "23 clusters, 1 mixed; purity 8,092 of 8,124" in lines[-1]
    assert [line.split()[2:4] for line in lines if line.endswith("mixed")] == [["48", "32"]]


def test_each_cluster_shows_its_size_and_what_sets_it_apart(pets):
    out = pets.cli("describe").out
    assert out.startswith("pets: 6 rows in 2 clusters; 1 more without items.")
    assert "█" * 16 + "  4 rows, 67%" in out
    assert "100%      67%   ×1.5  sound: purr" in out
    assert "×1.5  food: milk" not in out
    assert "Not shown: 1 smaller cluster with 2 rows" in pets.cli("describe", "--limit", 1).out


def test_users_text_is_neither_markup_nor_an_escape(pets):
    out = pets.cli("describe", "--cluster", 2, "--against", "food").out
    assert out.count("[bold]<b>\\x1b[31m") == 5  # the value, a typical row, two mixes, a heading
    assert "\x1b" not in out


def test_typical_rows_come_best_first_in_the_clustered_columns_only(pets):
    assert pets.cli("describe", "--cluster", 1, "--json").json["typical_rows"] == [
        {"sound": "purr", "food": "fish"},
        {"sound": "purr", "food": "milk"},
    ]


def test_rows_without_a_label_are_counted_apart(pets):
    pets.sql("DELETE FROM pets WHERE id = 6")
    against = pets.cli("describe", "--against", "KIND", "--json").json["against"]
    assert against["counts"] == {"1": {"cat": 2, "dog": 1}, "2": {"dog": 1}}
    assert (against["purity"], against["unlabelled"]) == (3, 2)


def test_equal_rows_of_a_source_without_a_key_count_once_each(db):
    rows = {"a": [None, None, "NULL", "NULL", ""], "b": list("xxxxx"), "kind": list("pqrrs")}
    db.load("things", rows)
    db.run(table="things", exclude="kind", repulsion=9, missing="value")
    found = streamclust.describe(db.dsn, against="kind", cluster=1)
    assert sorted(map(sorted, (c.elements() for c in found.agreement.counts.values()))) == [
        ["p", "q"],
        ["r", "r"],
        ["s"],
    ]
    assert found.typical_rows == [{"a": None, "b": "x"}]


def test_the_lines_of_an_order_are_one_basket(db):
    lines = {"order": [1, 2, 1, 2, 3, 3], "sku": list("abbaxy"), "shop": list("nnnnss")}
    db.load("lines", lines)
    db.run(table="lines", key="order", items="sku", repulsion=2)
    found = streamclust.describe(db.dsn, against="shop", cluster=1)
    assert found.agreement.counts == {1: {"n": 2}, 2: {"s": 1}}
    assert found.typical_rows == [{"sku": ["a", "b"]}]
    assert "rows of one basket differ in 'sku'" in db.cli("describe", "--against", "sku").err


def test_mistakes_are_named(pets):
    for arguments, message in [
        (("--name", "pest"), "Did you mean 'pets'?"),
        (("--cluster", 9), "no cluster 9. Choose from 1, 2"),
        (("--against", "knd"), "Did you mean 'kind'?"),
    ]:
        outcome = pets.cli("describe", *arguments)
        assert (outcome.code, outcome.out) == (2, "")
        assert message in outcome.err


def test_a_report_needs_neither_source_nor_assignments(pets, tmp_path):
    pets.sql("UPDATE pets_clusters SET label = 'Cats & co' WHERE cluster_id = 1")
    pets.append("pets", {"id": [8], "sound": ["bark"]})
    pets.run(name="pets")
    pets.sql("DROP TABLE pets; DROP TABLE pets_assignments")
    assert pets.cli("report", "--output", "pets.html").code == 0
    page = (tmp_path / "pets.html").read_text(encoding="utf-8")
    assert "Cats &amp; co" in page
    assert "The last 2 runs" in page
    assert "0 rows changed segment" in page


def test_a_value_seen_once_is_no_trait(duck):
    duck.load("t", {"id": range(52), "a": ["x"] * 2 + ["z"] * 50, "typo": ["y"] + [None] * 51})
    duck.run(table="t", algorithm="clope", repulsion=1.5)
    small = streamclust.describe(duck.dsn).overview.clusters[1]
    assert [trait.text for trait in small.traits] == ["a: x"]
