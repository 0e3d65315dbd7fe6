import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamclust.source.bins import bins_at, quantile_bins
from streamclust.source.hashing import distinct, hash_numbers, hash_text, salt_of
from streamclust.source.sketches import Distinct, Histogram

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def histogram_of(numbers, parts=1):
    histogram = Histogram()
    for part in np.array_split(np.array(numbers, np.float64), parts):
        histogram.add(part)
    return histogram


def test_bins_have_readable_names():
    assert list(bins_at([18, 28, 29], True).names[:4]) == ["< 18", "18–27", "28", "≥ 29"]
    assert list(bins_at([-1.5, 0.25], False).names[:3]) == ["< -1.5", "-1.5 to 0.25", "≥ 0.25"]
    assert quantile_bins(histogram_of(np.linspace(0, 1, 1001)), 5).edges == [0.2, 0.4, 0.6, 0.8]


def test_a_value_that_fills_a_column_gets_its_own_bin():
    bins = quantile_bins(histogram_of([*[9.99] * 900, *np.linspace(0, 50, 100)]), 5)
    below, spike, above = bins.locate(np.array([9.98, 9.99, 10.0]))
    assert below < spike < above
    assert bins.names[spike] == "9.99"


@seeded
@given(st.lists(st.floats() | st.integers(-5, 5), min_size=1), st.integers(2, 9))
def test_any_numbers_get_ordered_bins_with_distinct_names(numbers, count):
    bins = quantile_bins(histogram_of(numbers), count)
    assert list(bins.edges) == sorted(set(bins.edges))
    assert len(set(bins.names)) == len(bins.names) == len(bins.edges) + 4


@pytest.mark.parametrize("seed", range(3))
def test_sketches_of_many_values_do_not_depend_on_their_order(seed):
    random = np.random.default_rng(seed)
    numbers = random.lognormal(size=60_000) * random.choice([-1, 1], 60_000)
    orders = [(numbers, 1), (np.sort(numbers), 17)]
    first, second = (quantile_bins(histogram_of(*order), 5) for order in orders)
    assert first == second
    assert np.bincount(first.locate(numbers)) / 60_000 == pytest.approx([0.2] * 5, abs=0.025)
    counts = set()
    for order, parts in orders:
        sketch = Distinct()
        for part in np.array_split(order, parts):
            sketch.add(hash_numbers(part, salt_of("x")))
        counts.add(sketch.count)
    assert list(counts) == [pytest.approx(60_000, rel=0.08)]


@seeded
@given(st.lists(st.none() | st.text("a\0é", max_size=20)), st.integers(0, 3))
def test_texts_hash_alike_exactly_when_they_are_equal(texts, skipped):
    values = pa.array([*["pad"] * skipped, *texts], pa.string())[skipped:]
    firsts, places = distinct(hash_text(values, salt_of("x")))
    assert [texts[first] for first in firsts] == list(dict.fromkeys(texts))
    assert [texts[firsts[place]] for place in places] == texts


def test_a_dominant_value_with_many_digits_is_named_alone():
    edges = [1 / 3, np.nextafter(1 / 3, 1).item()]
    assert bins_at(edges, whole=False).names[1] == repr(1 / 3)
