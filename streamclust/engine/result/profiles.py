"""The rows of `<name>_clusters` and `<name>_profiles`, from counts over whole bins."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.engine.result.counts import ProfileIndex
from streamclust.engine.result.labels import label_clusters
from streamclust.engine.result.terms import still_true
from streamclust.model.labels import Label
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Profiles
from streamclust.util.streams import release_unused

_PAIRS_AT_ONCE = 65_536
# Labels ignore an item with a smaller share of its cluster. Many clusters raise it, to save memory.
_LEAST_SHARE_FOR_EACH_CLUSTER = 0.0002
_LEAST_SHARE_AT_MOST = 0.03


def profile_rows(
    binned: Profiles, plan: Plan, medians: NDArray[np.float64] | None = None
) -> Iterator[pa.Table]:
    """One row for each (cluster, item) pair that occurs, a bounded number at a time."""
    vocabulary = binned.vocabulary
    weighted = binned.counts.weighted
    sizes = weighted.sizes
    columns = vocabulary.words["attribute"].to_numpy()
    single = ~np.array(plan.multivalued)
    is_value = vocabulary.words["value"].is_valid().to_numpy()
    known = np.where(single, 0.0, sizes[:, None])
    item_totals = np.zeros(len(vocabulary))
    for slots, items, _, weights in _pairs(binned.counts):
        is_counted = (is_value & single[columns])[items]
        np.add.at(known, (slots, columns[items]), np.where(is_counted, weights, 0))
        np.add.at(item_totals, items, weights)
    if not binned.counts.weights:  # with the rows that a model file leaves without a cluster
        item_totals = vocabulary.counts.astype(np.float64)
    by_field = np.full((len(sizes) + 1, len(plan.fields)), np.nan)
    if medians is not None:
        by_field[:, [field.is_measure for field in plan.fields]] = medians
    attributes = pa.array([field.column.name for field in plan.fields])
    all_known = known.sum(0)
    for slots, items, counts, weights in _pairs(binned.counts):
        totals = item_totals[items]
        own = columns[items]
        share = _ratio(weights, sizes[slots])
        overall = totals / sizes.sum()
        counted = np.where(is_value[items] | ~single[own], 1, np.nan)
        known_share = counted * _ratio(weights, known[slots, own])
        overall_known_share = counted * _ratio(totals, all_known[own])
        optional = {
            "share_where_known": known_share,
            "overall_share_where_known": overall_known_share,
            "lift_where_known": _ratio(known_share, overall_known_share),
            "median": by_field[slots, own],
            "overall_median": by_field[-1, own],
        }
        nullable = {name: pa.array(each, mask=np.isnan(each)) for name, each in optional.items()}
        yield pa.table(
            {
                "cluster_id": binned.counts.ids[slots],
                "attribute": attributes.take(own),
                "value": vocabulary.words["value"].take(items),
                "count": counts,
                "share": share,
                "overall_share": overall,
                "lift": _ratio(share, overall),
                **nullable,
            }
        )


def index_for_labels(binned: Profiles, plan: Plan) -> ProfileIndex:
    """At least one cluster must have rows."""
    counts = binned.counts
    sizes = counts.weighted.sizes_by_id
    least_share = min(_LEAST_SHARE_FOR_EACH_CLUSTER * len(sizes), _LEAST_SHARE_AT_MOST)
    weights = dict.fromkeys(counts.sizes_by_id, 0) | sizes
    unit = counts.weights.unit if counts.weights else None
    index = ProfileIndex.of(profile_rows(binned, plan), weights, plan, least_share, unit)
    release_unused()  # Arrow would hold on to what the profiles took
    return index


def generate_labels(binned: Profiles, plan: Plan, last: Mapping[int, Label]) -> dict[int, Label]:
    """From the counts alone."""
    if not binned.counts.sizes.any():
        return {}
    index = index_for_labels(binned, plan)
    return label_clusters(index, still_true(index, last), last, examples=None)


def cluster_rows(
    counts: ClusterCounts, labels: Mapping[int, str], last: Mapping[int, str]
) -> pa.Table:
    """`last` has the labels that the last run generated."""
    slots = np.flatnonzero(counts.sizes)
    slots = slots[np.argsort(counts.ids[slots])]
    ids = counts.ids[slots].tolist()
    sizes = counts.sizes[slots]
    return pa.table(
        {
            "cluster_id": counts.ids[slots],
            "size": sizes,
            "share": counts.shares[slots],
            "width": counts.widths[slots],
            "area": counts.areas[slots],
            "label": pa.array([labels[number] for number in ids], pa.string()),
            "last_generated": pa.array([last.get(number) for number in ids], pa.string()),
        }
    )


def _pairs(counts: ClusterCounts) -> Iterator[tuple[NDArray[Any], ...]]:
    """The slots, items, counts and weights of the (cluster, item) pairs, some at a time."""
    ends = np.cumsum(counts.widths)
    for first in range(0, len(counts.items), _PAIRS_AT_ONCE):
        some = slice(first, first + _PAIRS_AT_ONCE)
        items = counts.items[some].astype(np.int64)
        slots = np.searchsorted(ends, first + np.arange(len(items)), side="right")
        weights = counts.weighted.counts[some].astype(np.float64)
        yield slots, items, counts.counts[some].astype(np.int64), weights


def _ratio(parts: NDArray[Any], wholes: NDArray[Any]) -> NDArray[np.float64]:
    """0 for a part of nothing."""
    return np.asarray(parts / np.where(wholes == 0, 1, wholes))
