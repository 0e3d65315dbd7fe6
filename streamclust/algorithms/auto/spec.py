"""What a first fit decides. It is stored with the job, as JSON, and later nights keep to it."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

Structure = Literal["natural", "reproducible", "weak", "none"]


class ModelSpec(NamedTuple):
    """How counts become scores. With the defaults, each column is a category that counts once."""

    weights: Sequence[float] = ()  # by column: the factor on its log probability
    sharpness: float = 1.0  # a further factor on all of them
    numbers: Sequence[int] = ()  # the columns whose items have an order and a size
    spikes: Sequence[Sequence[int]] = ()  # (column, position) of numbers that count as a category
    left_out: Sequence[int] = ()  # the columns that a search for natural groups does without
    rarest: int = 0  # an item of a basket that occurs less often counts for nothing
    segments: bool = False  # the clusters divide a continuum, and are not natural groups
    equal_priors: bool = False


class Choice(NamedTuple):
    clusters: int
    sample_rows: int
    evidence: float  # bits per row that the clusters save over a single one
    exhaustive: bool  # would a distinct group have been given a cluster?
    model: ModelSpec
    structure: Structure | None = None
    stability: float | None = None

    def to_json(self) -> dict[str, Any]:
        """With lists for tuples, as it comes back from storage."""
        return dict(json.loads(json.dumps(self._asdict() | {"model": self.model._asdict()})))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        if "model" in stored:
            model = ModelSpec(**stored["model"])
        else:  # version 0.1 knew neither numbers nor weights
            model = ModelSpec(left_out=stored["echoes"], equal_priors=stored["equal_priors"])
        known: dict[str, Any] = {name: stored[name] for name in cls._fields if name in stored}
        known["model"] = model
        return cls(**known)
