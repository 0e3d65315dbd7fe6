from collections import Counter

import numpy as np
import pytest

from streamclust.algorithms.core.batches import MemoryCursor
from streamclust.algorithms.core.sample import draw, draw_distinct
from tests.algorithms.data import baskets, coded, cursor_of

ROWS = baskets(3000, 12, seed=0)


def contents(sample):
    return [tuple(row) for row in coded(MemoryCursor(sample.rows, None))]


@pytest.mark.parametrize("method", [draw, draw_distinct])
@pytest.mark.parametrize(("rows", "items"), [(100, 10**6), (10**6, 200), (100, 1)])
def test_a_sample_is_bounded_and_ignores_where_batches_end(method, rows, items):
    samples = [method(cursor_of(ROWS, size), 1, rows, items) for size in (7, 500, 3000)]
    assert len({(*s.positions.tolist(), *s.weights.tolist()) for s in samples}) == 1
    taken = samples[0].rows
    assert len(taken.labels) in (rows, 1) or items - 6 < len(taken.items) <= items


def test_sampled_rows_come_with_their_positions_labels_and_pins():
    cursor = cursor_of(ROWS, 100)
    cursor.rows.labels[:] = np.arange(3000)
    cursor.rows.pinned[::2] = True
    sample = draw(cursor, 0, 500, 10**6, where=lambda batch: batch.labels >= 1000)
    rows = coded(cursor)
    assert contents(sample) == [tuple(rows[at]) for at in sample.positions]
    assert all(contents(sample))
    assert (sample.rows.labels == sample.positions).all()
    assert (sample.rows.pinned == (sample.positions % 2 == 0)).all()
    assert np.histogram(sample.positions, 3, (0, 3000))[0] == pytest.approx([0, 250, 250], abs=35)


def test_the_seed_changes_the_sample():
    first, second = (set(draw(cursor_of(ROWS), seed, 100, 10**6).positions) for seed in (0, 1))
    assert len(first & second) < 15


def test_distinct_rows_are_weighted_by_their_copies_in_any_order():
    cursor = cursor_of(ROWS, 100)
    copies = Counter(map(tuple, coded(cursor)))
    sample = draw_distinct(cursor, 0, 50, 10**6)
    assert sample.weights.tolist() == [copies[row] for row in contents(sample)]
    assert contents(draw_distinct(cursor_of(ROWS[::-1]), 0, 50, 10**6)) == contents(sample)
