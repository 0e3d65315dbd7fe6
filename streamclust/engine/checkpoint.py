"""Saving a run as it goes.

One transaction commits the blobs made since the last checkpoint together with the progress.
Whatever stops the process, what is stored is a moment between two batches.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

from streamclust.algorithms.base import Arrays
from streamclust.engine.monitor import Monitor, Paused
from streamclust.engine.progress import Checkpoint, Fit, Phase, Progress, StoredFit
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.jobs import Position, Run
from streamclust.store.lease import Lease
from streamclust.store.reader import BlobReader, reader
from streamclust.store.records import flattened
from streamclust.util.budget import Budget
from streamclust.util.memory import is_tight
from streamclust.util.streams import gathered

CHECKPOINT_SECONDS = 2.0
CHECKPOINT_SHARE = 0.02  # of the time, at most, goes into storing the algorithm's state


class Checkpoints(ABC):
    """Where the steps put their blobs, and tell how far they have come."""

    def __init__(
        self, read: BlobReader, budget: Budget, progress: Progress, monitor: Monitor
    ) -> None:
        self.read = read  # sure to see only what has been saved
        self._budget = budget
        self._progress = progress
        self._monitor = monitor
        self.fit: Fit | None = None  # stored with the progress, once the passes have begun
        self._unsaved: dict[int, pa.Buffer] = {}
        self._unsaved_bytes = 0
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def write(self, part: Part, number: int = 0, /, **content: Any) -> None:
        """A blob for the next checkpoint."""
        self.put(self.pack(number, {part: content}))

    def pack(self, number: int, parts: Mapping[Part, dict[str, Any]]) -> dict[int, pa.Buffer]:
        """The first half of `write`, which another thread may do."""
        for part, content in parts.items():
            self.read.cache.offer(blobs.address(self.read.run, part, number), part, content)
        return blobs.packed_parts(self.read.run, number, parts)

    def put(self, packed: dict[int, pa.Buffer]) -> None:
        self._unsaved |= packed
        self._unsaved_bytes += sum(map(len, packed.values()))

    def take_back(self) -> None:
        """What was written in vain must not turn up in the place of a worker's blocks."""
        self._unsaved = {}
        self._unsaved_bytes = 0
        self.read.cache.clear(self._budget.cache)

    def spool(self, part: Part, tables: Iterable[pa.Table]) -> int:
        """Write any number of rows, and return the count of blobs that `spooled` needs."""
        count = 0
        for count, rows in enumerate(gathered(tables), 1):
            self.write(part, count - 1, rows=rows)
        return count

    def advance(self, label: str, done: int, total: int | None, resumable: bool = True) -> None:
        """Between two batches: report, save when that is due, and pause when asked to.

        A step that is not `resumable` would start over, so only a signal stops it.
        """
        self._monitor.observer.progress(label, done, total)
        if is_tight():
            self.read.cache.clear()
        pausing = self._monitor.should_pause(resumable)
        full = self._unsaved_bytes > self._budget.batch
        if pausing or full or time.monotonic() > self._due:
            self.save(label, done, total)
        if pausing:
            raise Paused

    def step(self, name: str, compute: Callable[[], Arrays], replaces: str = "") -> Arrays:
        """One step of an algorithm's start, unless an earlier command has taken it."""
        steps = self._progress.steps
        if name not in steps:
            steps[name] = compute()
            if replaces in steps:
                steps[replaces] = {}
            self.advance("start", 0, self._progress.reading.rows)
        return {key: array.copy() for key, array in steps[name].items()}

    def enter(self, phase: Phase) -> None:
        self._progress.phase = phase
        self.save(phase, 0, self._progress.reading.rows)

    @abstractmethod
    def save(self, label: str, done: int, total: int | None) -> None:
        """The arguments are what `status` shows of the run."""


class RunCheckpoints(Checkpoints):
    def __init__(self, lease: Lease, run: Run, progress: Progress, monitor: Monitor) -> None:
        budget = run.options.budget
        super().__init__(reader(lease.reading, run.id, budget.cache), budget, progress, monitor)
        self._lease = lease
        self._run = run

    def save(self, label: str, done: int, total: int | None) -> None:
        name = f"{'within' if done else 'entering'} {label.rstrip(' 0123456789')}"
        # In other phases a commit mostly stores blocks, which is that phase's own work.
        booked = "checkpoints" if self._progress.phase == Phase.PASSES else None
        with self._monitor.timed(booked), self._lease.commit(name) as session:
            began = time.monotonic()
            checkpoint = Checkpoint(self._progress, StoredFit.of(self.fit) if self.fit else None)
            state = blobs.packed(self._run.id, Part.CHECKPOINT, 0, flattened(checkpoint))
            packed = time.monotonic()
            session.put_blobs(self._unsaved | state)
            state_bytes = sum(map(len, state.values()))
            share = state_bytes / (state_bytes + self._unsaved_bytes)
            cost = packed - began + share * (time.monotonic() - packed)
            position = Position(label, done, total, self._progress.phase is not Phase.SNAPSHOT)
            self._lease.job.record(session, self._run, progress=position)
        self._unsaved = {}
        self._unsaved_bytes = 0
        self._due = time.monotonic() + max(CHECKPOINT_SECONDS, cost / CHECKPOINT_SHARE)
