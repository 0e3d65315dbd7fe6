"""The three result tables. They are changed in place, so views and grants on them survive."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from streamclust.databases.base import Home
from streamclust.databases.catalog import Column, Kind, Table, literal, quote
from streamclust.store.jobs import Job
from streamclust.store.ownership import create_table, mark_column, own_table, results_mark
from streamclust.store.staging import Stage, delete_repeats, equal, staged

KINDS = ("assignments", "clusters", "profiles")


def columns_of(**types: str) -> list[Column]:
    return [Column(name, type_name, Kind.TEXT) for name, type_name in types.items()]


_REAL = "double precision"
[CLUSTER_ID] = columns_of(cluster_id="integer")
_MEASURES = columns_of(size="bigint", share=_REAL, width="bigint", area="bigint")
_LABEL, _LAST_GENERATED = columns_of(label="text", last_generated="text")
_DESCRIPTION, _PARENT_ID = columns_of(description="text", parent_id="integer")
_ITEM = columns_of(attribute="text", value="text")
_COUNTS = columns_of(count="bigint", share=_REAL, overall_share=_REAL, lift=_REAL)
_WHERE_KNOWN = ("share_where_known", "overall_share_where_known", "lift_where_known")
_ADDED = columns_of(**dict.fromkeys([*_WHERE_KNOWN, "median", "overall_median"], _REAL))
PROFILE_FIGURES = [column.name for column in (*_COUNTS[1:], *_ADDED)]


class Caption(NamedTuple):
    """What a user has written in a cluster's row."""

    label: str | None  # None if it is the generated one
    description: str | None


