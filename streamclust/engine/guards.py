"""Refusing a run that is more likely a broken load than the truth."""

from streamclust.engine.result import Result
from streamclust.engine.snapshot import Snapshot
from streamclust.source.base import Source
from streamclust.util.errors import RefusedError


def check_size(source: Source, snapshot: Snapshot, previous: Result | None) -> None:
    before = previous.assigned if previous else 0
    if snapshot.filled and snapshot.filled >= before / 2:
        return
    if not snapshot.blocks.rows:
        problem = f"{source} is empty."
    elif not snapshot.filled:
        problem = f"No row of {source} has any item: all values are NULL or were left out."
    else:
        problem = (
            f"{source} has {snapshot.filled:,} rows with items, under half of the last {before:,}."
        )
    kept = "The last result stays." if previous else "Nothing was published."
    raise RefusedError(f"{problem} {kept} Check the source, or publish anyway with --force.")
