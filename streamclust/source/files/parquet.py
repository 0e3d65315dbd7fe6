"""Parquet files as a source. DuckDB reads them where they are."""

import glob
import gzip
import re
import shutil
from collections.abc import Generator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.databases.base import Database
from streamclust.databases.catalog import Column, Kind, literal, quote
from streamclust.options import Options
from streamclust.source.files import numbered_names, temporary_folder
from streamclust.source.files.folders import Files, damaged, opened
from streamclust.source.frame import levels_of
from streamclust.source.plan import Plan
from streamclust.source.table import TableSource, query_table
from streamclust.util.errors import DatabaseError, DataError, UsageError

_FILE_NUMBER = "file_index::BIGINT + 1"  # DuckDB's lists count from 1
# A partition column's type, and the values that fit it. A new job takes the first that fits.
_PARTITION_TYPES = {
    Kind.INTEGER: ("BIGINT", r"-?\d{1,18}"),
    Kind.TIME: ("DATE", r"\d{4}-\d\d-\d\d"),
    Kind.BOOLEAN: ("BOOLEAN", "true|false"),
    Kind.TEXT: ("VARCHAR", "(?s).*"),
}
_AS_INTERVAL = {
    "s": "to_seconds({})",
    "ms": "to_milliseconds({})",
    "us": "to_microseconds({})",
    "ns": "to_microseconds({} // 1000)",
}
_LEADING_ZERO = re.compile(r"(0\d+|-0\d*)$")


@dataclass(frozen=True, kw_only=True)
class ParquetFiles(TableSource):
    files: Files
    numbered: bool = True

    def read(self, *arguments: Any, **keywords: Any) -> Generator[pa.Table, None, None]:
        try:
            yield from super().read(*arguments, **keywords)
        except DatabaseError:
            # DuckDB does not always say which file is damaged.
            for path in self.files.paths if self.files.are_parquet else ():
                _check_pages(path)
            raise

    def fingerprint(self, key: Any) -> str:
        return self.files.version()

    def was_replaced(self, fingerprint: Any) -> bool:
        return bool(fingerprint != self.files.version())


def open_parquet(
    database: Database, files: Files, options: Options, in_utc: bool, plan: Plan | None = None
) -> ParquetFiles:
    """With `in_utc`, a timestamp without a zone is taken to be in UTC.

    A partition column keeps the type that it has in the `plan`, as long as its values fit.
    """
    if files.are_parquet:
        paths = [_unpacked(path, database) for path in files.paths]
    else:
        from streamclust.source.files.json_lines import as_parquet  # slow to load

        paths = [
            as_parquet(path, temporary_folder(database), options.encoding) for path in files.paths
        ]
    lengths, schemas = zip(*map(_footer, paths, files.paths), strict=True)
    if not sum(lengths):
        raise DataError(f"{Path(options.source).name} has no rows. Check the export that made it.")
    patterns = ", ".join(literal(glob.escape(str(path))) for path in paths)
    alike = all(schema == schemas[0] for schema in schemas)
    scan = f"read_parquet([{patterns}], hive_partitioning = false, union_by_name = {not alike})"
    columns = query_table(database, f"FROM {scan}", "--file").columns
    # Under other names, so that none hides `file_index` or `file_row_number`.
    scan += f" f({', '.join(f'c{at}' for at in range(len(columns)))})"
    planned = [*plan.key, *(field.column for field in plan.fields)] if plan else []
    kinds = {column.name: column.kind for column in planned}
    values = {column.name: _value(at, column, in_utc) for at, column in enumerate(columns)}
    durations, levels = _arrow_types(paths[0])
    for name in durations.keys() & values.keys():
        if kinds.get(name) is not Kind.INTEGER:  # a job may have been planned on their ticks
            values[name] = _AS_INTERVAL[durations[name]].format(values[name])
    if options.baskets:
        if len(columns) != 1 or not columns[0].array:
            raise UsageError(
                "This file has columns, not lines. Use --items COLUMN in place of --baskets."
            )
        values = {"items": "c0"}
    in_files = {name.casefold() for name in values}
    partitions = {n: own for n, own in files.partitions().items() if n.casefold() not in in_files}
    first_rows = list(accumulate(lengths[:-1], initial=1))
    row_number = f"{first_rows}[{_FILE_NUMBER}] + file_row_number::BIGINT"
    names = numbered_names([*values, *partitions], options)

    def source_with(kinds: dict[str, Kind]) -> ParquetFiles:
        typed = [_partition(by_file, kinds.get(name)) for name, by_file in partitions.items()]
        pairs = zip(names, [row_number, *values.values(), *typed], strict=True)
        selected = ", ".join(f"{value} AS {quote(name)}" for name, value in pairs)
        table = query_table(database, f"SELECT {selected} FROM {scan}", "--file")
        own = (replace(c, levels=levels.get(c.name, ())) for c in table.columns[1:])
        columns = (replace(table.columns[0], nullable=False), *own)
        table = replace(table, name=options.source, columns=columns, estimated_rows=sum(lengths))
        return ParquetFiles(database, table, files=files)

    source = source_with(kinds)
    if any(map(_has_leading_zeros, partitions.values())) and not _accepts(source, options.where):
        # A condition like `month >= 10` needs numbers, also once `month=01` has arrived.
        return source_with(dict.fromkeys(partitions, Kind.INTEGER) | kinds)
    return source


