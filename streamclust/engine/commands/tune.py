"""`tune`: the source is read into a temporary file, and candidates are compared on that."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import pyarrow as pa

from streamclust.algorithms.base import OWN_PARAMETERS
from streamclust.algorithms.tuning import Candidate, compare
from streamclust.databases.base import Database
from streamclust.engine.cursor import BlockCursor
from streamclust.engine.monitor import Monitor
from streamclust.engine.progress import Reading
from streamclust.engine.setup import preflight
from streamclust.engine.setup.locating import place_job
from streamclust.engine.setup.settings import parameters_of, resolve
from streamclust.engine.snapshot import SnapshotBuilder, check_baskets
from streamclust.engine.summary import Observer
from streamclust.options import Given
from streamclust.source.opening import preview_source
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.jobs import JobState
from streamclust.util.compiled import on_first_compile
from streamclust.util.errors import DataError

_METHOD = sorted({"algorithm", *OWN_PARAMETERS} - {"min_size"})


@dataclass(frozen=True)
class Tuning:
    rows: int
    candidates: list[Candidate]
    skipped: dict[str, str]
    job_exists: bool  # so that a run with other options needs --full-refresh
    remembered: list[str]  # the job's options that the candidates do without, for --forget


def compare_candidates(database: Database, given: Given, observer: Observer) -> Tuning:
    job, given = place_job(database, given)
    latest, monitor = job.state().latest, Monitor(observer, None)
    # The job's columns count, but not its algorithm: that is what is in question.
    options = resolve(given | {"full_refresh": True, "forget": _METHOD}, latest, to_run=False)
    with on_first_compile(observer.note), tempfile.TemporaryFile() as file:
        with preview_source(
            database, options, lambda _: None, partial(monitor.report, "load")
        ) as source:
            plan = preflight.plan_of(job, JobState(), source, options, monitor, exact=True)
            builder = SnapshotBuilder(source, plan, options, Reading(), _FileWriter(file, monitor))
            builder.read_rest()
        check_baskets(plan, builder.reading.longest)
        snapshot, _ = builder.finish()
        if not snapshot.filled:
            raise DataError(f"No row of {source} has any item. Check the source.")
        candidates = compare(BlockCursor(snapshot), parameters_of(options), given.keys())
    remembered = sorted(latest.options.chosen(_METHOD)) if latest else []
    return Tuning(snapshot.blocks.rows, candidates, plan.skipped, latest is not None, remembered)


class _FileWriter:
    """Keeps a snapshot's items in a file, and drops the rest."""

    def __init__(self, file: IO[bytes], monitor: Monitor) -> None:
        self._file, self._monitor = file, monitor
        self._spans: dict[
            int, tuple[int, int]
        ] = {}  # by address: where a blob starts, and its size
        self.read = blobs.Reader(self._fetch, run=0)

    def write(self, part: Part, number: int = 0, /, **content: Any) -> None:
        if part is Part.ITEMS:
            for address, blob in blobs.packed(0, part, number, content).items():
                self._spans[address] = self._file.tell(), self._file.write(blob)

    def advance(self, label: str, done: int, total: int | None, resumable: bool = True) -> None:
        self._monitor.report("read", done, total)

    def save(self, label: str, done: int, total: int | None) -> None:
        self._file.flush()

    def _fetch(self, addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        found = {}
        for address in addresses:
            start, size = self._spans[address]
            self._file.seek(start)
            found[address] = pa.py_buffer(self._file.read(size))
        return found
