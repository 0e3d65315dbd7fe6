from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamclust.report.agreement import Agreement


def test_purity_counts_each_clusters_commonest_label():
    agreement = Agreement("class", {1: Counter(e=48, p=32), 2: Counter(p=20)})
    assert (agreement.rows, agreement.purity, agreement.mixed) == (100, 68, [1])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 4), st.sampled_from("abc")), min_size=1, max_size=25))
def test_ari_equals_a_count_of_all_pairs(rows):
    pairs = Counter((a[0] == b[0], a[1] == b[1]) for a, b in combinations(rows, 2))
    both, cluster, label, neither = (pairs[x, y] for x in (True, False) for y in (True, False))
    room = (both + cluster) * (cluster + neither) + (both + label) * (label + neither)
    expected = 2 * (both * neither - cluster * label) / room if room else 1
    counts = {number: Counter(name for n, name in rows if n == number) for number, _ in rows}
    assert Agreement("class", counts).ari == pytest.approx(expected)
