"""Finding tonight's rows among those of the last published run.

Rows are matched by key, by content where there is no key, and in both ways in a file without one.
Both sides come from stored blocks, so neither the source nor the assignments table is read again.
"""

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa

from streamclust.engine.matching.content import by_content
from streamclust.engine.matching.keys import by_key
from streamclust.engine.matching.pairs import Match
from streamclust.engine.model import Model
from streamclust.engine.work import Work
from streamclust.source.encoding import narrow
from streamclust.store.blobs import Part

# With less of the last result left than this, it is no place to start from.
WARM_SHARE = 0.1


def match(work: Work) -> None:
    progress, previous = work.progress, work.previous
    progress.new, progress.changed, progress.deleted = progress.rows, 0, 0
    if previous is None or not _comparable(work, previous):
        return
    carried = 0

    def deleted_keys(results: Iterator[Match | pa.Table]) -> Iterator[pa.Table]:
        """Store the matches among the results, and pass on the rest."""
        nonlocal carried
        done = 0
        for result in results:
            if isinstance(result, Match):
                place, found, ids, starts, changed, row_numbers = result
                before = {"found": found, "old_ids": narrow(ids), "carried": narrow(starts)}
                work.write(Part.BEFORE, place.number, **before, row_numbers=row_numbers)
                progress.new -= int(np.count_nonzero(found))
                progress.changed += changed
                carried += int(np.count_nonzero(starts))
                done += place.rows
            else:
                progress.deleted += len(result)
                yield result
            work.advance("match", done, progress.rows, resumable=False)

    numbered = work.options.file and not work.options.key
    compare = _by_line if numbered else by_key if work.plan.key else by_content
    work.spool(Part.DELETED, deleted_keys(compare(work, previous)))
    progress.matched = True
    if work.run.full_refresh:
        return
    few = carried < WARM_SHARE * previous.assigned
    lone = previous.summary.clusters == 1 and (progress.new or progress.changed or progress.deleted)
    progress.warm = carried > 0 and (work.options.freeze or not (few or lone))
    if not progress.warm and previous.assigned:
        reason = "under a tenth of its rows is unchanged" if few else "it has only one cluster"
        progress.remarks.append(f"Did not start from the last result, since {reason}.")


def _by_line(work: Work, previous: Model) -> Iterator[Match | pa.Table]:
    """A file's key is the row's number, but a row that has only moved keeps its cluster."""
    with closing(by_content(work, previous)) as results:
        moved = (result.carried for result in results if isinstance(result, Match))
        for result in by_key(work, previous):
            if isinstance(result, Match):
                result = result._replace(
                    carried=np.where(result.carried, result.carried, next(moved))
                )
            yield result


def _comparable(work: Work, previous: Model) -> bool:
    """A refit may have changed what tells rows apart. A wider type of the same kind has not."""
    now, then = (
        [(c.name, c.kind, c.array) for c in p.identity()] for p in (work.plan, previous.plan)
    )
    return now == then
