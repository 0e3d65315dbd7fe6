"""Scoring rows against a stored model, which stays as it is."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from streamclust.algorithms.core.batches import unlabelled
from streamclust.algorithms.core.cursor import UNASSIGNED
from streamclust.databases.base import Session
from streamclust.databases.catalog import Access, Column, Kind, Table, unquote
from streamclust.engine.locating import spelled
from streamclust.engine.model import Model
from streamclust.engine.preflight import check_grants
from streamclust.engine.settings import options_of
from streamclust.engine.summary import Observer
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import decode
from streamclust.source.plan import ROW_NUMBER, Field, Plan, Use
from streamclust.source.reading import check_keys
from streamclust.store.jobs import Job
from streamclust.store.ownership import create_table, own_table, predictions_mark
from streamclust.store.results import columns_of
from streamclust.util.budget import Budget
from streamclust.util.errors import UsageError, suggestion

SCORES = columns_of(cluster_id="integer", fit="double precision", runner_up="integer")
_SCORE_NAMES = [column.name for column in SCORES]
_OTHER_NAME = "Give --into another name."


@dataclass
class Prediction:
    table: str
    rows: int = 0
    unassigned: int = 0


def predict_into(
    job: Job, table_name: str, into: str, key: Sequence[str], observer: Observer
) -> Prediction:
    """Create the table, or refill it if this job's predictions made it, in one transaction."""
    model = Model.published(job)
    job.database.limit_memory(Budget(options_of(model.run).memory).database)
    with job.database.transaction() as session:
        table = session.find_table(table_name)
        schema, name = _target(session, job, into)
        own_table(session, schema, name, predictions_mark(job, name), _OTHER_NAME)
        plan = plan_for(model, table, key)
        read = [read.column for read in plan.reads]
        check_grants(session, Access(table, read, plan.copied, schema=schema, tables=[name]))
    check_keys(job.database, table, plan)
    columns = [*plan.identity(_SCORE_NAMES), *SCORES]
    prediction = Prediction(f"{schema}.{name}")

    def counted() -> Generator[pa.Table, None, None]:
        for rows in scored_rows(model, table, plan):
            prediction.rows += len(rows)
            prediction.unassigned += rows["cluster_id"].null_count
            observer.progress("predict", prediction.rows, table.estimated_rows)
            yield rows

    with closing(counted()) as batches:
        # A view may take long to begin, and a transaction must not sit idle.
        first = list(islice(batches, 1))
        _refill(job, schema, name, columns, chain(first, batches))
    return prediction


def _refill(
    job: Job, schema: str, name: str, columns: Sequence[Column], rows: Iterable[pa.Table]
) -> None:
    with job.database.transaction() as session:
        sql, mark = session.qualified(schema, name), predictions_mark(job, name)
        session.take_turn(f"predict {sql}")
        existing = own_table(session, schema, name, mark, _OTHER_NAME)
        if existing is None:
            create_table(session, sql, columns, mark)
            session.add_key(sql, [])
        elif _layout(existing.columns) == _layout(columns):
            session.run(f"DELETE FROM {sql}")
        else:
            raise UsageError(f"{existing} has other columns. Drop it, or give --into another name.")
        session.insert(sql, rows)


def plan_for(model: Model, table: Table, key: Sequence[str]) -> Plan:
    """The job's plan on another table. Its key: the one given, the job's, or the table's own."""
    own = [column.name for column in model.plan.key if column.name != ROW_NUMBER.name]
    names = key or (own if own and all(map(table.find, own)) else table.primary_key)
    fields = [_adapted(field, table) for field in model.plan.fields]
    plan = replace(model.plan, key=[], fields=fields)
    plan = plan.on(table, "A table to predict needs the job's columns.", copying=False)
    in_lines = plan.baskets and plan.fields[0].use is Use.CATEGORY
    if in_lines and not key and list(names) != own:
        raise UsageError(
            f"{table} lacks the job's key, by which its rows are gathered into baskets. "
            "Give --key with the column(s) that rows of one basket share."
        )
    return replace(plan, key=table.select(names, "--key"))


def _adapted(field: Field, table: Table) -> Field:
    """Another type will do if it gives the same items. A file's columns are all text."""
    column = table.find(field.column.name)
    if column is None or column.array:
        return field
    if field.column.array:
        raise UsageError(
            f"The job clustered lists, and column {column.name!r} of {table} is not an array. "
            "Make it one in a view, with string_to_array()."
        )
    if field.use is Use.BINS:
        fits = column.kind in (Kind.INTEGER, Kind.NUMBER)
    else:
        fits = {column.kind, field.column.kind} <= {Kind.TEXT, Kind.INTEGER, Kind.UUID}
    return replace(field, column=column) if fits else field


def scored_rows(model: Model, table: Table, plan: Plan) -> Iterator[pa.Table]:
    """Each transaction's identity, cluster, fit and runner-up, in key order.

    The fit is the mean, over the row's items, of the share of the cluster that has the item.
    """
    algorithm, state = model.revive()
    ids = np.append(model.features["ids"], 0).astype(np.int32)
    names = [column.name for column in plan.identity(_SCORE_NAMES)] + _SCORE_NAMES
    source = read_blocks(model.job.database, table, plan, options_of(model.run).batch_size)
    start = 1
    with closing(source) as blocks:
        for block in blocks:
            canonical = model.vocabulary.codes(block.words["hash"].to_numpy())
            batch = unlabelled(*decode(block.lengths, block.codes, canonical))
            second = batch.labels.copy()
            if state.features.clusters:
                batch.labels[:], second = algorithm.rank(state, batch)
            unknown = np.diff(batch.offsets) == 0
            batch.labels[unknown] = second[unknown] = UNASSIGNED
            fit = state.features.fit(batch) / np.maximum(block.lengths, 1)
            numbers = [] if plan.key else [start + np.arange(len(fit))]
            scores = [
                pa.array(values, mask=slots == UNASSIGNED)
                for values, slots in (
                    (ids[batch.labels], batch.labels),
                    (fit, batch.labels),
                    (ids[second], second),
                )
            ]
            yield pa.table([*numbers, *block.keys.columns, *scores], names)
            start += len(fit)


def _layout(columns: Sequence[Column]) -> list[tuple[str, str]]:
    """The names, and the types of the copied columns. Ours are spelled as the database likes."""
    return [(c.name, "" if c.name in _SCORE_NAMES else c.type.lower()) for c in columns]


def _target(session: Session, job: Job, into: str) -> tuple[str, str]:
    """`--into` names a table beside the job's results, unless it begins with a schema."""
    schemas, (prefix, _, name) = session.schemas(), into.partition(".")
    schema = spelled(unquote(prefix), schemas)
    if not name or schema not in schemas:
        if re.fullmatch(r"\w+\.\w+", into):
            raise UsageError(
                f"--into: there is no schema {prefix!r}. {suggestion(prefix, schemas)} "
                "For a table with a dot in its name, put the name in double quotes."
            )
        schema, name = job.schema, into
    name = spelled(unquote(name), [table for home, table in session.tables() if home == schema])
    if not 0 < len(name.encode()) <= 63:
        raise UsageError("--into must be a table name of at most 63 bytes.")
    return schema, name
