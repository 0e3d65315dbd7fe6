"""Reading a job's published result, alone or beside the source's columns."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import cached_property, partial

import pyarrow as pa

from streamclust.databases.catalog import Column, Form, Kind, Read, Table
from streamclust.engine.joining import Joined
from streamclust.engine.loading import load_plan, load_result, load_summary
from streamclust.engine.monitor import retrying
from streamclust.engine.result import Result
from streamclust.report.overview import Median, Night, Overview
from streamclust.report.overviewing import Tables, make_overview
from streamclust.source.base import Choice, Source
from streamclust.source.opening import input_files, reopen_source
from streamclust.source.plan import ROW_NUMBER, Plan
from streamclust.source.table import TableSource
from streamclust.store.jobs import Job, Run, Status
from streamclust.store.result_tables import PROFILE_FIGURES, ResultTables
from streamclust.store.summary import Summary
from streamclust.util.errors import DamagedStateError, DatabaseError, UsageError

_WHOLE = Form.INTEGER
_REAL = Form.NUMBER
_TEXT = Form.TEXT
_ITEM = {"cluster_id": _WHOLE, "attribute": _TEXT, "value": _TEXT, "count": _WHOLE}
_SHARES = _ITEM | {"share": _REAL, "overall_share": _REAL}
_FORMS = {
    "clusters": {
        "cluster_id": _WHOLE,
        "size": _WHOLE,
        "share": _REAL,
        "width": _WHOLE,
        "area": _WHOLE,
        "label": _TEXT,
        "description": _TEXT,
    },
    "profiles": _ITEM | dict.fromkeys(PROFILE_FIGURES, _REAL),
}


@dataclass(frozen=True)
class Published:
    job: Job
    run: Run
    chosen: Choice | None = None  # the columns that `source` is read for, if not the plan's

    @cached_property
    def plan(self) -> Plan:
        return load_plan(self.run)

    @cached_property
    def source(self) -> Source:
        source = retrying(lambda: reopen_source(self.job, self.run, self.plan, self.chosen))
        version = self.summary.source_version
        by_number = [column.name for column in self.plan.key] == [ROW_NUMBER.name]
        if by_number and version and source.was_replaced(version):
            raise UsageError(
                f"{source} has changed since the job's last run, so its rows no longer have the "
                "numbers that they had. Run the job again."
            )
        return source

    @property
    def inputs(self) -> dict[str, str]:
        """The files that a report must not overwrite, each with a word for what it is."""
        sources = dict.fromkeys(input_files(self.run.options), "source file")
        return sources | {self.job.database.location: "database"}

    @cached_property
    def summary(self) -> Summary:
        return load_summary(self.job, self.run)

    @cached_property
    def result(self) -> Result | None:
        """None if it is damaged, or this role may not read it. The tables do for a description."""
        try:
            return load_result(self.job, self.run)
        except (DamagedStateError, DatabaseError):
            return None

    def sql(self, kind: str) -> str:
        """The name of a result table."""
        return self._find(kind).sql

    def stream(self, query: str, reads: Sequence[Read]) -> Generator[pa.Table, None, None]:
        """A query's rows, in batches whose columns are named after the reads."""
        rows = TableSource.of_query(self.job.database, query, [read.column for read in reads])
        for batch in rows.read(reads):
            yield batch.rename_columns([read.column.name for read in reads])

    def table(self, kind: str, clauses: str) -> pa.Table:
        """Rows of `clusters` or `profiles`."""
        table = self._find(kind)
        forms = {name: form for name, form in _FORMS[kind].items() if table.find(name)}
        return self._gathered(f"SELECT * FROM {table.sql} {clauses}", forms)

    def overview(self, limit: int, traits: int, only: int | None = None) -> Overview:
        """The largest clusters, or `only` one. It reads neither source nor assignments."""
        clusters = self.table("clusters", "ORDER BY size DESC, cluster_id")
        profiles = self._find("profiles")
        rows = self.stream(f"SELECT * FROM {profiles.sql}", _reads(_SHARES))
        values = self._gathered(
            "SELECT p.attribute, p.value, max(p.overall_share) AS overall_share, "
            "sum(c.share * p.share * p.share) AS squares "
            f"FROM {profiles.sql} p JOIN {self.sql('clusters')} c USING (cluster_id) "
            "WHERE p.value IS NOT NULL GROUP BY 1, 2",
            {"attribute": _TEXT, "value": _TEXT, "overall_share": _REAL, "squares": _REAL},
        )
        tables = Tables(clusters, rows, values, partial(self._medians, profiles))
        nights = [
            Night(run.id, run.started_at.replace(tzinfo=UTC), run.summary.sizes, run.summary.moved)
            for run in self.job.history()
            if run.summary and (run.status is Status.COMPLETE or run.id == self.run.id)
        ]
        model = self.result.model if self.result else None
        return make_overview(tables, self.plan, self.summary, model, nights, limit, traits, only)

    def _find(self, kind: str) -> Table:
        with self.job.reading() as session:
            if table := ResultTables(session, self.job).find(kind):
                return table
        raise UsageError(
            f"The table {self.job.name}_{kind} is gone. "
            "Bring it back with: streamclust run --full-refresh"
        )

    def _gathered(self, query: str, forms: Mapping[str, Form]) -> pa.Table:
        empty = pa.schema({name: form.value for name, form in forms.items()}).empty_table()
        return pa.concat_tables([empty, *self.stream(query, _reads(forms))]).combine_chunks()

    def _medians(self, profiles: Table, ids: Sequence[int]) -> dict[int, dict[str, Median]]:
        """By cluster and column. A table that could not be widened has none."""
        if not (self.plan.measures and profiles.find("overall_median")):
            return {}
        with self.job.reading() as session:
            rows = session.rows(
                "SELECT DISTINCT cluster_id, attribute, median, overall_median "
                f"FROM {profiles.sql} "
                f"WHERE median IS NOT NULL AND cluster_id IN ({', '.join(map(str, ids))})"
            )
        found = {(number, name): Median(own, overall) for number, name, own, overall in rows}
        names = [field.column.name for field in self.plan.measures]
        return {n: {name: found[n, name] for name in names if (n, name) in found} for n in ids}

    def beside_source(self, columns: Sequence[Column]) -> Joined:
        return Joined.of(self.job, self.plan, self.sql("assignments"), self.source, columns)


def _reads(forms: Mapping[str, Form]) -> list[Read]:
    return [Read(Column(name, "", Kind.TEXT), form) for name, form in forms.items()]
