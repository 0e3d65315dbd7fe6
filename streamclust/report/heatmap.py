"""The share of each telling value in each cluster."""

from dataclasses import dataclass
from math import asin, sqrt

import pyarrow as pa
import pyarrow.compute as pc

from streamclust.report.overview import Cluster, Trait

CLUSTERS = 24
VALUES = 36


@dataclass(frozen=True)
class Cell:
    share: float
    tone: int  # from -4, far rarer than overall, to 4, far commoner


@dataclass(frozen=True)
class HeatMap:
    clusters: list[Cluster]
    rows: list[tuple[Trait, list[Cell]]]


def heat_map(clusters: list[Cluster], profiles: pa.Table) -> HeatMap:
    clusters = clusters[:CLUSTERS]
    traits = _telling_values(clusters)
    values = pa.array([trait.value for trait in traits], profiles["value"].type)
    shares = {
        (row["cluster_id"], row["attribute"], row["value"]): row["share"]
        for row in profiles.filter(pc.is_in(profiles["value"], values)).to_pylist()
    }

    def cell(cluster: Cluster, trait: Trait) -> Cell:
        share = shares.get((cluster.id, trait.attribute, trait.value), 0.0)
        h = 2 * (asin(sqrt(share)) - asin(sqrt(trait.overall_share)))
        steps = sum(abs(h) >= edge for edge in (0.15, 0.4, 0.8, 1.3))
        return Cell(share, steps if h > 0 else -steps)

    return HeatMap(clusters, [(trait, [cell(c, trait) for c in clusters]) for trait in traits])


def _telling_values(clusters: list[Cluster]) -> list[Trait]:
    """Clusters take turns to name their best values. Listed by cluster, these form a diagonal."""
    turns = [
        (rank, place, trait)
        for place, cluster in enumerate(clusters)
        for rank, trait in enumerate(cluster.traits[:4])
    ]
    named: dict[tuple[str, str | None], tuple[int, Trait]] = {}
    for _, place, trait in sorted(turns, key=lambda turn: turn[:2]):
        if len(named) < VALUES:
            named.setdefault((trait.attribute, trait.value), (place, trait))
    return [trait for _, trait in sorted(named.values(), key=lambda entry: entry[0])]
