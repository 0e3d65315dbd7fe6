"""Random baskets, through the databases, against CLOPE worked out from scratch."""

import random
from fractions import Fraction

import pytest

from tests.support import partition


def profit(clusters):
    """The numerator at r = 2, exactly."""
    return sum(
        Fraction(sum(map(len, rows.values())) * len(rows), len(set().union(*rows.values())) ** 2)
        for rows in clusters
        if rows
    )


def clope(baskets):
    clusters, moved = [], True
    while moved:
        moved = False
        for key, basket in enumerate(baskets):
            home = next((rows for rows in clusters if key in rows), None)
            if home:
                del home[key]
            # On a tie the first wins: its own cluster, then the oldest, then a new one.
            choices = [*([] if home is None else [home]), *filter(None, clusters), {}]
            best = max(choices, key=lambda rows: profit([rows | {key: basket}]) - profit([rows]))
            if best is choices[-1]:
                clusters.append(best)
            best[key] = basket
            moved |= best is not home
    return list(filter(None, clusters))


@pytest.mark.parametrize("seed", range(6))
def test_the_published_clusters_are_those_of_the_oracle(db, seed):
    draw = random.Random(seed)
    baskets = [set(draw.sample("abcdefghijkl", draw.randint(2, 5))) for _ in range(40)]
    db.load("t", {"id": range(40), "items": list(map(sorted, baskets))})
    summary = db.run(table="t", items="items", repulsion=2, batch_size=draw.randint(5, 50))
    expected = clope(baskets)
    assert partition(db.ids("t")) == set(map(frozenset, expected))
    assert summary.score == pytest.approx(profit(expected) / 40)
