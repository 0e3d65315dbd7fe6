"""Reading a job's published result, alone or beside the source's columns."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from functools import cached_property

import pyarrow as pa

from streamclust.databases.catalog import Column, Form, Kind, Read, Table, listed, quote
from streamclust.engine.summary import Summary
from streamclust.report.overview import Night, Overview, Pass, read_clusters
from streamclust.source.opening import reopen_source
from streamclust.source.plan import ROW_NUMBER, Plan
from streamclust.source.table import TableSource
from streamclust.store.jobs import Job, Run
from streamclust.store.result_tables import ResultTables
from streamclust.util.errors import UsageError
from streamclust.util.figures import first_few

_WHOLE, _REAL, _TEXT = Form.INTEGER, Form.NUMBER, Form.TEXT
_FORMS = {
    "clusters": {"size": _WHOLE, "share": _REAL, "width": _WHOLE, "area": _WHOLE, "label": _TEXT},
    "profiles": {"attribute": _TEXT, "value": _TEXT, "count": _WHOLE}
    | dict.fromkeys(["share", "overall_share", "lift"], _REAL),
}
# Rarer values are never telling, and without them a profile has a bounded length.
LEAST_SHARE = 0.001


@dataclass(frozen=True)
class Published:
    job: Job
    run: Run

    @cached_property
    def plan(self) -> Plan:
        assert self.run.plan
        return Plan.from_json(self.run.plan)

    @cached_property
    def source(self) -> Table:
        return reopen_source(self.job, self.run).table

    @property
    def inputs(self) -> dict[str, str]:
        return {"source file": self.run.options.source, "database": self.job.database.location}

    def sql(self, kind: str) -> str:
        """The name of a result table."""
        with self.job.reading() as session:
            if table := ResultTables(session, self.job).find(kind):
                return table.sql
        raise UsageError(
            f"The table {self.job.name}_{kind} is gone. "
            "Bring it back with: streamclust run --full-refresh"
        )

    def stream(self, query: str, reads: Sequence[Read]) -> Generator[pa.Table, None, None]:
        """A query's rows, in batches whose columns are named after the reads."""
        rows = TableSource.of_query(self.job.database, query, [read.column for read in reads])
        for batch in rows.read(reads):
            yield batch.rename_columns([read.column.name for read in reads])

    def table(self, kind: str, clauses: str) -> pa.Table:
        """Rows of `clusters` or `profiles`."""
        forms = {"cluster_id": _WHOLE} | _FORMS[kind]
        reads = [Read(Column(name, "", Kind.TEXT), form) for name, form in forms.items()]
        batches = self.stream(f"SELECT * FROM {self.sql(kind)} {clauses}", reads)
        schema = pa.schema({name: form.value for name, form in forms.items()})
        return pa.concat_tables([schema.empty_table(), *batches]).combine_chunks()

    def overview(self, limit: int, traits: int, only: int | None = None) -> Overview:
        """The largest clusters, or `only` one. It reads neither source nor assignments."""
        every = self.table("clusters", "ORDER BY size DESC, cluster_id")
        ids = every["cluster_id"].to_pylist()
        if not ids:
            raise UsageError(f"Job {self.job.name!r} has no clusters: its source had no items.")
        if only is not None and only not in ids:
            shown = first_few(sorted(ids), 20)
            raise UsageError(f"Job {self.job.name!r} has no cluster {only}. Choose from {shown}.")
        clusters = every[:limit] if only is None else every.slice(ids.index(only), 1)
        wanted = ", ".join(map(str, clusters["cluster_id"].to_pylist()))
        profiles = self.table(
            "profiles", f"WHERE cluster_id IN ({wanted}) AND share >= {LEAST_SHARE}"
        )
        bare = [self.plan.fields[0].column.name] if self.plan.baskets else []
        runs = [
            (run.started_at.replace(tzinfo=UTC), Summary.from_json(run.summary))
            for run in self.job.history()
            if run.summary and (run.status == "complete" or run.id == self.run.id)
        ]
        latest = runs[-1][1]
        # A night without change makes no pass, so the passes may be an earlier run's.
        passes = next((summary.history for _, summary in reversed(runs) if summary.history), [])
        return Overview(
            name=self.job.name,
            rows=int(every["size"].to_numpy().sum()),
            cluster_count=len(every),
            clusters=read_clusters(clusters, profiles, bare, traits),
            profiles=profiles,
            unassigned=latest.unassigned,
            algorithm=latest.algorithm or "",
            score_name=latest.score_name or "score",
            passes=[Pass(each["moved"], each["score"], each["clusters"]) for each in passes],
            nights=[Night(finished, summary.sizes) for finished, summary in runs],
        )

    def beside_source(self, columns: Sequence[Column]) -> str:
        """A FROM clause: the assignments `a`, and these columns of their source rows `s`.

        A row that has since left the source, or changed in a source without a key, has NULLs.
        """
        assignments, identity = self.sql("assignments"), self.plan.identity()
        if not columns:
            return f"{assignments} a"
        plan = replace(self.plan, fields=[] if self.plan.key else self.plan.fields)
        copied = plan.on(self.source, "Run the job again with --full-refresh.").copied
        if self.plan.key:
            same = " AND ".join(
                f"a.{a.sql} = s.{s.sql}" for a, s in zip(identity, copied, strict=True)
            )
            return f"{assignments} a LEFT JOIN {self.source.sql} s ON {same}"
        # Without a key, rows pair up by content: the nth of equal rows with the nth.
        content, place, nth = (quote(f"streamclust {word}") for word in ("content", "place", "nth"))

        def numbered(kept: str, same: Sequence[Column], position: str, table: str) -> str:
            return (
                f"(SELECT *, row_number() OVER (PARTITION BY {content} ORDER BY {place}) AS {nth} "
                f"FROM (SELECT {kept}, md5(ROW({listed(same, 't')})::text) AS {content}, "
                f"{position} AS {place} FROM {table} t) t)"
            )

        ours = numbered("t.*", identity[1:], f"t.{ROW_NUMBER.sql}", assignments)
        theirs = numbered(listed(columns, "t"), copied, "row_number() OVER ()", self.source.sql)
        return f"{ours} a LEFT JOIN {theirs} s USING ({content}, {nth})"
