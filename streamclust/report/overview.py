"""What `describe` and `report` show, as plain data worked out from the result tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.algorithms.auto.constants import FIRM_CLUSTER
from streamclust.engine.result.attributes import Test
from streamclust.engine.result.counts import ProfileIndex
from streamclust.engine.result.level_labels import Leaning, notable_leanings
from streamclust.engine.result.traits import Traits, find_traits, leading
from streamclust.model import Model
from streamclust.report.ranking import Separation
from streamclust.store.summary import RowWeights, advice_text, day_of, weights_text
from streamclust.util.figures import ASCII, first_few

PAGE_CLUSTERS = 500  # the report has a profile for the largest
PAGE_TRAITS = 6
PAGE_NIGHTS = 31  # the latest run, and a month before it
HISTOGRAM_ITEMS = 100
FAINT = 0.1  # a Cohen's h that nobody would notice: 55% against 50%

_MAX_CANDIDATE_TRAITS = 200
_VERDICTS = {
    "natural": "It found natural groups: the rows fell into them by themselves.",
    "reproducible": "It found no natural groups with gaps between them, but its segments were "
    "reproducible: clustering other samples of the rows found them again.",
    "weak": "Its segments are one convenient division among several: clustering other samples "
    "of the rows drew other borders. Rely only on those with a high stability.",
    "none": "The rows showed no groups, so any border between segments is arbitrary.",
}


class Median(NamedTuple):
    own: float
    overall: float


@dataclass(frozen=True)
class Trait:
    """A condition that sets a cluster apart."""

    attribute: str
    test: str  # is, is_not, present or missing
    value: str | None  # a value or a range
    values: Sequence[str | None]  # those of the profiles that `value` stands for
    text: str
    brief: str  # the text, cut to fit a narrow place
    count: int  # with --row-weight, this and `among` are in rows of the cluster's mean weight
    among: int  # the rows that `share` is of: for a value, those that have one in the column
    share: float
    overall_share: float
    lift: float
    median: float | None
    overall_median: float | None
    median_texts: tuple[str, str] | None  # the two as they are shown, such as dates
    same: list[str] = field(default_factory=list)  # other columns' traits with the same counts


@dataclass(frozen=True)
class Cluster:
    id: int
    label: str
    size: int
    share: float
    width: int
    area: int
    stability: float | None
    traits: list[Trait]  # the most distinctive first
    leanings: list[Leaning]  # under a shared level: what is high or low for a row's level
    medians: dict[str, float]  # by column
    histogram: list[int]  # the occurrences of its commonest items, descending
    description: str | None  # the user's
    generated_label: str | None
    # The generated label, read as a rule. None where it was not measured.
    label_coverage: float | None  # the share of the cluster that it covers
    label_precision: float | None  # the share of what it covers that is in the cluster

    @property
    def has_generated_label(self) -> bool:
        """Some databases store it with stand-ins for our symbols."""
        generated = self.generated_label or ""
        return self.label in (generated, generated.translate(str.maketrans(ASCII)))

    def is_partial(self, trait: Trait) -> bool:
        """Whether so many rows lack a value in its column that its share needs a word on that."""
        return trait.among < 0.95 * self.size


@dataclass(frozen=True)
class Night:
    """A run that published, and each cluster's size after it."""

    run: int
    finished: datetime
    sizes: dict[int, int]
    moved: int


@dataclass(frozen=True)
class Overview:
    """A job's largest clusters. `rows` and `cluster_count` count the others too."""

    name: str
    rows: int
    cluster_count: int
    clusters: list[Cluster]
    counts: ProfileIndex = field(repr=False)
    ranking: list[Separation]
    medians: dict[str, float]  # of all clustered rows, by column
    sampled_medians: bool
    baskets: bool
    ranks_items: bool  # and not columns
    unassigned: int
    algorithm: str
    fitted_at: str
    refit_advised: str | None
    structure: str | None
    stability: float | None
    nights: Sequence[Night]
    model: str | None = None  # the checksum of the job's model file
    row_weights: RowWeights | None = None

    @property
    def weighting(self) -> str:
        """What is weighted, in plain words."""
        return weights_text(self.row_weights) if self.row_weights else ""

    @property
    def largest_share(self) -> float:
        return max(cluster.share for cluster in self.clusters) or 1

    @property
    def other_clusters(self) -> int:
        return self.cluster_count - len(self.clusters)

    @property
    def other_rows(self) -> int:
        return self.rows - sum(cluster.size for cluster in self.clusters)

    @property
    def trust(self) -> str:
        """How far the whole can be trusted, in plain words."""
        fitted = f"The model was fitted on {day_of(self.fitted_at)}."
        if self.refit_advised:
            return f"{fitted} {advice_text(self.refit_advised, self.model)}"
        if self.cluster_count == 1:
            return "No division of the rows was found: they are all one segment."
        if self.structure is None or self.stability is None:
            text = "It was not measured whether other samples give the same segments."
            if self.algorithm == "auto":
                text += " A run with --full-refresh measures it."
            return text
        text = f"{fitted} {_VERDICTS[self.structure]} Stability was {self.stability:.2f} out of 1."
        weak = [
            c.id for c in self.clusters if c.stability is not None and c.stability < FIRM_CLUSTER
        ]
        if not weak or self.structure == "none":
            return text
        return f"{text} These segments were not found again reliably: {first_few(weak, 10)}."


