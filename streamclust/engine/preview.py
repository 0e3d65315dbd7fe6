"""Planning without writing, which is all of `--dry-run` and the start of `tune`."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from streamclust.databases import connect
from streamclust.databases.base import Database
from streamclust.databases.catalog import Access, Table
from streamclust.engine import preflight
from streamclust.engine.locating import place_job
from streamclust.engine.pace import Pace
from streamclust.engine.phases import new_summary
from streamclust.engine.settings import resolve
from streamclust.engine.summary import Observer, Summary
from streamclust.options import Options
from streamclust.source.loading import load_file
from streamclust.source.plan import Plan
from streamclust.source.planning import make_plan
from streamclust.store.jobs import Job, JobState
from streamclust.util.budget import Budget


@contextmanager
def scratch_database() -> Iterator[Database]:
    """Where a file is loaded when it is only to be looked at."""
    with (
        tempfile.TemporaryDirectory(prefix="streamclust-") as folder,
        connect(str(Path(folder, "scratch.duckdb")), create=True) as database,
    ):
        yield database


def dry_run(database: Database, given: dict[str, Any], observer: Observer) -> Summary:
    job, given = place_job(database, given)
    job_state = job.state()
    options = resolve(given, job_state.latest)
    preflight.check(job, options, job_state)
    summary = new_summary(job, options)
    with plan_only(job, options, job_state, Pace(observer, None), summary.remarks) as planned:
        _, table, plan = planned
    fields = {field.column.name: field for field in plan.fields}
    summary.skipped, summary.plan = plan.skipped, []
    for column in table.columns:
        bins = None
        if field := fields.get(column.name):
            use, reason = field.use.value, field.reason
            bins = list(field.bins.names[: len(field.bins.edges) + 1]) if field.bins else None
        elif column in plan.key:
            use, reason = "key", "identifies a basket" if plan.baskets else "identifies a row"
        else:
            unasked = "not chosen" if column.name in plan.known else "new since the job was planned"
            use, reason = "skipped", plan.skipped.get(column.name, unasked)
        summary.plan.append(
            {"column": column.name, "type": column.type, "use": use, "reason": reason, "bins": bins}
        )
    return summary


@contextmanager
def plan_only(
    job: Job, options: Options, job_state: JobState, pace: Pace, remarks: list[str]
) -> Iterator[tuple[Database, Table, Plan]]:
    """The source, where it is, and its plan. A file is loaded apart from the job's database."""
    with scratch_database() if options.file else nullcontext(job.database) as database:
        database.limit_memory(Budget(options.memory).database)
        with database.transaction() as session:
            if options.table:
                table = preflight.keyed(session.find_table(options.table), options, job_state)
                preflight.check_grants(session, Access(table, table.columns))
            else:
                progress = partial(pace.report, "load")
                table = load_file(session, "main", job.name, options, remarks.append, progress)
        progress = partial(pace.report, "plan", total=table.estimated_rows)
        plan = preflight.remembered_plan(job_state, options, table) or make_plan(
            database, table, options, preflight.owned(job, table), exact=True, progress=progress
        )
        yield database, table, plan
