"""Columns that looked like ids when the plan was made, perhaps only because it had few rows."""

from streamclust.source.base import Source
from streamclust.source.inspecting import HEAD_ROWS
from streamclust.source.plan import Plan
from streamclust.source.reasons import Reason
from streamclust.source.statistics import Statistics, gather
from streamclust.source.treatments import SKIP, treatment_of

_SKIPPED_AS_UNIQUE = (Reason.IDS, Reason.NEARLY_UNIQUE)


def no_longer_unique(source: Source, plan: Plan) -> list[str]:
    """The skipped columns that a new plan would use. The first rows nearly always settle it."""
    found = (
        source.table.find(name) for name, why in plan.skipped.items() if why in _SKIPPED_AS_UNIQUE
    )
    columns = [column for column in found if column and column.name not in source.table.unread]
    for limit in (HEAD_ROWS, None):
        if not columns:
            break
        statistics = [Statistics(column) for column in columns]
        gather(source, statistics, lambda rows: None, limit)
        columns = [each.column for each in statistics if treatment_of(each).use is not SKIP]
    return [column.name for column in columns]