def _accepts(source: ParquetFiles, where: str | None) -> bool:
    try:
        source.filtered(where)
    except UsageError:
        return False
    return True


def _footer(path: Path, original: Path) -> tuple[int, pa.Schema]:
    import pyarrow.parquet as pq  # slow to load

    try:
        with path.open("rb") as stream:
            footer = pq.read_metadata(stream)
    except (OSError, pa.ArrowException) as error:
        raise damaged(original, error) from error
    return footer.num_rows, footer.schema


def _arrow_types(path: Path) -> tuple[dict[str, str], dict[str, tuple[str, ...]]]:
    """What only Arrow's schema says: the units of durations, and the levels of categories."""
    import pyarrow.parquet as pq  # slow to load

    with opened(path) as stream:
        try:
            file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            schema = file.schema_arrow
            coded = [each.name for each in schema if pa.types.is_dictionary(each.type)]
            first = next(file.iter_batches(1, columns=coded), None) if coded else None
        except (OSError, pa.ArrowException) as error:
            raise damaged(path, error) from error
    durations = {each.name: each.type.unit for each in schema if pa.types.is_duration(each.type)}
    levels = {name: levels_of(pa.chunked_array([first[name]])) for name in coded if first}
    return durations, levels


def _check_pages(path: Path) -> None:
    import pyarrow.parquet as pq  # slow to load

    with opened(path) as stream:
        try:
            for _ in pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False).iter_batches(4096):
                pass
        except (OSError, pa.ArrowException) as error:
            raise damaged(path, error) from error


def _unpacked(path: Path, database: Database) -> Path:
    """Parquet is read from its end, which a gzip stream cannot do."""
    with opened(path) as stream:
        if not isinstance(stream, gzip.GzipFile):
            return path
        with (temporary_folder(database) / path.name).open("wb") as plain:
            shutil.copyfileobj(stream, plain)
        return Path(plain.name)


def _value(at: int, column: Column, in_utc: bool) -> str:
    if in_utc and re.fullmatch("TIMESTAMP(_..?)?", column.type):
        return f"timezone('UTC', c{at}::TIMESTAMP)"
    return f"c{at}::VARCHAR" if column.type == '"NULL"' else f"c{at}"


def _partition(values: list[str | None], preferred: Kind | None) -> str:
    """SQL for a partition column, given each file's value."""
    listed = ", ".join("NULL" if value is None else literal(value) for value in values)
    return f"([{listed}]::{_partition_type(values, preferred)}[])[{_FILE_NUMBER}]"


def _partition_type(values: list[str | None], preferred: Kind | None) -> str:
    fitting = {
        kind: name
        for kind, (name, pattern) in _PARTITION_TYPES.items()
        if all(re.fullmatch(pattern, value, re.ASCII) for value in values if value)
    }
    if preferred in fitting:
        return fitting[preferred]
    if _has_leading_zeros(values):  # `shop=007` is a code
        return fitting[Kind.TEXT]
    return next(iter(fitting.values()))


def _has_leading_zeros(values: list[str | None]) -> bool:
    return any(_LEADING_ZERO.match(value) for value in values if value)
