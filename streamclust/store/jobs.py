"""Jobs and their runs.

A job has at most one published run, whose result dashboards see, and one pending run, which the
next command resumes. A run that has published stays pending until its column is written.
"""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum, auto
from typing import Any

from streamclust.databases.base import Database, Home
from streamclust.databases.catalog import Key, literal
from streamclust.options import KEPT_RUNS, Options
from streamclust.store.blobs import Lifetime
from streamclust.store.migrate import stored_revision
from streamclust.store.records import newer_release, plain, typed
from streamclust.store.summary import Summary
from streamclust.store.tables import Row, jobs, runs
from streamclust.util.errors import UsageError

_JSON = ("options", "plan", "progress", "summary")


class Status(StrEnum):
    RUNNING = auto()
    PAUSED = auto()
    COMPLETE = auto()
    REFUSED = auto()
    FAILED = auto()
    ABANDONED = auto()
    RESTORING = auto()  # from its rollback until its column is written
    UNDONE = auto()


@dataclass(frozen=True)
class Position:
    """How far a run that has not ended has come."""

    phase: str  # for display
    done: int  # rows
    total: int | None
    has_snapshot: bool = False
    key: Key | None = None  # up to which the column is written


@dataclass
class Run:
    id: int
    job: str
    status: Status
    full_refresh: bool
    holds_data: bool
    started_at: datetime
    updated_at: datetime
    options: Options
    plan: Any = None  # JSON, which `engine.loading` reads: `status` does without its libraries
    progress: Position | None = None
    summary: Summary | None = None

    @property
    def base(self) -> int | None:
        """The run whose stored rows the next night can build on."""
        return self.summary.base_run if self.summary else None

    @property
    def is_idle(self) -> bool:
        return bool(self.summary and self.summary.is_idle)

    @property
    def file_table(self) -> str:
        """Where its customers, or the rows of another kind of database, are stored."""
        return f"streamclust_file_{self.id}"

    @property
    def ids_table(self) -> str:
        """Where Dask's workers load a first result, until it is published."""
        return f"streamclust_ids_{self.id}"


@dataclass(frozen=True)
class JobState:
    """A job's current runs, and the id that its next new cluster gets."""

    published: Run | None = None
    pending: Run | None = None
    next_cluster_id: int = 1

    @property
    def latest(self) -> Run | None:
        """The run whose options the job remembers."""
        return self.pending or self.published


