"""Matching by key: a merge of two sequences of blocks, both in key order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.engine.cursor import stored_blocks
from streamclust.engine.matching.pairs import Match, Places, pair_up
from streamclust.engine.model import Model
from streamclust.engine.work import Work
from streamclust.store.blobs import Part
from streamclust.util.compiled import lean_kernel
from streamclust.util.errors import RejectedError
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


def by_key(work: Work, previous: Model) -> Iterator[Match | pa.Table]:
    """Yields matches, and tables of deleted keys."""

    def published(block: dict[str, Any]) -> tuple[_Side, NDArray[np.int64], NDArray[np.bool_]]:
        return _Side.of(block), block["ids"].astype(np.int64), np.ones(len(block["ids"]), np.bool_)

    olds = ahead(published(block) for block in previous.each_block(*_COMPARED, Part.IDS))
    news = ((place, _Side.of(block)) for place, block in stored_blocks(work, *_COMPARED))
    current = next(olds, None)
    for place, new in news:
        found, changed = np.zeros(place.rows, np.bool_), 0
        ids, carried = np.zeros((2, place.rows), np.int64)
        while current:
            old, old_ids, gone = current
            here, there = _pairs(new.single, old.single)
            tonight = *new.content, found, ids, carried
            changed += _carry(here, there, tonight, (*old.content, gone, old_ids))
            if gone[-1] and not _in_order(work, old.last, new.last):
                break
            yield old.keys.filter(gone)
            current = next(olds, None)
        yield Match(place, found, ids, carried, changed)
    while current:
        yield current[0].keys.filter(current[2])
        current = next(olds, None)


def _in_order(work: Work, first: list[Any], second: list[Any]) -> bool:
    """Only the database knows the order of its keys, unless they are integers."""
    if all(isinstance(part, int) for part in first):
        return first <= second
    try:
        with work.lease.job.database.transaction() as session:
            return session.in_order(work.table, work.plan.key, first, second)
    except RejectedError:  # the old key is no value of its type any more, as in an altered enum
        return True


def _pairs(new: pa.Array, old: pa.Array) -> tuple[Places, Places]:
    """The places, in each, of the keys that both have."""
    if pa.types.is_integer(new.type):  # ascending in any database, so no hashing is needed
        return pair_up(new.to_numpy(), old.to_numpy())[:2]
    there = pc.index_in(new, old)
    return np.flatnonzero(there.is_valid()), there.drop_null().to_numpy().astype(np.intp)


@lean_kernel
def _carry(here: Places, there: Places, new: tuple[Any, ...], old: tuple[Any, ...]) -> int:
    """Give each row that was found its old id, and strike it off. Return how many have changed."""
    hashes, details, found, ids, carried = new
    old_hashes, old_details, gone, old_ids = old
    changed = 0
    for pair in range(len(here)):
        row, old_row = np.uint64(here[pair]), np.uint64(there[pair])
        found[row], gone[old_row], ids[row] = True, False, old_ids[old_row]
        same_items = hashes[row] == old_hashes[old_row]
        carried[row] = ids[row] * same_items
        changed += not same_items or details[row] != old_details[old_row]
    return changed
