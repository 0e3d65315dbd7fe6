"""The overview of a model file, from the rows that its result tables would have."""

import math

import pyarrow as pa
import pyarrow.compute as pc

from streamclust.algorithms.core.batches import slots_by_id
from streamclust.engine.publish.tables import captioned_rows
from streamclust.engine.result.profiles import profile_rows
from streamclust.engine.summarising import weights_summary, with_origin
from streamclust.model import Model
from streamclust.report.overview import Median, Overview
from streamclust.report.overviewing import Tables, make_overview
from streamclust.store.summary import Summary


def model_overview(model: Model, name: str, limit: int, traits: int, only: int | None) -> Overview:
    binned = model.profiles.in_bins(model.plan)
    profiles = pa.concat_tables(profile_rows(binned, model.plan, model.medians))
    slots = slots_by_id(binned.counts.ids)[profiles["cluster_id"].to_numpy()]
    squares = binned.counts.shares[slots] * profiles["share"].to_numpy() ** 2
    values = profiles.append_column("squares", [squares]).filter(pc.field("value").is_valid())
    values = values.group_by(["attribute", "value", "overall_share"]).aggregate(
        [("squares", "sum")]
    )
    clusters = captioned_rows(model, binned.counts, shown=None)
    tables = Tables(
        clusters=clusters.sort_by([("size", "descending"), ("cluster_id", "ascending")]),
        profiles=[profiles],
        values=values.rename_columns({"squares_sum": "squares"}),
        medians=lambda ids: {number: _medians(model, number) for number in ids},
    )
    rows = sum(model.sizes.values())
    summary = Summary(
        "complete", name=name, algorithm=model.parameters.algorithm, rows=rows, sizes=model.sizes
    )
    if weights := binned.counts.weights:
        summary.row_weights = weights_summary(str(model.parameters.row_weight), weights)
    summary = with_origin(summary, model.origin, binned.counts, advice=None)
    return make_overview(tables, model.plan, summary, model, [], limit, traits, only)


def _medians(model: Model, cluster_id: int) -> dict[str, Median]:
    if model.medians is None:
        return {}
    own = model.medians[model.ids.tolist().index(cluster_id)].tolist()
    columns = zip(model.plan.measures, own, model.medians[-1].tolist(), strict=True)
    return {f.column.name: Median(a, b) for f, a, b in columns if not math.isnan(a)}
