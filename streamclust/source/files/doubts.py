"""Values that are read as written, but may not be what the writer meant. Each gets a note."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from streamclust.source.files.records import Records, TextFile

NUMBER = re.compile(r"[-+]?\d+([.,]\d+)*([eE][-+]?\d+)?|(?i:nan|[-+]?inf(inity)?)", re.ASCII)
DAY_NUMBER = re.compile(r"(3[3-9]|4\d)\d{3}(\.\d+)?")  # 1990 to 2036


def note_strays(file: TextFile, name: str, column: Sequence[str], opening: Records) -> None:
    """Say why a column that is nearly all numbers will not be binned."""
    values = [value for value in dict.fromkeys(column) if value]
    strays = [value for value in values if not NUMBER.fullmatch(value)]
    if 0 < len(strays) * 10 < len(values):
        file.note(
            f"{file.name}: column {name!r} is text, not numbers, because line "
            f"{opening.lines[column.index(strays[0])]} has {strays[0]!r}. "
            "Empty such fields to have it binned."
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
                "Spell them alike if they are one."
            )
            return
