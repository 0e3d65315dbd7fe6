"""A model: all that turns a row into a cluster and describes it. It needs no database."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Self

from streamclust.algorithms.base import Findings, Parameters
from streamclust.model.calibration import Floats
from streamclust.model.definition import Definition
from streamclust.model.labels import Label
from streamclust.model.revisions import Revision
from streamclust.model.rules import Rulebook
from streamclust.model.segment import Segment
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Profiles
from streamclust.util.arrays import Ints


@dataclass(frozen=True)
class Origin:
    """When and how the clusters were fitted from nothing, and how well they suited those rows."""

    at: datetime  # UTC
    rows: int  # with items
    fit: float | None  # as `ClusterCounts` measures these two, over whole bins
    information: float | None
    findings: Findings | None
    source: str | None = None  # a name, and never an address
    options: dict[str, Any] = field(default_factory=dict)  # those that shaped it, if not defaults
    as_of: date | None = None  # of the order lines, if the rows were made from any


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """While a model holds still, each night's has the same definition and its own profiles."""

    plan: Plan  # without any database's types
    options: dict[str, Any]  # the `parameters`, by name
    origin: Origin
    definition: Definition
    profiles: Profiles  # a slot for each of `ids`
    labels: dict[int, Label]  # as generated, by id; those of retired clusters too
    medians: Floats | None  # by slot, then for all rows; and by column of `plan.measures`
    revisions: Sequence[Revision] = ()  # in the order in which they apply
    # By id. A job keeps these apart from its model, since users edit them in the result tables.
    segments: dict[int, Segment] = field(default_factory=dict)
    rulebook: Rulebook | None = None  # of a model that was written to a file

    @property
    def ids(self) -> Ints:
        """All that a row can get: the definition's, as the revisions leave them."""
        return self.profiles.counts.ids

    @property
    def is_fixed(self) -> bool:
        """Whether it learns nothing more."""
        return self.definition.profiles is not None

    def fixed(self) -> Self:
        """A model that places rows as this one does now, whatever its profiles become."""
        if self.is_fixed:
            return self
        return replace(self, definition=replace(self.definition, profiles=self.profiles))

    @property
    def parameters(self) -> Parameters:
        return Parameters(**self.options)

    @property
    def sizes(self) -> dict[int, int]:
        """Of the clusters that have rows, by id, largest first."""
        return self.profiles.counts.sizes_by_id

    @property
    def shares(self) -> dict[int, float]:
        """By id. They are weighted, if the rows are."""
        return dict(zip(self.ids.tolist(), self.profiles.counts.shares.tolist(), strict=True))

    @property
    def label_texts(self) -> dict[int, str]:
        """Of the clusters that have rows."""
        return {number: self.label_of(number) for number in self.sizes}

    @property
    def descriptions(self) -> dict[int, str]:
        """Of the clusters that users have described."""
        segments = self.segments.items()
        return {number: each.description for number, each in segments if each.description}

    def label_of(self, cluster_id: int) -> str:
        """The user's label, or else the generated one."""
        segment = self.segments.get(cluster_id)
        return (segment and segment.label) or self.generated_label(cluster_id)

    def generated_label(self, cluster_id: int) -> str:
        """A cluster that has long been empty has only its number."""
        label = self.labels.get(cluster_id)
        return label.text if label else f"#{cluster_id}"
