"""What an attempt at a run is given, and the source and plan with which it begins."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

from streamclust.engine.executor import Executor
from streamclust.engine.holding import holds_still
from streamclust.engine.loading import load_checkpoint, load_plan
from streamclust.engine.monitor import Monitor
from streamclust.engine.progress import Checkpoint, Progress
from streamclust.engine.promotion.fixed_run import FixedRun
from streamclust.engine.result import Result
from streamclust.engine.setup import preflight
from streamclust.engine.snapshot import PlanBroken
from streamclust.engine.way_back import WayBack, way_back
from streamclust.model.file import ModelFile
from streamclust.options import Given, Options
from streamclust.source.base import Source
from streamclust.source.opening import open_source, reopen_source
from streamclust.source.plan import Plan
from streamclust.store.jobs import JobState, Run
from streamclust.store.lease import Lease
from streamclust.store.reader import reader
from streamclust.store.records import plain
from streamclust.util.errors import UsageError


@dataclass
class Fallbacks:
    """Safer modes, switched on after a failed attempt."""

    plan_from_all_rows: bool = False
    read_at_one_moment: bool = False
    read_all_rows: bool = False


@dataclass(frozen=True)
class RunContext:
    lease: Lease
    run: Run
    options: Options
    given: Given  # those of them that this command has typed
    file: ModelFile | None  # of --model
    state: JobState
    previous: Result | None
    executor: Executor
    monitor: Monitor
    fallbacks: Fallbacks

    @property
    def start(self) -> Result | None:
        """The result that tonight may build on."""
        return None if self.run.full_refresh else self.previous

    @property
    def holds(self) -> bool:
        """Whether the last model is to hold still."""
        return holds_still(self.options) and self.start is not None and not self.start.rebuilt

    @cached_property
    def fixed(self) -> FixedRun | None:
        if not self.options.model:
            return None
        return FixedRun.of(self.lease.job, self.state, self.previous, self.options, self.file)

    @property
    def is_asked_to_refresh(self) -> bool:
        """A promotion replaces the plan and the options as --full-refresh does, but unasked."""
        return self.run.full_refresh and (not self.fixed or bool(self.given.get("full_refresh")))

    @cached_property
    def way_back(self) -> WayBack:
        assert self.previous
        return way_back(self.lease.job, self.previous)

    def begin(self) -> tuple[Source, Plan, Checkpoint]:
        """From the run's checkpoint, if it has one."""
        if self.fixed:
            self.fixed.handover.check_retired_ids()
        return self._resume() if self.run.plan and self.run.progress else self._plan()

    def _plan(self) -> tuple[Source, Plan, Checkpoint]:
        job = self.lease.job
        progress = Progress()
        options = replace(self.options, full_refresh=self.run.full_refresh)
        model = self.fixed.model if self.fixed else None
        last = preflight.last_plan(self.state, options) or (model.plan if model else None)
        loading = partial(self.monitor.report, "load")
        source = open_source(self.lease, self.run, options, last, progress.remarks.append, loading)
        exact = self.fallbacks.plan_from_all_rows
        plan = preflight.plan_of(job, self.state, source, options, self.monitor, exact, model)
        with self.lease.commit("plan") as session:
            job.record(session, self.run, plan=plain(plan))
        if self.fallbacks.read_at_one_moment:
            source = source.at_one_moment()
        return source, plan, Checkpoint(progress)

    def _resume(self) -> tuple[Source, Plan, Checkpoint]:
        plan = load_plan(self.run)
        source = reopen_source(self.lease.job, self.run, plan)
        try:
            plan = plan.on(source.table, preflight.REFIT)
        except UsageError:
            if self.run.full_refresh or not self.state.published:  # its plan binds no result yet
                raise PlanBroken from None
            raise
        return source, plan, load_checkpoint(reader(self.lease.reading, self.run.id))
