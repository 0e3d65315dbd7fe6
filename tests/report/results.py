"""Result tables counted in plain Python."""

from collections import Counter

import numpy as np
import pyarrow as pa

from streamclust.databases.catalog import Column, Kind
from streamclust.engine.result.counts import ProfileIndex
from streamclust.engine.result.examples import Examples
from streamclust.source.bins import bins_at
from streamclust.source.plan import Field, Plan, Use
from streamclust.source.reasons import Reason


def counts_of(*clusters, **options):
    return result_of(*clusters, **options)[0]


def result_of(*clusters, edges=None, few_numbers=()):
    """The counts and examples of clusters given as lists of rows: dicts, or lists for baskets."""
    baskets = isinstance(clusters[0][0], list)
    bins = {name: bins_at(at, whole=True) for name, at in (edges or {}).items()}

    def items(row):
        if baskets:
            return [("items", item) for item in row]
        binned = {n: bins[n].names[sum(row[n] >= e for e in bins[n].edges)] for n in bins}
        return (row | binned).items()

    total = sum(map(len, clusters))
    overall = Counter(item for rows in clusters for row in rows for item in items(row))
    profiles = [
        {"cluster_id": number, "attribute": name, "value": value, "share": count / len(rows)}
        | {"overall_share": overall[name, value] / total}
        for number, rows in enumerate(clusters, 1)
        for (name, value), count in Counter(item for row in rows for item in items(row)).items()
    ]
    fields = [
        Field(
            Column(name, "text", Kind.TEXT),
            Use.BINS if name in bins else Use.CATEGORY,
            Reason.FEW_NUMBERS if name in few_numbers else "",
            bins.get(name),
        )
        for name in sorted({name for name, _ in overall})
    ]
    plan = Plan([], fields, {}, [], baskets, None, keep_missing=False)
    sizes = dict(enumerate(map(len, clusters), 1))
    names = [field.column.name for field in fields]
    codes = {item: code for code, item in enumerate(overall)}
    rows = [[codes[item] for item in items(row)] for own in clusters for row in own]
    examples = Examples(
        words=pa.table(
            {"attribute": [names.index(n) for n, _ in codes], "value": [v for _, v in codes]}
        ),
        items=np.concatenate(rows),
        lengths=np.array(list(map(len, rows))),
        numbers=np.empty((len(rows), 0)),
        ids=np.repeat(list(sizes), list(sizes.values())),
    )
    return ProfileIndex.of([pa.Table.from_pylist(profiles)], sizes, plan, 0), examples
