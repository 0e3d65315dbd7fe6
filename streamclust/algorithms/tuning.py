"""What several settings make of one sample, side by side: the table that `tune` prints."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamclust.algorithms.auto.choice import choose, draw_sample, generator
from streamclust.algorithms.auto.mixture import Rows
from streamclust.algorithms.base import Algorithm, Parameters, run_in_memory
from streamclust.algorithms.clope.clope import Clope
from streamclust.algorithms.clope.hclope import Hclope
from streamclust.algorithms.core.batches import MemoryCursor, unlabelled
from streamclust.algorithms.core.cursor import Cursor, DataStats, Labels
from streamclust.algorithms.core.sample import Sample
from streamclust.algorithms.fixed_k.gacuc import Gacuc
from streamclust.algorithms.fixed_k.inbiac import Inbiac

_ALGORITHMS: dict[str, type[Algorithm]] = {
    "clope": Clope,
    "hclope": Hclope,
    "gacuc": Gacuc,
    "inbiac": Inbiac,
}
_CLUSTERS = (2, 3, 5, 8, 12, 20, 30, 50)
_REPULSIONS = {
    "distinct": (1.0, 1.2, 1.5, 1.8, 2.0, 2.3, 2.6, 3.0, 3.5, 4.0),
    "effective": (1.2, 1.5, 2.0, 2.6, 3.0, 4.0, 5.0, 6.0, 8.0),
}

Settings = dict[str, Any]


@dataclass(frozen=True)
class Candidate:
    """One setting's result on the sample."""

    algorithm: str
    parameter: str  # for display
    clusters: int
    largest_share: float
    score: float  # evidence: bits per row saved over a single cluster
    best: bool
    options: Settings  # of `run`, to get this candidate


def compare(cursor: Cursor, parameters: Parameters, algorithm: str) -> list[Candidate]:
    """Try an algorithm's settings, simplest first. The best is the first within 1% of the top."""
    sample, stats = draw_sample(cursor, parameters), cursor.stats
    given = _given(parameters, algorithm)
    candidates = []
    for settings in _settings(parameters, algorithm, len(sample.positions)):
        labels, score = _try(algorithm, replace(parameters, **settings), sample, stats)
        sizes = np.bincount(labels)
        candidates.append(
            Candidate(
                algorithm=algorithm,
                parameter=_display(settings),
                clusters=int(np.count_nonzero(sizes)),
                largest_share=float(sizes.max() / sizes.sum()),
                score=round(score, 3),
                best=False,
                options={"algorithm": algorithm} | given | settings,
            )
        )
    top = max(candidate.score for candidate in candidates)
    best = next(candidate for candidate in candidates if candidate.score >= top - abs(top) / 100)
    return [replace(candidate, best=candidate is best) for candidate in candidates]


def _settings(parameters: Parameters, algorithm: str, rows: int) -> Iterator[Settings]:
    if algorithm != "auto" and "repulsion" in _ALGORITHMS[algorithm].uses:
        yield from ({"repulsion": repulsion} for repulsion in _REPULSIONS[parameters.width])
    elif parameters.clusters:
        yield {"clusters": parameters.clusters}
    else:
        yield {} if algorithm == "auto" else {"clusters": 1}
        yield from ({"clusters": k} for k in _CLUSTERS if k <= min(rows, parameters.max_clusters))


def _given(parameters: Parameters, algorithm: str) -> Settings:
    """The parameters that are not at their defaults, and that every candidate shares."""
    uses = {"min_size"} if algorithm == "auto" else _ALGORITHMS[algorithm].uses
    names = {"seed", "max_clusters", "max_passes", *uses} - {"repulsion", "clusters"}
    values = {name: getattr(parameters, name) for name in sorted(names)}
    return {name: value for name, value in values.items() if value != getattr(Parameters, name)}


def _display(settings: Settings) -> str:
    if "repulsion" in settings:
        return f"r={settings['repulsion']:g}"
    return f"k={settings['clusters']}" if settings else "none"


def _try(
    algorithm: str, parameters: Parameters, sample: Sample, stats: DataStats
) -> tuple[Labels, float]:
    """The labels that an algorithm gives the sample, and their evidence."""
    if algorithm == "auto":
        choice, labels = choose(sample, stats, parameters)
        return labels, choice.evidence
    # In the table's order, on which CLOPE depends.
    _, offsets, items, _, _ = sample.in_order().rows
    cursor = MemoryCursor.over(unlabelled(offsets, items), stats)
    run_in_memory(_ALGORITHMS[algorithm](parameters, cursor.stats), cursor)
    labels = cursor.rows.labels
    rows = Rows.of(cursor.rows, stats, parameters.max_clusters, generator(parameters))
    evidence, _ = rows.counts(labels, int(labels.max()) + 1).evidence()
    return labels, (evidence - rows.baseline) / rows.number / math.log(2)
