"""Which examples a result has: the last result's for as long as they stand for tonight's rows."""

from dataclasses import replace

import numpy as np

from streamclust.algorithms.core import batches
from streamclust.engine.placement import Placement
from streamclust.engine.result import Result
from streamclust.engine.result.examples import Examples, rows_wanted
from streamclust.engine.snapshot import Snapshot
from streamclust.store.blobs import Part

# Drawing reads the items of every block, which a night with few changes cannot afford.
_ALWAYS_DRAWN_UP_TO_ROWS = 100_000
_MAX_DRIFT = 0.1
_MAX_RUNS = 30  # which limits how long the values of a deleted row stay behind


def inherited_examples(
    snapshot: Snapshot, placement: Placement, previous: Result | None
) -> Examples | None:
    """None if new ones are due."""
    changes = placement.changes
    if not (previous and previous.examples and changes and changes.match.warm):
        return None
    match = changes.match
    rows = snapshot.blocks.rows
    changed = match.new + match.deleted + max(match.changed, changes.moved)
    if changed and rows <= _ALWAYS_DRAWN_UP_TO_ROWS:
        return None
    drift = previous.examples.drift + max(changed / max(rows, 1), _MAX_DRIFT / _MAX_RUNS)
    has_same_clusters = np.array_equal(placement.counts.living_ids, previous.ids)
    if drift >= _MAX_DRIFT or not has_same_clusters:
        return None
    return replace(previous.examples, drift=drift)


def draw_examples(snapshot: Snapshot) -> Examples | None:
    """The rows' ids must be stored already. None if no row has items."""
    if not snapshot.filled:
        return None
    wanted = rows_wanted(int(snapshot.vocabulary.counts.sum()) / snapshot.filled)
    chosen = snapshot.choose(snapshot.blocks.places, wanted)
    drawn = {each.place: each for each in snapshot.draw(chosen)}
    if not drawn:
        return None
    stored = replace(snapshot.blocks, places=list(drawn)).each(Part.IDS)
    ids = [block["ids"][drawn[place].rows] for place, block in stored]
    draws = [each.draws for each in drawn.values()]
    batch = batches.join([each.batch for each in drawn.values()])
    binned, codes = snapshot.vocabulary.in_bins(snapshot.plan)
    batch = batch._replace(items=codes[batch.items], labels=np.concatenate(ids))
    numbers = np.concatenate([each.numbers for each in drawn.values()])
    placed = np.flatnonzero(batch.labels)  # a model file places no row of unknown values
    if not len(placed):
        return None
    rows = batches.take(batch, placed)
    return Examples.of(binned.words, rows, numbers[placed], np.concatenate(draws)[placed])
