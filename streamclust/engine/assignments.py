"""The rows of `<name>_assignments`, of which only those that differ are written."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.engine.cursor import Decoder, stored_blocks
from streamclust.engine.summary import Summary
from streamclust.engine.work import Work
from streamclust.source.encoding import narrow
from streamclust.source.plan import Plan
from streamclust.store.blobs import Part
from streamclust.store.results import CLUSTER_ID, Results


def store_ids(work: Work, ids: NDArray[np.int64], summary: Summary) -> None:
    """Turn slots into ids, which the next run will compare with, and set aside what differs."""
    decoder, id_of = Decoder.of(work), narrow(np.append(ids, 0))
    matched = work.progress.matched
    parts = decoder.label_parts | ({Part.BEFORE, Part.KEYS} if matched else set())

    def differing() -> Iterator[pa.Table]:
        with closing(stored_blocks(work, *parts)) as blocks:
            for place, block in blocks:
                tonight, row_numbers = id_of.take(decoder.labels(block, place)[0]), None
                if not work.plan.key:
                    row_numbers = block.get("row_numbers", place.start + 1 + np.arange(place.rows))
                own = {"ids": tonight, "row_numbers": row_numbers}
                work.write(Part.IDS, place.number, **own)
                if matched:
                    moved = block["found"] & (block["old_ids"] != tonight)
                    summary.moved += int(np.count_nonzero(moved))
                    yield _rows(work.plan, block | own).filter(moved | ~block["found"])
                work.advance("assigning", place.start + place.rows, summary.rows, resumable=False)

    work.spool(Part.DIFFERING, differing())


def write_assignments(work: Work, results: Results, last: Plan | None, summary: Summary) -> None:
    """`last` is the plan of the last published run."""
    identity, width = work.plan.identity(), work.plan.key_width
    summary.written = summary.rows
    if not results.has_assignments(identity, last.identity() if last else []):
        with closing(_all_rows(work)) as rows:
            results.create_assignments(identity, width, rows)
        return
    if work.progress.matched:
        if summary.new or summary.moved or summary.deleted:
            names = [column.name for column in identity[:width]]
            deleted = (keys.rename_columns(names) for keys in work.spooled(Part.DELETED))
            results.update_assignments(identity, width, work.spooled(Part.DIFFERING), deleted)
        expected = summary.sizes | ({None: summary.unassigned} if summary.unassigned else {})
        if results.assigned_sizes() == expected:
            summary.written = summary.new + summary.moved
            return
        summary.remarks.append("The assignments had been changed by someone else, and were mended.")
    with closing(_all_rows(work)) as rows:
        results.update_assignments(identity, width, rows, deleted=None)


def _all_rows(work: Work) -> Generator[pa.Table, None, None]:
    with closing(stored_blocks(work, Part.KEYS, Part.IDS)) as blocks:
        for place, block in blocks:
            work.pace.report("publish", place.start, work.progress.rows)
            yield _rows(work.plan, block)


def _rows(plan: Plan, block: dict[str, Any]) -> pa.Table:
    numbers, ids = [] if plan.key else [block["row_numbers"]], block["ids"]
    columns = [*numbers, *block["keys"].columns, pa.array(ids.astype(np.int32), mask=ids == 0)]
    return pa.table(columns, [column.name for column in (*plan.identity(), CLUSTER_ID)])
