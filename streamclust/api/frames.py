"""Clustering what is already in memory. It goes through the same engine, in a private DuckDB."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.api.describe import Against, Description, columns_against, page_rules
from streamclust.api.keywords import keywords_of
from streamclust.api.model_files import write_model
from streamclust.databases import scratch_database
from streamclust.databases.catalog import quote
from streamclust.engine import runner
from streamclust.engine.joining import Joined
from streamclust.engine.loading import load_result
from streamclust.engine.models import published_model
from streamclust.engine.observer import Observer
from streamclust.engine.result.examples import Examples
from streamclust.options import DEFAULT_LIMIT, DEFAULT_REPORT, FrameOptions, Given
from streamclust.options.parsing import fits, is_among
from streamclust.report.agreement import Agreement
from streamclust.report.outcomes import Outcome, measure
from streamclust.report.overview import PAGE_CLUSTERS, PAGE_TRAITS, Overview
from streamclust.report.published import Published
from streamclust.rulebook.making import check_limits, make_rules, with_rules
from streamclust.rulebook.reading import Rules
from streamclust.scoring.scorer import NO_CLUSTER, Scorer
from streamclust.source.base import Source
from streamclust.source.frame import (
    POSITION,
    as_table,
    load_frame,
    transaction_of_each_row,
)
from streamclust.source.orders.frames import customer_of_each_line, features_of
from streamclust.source.plan import Plan, unclashed
from streamclust.source.sparse import ITEMS, SparseColumn
from streamclust.store.finding import find_job
from streamclust.store.summary import Summary
from streamclust.util.errors import DataError, RefusedError, UsageError

_ID = "streamclust_cluster_id"
_NO_ROWS = "A pickled result holds no rows. Cluster the frame again."


@dataclass(frozen=True, repr=False, eq=False)
class Clustering:
    """What `cluster` found. It is plain data, which any thread may use."""

    labels: NDArray[np.int32]  # a cluster id for each input row; -1 for a row without items
    clusters: pa.Table  # cluster_id, size, share, width, area, label
    profiles: pa.Table  # as `<name>_profiles`
    summary: Summary
    scorer: Scorer
    _overview: Overview
    _plan: Plan
    # These hold the user's rows, so a pickle leaves them out.
    _rows: pa.Table | None
    _examples: Examples | None
    features: pa.Table | None = None  # from order lines: as `<name>_features`, with `cluster_id`

    def __repr__(self) -> str:
        return f"<Clustering of {self.summary.rows:,} rows into {self.summary.clusters:,} clusters>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_rows": None, "_examples": None, "features": None}

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        return self.describe()._repr_html_()

    def predict(self, frame: Any) -> NDArray[np.int32]:
        """The best cluster for each new row; -1 for one made only of unseen items."""
        return self.scorer.predict(frame)

    def save(self, output: str | os.PathLike[str]) -> Path:
        """Write a model file, by which `run` can publish the same clusters from a table."""
        return write_model(with_rules(self.scorer.model, self._examples), output, {})

    def describe(self, *, against: Against = None, limit: int = DEFAULT_LIMIT) -> Description:
        """The `limit` largest clusters. `against` names columns of the frame, clustered or not."""
        if limit < 1:
            raise UsageError("limit must be at least 1.")
        overview = replace(self._overview, clusters=self._overview.clusters[:limit])
        return Description(overview, None, *self._compared(against))

    def rules(self, *, max_rules: int | None = None, max_columns: int | None = None) -> Rules:
        """A few short rules that place a row by hand, and their agreement with `labels`."""
        check_limits(max_rules, max_columns)
        if self._examples is None:
            raise UsageError(_NO_ROWS)
        book = make_rules(self._examples, self._plan, max_rules, max_columns)
        return Rules(book, self._plan, self.scorer.model.label_texts)

    def write_report(
        self,
        output: str | os.PathLike[str] = DEFAULT_REPORT,
        *,
        against: Against = None,
        title: str | None = None,
        unit: str | None = None,
    ) -> Path:
        from streamclust.report import page  # only HTML needs the template library

        outcomes, _ = self._compared(against)
        rules = page_rules(self._overview, self._examples, self._plan)
        return page.write(Path(output), {}, self._overview, outcomes, (), rules, title, unit)

    def _compared(self, against: Against) -> tuple[list[Outcome], Agreement | None]:
        if against is None:
            return [], None
        if self._rows is None:
            raise UsageError(_NO_ROWS)
        ids = pa.array(self.labels, mask=self.labels == NO_CLUSTER)
        if self.features:
            ids = self.features["cluster_id"]
        plan = replace(self._plan, fields=[])  # the key is enough to pair the rows
        pairs = zip(plan.key, plan.identity(), strict=True)
        keys = ", ".join(f"{own.sql} AS {stored.sql}" for own, stored in pairs)
        with scratch_database() as database:
            table = load_frame(database, "frame", self._rows.append_column(_ID, ids)).table
            theirs = replace(table, columns=table.columns[: self._rows.num_columns])
            assignments = f"(SELECT DISTINCT {keys}, {quote(_ID)} AS cluster_id FROM {table.sql})"
            joined = Joined(database, plan, assignments, table, columns_against(theirs, against))
            return measure(joined, self.summary.rows, in_file=False)


@keywords_of(FrameOptions)
def cluster(
    frame: Any, observer: Observer | None = None, *, sample_weight: Any = None, given: Given
) -> Clustering:
    """Cluster a pandas, Polars or Arrow table, a matrix, or a list of baskets, as `run` would.

    `sample_weight` gives the rows' weights as an array, where `row_weight` would name a column.

    >>> streamclust.cluster([["milk", "bread"], ["beer", "crisps"], ["milk"]], clusters=2).labels
    array([1, 2, 1], dtype=int32)
    """
    rows, given = _prepared(frame, given)
    if not len(rows):
        raise DataError("There are no rows to cluster.")
    if sample_weight is not None:
        rows, given = _with_weights(rows, given, np.asarray(sample_weight, np.float64))
    given |= {"table": "frame"}
    if "date" not in given:
        given["key"] = given.get("key") or (POSITION,)
    if given.keys().isdisjoint({"items", "date"}) and POSITION not in given["key"]:
        given["exclude"] = (*given.get("exclude", ()), POSITION)
    with scratch_database() as database:
        source = load_frame(database, "frame", rows)
        try:
            summary = runner.run(database, given, observer or Observer())
        except RefusedError:
            raise DataError(
                "No row has any item: all values are missing or were left out."
            ) from None
        job = find_job(database, None, None)
        published = Published(job, job.published_run())
        result = load_result(job, published.run)
        ids = pa.concat_tables(result.assignments())["cluster_id"]
        features = None
        if result.plan.recipe:
            rows = features_of(published.source)
            features = rows.append_column("cluster_id", ids)
        return Clustering(
            _labels(source, result.plan, ids),
            published.table("clusters", "ORDER BY cluster_id"),
            published.table("profiles", "ORDER BY 1, count DESC, attribute, value"),
            summary,
            Scorer(published_model(job)),
            published.overview(PAGE_CLUSTERS, PAGE_TRAITS),
            result.plan,
            rows,
            result.examples,
            features,
        )


def _prepared(frame: Any, given: Given) -> tuple[pa.Table, Given]:
    """The rows, and the options with ITEMS in place of the sparse columns that went into it."""
    chosen = given.get("columns", ())
    left_out = given.get("exclude", ())
    ordinary = [
        name
        for option in ("key", "categorical", "edges", "weight")
        for name in given.get(option, ())
    ]
    if "row_weight" in given:
        ordinary.append(given["row_weight"])
    gone = set[str]()

    def is_item(column: SparseColumn, length: int) -> bool | None:
        """True for an item, False for an ordinary column, and None for one to drop."""
        name = column.name
        is_unwanted = is_among(name, left_out) or (chosen and not is_among(name, chosen))
        if is_among(name, ordinary) or (not is_unwanted and column.is_measure(length)):
            return False
        gone.add(name)
        return None if is_unwanted else True

    rows, has_items = as_table(frame, is_item)

    def is_left(pattern: str) -> bool:
        is_used_up = pattern in gone or any(fits(pattern, name) for name in gone)
        return not is_used_up or any(fits(pattern, name) for name in rows.column_names)

    given = given | {
        option: tuple(filter(is_left, given[option]))
        for option in given.keys() & {"columns", "exclude"}
    }
    if has_items and rows.num_columns == 1:
        return rows, {"items": (ITEMS,)} | given
    if has_items:  # never skipped, however many items it has
        given["categorical"] = (*given.get("categorical", ()), ITEMS)
        if chosen:
            given["columns"] = (*given["columns"], ITEMS)
    return rows, given


def _with_weights(
    rows: pa.Table, given: Given, weights: NDArray[np.float64]
) -> tuple[pa.Table, Given]:
    if "row_weight" in given:
        raise UsageError("Give sample_weight or row_weight, not both.")
    if weights.shape != (len(rows),):
        raise UsageError(
            f"sample_weight has the shape {weights.shape}. Give one number for each of the "
            f"{len(rows):,} rows."
        )
    [name] = unclashed(["sample_weight"], [name.casefold() for name in rows.column_names])
    return rows.append_column(name, [weights]), given | {"row_weight": name}


def _labels(source: Source, plan: Plan, transactions: pa.ChunkedArray) -> NDArray[np.int32]:
    """Each row's id, from the id of each transaction in key order."""
    ids = transactions.fill_null(NO_CLUSTER).to_numpy()
    if plan.recipe:
        ids = np.append(ids, NO_CLUSTER)[customer_of_each_line(source, plan.recipe)]
    elif [column.name for column in plan.key] != [POSITION]:
        ids = ids[transaction_of_each_row(source, plan.key)]
    return np.array(ids, np.int32)
