"""Text files as batches of rows. Every field is text, and an empty one is NULL."""

import re
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import reduce
from io import BufferedIOBase

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from streamclust.options import Options
from streamclust.source.files.baskets import read_baskets
from streamclust.source.files.folders import Files, opened
from streamclust.source.files.layout import Layout, extent, find_delimiter, find_layout
from streamclust.source.files.spellings import Spellings
from streamclust.source.files.text import TextFile, excerpt
from streamclust.source.files.workbooks import is_zip, sheet_as_csv
from streamclust.source.numerals import resembles_number
from streamclust.util.errors import DataError
from streamclust.util.figures import counted
from streamclust.util.threads import ahead

_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?|итого:?|合计|合計", re.IGNORECASE)


def read_files(
    files: Files, options: Options, spellings: Spellings, note: Callable[[str], None]
) -> Generator[pa.Table, None, None]:
    """The rows of all files, in order. A basket file has one column, `items`."""
    names = None
    partitions = files.partitions()
    rows = 0
    problem = "is empty"
    for at, path in enumerate(files.paths):
        with opened(path) as stream:
            file = _text_of(stream, str(path.relative_to(files.root)), options, note)
            if not file.block.strip():
                continue
            if not (options.encoding or file.encoding.lower().startswith("utf")):
                note(f"{file.name} was read as {file.encoding}; --encoding changes that.")
            if options.baskets:
                batches = read_baskets(file, options.separator or options.delimiter)
                problem = "has no rows"
            else:
                file.split_by(options.delimiter or file.declared_delimiter or find_delimiter(file))
                layout = find_layout(file, options.header, names)
                names = names or layout.names
                problem = "has a header and no rows"
                batches = _respelled(file, layout, names, bool(options.key), spellings)
            own_partitions = {name: values[at] for name, values in partitions.items()}
            for batch in batches:
                rows += len(batch)
                yield _with_partitions(batch, own_partitions)
    if not rows:
        cure = ", or pass --no-header" if names else ""
        raise DataError(f"{file.name} {problem}. Check the export that made it{cure}.")
    spellings.settle(note)


def _respelled(
    file: TextFile, layout: Layout, names: list[str], keyed: bool, spellings: Spellings
) -> Iterator[pa.Table]:
    """With the columns in the order of `names`. The next rows are split meanwhile."""
    order = _order(file, layout.names, names)
    with closing(ahead(_rows(file, layout, keyed))) as batches:
        for batch in batches:
            yield spellings.respelled(file, batch.select(order).rename_columns(names))


def _text_of(
    stream: BufferedIOBase, name: str, options: Options, note: Callable[[str], None]
) -> TextFile:
    if not is_zip(stream):
        return TextFile(stream, name, options.encoding, note)
    file = TextFile(sheet_as_csv(stream, name, options.sheet), name, "utf-8", note)
    file.declared_delimiter = ","
    return file


def _with_partitions(batch: pa.Table, partitions: dict[str, str | None]) -> pa.Table:
    """A column of the file wins over a partition of the same name."""
    for name, value in partitions.items():
        if name.casefold() not in map(str.casefold, batch.column_names):
            batch = batch.append_column(name, pa.repeat(pa.scalar(value, "string"), len(batch)))
    return batch


def _order(file: TextFile, own: list[str], names: list[str]) -> list[int]:
    places = {name.casefold(): place for place, name in enumerate(own)}
    if odd := places.keys() ^ set(map(str.casefold, names)):
        raise DataError(
            f"{file.name} and the files before it differ in their columns: {excerpt(sorted(odd))}. "
            "Give all the same header, or choose some with a glob."
        )
    return [places[name.casefold()] for name in names]


