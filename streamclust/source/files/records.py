"""A text file as blocks of records: lists of trimmed fields that know their line.

Arrow splits every block whose quotes protect nothing, and the standard library's strict parser
the others. Arrow's own CSV reader lets a stray quote swallow the rows after it, cannot name a
line, and cannot read baskets of different lengths.
"""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import IO, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.util.errors import DataError, LimitError

BLOCK_CHARACTERS = 2**20
LINE_CHARACTERS = 2**24
SAMPLE_ROWS = 1000
TRIAL_LINES = 200
DELIMITERS = ",;\t|"

# Bytes that do not decode become a noncharacter, so that the error can name their line.
UNDECODED = "\uffff"
codecs.register_error("streamclust", lambda error: (UNDECODED, getattr(error, "end", 0)))


@dataclass(frozen=True)
class Records:
    """Consecutive records, with the line on which each begins."""

    rows: pa.ListArray
    lines: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        return self if keep.all() else type(self)(self.rows.filter(keep), self.lines[keep])

    @cached_property
    def fields(self) -> pa.StringArray:
        return self.rows.flatten()

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.asarray(self.rows.value_lengths(), np.int64)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each record begins in `fields`. Every record has at least one field."""
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        """Which of `fields` are not empty."""
        return np.asarray(pc.binary_length(self.fields)) > 0

    @cached_property
    def extents(self) -> NDArray[np.int64]:
        """Each record's length without its trailing empty fields; 0 for a blank one."""
        last = np.maximum.reduceat(self.filled * np.arange(1, len(self.fields) + 1), self.starts)
        return np.asarray(np.maximum(last - self.starts, 0), np.int64)

    def head(self) -> list[list[str]]:
        return list(self.rows[:SAMPLE_ROWS].to_pylist())


class TextFile:
    """Decoded text, read once. `opening` is its first block, for working out the layout."""

    def __init__(
        self, stream: IO[bytes], name: str, encoding: str, note: Callable[[str], None]
    ) -> None:
        self._stream = io.TextIOWrapper(stream, encoding, errors="streamclust")
        self.name, self.note, self._encoding = name, note, encoding
        self._lines_read = 0
        csv.field_size_limit(max(csv.field_size_limit(), 2 * LINE_CHARACTERS))
        self.opening = self._read(BLOCK_CHARACTERS)
        if not self.opening.strip():
            raise DataError(f"{name} is empty. Check the export that made it.")
        if self.opening.startswith("```"):
            raise self.error(1, "this is a Markdown code fence. Delete it and the closing one.")
        self.declared_delimiter = None
        if declaration := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', self.opening, re.IGNORECASE):
            self.declared_delimiter = declaration[1]
            self.opening = self.opening[declaration.end() :]

    def error(self, line: int | np.integer, problem: str) -> DataError:
        return DataError(f"{self.name}, line {line}: {problem}")

    def trial(self, delimiter: str) -> list[list[str]]:
        """The first records that hold something, were this the delimiter."""
        lines = islice(io.StringIO(self.opening), TRIAL_LINES)
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        return [row for row in rows if "".join(row).strip(DELIMITERS + " ")]

    def records(self, delimiter: str) -> Iterator[Records]:
        """The whole file. A delimiter of several characters knows no quoting."""
        text, first_line = self.opening, 1
        while text:
            if len(delimiter) > 1 or '"' not in text:
                rows, lines = _split(text, delimiter)
            elif _quotes_are_needless(text, delimiter):
                rows, lines = _split(text.replace('"', ""), delimiter)
            else:
                rows, lines = self._parse(text, delimiter, first_line)
            trimmed = pa.ListArray.from_arrays(rows.offsets, pc.utf8_trim_whitespace(rows.values))
            yield Records(trimmed, first_line + lines)
            first_line = self._lines_read + 1
            text = self._read(BLOCK_CHARACTERS)

    def _read(self, characters: int) -> str:
        """At least one whole line, in one spelling of line ends, spaces and accents."""
        cure = "If the file is text, pass its --encoding, such as cp1252 or utf-16."
        try:
            text = self._stream.read(characters)
            rest = self._stream.readline(LINE_CHARACTERS)
        except UnicodeError as error:
            raise self.error(self._lines_read + 1, f"{error}. {cure}") from error
        if len(rest) == LINE_CHARACTERS:
            line = self._lines_read + text.count("\n") + 1
            raise LimitError(
                f"{self.name}, line {line}: longer than the limit of {LINE_CHARACTERS:,} "
                "characters. The file needs one row a line."
            )
        text += rest
        for mark, problem in (
            (UNDECODED, f"these bytes are not {self._encoding} text"),
            ("\0", "there is a NUL character, as in binary data"),
        ):
            if mark in text:
                line = self._lines_read + text.count("\n", 0, text.index(mark)) + 1
                raise self.error(line, f"{problem}. {cure}")
        if text and not text.endswith("\n"):
            text += "\n"
        self._lines_read += text.count("\n")
        if text.isascii():
            return text
        text = text.replace("\ufeff", "").replace("\xa0", " ").replace("\u202f", " ")
        return unicodedata.normalize("NFC", text)

    def _parse(
        self, text: str, delimiter: str, first_line: int
    ) -> tuple[pa.ListArray, NDArray[np.int64]]:
        """Parse quoted fields, reading on if the block ends inside one."""
        if delimiter != " " and '" ' in text:  # the parser takes no padding after a closing quote
            ends = "\n" + re.escape(delimiter)
            text = re.sub(f'(?<![^{ends}]) *+("(?:[^"]++|"")*+")(?: +(?=[{ends}]))?', r"\1", text)
        lines = chain(io.StringIO(text), iter(lambda: self._read(0), ""))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        rows, starts, last = [], [0], text.count("\n")
        try:
            while reader.line_num < last:
                rows.append(next(reader) or [""])
                starts.append(reader.line_num)
        except csv.Error as error:
            raise self.error(
                first_line + starts[-1],
                "a quote opens a field and does not close at its end. Either the file is cut off, "
                '--delimiter is wrong, or the field must be written like "a ""quoted"" word".',
            ) from error
        return pa.array(rows, pa.list_(pa.string())), np.array(starts[:-1])


def spelled_out(delimiter: str) -> str:
    """The delimiter that an option means. A tab is hard to type."""
    return "\t" if delimiter.lower() in ("\\t", "tab") else delimiter.strip(" ") or " "


def excerpt(fields: list[str]) -> str:
    """The start of a record, for a message."""
    text = ", ".join(field for field in fields if field)
    return repr(text if len(text) <= 50 else text[:49] + "…")


def _split(text: str, delimiter: str) -> tuple[pa.ListArray, NDArray[np.int64]]:
    lines = pc.split_pattern(pa.array([text[:-1]]), "\n").values
    return pc.split_pattern(lines, delimiter), np.arange(len(lines))


def _quotes_are_needless(text: str, delimiter: str) -> bool:
    """Whether quotes only wrap whole fields with no delimiter, quote or line break inside."""
    ends = f"\\n\\x{{{ord(delimiter):x}}}"
    plain = f'[^"{ends}]*'
    pattern = f'^(?:(?:"{plain}"|{plain})[{ends}])*$'
    return bool(pc.match_substring_regex(pa.scalar(text), pattern).as_py())