@dataclass(frozen=True)
class ResultTables:
    """A job's result tables within one transaction."""

    session: Home
    job: Job
    run: int = 0  # names the staging table
    loaded: str | None = None  # a table that has all the assignments already, and their key

    def sql(self, kind: str) -> str:
        return self.session.qualified(self.job.schema, self.job.table(kind))

    def find(self, kind: str) -> Table | None:
        name = self.job.table(kind)
        cure = "Give another --name or --output-schema."
        return own_table(self.session, self.job.schema, name, results_mark(self.job), cure)

    def has_assignments(self, identity: Sequence[Column], before: Sequence[Column]) -> bool:
        """Whether the table is there in this shape. One of an earlier shape is emptied.

        It is given the new columns in place, which keeps its grants and every view that can be.
        """
        table = self.find("assignments")
        if table is None:
            return False
        wanted = [*identity, CLUSTER_ID]
        present = {column.name for column in wanted if has_column(table, column)}
        ours = {column.name for column in (*before, *wanted) if table.find(column.name)}
        if len(present) == len(wanted) and ours <= present:
            return True
        # The old key's index goes with its columns. Row numbers stay the key that they were.
        same_key = table.primary_key == ("row_number",) == (identity[0].name,)
        kept = present if same_key else present & {CLUSTER_ID.name}
        replace_columns(
            self.session, table, sorted(ours - kept), [c for c in wanted if c.name not in kept]
        )
        return False

    def create_assignments(
        self, identity: Sequence[Column], key_width: int, rows: Iterable[pa.Table]
    ) -> None:
        if self.loaded and not self.find("assignments"):
            name = quote(self.job.table("assignments"))
            self.session.run(f"ALTER TABLE {self.loaded} RENAME TO {name}")
            mark = results_mark(self.job)
            self.session.run(f"COMMENT ON TABLE {self.sql('assignments')} IS {literal(mark)}")
            mark_column(self.session, self.sql("assignments"), CLUSTER_ID.name, mark)
            return
        self._create("assignments", [*identity, CLUSTER_ID], identity[:key_width], rows)

    def update_assignments(
        self, identity: Sequence[Column], key_width: int, rows: Iterable[pa.Table], *, whole: bool
    ) -> None:
        """Write these rows. If they are the `whole` result, remove all others."""
        table = self.sql("assignments")
        keys = identity[:key_width]
        columns = [*identity, CLUSTER_ID]
        with self.staged(columns, rows) as stage:
            if whole and (found := self.find("assignments")):
                stage.delete_others(table, equal(keys))
                delete_repeats(self.session, found, keys, equal(keys))
            stage.merge(table, equal(keys), columns[key_width:], columns, by_key=True)

    def checksum(self, key: Sequence[Column]) -> tuple[int, int]:
        """Of the assignments: their number, and the sum of the hashes of key and id."""
        total = hash_sum(self.session, key, "t.cluster_id")
        [(rows, hashes)] = self.session.rows(
            f"SELECT count(*), {total} FROM {self.sql('assignments')} t"
        )
        return rows, int(hashes)

    def write_clusters(self, clusters: pa.Table, *, overwrite: bool) -> list[str]:
        """Return remarks. Descriptions are the user's, and so is a label that differs from
        `last_generated`. They stay, unless `overwrite` is set.
        """
        table = self.find("clusters")
        later = [_DESCRIPTION, _PARENT_ID]
        added, remarks = widen(self.session, table, later) if table else (later, [])
        columns = [CLUSTER_ID, *_MEASURES, _LABEL, *added]
        clusters = self._storable(clusters)
        match = equal([CLUSTER_ID])
        if table is None:
            rows = clusters.select([column.name for column in columns])
            self._create("clusters", columns, [CLUSTER_ID], [rows])
            return []
        captions = [column for column in (_LABEL, _DESCRIPTION) if column in columns]
        updated = [*_MEASURES, *captions] if overwrite else _MEASURES
        every = [CLUSTER_ID, *_MEASURES, _LABEL, _LAST_GENERATED, *later]
        with self.staged(every, [clusters]) as stage:
            delete_repeats(self.session, table, [CLUSTER_ID], match)
            stage.merge(table.sql, match, updated, columns)
            self.session.run(
                f"UPDATE {table.sql} t SET label = s.label FROM {stage.sql} s WHERE {match} "
                "AND (t.label IS NULL OR t.label = s.last_generated AND t.label <> s.label)"
            )
        return remarks

    def captions(self, generated: Mapping[int, str]) -> dict[int, Caption]:
        """Of each cluster in the table, whose `generated` labels are given."""
        table = self.find("clusters")
        if table is None:
            return {}
        description = "description::text" if table.find(_DESCRIPTION.name) else "NULL"
        rows = self.session.rows(
            f"SELECT cluster_id, label, {description} FROM {table.sql} WHERE cluster_id IS NOT NULL"
        )
        symbols = str.maketrans(self.session.missing_symbols())
        found = {}
        for number, label, text in rows:
            is_generated = label == generated.get(number, "").translate(symbols)
            found[number] = Caption(None if is_generated else label, text)
        return found

    def keep_clusters(self, ids: Iterable[int]) -> None:
        """Remove all others."""
        table = self.sql("clusters")
        present = self.session.rows(f"SELECT cluster_id FROM {table} WHERE cluster_id IS NOT NULL")
        if others := ", ".join(map(str, {number for (number,) in present}.difference(ids))):
            self.session.run(f"DELETE FROM {table} WHERE cluster_id IN ({others})")

    def write_profiles(self, profiles: Iterable[pa.Table]) -> list[str]:
        """Return remarks."""
        table = self.find("profiles")
        added, remarks = widen(self.session, table, _ADDED) if table else (_ADDED, [])
        columns = [CLUSTER_ID, *_ITEM, *_COUNTS, *added]
        profiles = (self._storable(rows.select([c.name for c in columns])) for rows in profiles)
        if table is None:
            self._create("profiles", columns, [], profiles)
            return []
        # Spelled with equalities, since Postgres cannot hash IS NOT DISTINCT FROM.
        match = (
            f"{equal([CLUSTER_ID, _ITEM[0]])} AND coalesce(t.value, '') = coalesce(s.value, '') "
            "AND (t.value IS NULL) = (s.value IS NULL)"
        )
        with self.staged(columns, profiles) as stage:
            stage.delete_others(table.sql, match)
            delete_repeats(self.session, table, [CLUSTER_ID, *_ITEM], match)
            stage.merge(table.sql, match, [*_COUNTS, *added], columns)
        return remarks

    def staged(
        self, columns: Sequence[Column], rows: Iterable[pa.Table]
    ) -> AbstractContextManager[Stage]:
        sql = self.session.qualified(self.job.schema, f"streamclust_stage_{self.run}")
        return staged(self.session, sql, columns, rows)

    def _create(
        self, kind: str, columns: Sequence[Column], key: Sequence[Column], rows: Iterable[pa.Table]
    ) -> None:
        emptied = self.find(kind)
        if not emptied:
            create_table(self.session, self.sql(kind), columns, results_mark(self.job))
        if not emptied and self.job.database.shared:
            for column in key:  # or the key would need a scan of its own to find that out
                self.session.run(f"ALTER TABLE {self.sql(kind)} ALTER {column.sql} SET NOT NULL")
        if emptied or [column.name for column in key] != ["row_number"] or len(columns) == 2:
            self.session.insert(self.sql(kind), rows, fresh=not emptied)
        else:  # a copy of the source's columns, which no one reads by ranges of its key
            self.session.load(self.sql(kind), rows)
        # After the rows: one sort is cheaper than an index insert for each.
        if not (emptied and emptied.primary_key):
            self.session.add_key(self.sql(kind), [column.name for column in key])

    def _storable(self, rows: pa.Table) -> pa.Table:
        """With `>=` for `≥` and so on, where the database's encoding lacks the symbol."""
        import pyarrow.compute as pc  # it is slow to load, and `status` does without it

        for symbol, stand_in in self.session.missing_symbols().items():
            columns = [
                pc.replace_substring(c, symbol, stand_in) if c.type == pa.string() else c
                for c in rows.columns
            ]
            rows = pa.table(columns, rows.column_names)
        return rows


