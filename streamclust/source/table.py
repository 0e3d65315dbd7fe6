"""A table, view or query as a source."""

import hashlib
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from streamclust import __version__
from streamclust.databases.base import Database
from streamclust.databases.catalog import (
    Column,
    Key,
    Kind,
    Read,
    Scan,
    Table,
    between,
    listed,
    literal,
    numbers_among,
    quote,
)
from streamclust.databases.readable import ReadableDatabase
from streamclust.databases.reader import Reader
from streamclust.source.base import Extent, KeyRange, Marks
from streamclust.source.recipe import Recipe
from streamclust.source.sampling import is_drawn_sql
from streamclust.util.errors import DataError, RejectedError, UsageError

_REPLACED_BELOW_SHARE = 0.7  # of the fingerprint's rows that are unchanged
_MAX_BATCH_CELLS = 1_600_000
_MIN_BATCH_ROWS = 1024
_MAX_BATCH_ROWS = 65_536
_MARK_COLUMN = "streamclust mark"


@dataclass(frozen=True)
class TableSource:
    database: ReadableDatabase
    table: Table
    numbered: bool = False
    untyped: bool = False
    paged: bool = True
    whole: Table | None = None  # `table` before it was filtered or marked
    condition: str | None = None
    marks: Marks | None = None
    keys: pa.Table | None = None
    recipe: Recipe | None = None

    @classmethod
    def of_query(cls, database: ReadableDatabase, query: str, columns: Sequence[Column]) -> Self:
        return cls(database, Table.of_query(query, columns))

    def filtered(self, condition: str | None) -> Self:
        """The table keeps its name and key, so that it is still read by its index."""
        if not condition:
            return self
        sql = query_table(self.database, _select("*", self.table, condition), "--where").sql
        table = replace(self.table, sql=sql, is_view=True, estimated_rows=None)
        return replace(self, table=table, whole=self.table, condition=condition)

    def marked(self, key: Sequence[Column], columns: Sequence[Column]) -> Self:
        whole = self.whole or self.table
        columns = whole.holding(columns)
        with self.database.reading() as reader:
            marking = reader.marking(whole, key, columns, filtered=bool(self.condition))
        numbers = numbers_among(columns)
        is_too_wide = numbers > self.database.most_scanned_numbers
        if marking is None or is_too_wide or whole.find(_MARK_COLUMN):
            return replace(self, marks=None)
        mark = Column(_MARK_COLUMN, marking.type, Kind.INTEGER, nullable=False)
        query = _select(f"*, {marking.sql} AS {mark.sql}", whole, self.condition)
        facts = [__version__, marking.stamp, marking.sql, *(c.definition for c in columns)]
        stamp = hashlib.sha256(repr(facts).encode()).hexdigest()
        marks = Marks(Read.exact(mark), stamp, marking.lookups, marking.complete, numbers)
        table = replace(self.table, sql=Table.of_query(query, ()).sql)
        return replace(self, table=table, whole=whole, marks=marks)

    def among(self, keys: pa.Table) -> Self:
        return replace(self, keys=keys)

    def seen_from(self, home: Database) -> Self:
        """With the types that its columns get in the job's database."""
        if home is self.database:
            return self
        columns = tuple(replace(c, copy_type=home.type_for(c)) for c in self.table.columns)
        return replace(self, table=replace(self.table, columns=columns))

    def distinct(self, columns: Sequence[Column]) -> Self:
        columns = self.table.holding(columns)
        query = f"SELECT DISTINCT {listed(columns, 's')} FROM {self.table.sql} s"
        return replace(self, table=Table.of_query(query, columns))

    def extent(self, key: Column, weight: Column | None = None) -> Extent:
        total = f"sum({self._number(weight)})" if weight else "count(*)"
        with self.database.reading() as reader:
            [(rows, weights, lowest)] = reader.rows(
                f"SELECT count(*), {total}, min(s.{key.sql}) FROM {self.table.sql} s"
            )
        return Extent(rows, float(weights or 0), int(lowest or 0))

    def sample(self, key: Column, lowest: int, rate: float, weight: Column | None = None) -> Self:
        copies = f"{literal(repr(rate))}::double precision"
        if weight:
            copies += f" * {self._number(weight)}"
        is_drawn = is_drawn_sql(f"s.{key.sql}", lowest, copies)
        query = f"SELECT * FROM {self.table.sql} s WHERE {is_drawn}"
        return replace(self, table=Table.of_query(query, self.table.columns))

    def _number(self, column: Column) -> str:
        return self.database.dialect.as_number(f"s.{column.sql}", column)

    def __str__(self) -> str:
        return f"{self.table} (after --where)" if self.condition else str(self.table)

    def read(
        self,
        reads: Sequence[Read],
        key: Sequence[Column] = (),
        bounds: KeyRange = (None, None),
        *,
        limit: int | None = None,
        rows: int = 65_536,
        coded: Sequence[Read] = (),
    ) -> Generator[pa.Table, None, None]:
        rows_that_fit = max(_MAX_BATCH_CELLS // len(reads), 1)
        batch_rows = min(max(rows, _MIN_BATCH_ROWS), _MAX_BATCH_ROWS, rows_that_fit)
        after, until = bounds
        scan = Scan(
            self.table,
            reads,
            order=key,
            after=after,
            until=until,
            limit=limit,
            batch_rows=batch_rows,
            coded=coded,
            paged=self.paged,
            among=self.keys,
            hashed_numbers=self.marks.numbers if self.marks else 0,
        )
        return self.database.stream(scan)

    def check_key(self, key: Sequence[Column]) -> None:
        with self.database.reading() as reader:
            for column in key:
                if column.nullable:
                    _check_not_null(reader, self.table, column)
            for column in key:
                if reader.may_respell(self.table, column):
                    _check_one_spelling(reader, self.table, key, column)

    def in_order(self, key: Sequence[Column], first: Key, second: Key) -> bool:
        if all(isinstance(part, int) for part in first):
            return list(first) <= list(second)
        try:
            with self.database.reading() as reader:
                return reader.in_order(self.table, key, first, second)
        except RejectedError:  # a stored key no longer fits its type, as after ALTER TYPE
            return True

    def ranges(
        self, key: Sequence[Column], after: Key | None, rows: int
    ) -> Iterator[KeyRange] | None:
        with self.database.reading() as reader:
            paged = self.paged and reader.can_page(self.table, key)
        return self._ranges(key, after, rows) if paged else None

    def fingerprint(self, key: Sequence[Column]) -> Any:
        with self.database.reading() as reader:
            paged = self.paged and reader.can_page(self.table, key)
            return reader.row_versions(self.table) if paged else []

    def was_replaced(self, fingerprint: Any) -> bool:
        if not fingerprint:
            return False
        with self.database.reading() as reader:
            unchanged = reader.count_versions(self.table, fingerprint)
        return unchanged < _REPLACED_BELOW_SHARE * len(fingerprint)

    def at_one_moment(self) -> Self:
        return replace(self, paged=False)

    def remarks(self) -> list[str]:
        with self.database.reading() as reader:
            if not reader.hides_rows(self.table):
                return []
        return [
            f"Row-level security is active on {self}: only the rows that this role can see "
            "were clustered."
        ]

    def _ranges(self, key: Sequence[Column], after: Key | None, rows: int) -> Iterator[KeyRange]:
        """Rows that share a key fall into one range."""
        as_text = ", ".join(f"b.{column.sql}::text" for column in key)
        while True:
            with self.database.reading() as reader:
                found = reader.rows(
                    f"SELECT {as_text} FROM (SELECT {listed(key, 's')} FROM {self.table.sql} s "
                    f"WHERE {between(key, 's', after, None)} ORDER BY {listed(key, 's')} "
                    f"OFFSET {rows - 1} LIMIT 1) b"
                )
            if not found:
                yield after, None
                return
            [until] = found
            yield after, until
            after = until


def _check_not_null(reader: Reader, table: Table, column: Column) -> None:
    if reader.rows(f"SELECT 1 FROM {table.sql} s WHERE s.{column.sql} IS NULL LIMIT 1"):
        raise null_key(column.name)


def _check_one_spelling(
    reader: Reader, table: Table, key: Sequence[Column], column: Column
) -> None:
    text = f's.{column.sql}::text COLLATE "C"'
    clashes = reader.rows(
        f"SELECT min({text}), max({text}) FROM {table.sql} s "
        f"GROUP BY {listed(key, 's')} HAVING min({text}) <> max({text}) LIMIT 1"
    )
    if clashes:
        [(one, other)] = clashes
        raise DataError(
            f"The key column {column.name!r} holds {one!r} and {other!r}, which are "
            "equal to the database. Give them one spelling, in the table or in a view."
        )


def _select(columns: str, table: Table, condition: str | None) -> str:
    alias = quote(table.name or "query")
    return f"SELECT {columns} FROM {table.sql} {alias} WHERE\n{condition or 'true'}"


def query_table(database: ReadableDatabase, query: str, option: str) -> Table:
    """A user's SQL, once the database has found it to be a single query."""
    try:
        with database.reading() as reader:
            return Table.of_query(query, reader.query_columns(query))
    except UsageError as error:
        raise UsageError(f"{option}: {str(error).rstrip()}") from None


def null_key(name: str) -> DataError:
    return DataError(
        f"The key column {name!r} is NULL in some rows. "
        "Fill them in, leave them out with --where, or give another --key."
    )
