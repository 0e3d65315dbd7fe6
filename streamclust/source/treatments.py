"""What to do with a column, given what has been seen of it. The first rule that fits decides."""

from collections.abc import Callable
from typing import NamedTuple

from streamclust.databases.catalog import Form
from streamclust.source.identifiers import FEW_IDS, is_code, is_id, is_named_id, may_be_serial
from streamclust.source.personal import is_personal
from streamclust.source.plan import Use
from streamclust.source.reasons import Reason
from streamclust.source.statistics import Statistics
from streamclust.source.times import Unit

FEW_NUMBERS = 20  # a column with more distinct numbers is cut into bins

_MAX_VALUES_FROM_HEAD = 1000  # a column with more is planned from all rows
SKIP = None


class Treatment(NamedTuple):
    use: Use | None
    reason: Reason
    fits: Callable[[Statistics], object]


def _is_nearly_unique(seen: Statistics) -> bool:
    return not seen.numeric and seen.distinct.count > max(FEW_NUMBERS, seen.filled / 2)


def _has_many_numbers(seen: Statistics) -> bool:
    count = seen.distinct.count
    # In a small table even a few fractions are measurements, if they hardly repeat.
    are_measured = not seen.histogram.whole and count > max(seen.bin_count, seen.filled / 2)
    return seen.numeric and (count > FEW_NUMBERS or are_measured)


_TREATMENTS = (
    Treatment(Use.BINS, Reason.DURATIONS, lambda seen: seen.unit is Unit.DURATION),
    Treatment(SKIP, Reason.TIMES, lambda seen: seen.unit or (seen.filled and seen.times)),
    Treatment(SKIP, Reason.NESTED, lambda seen: seen.filled and seen.json),
    Treatment(SKIP, Reason.PERSONAL, lambda seen: is_personal(seen.column.name, seen.examples)),
    Treatment(Use.SPLIT, Reason.SEVERAL_ANSWERS, lambda seen: seen.separator),
    Treatment(SKIP, Reason.IDS, is_id),
    Treatment(Use.BINS, Reason.TIMES, lambda seen: seen.unit),
    Treatment(Use.CATEGORY, Reason.CODES, lambda seen: seen.numeric and is_code(seen)),
    Treatment(Use.BINS, Reason.MANY_NUMBERS, _has_many_numbers),
    Treatment(Use.CATEGORY, Reason.FEW_NUMBERS, lambda seen: seen.numeric),
    Treatment(SKIP, Reason.TOO_MANY_VALUES, lambda seen: seen.distinct.many),
    Treatment(SKIP, Reason.NEARLY_UNIQUE, _is_nearly_unique),
    Treatment(Use.ELEMENTS, Reason.ARRAY, lambda seen: seen.column.array),
    Treatment(Use.CATEGORY, Reason.REPEATED_VALUES, lambda seen: True),
)


def treatment_of(seen: Statistics, may_skip: bool = True) -> Treatment:
    allowed = (each for each in _TREATMENTS if may_skip or each.use is not SKIP)
    return next(each for each in allowed if each.fits(seen))


def is_surely_binned(sample: Statistics) -> bool:
    """Whether no other row could change that. Any row of text could be no number."""
    is_binned = treatment_of(sample, may_skip=not sample.dates_in_text).use is Use.BINS
    is_open = sample.form is Form.TEXT or sample.unit is Unit.DAY_NUMBER or may_be_serial(sample)
    return is_binned and not is_open


def bound_of(head: Statistics) -> int | None:
    """The most distinct values with which a column is a plain category; None if it may be none."""
    if treatment_of(head).use not in (Use.CATEGORY, Use.ELEMENTS):
        return None
    if head.numeric:
        most = FEW_NUMBERS
    elif is_named_id(head.column):
        most = FEW_IDS
    else:
        most = _MAX_VALUES_FROM_HEAD
    count = head.distinct.count
    if count > most or head.filled < max(4 * count, 2 * FEW_NUMBERS):  # more values are likely
        return None
    return min(most, head.filled // 2)  # with more, it could be nearly unique
