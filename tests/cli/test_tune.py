"""`tune` is where people choose a count, so each line is what a run would give."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.algorithms.auto.groups import continuum
from tests.nightly.checks import assert_fails

FRAME = continuum(700)
FRAME["channel"] = np.char.add(FRAME["channel"], "<b>")
OPTIONS = {"table": "t", "exclude": "owner", "max_clusters": 5}
WORDS = ("--table", "t", "--exclude", "owner", "--max-clusters", 5)


def test_each_line_is_what_a_run_gives(db):
    db.load("t", FRAME)
    tuning = db.cli("tune", *WORDS, "--against", "owner,channel", "--output", "t.html", "--json")
    default, *lines = tuning.json["candidates"]
    assert db.tables() == {"t"}
    same = next(line for line in lines if line["clusters"] == default["clusters"])
    for figure in ("smallest_share", "score", "outcomes"):
        assert same[figure] == default[figure]
    assert 0 <= same["stability"] - default["stability"] < 0.1  # its refits choose a count too
    assert ["'channel' is clustered on" in each for each in tuning.json["remarks"]] == [True]

    line = lines[2]
    summary = db.run(**OPTIONS, clusters=4)
    assert line["smallest_share"] == min(summary.sizes.values()) / summary.rows
    assert line["stability"] == summary.stability
    assert line["weakest_stability"] == min(summary.cluster_stability.values())
    owners = db.cli("describe", "--against", "owner", "--json").json["outcomes"][0]["clusters"]
    rates = [each["rate"]["value"] for each in owners.values()]
    spread = line["outcomes"][0]
    assert (spread["lowest"], spread["highest"]) == pytest.approx((min(rates), max(rates)))

    page = Path("t.html").read_text(encoding="utf-8")
    assert len(re.findall('class="box"', page)) == 2 + 3 + 4 + 5
    assert page.count("<path") >= 3 + 4 + 5
    assert "app<b>" not in page
    for (label,) in db.sql("SELECT label FROM t_clusters WHERE label NOT LIKE '%<%'"):
        assert label.replace(">", "&gt;") in page


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (("--against", "nothing"), "nothing"),
        (("--output", "no/such/folder.html"), "existing folder"),
        (("--algorithm", "clope", "--against", "owner"), "for auto"),
    ],
)
def test_a_wrong_option_is_a_clear_error(duck, words, phrase):
    duck.load("t", FRAME)
    assert_fails(duck.cli("tune", *WORDS, *words), 2, phrase)
