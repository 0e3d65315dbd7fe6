"""The assignments beside the source's columns, in one database.

If the source is in another database than the job, both sides are copied into a private DuckDB.
"""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa

from streamclust.databases.base import Database
from streamclust.databases.catalog import Column, Kind, Read, Table, listed, quote
from streamclust.engine.monitor import retrying
from streamclust.source.base import Source
from streamclust.source.opening import scratch_beside
from streamclust.source.plan import ROW_NUMBER, Plan
from streamclust.source.table import TableSource
from streamclust.store.jobs import Job
from streamclust.util.threads import ahead

CHANGED = "Run the job again with --full-refresh."

CLUSTER_ID = Column("cluster_id", "integer", Kind.INTEGER)


@dataclass(frozen=True)
class Joined:
    database: Database
    plan: Plan
    assignments: str
    source: Table
    columns: Sequence[Column]  # of `source`: those that were asked for

    @classmethod
    def of(
        cls, job: Job, plan: Plan, assignments: str, source: Source, columns: Sequence[Column]
    ) -> Self:
        if plan.key:  # the key is enough to pair the rows
            plan = replace(plan, fields=[])
        plan = plan.on(source.table, CHANGED)
        if source.database is job.database:
            return cls(job.database, plan, assignments, source.table, columns)
        scratch = scratch_beside(job.database)
        identity = [*plan.identity(), CLUSTER_ID]
        wanted = list(dict.fromkeys([*plan.copied, *plan.weight_columns, *columns]))
        theirs = retrying(lambda: _copy(scratch, source, wanted, wanted))
        # Copy the assignments in the source's types; the job's database may have widened them.
        typed = [*plan.copied, CLUSTER_ID]
        if not plan.key:
            typed.insert(0, ROW_NUMBER)
        stored = TableSource.of_query(job.database, f"SELECT * FROM {assignments}", identity)
        ours = _copy(scratch, stored, identity, typed)
        plan = plan.on(theirs, CHANGED, copying=False)
        return cls(scratch, plan, ours.sql, theirs, [theirs.column(c.name, "") for c in columns])

    @classmethod
    def of_rows(
        cls,
        home: Database,
        plan: Plan,
        assignments: Iterable[pa.Table],
        source: Source,
        columns: Sequence[Column],
    ) -> Self:
        """For assignments that are in no table."""
        scratch = scratch_beside(home)
        fields = [] if plan.key else [replace(f, column=_as_held(f.column)) for f in plan.fields]
        plan = replace(plan, key=list(map(_as_held, plan.key)), fields=fields)
        wanted = list({c.name: c for c in (*columns, *plan.weight_columns, *plan.copied)}.values())
        theirs = retrying(lambda: _copy(scratch, source, wanted, wanted))
        plan = plan.on(theirs, CHANGED, copying=False)
        name = f"ids_{secrets.token_hex(4)}"
        definitions = (column.definition for column in (*plan.identity(), CLUSTER_ID))
        with scratch.transaction() as session:
            session.run(f"CREATE TABLE {name} ({', '.join(definitions)})")
            session.insert(name, assignments)
        return cls(scratch, plan, name, theirs, [theirs.column(c.name, "") for c in columns])

    @property
    def in_lines(self) -> bool:
        return self.plan.is_in_lines(self.source)

    def rows(self, columns: Sequence[Column]) -> str:
        """A FROM clause: the assignments `a`, and these columns of their source rows `s`.

        A row that has since left the source, or changed in a source without a key, has NULLs.
        """
        identity = self.plan.identity()
        copied = self.plan.copied
        if self.plan.key:
            pairs = zip(identity, copied, strict=True)
            same = " AND ".join(f"a.{a.sql} = s.{s.sql}" for a, s in pairs)
            return f"{self.assignments} a LEFT JOIN {self.source.sql} s ON {same}"
        # Without a key, rows pair up by content: the nth of equal rows with the nth.
        content = quote("streamclust content")
        place = quote("streamclust place")
        nth = quote("streamclust nth")

        def numbered(kept: str, same: Sequence[Column], position: str, table: str) -> str:
            return (
                f"(SELECT *, row_number() OVER (PARTITION BY {content} ORDER BY {place}) AS {nth} "
                f"FROM (SELECT {kept}, md5(ROW({listed(same, 't')})::text) AS {content}, "
                f"{position} AS {place} FROM {table} t) t)"
            )

        ours = numbered("t.*", identity[1:], f"t.{ROW_NUMBER.sql}", self.assignments)
        kept = listed(list(dict.fromkeys([*columns, *self.plan.weight_columns])), "t")
        theirs = numbered(kept, copied, "row_number() OVER ()", self.source.sql)
        return f"{ours} a LEFT JOIN {theirs} s USING ({content}, {nth})"


def _as_held(column: Column) -> Column:
    """A snapshot holds an array as its own database spells it, which another could not read."""
    is_spelled = column.array and not column.copy_type
    return Column(column.name, "text", Kind.TEXT) if is_spelled else column


def _copy(
    scratch: Database, source: Source, columns: Sequence[Column], typed: Sequence[Column]
) -> Table:
    """A new table with these columns of the source, in types that hold those of `typed`."""
    pairs = zip(columns, typed, strict=True)
    marked = [replace(column, copy_type=scratch.type_for(model)) for column, model in pairs]
    name = f"copy_{secrets.token_hex(4)}"
    names = [column.name for column in columns]
    with (
        scratch.transaction() as session,
        closing(ahead(source.read(list(map(Read.copy, marked))))) as batches,
    ):
        session.run(f"CREATE TABLE {name} ({', '.join(c.copied.definition for c in marked)})")
        session.insert(name, (batch.rename_columns(names) for batch in batches))
    copies = tuple(column.copied for column in marked)
    return replace(source.table, sql=name, columns=copies, is_view=False)
