from collections import Counter

import numpy as np
import pytest

from streamclust.algorithms.core.batches import relabelled, take
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.algorithms.core.cursor import DataStats
from streamclust.algorithms.core.features import Difference, Features
from streamclust.util.errors import LimitError
from tests.algorithms import oracles
from tests.algorithms.data import baskets, coded, cursor_of, pairs_of, recount, summary


def labelled(seed, slots=40):
    cursor = cursor_of([row for row in baskets(600, 200, seed) if row], batch_size=64)
    cursor.rows.labels[:] = np.random.default_rng(seed).integers(-1, slots, cursor.stats.rows)
    return cursor


def census_of(items):
    return DataStats(items, items, np.ones(items, int), np.zeros(items, np.int32), np.ones(1, bool))


def fill(features, slot, items):
    sizes = np.bincount([slot])
    features.apply(Difference(np.full(len(items), slot), items, np.ones(len(items), int), sizes))


@pytest.mark.parametrize("seed", range(3))
def test_features_equal_a_count_in_plain_python(seed, any_layout):
    cursor = labelled(seed)
    clusters = oracles.clusters_of(coded(cursor), cursor.rows.labels.tolist())
    counts = [oracles.histogram(cluster) for cluster in clusters.values()]
    features = recount(cursor)
    assert features.sizes.tolist() == [len(cluster) for cluster in clusters.values()]
    assert features.areas.tolist() == [count.total() for count in counts]
    assert features.widths.tolist() == [len(count) for count in counts]
    assert features.squares.tolist() == [sum(n * n for n in count.values()) for count in counts]
    assert list(zip(*pairs_of(features), strict=True)) == [
        (slot, *pair) for slot, count in enumerate(counts) for pair in sorted(count.items())
    ]
    assert features.fit(cursor.rows).tolist() == [
        sum(counts[slot][item] for item in row) / len(clusters[slot]) if slot >= 0 else 0
        for row, slot in zip(coded(cursor), cursor.rows.labels, strict=True)
    ]


def test_stored_arrays_keep_their_format():
    cursor = cursor_of(["ab", "a", "ac", "a"])
    cursor.rows.labels[:] = [0, 0, 2, -1]
    stored = {
        "sizes": [2, 0, 1],
        "ids": [7, 0, 0],
        "widths": [2, 0, 2],
        "items": [0, 1, 0, 2],
        "counts": [2, 1, 1, 1],
    }
    opened = Features.of(
        ClusterCounts(**{k: np.array(v) for k, v in stored.items()}), cursor.stats, 2**20
    )
    assert summary(opened) == summary(recount(cursor))
    assert {name: array.tolist() for name, array in opened.counts().arrays.items()} == stored


def test_differences_of_shards_add_up(any_layout):
    cursor = labelled(1)
    before, original = recount(cursor), cursor.rows.labels.copy()
    final, total = original.copy(), before.copy()
    for shard in np.array_split(np.arange(len(original)), 3):
        final[shard] = np.random.default_rng(shard[0]).integers(-1, 50, len(shard))
        cursor.rows.labels[:] = original
        cursor.rows.labels[shard] = final[shard]
        total.apply(recount(cursor, 50).since(before))
    cursor.rows.labels[:] = final
    assert summary(total) == summary(recount(cursor, 50))


def test_relabelling_merges_and_drops_clusters(any_layout):
    cursor = labelled(2)
    features = recount(cursor)
    relabel = np.random.default_rng(0).integers(-1, 12, features.slots).astype(np.int32)
    features.relabel(relabel)
    cursor.rows.labels[:] = relabelled(cursor.rows.labels, relabel)
    assert summary(features) == summary(recount(cursor))


def test_a_merge_keeps_the_id_of_its_largest_part_that_has_one():
    cursor = cursor_of(["a"] * 7)
    cursor.rows.labels[:] = [0, 1, 1, 2, 2, 2, 3]
    features = recount(cursor)
    features.ids = [5, 6, 0, 8]
    features.relabel(np.array([1, 1, 1, 0], np.int32))
    assert features.ids.tolist() == [8, 6]
    features.add_copies(take(cursor.rows, np.array([0])), np.array([-1]))
    assert features.ids.tolist() == [0, 6]


def test_nothing_overflows_or_drifts_at_four_billion_rows(any_layout):
    cursor = cursor_of([list(range(22))])
    cursor.rows.labels[:] = 0
    features, rows = Features(cursor.stats, 2**20), 3_999_999_999
    features.add_copies(cursor.rows, np.array([rows]))
    features.add(cursor.rows)
    features = Features.of(features.counts(), cursor.stats, 2**20)
    assert Counter(features.counts().counts.tolist()) == {rows + 1: 22}
    assert features.squares.tolist() == [float(22 * (rows + 1) ** 2)]
    features.add_copies(cursor.rows, np.array([-rows]))
    assert summary(features) == summary(recount(cursor))


def test_memory_follows_the_pairs_that_occur():
    sparse, full = Features(census_of(100_000), 2**28), Features(census_of(10_000), 2**28)
    for slot in range(1000):
        fill(sparse, slot, np.arange(100) + 100 * slot)
        fill(full, slot, np.arange(10_000))
    assert sparse.nbytes < 12e6
    assert full.nbytes < 43e6


def test_outgrowing_the_budget_is_an_error_that_names_the_cure():
    features = Features(census_of(10_000), 2**20)
    with pytest.raises(LimitError, match=r"--memory.*--max-clusters"):
        for slot in range(100):
            fill(features, slot, np.arange(10_000))
    assert features.nbytes <= 2**20
