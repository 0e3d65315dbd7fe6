"""Taking a run to publication. It starts over once for each thing that can invalidate it."""

from collections.abc import Callable
from typing import TypeVar

from streamclust.engine.executor import Executor
from streamclust.engine.loading import load_result
from streamclust.engine.monitor import Monitor
from streamclust.engine.pipeline import run_pipeline
from streamclust.engine.promotion import keep_file
from streamclust.engine.reading import SourceReplaced
from streamclust.engine.rebuilding import rebuild
from streamclust.engine.run_context import Fallbacks, RunContext
from streamclust.engine.snapshot import PlanBroken
from streamclust.model.file import ModelFile
from streamclust.options import Given, Options
from streamclust.store import blobs
from streamclust.store.jobs import Run
from streamclust.store.lease import Lease
from streamclust.store.summary import Summary
from streamclust.util.errors import BusyError, DamagedStateError, DataError, UsageError

Made = TypeVar("Made")


def cluster(
    lease: Lease,
    run: Run,
    options: Options,
    given: Given,
    file: ModelFile | None,
    executor: Executor,
    monitor: Monitor,
    summary: Summary,
) -> None:
    """`summary` is what is known of the run before it starts, and gets its rows if it pauses."""
    job = lease.job
    state = job.state()
    last = state.published
    fallbacks = Fallbacks()
    repaired = set[int]()  # runs whose state was found damaged

    def attempt() -> None:
        previous = load_result(job, last) if last else None
        context = RunContext(
            lease, run, options, given, file, state, previous, executor, monitor, fallbacks
        )
        run_pipeline(context, summary)

    def start_over() -> None:
        with lease.commit("start over") as session:
            blobs.delete(session, run.id)
            if file:
                keep_file(session, run, file)
            job.record(session, run, plan=None, progress=None)

    while True:
        try:
            return until_sure(attempt, fallbacks, summary.remarks.append, start_over)
        except DamagedStateError as error:
            is_in_last = last and error.run in (last.id, last.base or last.id)
            if last and is_in_last and last.base and not fallbacks.read_all_rows:
                fallbacks.read_all_rows = True  # it may lie in what only the changes need
            elif last and is_in_last and last.id not in repaired:
                repaired.add(last.id)
                last = _rebuilt(lease, last, run.full_refresh, summary)
            elif error.run == run.id and run.id not in repaired:
                repaired.add(run.id)
                summary.remarks.append("The checkpoint was damaged, so the run started over.")
            else:
                raise
        start_over()


def until_sure(
    attempt: Callable[[], Made],
    fallbacks: Fallbacks,
    remark: Callable[[str], None],
    start_over: Callable[[], None] = lambda: None,
) -> Made:
    """Try again in a safer mode if the rows break the plan, or are replaced while being read."""
    while True:
        try:
            return attempt()
        except PlanBroken:
            fallbacks.plan_from_all_rows = True
        except SourceReplaced:
            if fallbacks.read_at_one_moment:
                raise BusyError("The source keeps changing while it is read. Run again.") from None
            fallbacks.read_at_one_moment = True
            fallbacks.read_all_rows = True
            remark("The source was replaced while it was being read, so it was read again.")
        start_over()


def _rebuilt(lease: Lease, last: Run, refit: bool, summary: Summary) -> Run | None:
    try:
        rebuild(lease, last)
    except (DamagedStateError, DataError, UsageError):
        if not refit:
            raise
        summary.remarks.append("The stored model was damaged beyond repair, so all ids are new.")
        return None
    summary.remarks.append("The stored model was damaged, and was rebuilt from the result tables.")
    return last
