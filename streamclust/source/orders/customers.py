"""The customers of some order lines as a source: as a query, or computed once into a table."""

import datetime
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, Self

import pyarrow as pa

from streamclust.databases.base import Database, Home
from streamclust.databases.catalog import Column, Form, Read, Table
from streamclust.source.base import Source
from streamclust.source.orders.features import features_query
from streamclust.source.orders.lines import Lines
from streamclust.source.orders.surveying import largest_categories, surveyed
from streamclust.source.recipe import Recipe
from streamclust.source.table import TableSource, query_table
from streamclust.util.threads import ahead


@dataclass(frozen=True)
class Customers(TableSource):
    lines: str = ""  # their name in messages

    def __str__(self) -> str:
        return self.lines

    def check_key(self, key: Sequence[Column]) -> None:
        """They are grouped by it."""

    def fingerprint(self, key: Any) -> None:
        """They are read at one moment, or from a table that never changes."""

    def marked(self, key: Sequence[Column], columns: Sequence[Column]) -> Self:
        """Every row changes with the date."""
        return self


def holds_lines(table: Table, recipe: Recipe) -> bool:
    """A table to be scored may also have the features already."""
    return bool(table.find(recipe.date)) or not all(map(table.find, recipe.clustered))


def customers_of(
    source: Source,
    recipe: Recipe,
    fixed: datetime.date | None,
    earliest: datetime.date | None = None,
    is_new: bool = False,
) -> Customers:
    """As a query. A recipe that `is_new` has yet to choose its categories."""
    database = source.database
    lines = Lines(source.table, recipe, database.dialect)
    with database.reading() as reader:
        recipe = surveyed(reader, lines, fixed, earliest)
        assert recipe.survey
        as_of = recipe.survey.as_of
        if is_new and recipe.category:
            recipe = replace(recipe, categories=largest_categories(reader, lines, as_of))
    query = features_query(replace(lines, recipe=recipe), as_of)
    table = query_table(database, query, "The order lines cannot be added up")
    own = {column.name: replace(column, copy_type=None) for column in lines.key + lines.attributes}
    table = replace(table, columns=tuple(own.get(each.name, each) for each in table.columns))
    return Customers(database, table, untyped=source.untyped, recipe=recipe, lines=str(source))


def stored(
    customers: Customers,
    home: Database,
    schema: str,
    name: str,
    commit: Callable[[], AbstractContextManager[Home]],
    progress: Callable[[int], None],
) -> Customers:
    """Computed once, and read from there. The user's SQL stays in its read-only transaction."""
    assert customers.recipe
    seen = customers.seen_from(home).table
    columns = seen.columns
    key = seen.select(customers.recipe.key, "--key")
    reads = [Read.copy(column) if column in key else _fastest(column) for column in columns]

    def rows() -> Generator[pa.Table, None, None]:
        done = 0
        with closing(customers.read(reads, key)) as batches:
            for batch in batches:
                yield batch.rename_columns([column.name for column in columns])
                done += len(batch)
                progress(done)

    with closing(ahead(rows())) as batches:
        # Before the transaction, which would otherwise sit idle while the lines are grouped.
        first = list(islice(batches, 1))
        with commit() as session:
            sql = session.qualified(schema, name)
            session.run(f"DROP TABLE IF EXISTS {sql}")
            session.run(f"CREATE TABLE {sql} ({', '.join(c.copied.definition for c in columns)})")
            if session.publication(schema):  # a subscriber would lack the new table, and stall
                session.unlog(sql)
            session.insert(sql, chain(first, batches), fresh=True)
            session.add_key(sql, [column.name for column in key])
            table = session.describe(schema, name)
    assert table
    return replace(customers, database=home, table=table)


def _fastest(column: Column) -> Read:
    is_double = column.common_type == "double precision" and not column.array
    return Read(column, Form.NUMBER) if is_double else Read.copy(column)
