"""A text file with one row a record."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.options import Options
from streamclust.source.files.layout import NUMBER_OR_DATE, Layout, find_delimiter, find_layout
from streamclust.source.files.notes import (
    is_numbers,
    note_day_numbers,
    note_lookalikes,
    note_stray,
    note_units,
)
from streamclust.source.files.numbers import find_marks, respell
from streamclust.source.files.records import Records, TextFile, excerpt, spelled_out
from streamclust.util.errors import DataError

TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?|итого:?|合计|合計", re.IGNORECASE)
NULL = pa.scalar(None, pa.string())


def read_table(file: TextFile, options: Options) -> Iterator[pa.RecordBatch]:
    delimiter = spelled_out(options.delimiter or file.declared_delimiter or find_delimiter(file))
    blocks = file.records(delimiter)
    opening = next(blocks)
    layout = find_layout(file, opening, options.header)
    marks: dict[str, str] = {}
    sample, numeric = None, set[str]()
    for records in _data(file, chain([opening], blocks), layout, keyed=bool(options.key)):
        if sample is None and records.filled.any():
            sample = _sample(file, layout, records, options)
            numeric = {name for name, column in sample.items() if is_numbers(column)}
            marks = find_marks(file, sample, records, delimiter, options.decimal)
        fields = pc.if_else(records.filled, records.fields, NULL)
        columns = [fields.take(records.starts + place) for place in range(len(layout.names))]
        _refuse_second_header(file, layout, records, columns)
        for name, mark in marks.items():
            place = layout.names.index(name)
            columns[place] = respell(columns[place], mark)
        batch = pa.record_batch(columns, layout.names)
        numeric -= {
            name for name in sorted(numeric) if note_stray(file, name, batch[name], records)
        }
        yield batch
    if sample is None:
        raise DataError(
            f"{file.name} has a header and no rows. Check the export that made it, "
            "or pass --no-header."
        )


def _sample(
    file: TextFile, layout: Layout, opening: Records, options: Options
) -> dict[str, tuple[str, ...]]:
    """The first values of each column, but for those that hold lists: `1,5` is two items there."""
    as_written = [*options.key, *options.categorical, options.items or ""]  # never numbers
    sample, exempt = {}, {name.strip().casefold() for name in as_written}
    for name, column in zip(layout.names, zip(*opening.head(), strict=False), strict=False):
        if options.separator and any(options.separator in value for value in column):
            continue
        note_lookalikes(file, column)
        if name.casefold() not in exempt:
            note_units(file, name, column)
            note_day_numbers(file, name, column)
            sample[name] = column
    return sample


def _data(
    file: TextFile, blocks: Iterator[Records], layout: Layout, keyed: bool
) -> Iterator[Records]:
    """The records that are rows, each with a field for every column.

    A row of bare delimiters may be a record with every value missing. It stays, so that later rows
    keep their numbers, unless the file has its own key or no data follows.
    """
    width = len(layout.names)
    last: Records | None = None
    waiting = skipped = 0  # rows of bare delimiters: since the last value, and left out
    for records in blocks:
        blank = records.extents == 0
        below = records.lines >= layout.first_line
        bare = below & blank & (records.lengths >= max(width, 2))
        skipped += int(bare.sum()) if keyed else 0
        records = records.where((below & ~blank) | (bare & (not keyed)))
        if not len(records) or not records.extents.any():
            waiting += len(records)
            continue
        _refuse_ragged(file, layout, records)
        yield from _empty_rows(waiting, width)
        last = records.where(records.lines <= records.lines[records.extents > 0][-1])
        waiting = len(records) - len(last)
        yield last
    if last:
        _refuse_totals(file, last)
    if last and skipped + waiting:
        file.note(f"{file.name}: skipped rows with no value at all: {skipped + waiting:,}.")


def _empty_rows(count: int, width: int) -> Iterator[Records]:
    step = max(1, 2**18 // width)
    for start in range(0, count, step):
        rows = min(step, count - start)
        yield Records(pa.repeat([""] * width, rows), np.zeros(rows, np.int64))


def _refuse_ragged(file: TextFile, layout: Layout, records: Records) -> None:
    width = len(layout.names)
    long = (records.extents > width) | (records.lengths > layout.most_fields)
    ragged = (records.extents > 0) & (long | (records.lengths < width))
    if not ragged.any():
        return
    at = int(ragged.argmax())
    row = records.rows[at].as_py()
    cause = (
        "A value that holds the delimiter needs quotes, and every column a name."
        if long[at]
        else "The file may be cut off, or the line may be a note: complete or delete it."
    )
    raise file.error(
        records.lines[at],
        f"{excerpt(row)} has {len(row)} field{'s' * (len(row) > 1)} where the table has {width}. "
        f"{cause} For one basket a line pass --baskets; for another delimiter, --delimiter.",
    )


def _refuse_second_header(
    file: TextFile, layout: Layout, records: Records, columns: list[pa.StringArray]
) -> None:
    if layout.header is None:
        return
    same = np.ones(len(records), bool)
    for name, column in zip(layout.header, columns, strict=True):
        same &= np.asarray(pc.equal(column.fill_null(""), name))
        if not same.any():
            return
    raise file.error(
        records.lines[same.argmax()],
        "this repeats the header. Delete it, or pass --no-header if the first line is data, "
        "or --header if this one is.",
    )


def _refuse_totals(file: TextFile, last: Records) -> None:
    """A closing row like `Total,1152,,` would be clustered as one more record."""
    row = last.rows[-1].as_py()
    word, *rest = (field for field in row if field)
    totals = TOTAL.fullmatch(word) and rest and all(map(NUMBER_OR_DATE.fullmatch, rest))
    if totals and pc.sum(pc.equal(last.fields, word)).as_py() == 1:
        raise file.error(last.lines[-1], f"{excerpt(row)} looks like a row of totals. Delete it.")
