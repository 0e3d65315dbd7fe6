"""A whole fit by `auto` on rows in memory: a sample, or rows repeated by their weights."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamclust.algorithms.auto.auto import Auto
from streamclust.algorithms.base import Parameters, State, Step, run_in_memory, unpaused
from streamclust.algorithms.core import batches
from streamclust.algorithms.core.cursor import Batch
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.engine.row_sample import RowSample
from streamclust.engine.snapshot import Snapshot
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary
from streamclust.store.blobs import Part

SAMPLE_ROWS = 250_000
SAMPLE_ITEMS = 4_000_000  # so a wide table has fewer rows in the sample


@dataclass(frozen=True)
class SampleFit:
    vocabulary: Vocabulary  # of the sample alone
    algorithm: Auto
    state: State[Any]

    @classmethod
    def of(
        cls,
        rows: Batch,
        known: Vocabulary,
        plan: Plan,
        parameters: Parameters,
        stands_for: float,
        step: Step = unpaused,
    ) -> Self:
        """`rows` has the codes of `known`, and is a sample of so many rows as it `stands_for`."""
        vocabulary, rows = _with_own_vocabulary(known, rows)
        count = len(rows.labels)
        stats = vocabulary.stats(plan, count, int(np.count_nonzero(np.diff(rows.offsets))))
        size = parameters.min_size
        if size and size >= 1:
            size = max(size * count / stands_for, 1)
        algorithm = Auto(replace(parameters, min_size=size, row_weight=None), stats)
        algorithm.step = step
        state = run_in_memory(algorithm, batches.MemoryCursor(rows, stats)).state
        return cls(vocabulary, algorithm, state)

    def table_for(self, vocabulary: Vocabulary) -> ScoreTable:
        """By the codes of all rows. An item that the sample lacks counts for nothing."""
        weights, bias = self.algorithm.table(self.state)
        codes = vocabulary.codes(self.vocabulary.hashes[: len(weights)])
        known = codes >= 0
        recoded = np.zeros((codes.max() + 1, len(bias)), weights.dtype)
        recoded[codes[known]] = weights[known]
        return ScoreTable(recoded, bias)


def sampled(snapshot: Snapshot, total: float, cluster_id: int | None = None) -> Batch:
    """Evenly spread rows, each as often as its weight says: of all, or of one cluster.

    `total` is their weight. Rows without weights have 1 each. If they stand for few enough rows,
    the sample is just those rows.
    """
    weighting = snapshot.weighting
    fitting = SAMPLE_ITEMS * snapshot.filled // int(snapshot.stats.counts.sum())
    by_weight = min(min(SAMPLE_ROWS, fitting) / total, 1 / weighting.unit if weighting else 1)
    parts = [Part.ROW_WEIGHTS] if weighting else []
    if cluster_id:
        parts.append(Part.IDS)
    chosen = {}
    for place, block in snapshot.blocks.each(*parts):
        expected = block.get("row_weights", np.ones(place.rows)) * by_weight
        if cluster_id:
            expected *= block["ids"] == cluster_id
        rows = RowSample.by_position(snapshot.plan, place.start, place.rows, 1)
        chosen[place] = rows.repeated(expected)
    nothing = batches.unlabelled(np.zeros(1, np.int64), np.zeros(0, np.uint32))
    return batches.join([nothing, *(each.batch for each in snapshot.draw(chosen))])


def _with_own_vocabulary(whole: Vocabulary, rows: Batch) -> tuple[Vocabulary, Batch]:
    """The items that these rows have, numbered as a snapshot would, and the rows in their codes."""
    counts = np.bincount(rows.items, minlength=len(whole))
    order = np.lexsort((whole.hashes, -counts))
    present = order[counts[order] > 0]
    words = whole.words.take(present).drop_columns("count")
    vocabulary = Vocabulary(words.append_column("count", [counts[present]]).combine_chunks())
    codes = np.argsort(order).astype(np.uint32)
    return vocabulary, batches.unlabelled(rows.offsets, codes.take(rows.items))
