"""The steps that a Dask cluster can take over, as this process takes them."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from streamclust.algorithms.base import Algorithm, State
from streamclust.algorithms.core.cursor import Labels
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.cursor import BlockCursor, Visit
from streamclust.engine.progress import Fit
from streamclust.engine.result import Result
from streamclust.engine.snapshot import SnapshotBuilder
from streamclust.store.blobs import Part
from streamclust.store.blocks import Place
from streamclust.util.arrays import narrow
from streamclust.util.threads import ahead


class Executor:
    def read(self, builder: SnapshotBuilder) -> list[str]:
        """Read the rest of the source. Return remarks for the summary."""
        builder.read_rest()
        return []

    def start(self, algorithm: Algorithm[Any], cursor: BlockCursor) -> State[Any]:
        return algorithm.start(cursor)

    def sweep(
        self, algorithm: Algorithm[Any], cursor: BlockCursor, fit: Fit, checkpoints: Checkpoints
    ) -> bool:
        """Make the rest of a pass. Return whether another could still be worth making."""
        blocks = cursor.snapshot.blocks
        rest = replace(blocks, places=blocks.places[fit.position :])
        with closing(ahead(cursor.visits(rest))) as visits:
            for place, moved, labels in sweep_blocks(algorithm, fit.state, visits):
                if labels is not None:
                    store_labels(checkpoints, place.number, labels)
                fit.moved += moved
                fit.position += 1
                checkpoints.advance(fit.label, place.end, blocks.rows)
        return True

    def load_assignments(self, result: Result) -> str | None:
        """A table that is ready to become the assignments, if they can be loaded beforehand."""
        return None


def sweep_blocks(
    algorithm: Algorithm[Any], state: State[Any], visits: Iterable[Visit]
) -> Iterator[tuple[Place, int, Labels | None]]:
    """For each block, how many rows moved, and its labels if they differ from the stored ones."""
    for place, batch, stored in visits:
        state.apply_presets(batch)
        moved = int(algorithm.sweep(state, batch))
        same = stored is not None and np.array_equal(stored, batch.labels)
        yield place, moved, None if same else batch.labels


def store_labels(checkpoints: Checkpoints, number: int, labels: Labels) -> None:
    checkpoints.write(Part.LABELS, number, slots=narrow(labels + 1))
