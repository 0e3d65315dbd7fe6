"""Matching by key: a merge of two sequences of blocks, both in key order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.engine.matching.pairs import Found, Places, pair_up, removed_rows
from streamclust.engine.result import Result
from streamclust.engine.snapshot import Snapshot
from streamclust.source.base import Source
from streamclust.store.blobs import Part
from streamclust.util.compiled import lean_kernel
from streamclust.util.hashes import Hashes
from streamclust.util.streams import ahead

_COMPARED = Part.KEYS, Part.HASHES


@dataclass
class _Side:
    """A block's keys, ready to be looked up."""

    keys: pa.Table
    content: tuple[Hashes, NDArray[Any]]  # a block's hashes and details
    single: pa.Array  # the key as one value

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "_Side":
        columns = [column.combine_chunks() for column in stored["keys"].columns]
        if len(columns) > 1:  # each part after its length, so that parts cannot run together
            texts = [column.cast(pa.string()) for column in columns]
            parts = [p for text in texts for p in (pc.binary_length(text).cast(pa.string()), text)]
            columns = [pc.binary_join_element_wise(*parts, ":")]
        return cls(stored["keys"], (stored["hashes"], stored["details"]), columns[0])

    @property
    def last(self) -> list[Any]:
        return [column[-1].as_py() for column in self.keys.columns]


def by_key(source: Source, snapshot: Snapshot, previous: Result) -> Iterator[Found | pa.Table]:
    """Yields what was found of each block, and the removed rows as `flat_rows` gives them."""
    stored = previous.blocks.each(*_COMPARED, Part.IDS)
    olds = ahead((at, block, _Side.of(block), np.ones(at.rows, np.bool_)) for at, block in stored)
    current = next(olds, None)
    for place, block in snapshot.blocks.ahead(*_COMPARED):
        new, positions = _Side.of(block), np.full(place.rows, -1)
        ids, start_ids = np.zeros((2, place.rows), np.int64)
        changed, count = np.empty((3, place.rows), np.uint64), 0  # row, hash and details
        while current:
            old_place, old_block, old, gone = current
            tonight = *new.content, positions, ids, start_ids, changed
            before = *old.content, gone, old_block["ids"].astype(np.int64), old_place.start
            count = _copy_ids(*_pairs(new.single, old.single), tonight, before, count)
            if gone[-1] and not source.in_order(snapshot.plan.key, old.last, new.last):
                break
            yield removed_rows(old_place, old_block, np.flatnonzero(gone))
            current = next(olds, None)
        yield Found(
            place,
            positions,
            ids,
            start_ids,
            changed[0, :count].astype(np.intp),
            *changed[1:, :count],
        )
    while current:
        yield removed_rows(*current[:2], np.flatnonzero(current[3]))
        current = next(olds, None)


def _pairs(new: pa.Array, old: pa.Array) -> tuple[Places, Places]:
    """The places, in each, of the keys that both have."""
    if pa.types.is_integer(new.type):  # ascending in any database, so no hashing is needed
        return pair_up(new.to_numpy(), old.to_numpy())[:2]
    there = pc.index_in(new, old)
    return np.flatnonzero(there.is_valid()), there.drop_null().to_numpy().astype(np.intp)


@lean_kernel
def _copy_ids(
    here: Places, there: Places, new: tuple[Any, ...], old: tuple[Any, ...], count: int
) -> int:
    """Give each row that was found its old id, and add those that changed to the `count` so far."""
    hashes, details, positions, ids, start_ids, changed = new
    old_hashes, old_details, gone, old_ids, old_start = old
    for pair in range(len(here)):
        row, old_row = np.uint64(here[pair]), np.uint64(there[pair])
        positions[row], gone[old_row], ids[row] = old_start + there[pair], False, old_ids[old_row]
        same_items = hashes[row] == old_hashes[old_row]
        start_ids[row] = ids[row] * same_items
        if not same_items or details[row] != old_details[old_row]:
            changed[0, count], changed[1, count] = row, old_hashes[old_row]
            changed[2, count] = old_details[old_row]
            count += 1
    return count
