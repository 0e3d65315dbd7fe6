"""Column statistics for the plan. They depend neither on row order nor on the database."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.databases.catalog import Column, Form, Kind, Read
from streamclust.source.base import Source
from streamclust.source.hashing import hash_numbers, hash_text
from streamclust.source.lists import separator_in
from streamclust.source.missing import without_codes
from streamclust.source.numerals import GAP_WORDS, NUMBER
from streamclust.source.plan import Field
from streamclust.source.row_weights import as_weights
from streamclust.source.sketches import Distinct, Floats, Histogram, TextSample
from streamclust.source.times import DAY_NUMBER, DURATION, NO_DAY, Unit, as_days
from streamclust.util.memory import is_tight
from streamclust.util.streams import gathered, in_one_chunk
from streamclust.util.threads import all_at_once

_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_WRITTEN_DAY = rf"\d\d?[-. ]+{_MONTH}[-, ]+\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}}"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?(?i:[ap]m|z|utc|[-+]\d\d(:?\d\d)?)?"
_TIME = rf"^({_DAY}|{_WRITTEN_DAY})(,?[ T]{_CLOCK})?$"
_JSON = r'(?s)^\s*(\[\s*)?\{\s*(".*:.*)?\}\s*\]?\s*$'
# Of the units that fit all values, the first counts.
_WRITTEN_UNITS = {
    Unit.CLOCK: r"^([01]\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?$",
    Unit.DURATION: DURATION,
    Unit.DAY_NUMBER: f"{DAY_NUMBER}|{NO_DAY}",
}
_LEAST_DAY_NUMBER = 1800_01_01
_GAPS = pa.array(["", *GAP_WORDS])
# Batches are large, since a sketch costs as much to update with a few values as with thousands.
_MIN_BATCH_BYTES = 12 * 10**6
_BATCH_BYTES_PER_COLUMN = 100_000
_MAX_BATCH_BYTES = 32 * 10**6
_CHUNK_CELLS = 500_000  # where memory is tight, a batch is one such chunk
_MAX_FRACTIONS_COUNTED = 1000  # no decision on a column with fractions needs a higher count
_SALT = np.uint64(0)


@dataclass
class Statistics:
    """What has been seen of one column."""

    column: Column
    dates_in_text: bool = False  # whether text that holds ISO dates is to be measured
    missing: tuple[str, ...] = ()  # values that count as NULL
    bin_count: int = 0  # what numbers would be cut into
    filled: int = 0
    distinct: Distinct = field(default_factory=Distinct)
    histogram: Histogram = field(default_factory=Histogram)  # if it is `numeric`
    days: Histogram = field(default_factory=Histogram)  # if it has a `unit`
    gaps: set[str] = field(default_factory=set)  # such as NA, among text that holds numbers
    _texts: TextSample = field(default_factory=TextSample)

    def __post_init__(self) -> None:
        kind = self.column.kind
        if self.column.array:
            self.form = Form.LIST
        elif kind in (Kind.INTEGER, Kind.NUMBER, Kind.TIME):
            self.form = Form.NUMBER
        else:
            self.form = Form.TEXT
        self._is_text = kind is Kind.TEXT and not (self.column.array or self.column.levels)
        self._is_time = kind is Kind.TIME and not self.column.array
        # Each of these holds until a value contradicts it.
        self._numeric = self.form is Form.NUMBER or self._is_text
        self.times = self._is_text  # all values look like dates, in any spelling
        self.json = self._is_text
        self._units = list(_WRITTEN_UNITS) if self._is_text else []
        if self.form is Form.NUMBER and not self._is_time:
            self._units = [Unit.DAY_NUMBER]
        if self._is_text and self.dates_in_text:
            self._units.append(Unit.DATE)

    @property
    def numeric(self) -> bool:
        return self._numeric and (not self._is_text or self.distinct.count > len(self.gaps))

    @property
    def unit(self) -> Unit | None:
        """Of a column of dates, times or durations that are to be measured."""
        if not len(self.days.counts):
            return None
        if self._is_time:
            return Unit.of(self.column) or Unit.DURATION
        unit = self._units[0] if self._units else None
        return None if unit is Unit.CLOCK and not self.dates_in_text else unit

    @property
    def examples(self) -> list[str]:
        """Some of its distinct values. Of numbers, only a few, and only whole ones."""
        if self.form is not Form.NUMBER:
            return list(self._texts.by_hash.values())
        lows = self.histogram.lows if self.histogram.whole else self.histogram.lows[:0]
        return [f"{number:.0f}" for number in lows[:: len(lows) // 3 + 1]]

    @property
    def separator(self) -> str | None:
        """If its values are lists."""
        return separator_in(self.examples) if self._is_text else None

    @property
    def may_be_measured(self) -> bool:
        """Whether no value has yet ruled out numbers and times."""
        return bool(self._numeric or self._units)

    @property
    def settled(self) -> bool:
        """Whether further rows can change nothing."""
        return self.distinct.many and not self.may_be_measured

    def add(self, column: pa.ChunkedArray, weights: Floats | None = None) -> None:
        """The rows' weights count only in the histograms."""
        values = in_one_chunk(column)
        if self.form is Form.LIST:
            values = values.flatten()
            weights = None
        values = without_codes(values, self.missing)
        if values.null_count:
            if weights is not None:
                weights = weights[values.is_valid().to_numpy(zero_copy_only=False)]
            values = values.drop_null()
        self.filled += len(values)
        if self.form is Form.NUMBER:
            self._add_numbers(values.to_numpy(), weights)
        else:
            self._add_texts(values, weights)

    def _add_numbers(self, numbers: Floats, weights: Floats | None) -> None:
        histogram = self.days if self._is_time else self.histogram
        if histogram.whole or self.distinct.count <= _MAX_FRACTIONS_COUNTED:
            self.distinct.add(hash_numbers(numbers, _SALT))
        histogram.add(numbers, weights)
        if not self._units or not (is_day := (numbers != 0) & ~np.isnan(numbers)).any():
            return
        days = numbers[is_day]
        if _LEAST_DAY_NUMBER <= days.min() <= days.max() < 10**8:
            encoded = pa.array(days).dictionary_encode()
            words = encoded.dictionary.cast(pa.string())
            own_weights = None if weights is None else weights[is_day]
            self._add_days(words, encoded.indices.to_numpy(), own_weights)
        else:
            self._units = []

    def _add_texts(self, texts: pa.Array, weights: Floats | None) -> None:
        encoded = texts.dictionary_encode()
        words = encoded.dictionary
        places = encoded.indices.to_numpy()
        hashes = hash_text(words, _SALT)
        repeated = hashes[np.bincount(places) > 1]
        self.distinct.add(np.concatenate([hashes, repeated]))
        self._texts.add(words, hashes)
        self.times = self.times and _all_match(words, _TIME)
        self.json = self.json and _all_match(words, _JSON)
        if not (self._numeric or self._units):
            return
        trimmed = pc.utf8_trim(words, " ")
        is_gap = pc.is_in(trimmed, _GAPS)
        if is_gap.true_count:
            self.gaps.update(trimmed.filter(is_gap).to_pylist())
            words = pc.if_else(is_gap, None, words)
        self._numeric = self._numeric and _all_match(words, NUMBER)
        if self._numeric:
            numbers = words.cast(pa.float64()).to_numpy(zero_copy_only=False)
            self.histogram.add(numbers[places], weights)
        self._add_days(words, places, weights)

    def _add_days(self, words: pa.Array, places: NDArray[np.int32], weights: Floats | None) -> None:
        self._units = [u for u in self._units if _all_match(words, _WRITTEN_UNITS.get(u, ""))]
        if self._units:
            try:
                days = as_days(words, self._units[0]).to_numpy(zero_copy_only=False)
                self.days.add(days[places], weights)
            except pa.ArrowInvalid:
                self._units = []


