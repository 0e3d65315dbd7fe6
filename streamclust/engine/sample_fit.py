"""A whole fit by `auto` on rows in memory: a sample, or rows repeated by their weights."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamclust.algorithms.auto.auto import Auto
from streamclust.algorithms.base import Parameters, State, Step, run_in_memory, unpaused
from streamclust.algorithms.core import batches
from streamclust.algorithms.core.cursor import Batch
from streamclust.algorithms.core.scores import ScoreTable
from streamclust.engine.row_sample import RowSample, repeated
from streamclust.engine.snapshot import Snapshot
from streamclust.source.plan import Plan
from streamclust.source.sampling import draws_of, numbering_key, sample_rate
from streamclust.source.vocabulary import Vocabulary
from streamclust.store.blobs import Part

# With more of the item occurrences unknown to the sample, the passes go on to learn them.
_MOST_UNSCORED_SHARE = 0.001
_ITEMS_AT_ONCE = 2**19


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
        """`rows` has the codes of `known`, and is a sample of so many rows as it `stands_for`.

        The fit overwrites its codes and labels.
        """
        vocabulary = _renumber(known, rows)
        count = len(rows.labels)
        stats = vocabulary.stats(plan, count, int(np.count_nonzero(np.diff(rows.offsets))))
        size = parameters.min_size
        if size and size >= 1:
            size = max(size * count / stands_for, 1)
        algorithm = Auto(replace(parameters, min_size=size, row_weight=None), stats)
        algorithm.step = step
        state = run_in_memory(algorithm, batches.MemoryCursor(rows, stats)).state
        return cls(vocabulary, algorithm, state)

    def followed_by(self, algorithm: Auto, snapshot: Snapshot) -> State[Any]:
        """The state in which the passes over all rows begin."""
        vocabulary = snapshot.vocabulary
        unscored = vocabulary.counts[self.vocabulary.codes(vocabulary.hashes) < 0].sum()
        is_whole = unscored <= _MOST_UNSCORED_SHARE * vocabulary.counts.sum()
        is_final = bool(is_whole or snapshot.weighting)  # a pass cannot learn by weight
        return algorithm.follow(self.state.notes, self._table_for(vocabulary), is_final)

    def _table_for(self, vocabulary: Vocabulary) -> ScoreTable:
        """By the codes of all rows. An item that the sample lacks counts for nothing."""
        weights, bias = self.algorithm.table(self.state)
        codes = vocabulary.codes(self.vocabulary.hashes[: len(weights)])
        known = codes >= 0
        recoded = np.zeros((codes.max() + 1, len(bias)), weights.dtype)
        recoded[codes[known]] = weights[known]
        return ScoreTable(recoded, bias)


def rate_of(snapshot: Snapshot, total: float) -> float:
    """The copies that a weight of 1 gets, in a sample of rows that weigh `total` together."""
    width = len(snapshot.plan.fields)
    if snapshot.stats.baskets:
        width = math.ceil(snapshot.stats.counts.sum() / snapshot.filled)
    return min(sample_rate(total, width), 1 / snapshot.weighting.unit if snapshot.weighting else 1)


def sampled(snapshot: Snapshot, rate: float, cluster_id: int | None = None) -> Batch:
    """Evenly spread rows, each as often as its weight says: of all, or of one cluster."""
    has_numbers = numbering_key(snapshot.plan.key)
    parts = [Part.KEYS] if has_numbers else []
    if snapshot.weighting:
        parts.append(Part.ROW_WEIGHTS)
    if cluster_id:
        parts.append(Part.IDS)
    chosen = {}
    lowest = 0
    for place, block in snapshot.blocks.each(*parts):
        positions = np.arange(place.start, place.end)
        numbers = block["keys"].column(0).to_numpy() if has_numbers else positions
        if not place.start:
            lowest = int(numbers[0])
        expected = rate * block.get("row_weights", 1)
        if cluster_id:
            expected = expected * (block["ids"] == cluster_id)
        rows = repeated(draws_of(numbers, lowest), expected)
        chosen[place] = RowSample.unknown(snapshot.plan, positions[rows])
    nothing = batches.unlabelled(np.zeros(1, np.int64), np.zeros(0, np.uint32))
    return batches.join([nothing, *(each.batch for each in snapshot.draw(chosen))])


def _renumber(whole: Vocabulary, rows: Batch) -> Vocabulary:
    """Give the rows the codes that a snapshot of them alone would have. Return its vocabulary."""
    parts = np.array_split(rows.items, len(rows.items) // _ITEMS_AT_ONCE + 1)
    counts = np.sum([np.bincount(part, minlength=len(whole)) for part in parts], axis=0)
    order = np.lexsort((whole.hashes, -counts))
    codes = np.argsort(order).astype(np.uint32)
    for part in parts:
        part[:] = codes.take(part)
    present = order[counts[order] > 0]
    words = whole.words.take(present).drop_columns("count")
    return Vocabulary(words.append_column("count", [counts[present]]).combine_chunks())
