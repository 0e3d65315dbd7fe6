"""A run's phases in order, from wherever its checkpoint left it."""

from dataclasses import asdict
from functools import partial

from streamclust.databases.catalog import Table
from streamclust.engine import preflight
from streamclust.engine.matching import match
from streamclust.engine.model import Model
from streamclust.engine.pace import Pace, Paused
from streamclust.engine.passes import Sweeper, run_passes, start
from streamclust.engine.publishing import publish
from streamclust.engine.remarks import describe_source
from streamclust.engine.settings import algorithm_class
from streamclust.engine.snapshot import PlanBroken, finish_snapshot
from streamclust.engine.summary import Summary
from streamclust.engine.work import Phase, Progress, Work
from streamclust.options import Options
from streamclust.source.loading import load_file
from streamclust.source.plan import Plan
from streamclust.source.planning import make_plan
from streamclust.store import blobs
from streamclust.store.jobs import Job, JobState, Run
from streamclust.store.lease import Lease
from streamclust.store.results import KINDS
from streamclust.util.errors import DamagedStateError, UsageError


def new_summary(job: Job, options: Options) -> Summary:
    return Summary(
        "complete",
        name=job.name,
        schema=job.schema,
        source=options.file or options.table,
        algorithm=options.algorithm,
        score_name=algorithm_class(options).score_name,
        tables=[f"{job.schema}.{job.table(kind)}" for kind in KINDS],
    )


def cluster(
    lease: Lease,
    run: Run,
    options: Options,
    job_state: JobState,
    sweeper: Sweeper,
    pace: Pace,
    summary: Summary,
) -> None:
    """Take a run to publication. It starts over once for each thing that can invalidate it."""
    job, exact, baseline, repaired = lease.job, False, job_state.published, False
    while True:
        try:
            previous = Model.load(job, baseline) if baseline else None
            with pace.timed("plan"):
                work = _prepare(lease, run, options, job_state, previous, pace, exact)
            try:
                _advance(work, sweeper)
                describe_source(work, summary)
                with pace.timed("publish"):
                    publish(work, job_state, summary)
            except Paused:
                summary.rows, summary.passes = work.progress.rows, len(work.progress.history)
                raise
            return
        except PlanBroken:
            exact = True
        except DamagedStateError as error:
            if error.run == run.id and not repaired:
                repaired = True
                summary.remarks.append("The checkpoint was damaged, so the run started over.")
            elif baseline and error.run == baseline.id and run.full_refresh:
                baseline = None
                summary.remarks.append("The stored model was damaged, so all ids are new.")
            else:
                raise
        with lease.commit("start over") as session:
            blobs.delete(session, run.id)
            job.record(session, run, plan=None, progress=None)


def _prepare(
    lease: Lease,
    run: Run,
    options: Options,
    job_state: JobState,
    previous: Model | None,
    pace: Pace,
    exact: bool,
) -> Work:
    job = lease.job
    if run.plan and run.progress:
        with job.database.transaction() as session:
            table = job.source(session, run)
        try:
            plan = Plan.from_json(run.plan).on(table, preflight.REFIT)
        except UsageError:
            if run.full_refresh or not job_state.published:  # its plan binds no result yet
                raise PlanBroken from None
            raise
        work = Work(lease, run, options, table, plan, previous, pace)
        work.restore()
        return work

    remarks: list[str] = []
    if options.file:
        with lease.commit("load file") as session:
            progress = partial(pace.report, "load")
            table = load_file(
                session, job.schema, run.file_table, options, remarks.append, progress
            )
    else:
        with job.database.transaction() as session:
            table = job.source(session, run)
    remembered = (
        None
        if run.full_refresh
        else preflight.remembered_plan(JobState(job_state.published), options, table)
    )
    plan = remembered or _fresh_plan(
        job, preflight.keyed(table, options, job_state), options, pace, exact
    )
    with lease.commit("plan") as session:
        job.record(session, run, plan=asdict(plan))
    return Work(lease, run, options, table, plan, previous, pace, Progress(remarks=remarks))


def _fresh_plan(job: Job, table: Table, options: Options, pace: Pace, exact: bool) -> Plan:
    progress = partial(pace.report, "plan", total=table.estimated_rows)
    owned = preflight.owned(job, table)
    return make_plan(job.database, table, options, owned, exact=exact, progress=progress)


def _advance(work: Work, sweeper: Sweeper) -> None:
    timed = work.pace.timed
    if work.progress.phase == Phase.SNAPSHOT:
        with timed("snapshot"):
            finish_snapshot(work, sweeper.snapshot(work))
            work.enter(Phase.MATCH)
    work.plan = work.plan.confirmed()
    if work.progress.phase == Phase.MATCH:
        with timed("match"):
            match(work)
            work.enter(Phase.START)
    if work.progress.phase == Phase.START:
        with timed("start"):
            work.enter(Phase.PASSES if start(work, sweeper.first_state) else Phase.PUBLISH)
    if work.progress.phase == Phase.PASSES:
        with timed("passes"):
            run_passes(work, sweeper.sweep)
        work.progress.phase = Phase.PUBLISH
