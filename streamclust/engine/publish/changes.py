"""Each row's id, and the rows in which it differs from the last result."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.engine.checkpoint import Checkpoints, spooled
from streamclust.engine.cursor import BlockCursor
from streamclust.engine.progress import Match
from streamclust.engine.result import assignment_rows
from streamclust.source.encoding import narrow
from streamclust.store.blobs import Part, Reader


@dataclass(frozen=True)
class Changes:
    """What turns the last result's assignments into this one's."""

    read: Reader
    match: Match
    moved: int
    differing_blobs: int

    def differing(self) -> Iterator[pa.Table]:
        """The assignments that are new, or have another id."""
        return spooled(self.read, Part.DIFFERING, self.differing_blobs)

    def deleted(self) -> Iterator[pa.Table]:
        """The keys that have left."""
        return spooled(self.read, Part.DELETED, self.match.spools[Part.DELETED.name])


def store_ids(
    cursor: BlockCursor, ids: NDArray[np.int64], match: Match, checkpoints: Checkpoints
) -> Changes | None:
    """Turn each row's slot into its id. Return the changes, if the rows were matched."""
    plan, id_of, moved = cursor.snapshot.plan, narrow(np.append(ids, 0)), 0

    def differing() -> Iterator[pa.Table]:
        nonlocal moved
        for place, block, labels in cursor.labelled(*[Part.MATCH, Part.KEYS] * match.matched):
            tonight, row_numbers = id_of.take(labels), None
            if not plan.key:
                row_numbers = block.get("row_numbers", np.arange(place.start, place.end) + 1)
            own = {"ids": tonight, "row_numbers": row_numbers}
            checkpoints.write(Part.IDS, place.number, **own)
            if match.matched:
                other = block["found"] & (block["old_ids"] != tonight)
                moved += int(np.count_nonzero(other))
                yield assignment_rows(plan, block | own).filter(other | ~block["found"])
            checkpoints.advance("assigning", place.end, cursor.stats.rows, resumable=False)

    count = checkpoints.spool(Part.DIFFERING, differing())
    return Changes(checkpoints.read, match, moved, count) if match.matched else None
