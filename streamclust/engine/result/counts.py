"""The profiles, laid out so that the rows that meet a condition can be counted in any cluster.

Items are numbered by column, and within a column of numbers in ascending order. So a value and a
range are both a span of items, and a count is a difference of running totals.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.engine.result.attributes import Attribute
from streamclust.engine.weighting import GRAIN_BITS
from streamclust.source.plan import Plan

Ints = NDArray[np.int64]

_ALWAYS_KEPT_SHARE = 0.01  # an item this common overall keeps its count in every cluster
_GRAIN_BITS = GRAIN_BITS + 2  # of the total weight: finer than the grains that were added up


@dataclass(frozen=True)
class ProfileIndex:
    ids: Ints  # ascending; a cluster's *slot* is its place here
    sizes: Ints
    attributes: Sequence[Attribute]
    known: Ints  # by slot and attribute: the rows that have a value
    totals: Ints  # by item
    keys: Ints  # slot × items + item, ascending
    counts: Ints  # by key
    unit: float = (
        1  # what one row counts. Weights are counted in fine grains, to stay whole numbers.
    )

    @classmethod
    def of(
        cls,
        profiles: Iterable[pa.Table],
        sizes: Mapping[int, float],
        plan: Plan,
        least_share: float,
        unit: float | None = None,
    ) -> Self:
        """From rows of `<name>_profiles`.

        To bound the memory, a rare item is dropped where its share is below `least_share`.
        If there is a `unit`, the sizes are weights, and so much of them counts as one row.
        """
        ids = np.array(sorted(sizes), np.int64)
        weights = np.array([sizes[number] for number in ids.tolist()], np.float64)
        grains = 2.0 ** (_GRAIN_BITS - math.frexp(weights.sum())[1]) if unit else 1
        cluster_sizes = np.rint(weights * grains).astype(np.int64).clip(min=1)
        single = ~np.array(plan.multivalued)
        known = np.where(single, 0, cluster_sizes[:, None])
        names = pa.array([field.column.name for field in plan.fields])
        is_measure = np.array([field.is_measure for field in plan.fields])
        kept = []
        for batch in profiles:
            # Not as an expression, for which Arrow would load its whole query engine.
            is_planned = pc.is_in(batch["attribute"], names)
            rows = batch.filter(pc.and_(is_planned, pc.is_in(batch["cluster_id"], pa.array(ids))))
            slots = np.searchsorted(ids, rows["cluster_id"].to_numpy())
            columns = pc.index_in(rows["attribute"], names).to_numpy()
            counts = np.rint(rows["share"].to_numpy() * cluster_sizes[slots]).astype(np.int64)
            overall = rows["overall_share"].to_numpy()
            is_value = rows["value"].is_valid().to_numpy()
            np.add.at(known, (slots, columns), counts * (is_value & single[columns]))
            wanted = (counts >= least_share * cluster_sizes[slots]) | (
                overall >= _ALWAYS_KEPT_SHARE
            )
            wanted = (wanted | is_measure[columns]) & (is_value | ~single[columns])
            totals = np.rint(overall * np.rint(weights * grains).sum()).astype(np.int64)
            pairs = {"slot": slots, "column": columns, "count": counts, "total": totals}
            kept.append(pa.table(pairs | {"value": rows["value"]}).filter(wanted))
        every = pa.concat_tables(kept).sort_by("column")
        attributes, items = _number_items(every, plan)
        totals = np.zeros(attributes[-1].end, np.int64)
        totals[items] = every["total"].to_numpy()
        keys = every["slot"].to_numpy() * len(totals) + items
        order = np.argsort(keys)
        counts = every["count"].to_numpy()[order]
        row = (unit or 1) * grains
        return cls(ids, cluster_sizes, attributes, known, totals, keys[order], counts, row)

    @cached_property
    def rows(self) -> int:
        """All clusters' sizes together."""
        return int(self.sizes.sum())

    @cached_property
    def all_known(self) -> Ints:
        return np.asarray(self.known.sum(axis=0))

    @cached_property
    def columns(self) -> Ints:
        """Each item's attribute."""
        return np.repeat(np.arange(len(self.attributes)), [len(a.values) for a in self.attributes])

    @cached_property
    def column_of(self) -> dict[str, int]:
        """By the attribute's name."""
        return {attribute.name: at for at, attribute in enumerate(self.attributes)}

    @cached_property
    def has_items(self) -> NDArray[np.bool_]:
        """By attribute."""
        return np.array([attribute.items for attribute in self.attributes])

    @cached_property
    def stand_alone(self) -> NDArray[np.bool_]:
        """Which items are traits by themselves.

        Numbers are not, as they merge into ranges. Nor is `false` in a one-hot table: it is a lack.
        """
        alone = np.array([a.yes in (None, v) for a in self.attributes for v in a.values], np.bool_)
        for attribute in self.attributes:
            if attribute.has_ranges:
                alone[attribute.start :][: attribute.ordered] = False
        return alone

    @cached_property
    def lackable(self) -> NDArray[np.bool_]:
        """Which items' lack is a trait. Of two values, naming the other one says it better."""
        is_either_or = [a.single and not a.items and len(a.values) <= 2 for a in self.attributes]
        return np.asarray(self.stand_alone & ~np.array(is_either_or)[self.columns])

    def within(self, slots: Any, starts: Any, ends: Any) -> Ints:
        """How often the items of each span occur in each cluster. The arguments broadcast."""
        offsets = slots * len(self.totals)
        first = np.searchsorted(self.keys, offsets + starts)
        last = np.searchsorted(self.keys, offsets + ends)
        return np.asarray(self._running[last] - self._running[first])

    def overall(self, starts: Any, ends: Any) -> Ints:
        return np.asarray(self._running_totals[ends] - self._running_totals[starts])

    @cached_property
    def _running(self) -> Ints:
        return np.append(0, self.counts.cumsum())

    @cached_property
    def _running_totals(self) -> Ints:
        return np.append(0, self.totals.cumsum())


def _number_items(pairs: pa.Table, plan: Plan) -> tuple[list[Attribute], Ints]:
    """The attributes with their values in order, and each pair's item."""
    bounds = np.searchsorted(pairs["column"].to_numpy(), np.arange(len(plan.fields) + 1))
    values = [pairs["value"][start:end] for start, end in pairwise(bounds)]
    attributes = Attribute.all_of(plan, [each.unique().to_pylist() for each in values])
    items = [
        pc.index_in(own, pa.array(attribute.values, pa.string())).to_numpy() + attribute.start
        for attribute, own in zip(attributes, values, strict=True)
    ]
    return attributes, np.concatenate(items).astype(np.int64)
