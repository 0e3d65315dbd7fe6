"""A text file with one basket a line."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from streamclust.source.files.notes import note_lookalikes
from streamclust.source.files.records import DELIMITERS, Records, TextFile, excerpt, spelled_out
from streamclust.util.errors import DataError

COLUMN_NAME = re.compile(
    r"(items?|products?|articles?|col|column|v)[ _]?(\d*|\(s\))", re.IGNORECASE
)
TITLE_ROWS = 5


def read_baskets(file: TextFile, separator: str | None) -> Iterator[pa.RecordBatch]:
    blocks = file.records(spelled_out(separator or file.declared_delimiter or _separator(file)))
    opening = next(blocks)
    first_line = _first_basket(file, opening)
    for records in chain([opening], blocks):
        records = records.where((records.extents > 0) & (records.lines >= first_line))
        if len(records):
            offsets = np.append(0, np.cumsum(np.add.reduceat(records.filled, records.starts)))
            items = records.fields.filter(records.filled)
            yield pa.record_batch([pa.ListArray.from_arrays(offsets, items)], ["items"])


def _separator(file: TextFile) -> str:
    """The one that splits far more lines than any other; item names may hold the others."""
    votes = Counter({mark: sum(len(row) > 1 for row in file.trial(mark)) for mark in DELIMITERS})
    (best, most), (second, fewer) = votes.most_common(2)
    if votes["\t"] * 2 > most:  # unlike the others, a tab is hardly ever part of an item
        return "\t"
    if fewer * 3 > most:
        raise DataError(
            f"{file.name}: both {best!r} and {second!r} may separate its items. "
            "Choose with --separator."
        )
    return best


def _first_basket(file: TextFile, opening: Records) -> int:
    """The line below any comments. A title or header could be a basket, so it is refused."""
    rows = [[item for item in row if item] for row in opening.head()]
    counts = Counter(chain.from_iterable(rows))
    top = next((n for n, row in enumerate(rows) if row and not row[0].startswith("# ")), 0)
    if comment := next(filter(None, rows[:top]), None):
        file.note(f"{file.name}: skipped the comments above the baskets, {excerpt(comment)}.")

    def unheard_of(row: list[str]) -> bool:
        """Whether no other line has any of these items, in a file whose items do recur."""
        return all(counts[item] == 1 for item in row) and counts.total() > 1.2 * len(counts)

    first, line = rows[top], int(opening.lines[top])
    if first and unheard_of(first) and all(map(COLUMN_NAME.fullmatch, first)):
        raise file.error(
            line,
            f"{excerpt(first)} looks like a header, and a basket file has none. "
            "Delete it, or use --items COLUMN in place of --baskets.",
        )
    gaps = [number for number in range(top, len(rows)) if not rows[number]]
    gap = gaps[0] if gaps else len(rows)
    set_off = gap <= top + TITLE_ROWS and any(rows[gap:]) and len(gaps) * 4 < len(rows)
    padded = (opening.lengths > opening.extents)[top:]
    apart = all(map(unheard_of, rows[top:gap])) if set_off else padded[0] and padded.sum() == 1
    if apart and 0 < len(first) <= 2 and unheard_of(first):
        raise file.error(
            line,
            f"{excerpt(first)} looks like a title. Delete it, or if it is a basket, "
            "delete the empty fields and lines after it.",
        )
    note_lookalikes(file, counts)
    return line
