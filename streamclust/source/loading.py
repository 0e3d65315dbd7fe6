"""A file becomes a table, numbered by row, and is then a source like any other."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from streamclust.databases.base import Session
from streamclust.databases.catalog import Table
from streamclust.options import Options
from streamclust.source.plan import ROW_NUMBER, unclashed
from streamclust.util.errors import UsageError


def load_file(
    session: Session,
    schema: str,
    name: str,
    options: Options,
    note: Callable[[str], None],
    progress: Callable[[int], None],
) -> Table:
    from streamclust.source.files import read_file  # most runs need no Parquet or CSV reader

    assert options.file
    reader = read_file(
        Path(options.file),
        baskets=options.baskets,
        delimiter=options.delimiter,
        separator=options.separator,
        header=options.header,
        encoding=options.encoding,
        decimal=options.decimal,
        keyed=bool(options.key),
        as_written=[*options.key, *options.categorical, *filter(None, [options.items])],
        note=note,
    )
    names = [ROW_NUMBER.name, *unclashed(reader.schema.names, [ROW_NUMBER.name])]
    _refuse_ambiguous(options, reader.schema.names, names[1:])
    numbered_schema = pa.schema(zip(names, [pa.int64(), *reader.schema.types], strict=True))

    def numbered() -> Iterator[pa.Table]:
        rows = 0
        for batch in reader:
            numbers = np.arange(rows + 1, rows + len(batch) + 1)
            yield pa.table([numbers, *batch.columns], schema=numbered_schema)
            rows += len(batch)
            progress(rows)

    sql = session.qualified(schema, name)
    session.run(f"DROP TABLE IF EXISTS {sql}")
    session.create(sql, numbered_schema)
    session.insert(sql, numbered())
    session.add_key(sql, [ROW_NUMBER.name])
    table = session.describe(schema, name)
    assert table
    return table


def _refuse_ambiguous(options: Options, written: list[str], loaded: list[str]) -> None:
    """The file's own `row_number` is renamed, so an option must not reach ours in its place."""
    named = [*options.key, *options.columns, *options.exclude, *options.categorical, *options.edges]
    if ROW_NUMBER.name in (name.strip().casefold() for name in named):
        for own, renamed in zip(written, loaded, strict=True):
            if own != renamed:
                raise UsageError(
                    f"The file's column {own!r} is called {renamed!r} here, since streamclust "
                    "numbers the rows itself. Use that name."
                )