@dataclass(frozen=True)
class Job:
    """A job's place. Methods that write take the session of a `Lease.commit`."""

    database: Database
    schema: str
    name: str

    def reading(self) -> AbstractContextManager[Home]:
        return self.database.transaction(self.schema)

    def writing(self, name: str) -> AbstractContextManager[Home]:
        """Without a check of the lease, and so only for the lease itself and for workers."""
        return self.database.transaction(self.schema, name)

    def table(self, kind: str) -> str:
        """The name of one of its result tables."""
        return f"{self.name}_{kind}"

    def state(self) -> JobState:
        with self.database.transaction() as session:  # the schema may not exist yet
            if not stored_revision(session, self.schema):
                return JobState()
            session.use(self.schema)
            row = self._row(session)
            if row is None:
                return JobState()
            published = row["published_run"] or 0
            pending = row["pending_run"] or 0
            by_id = {run.id: run for run in self._runs(session, f"id IN ({published}, {pending})")}
            return JobState(by_id.get(published), by_id.get(pending), row["next_cluster_id"])

    def published_run(self) -> Run:
        if run := self.state().published:
            return run
        raise UsageError(f"Job {self.name!r} has no result yet. Finish it with: streamclust run")

    def history(self) -> list[Run]:
        """The recent runs, oldest first."""
        with self.reading() as session:
            return self._runs(session, "true")

    def begin(self, session: Home, options: Options) -> Run:
        """Start a run, in place of any that is pending."""
        session.take_turn(f"runs {self.schema}")
        number = (session.value(f"SELECT max(id) FROM {runs.name}") or 0) + 1
        run = Run(
            number, self.name, Status.RUNNING, options.full_refresh, True, now(), now(), options
        )
        unfinished = f"{self._own_runs} AND status IN ('{Status.RUNNING}', '{Status.PAUSED}')"
        runs.update(session, unfinished, status=Status.ABANDONED)
        runs.insert(session, **_stored(vars(run)))
        if not jobs.update(session, self._own, pending_run=run.id):
            jobs.insert(session, name=self.name, pending_run=run.id, next_cluster_id=1)
        return run

    def set(self, session: Home, **values: int | None) -> None:
        jobs.update(session, self._own, **values)

    def record(self, session: Home, run: Run, **values: Any) -> None:
        """Change a run, here and in the database."""
        values["updated_at"] = now()
        runs.update(session, f"id = {run.id}", **_stored(values))
        vars(run).update(values)

    def close(self, session: Home, run: Run, status: Status, summary: Summary) -> None:
        """End the pending run."""
        self.record(session, run, status=status, summary=summary, progress=None)
        self.set(session, pending_run=None)
        self.tidy(session)

    def kept(self, session: Home) -> list[Run]:
        """The published run, and then those that it can be rolled back to, newest first.

        A night without change does not count towards --keep.
        """
        [row] = jobs.select(session, self._own)
        return _kept(self._runs(session, "holds_data"), row["published_run"])

    def first_in_history(self, session: Home) -> Run:
        return self._runs(session, f"id = (SELECT min(id) FROM ({self._recent}) recent)")[0]

    def tidy(self, session: Home) -> None:
        """Free what no run needs any more, and keep the history short."""
        [row] = jobs.select(session, self._own)
        holding = self._runs(session, "holds_data")
        results = _kept(holding, row["published_run"])
        kept = [run.id for run in results]
        layers = (kept[0], results[0].base) if results and results[0].base else ()
        for run in (each for each in holding if each.id != row["pending_run"]):
            needed = {
                Lifetime.RESULT: run.id in (*kept[:1], *layers),
                Lifetime.WORKING: run.id in layers,
                Lifetime.HISTORY: run.id in kept[:-1],
                Lifetime.COPY: run.id in kept,
            }
            for lifetime in Lifetime:
                if not needed[lifetime]:
                    session.drop_bucket(lifetime.bucket(run.id))
            # A copy of another database's rows serves only to resume.
            if run.id not in kept or (run.options.source_dsn and not run.options.date):
                session.run(
                    f"DROP TABLE IF EXISTS {session.qualified(self.schema, run.file_table)}"
                )
            if self.database.shared:
                session.run(f"DROP TABLE IF EXISTS {session.qualified(self.schema, run.ids_table)}")
            if run.id not in kept:
                runs.update(session, f"id = {run.id}", holds_data=run.id in layers, plan=None)
        runs.delete(session, f"{self._own_runs} AND NOT holds_data AND id NOT IN ({self._recent})")

    def erase(self, session: Home) -> None:
        self.set(session, published_run=None, pending_run=None)
        self.tidy(session)
        runs.delete(session, self._own_runs)
        jobs.delete(session, self._own)

    @property
    def _own(self) -> str:
        return f"name = {literal(self.name)}"

    @property
    def _own_runs(self) -> str:
        return f"job = {literal(self.name)}"

    @property
    def _recent(self) -> str:
        return (
            f"SELECT id FROM {runs.name} WHERE {self._own_runs} ORDER BY id DESC LIMIT {KEPT_RUNS}"
        )

    def _row(self, session: Home) -> Row | None:
        return next(iter(jobs.select(session, self._own)), None)

    def _runs(self, session: Home, which: str) -> list[Run]:
        rows = runs.select(session, f"{self._own_runs} AND {which}")
        return sorted(map(_loaded, rows), key=lambda run: run.id)


def _kept(holding: list[Run], published: int | None) -> list[Run]:
    stored = {run.id: run for run in holding if run.plan}
    if published not in stored:
        return []
    kept = [stored[published]]
    different = 1
    while different < kept[0].options.keep and len(kept) < KEPT_RUNS:
        summary = kept[-1].summary
        if not summary or summary.replaced not in stored:
            break
        different += not kept[-1].is_idle
        kept.append(stored[summary.replaced])
    return kept


def job_names(session: Home, schema: str) -> list[str]:
    """The jobs of a schema that has state tables."""
    table = session.qualified(schema, jobs.name)
    return [name for (name,) in session.rows(f"SELECT name FROM {table} ORDER BY name")]


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def _loaded(row: Row) -> Run:
    row |= {name: json.loads(row[name] or "null") for name in _JSON}
    row["status"] = typed(Status, row["status"])
    row["options"] = _remembered(row["options"])
    row["progress"] = row["progress"] and typed(Position, row["progress"])
    row["summary"] = row["summary"] and Summary.from_json(row["summary"] | {"run": row["id"]})
    return Run(**row)


def _remembered(stored: dict[str, Any]) -> Options:
    if unknown := sorted(stored.keys() - Options.names()):
        raise newer_release(f"it has the unknown option {unknown[0]!r}")
    try:
        return Options(**stored)
    except UsageError as error:
        raise newer_release(str(error).partition(". ")[0]) from None


def _stored(values: dict[str, Any]) -> dict[str, Any]:
    """The values of a run's row."""
    encoded = {name: _as_json(values[name]) for name in _JSON if values.get(name) is not None}
    return values | encoded


def _as_json(value: Any) -> str:
    if isinstance(value, Options):
        return json.dumps(value.remembered())
    if isinstance(value, Summary):
        return json.dumps(value.to_json())
    return json.dumps(plain(value))
