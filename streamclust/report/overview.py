"""What `describe` and `report` show, as plain data worked out from the result tables."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from streamclust.engine.result.labels import brief, distinctive, term

PAGE_CLUSTERS, PAGE_TRAITS = 500, 6  # the report has a card for the largest
HISTOGRAM_ITEMS = 100
FAINT = 0.05  # a Cohen's h that nobody would notice: 52.5% against 50%


@dataclass(frozen=True)
class Trait:
    """A value that sets a cluster apart."""

    attribute: str
    value: str | None
    text: str
    brief: str  # the text, cut to fit a narrow place
    count: int
    share: float
    overall_share: float
    lift: float


@dataclass(frozen=True)
class Cluster:
    id: int
    label: str
    size: int
    share: float
    width: int
    area: int
    traits: list[Trait]  # the most distinctive first
    histogram: list[int]  # the occurrences of its commonest items, descending


@dataclass(frozen=True)
class Pass:
    moved: int
    score: float
    clusters: int


@dataclass(frozen=True)
class Night:
    """A run that published, and each cluster's size after it."""

    finished: datetime
    sizes: dict[int, int]


@dataclass(frozen=True)
class Overview:
    """A job's largest clusters. `rows` and `cluster_count` count the others too."""

    name: str
    rows: int
    cluster_count: int
    clusters: list[Cluster]
    profiles: pa.Table = field(repr=False)
    unassigned: int = 0
    algorithm: str = ""
    score_name: str = "score"
    passes: Sequence[Pass] = ()
    nights: Sequence[Night] = ()

    @property
    def other_clusters(self) -> int:
        return self.cluster_count - len(self.clusters)

    @property
    def other_rows(self) -> int:
        return self.rows - sum(cluster.size for cluster in self.clusters)


def read_clusters(
    clusters: pa.Table, profiles: pa.Table, bare: Collection[str], traits: int
) -> list[Cluster]:
    """Join rows of `<name>_clusters` to their rows of `<name>_profiles`."""
    best = distinctive(profiles, traits)
    # A value seen once in a cluster of several rows is an accident, however rare elsewhere.
    repeated = (pc.field("count") > 1) | (pc.field("share") == 1)
    found: dict[int, list[Trait]] = {number: [] for number in clusters["cluster_id"].to_pylist()}
    for row in best.filter(repeated & (pc.field("distinction") >= FAINT)).to_pylist():
        number, _ = row.pop("cluster_id"), row.pop("distinction")
        item = row["attribute"], row["value"], bare
        found[number].append(Trait(text=term(*item), brief=brief(*item), **row))
    return [
        Cluster(
            id=row["cluster_id"],
            label=row["label"] or "",
            size=row["size"],
            share=row["share"],
            width=row["width"],
            area=row["area"],
            traits=found[row["cluster_id"]],
            histogram=_histogram(profiles, row["cluster_id"]),
        )
        for row in clusters.to_pylist()
    ]


def _histogram(profiles: pa.Table, number: int) -> list[int]:
    counts = profiles["count"].filter(pc.equal(profiles["cluster_id"], number))
    return list(counts.sort("descending")[:HISTOGRAM_ITEMS].to_pylist())
