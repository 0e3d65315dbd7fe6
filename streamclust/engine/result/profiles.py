"""The rows of `<name>_clusters` and `<name>_profiles`, from features over whole bins."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamclust.algorithms.base import Arrays
from streamclust.engine.result.labels import LABEL_TERMS, SPARE_TERMS, default_labels, distinction
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary, features_in_bins

_PAIRS_AT_ONCE = 200_000


def profile_rows(features: Arrays, vocabulary: Vocabulary, plan: Plan) -> Iterator[pa.Table]:
    """One row for each (cluster, item) pair that occurs, a bounded number at a time."""
    sizes, ends = features["sizes"], np.cumsum(features["widths"])
    attributes = pa.array([field.column.name for field in plan.fields])
    for first in range(0, len(features["items"]), _PAIRS_AT_ONCE):
        part = slice(first, first + _PAIRS_AT_ONCE)
        words = vocabulary.words.take(features["items"][part])
        slots = np.searchsorted(ends, first + np.arange(len(words)), side="right")
        counts = features["counts"][part].astype(np.int64)
        share, overall = counts / sizes[slots], words["count"].to_numpy() / sizes.sum()
        yield pa.table(
            {
                "cluster_id": features["ids"][slots],
                "attribute": attributes.take(words["attribute"]),
                "value": words["value"],
                "count": counts,
                "share": share,
                "overall_share": overall,
                "lift": share / overall,
            }
        )


def generate_labels(features: Arrays, vocabulary: Vocabulary, plan: Plan) -> dict[str, str]:
    """By cluster id as text, which is how JSON keeps it."""
    features, vocabulary = features_in_bins(features, vocabulary, plan)
    leading = [_leading(rows) for rows in profile_rows(features, vocabulary, plan)]
    bare = [plan.fields[0].column.name] if plan.baskets else []
    labels = default_labels(pa.concat_tables(leading), bare) if leading else {}
    return {str(cluster_id): label for cluster_id, label in labels.items()}


def cluster_rows(features: Arrays, labels: dict[str, str], last: dict[str, str]) -> pa.Table:
    """`last` has the labels that the last run generated."""
    slots = np.flatnonzero(features["sizes"])
    slots = slots[np.argsort(features["ids"][slots])]
    ids, sizes = features["ids"][slots], features["sizes"][slots]
    counted = np.concatenate([[0], np.cumsum(features["counts"], dtype=np.int64)])
    areas = np.diff(counted[np.cumsum(features["widths"], dtype=np.int64)], prepend=0)
    return pa.table(
        {
            "cluster_id": ids,
            "size": sizes,
            "share": sizes / max(sizes.sum(), 1),
            "width": features["widths"][slots],
            "area": areas[slots],
            "label": pa.array([labels[str(id)] for id in ids], pa.string()),
            "last_generated": pa.array([last.get(str(id)) for id in ids], pa.string()),
        }
    )


def _leading(rows: pa.Table) -> pa.Table:
    """Each cluster's rows that a label could be made of."""
    ids = rows["cluster_id"].to_numpy()
    order = np.lexsort((-distinction(rows), ids))
    rank = np.arange(len(ids)) - np.searchsorted(ids[order], ids[order])
    return rows.take(order[rank < 2 * (LABEL_TERMS + SPARE_TERMS)])