def gather(
    source: Source,
    statistics: Sequence[Statistics],
    progress: Callable[[int], None],
    limit: int | None = None,
    row_weight: Field | None = None,
) -> int:
    """Feed the statistics from the first `limit` rows or from all. Return the rows read."""
    reads = [Read(each.column, each.form, brief=each.form is Form.TEXT) for each in statistics]
    if row_weight:
        reads.append(row_weight.read)
    rows = 0
    size = min(max(_MIN_BATCH_BYTES, _BATCH_BYTES_PER_COLUMN * len(reads)), _MAX_BATCH_BYTES)
    with closing(source.read(reads, limit=limit, rows=_CHUNK_CELLS // len(reads))) as chunks:
        for batch in gathered(chunks, size, is_enough=is_tight):
            # The snapshot refuses a wrong weight, since it can name the row.
            weights = np.nan_to_num(as_weights(batch.columns[-1])) if row_weight else None
            pairs = zip(statistics, batch.columns, strict=False)
            unsettled = (pair for pair in pairs if not pair[0].settled)
            all_at_once([partial(each.add, values, weights) for each, values in unsettled])
            rows += len(batch)
            progress(rows)
            if all(each.settled for each in statistics):
                break
    return rows


def _all_match(words: pa.StringArray, pattern: str) -> bool:
    # The first word nearly always settles it, and Arrow would compile the pattern anew.
    first = words[0].as_py() if len(words) else None
    if first is not None and not re.search(pattern, first):
        return False
    return bool(pc.all(pc.match_substring_regex(words, pattern), min_count=0).as_py())
