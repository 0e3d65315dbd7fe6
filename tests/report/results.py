"""Result tables counted in plain Python."""

from collections import Counter

import pyarrow as pa


def profiles_of(*clusters):
    """The profiles table for clusters given as lists of rows, a row being a dict."""
    total = sum(map(len, clusters))
    overall = Counter(item for rows in clusters for row in rows for item in row.items())
    return pa.Table.from_pylist(
        [
            {
                "cluster_id": number,
                "attribute": item[0],
                "value": item[1],
                "count": count,
                "share": count / len(rows),
                "overall_share": overall[item] / total,
                "lift": count / len(rows) / (overall[item] / total),
            }
            for number, rows in enumerate(clusters, 1)
            for item, count in Counter(item for row in rows for item in row.items()).items()
        ]
    )
