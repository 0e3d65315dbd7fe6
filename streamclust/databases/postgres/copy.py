"""Bulk rows in and out of Postgres: COPY, parsed and written by Arrow."""

import secrets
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

from streamclust.databases.catalog import (
    Form,
    Kind,
    Read,
    Scan,
    abridged,
    among,
    between,
    listed,
    literal,
    quote,
)
from streamclust.databases.dialect import ZONED

CHUNK_BYTES, _COLUMN_BYTES = 2**21, 2**14  # at least; each column of a chunk has a fixed cost

_BINARY = {"bigint": ("int8send", ">i8"), "xid": ("xidsend", ">u4")}

# Array elements travel joined by a random mark, which no user's text holds.
_MARK = "\x1f" + secrets.token_urlsafe(6)
_SEPARATOR, _NULL = _MARK + ",", _MARK + "0"

# COPY's text format costs the server a tenth less than CSV. No text of Postgres holds a NUL, so
# that can stand for a true backslash while the other escapes are undone.
_ESCAPES = {
    "\\\\": "\0",
    **{r"\b": "\b", r"\f": "\f", r"\n": "\n", r"\r": "\r", r"\t": "\t", r"\v": "\v"},
    "\0": "\\",
}


def copy_out(connection: psycopg.Connection[Any], scan: Scan) -> Iterator[pa.Table]:
    """The rows of a scan. A limit never parts rows that share a key."""
    # A query has at most 1,664 columns, so a number that is wanted as text too is sent only once.
    reads = set(scan.reads)
    numbers = (
        read
        for read in reads
        if read.form is Form.NUMBER
        and read.column.type != "money"
        and read.column.kind != Kind.TIME
    )
    twice = {read: text for read in numbers if (text := Read.exact(read.column)) in reads}
    sent = [read for read in scan.reads if read not in twice]
    query = _query(scan, sent)
    if not scan.order:  # either would change the order in which stored rows arrive
        connection.execute(
            "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0"
        )
    names = [f"c{place}" for place in range(len(scan.reads))]
    with connection.cursor().copy(f"COPY ({query}) TO STDOUT".encode()):
        for chunk in _chunks(connection.pgconn, max(CHUNK_BYTES, _COLUMN_BYTES * len(sent))):
            values = dict(zip(sent, _parsed(chunk, sent).columns, strict=True))
            values |= {
                read: values[text].cast(pa.float64(), safe=False) for read, text in twice.items()
            }
            yield pa.table([values[read] for read in scan.reads], names)


def is_packable(read: Read) -> bool:
    return read.form is Form.INTEGER and not read.column.nullable


def packed_out(connection: psycopg.Connection[Any], page: Scan) -> Iterator[pa.Table]:
    """A page of whole numbers, with each column as one value. That spares a call for each row."""
    names = [f"c{place}" for place in range(len(page.reads))]
    forms = [_BINARY.get(read.column.type, _BINARY["bigint"]) for read in page.reads]
    packs = (f"string_agg({send}({n}), '')" for n, (send, _) in zip(names, forms, strict=True))
    query = f"SELECT {', '.join(packs)} FROM ({_query(page, page.reads)}) s ({', '.join(names)})"
    [packed] = connection.execute(query.encode(), binary=True).fetchall()
    if packed[0]:
        pairs = zip(packed, forms, strict=True)
        yield pa.table([np.frombuffer(v, form).astype(np.int64) for v, (_, form) in pairs], names)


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
            flat = pa.table([_flat(column) for column in batch.columns], batch.column_names)
            csv.write_csv(flat, text, csv.WriteOptions(include_header=False, batch_size=8192))
            copy.write(memoryview(text.getvalue()).cast("B"))


def _query(scan: Scan, reads: Sequence[Read]) -> str:
    query = (
        f"SELECT {', '.join(map(_selected, reads))} FROM {scan.table.sql} s "
        f"WHERE {between(scan.order, 's', scan.after, scan.until)}"
    )
    if scan.among is not None:
        query += f" AND {among(scan.order, 's', _unnested(scan.among))}"
    if scan.order:
        query += f" ORDER BY {listed(scan.order, 's')}"
    if scan.limit is not None:
        query += f" FETCH FIRST {scan.limit} ROWS {'WITH TIES' if scan.order else 'ONLY'}"
    return query