def hash_sum(session: Home, key: Sequence[Column], cluster_id: str) -> str:
    """SQL for the sum over the rows `t` that have this id."""
    return (
        f"coalesce(sum({session.hash_of(key, cluster_id)}) FILTER (WHERE {cluster_id} IS NOT "
        "NULL), 0)"
    )


def has_column(table: Table, wanted: Column) -> bool:
    """Whether the table has the column in its own type, or in the one under its domain."""
    column = next((each for each in table.columns if each.name == wanted.name), None)
    plain = replace(wanted, type=wanted.base_type or wanted.type)
    return column is not None and (column.has_type_of(wanted) or column.has_type_of(plain))


def replace_columns(session: Home, table: Table, old: Iterable[str], new: Iterable[Column]) -> None:
    """Give a table other columns, and empty it."""
    for name in old:
        session.run(f"ALTER TABLE {table.sql} DROP COLUMN {quote(name)}")
    for column in new:
        session.run(f"ALTER TABLE {table.sql} ADD COLUMN {column.definition}")
    # Its key may be gone now, and a replicated table without one refuses DELETE.
    session.run(f"TRUNCATE {table.sql}")


def add_columns(session: Home, table: Table, columns: Sequence[Column]) -> bool:
    """Return False if it is replicated, since a subscriber would stop at them."""
    if columns and session.is_replicated(table):
        return False
    for column in columns:
        session.run(f"ALTER TABLE {table.sql} ADD COLUMN {column.definition}")
    return True


def widen(session: Home, table: Table, columns: Sequence[Column]) -> tuple[list[Column], list[str]]:
    """Add those of the columns that an older table lacks. Return those that it has, and remarks."""
    lacking = [column for column in columns if not table.find(column.name)]
    if add_columns(session, table, lacking):
        return list(columns), []
    definitions = ", ".join(f"{column.name} {column.type}" for column in lacking)
    return [column for column in columns if column not in lacking], [
        f"{table} is replicated, so it was not given these columns: {definitions}. "
        "Add them on the subscribers, and then here."
    ]
