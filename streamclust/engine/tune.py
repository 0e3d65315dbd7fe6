"""`tune`: the source is read into a temporary file, and candidates are compared on that."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from streamclust.algorithms.core.batches import unlabelled
from streamclust.algorithms.core.cursor import Batch, DataStats
from streamclust.databases.base import Database
from streamclust.databases.catalog import Table
from streamclust.engine.locating import place_job
from streamclust.engine.pace import Pace
from streamclust.engine.preview import plan_only
from streamclust.engine.runner import COMPILING
from streamclust.engine.settings import options_of, parameters_of, resolve
from streamclust.engine.snapshot import check_baskets, parts_of, support_range
from streamclust.engine.summary import Observer
from streamclust.options import Options
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import decode
from streamclust.source.plan import Plan
from streamclust.source.reading import check_keys
from streamclust.source.vocabulary import Vocabulary, VocabularyBuilder
from streamclust.store import blobs
from streamclust.store.jobs import JobState
from streamclust.util.budget import Budget
from streamclust.util.compiled import on_first_compile
from streamclust.util.errors import DataError

if TYPE_CHECKING:
    from streamclust.algorithms.tuning import Candidate

_METHOD = ("algorithm", "repulsion", "clusters", "polish", "width")


@dataclass(frozen=True)
class Tuning:
    rows: int
    candidates: "list[Candidate]"
    skipped: dict[str, str]
    job_exists: bool  # so that a run with other options needs --full-refresh
    remembered: list[str]  # the job's options that the candidates do without, for --forget


def compare_candidates(database: Database, given: dict[str, Any], observer: Observer) -> Tuning:
    from streamclust.algorithms.tuning import compare

    job, given = place_job(database, given)
    latest, pace = job.state().latest, Pace(observer, None)
    # The job's columns count, but not its algorithm: that is what is in question.
    options = resolve(given | {"full_refresh": True, "forget": _METHOD}, latest, to_run=False)
    with on_first_compile(lambda: observer.note(COMPILING)), tempfile.TemporaryFile() as spool:
        with plan_only(job, options, JobState(), pace, []) as (source, table, plan):
            cursor = _spooled(source, table, plan, options, spool, pace)
        candidates = compare(cursor, parameters_of(options), options.algorithm)
    remembered = sorted(options_of(latest).chosen(_METHOD)) if latest else []
    return Tuning(cursor.stats.rows, candidates, plan.skipped, latest is not None, remembered)


@dataclass(frozen=True)
class _SpoolCursor:
    """A cursor over blocks in a temporary file. It yields what a run's snapshot would."""

    spool: IO[bytes]
    sizes: list[int]
    vocabulary: Vocabulary
    stats: DataStats

    def __iter__(self) -> Iterator[Batch]:
        self.spool.seek(0)
        start = 0
        for size in self.sizes:
            block = blobs.unpack(0, pa.py_buffer(self.spool.read(size)))
            canonical = self.vocabulary.codes(block["dictionary"])
            batch = unlabelled(*decode(block["lengths"], block["codes"], canonical))
            yield batch._replace(start=start)
            start += len(batch.labels)


def _spooled(
    database: Database, table: Table, plan: Plan, options: Options, spool: IO[bytes], pace: Pace
) -> _SpoolCursor:
    check_keys(database, table, plan)
    tally, sizes = VocabularyBuilder(plan, Budget(options.memory).vocabulary), []
    rows = filled = longest = 0
    with closing(read_blocks(database, table, plan, options.batch_size)) as blocks:
        for block in blocks:
            tally.add(block.words)
            tally.check_memory()
            sizes.append(spool.write(blobs.pack(0, parts_of(block)[blobs.Part.ITEMS])))
            rows, filled = rows + len(block.lengths), filled + int(np.count_nonzero(block.lengths))
            longest = max(longest, int(block.lengths.max()))
            pace.report("read", rows, None if plan.baskets else table.estimated_rows)
    check_baskets(plan, longest)
    vocabulary = tally.finish(support_range(options, filled))
    cursor = _SpoolCursor(spool, sizes, vocabulary, vocabulary.stats(plan, rows, filled))
    if len(vocabulary) < len(tally):
        filled = sum(int(np.count_nonzero(np.diff(batch.offsets))) for batch in cursor)
    if not filled:
        raise DataError(f"No row of {options.file or table} has any item. Check the source.")
    return replace(cursor, stats=replace(cursor.stats, filled=filled))
