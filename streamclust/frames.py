"""Clustering what is already in memory. It goes through the same engine, in a private DuckDB."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust import api
from streamclust.databases.catalog import Kind, quote
from streamclust.description import write_report
from streamclust.errors import DataError, RefusedError, UsageError
from streamclust.options import ADDRESS, FILE_ONLY, FOR_ONE_RUN, normalise
from streamclust.summary import Observer, Summary

NO_CLUSTER = -1

_JOB, _POSITION = "frame", "streamclust_position"
_NOT_FOR_FRAMES = ADDRESS | FILE_ONLY | FOR_ONE_RUN | {"write_column", "freeze"}


class Clustering:
    """What `cluster` found."""

    labels: NDArray[np.int32]  # a cluster id for each input row; -1 for a row without items
    clusters: pa.Table  # cluster_id, size, share, width, area, label
    profiles: pa.Table  # cluster_id, attribute, value, count, share, overall_share, lift
    summary: Summary

    def __init__(self, table: pa.Table, options: dict[str, Any], observer: Observer | None) -> None:
        folder = tempfile.mkdtemp(prefix="streamclust-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._dsn = Path(folder, "frames.duckdb")
        self._load(_JOB, table)
        if "key" not in options:
            options = options | {"key": (_POSITION,)}
        elif "items" not in options:
            options = options | {"exclude": (*options.get("exclude", ()), _POSITION)}
        self.summary = api.run(self._dsn, table=_JOB, observer=observer, **options)
        with api.open_result(self._dsn, _JOB, None) as published:
            self.clusters = published.table("clusters", "ORDER BY cluster_id")
            self.profiles = published.table("profiles", "ORDER BY 1, count DESC, attribute, value")
            self._plan = published.plan
        key = [column.name for column in self._plan.key]
        self.labels = self._labels(_JOB, f"{_JOB}_assignments", key)
        # New rows need the key only where it gathers them into baskets.
        self._key = key if self._plan.baskets else [_POSITION]
        types = {field.name: field.type for field in table.schema if field.name in self._key}
        for field in self._plan.fields:
            name = field.column.name
            is_measure = field.bins and field.column.kind is not Kind.TEXT
            types[name] = pa.float64() if is_measure else table[name].type
        self._schema = pa.schema(types)

    def __repr__(self) -> str:
        return f"<Clustering of {self.summary.rows:,} rows into {self.summary.clusters:,} clusters>"

    def predict(self, frame: Any) -> NDArray[np.int32]:
        """The best cluster for each new row; -1 for one made only of unseen items."""
        table, _ = _as_table(frame)
        if not len(table):
            return np.empty(0, np.int32)
        self._load(
            "new",
            pa.table([_conformed(table, field) for field in self._schema], self._schema.names),
        )
        api.predict(self._dsn, name=_JOB, table="new", into="predicted", key=self._key)
        return self._labels("new", "predicted", self._key)

    def write_report(self, output: str | os.PathLike[str] = "report.html") -> Path:
        return write_report(self._dsn, output=output)

    def _load(self, name: str, table: pa.Table) -> None:
        table = table.append_column(_POSITION, [np.arange(len(table))])
        with (
            api.open_database(self._dsn, read_only=False, create=True) as database,
            database.transaction() as session,
        ):
            session.run(f"DROP TABLE IF EXISTS {quote(name)}")
            session.create(quote(name), table.schema)
            session.insert(quote(name), [table])

    def _labels(self, rows: str, ids: str, key: list[str]) -> NDArray[np.int32]:
        # The key comes first in either result, though perhaps under another name.
        places = [f"k{place}" for place in range(len(key))]
        same = " AND ".join(f"a.{k} = s.{quote(name)}" for k, name in zip(places, key, strict=True))
        query = (
            f"SELECT coalesce(a.cluster_id, {NO_CLUSTER}) AS id FROM {quote(rows)} s "
            f"LEFT JOIN {quote(ids)} a({', '.join(places)}) ON {same} ORDER BY s.{_POSITION}"
        )
        with (
            api.open_database(self._dsn, read_only=True) as database,
            database.transaction() as session,
        ):
            return np.asarray(session.driver.execute(query).fetchnumpy()["id"], np.int32)


def cluster(frame: Any, *, observer: Observer | None = None, **options: Any) -> Clustering:
    """Cluster a pandas, Polars or Arrow table, or a list of baskets. Options are those of `run`.

    >>> streamclust.cluster([["milk", "bread"], ["beer", "crisps"], ["milk"]], clusters=2).labels
    array([1, 2, 1], dtype=int32)
    """
    given = normalise(options)
    if unfit := sorted(given.keys() & _NOT_FOR_FRAMES):
        raise UsageError(f"{unfit[0]}= is for streamclust.run, not for a frame. Leave it out.")
    table, baskets = _as_table(frame)
    if not len(table):
        raise DataError("There are no rows to cluster.")
    try:
        return Clustering(table, {"items": "items"} | given if baskets else given, observer)
    except RefusedError:
        raise DataError("No row has any item: all values are missing or were left out.") from None


def _as_table(frame: Any) -> tuple[pa.Table, bool]:
    """The input as Arrow data, and whether it was a list of baskets."""
    if hasattr(type(frame), "collect"):
        raise UsageError("This frame is lazy. Give frame.collect().")
    is_table = isinstance(frame, Mapping | pa.RecordBatchReader) or hasattr(frame, "columns")
    try:
        if not is_table:
            return pa.table({"items": _baskets(frame)}), True
        table = _from_pandas(frame) if hasattr(frame, "iloc") else pa.table(frame)
        table = pa.table([_plain(column) for column in table.columns], table.column_names)
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"The frame cannot be read: {error}. Give each column one type and its own name."
        ) from error
    if len({name.casefold() for name in table.column_names if name}) < table.num_columns:
        raise DataError("A column has no name, or the same name as another, letter case aside.")
    return table, False


def _from_pandas(frame: Any) -> pa.Table:
    """Without the index. What has no type in Arrow goes by its name: intervals, mixed values."""
    frame = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        values = column.cat.categories if str(column.dtype) == "category" else column
        if values.dtype.kind == "O" and not _has_plain_type(values):
            frame.isetitem(place, column.astype(object).map(str, na_action="ignore"))
    return pa.Table.from_pandas(frame, preserve_index=False)


def _has_plain_type(values: Any) -> bool:
    try:
        return not isinstance(pa.array(values, from_pandas=True).type, pa.BaseExtensionType)
    except (pa.ArrowException, OverflowError):
        return False


def _baskets(baskets: Any) -> pa.Array:
    wrong = UsageError(
        "Give a pandas, Polars or Arrow table, or a list of baskets like [['a', 'b'], ['c']]. "
        "For a file, use streamclust.run(file=...); wrap a matrix in a DataFrame."
    )

    def listed(values: Any) -> Iterable[Any]:
        is_matrix = getattr(values, "ndim", 1) > 1
        if (
            is_matrix
            or isinstance(values, str | bytes | Mapping)
            or not isinstance(values, Iterable)
        ):
            raise wrong
        return values.to_pylist() if hasattr(values, "to_pylist") else values

    def items(basket: Any) -> list[str]:
        present = () if _is_missing(basket) else listed(basket)
        return [str(item) for item in present if not _is_missing(item)]

    return pa.array(map(items, listed(baskets)), pa.list_(pa.string()))


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ == "NAType"  # pandas' own


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column declared categorical is text, so that its numbers are not binned."""
    if pa.types.is_dictionary(column.type):
        chunks = [chunk.dictionary.cast(pa.string()).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks, pa.string())
    is_list = isinstance(column.type, pa.ListType | pa.LargeListType)
    if is_list and pa.types.is_dictionary(column.type.value_type):
        lists = column.combine_chunks()
        elements = _plain(pa.chunked_array([lists.values])).combine_chunks()
        return pa.chunked_array(
            [type(lists).from_arrays(lists.offsets, elements, mask=lists.is_null())]
        )
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _conformed(table: pa.Table, field: pa.Field) -> pa.ChunkedArray:
    """A column in the type that was clustered. pandas makes integers floats for one gap."""
    if field.name not in table.column_names:
        raise UsageError(f"The new rows lack the column {field.name!r}, which the clustering uses.")
    column = table[field.name]
    try:
        if column.null_count == len(column):
            return pa.nulls(len(column), field.type)
        return column.cast(field.type, safe=field.type != pa.float64())
    except pa.ArrowException as error:
        raise DataError(
            f"Column {field.name!r} was clustered as {field.type}, and the new rows do not fit "
            f"that: {error}."
        ) from error
