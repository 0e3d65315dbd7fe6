"""`predict`: scores for another table's rows, in a table of their own."""

import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa

from streamclust.databases.base import Session
from streamclust.databases.catalog import Access, Column, unquote
from streamclust.engine.result import Result
from streamclust.engine.setup.locating import spelled
from streamclust.engine.setup.preflight import check_access, check_width
from streamclust.engine.summary import Observer
from streamclust.options import Options
from streamclust.scoring.rows import plan_for, scored_rows
from streamclust.scoring.scorer import Scores
from streamclust.source.base import Source
from streamclust.source.opening import open_table
from streamclust.source.replica import given_address, source_database
from streamclust.store.jobs import Job
from streamclust.store.ownership import create_table, own_table, predictions_mark
from streamclust.store.result_tables import columns_of
from streamclust.util.errors import UsageError, suggestion

SCORES = columns_of(cluster_id="integer", fit="double precision", runner_up="integer")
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
    result = Result.load(job, job.published_run())
    job.database.limit_memory(result.options.budget.database)
    source = _open(job, result.options, table_name)
    table = source.table
    with job.database.transaction() as session:
        schema, name = _target(session, job, into)
        own_table(session, schema, name, predictions_mark(job, name), _OTHER_NAME)
    plan = plan_for(result.plan, table, key)
    check_access(job, source, plan, Access(schema=schema, tables=[name]))
    columns = [*plan.identity(Scores._fields), *SCORES]
    check_width(job, columns)
    prediction = Prediction(f"{schema}.{name}")

    def counted() -> Generator[pa.Table, None, None]:
        for rows in scored_rows(result.scorer, source, plan, result.options.batch_size):
            prediction.rows += len(rows)
            prediction.unassigned += rows["cluster_id"].null_count
            observer.progress("predict", prediction.rows, table.estimated_rows)
            yield rows

    with closing(counted()) as batches:
        # A view may take long to begin, and a transaction must not sit idle.
        first = list(islice(batches, 1))
        _refill(job, schema, name, columns, chain(first, batches))
    return prediction


def _open(job: Job, options: Options, table: str) -> Source:
    """The table is beside the job's source, or else beside its results."""
    home = job.database
    given = given_address(home) if home.source_dsn else None
    database = source_database(home, given.dsn if given else options.source_dsn)
    try:
        return open_table(database, table).seen_from(home)
    except UsageError:
        if not given:
            with suppress(UsageError):
                return open_table(home, table)
        raise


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


def _layout(columns: Sequence[Column]) -> list[tuple[str, str]]:
    """The names, and the types of the copied columns. Ours are spelled as the database likes."""
    return [
        (c.name, "" if c.name in Scores._fields else (c.base_type or c.type).lower())
        for c in columns
    ]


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