def _rows(file: TextFile, layout: Layout, keyed: bool) -> Generator[pa.Table, None, None]:
    """The file's rows, without a closing row of totals.

    A row of bare delimiters may be a record with every value missing. It is kept, so that later
    rows keep their numbers, unless the file has a key or no data follows.
    """
    # Held back until more data follows: the last batch with values, and the empty rows after it.
    last = None
    empty_rows = list[pa.Table]()
    skipped = 0
    has_one_column = len(layout.names) == 1
    for _ in file.blocks(layout.first_line):
        batch = _split(file, layout)
        filled = np.asarray(reduce(pc.or_, (column.is_valid() for column in batch.columns)))
        if not filled.all() and (keyed or has_one_column):
            if not has_one_column:  # there they are blank lines, which need no note
                skipped += int((~filled).sum())
            batch = batch.filter(filled)
            filled = filled[filled]
        end = int(np.flatnonzero(filled).max(initial=-1)) + 1
        if end:
            _refuse_repeated_header(file, layout, batch)
            if last:
                yield last
            yield from empty_rows
            last = batch[:end]
            empty_rows = []
        if end < len(batch):
            empty_rows.append(batch[end:])
    if last:
        yield _without_totals(file, last)
    skipped += sum(map(len, empty_rows))
    if skipped:
        file.note(f"{file.name}: skipped rows with no value at all: {skipped:,}.")


def _split(file: TextFile, layout: Layout) -> pa.Table:
    """The current block as columns."""
    batch = _split_with_arrow(file, layout) if file.is_in_order() else None
    return _split_strictly(file, layout) if batch is None else batch


def _split_with_arrow(file: TextFile, layout: Layout) -> pa.Table | None:
    """None if some row does not fit the layout."""
    width = len(layout.names)
    names = list(map(str, range(layout.fields)))
    text = file.block.encode()
    try:
        batch = csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
            csv.ParseOptions(delimiter=file.delimiter, newlines_in_values=True),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, "string"),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = list(map(_trimmed, batch.columns)) if file.may_be_padded() else batch.columns
    if any(column.null_count < len(batch) for column in columns[width:]):
        return None
    return pa.table(columns[:width], layout.names)


def _split_strictly(file: TextFile, layout: Layout) -> pa.Table:
    """Slow, but it can name the line that does not fit."""
    width = len(layout.names)
    rows = []
    for line, row in file.records():
        fits = width <= len(row) <= layout.fields and extent(row) <= width
        if any(row) and not fits:
            cause = (
                "A value that holds the delimiter needs quotes, and every column a name."
                if len(row) > width
                else "The file may be cut off, or the line may be a note: complete or delete it."
            )
            raise file.error(
                line,
                f"{excerpt(row)} has {counted(len(row), 'field')} where the table has {width}. "
                f"{cause} For one basket a line pass --baskets; for other marks, --delimiter.",
            )
        if len(row) >= width:
            rows.append(row[:width])
    fields = _trimmed(pa.array(rows, pa.list_(pa.string())).flatten())
    return pa.table([fields[place::width] for place in range(width)], layout.names)


def _trimmed(column: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(column)
    empty = pc.equal(pc.binary_length(trimmed), 0)
    return pc.if_else(empty, None, trimmed) if pc.any(empty).as_py() else trimmed


def _refuse_repeated_header(file: TextFile, layout: Layout, batch: pa.Table) -> None:
    if not layout.header:
        return
    # Searching row by row is slow, so first see whether each name is in its column at all.
    pairs = zip(layout.header, batch.columns, strict=False)
    if any(pc.index(column, name).as_py() < 0 for name, column in pairs if name):
        return
    for line, row in file.records():
        if row[: len(layout.header)] == layout.header:
            raise file.error(
                line,
                "this repeats the header. Delete it, or pass --no-header if the first line "
                "is data, or --header if this one is.",
            )


def _without_totals(file: TextFile, batch: pa.Table) -> pa.Table:
    """Drop a last row like `Total,1152,`, which has a gap where no other row has one.

    Without such a gap it could be a record, so it is refused.
    """
    row = [column[-1].as_py() or "" for column in batch.columns]
    word, *rest = filter(None, row)
    if not (_TOTAL.fullmatch(word) and rest and all(map(resembles_number, rest))):
        return batch
    first_use = pc.index(batch[row.index(word)], word).as_py()
    if first_use < len(batch) - 1:  # other rows have the word too
        return batch
    gaps = [column for cell, column in zip(row, batch.columns, strict=True) if not cell]
    if not any(column.null_count == 1 for column in gaps):
        raise DataError(f"{file.name}: its last row, {excerpt(row)}, looks like totals. Delete it.")
    file.note(f"{file.name}: skipped the row of totals at its end, {excerpt(row)}.")
    return batch[:-1]
