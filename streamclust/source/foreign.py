"""The rows of a foreign database as a source: read once, and staged in DuckDB.

From there on they are a DuckDB table like any other, whatever the collations and types that they
came from. Only the columns that a command needs are staged, though the source lists them all.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby

import pyarrow as pa

from streamclust.databases.base import Database, Home
from streamclust.databases.catalog import Column, Kind, Table, literal, quote
from streamclust.databases.foreign import types, values
from streamclust.databases.foreign.database import ForeignDatabase
from streamclust.databases.foreign.reading import ForeignRows
from streamclust.databases.foreign.writing import MIXED_TYPE
from streamclust.options import Options
from streamclust.source.base import Choice
from streamclust.source.plan import Plan
from streamclust.source.planning import outline
from streamclust.source.recipe import Recipe
from streamclust.source.table import TableSource
from streamclust.store.records import plain, typed
from streamclust.util.threads import ahead

_BATCHES_AHEAD = 48  # so that the driver need not wait while DuckDB writes


@dataclass(frozen=True)
class Staging:
    """What to copy of a foreign database."""

    rows: ForeignRows
    key: Sequence[Column]
    columns: Sequence[Column]  # with the key
    plan: Plan | None  # that the rows are read for

    @classmethod
    def of(
        cls,
        foreign: ForeignDatabase,
        home: Database,
        options: Options,
        plan: Plan | None,
        also: Choice | None = None,
    ) -> "Staging":
        """The columns that a run needs. A wrong name is refused here, before any row is read."""
        if options.table:
            rows = ForeignRows.of_table(foreign, options.table)
        else:
            rows = ForeignRows.of_query(foreign, options.query or "")
        table = rows.table
        planned = [column.name for column in plan.key] if plan else []
        key = table.select(options.key, "--key") or _present(table, [*planned, *table.primary_key])
        if options.date or (plan and plan.recipe):
            used = _of_lines(table, options, plan)
        elif plan:
            used = _present(table, [*(read.column.name for read in plan.reads), options.row_weight])
        else:
            first = outline(TableSource(home, table), options, table.primary_key, ())
            used = [read.column for read in first.reads]
        columns = dict.fromkeys([*key, *used, *(also(table) if also else ())])
        return cls(rows.filtered(options.where), key, list(columns or table.columns[:1]), plan)

    def load(self, session: Home, schema: str, name: str, progress: Callable[[int], None]) -> Table:
        """Into a new table, whose comment describes the source for a run that resumes."""
        sql = session.qualified(schema, name)
        converters = {
            column.name: values.Converter(self._expected(column), column in self.key)
            for column in self.columns
        }
        held = {name: converter.type for name, converter in converters.items()}
        definitions = (f"{quote(name)} {types.duckdb_name(own)}" for name, own in held.items())
        session.run(f"CREATE TABLE {sql} ({', '.join(definitions)})")
        done = 0

        def counted(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
            nonlocal done
            for batch in batches:
                done += len(batch)
                progress(done)
                yield batch

        with closing(ahead(self.rows.read(converters), _BATCHES_AHEAD)) as batches:
            for fields, alike in groupby(batches, lambda batch: batch.schema):
                for field in fields:
                    if field.type != held[field.name]:
                        is_key = converters[field.name].is_key
                        _widen(session, sql, field, held[field.name], is_key)
                        held[field.name] = field.type
                session.insert(sql, counted(alike))
        table = self._described(held, sql, done)
        session.run(f"COMMENT ON TABLE {sql} IS {literal(json.dumps(plain(table)))}")
        return table

    def _expected(self, column: Column) -> pa.DataType:
        """The plan's type settles what the values leave open, as when all are NULL tonight."""
        declared = self.rows.selected[column.name].expected
        reads = self.plan.reads if self.plan else []
        planned = next((read.column for read in reads if read.column.name == column.name), None)
        if planned is None:
            return declared
        is_open = declared == types.UNKNOWN or (
            column not in self.key and planned.kind not in (column.kind, Kind.TEXT)
        )
        return types.type_of(planned) if is_open else declared

    def _described(self, held: dict[str, pa.DataType], sql: str, rows: int) -> Table:
        table = self.rows.table
        is_own_key = {column.name for column in self.key} == set(table.primary_key)

        def staged(column: Column) -> Column:
            if column.name not in held:
                return column
            own = types.column_of(column.name, held[column.name], column.comment)
            own = replace(own, levels=column.levels)
            # Only as the primary key is text known to be unique under its own collation.
            is_reusable = column in self.key and (
                is_own_key or own.kind not in (Kind.TEXT, Kind.BINARY)
            )
            if held[column.name] == types.MIXED and self.rows.database.vendor.mixes_types:
                return replace(own, origin_type=MIXED_TYPE)
            return replace(own, origin_type=column.origin_type) if is_reusable else own

        return replace(
            table,
            sql=sql,
            columns=tuple(map(staged, table.columns)),
            is_view=False,
            estimated_rows=rows,
            unread=tuple(column.name for column in table.columns if column.name not in held),
        )


@dataclass(frozen=True)
class StagedRows(TableSource):
    def remarks(self) -> list[str]:
        return [
            f"Column {column.name!r} holds values of several types, so all were read as text."
            for column in self.table.columns
            if column.origin_type == MIXED_TYPE
        ]


def find_staged(database: Database, schema: str, name: str) -> Table | None:
    with database.reading() as reader:
        copy = reader.describe(schema, name)
    if copy is None or not copy.comment:
        return None
    return replace(typed(Table, json.loads(copy.comment)), sql=copy.sql)


def _widen(session: Home, table: str, new: pa.Field, old: pa.DataType, is_key: bool) -> None:
    column = quote(new.name)
    earlier = values.widening(column, old, new.type, is_key)
    if not session.value(f"SELECT count({column}) FROM {table}"):
        earlier = "NULL"  # the old type was only expected, and may have no cast to the new one
    wider = types.duckdb_name(new.type)
    session.run(f"ALTER TABLE {table} ALTER {column} TYPE {wider} USING CAST({earlier} AS {wider})")


def _present(table: Table, names: Iterable[str | None]) -> list[Column]:
    return [column for name in names if name and (column := table.find(name))]


def _of_lines(table: Table, options: Options, plan: Plan | None) -> list[Column]:
    """Order lines, or else customers who have their features already."""
    recipe = plan.recipe if plan and plan.recipe else Recipe.of(options)
    lines = [recipe.date, recipe.amount, recipe.order, recipe.category]
    attributes = table.select(recipe.attributes, "--columns")
    return _present(table, [*recipe.key, *lines, *recipe.clustered]) + attributes
