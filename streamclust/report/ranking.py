"""How much each column separates the clusters: Cramér's V, less what chance would give.

V² = (χ² ÷ n − (k − 1)(r − 1) ÷ (n − 1)) ÷ (min(k, r) − 1), for n rows, k clusters and r values, of
which "missing" is one (after Bergsma 2013). An item is a column with two values, there or not.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.engine.result.counts import ProfileIndex

_MIN_STRENGTH_TO_MATTER = 0.1  # Cohen's "small"
_MAX_RANKED_ITEMS = 20


@dataclass(frozen=True)
class Separation:
    name: str  # of a column; for baskets, of an item
    strength: float  # from 0, the same mix in every cluster, to 1
    matters: bool
    title: str  # what users read


def rank_columns(values: pa.Table, counts: ProfileIndex, baskets: bool) -> list[Separation]:
    """`values` has each attribute and value with its `overall_share`, and its `squares`.

    Those are the sum over the clusters of their share × the square of the value's share in them.
    """
    found: list[tuple[str, float]] = []
    values = values.filter(pc.field("overall_share") > 0)
    values = values.sort_by([("attribute", "ascending"), ("value", "ascending")])
    for column, attribute in enumerate(counts.attributes):
        own = values.filter(pc.equal(values["attribute"], attribute.name))
        share = own["overall_share"].to_numpy()
        squares = own["squares"].to_numpy()
        if attribute.single:
            missing = counts.sizes - counts.known[:, column]
            gaps = (missing / counts.sizes) @ missing / max(missing.sum(), 1)
            phi_squared = (squares / share).sum() + gaps - 1
            levels = len(own) + 1 if missing.any() else len(own)
            found.append((attribute.name, _cramer(phi_squared, levels, counts)))
            continue
        phi_squared = (squares - share**2) / (share - share**2).clip(1e-12)
        by_item = _cramer(phi_squared, 2, counts)
        if baskets:
            best = np.argsort(-by_item, kind="stable")[:_MAX_RANKED_ITEMS]
            found += zip(own["value"].take(best).to_pylist(), by_item[best], strict=True)
        else:  # a list separates as well as its best item
            found.append((attribute.name, by_item.max(initial=0)))
    found.sort(key=lambda pair: -pair[1])
    titles = {} if baskets else {each.name: each.title for each in counts.attributes}
    return [
        Separation(name, float(v), bool(v >= _MIN_STRENGTH_TO_MATTER), titles.get(name, name))
        for name, v in found
    ]


def _cramer(phi_squared: Any, values: int, counts: ProfileIndex) -> Any:
    clusters = len(counts.ids)
    chance = (clusters - 1) * (values - 1) / max(counts.rows / counts.unit - 1, 1)
    room = max(min(clusters, values) - 1, 1)
    return np.sqrt(np.clip((phi_squared - chance) / room, 0, 1).round(12))
