"""`predict`: scores for another table's rows, in a table of their own."""

import datetime
import re
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Self

import pyarrow as pa

from streamclust.databases import Dsn
from streamclust.databases.base import Database, Home
from streamclust.databases.catalog import Access, Column, Table, unquote
from streamclust.databases.foreign.reading import ForeignRows
from streamclust.databases.foreign.urls import is_foreign
from streamclust.engine.loading import load_plan
from streamclust.engine.models import published_model
from streamclust.engine.observer import Observer
from streamclust.engine.setup.preflight import check_access, check_width
from streamclust.model import Model
from streamclust.model.renaming import renamed
from streamclust.options import Given, Options
from streamclust.scoring.rows import plan_for, scored_rows
from streamclust.scoring.scorer import Scorer, Scores
from streamclust.source.base import Source
from streamclust.source.opening import open_table, preview_rows
from streamclust.source.orders.customers import customers_of, holds_lines
from streamclust.source.plan import ROW_NUMBER, Plan
from streamclust.source.recipe import Recipe
from streamclust.source.replica import foreign_database, given_address, source_database
from streamclust.source.table import TableSource
from streamclust.store.finding import spelled
from streamclust.store.jobs import Job
from streamclust.store.ownership import create_table, own_table, predictions_mark
from streamclust.store.result_tables import add_columns, columns_of
from streamclust.util.errors import UsageError, suggestion

_REAL = "double precision"
SCORES = columns_of(
    cluster_id="integer", fit=_REAL, runner_up="integer", probability=_REAL, outlier=_REAL
)
_CURE_FOR_TAKEN_NAME = "Give --into another name."


@dataclass
class Prediction:
    table: str
    rows: int = 0
    unassigned: int = 0


@dataclass(frozen=True)
class Predictor:
    """A model, and what says how to read rows for it."""

    job: Job  # for a model file, one without a name
    model: Model
    plan: Plan  # the model's, with the source's own types if those are known
    options: Options

    @classmethod
    def of_job(cls, job: Job) -> Self:
        run = job.published_run()
        return cls(job, published_model(job), load_plan(run), run.options)

    @classmethod
    def of_file(cls, model: Model, database: Database, schema: str | None) -> Self:
        with database.reading() as reader:
            schema = spelled(schema, reader.schemas()) if schema else reader.default_schema()
        return cls(Job(database, schema, ""), model, model.plan, Options(**model.origin.options))

    def recipe_for(self, table: Table, key: Sequence[str]) -> Recipe | None:
        """If the table has order lines, which have yet to become customers."""
        recipe = self.plan.recipe
        is_due = recipe and holds_lines(table, recipe)
        return replace(recipe, key=key or recipe.key) if recipe and is_due else None

    @property
    def last_day(self) -> datetime.date | None:
        """A few customers' lines may end long before the model's did."""
        return self.plan.survey.as_of if self.plan.survey else None

    def fixed_day(self, as_of: str | None) -> datetime.date | None:
        return replace(self.options, as_of=as_of or self.options.as_of).fixed_day

    def scorer(self, plan: Plan) -> Scorer:
        """For rows that are read by this plan, which comes from `plan_for`."""
        return Scorer(renamed(self.model, plan))


def predict_into(
    predictor: Predictor, rows: Given, into: str, key: Sequence[str], observer: Observer
) -> Prediction:
    """Create the table, or refill it if this job's predictions made it, in one transaction.

    `rows` has the options that say what to score.
    """
    job = predictor.job
    job.database.keep_to(predictor.options)
    source = open_rows(predictor, rows, key, observer)
    table = source.table
    if source.numbered:
        table = replace(table, primary_key=(ROW_NUMBER.name,))
    with job.database.transaction() as session:
        schema, name = _target(session, job, into)
        own_table(session, schema, name, predictions_mark(job, name), _CURE_FOR_TAKEN_NAME)
    plan = plan_for(predictor.plan, table, key, source.untyped)
    check_access(job, source, plan, Access(schema=schema, tables=[name]))
    columns = [*plan.identity(Scores._fields), *SCORES]
    check_width(job, columns)
    prediction = Prediction(f"{schema}.{name}")

    def counted() -> Generator[pa.Table, None, None]:
        size = predictor.options.batch_rows(len(plan.reads))
        for rows in scored_rows(predictor.scorer(plan), source, plan, size):
            prediction.rows += len(rows)
            prediction.unassigned += rows["cluster_id"].null_count
            observer.progress("predict", prediction.rows, table.estimated_rows)
            yield rows

    with closing(counted()) as batches:
        # Fetch a batch before the transaction opens, or it would sit idle while a view starts.
        first = list(islice(batches, 1))
        _refill(job, schema, name, columns, chain(first, batches))
    return prediction


