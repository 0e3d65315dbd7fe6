"""Making tonight's snapshot from the last result's rows and those that are fetched."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.engine.changes.comparing import Delta, Gone, ReadEverything
from streamclust.engine.changes.leaving import Remaining
from streamclust.engine.matching.pairs import Found
from streamclust.engine.progress import StoredSnapshot
from streamclust.engine.result import Result
from streamclust.engine.result.history import flat_rows
from streamclust.engine.row_sample import RowSample, sample_rate
from streamclust.engine.snapshot import SnapshotBuilder, check_rows, density_of
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import Encoded
from streamclust.store.blobs import Part
from streamclust.store.blocks import Block, Blocks
from streamclust.store.items import counted, in_one_piece
from streamclust.store.layers import ROW_PARTS, Layer, Stack, Storage, layers_of, split
from streamclust.util.arrays import Ints, Spans

# All rows are stored anew once so many differ from the base's that each reading is slowed down,
COMPACT_AT_CHANGED_SHARE = 0.15
# and after so many runs, which limits how long the values of a deleted row stay behind.
COMPACT_AFTER_RUNS = 30
# Stale rows are fetched once so many rows have been listed: sooner where a lookup is cheap,
_LISTED_FOR_CHEAP_LOOKUP = 2**20
_LISTED_FOR_DEAR_LOOKUP = 2**24
# or once they would fill so many blocks, and are at least so many.
_WAITING_BLOCKS = 3
_FEWEST_WAITING = 2000
_CONTENT = ROW_PARTS[Part.HASHES]


class Merger:
    """Takes what `compare` finds, and gives what was found of each block once its rows are in."""

    def __init__(
        self,
        builder: SnapshotBuilder,
        previous: Result,
        last: StoredSnapshot,
        size: int,
        lookups: float,
        remaining: Remaining | None,
    ) -> None:
        """`last` is the snapshot of the previous result, and `size` the rows of a block."""
        self._builder = builder
        self._size = size
        self._densest = last.densest
        self._layers = layers_of(previous.blocks)
        self._storage = _next_storage(previous, self._layers)
        self._shared = self._layers[0].rows if self._storage.base else 0  # origins that stay
        parts = ROW_PARTS.keys() - (set() if builder.plan.row_weight else {Part.ROW_WEIGHTS})
        self._stored = [Layer.stored(layer, parts) for layer in self._layers]
        self._leaving = Stack(
            Layer.stored(each, [Part.ITEMS, Part.HASHES]) for each in self._layers
        )
        self._deltas: list[tuple[Delta, Block]] = []  # with what their stale rows held
        self._blocks: list[tuple[int, int]] = []
        self._own_blocks: list[tuple[int, int]] = []
        self._lookups = lookups  # that are left
        self._waiting = self._reused = self._own = self.listed = 0
        self._filled = last.filled
        self._remaining = remaining
        self.sample = last.sample
        builder.samples = [self.sample.take(slice(0))]
        builder.vocabulary.add(pa.concat_tables([last.words, last.left_out]))

    def add(self, step: Delta | Gone) -> Iterator[Found | pa.Table]:
        """Rows that have left come back at once, as `flat_rows` gives them."""
        if isinstance(step, Gone):
            rows = self._take_out(step.origins, step.ids) | {"keys": step.keys, "ids": step.ids}
            yield flat_rows(rows | {"row_numbers": None}, np.arange(len(step.ids)), step.positions)
            return
        self._deltas.append((step, self._take_out(step.replaced, step.ids[step.stale])))
        self._waiting = self._waiting + len(step.stale)
        self.listed = step.place.end
        is_full = self._waiting >= max(_WAITING_BLOCKS * self._size, _FEWEST_WAITING)
        is_cheap = self._lookups == math.inf
        listed = _LISTED_FOR_CHEAP_LOOKUP if is_cheap else _LISTED_FOR_DEAR_LOOKUP
        if is_full or len(self._deltas) * self._size >= listed:
            yield from self._merge()

    def finish(self) -> Iterator[Found]:
        """Only now is the builder's reading changed, since checkpoints store that."""
        yield from self._merge()
        builder = self._builder
        rows = sum(rows for _, rows in self._blocks)
        check_rows(rows)
        if self.sample.rate < sample_rate(rows, builder.plan):  # the table has shrunk
            raise ReadEverything
        reading = builder.reading
        storage = self._storage._replace(own_blocks=self._own_blocks)
        reading.blocks = self._blocks
        reading.rows = rows
        reading.filled = self._filled
        reading.densest = self._densest
        reading.reused = self._reused
        reading.storage = storage if storage.base else Storage()

    def _take_out(self, origins: Ints, ids: NDArray[Any]) -> Block:
        """Take stored rows out of the counts. Return their hashes and details; 0 for origin -1."""
        contents = {name: np.zeros(len(origins), np.uint64) for name in _CONTENT}
        if (is_stored := origins >= 0).any():
            rows = self._leaving.take(Spans.of(origins[is_stored]))
            dictionary, _, counts = counted(rows)
            self._builder.vocabulary.remove(dictionary, counts)
            self._filled -= int(np.count_nonzero(rows["lengths"]))
            if self._remaining:
                self._remaining.take_out(rows, ids[is_stored])
            for name, values in contents.items():
                values[is_stored] = rows[name]
        return contents

    def _merge(self) -> Iterator[Found]:
        """Fetch the stale rows of the blocks that wait, and store those blocks."""
        waiting = self._deltas
        self._deltas = []
        self._waiting = 0
        deltas = [delta for delta, _ in waiting]
        fetched = [block.stored() for block in self._fetch(deltas)]
        sizes = [len(block["hashes"]) for block in fetched]
        stack = Stack([*self._stored, Layer(sizes, fetched.__getitem__)])
        contents = {
            name: np.concatenate([np.zeros(0, np.uint64), *(block[name] for block in fetched)])
            for name in _CONTENT
        }
        first = sum(layer.rows for layer in self._layers)
        done = 0
        own = list[Ints]()
        for delta, before in waiting:
            place = delta.place
            origins = delta.origins.numbers()
            end = done + len(delta.stale)
            origins[delta.stale] = first + np.arange(done, end)
            own.append(self._lay_out(place.number, origins))
            if not self._shared or sum(map(len, own)) >= self._size // 2 or delta is deltas[-1]:
                self._store(stack, np.concatenate(own))
                own = []
            self._blocks.append((place.number, place.rows))
            self._reused += place.rows - len(delta.stale)
            self._builder.samples.append(delta.sample)
            now = {name: each[done:end] for name, each in contents.items()}
            done = end
            found = Found.of(place, delta.positions.numbers(), delta.ids, delta.stale, now, before)
            yield found._replace(fetched=delta.stale)

    def _fetch(self, deltas: Sequence[Delta]) -> list[Encoded]:
        """The stale rows, which are added to the counts."""
        source = self._builder.source
        plan = self._builder.plan
        if not any(len(delta.stale) for delta in deltas):
            return []
        self._lookups -= 1
        if self._lookups < 0:
            raise ReadEverything
        keys = pa.concat_tables(delta.keys for delta in deltas)
        keys = keys.rename_columns([column.name for column in plan.key])
        blocks = list(read_blocks(source.among(keys), plan, self._size))
        if not blocks or not keys.equals(pa.concat_tables(block.keys for block in blocks)):
            raise ReadEverything  # a row has left since it was listed
        self._count(blocks, np.concatenate([each.place.start + each.stale for each in deltas]))
        return blocks

    def _count(self, blocks: Sequence[Encoded], positions: Ints) -> None:
        builder = self._builder
        plan = self._builder.plan
        for block in blocks:
            builder.vocabulary.add(block.words)
            sample = RowSample.of(block, plan, 0, self.sample.rate)
            builder.samples.append(sample._replace(positions=positions[sample.positions]))
            positions = positions[len(block.lengths) :]
            self._filled += int(np.count_nonzero(block.lengths))
        builder.vocabulary.check_memory()

    def _lay_out(self, number: int, origins: Ints) -> Ints:
        """Say where a block's rows will be. Return the origins of those that this run stores."""
        own = np.flatnonzero(origins >= self._shared)
        taken = origins[own]
        origins[own] = self._shared + self._own + np.arange(len(own))
        self._own += len(own)
        if self._shared:
            self._builder.writer.write(Part.LAYOUT, number, **Spans.of(origins)._asdict())
        return taken

    def _store(self, stack: Stack, origins: Ints) -> None:
        if len(origins):
            number = self._own - len(origins)
            rows = in_one_piece(stack.take(Spans.of(origins)))
            for part, content in split(rows).items():
                self._builder.writer.write(part, number, **content)
            self._own_blocks.append((number, len(origins)))
            if not self._shared:
                self._densest = max(self._densest, density_of(rows))


def _next_storage(previous: Result, layers: Sequence[Blocks]) -> Storage:
    base = layers[0]
    own = sum(layer.rows for layer in layers[1:])
    dead = base.rows + own - previous.blocks.rows
    nights = previous.storage.nights + 1
    if (
        max(own, dead) > COMPACT_AT_CHANGED_SHARE * previous.blocks.rows
        or nights > COMPACT_AFTER_RUNS
    ):
        return Storage()
    return Storage(previous.summary.base_run, base.sizes, nights=nights)
