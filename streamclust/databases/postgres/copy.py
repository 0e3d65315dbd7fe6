"""Bulk rows in and out of Postgres: COPY, parsed and written by Arrow."""

import selectors
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, takewhile
from operator import itemgetter
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGconn
from pyarrow import csv

from streamclust.databases.catalog import Form, Kind, Read, Scan, quote
from streamclust.databases.postgres.binary import unpacked
from streamclust.databases.postgres.selecting import (
    as_literals,
    binary_form,
    is_double,
    query_of,
    selected,
    split,
    typed,
)

# The least size of a chunk. It grows with the columns, since parsing each has a fixed cost.
CHUNK_BYTES = 2**21
_CHUNK_BYTES_PER_COLUMN = 2**14
_BINARY_FROM_SHARE = 0.25  # if so many of the columns are doubles, the binary format is quicker

_SPARE_LINE = b"\n"  # begins each chunk, or Arrow would take a leading U+FEFF for a BOM

# The text format costs the server a tenth less than CSV, but has these escapes. Postgres's text
# never holds a NUL, so one can stand for a real backslash while the others are undone.
_ESCAPES = {
    "\\\\": "\0",
    **{r"\b": "\b", r"\f": "\f", r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\v": "\v"},
    "\0": "\\",
}


def copy_out(connection: psycopg.Connection[Any], scan: Scan) -> Iterator[pa.Table]:
    """The rows of a scan. A limit never parts rows that share a key."""
    derived = _numbers_sent_as_text(scan.reads)
    sent = [read for read in scan.reads if read not in derived]
    if sum(map(is_double, sent)) >= _BINARY_FROM_SHARE * len(sent):
        statement = f"COPY ({query_of(scan, map(typed, sent))}) TO STDOUT (FORMAT binary)"
        parse = _parse_binary
    else:
        statement = f"COPY ({query_of(scan, map(selected, sent))}) TO STDOUT"
        parse = _parse_text
    if not scan.order:  # either would change the order in which stored rows arrive
        connection.execute(
            "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0"
        )
    names = [f"c{place}" for place in range(len(scan.reads))]
    chunk_bytes = max(CHUNK_BYTES, _CHUNK_BYTES_PER_COLUMN * len(sent))
    with connection.cursor().copy(statement.encode()):
        for chunk in _chunks(connection.pgconn, chunk_bytes):
            values = dict(zip(sent, parse(chunk, sent), strict=True))
            values |= {read: _in_form(values[text], read.form) for read, text in derived.items()}
            rows = pa.table([values[read] for read in scan.reads], names)
            if len(rows):
                yield rows


def _numbers_sent_as_text(reads: Sequence[Read]) -> dict[Read, Read]:
    """The numbers that can be parsed from another read of the same column, each with that read.

    Sending such a column only once keeps a wide scan within Postgres's 1,664 result columns.
    """
    wanted = set(reads)
    derived = {}
    for read in wanted:
        exact = Read.exact(read.column)
        can_parse = read.column.kind is not Kind.TIME and read.column.type != "money"
        if read.form is Form.NUMBER and can_parse and exact in wanted:
            derived[read] = exact
    return derived


def is_packable(read: Read) -> bool:
    return read.form is Form.INTEGER and not read.column.nullable


def packed_out(connection: psycopg.Connection[Any], page: Scan) -> Iterator[pa.Table]:
    """A page of integers, with each column packed into one value. That saves a call per row."""
    names = []
    packs = []
    dtypes = []
    for place, read in enumerate(page.reads):
        send, dtype = ("xidsend", ">u4") if read.column.type == "xid" else ("int8send", ">i8")
        names.append(f"c{place}")
        packs.append(f"string_agg({send}(c{place}), '')")
        dtypes.append(dtype)
    rows = query_of(page, map(selected, page.reads))
    query = f"SELECT {', '.join(packs)} FROM ({rows}) s ({', '.join(names)})"
    [packed] = connection.execute(query.encode(), binary=True).fetchall()
    if packed[0]:
        columns = map(np.frombuffer, packed, dtypes)
        yield pa.table([column.astype(np.int64) for column in columns], names)


def copy_in(
    connection: psycopg.Connection[Any], table: str, batches: Iterable[pa.Table], freeze: bool
) -> None:
    batches = iter(batches)
    if (first := next(batches, None)) is None:
        return
    columns = ", ".join(map(quote, first.column_names))
    with connection.cursor().copy(
        f"COPY {table} ({columns}) FROM STDIN (FORMAT csv, FREEZE {freeze})".encode()
    ) as copy:
        for batch in chain([first], batches):
            text = pa.BufferOutputStream()
            flat = pa.table([as_literals(column) for column in batch.columns], batch.column_names)
            csv.write_csv(flat, text, csv.WriteOptions(include_header=False, batch_size=8192))
            copy.write(memoryview(text.getvalue()).cast("B"))


def _chunks(connection: PGconn, least_bytes: int) -> Iterator[bytes]:
    """Whole rows of a running COPY, a few megabytes at a time.

    libpq hands over one row a call. Built-in iterators make those calls, so no Python runs
    per row. An empty row means that libpq's buffer is drained.
    """
    messages = iter(partial(connection.get_copy_data, 1), (-1, b""))
    row = itemgetter(1)
    parts: list[Any] = []
    size = 0
    while message := next(messages, None):
        if not row(message):
            _wait(connection.socket)
            connection.consume_input()
        buffered = takewhile(bool, map(row, messages))
        parts.append(b"".join(chain([row(message)], buffered)))
        size += len(parts[-1])
        if size >= least_bytes:
            yield b"".join([_SPARE_LINE, *parts])
            parts = []
            size = 0
    for result in list(iter(connection.get_result, None)):
        if result.status != ExecStatus.COMMAND_OK:
            raise error_from_result(result)
    if size:
        yield b"".join([_SPARE_LINE, *parts])


def _wait(socket: int) -> None:
    """Wait for something to read. `select.select` fails with over 1,024 files open."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(socket, selectors.EVENT_READ)
        selector.select()


def _parse_binary(chunk: bytes, reads: list[Read]) -> list[Any]:
    columns = unpacked(chunk, len(_SPARE_LINE), list(map(binary_form, reads)))
    return [_in_form(values, read.form) for read, values in zip(reads, columns, strict=True)]


def _in_form(values: pa.Array, form: Form) -> pa.Array:
    if form is Form.LIST:
        return split(values)
    return values.cast(pa.float64(), safe=False) if form is Form.NUMBER else values


def _parse_text(chunk: bytes, reads: list[Read]) -> list[Any]:
    forms = {f"c{place}": read.form for place, read in enumerate(reads)}
    table = csv.read_csv(
        pa.py_buffer(chunk),
        csv.ReadOptions(
            column_names=list(forms), skip_rows=1, block_size=len(chunk) + 1, use_threads=False
        ),
        csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(
            column_types={
                name: "string" if form is Form.LIST else form.value for name, form in forms.items()
            },
            null_values=[r"\N"],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    has_text = not {Form.TEXT, Form.LIST}.isdisjoint(forms.values())
    nulls = sum(column.null_count for column in table.columns)
    has_escapes = has_text and chunk.count(b"\\") > nulls  # each NULL has one backslash
    for place, (name, form) in enumerate(forms.items()):
        if has_escapes and form in (Form.TEXT, Form.LIST):
            table = table.set_column(place, name, _unescaped(table[name]))
        if form is Form.LIST:
            table = table.set_column(place, name, split(table[name].combine_chunks()))
    return list(table.columns)


def _unescaped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.any(pc.match_substring(text, "\\")).as_py():
        for escape, character in _ESCAPES.items():
            text = pc.replace_substring(text, escape, character)
    return text
