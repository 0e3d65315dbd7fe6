"""Values that are read as written, but may not be what the writer meant. Each gets a note."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from streamclust.source.files.records import Records, TextFile

NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*([eE][-+]?\d+)?|(?i:nan|[-+]?inf(inity)?)", re.ASCII)
DAY_NUMBER = re.compile(r"(3[3-9]|4\d)\d{3}(\.\d+)?")  # 1990 to 2036
WITH_UNIT = re.compile(r"[-(]?([$€£¥] ?-?\d[\d.,' ]*|\d[\d.,' ]*[$€£¥%])\)?")


def is_numbers(column: Sequence[str]) -> bool:
    """Whether a column has over ten values, and nine in ten of them are numbers."""
    values = set(column) - {""}
    return len(values) > 10 * max(1, sum(not NUMBER.fullmatch(value) for value in values))


def note_stray(file: TextFile, name: str, column: pa.StringArray, records: Records) -> bool:
    """Say why a column of numbers will not be binned, if these records hold the reason."""
    fits = pc.match_substring_regex(column, f"^({NUMBER.pattern})$")
    if (at := pc.index(fits, False).as_py()) >= 0:
        file.note(
            f"{file.name}: column {name!r} is text, not numbers, because line "
            f"{records.lines[at]} has {column[at].as_py()!r}. "
            "Empty such fields to have it read as numbers."
        )
    return bool(at >= 0)


def note_units(file: TextFile, name: str, column: Sequence[str]) -> None:
    values = set(column) - {""}
    if len(values) > 20 and all(map(WITH_UNIT.fullmatch, values)):
        file.note(
            f"{file.name}: column {name!r} is text, not numbers, because of the sign in "
            f"{min(values)!r}. Save it as plain numbers to have it read as numbers."
        )


def note_day_numbers(file: TextFile, name: str, column: Sequence[str]) -> None:
    """A spreadsheet that loses a column's format writes its dates as days since 1900."""
    values = set(column) - {""}
    if len(values) > 20 and all(map(DAY_NUMBER.fullmatch, values)):
        file.note(
            f"{file.name}: column {name!r} counts as numbers, but {min(values)} may be a "
            "spreadsheet's date. If so, leave it out with --exclude."
        )


def note_lookalikes(file: TextFile, values: Iterable[str]) -> None:
    """Name the first two words that differ only in case, letter width or a full stop."""
    seen: dict[str, str] = {}
    for value in dict.fromkeys(values):
        folded = unicodedata.normalize("NFKC", value).casefold().rstrip(".")
        if len(folded) > 1 and seen.setdefault(folded, value) != value:
            file.note(
                f"{file.name}: {seen[folded]!r} and {value!r} count as different values. "
                "If they mean the same, give them one spelling."
            )
            return
