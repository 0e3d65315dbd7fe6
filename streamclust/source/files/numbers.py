"""Numbers as spreadsheets write them, `1.234,5` or `1,234.5`, respelled as `1234.5`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from streamclust.source.files.records import Records, TextFile

MARKED = re.compile("[.,' ]")
WHOLE = re.compile("-?[0-9]*")
THOUSANDS = {".": "[, ']", ",": "[. ']"}  # by decimal mark


def _pattern(mark: str) -> str:
    whole = rf"(?:0|[1-9][0-9]*|[1-9][0-9]{{0,2}}(?:{THOUSANDS[mark]}[0-9]{{3}})+)"
    return rf"^[-+]?{whole}(?:[{mark}][0-9]+)?$"


def find_marks(
    file: TextFile,
    columns: dict[str, tuple[str, ...]],
    opening: Records,
    delimiter: str,
    decimal: str | None,
) -> dict[str, str]:
    """The decimal mark of each column that needs respelling, judged by its first values."""
    readings = {name: fits for name, column in columns.items() if (fits := _readings(column))}
    evident = {fits[0] for fits in readings.values() if len(fits) == 1}
    usual = decimal or (evident.pop() if len(evident) == 1 else None)
    # A mark that was asked for also holds where the first values are whole, or missing.
    whole = [name for name, column in columns.items() if all(map(WHOLE.fullmatch, column))]
    marks = dict.fromkeys(whole, decimal) if decimal else {}
    for name, fits in readings.items():
        column = columns[name]
        value = next(filter(MARKED.search, column))
        mark = fits[0] if len(fits) == 1 else usual
        # Semicolons are the delimiter of countries that write 1.234 for a thousand and more.
        if mark is None and ("," in value or ("." in value and delimiter == ";")):
            raise file.error(
                opening.lines[column.index(value)],
                f"{value!r} in column {name!r} may have decimals or thousands. "
                "Name the file's decimal mark with --decimal . or --decimal ,",
            )
        mark = mark or "."
        if example := next(filter(re.compile(f",|{THOUSANDS[mark]}").search, column), None):
            marks[name] = mark
            plain = respell(pa.array([example]), mark)[0]
            file.note(f"{file.name}: column {name!r} holds numbers; {example} is read as {plain}.")
    return marks


def _readings(column: tuple[str, ...]) -> list[str]:
    """The decimal marks under which every value is a number. None matters for bare digits."""
    values = set(column) - {""}
    if not any(map(MARKED.search, values)):
        return []
    return [mark for mark in THOUSANDS if all(map(re.compile(_pattern(mark)).match, values))]


def respell(column: pa.StringArray, mark: str) -> pa.StringArray:
    """Rewrite the values that are numbers under this decimal mark, and leave the others."""
    plain = pc.replace_substring(pc.replace_substring_regex(column, THOUSANDS[mark], ""), mark, ".")
    return pc.if_else(pc.match_substring_regex(column, _pattern(mark)), plain, column)
