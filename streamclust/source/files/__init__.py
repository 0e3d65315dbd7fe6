"""A file as a source. It is loaded into a table, with its rows numbered."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamclust.databases.base import Session
from streamclust.databases.catalog import Table
from streamclust.options import Options
from streamclust.source.plan import ROW_NUMBER, unclashed
from streamclust.source.table import TableSource
from streamclust.util.errors import UsageError


@dataclass(frozen=True)
class FileSource(TableSource):
    numbered: bool = True
    path: str = ""

    def __str__(self) -> str:
        return self.path


def load_file(
    session: Session,
    schema: str,
    name: str,
    options: Options,
    note: Callable[[str], None],
    progress: Callable[[int], None],
) -> tuple[Table, bool]:
    """The new table, and whether the file had no types."""
    from streamclust.source.files.formats import TYPED, read_file  # slow to load, seldom needed

    reader = read_file(options, note)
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
    if session.publication(schema):  # no subscriber could have a table that is new every night
        session.unlog(sql)
    session.insert(sql, numbered())
    session.add_key(sql, [ROW_NUMBER.name])
    table = session.describe(schema, name)
    assert table
    return table, reader.schema.metadata != TYPED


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
