"""Where the table is in a text file: its delimiter, its header, and what stands above it."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from streamclust.source.files.records import DELIMITERS, Records, TextFile, excerpt
from streamclust.util.errors import DataError

Row = list[str]

NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/ -]*(?:[eE][-+]?\d+)?")
NO_VALUE = {"", "?", "na", "n/a", "nan", "null", "none", "unknown", "missing", "\\n", "#n/a"}
TITLE_ROWS = 20  # a title is looked for no further down
EVIDENCE_ROWS = 5  # fewer rows say nothing about what a column usually holds


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: Row | None  # as written, if it is only presumed: then no row may repeat it
    first_line: int  # of the data
    most_fields: int  # more than the names where rows end in delimiters


def find_delimiter(file: TextFile) -> str:
    """The delimiter that gives the most rows one and the same number of fields."""
    votes = {}
    for delimiter in DELIMITERS:
        rows = file.trial(delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths.total() * 2 >= len(rows) > 0:
            votes[delimiter] = max(widths.values())
    best = [delimiter for delimiter, count in votes.items() if count == max(votes.values())]
    if "\t" in best:  # unlike the others, a tab is hardly ever part of a value
        return "\t"
    if len(best) > 1:
        raise DataError(
            f"{file.name}: {' and '.join(map(repr, best))} both split it into columns. "
            "Choose with --delimiter."
        )
    return best[0] if best else ","


def find_layout(file: TextFile, opening: Records, header: bool | None) -> Layout:
    """If `header` is None there is one, unless it looks wrong."""
    rows, lines = opening.head(), opening.lines.tolist()
    # Ties go to the widest: a short row is the odd one out.
    lengths = Counter(len(row) for row in rows if any(row))
    if not lengths:
        raise DataError(f"{file.name} has only empty rows. Check the export that made it.")
    length = max(lengths, key=lambda length: (lengths[length], length))
    top = _below_title(rows, length, header is not False)
    if title := [number for number in range(top) if any(rows[number])]:
        file.note(
            f"{file.name}: the table starts on line {lines[top]}; "
            f"skipped the title above it, {excerpt(rows[title[0]])}."
        )
    if header is False:
        return Layout(_unique([""] * length), None, lines[top], length)

    names = rows[top]
    names = names[: max(_extent(row[: len(names)]) for row in rows[top:])]
    below = [n for n in range(top + 1, len(rows)) if any(rows[n]) and len(rows[n]) >= len(names)]
    body = [rows[number][: len(names)] for number in below]
    if not header and body and _looks_like_data(names, body):
        raise file.error(
            lines[top],
            f"{excerpt(names)} looks like data, not column names. Pass --no-header (or --baskets "
            "for one basket a line); if these are names, pass --header.",
        )
    if not header and _looks_like_names(body, gaps_above=not all(names[1:])):
        raise file.error(
            lines[below[0]],
            f"{excerpt(body[0])} looks like a second header or a row of units. "
            "Keep one row of column names, and delete the other; or pass --header if it is data.",
        )
    # Extra empty fields pass only where most rows have them. In one row they betray a shift.
    padded = all(len(row) != length or _extent(row) <= len(names) for row in rows[top:])
    most_fields = max(len(rows[top]), length if padded else 0)
    return Layout(_unique(names), None if header else names, lines[top] + 1, most_fields)


def _extent(row: Row) -> int:
    return max((place for place, field in enumerate(row, 1) if field), default=0)


def _below_title(rows: list[Row], length: int, header: bool) -> int:
    """The first row of the table proper: below comments, lone cells and what a gap sets off."""
    width = max(_extent(row) for row in rows if len(row) == length)
    last = max(number for number, row in enumerate(rows) if any(row))
    top = 0
    for number, row in enumerate(rows[: min(TITLE_ROWS, last)]):
        # Without a header, a row of full length may be data with missing values.
        narrow = _extent(row) < width and (header or len(row) < length)
        comment = row[0].startswith("#") and len(row) != length
        lone = header and narrow and _extent(row) == 1 and (len(row) < length or width > 2)
        if not any(row) and (header or len(row) == 1):
            top = number + 1
        elif comment or lone:
            top = number + 1 if top == number else top
        elif not narrow:
            break
    return top


def _is_numeric(column: tuple[str, ...]) -> bool:
    values = [value for value in column if value.lower() not in NO_VALUE]
    return bool(values) and all(map(NUMBER_OR_DATE.fullmatch, values))


def _looks_like_data(names: Row, body: list[Row]) -> bool:
    """Whether most names could pass for values of their columns."""
    whole = [int(name) for name in names if name.isdecimal() and len(name) < 5]
    counting = len(whole) > 1 and all(b == a + 1 for a, b in pairwise(whole))  # 0, 1, 2 or years
    if counting and (whole[0] > 1900 or len(whole) == sum(map(bool, names))):
        return False
    alike = sum(
        name in column or (NUMBER_OR_DATE.fullmatch(name) is not None and _is_numeric(column))
        for name, column in zip(names, zip(*body, strict=True), strict=True)
        if name
    )
    return names not in body and alike * 2 > sum(map(bool, names))


def _looks_like_names(body: list[Row], gaps_above: bool) -> bool:
    """Whether the first row has nothing in common with the rest, and words above numbers."""
    if len(body) <= EVIDENCE_ROWS:
        return False
    cells = [
        (cell, column)
        for cell, column in zip(body[0], zip(*body[1:], strict=True), strict=True)
        if cell.lower() not in NO_VALUE
    ]
    if any(cell in column or NUMBER_OR_DATE.fullmatch(cell) for cell, column in cells):
        return False
    if any(_is_numeric(column) for _, column in cells):
        return True
    repetitive = any(len(set(column)) * 2 < len(column) for _, column in cells)
    return gaps_above and repetitive and len(cells) == len(body[0])


def _unique(names: Row) -> list[str]:
    """A name for every column. DuckDB takes names that differ only in case for the same."""
    wanted = [" ".join(name.split()) or f"column{place}" for place, name in enumerate(names, 1)]
    reserved = {name.casefold() for name in wanted}
    given: dict[str, str] = {}
    for name in wanted:
        free, number = name, 1
        while free.casefold() in given or (number > 1 and free.casefold() in reserved):
            number += 1
            free = f"{name}_{number}"
        given[free.casefold()] = free
    return list(given.values())
