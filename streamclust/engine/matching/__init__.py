"""Finding tonight's rows among those of the last published run.

Rows are matched by key, or by content where there is no key. Both sides come from stored blocks,
so neither the source nor the assignments table is read again.
"""

from collections.abc import Iterator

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
                place, found, unchanged, ids, changed, row_numbers = result
                before = {"found": found, "unchanged": unchanged, "old_ids": narrow(ids)}
                work.write(Part.BEFORE, place.number, **before, row_numbers=row_numbers)
                progress.new -= int(np.count_nonzero(found))
                progress.changed += changed
                carried += int(np.count_nonzero(ids * unchanged))
                done += place.rows
            else:
                progress.deleted += len(result)
                yield result
            work.advance("match", done, progress.rows, resumable=False)

    compare = by_key if work.plan.key else by_content
    work.spool(Part.DELETED, deleted_keys(compare(work, previous)))
    progress.matched = True
    enough = carried >= WARM_SHARE * previous.assigned or work.options.freeze
    progress.warm = carried > 0 and enough and not work.run.full_refresh


def _comparable(work: Work, previous: Model) -> bool:
    """A refit may have changed what tells rows apart. A wider type of the same kind has not."""
    now, then = (
        [(c.name, c.kind, c.array) for c in p.identity()] for p in (work.plan, previous.plan)
    )
    return now == then
