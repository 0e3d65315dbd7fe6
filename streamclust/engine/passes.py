"""Taking an algorithm through its passes."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from streamclust.algorithms.base import Algorithm, State
from streamclust.algorithms.core.cursor import Labels
from streamclust.algorithms.core.features import Features
from streamclust.engine.cursor import BlockCursor, carried_ids
from streamclust.engine.matching import WARM_SHARE
from streamclust.engine.settings import make_algorithm
from streamclust.engine.work import Work
from streamclust.source.encoding import narrow
from streamclust.source.vocabulary import VocabularyBuilder
from streamclust.store.blobs import Part


class Sweeper(NamedTuple):
    """The steps that differ between one process and many."""

    snapshot: Callable[[Work], VocabularyBuilder]
    first_state: Callable[[Work], State]
    sweep: Callable[[Work], bool]


def algorithm_of(work: Work) -> Algorithm:
    return make_algorithm(work.options, work.stats, work.progress.warm)


def start(work: Work, first_state: Callable[[Work], State]) -> bool:
    """Give the run its state. Return whether there is anything for a pass to do."""
    progress, previous = work.progress, work.previous
    if not progress.filled:
        work.state = State(Features(work.stats, work.budget.features))
        progress.converged = True
        return False
    if not progress.warm:
        work.state = first_state(work)
        return True
    assert previous
    cursor, algorithm, ids = BlockCursor(work), algorithm_of(work), carried_ids(work)
    carried = algorithm.recount(cursor, ids)
    if not work.options.freeze:  # newcomers may take such a cluster over, but not its id
        sizes = zip(ids.tolist(), carried.features.sizes.tolist(), strict=True)
        progress.faded = [
            old for old, n in sizes if 0 < n < WARM_SHARE * previous.summary.sizes[old]
        ]
    if progress.new or progress.changed or progress.deleted:
        work.state = algorithm.resume(cursor, carried, dict(previous.notes))
        return True
    work.state = State(carried.features, previous.notes)
    progress.converged = previous.summary.converged
    return False


def first_state(work: Work) -> State:
    return algorithm_of(work).start(BlockCursor(work))


def run_passes(work: Work, sweep: Callable[[Work], bool]) -> None:
    """`sweep` makes the rest of a pass, and says whether another could still be worth making."""
    progress, state, algorithm = work.progress, work.state, algorithm_of(work)
    assert state
    while not progress.converged and len(progress.history) < work.options.max_passes:
        promising = sweep(work)
        last = not promising or len(progress.history) + 1 == work.options.max_passes
        done, work.relabel = algorithm.review(state, progress.moved, last)
        clusters, score = state.features.clusters, float(algorithm.score(state))
        progress.history.append({"moved": progress.moved, "clusters": clusters, "score": score})
        progress.converged, progress.position, progress.moved = bool(done) or not promising, 0, 0
        state.preset_positions = state.preset_positions[:0]
        state.preset_labels = state.preset_labels[:0]
        # The next pass reads the labels that this one wrote.
        work.checkpoint({"phase": pass_label(work), "done": 0, "total": progress.rows})


def sweep_in_order(work: Work) -> bool:
    progress, state, algorithm = work.progress, work.state, algorithm_of(work)
    assert state
    with closing(BlockCursor(work).visits(progress.position)) as visits:
        for place, batch, stored in visits:
            state.apply_presets(batch)
            progress.moved += int(algorithm.sweep(state, batch))
            if stored is None or not np.array_equal(stored, batch.labels):
                store_labels(work, place.number, batch.labels)
            progress.position += 1
            work.advance(pass_label(work), place.start + place.rows, progress.rows)
    return True


def store_labels(work: Work, number: int, labels: Labels) -> None:
    work.write(Part.LABELS, number, slots=narrow(labels + 1))


def pass_label(work: Work) -> str:
    return f"pass {len(work.progress.history) + 1}"