def _unnested(keys: pa.Table) -> str:
    lists = (pa.ListArray.from_arrays([0, len(keys)], c.combine_chunks()) for c in keys.columns)
    arrays = (literal(_flat(pa.chunked_array([each]))[0].as_py()) for each in lists)
    return f"unnest({', '.join(f'{array}::text[]' for array in arrays)})"


def _selected(read: Read) -> str:
    value, column = f"s.{read.column.sql}", read.column
    if read.form is Form.NUMBER and column.kind is Kind.TIME:
        return f"date_part('epoch', {value}) / 86400"
    if ZONED.fullmatch((column.base_type or column.type).removesuffix("[]")):
        if read.form is Form.LIST:
            elements = f"ARRAY(SELECT {in_utc('e')} FROM unnest({value}) e)"
            value = f"(CASE WHEN {value} IS NOT NULL THEN {elements} END)"
        elif not column.array:
            value = in_utc(value)
    if read.form is Form.LIST:
        # Each element follows a separator, which tells an empty array from ['']. NULL stays NULL.
        joined = f"array_to_string({value}::text[], '{_SEPARATOR}', '{_NULL}')"
        return f"CASE WHEN cardinality({value}) = 0 THEN '' ELSE '{_SEPARATOR}' || {joined} END"
    if read.form is Form.NUMBER and read.column.type == "money":
        return f"{value}::numeric"
    value = f"{value}::text" if read.form is Form.TEXT else value
    return abridged(value) if read.brief else value


def in_utc(moment: str) -> str:
    """The same text in every time zone. An era follows the offset, and infinity has none."""
    return rf"regexp_replace(({moment} AT TIME ZONE 'UTC')::text, '(\d)( BC)?$', '\1+00\2')"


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
        parts.append(b"".join(chain([row(message)], takewhile(bool, map(row, messages)))))
        size += len(parts[-1])
        if size >= least_bytes:
            yield b"".join([b"\n", *parts])
            parts, size = [], 0
    for result in list(iter(connection.get_result, None)):
        if result.status != ExecStatus.COMMAND_OK:
            raise error_from_result(result)
    if size:
        yield b"".join([b"\n", *parts])


def _wait(socket: int) -> None:
    """Until there is something to read. `select.select` fails with over 1,024 files open."""
    with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
        selector.register(socket, selectors.EVENT_READ)
        selector.select()


def _parsed(chunk: bytes, reads: list[Read]) -> pa.Table:
    """A chunk starts with a spare line, or Arrow would take a leading U+FEFF for a BOM."""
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
    escaped = chunk.count(b"\\") > sum(column.null_count for column in table.columns)
    for place, (name, form) in enumerate(forms.items()):
        if escaped and form in (Form.TEXT, Form.LIST):
            table = table.set_column(place, name, _unescaped(table[name]))
        if form is Form.LIST:
            table = table.set_column(place, name, _split(table[name].combine_chunks()))
    return table


def _unescaped(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if pc.any(pc.match_substring(text, "\\")).as_py():
        for escape, character in _ESCAPES.items():
            text = pc.replace_substring(text, escape, character)
    return text


def _split(joined: pa.Array) -> pa.Array:
    lists = pc.list_slice(pc.split_pattern(joined, _SEPARATOR), 1)
    values = pc.if_else(pc.equal(lists.values, _NULL), None, lists.values)
    return pa.ListArray.from_arrays(lists.offsets, values, mask=lists.is_null())


def _flat(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """A list column as array literals; any other as it is."""
    if not (pa.types.is_list(column.type) or pa.types.is_large_list(column.type)):
        return column
    lists = column.combine_chunks().cast(pa.list_(pa.string()))
    escaped = pc.replace_substring_regex(lists.values, r'["\\]', r"\\\0")
    elements = pc.binary_join_element_wise('"', escaped, '"', "").fill_null("NULL")
    joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, elements), ",")
    return pc.if_else(lists.is_valid(), pc.binary_join_element_wise("{", joined, "}", ""), None)