def read_clusters(
    clusters: pa.Table,
    counts: ProfileIndex,
    medians: Mapping[int, Mapping[str, Median]],
    stability: Mapping[int, float],
    traits: int,
    model: Model | None,
) -> list[Cluster]:
    """Rows of `<name>_clusters`, each with so many traits."""
    slots = np.searchsorted(counts.ids, clusters["cluster_id"].to_numpy())
    found = np.concatenate([_notable(each, counts) for each in find_traits(counts, np.sort(slots))])
    generated = model.labels if model else {}
    leanings = notable_leanings(model) if model else {}
    described = []
    for slot, row in zip(slots.tolist(), clusters.to_pylist(), strict=True):
        number = row["cluster_id"]
        own = medians.get(number, {})
        label = generated.get(number)
        start, end = np.searchsorted(counts.keys, np.array([slot, slot + 1]) * len(counts.totals))
        in_rows = row["size"] / counts.sizes[slot]
        commonest = np.sort(counts.counts[start:end])[::-1][:HISTOGRAM_ITEMS]
        described.append(
            Cluster(
                id=number,
                label=row["label"] or "",
                size=row["size"],
                share=row["share"],
                width=row["width"],
                area=row["area"],
                stability=stability.get(number),
                traits=list(_folded(found[found["slot"] == slot], counts, own, in_rows))[:traits],
                leanings=leanings.get(number, [])[:traits],
                medians={name: median.own for name, median in own.items()},
                histogram=np.rint(commonest * in_rows).astype(int).tolist(),
                description=row.get("description") or None,
                generated_label=label.text if label else None,
                label_coverage=label.coverage if label else None,
                label_precision=label.precision if label else None,
            )
        )
    return described


def _notable(traits: Traits, counts: ProfileIndex) -> Traits:
    # A value seen once in a cluster of several rows is an accident, however rare elsewhere.
    is_accident = (traits["count"] <= counts.unit) & (traits["among"] != counts.unit)
    traits = traits[(traits["h"] >= FAINT) & ~is_accident]
    return np.asarray(traits[leading(traits, _MAX_CANDIDATE_TRAITS)])


def _folded(
    traits: Traits, counts: ProfileIndex, medians: Mapping[str, Median], in_rows: float
) -> Iterator[Trait]:
    """One cluster's traits, without those that repeat an earlier one."""
    by_counts: dict[tuple[int, ...], Trait] = {}
    told: set[int] = set()  # columns that have a value among the traits
    for row in traits:
        attribute = counts.attributes[row["column"]]
        trait = _trait(row, counts, medians, in_rows)
        if attribute.single and row["column"] in told and row["test"] == Test.IS_NOT:
            continue
        told.add(row["column"])
        key = tuple(row[["count", "among", "overall_count", "overall_among"]].tolist())
        twin = by_counts.setdefault(key, trait)
        if twin is trait or twin.attribute == trait.attribute:
            yield trait
        else:
            twin.same.append(trait.text)


def _trait(row: Any, counts: ProfileIndex, medians: Mapping[str, Median], in_rows: float) -> Trait:
    """`in_rows` is the factor that turns the cluster's counts into rows."""
    _, column, test, start, end, count, among, overall_count, overall_among, _ = row.tolist()
    attribute = counts.attributes[column]
    test = Test(test)
    values = attribute.between(start, end)
    median = medians.get(attribute.name) if values and attribute.has_ranges else None
    median_texts = None
    if median:
        median_texts = (attribute.number_text(median.own), attribute.number_text(median.overall))
    return Trait(
        attribute=attribute.name,
        test=test.name.lower(),
        value=attribute.value_text(start, end) if len(values) > 1 else next(iter(values), None),
        values=values,
        text=attribute.text(test, start, end),
        brief=attribute.brief(test, start, end),
        count=round(count * in_rows),
        among=round(among * in_rows),
        share=count / among,
        overall_share=overall_count / overall_among,
        lift=count / among / (overall_count / overall_among),
        median=median.own if median else None,
        overall_median=median.overall if median else None,
        median_texts=median_texts,
    )
