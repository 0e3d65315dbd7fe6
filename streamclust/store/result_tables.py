"""The three result tables. They are changed in place, so views and grants on them survive."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from streamclust.databases.base import Session
from streamclust.databases.catalog import Column, Kind, Table, listed, quote
from streamclust.store.jobs import Job
from streamclust.store.ownership import create_table, own_table, results_mark

KINDS = ("assignments", "clusters", "profiles")


def columns_of(**types: str) -> list[Column]:
    return [Column(name, type_name, Kind.TEXT) for name, type_name in types.items()]


_REAL = "double precision"
[CLUSTER_ID] = columns_of(cluster_id="integer")
_MEASURES = columns_of(size="bigint", share=_REAL, width="bigint", area="bigint")
_LABELS = columns_of(label="text", last_generated="text")
_ITEM = columns_of(attribute="text", value="text")
_COUNTS = columns_of(count="bigint", share=_REAL, overall_share=_REAL, lift=_REAL)


@dataclass(frozen=True)
class ResultTables:
    """A job's result tables within one transaction."""

    session: Session
    job: Job
    run: int = 0  # names the staging table

    def sql(self, kind: str) -> str:
        return self.session.qualified(self.job.schema, self.job.table(kind))

    def find(self, kind: str) -> Table | None:
        name, cure = self.job.table(kind), "Give another --name or --output-schema."
        return own_table(self.session, self.job.schema, name, results_mark(self.job), cure)

    def has_assignments(self, identity: Sequence[Column], before: Sequence[Column]) -> bool:
        """Whether the table is there in this shape. One of an earlier shape is emptied.

        It is given the new columns in place, which keeps its grants and every view that can be.
        """
        table = self.find("assignments")
        if table is None:
            return False
        existing = _shape(table.columns)
        wanted, earlier = _shape([*identity, CLUSTER_ID]), _shape([*before, CLUSTER_ID])
        if wanted <= existing and not (earlier - wanted) & existing:
            return True
        # The old key's index goes with its columns. Row numbers stay the key that they were.
        same_key = table.primary_key == ("row_number",) == (identity[0].name,)
        kept = existing & (wanted if same_key else _shape([CLUSTER_ID]))
        ours = {name for name, _ in earlier}  # by name, since a type can be renamed
        for name in sorted(name for name, _ in existing - kept if name in ours):
            self.session.run(f"ALTER TABLE {table.sql} DROP COLUMN {quote(name)}")
        for column in (column for column in [*identity, CLUSTER_ID] if _shape([column]) - kept):
            self.session.run(f"ALTER TABLE {table.sql} ADD COLUMN {column.definition}")
        # Its key may be gone now, and a replicated table without one refuses DELETE.
        self.session.run(f"TRUNCATE {table.sql}")
        return False

    def create_assignments(
        self, identity: Sequence[Column], key_width: int, rows: Iterable[pa.Table]
    ) -> None:
        self._create("assignments", [*identity, CLUSTER_ID], identity[:key_width], rows)

    def update_assignments(
        self,
        identity: Sequence[Column],
        key_width: int,
        rows: Iterable[pa.Table],
        deleted: Iterable[pa.Table] | None,
    ) -> None:
        """Write `rows` and remove `deleted`. Without `deleted`, `rows` is all that stays."""
        table, keys = self.sql("assignments"), identity[:key_width]
        if deleted is not None:
            with self._staged(keys, deleted) as stage:
                self.session.run(f"DELETE FROM {table} t USING {stage} s WHERE {_equal(keys)}")
        columns = [*identity, CLUSTER_ID]
        with self._staged(columns, rows) as stage:
            if deleted is None:
                self._prune(table, stage, _equal(keys))
                self._prune_repeats("assignments", keys, _equal(keys))
            self._merge(table, stage, _equal(keys), columns[key_width:], columns)

    def assigned_sizes(self) -> Mapping[int | None, int]:
        query = f"SELECT cluster_id, count(*) FROM {self.sql('assignments')} GROUP BY 1"
        return dict(self.session.rows(query))

    def write_clusters(self, clusters: pa.Table) -> None:
        """A label that differs from `last_generated` is the user's, and stays."""
        table, columns = self.sql("clusters"), [CLUSTER_ID, *_MEASURES, _LABELS[0]]
        if not self.find("clusters"):
            self._create(
                "clusters", columns, [CLUSTER_ID], [clusters.drop_columns("last_generated")]
            )
            return
        match = _equal([CLUSTER_ID])
        with self._staged([CLUSTER_ID, *_MEASURES, *_LABELS], [clusters]) as stage:
            self._prune_repeats("clusters", [CLUSTER_ID], match)
            self._merge(table, stage, match, _MEASURES, columns)
            self.session.run(
                f"UPDATE {table} t SET label = s.label FROM {stage} s WHERE {match} "
                "AND (t.label IS NULL OR t.label = s.last_generated AND t.label <> s.label)"
            )

    def retire_clusters(self, remaining: pa.Table) -> None:
        with self._staged([CLUSTER_ID], [remaining.select([CLUSTER_ID.name])]) as stage:
            self._prune(self.sql("clusters"), stage, _equal([CLUSTER_ID]))

    def write_profiles(self, profiles: Iterable[pa.Table]) -> None:
        table, columns = self.sql("profiles"), [CLUSTER_ID, *_ITEM, *_COUNTS]
        if not self.find("profiles"):
            self._create("profiles", columns, [], profiles)
            return
        # Spelled with equalities, since Postgres cannot hash IS NOT DISTINCT FROM.
        match = (
            f"{_equal([CLUSTER_ID, _ITEM[0]])} AND coalesce(t.value, '') = coalesce(s.value, '') "
            "AND (t.value IS NULL) = (s.value IS NULL)"
        )
        with self._staged(columns, profiles) as stage:
            self._prune(table, stage, match)
            self._prune_repeats("profiles", [CLUSTER_ID, *_ITEM], match)
            self._merge(table, stage, match, _COUNTS, columns)

    def _create(
        self, kind: str, columns: Sequence[Column], key: Sequence[Column], rows: Iterable[pa.Table]
    ) -> None:
        emptied = self.find(kind)
        if not emptied:
            create_table(self.session, self.sql(kind), columns, results_mark(self.job))
        self.session.insert(self.sql(kind), rows, fresh=not emptied)
        # After the rows: one sort is cheaper than an index insert for each.
        if not (emptied and emptied.primary_key):
            self.session.add_key(self.sql(kind), [column.name for column in key])

    @contextmanager
    def _staged(self, columns: Sequence[Column], rows: Iterable[pa.Table]) -> Iterator[str]:
        """Rows in a table that no one else ever sees. A temporary one would need a privilege."""
        stage = self.session.qualified(self.job.schema, f"streamclust_stage_{self.run}")
        self.session.run(f"CREATE TABLE {stage} ({', '.join(c.definition for c in columns)})")
        self.session.insert(stage, rows)
        self.session.analyze(stage)
        yield stage
        self.session.run(f"DROP TABLE {stage}")

    def _prune(self, table: str, stage: str, match: str) -> None:
        self.session.run(
            f"DELETE FROM {table} t WHERE NOT EXISTS (SELECT 1 FROM {stage} s WHERE {match})"
        )

    def _prune_repeats(self, kind: str, key: Sequence[Column], match: str) -> None:
        """Where no index forbids it, someone may have inserted a row twice."""
        if (table := self.find(kind)) and not table.primary_key:
            keys = listed(key, "r")
            repeats = f"SELECT {keys} FROM {table.sql} r GROUP BY {keys} HAVING count(*) > 1"
            self.session.run(f"DELETE FROM {table.sql} t USING ({repeats}) s WHERE {match}")

    def _merge(
        self,
        table: str,
        stage: str,
        match: str,
        updated: Sequence[Column],
        columns: Sequence[Column],
    ) -> None:
        changes = ", ".join(f"{column.sql} = s.{column.sql}" for column in updated)
        # As text, because not every type that a source may have can be compared.
        differs = " OR ".join(f"t.{c.sql}::text IS DISTINCT FROM s.{c.sql}::text" for c in updated)
        self.session.run(
            f"UPDATE {table} t SET {changes} FROM {stage} s WHERE {match} AND ({differs})"
        )
        self.session.run(
            f"INSERT INTO {table} ({', '.join(column.sql for column in columns)}) "
            f"SELECT {listed(columns, 's')} FROM {stage} s "
            f"WHERE NOT EXISTS (SELECT 1 FROM {table} t WHERE {match})"
        )


def _equal(columns: Sequence[Column]) -> str:
    return " AND ".join(f"t.{column.sql} = s.{column.sql}" for column in columns)


def _shape(columns: Iterable[Column]) -> set[tuple[str, str]]:
    return {(column.name, column.full_type.lower()) for column in columns}
