"""The articles' own figures, through the command line."""

import pytest

from tests.support import partition, public_table

MUSHROOM = ("--table", "mushroom", "--exclude", "class", "--json")


def load_letters(db, baskets):
    db.load("t", {"id": range(len(baskets)), "letters": [list(basket) for basket in baskets]})
    return ("--table", "t", "--items", "letters", "-r", 2, "--json")


def mixed_clusters(db):
    return db.sql(
        "SELECT count(*) FILTER (WHERE class = 'e'), count(*) FILTER (WHERE class = 'p') "
        "FROM mushroom JOIN mushroom_assignments USING (id) "
        "GROUP BY cluster_id HAVING count(DISTINCT class) > 1"
    )


def test_clope_finds_three_pairs_in_the_first_order(db):
    result = db.cli("run", *load_letters(db, ["ab", "bc", "ac", "abd", "bcd", "acd"])).json
    assert partition(db.ids("t")) == {frozenset(pair) for pair in ({0, 3}, {1, 4}, {2, 5})}
    assert result["profit"] * 6 == pytest.approx(10 / 3)


def test_clope_finds_one_cluster_in_the_second_order(db):
    result = db.cli("run", *load_letters(db, ["ab", "bc", "bcd", "acd", "ac", "abd"])).json
    assert (result["clusters"], result["profit"] * 6) == (1, pytest.approx(5.625))


def test_hclope_finds_one_cluster_where_clope_finds_three(db):
    arguments = load_letters(db, ["ab", "bc", "ac", "abd", "bcd", "acd"])
    result = db.cli("run", *arguments, "--algorithm", "hclope").json
    assert (result["clusters"], result["profit"] * 6) == (1, pytest.approx(5.625))


def test_gacuc_finds_the_best_category_utility(db):
    rows = "Red Short True/Red Long False/Blue Medium True/Green Medium True/Green Medium False"
    columns = zip(*(row.split() for row in rows.split("/")), strict=True)
    db.load("t", {"id": range(5), **dict(zip("abc", columns, strict=True))})
    result = db.cli("run", "--table", "t", "--algorithm", "gacuc", "-k", 2, "--json").json
    assert result["category_utility"] == pytest.approx(0.3733, abs=5e-5)
    assert db.ids("t") == {0: 2, 1: 2, 2: 1, 3: 1, 4: 1}


def test_mushroom_after_one_pass(db):
    db.load("mushroom", public_table("mushroom.csv"))
    result = db.cli("run", *MUSHROOM, "-r", 2.6, "--max-passes", 1).json
    assert (result["clusters"], result["converged"]) == (27, False)
    assert result["profit"] == pytest.approx(2.004759, abs=1e-6)
    assert mixed_clusters(db) == [(48, 32)]
    assert any("--max-passes" in remark for remark in result["remarks"])


def test_mushroom_converges_alike_on_both_databases(duck, postgres):
    for db in (duck, postgres):
        db.load("mushroom", public_table("mushroom.csv"))
        result = db.cli("run", *MUSHROOM, "--algorithm", "clope").json
        assert [step["moved"] for step in result["history"]] == [8124, 381, 0]
        assert (result["clusters"], result["converged"]) == (23, True)
        assert result["profit"] == pytest.approx(2.298634, abs=1e-6)
        assert mixed_clusters(db) == [(48, 32)]
        assert db.value("SELECT size FROM mushroom_clusters WHERE cluster_id = 1") == 1728
        assert db.value("SELECT count(DISTINCT (attribute, value)) FROM mushroom_profiles") == 116
    assert duck.ids("mushroom") == postgres.ids("mushroom")


@pytest.mark.parametrize(("algorithm", "profit"), [("clope", 0.9636), ("hclope", 1.2429)])
def test_mushroom_with_missing_as_a_value(duck, algorithm, profit):
    duck.load("mushroom", public_table("mushroom.csv"))
    result = duck.cli("run", *MUSHROOM, "--missing", "value", "--algorithm", algorithm, "-r", 2.8)
    assert result.json["profit"] == pytest.approx(profit, abs=0.00015)
