"""The sample of a run's rows against which new rows' probabilities and outliers are measured."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core import batches
from streamclust.engine.medians import draws, sample_rate
from streamclust.engine.snapshot import Snapshot
from streamclust.scoring.items import Items, binned_numbers
from streamclust.source.reading import SHARD
from streamclust.store.blobs import Part

SAMPLE_ROWS, SAMPLE_ITEMS, SAMPLED_SHARDS = 10_000, 300_000, 16


def sample_items(snapshot: Snapshot, ids: NDArray[np.int64]) -> Items:
    """With each row's slot as its label. Of a large source, only evenly spread parts are read."""
    plan, stats, blocks = snapshot.plan, snapshot.stats, snapshot.blocks
    step = -(-blocks.rows // (SHARD * SAMPLED_SHARDS))
    places = [place for place in blocks.places if place.number // SHARD % step == 0]
    rows = min(SAMPLE_ROWS, max(SAMPLE_ITEMS * stats.filled // int(stats.counts.sum()), 200))
    rate = rows * stats.rows / stats.filled / sum(place.rows for place in places)
    rate = min(rate, sample_rate(blocks.rows, max(len(plan.measures), 1)))
    slots = np.full(ids.max() + 1, -1, np.int32)
    slots[ids] = np.arange(len(ids))
    parts, numbers = [], []
    stored = [Part.ITEMS, Part.IDS] + [Part.DICTIONARY] * bool(plan.measures)
    for place, block in replace(blocks, places=places).each(*stored):
        own = draws(place.number, place.rows)
        wanted = (own < rate) & (block["ids"] > 0)
        lengths = block["lengths"]
        kept = {"lengths": lengths[wanted], "codes": block["codes"][wanted.repeat(lengths)]}
        batch = batches.unlabelled(*snapshot.items(block | kept))
        parts.append(batch._replace(labels=slots[block["ids"][wanted]]))
        measures = (
            block["numbers"].filter(wanted[own < block["rate"]]) if "numbers" in block else None
        )
        numbers.append(binned_numbers(measures, plan, int(wanted.sum())))
    return Items(batches.join(parts), (np.empty(0, np.intp),) * 2, np.hstack(numbers))