def open_scored_table(job: Job, options: Options, table: str) -> TableSource:
    """The table is beside the job's source, or else beside its results."""
    home = job.database
    try:
        return open_table(source_database(home, _source_dsn(job, options)), table)
    except UsageError:
        if not home.source_dsn:
            with suppress(UsageError):
                return open_table(home, table)
        raise


def _is_in_foreign_source(job: Job, options: Options, table: str) -> bool:
    home = job.database
    dsn = _source_dsn(job, options)
    if not is_foreign(dsn):
        return False
    try:
        ForeignRows.of_table(foreign_database(home, dsn), table)
    except UsageError:
        with suppress(UsageError):
            open_scored_table(job, options, table)
            return False
        raise
    return True


def _source_dsn(job: Job, options: Options) -> Dsn:
    """Unlike a run, scoring may be pointed at any database."""
    given = given_address(job.database) if job.database.source_dsn else None
    return given.dsn if given else options.source_dsn


def open_rows(predictor: Predictor, rows: Given, key: Sequence[str], observer: Observer) -> Source:
    """As the model takes them: order lines become customers."""
    source = _open(predictor, rows, key, observer)
    if not (recipe := predictor.recipe_for(source.table, key)):
        return source
    fixed = predictor.fixed_day(rows.get("as_of"))
    return customers_of(source, recipe, fixed, predictor.last_day).seen_from(predictor.job.database)


def _open(predictor: Predictor, rows: Given, key: Sequence[str], observer: Observer) -> Source:
    """A condition alone applies to the job's own source, in place of the job's condition."""
    job = predictor.job
    options = predictor.options
    where = rows.get("where")
    if "table" in rows and not _is_in_foreign_source(job, options, rows["table"]):
        scored = open_scored_table(job, options, rows["table"])
        return scored.filtered(where).seen_from(job.database)
    changes: Given = {"write_column": None, "where": where, "key": key or options.key}
    changes["source_dsn"] = None if "file" in rows else _source_dsn(job, options)
    if rows.keys() & {"table", "query", "file"}:
        changes |= {name: rows.get(name) for name in ("table", "query", "file")}
        changes["encoding"] = None
        changes["sheet"] = rows.get("sheet", options.sheet) if "file" in rows else None
    loading = partial(observer.progress, "load", total=None)
    return preview_rows(
        job.database, replace(options, **changes), predictor.plan, observer.note, loading
    )


def _refill(
    job: Job, schema: str, name: str, columns: Sequence[Column], rows: Iterable[pa.Table]
) -> None:
    with job.database.transaction() as session:
        sql = session.qualified(schema, name)
        mark = predictions_mark(job, name)
        session.take_turn(f"predict {sql}")
        existing = own_table(session, schema, name, mark, _CURE_FOR_TAKEN_NAME)
        left_out = []
        if existing is None:
            create_table(session, sql, columns, mark)
            session.add_key(sql, [])
        else:
            left_out = _widen(session, existing, columns)
            session.run(f"DELETE FROM {sql}")
        session.insert(sql, (batch.drop_columns(left_out) for batch in rows))


def _widen(session: Home, table: Table, columns: Sequence[Column]) -> list[str]:
    """Add the score columns that an older table lacks. Return those that could not be added."""
    lacking = columns[len(table.columns) :]
    same_layout = _layout([*table.columns, *lacking]) == _layout(columns)
    lacks_only_later_scores = set(lacking) <= set(SCORES[3:])
    if not (same_layout and lacks_only_later_scores):
        raise UsageError(f"{table} has other columns. Drop it, or give --into another name.")
    return [] if add_columns(session, table, lacking) else [column.name for column in lacking]


def _layout(columns: Sequence[Column]) -> list[tuple[str, str]]:
    """Each column's name and type. Scores get no type, since databases spell it differently."""
    return [
        (c.name, "" if c.name in Scores._fields else (c.base_type or c.type).lower())
        for c in columns
    ]


def _target(session: Home, job: Job, into: str) -> tuple[str, str]:
    """`--into` names a table beside the job's results, unless it begins with a schema."""
    schemas = session.schemas()
    prefix, _, name = into.partition(".")
    schema = spelled(unquote(prefix), schemas)
    if not name or schema not in schemas:
        if re.fullmatch(r"\w+\.\w+", into):
            raise UsageError(
                f"--into: there is no schema {prefix!r}. {suggestion(prefix, schemas)} "
                "For a table with a dot in its name, put the name in double quotes."
            )
        schema = job.schema
        name = into
    existing = [table for home, table in session.tables() if home == schema]
    name = spelled(unquote(name), existing)
    if not 0 < len(name.encode()) <= 63:
        raise UsageError("--into must be a table name of at most 63 bytes.")
    return schema, name
