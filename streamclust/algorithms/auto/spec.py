"""What a fit decides. It is stored with the model, and later nights keep to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Structure = Literal["natural", "reproducible", "weak", "none"]


@dataclass(frozen=True)
class Level:
    """What the columns of numbers share. Each has variance 1, and they come in their order."""

    loadings: Sequence[float]  # how far the column rises with the level
    noise: Sequence[float]  # its variance within a cluster, at one level


@dataclass(frozen=True)
class ModelSpec:
    """How counts become scores. With the defaults, each column is a category that counts once."""

    weights: Sequence[float] = ()  # by column: the factor on its log probability
    sharpness: float = 1.0  # a further factor on all of them
    numbers: Sequence[int] = ()  # the columns whose items have an order and a size
    spikes: Sequence[Sequence[int]] = ()  # (column, position) of numbers that count as a category
    left_out: Sequence[int] = ()  # the columns that a search for natural groups does without
    rarest: int = 0  # an item of a basket that occurs less often counts for nothing
    segments: bool = False  # the clusters divide a continuum, and are not natural groups
    equal_priors: bool = False
    level: Level | None = None  # the clusters differ in their numbers apart from this


@dataclass(frozen=True)
class Choice:
    clusters: int
    sample_rows: int
    evidence: float  # bits per row that the clusters save over a single one
    exhaustive: bool  # would a distinct group have been given a cluster?
    model: ModelSpec
    structure: Structure | None = None
    stability: float | None = None


@dataclass
class AutoNotes:
    choice: Choice
    night: bool = False  # the run began from published clusters
    newborn: int = 0  # the clusters that it added to them
    passes: int = 0
    closing: bool = False  # the passes have settled, and one without a merge is due
    exact: bool = False  # the last pass gave every row its best cluster
    stabilities: list[float] = field(default_factory=list)  # by slot, after a new fit
