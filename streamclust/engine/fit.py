"""Taking an algorithm through its passes, from nothing or from the last result."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamclust.algorithms.auto.placement import table_of
from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.base import Algorithm, Parameters, algorithm_class
from streamclust.engine.advice import on_weak_clusters
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.cursor import BlockCursor
from streamclust.engine.executor import Executor
from streamclust.engine.holding import holds_still
from streamclust.engine.holding.scoring import Placer, score_all
from streamclust.engine.matching import WARM_SHARE
from streamclust.engine.monitor import Monitor
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Fit, Match, Phase, Progress
from streamclust.engine.publish.changes import Placed, store_ids
from streamclust.engine.publish.ids import assign_ids
from streamclust.engine.result import Result
from streamclust.engine.snapshot import Snapshot
from streamclust.engine.starting import HeadStart, start_anew
from streamclust.engine.weighing import weighed
from streamclust.model.definition import Definition
from streamclust.options import Options
from streamclust.store.blobs import Part
from streamclust.store.records import plain, typed
from streamclust.util.arrays import Ints, narrow


def set_up(
    snapshot: Snapshot, options: Options, start: Result | None
) -> tuple[Algorithm[Any], BlockCursor]:
    """The algorithm and its cursor. `start` is the last result, if the fit starts from it."""
    freeze = options.freeze and start is not None
    algorithm = algorithm_class(options.algorithm)(Parameters.of(options, freeze), snapshot.stats)
    return algorithm, BlockCursor(snapshot, start.ids if start else None, freeze)


def fit_and_place(
    snapshot: Snapshot,
    options: Options,
    previous: Result | None,
    next_id: int,
    progress: Progress,
    executor: Executor,
    checkpoints: Checkpoints,
    monitor: Monitor,
    head_start: Future[HeadStart | None] | None = None,
) -> Placement:
    """Clusters that the `previous` result had keep their ids. New ones begin at `next_id`."""
    match = progress.match
    start = previous if match.warm else None
    algorithm, cursor = set_up(snapshot, options, start)
    if checkpoints.fit is None:
        algorithm.step = checkpoints.step
        report = partial(monitor.report, "start", total=cursor.stats.rows)
        reporting = replace(cursor, report=report)
        with monitor.timed("start"):
            if start:
                checkpoints.fit = _start_warm(algorithm, reporting, start)
            else:
                checkpoints.fit = Fit(start_anew(algorithm, reporting, executor, head_start))
            progress.steps = {}
            checkpoints.enter(Phase.PASSES)
    fit = checkpoints.fit
    if progress.phase is Phase.PASSES:
        with monitor.timed("passes"):
            _run_passes(algorithm, cursor, fit, executor, checkpoints)
        progress.phase = Phase.PUBLISH
    cursor = cursor.after(fit)
    ids = assign_ids(cursor, fit, match, previous, next_id)
    placement = _place_by_fit(algorithm, cursor, fit, ids, match, checkpoints)
    if placement.exact or cursor.freeze or not holds_still(options):
        return weighed(placement, snapshot, checkpoints)
    # The last pass did not leave every row where the model puts it.
    placer = Placer.of(placement.definition, snapshot)
    scored = score_all(placer, snapshot, match, algorithm.parameters, checkpoints)
    return replace(placement, counts=scored.counts, changes=scored.changes, exact=True)


def _place_by_fit(
    algorithm: Algorithm[Any],
    cursor: BlockCursor,
    fit: Fit,
    ids: Ints,
    match: Match,
    checkpoints: Checkpoints,
) -> Placement:
    """Give each row the id of its slot. `cursor` has the labels of the fit's last pass."""
    state = fit.state
    snapshot = cursor.snapshot
    id_of = narrow(np.append(ids, 0))
    parts = [Part.MATCH] if match.matched else []
    placed = (
        Placed(at, block, id_of.take(labels)) for at, block, labels in cursor.labelled(*parts)
    )
    table = algorithm.table(state) or table_of(state.features, ModelSpec())
    findings = algorithm.findings(state, ids)
    return Placement(
        definition=Definition(ids, snapshot.vocabulary, snapshot.filled, table, plain(state.notes)),
        counts=replace(state.features.counts(), ids=ids),
        changes=store_ids(snapshot, match, placed, checkpoints),
        exact=algorithm.is_exact(state) and not cursor.freeze,
        score=fit.history[-1]["score"],
        converged=fit.converged,
        history=fit.history,
        findings=findings,
        remarks=[*_remarks(algorithm, fit), *on_weak_clusters(findings)],
    )


def _start_warm(algorithm: Algorithm[Any], cursor: BlockCursor, previous: Result) -> Fit:
    warm = algorithm.recount(cursor, previous.ids)
    sizes = zip(previous.ids.tolist(), warm.features.sizes.tolist(), strict=True)
    # New rows may take such a cluster over, but not its id.
    faded = [old for old, size in sizes if 0 < size < WARM_SHARE * previous.summary.sizes[old]]
    notes = previous.model.definition.notes
    state = algorithm.resume(cursor, warm, notes and typed(algorithm.notes_type, notes))
    return Fit(state, faded=[] if cursor.freeze else faded)


def _run_passes(
    algorithm: Algorithm[Any],
    cursor: BlockCursor,
    fit: Fit,
    executor: Executor,
    checkpoints: Checkpoints,
) -> None:
    state = fit.state
    most = algorithm.parameters.max_passes
    while not fit.converged and len(fit.history) < most:
        promising = executor.sweep(algorithm, cursor.after(fit), fit, checkpoints)
        last = not promising or len(fit.history) + 1 == most
        done, fit.relabel = algorithm.review(state, fit.moved, last)
        score = float(algorithm.score(state))
        fit.history.append(
            {"moved": fit.moved, "clusters": state.features.clusters, "score": score}
        )
        fit.converged = bool(done) or not promising
        fit.position = 0
        fit.moved = 0
        state.preset_positions = state.preset_positions[:0]
        state.preset_labels = state.preset_labels[:0]
        checkpoints.save(fit.label, 0, cursor.stats.rows)  # the next pass reads this one's labels


def _remarks(algorithm: Algorithm[Any], fit: Fit) -> Iterator[str]:
    yield from algorithm.remarks(fit.state)
    if not fit.converged:
        moved = fit.history[-1]["moved"]
        state = f"with {moved:,} rows still moving" if moved else "before it had settled"
        yield f"Stopped at --max-passes ({algorithm.parameters.max_passes}) {state}."
