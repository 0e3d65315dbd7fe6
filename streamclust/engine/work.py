"""A run in progress, and its checkpoints.

One transaction commits the blobs made since the last checkpoint together with the position and
the algorithm's state. Whatever stops the process, what is stored is a moment between two batches.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.algorithms.base import State
from streamclust.algorithms.core.cursor import DataStats, Labels
from streamclust.algorithms.core.features import Features
from streamclust.databases.catalog import Key, Table
from streamclust.engine.model import Model, with_prefix, with_prefix_removed
from streamclust.engine.pace import Pace, Paused
from streamclust.options import Options
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.jobs import Run
from streamclust.store.lease import Lease
from streamclust.util.budget import Budget
from streamclust.util.streams import gathered

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.02  # of the time, at most, goes into storing the algorithm's state


class Phase(StrEnum):
    SNAPSHOT = "snapshot"
    MATCH = "match"
    START = "start"
    PASSES = "passes"
    PUBLISH = "publish"


@dataclass
class Progress:
    """How far a run has come. All of it is JSON."""

    phase: str = Phase.SNAPSHOT
    remarks: list[str] = field(default_factory=list)
    # The snapshot
    blocks: list[tuple[int, int]] = field(default_factory=list)  # number and rows, in key order
    last_key: Key | None = None
    rows: int = 0
    filled: int = 0
    longest: int = 0
    # The match with the last published run
    matched: bool = False
    new: int = 0
    changed: int = 0
    deleted: int = 0
    spools: dict[str, int] = field(default_factory=dict)  # how many blobs each has
    warm: bool = False
    faded: list[int] = field(default_factory=list)  # ids that carried hardly any of their rows
    # The passes
    position: int = 0  # the next block of this pass
    moved: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    converged: bool = False


@dataclass
class Work:
    lease: Lease
    run: Run
    options: Options
    table: Table
    plan: Plan
    previous: Model | None
    pace: Pace
    progress: Progress = field(default_factory=Progress)
    state: State | None = None
    # What the last review did to the slots. Blocks from `position` on have yet to follow it.
    relabel: Labels | None = None
    _unsaved: dict[int, pa.Buffer] = field(default_factory=dict)
    _unsaved_bytes: int = 0
    _due: float = field(default_factory=lambda: time.monotonic() + CHECKPOINT_SECONDS)

    @property
    def budget(self) -> Budget:
        return Budget(self.options.memory)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.read(Part.VOCABULARY)["words"])

    @property
    def stats(self) -> DataStats:
        return self.vocabulary.stats(self.plan, self.progress.rows, self.progress.filled)

    @property
    def read(self) -> blobs.Reader:
        """For the blobs that a checkpoint has committed."""
        return blobs.Reader(self.lease.reading, self.run.id)

    def write(self, part: Part, number: int = 0, /, **content: Any) -> None:
        """A blob for the next checkpoint."""
        at = blobs.address(self.run.id, part, number)
        self._unsaved[at] = blobs.pack(at, content)
        self._unsaved_bytes += self._unsaved[at].size

    def spool(self, part: Part, tables: Iterable[pa.Table]) -> None:
        """Write any number of rows, for `spooled` to read."""
        self.progress.spools[part.name] = 0
        for number, rows in enumerate(gathered(tables)):
            self.write(part, number, rows=rows)
            self.progress.spools[part.name] += 1

    def spooled(self, part: Part) -> Iterator[pa.Table]:
        return (self.read(part, block=n)["rows"] for n in range(self.progress.spools[part.name]))

    def advance(
        self, label: str, done: int, total: int | None, resumable: bool = True, save: bool = False
    ) -> None:
        """Between two batches: report, checkpoint when one is due, and pause when asked to.

        A step that is not `resumable` would start over, so only a signal stops it.
        """
        self.pace.observer.progress(label, done, total)
        pausing = self.pace.should_pause(resumable)
        due = time.monotonic() > self._due or self._unsaved_bytes > self.budget.batch
        if save or pausing or due:
            self.checkpoint({"phase": label, "done": done, "total": total})
        if pausing:
            raise Paused

    def enter(self, phase: Phase) -> None:
        self.progress.phase = phase
        self.checkpoint({"phase": phase, "done": 0, "total": self.progress.rows})

    def checkpoint(self, shown: dict[str, Any]) -> None:
        """`shown` is what `status` tells of the run."""
        name = f"{'within' if shown['done'] else 'entering'} {shown['phase'].rstrip(' 0123456789')}"
        with self._timed(), self.lease.commit(name) as session:
            if self._unsaved:
                session.put_blobs(self._unsaved)
            began = time.monotonic()
            at = blobs.address(self.run.id, Part.CHECKPOINT)
            session.put_blobs({at: blobs.pack(at, self._content())})
            cost = time.monotonic() - began
            self.lease.job.record(session, self.run, progress=shown)
        self._unsaved, self._unsaved_bytes = {}, 0
        self._due = time.monotonic() + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)

    def restore(self) -> None:
        stored = self.read(Part.CHECKPOINT)
        self.progress, self.relabel = Progress(**stored["progress"]), stored["relabel"]
        if "notes" in stored:
            features = with_prefix_removed("features.", stored)
            arrays = with_prefix_removed("arrays.", stored)
            self.state = State(
                Features.from_arrays(features, self.stats, self.budget.features),
                stored["notes"],
                {name: np.array(array) for name, array in arrays.items()},
                stored["preset_positions"],
                stored["preset_labels"],
            )

    def _content(self) -> dict[str, Any]:
        content: dict[str, Any] = {"progress": vars(self.progress), "relabel": self.relabel}
        if state := self.state:
            content |= with_prefix("features.", state.features.to_arrays())
            content |= with_prefix("arrays.", state.arrays)
            content |= {
                "notes": state.notes,
                "preset_positions": state.preset_positions,
                "preset_labels": state.preset_labels,
            }
        return content

    @contextmanager
    def _timed(self) -> Iterator[None]:
        """In other phases a commit mostly stores blocks, which is that phase's own work."""
        with self.pace.timed("checkpoints" if self.progress.phase == Phase.PASSES else None):
            yield
