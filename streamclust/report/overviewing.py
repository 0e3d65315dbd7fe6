"""Making an Overview, from the result tables of a job or their like for a model file."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from streamclust.engine.result.counts import ProfileIndex
from streamclust.engine.row_sample import sample_rate
from streamclust.model import Model
from streamclust.report.overview import Median, Night, Overview, read_clusters
from streamclust.report.ranking import rank_columns
from streamclust.source.plan import Plan
from streamclust.store.summary import Summary
from streamclust.util.errors import UsageError
from streamclust.util.figures import first_few

# Rarer values are never telling, and without them a profile has a bounded length.
LEAST_SHARE = 0.001


class Tables(NamedTuple):
    clusters: pa.Table  # the largest first
    profiles: Iterable[pa.Table]
    values: pa.Table  # as `rank_columns` takes them
    medians: Callable[[Sequence[int]], dict[int, dict[str, Median]]]  # by id and column


def make_overview(
    tables: Tables,
    plan: Plan,
    summary: Summary,
    model: Model | None,
    nights: Sequence[Night],
    limit: int,
    traits: int,
    only: int | None,
) -> Overview:
    """Of the `limit` largest clusters, or `only` one."""
    every = tables.clusters
    ids = every["cluster_id"].to_pylist()
    if not ids:
        raise UsageError(f"{summary.name!r} has no clusters: its source had no items.")
    if only is not None and only not in ids:
        shown = first_few(sorted(ids), 20)
        raise UsageError(f"{summary.name!r} has no cluster {only}. Choose from {shown}.")
    clusters = every[:limit] if only is None else every.slice(ids.index(only), 1)
    weights = summary.row_weights
    amounts = every["share"].to_numpy() * weights["total"] if weights else every["size"].to_numpy()
    sizes = dict(zip(ids, amounts.tolist(), strict=True))
    unit = weights["unit"] if weights else None
    counts = ProfileIndex.of(tables.profiles, sizes, plan, LEAST_SHARE, unit)
    medians = tables.medians(clusters["cluster_id"].to_pylist())
    only_items = plan.baskets and len(plan.fields) == 1
    stability = summary.cluster_stability
    return Overview(
        name=summary.name or "",
        rows=sum(every["size"].to_pylist()),
        cluster_count=len(every),
        clusters=read_clusters(clusters, counts, medians, stability, traits, model),
        counts=counts,
        ranking=rank_columns(tables.values, counts, only_items) if len(ids) > 1 else [],
        medians={name: m.overall for own in medians.values() for name, m in own.items()},
        sampled_medians=any(medians.values()) and sample_rate(summary.rows, plan) < 1,
        baskets=plan.baskets,
        ranks_items=only_items,
        unassigned=summary.unassigned,
        algorithm=summary.algorithm or "",
        fitted_at=summary.fitted_at or "",
        refit_advised=summary.refit_advised,
        model=summary.model,
        structure=summary.structure,
        stability=summary.stability,
        nights=nights,
        row_weights=weights,
    )
