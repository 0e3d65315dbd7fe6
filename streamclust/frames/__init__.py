"""Clustering what is already in memory. It goes through the same engine, in a private DuckDB."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust import api
from streamclust.databases.catalog import Kind, quote
from streamclust.description import write_report
from streamclust.engine.summary import Observer, Summary
from streamclust.frames.conversion import as_table, conformed
from streamclust.normalising import normalise
from streamclust.options import ADDRESS, FILE_ONLY, FOR_ONE_RUN
from streamclust.util.errors import DataError, RefusedError, UsageError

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
        table, _ = as_table(frame)
        if not len(table):
            return np.empty(0, np.int32)
        self._load(
            "new",
            pa.table([conformed(table, field) for field in self._schema], self._schema.names),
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
    table, baskets = as_table(frame)
    if not len(table):
        raise DataError("There are no rows to cluster.")
    try:
        return Clustering(table, {"items": "items"} | given if baskets else given, observer)
    except RefusedError:
        raise DataError("No row has any item: all values are missing or were left out.") from None
