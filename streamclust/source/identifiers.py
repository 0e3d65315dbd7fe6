"""Telling ids and codes from amounts, by a column's name and by its values."""

import re

import numpy as np

from streamclust.databases.catalog import Column, Kind
from streamclust.source.sketches import Histogram
from streamclust.source.statistics import Statistics

FEW_IDS = 100  # with more values, a column of codes is no category

_MIN_EVIDENCE = 20  # fewer distinct numbers have no shape
_LONG_DIGITS = 8  # amounts of this length are round, or differ in their length
_SKEWED_BELOW = 0.35  # how far the median lies towards the 9th decile; for even values, 0.56

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid|key|sk)s?)$|[a-z](Id|ID)$")
_CODE_NAME = re.compile(
    r"(?i)(^|[\W_])(zip\d?|plz|sku|ean|upc|isbn|fips|naics|phone)$|code$|"
    r"(order|line|invoice|account|customer|member|policy|ticket|serial|part|item|product|store|"
    r"employee|card|house|phone)[\W_]?(number|num|no|nr)\.?$"
)
# Such as `customerid`, `CLIENTNUM` or `id_client`. It counts only if the values agree.
_VAGUE_NAME = re.compile(
    r"(?i)(?<!pa)(?<![\W_]b)(?<!^b)(?<!ac)(?<!lip)id$|(key|num|number|no|nr|nbr|ref|#)\.?$|^id[\W_]"
)
# Such as `lines_of_code`, `minutesOnPhone` or `distinct_ids`.
_AMOUNT_NAME = re.compile(
    r"(?i:(^|[\W_])(of|on|per|via|n|num|count|total|distinct|avg|minutes|hours)[\W_])"
    r"(?i:code|phone|keys?|ids)$|[a-z](Of|On|Per|Via)(Code|Phone)$"
)


def is_named_id(column: Column) -> bool:
    is_id = _ID_NAME.search(column.name) and not _AMOUNT_NAME.search(column.name)
    return column.kind is Kind.UUID or bool(is_id)


def is_named_code(column: Column) -> bool:
    is_code = _CODE_NAME.search(column.name) and not _AMOUNT_NAME.search(column.name)
    return is_named_id(column) or bool(is_code)


def is_code(seen: Statistics) -> bool:
    """Whether its values stand for things, as its name says, and are no amounts."""
    if is_named_id(seen.column):
        return True
    return _is_whole(seen) and is_named_code(seen.column) and not _is_skewed(seen.histogram)


def is_id(seen: Statistics) -> bool:
    """Whether its values stand for so many things that they make no categories."""
    count = seen.distinct.count
    is_unique = seen.filled > 2 and not len(seen.distinct.repeated)
    are_many = is_unique or count > FEW_IDS
    if is_code(seen):
        return are_many
    if not _is_whole(seen) or count <= _MIN_EVIDENCE:
        return False
    is_hinted = are_many and _VAGUE_NAME.search(seen.column.name) and not _is_skewed(seen.histogram)
    return bool(is_hinted) or _is_serial(seen) or _are_long(seen.histogram)


def may_be_serial(sample: Statistics) -> bool:
    """Whether all its rows may show that it is an id, though a sample is too sparse for that."""
    distinct = sample.distinct
    hardly_repeats = len(distinct.repeated) <= len(distinct.hashes) / 20
    return _is_whole(sample) and hardly_repeats and not _is_skewed(sample.histogram)


def _is_whole(seen: Statistics) -> bool:
    return seen.numeric and seen.histogram.whole


def _is_skewed(histogram: Histogram) -> bool:
    """Amounts begin near 0 and thin out, while codes are spread over their range."""
    if len(histogram.lows) <= _MIN_EVIDENCE:
        return False
    least, median, high = np.quantile(histogram.lows, [0, 0.5, 0.9])
    return bool(least < high / 50 and median - least < _SKEWED_BELOW * (high - least))


def _is_serial(seen: Statistics) -> bool:
    """Whole numbers that hardly repeat, though so dense that chance would repeat far more."""
    histogram = seen.histogram
    looked_at = len(seen.distinct.hashes)
    span = histogram.highs[-1] - histogram.lows[0] + 1
    repeated = len(seen.distinct.repeated)
    by_chance = seen.filled * looked_at / (2 * span)
    hardly_repeats = repeated <= looked_at / 20
    should_repeat = bool(by_chance >= 10 * (repeated + 1))
    return hardly_repeats and should_repeat


def _are_long(histogram: Histogram) -> bool:
    """Whole numbers that all have the same many digits, and are not round."""
    least = int(histogram.lows[0])
    most = int(histogram.highs[-1])
    have_one_length = least > 0 and _LONG_DIGITS <= len(str(least)) == len(str(most))
    return have_one_length and bool(np.mean(histogram.lows % 10 == 0) < 0.5)
