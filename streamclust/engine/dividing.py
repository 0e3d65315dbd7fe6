"""Fitting parts to the rows of one segment. `auto` does it, whatever made the segment."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.base import Findings, Parameters
from streamclust.algorithms.core import batches
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.engine.sample_fit import SampleFit, rate_of, sampled
from streamclust.engine.snapshot import Snapshot
from streamclust.model.definition import Definition
from streamclust.model.revisions import Division, Revision
from streamclust.options import MethodOptions
from streamclust.scoring.scorer import Scorer
from streamclust.source.vocabulary import Profiles
from streamclust.store.records import plain
from streamclust.util.arrays import Ints
from streamclust.util.errors import DataError, UsageError


class Divided(NamedTuple):
    revision: Revision
    findings: Findings | None


def split(
    scorer: Scorer,
    snapshot: Snapshot,
    counts: ClusterCounts,
    cluster_id: int,
    next_id: int,
    parameters: Parameters,
) -> Divided:
    """The snapshot's rows have their ids, and these `counts`."""
    size = float(counts.weighted.sizes[counts.ids == cluster_id].sum())
    rows = sampled(snapshot, rate_of(snapshot, size), cluster_id) if size else None
    if not (rows and len(rows.labels)):
        raise UsageError(f"Cluster {cluster_id} has no rows today, so it cannot be split.")
    codes = scorer.ranker.lookup.codes(snapshot.vocabulary.hashes)
    stands_for = size / counts.weights.unit if counts.weights else size

    def fitted(parameters: Parameters) -> SampleFit:
        known = batches.recode(rows, codes)
        return SampleFit.of(known, scorer.ranker.vocabulary, scorer.plan, parameters, stands_for)

    fit = fitted(parameters)
    if fit.state.features.clusters < 2 and not parameters.clusters:  # a division was asked for
        fit = fitted(replace(parameters, clusters=2))
    algorithm = fit.algorithm
    state = fit.state
    if state.features.clusters < 2:
        raise DataError(f"The rows of cluster {cluster_id} are all alike, so it cannot be split.")
    ids = _numbered(state.features.sizes, next_id)
    definition = Definition(
        ids,
        fit.vocabulary,
        len(rows.labels),
        algorithm.table(state),
        plain(state.notes),
        profiles=Profiles(fit.vocabulary, replace(state.features.counts(), ids=ids)),
    )
    used = asdict(algorithm.parameters)
    options = {name: value for name, value in used.items() if name in MethodOptions.names()}
    revision = Revision([cluster_id], ids.tolist(), Division(options, definition))
    return Divided(revision, algorithm.findings(state, ids))


def _numbered(sizes: Ints, first: int) -> Ints:
    """By slot: ids from `first` on, largest cluster first."""
    return first + np.argsort(np.argsort(-sizes, kind="stable"))
