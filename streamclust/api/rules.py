"""`rules` as a function."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from streamclust.api.admin import open_job
from streamclust.api.models import ModelPath, is_model_file, open_model
from streamclust.databases import Dsn, scratch_database
from streamclust.databases.base import Database
from streamclust.databases.catalog import Table
from streamclust.engine.commands.prediction import Predictor, open_rows, open_scored_table
from streamclust.engine.commands.query import as_typed, table_like
from streamclust.engine.loading import load_result
from streamclust.engine.monitor import retrying
from streamclust.engine.observer import Observer
from streamclust.engine.result.examples import Examples
from streamclust.model.rules import Rulebook
from streamclust.options import Given, normalise
from streamclust.options.parsing import names_in
from streamclust.report.published import Published
from streamclust.rulebook.making import check_limits, make_rules
from streamclust.rulebook.reading import Rules
from streamclust.rulebook.scored import scored_examples
from streamclust.rulebook.sql import case_sql, select_sql
from streamclust.scoring.rows import plan_for
from streamclust.scoring.sql import hidden_from_jinja
from streamclust.source.base import Source
from streamclust.source.opening import home_database
from streamclust.source.orders.customers import holds_lines
from streamclust.source.plan import ROW_NUMBER
from streamclust.util.errors import UsageError
from streamclust.util.typecheck import checked


@checked
def rules(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    model: ModelPath = None,
    max_rules: int | None = None,
    max_columns: int | None = None,
    sql: bool = False,
    table: str | None = None,
    query: str | None = None,
    file: str | os.PathLike[str] | None = None,
    key: str | Iterable[str] | None = None,
    source_dsn: Dsn = None,
    output_schema: str | None = None,
    observer: Observer | None = None,
) -> Rules:
    """A few short rules that place a row by hand, and how far they agree with the real ids.

    With `sql`, the result's `sql` is one CASE; with a `table` too, a SELECT from that.
    A model file's rules are made anew from a `table`, `query` or `file`, if one is given.
    """
    check_limits(max_rules, max_columns)
    if model is None and is_model_file(dsn):
        model = dsn
        dsn = None
    observer = observer or Observer()
    rows = normalise({"table": table, "query": query, "file": file})
    keys = names_in(key or ())
    if not model and (query or file or (table and not sql)):
        raise UsageError(
            "A job's rules are made from its own rows. "
            "Give --table with --sql, or give other rows with --model."
        )
    with ExitStack() as stack:
        if model:
            loaded = open_model(dsn, name, output_schema, model)
            place = rows | normalise({"source_dsn": source_dsn})
            database = stack.enter_context(_database_of(dsn, place, sql, observer))
            predictor = Predictor.of_file(loaded, database, None)
        else:
            opened = open_job(dsn, name, output_schema, source_dsn)
            predictor = Predictor.of_job(stack.enter_context(opened))
        if not predictor.model.sizes:
            raise UsageError("The model has no clusters: its source had no items.")
        known = _find_table(predictor, table, observer) if table and sql else None
        if not model:
            book = make_rules(_of_job(predictor, observer), predictor.plan, max_rules, max_columns)
        elif query or file or known or (table and not sql):
            source = open_rows(predictor, _without_target(rows), keys, observer)
            examples = _of_source(predictor, source, keys, observer)
            book = make_rules(examples, predictor.plan, max_rules, max_columns)
        else:
            book = _stored(predictor, is_limited=bool(max_rules or max_columns))
    found = Rules(book, predictor.plan, predictor.model.label_texts)
    return replace(found, sql=hidden_from_jinja(_sql(found, table, known, keys))) if sql else found


@contextmanager
def _database_of(dsn: Dsn, place: Given, sql: bool, observer: Observer) -> Iterator[Database]:
    """Where a model file's rows are. It can do without any, and so can its SQL."""
    with ExitStack() as stack:
        try:
            opened = home_database(dsn, place, observer.note, writes=False)
            database = stack.enter_context(opened if place else scratch_database())
        except UsageError:
            if dsn or not sql or place.keys() != {"table"}:
                raise
            database = stack.enter_context(scratch_database())
        yield database


def _without_target(rows: Given) -> Given:
    """Beside a query or a file, the table only says what the SQL selects from."""
    return {name: value for name, value in rows.items() if name != "table"} or rows


def _find_table(predictor: Predictor, name: str, observer: Observer) -> Table | None:
    """The query may well be meant for another database."""
    with suppress(UsageError):
        return open_scored_table(predictor.job, predictor.options, name).table
    observer.note(
        f"The table {name} was not found here, so it is taken to have the model's columns."
    )
    return None


def _of_job(predictor: Predictor, observer: Observer) -> Examples:
    """A result that an older release or a rollback has left has none, so its source is read."""
    job = predictor.job
    run = job.published_run()
    stored = load_result(job, run).examples
    keys = [column.name for column in predictor.plan.key]
    return stored or _of_source(predictor, Published(job, run).source, keys, observer)


def _of_source(
    predictor: Predictor, source: Source, key: Iterable[str], observer: Observer
) -> Examples:
    table = (
        replace(source.table, primary_key=(ROW_NUMBER.name,)) if source.numbered else source.table
    )
    plan = plan_for(predictor.plan, table, list(key), source.untyped)
    size = predictor.options.batch_rows(len(plan.reads))
    return retrying(lambda: scored_examples(predictor.scorer(plan), source, plan, size), observer)


def _stored(predictor: Predictor, is_limited: bool) -> Rulebook:
    book = predictor.model.rulebook
    if book is None or is_limited:
        lack = "only its default rules" if book else "no rules"
        raise UsageError(
            f"The model file holds {lack}, and no rows to make others from. "
            "Give it some with --table, --query or --file."
        )
    return book


def _sql(found: Rules, name: str | None, known: Table | None, key: Iterable[str]) -> str:
    plan = found.plan
    table = known or table_like(plan, name or "", list(key))
    in_lines = not all(field.is_list for field in plan.items)
    if name is None:
        return case_sql(found.book, plan, table, in_lines)
    if known and plan.recipe and holds_lines(known, plan.recipe):
        raise UsageError(
            f"The rules ask about customers' features, and {known} has order lines. "
            "Give --table the job's table of features."
        )
    # The table needs only the columns that the rules ask about, in any type.
    wanted = {*found.columns, *(column.name for column in table.columns)}
    fields = [each for each in plan.fields if each in plan.items or each.column.name in wanted]
    own = plan_for(replace(plan, fields=fields), table, list(key), untyped=True)
    in_lines = own.is_in_lines(table)
    case = case_sql(found.book, plan, table, in_lines)
    return select_sql(case, as_typed(name), own.copied, in_lines)
