"""Labels for groups under a shared level: what is high or low, given how high a row is at all.

No range of a number is typical of such a group, since its rows lie at every level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from streamclust.algorithms.auto.evidence import DenseCounts
from streamclust.algorithms.auto.placement import levelled_means
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.algorithms.core.cursor import DataStats
from streamclust.algorithms.core.features import Features
from streamclust.engine.origin import spec_of
from streamclust.model import Model
from streamclust.model.labels import Label

_NAMED_COLUMNS = 3
# Distances from the other rows, in standard deviations within a group at one level.
_LEAST_TO_NAME = 0.5
_LEAST_TO_KEEP = 0.25
_ENDING = ", for its level"


@dataclass(frozen=True)
class Leaning:
    """How far a cluster's number lies from that of other rows at the same level."""

    attribute: str
    distance: float  # in standard deviations within a group at one level

    @property
    def text(self) -> str:
        return f"{'high' if self.distance > 0 else 'low'} {self.attribute}"


def level_labels(
    counts: ClusterCounts, stats: DataStats, spec: ModelSpec, memory: int, last: Mapping[int, Label]
) -> dict[int, Label]:
    """By id, for the clusters that stand out in a number. A `last` one stays while it is true."""
    labels: dict[int, Label] = {}
    for number, leanings in _leanings(counts, stats, spec, memory).items():
        was = last.get(number)
        text = was.text if was and _is_true(was.text, leanings) else _text(leanings)
        if text and all(text != other.text for other in labels.values()):
            labels[number] = Label(text, [])
    return labels


def notable_leanings(model: Model) -> dict[int, list[Leaning]]:
    """By id, the farthest first. Without a shared level there are none."""
    findings = model.origin.findings
    spec = spec_of(findings.choice if findings else None)
    if not spec.level:
        return {}
    counts = model.profiles.counts
    rows = int(counts.sizes.sum())
    stats = model.profiles.vocabulary.stats(model.plan, rows, rows)
    by_id = _leanings(counts, stats, spec, model.parameters.memory)
    return {number: _notable(leanings) for number, leanings in by_id.items()}


def _leanings(
    counts: ClusterCounts, stats: DataStats, spec: ModelSpec, memory: int
) -> dict[int, list[Leaning]]:
    """By id, in the order of the columns."""
    if not spec.level or np.count_nonzero(counts.sizes) < 2:
        return {}
    dense = DenseCounts.of(Features.of(counts, stats, memory), spec)
    space = dense.vocabulary
    assert space.level is not None
    columns = np.unique(stats.attributes[space.numbers.items])
    names = [stats.column_names[column] for column in columns]
    means, _ = levelled_means(dense)
    shares = dense.sizes / dense.sizes.sum()
    from_others = (means - (means @ shares)[:, None]) / (1 - shares)
    distances = from_others / np.sqrt(space.level[1])[:, None]
    return {
        int(counts.ids[slot]): list(map(Leaning, names, distances[:, slot].tolist()))
        for slot in np.flatnonzero(counts.sizes)
    }


def _notable(leanings: Sequence[Leaning]) -> list[Leaning]:
    notable = (each for each in leanings if abs(each.distance) >= _LEAST_TO_NAME)
    return sorted(notable, key=lambda each: -abs(each.distance))


def _text(leanings: Sequence[Leaning]) -> str:
    named = sorted(_notable(leanings)[:_NAMED_COLUMNS], key=leanings.index)
    named.sort(key=lambda each: each.distance < 0)
    return ", ".join(each.text for each in named) + _ENDING if named else ""


def _is_true(text: str, leanings: Sequence[Leaning]) -> bool:
    """Whether the text consists of terms that still hold."""
    rest = f", {text}"
    for leaning in sorted(leanings, key=lambda each: -len(each.attribute)):
        if abs(leaning.distance) >= _LEAST_TO_KEEP:
            rest = rest.replace(f", {leaning.text},", ",")
    return rest == _ENDING
