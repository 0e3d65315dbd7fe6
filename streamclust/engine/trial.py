"""A run's first steps, for commands that write nothing to the database."""

import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pyarrow as pa

from streamclust.databases.catalog import Access
from streamclust.engine.attempts import until_sure
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.executor import Executor
from streamclust.engine.holding.fixed import scorer_for
from streamclust.engine.matching import match_rows
from streamclust.engine.monitor import Monitor
from streamclust.engine.progress import Progress
from streamclust.engine.reading import read_source, reusable
from streamclust.engine.result import Result
from streamclust.engine.run_context import Fallbacks
from streamclust.engine.setup import preflight
from streamclust.engine.snapshot import Snapshot, check_baskets
from streamclust.engine.starting import HeadStart, starting_early
from streamclust.model import Model
from streamclust.options import Options
from streamclust.scoring.scorer import Scorer
from streamclust.source.base import Choice, Source
from streamclust.source.opening import preview_source
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.jobs import Job, JobState
from streamclust.store.reader import BlobReader, Cache
from streamclust.util.errors import BusyError, DamagedStateError

_FOR_LATER_RUNS = {Part.DICTIONARY, Part.MARKS, Part.DIFFERING, Part.UNDO, Part.REMOVED}


class TemporaryCheckpoints(Checkpoints):
    """Blobs go to a file. Those that it lacks are the job's, on whose rows a snapshot may build."""

    def __init__(
        self, file: IO[bytes], job: Job, options: Options, progress: Progress, monitor: Monitor
    ) -> None:
        read = BlobReader(self._fetch, run=0, cache=Cache(options.budget.cache))
        super().__init__(read, options.budget, progress, monitor)
        self._file = file
        self._job = job
        self._spans: dict[int, tuple[int, int]] = {}  # each blob's start and size, by address
        self._lock = threading.Lock()

    def pack(self, number: int, parts: Mapping[Part, dict[str, Any]]) -> dict[int, pa.Buffer]:
        """A local file is quick to write, so only keys, which may be long, are compressed."""
        packed = {}
        for part in parts.keys() - _FOR_LATER_RUNS:
            at = blobs.address(self.read.run, part, number)
            self.read.cache.offer(at, part, parts[part])
            packed[at] = blobs.pack(at, parts[part], compressed=part is Part.KEYS)
        return packed

    def put(self, packed: dict[int, pa.Buffer]) -> None:
        with self._lock:
            for address, blob in packed.items():
                self._spans[address] = (self._file.seek(0, 2), self._file.write(blob))

    def save(self, label: str, done: int, total: int | None) -> None:
        """Nothing is ever resumed."""

    def _fetch(self, addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        found = {}
        others = []
        with self._lock:
            for address in addresses:
                if span := self._spans.get(address):
                    self._file.seek(span[0])
                    found[address] = pa.py_buffer(self._file.read(span[1]))
                else:
                    others.append(address)
        if not others:
            return found
        with self._job.reading() as session:
            return found | session.get_blobs(others)


@dataclass(frozen=True)
class Trial:
    """Today's rows, matched with those of the job's last result if it has one."""

    source: Source
    snapshot: Snapshot
    progress: Progress
    checkpoints: Checkpoints
    scorer: Scorer | None  # of the model that the rows were read for
    head_start: Future[HeadStart | None] | None


@dataclass(frozen=True)
class Trials:
    job: Job
    state: JobState
    previous: Result | None
    options: Options
    monitor: Monitor
    starts_early: bool = False  # with a fit by these options

    @contextmanager
    def reading(self, model: Model | None = None, also: Choice | None = None) -> Iterator[Trial]:
        """By the plan of this model, or else by a new one. `also` picks more columns to have."""
        remarks: list[str] = []
        loading = partial(self.monitor.report, "load")
        known = model.plan if model else None
        source = preview_source(
            self.job.database, self.options, known, remarks.append, loading, also
        )
        with tempfile.TemporaryFile(prefix="streamclust-") as file, ExitStack() as early:
            try:
                fallbacks = Fallbacks()
                attempt = partial(self._attempt, source, model, file, remarks, fallbacks, early)
                yield until_sure(attempt, fallbacks, remarks.append, early.close)
            except DamagedStateError:
                if self.job.state().published == self.state.published:
                    raise
                raise BusyError("The job has published meanwhile. Run again.") from None

    def _attempt(
        self,
        source: Source,
        model: Model | None,
        file: IO[bytes],
        remarks: list[str],
        fallbacks: Fallbacks,
        early: ExitStack,
    ) -> Trial:
        exact = fallbacks.plan_from_all_rows
        with self.monitor.timed("plan"):
            plan = preflight.plan_of(
                self.job, self.state, source, self.options, self.monitor, exact, model
            )
        source.database.check_access(Access(source.table, [read.column for read in plan.reads]))
        progress = Progress(remarks=list(remarks))
        checkpoints = TemporaryCheckpoints(file, self.job, self.options, progress, self.monitor)
        scorer = scorer_for(model, plan, self.options) if model else None
        may_reuse = scorer and not fallbacks.read_all_rows
        start = reusable(self.previous, plan, self.options) if may_reuse else None
        head_start = None
        if self.starts_early:
            head_start = early.enter_context(starting_early(source, plan, self.options))
        with self.monitor.timed("snapshot"):
            rows = source.at_one_moment() if fallbacks.read_at_one_moment else source
            builder = read_source(
                rows,
                plan,
                self.options,
                start,
                Executor(),
                progress,
                checkpoints,
                marked=bool(start),
            )
            if not scorer:
                check_baskets(plan, progress.reading.longest)
            snapshot, remarks = builder.finish(scorer.ranker.vocabulary if scorer else None)
        progress.remarks += remarks
        with self.monitor.timed("match"):
            if progress.match.removed_blobs is None:
                memory = self.options.budget.database
                progress.match = match_rows(source, snapshot, self.previous, memory, checkpoints)
        return Trial(source, snapshot, progress, checkpoints, scorer, head_start)
