"""A run's steps in order, from wherever its checkpoint left it.

source ─▶ plan ─▶ snapshot ─▶ match ─▶ guards ─▶ fit or score ─▶ guards ─▶ Result ─▶ publish
"""

from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from datetime import UTC
from functools import cached_property, partial

from streamclust.algorithms.base import Parameters
from streamclust.engine.advice import refit_advice
from streamclust.engine.building import build_model
from streamclust.engine.checkpoint import Checkpoints, RunCheckpoints
from streamclust.engine.executor import Executor
from streamclust.engine.fit import fit_and_place
from streamclust.engine.forgetting import forget_in_kept_results, forgetting
from streamclust.engine.guards import Guards
from streamclust.engine.guards.alarm import Alarm, refusal
from streamclust.engine.holding import holds_still, place_by_model
from streamclust.engine.holding.fixed import place_by_file, scorer_for
from streamclust.engine.idle import is_unchanged, place_as_before, place_nowhere
from streamclust.engine.loading import load_checkpoint, load_plan
from streamclust.engine.matching import match_rows, reason_to_refit
from streamclust.engine.monitor import Monitor, Paused
from streamclust.engine.origin import new_origin
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Checkpoint, Match, Phase, Progress
from streamclust.engine.promotion.fixed_run import FixedRun
from streamclust.engine.publish.tables import publish
from streamclust.engine.reading import read_source, reusable
from streamclust.engine.result import Result, StoredResult
from streamclust.engine.setup import preflight
from streamclust.engine.snapshot import PlanBroken, Snapshot, check_baskets
from streamclust.engine.starting import HeadStart, starting_early
from streamclust.engine.summarising import (
    on_refit,
    with_origin,
    with_placement,
    with_source,
    with_survey,
)
from streamclust.engine.way_back import WayBack, way_back
from streamclust.model.file import ModelFile
from streamclust.options import Given, Options
from streamclust.scoring.scorer import Scorer
from streamclust.scoring.unseen import UnseenColumns
from streamclust.source.base import Source
from streamclust.source.opening import open_source, reopen_source
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Profiles
from streamclust.store.blobs import Part
from streamclust.store.jobs import JobState, Run
from streamclust.store.lease import Lease
from streamclust.store.reader import reader
from streamclust.store.records import flattened, plain
from streamclust.store.summary import Summary
from streamclust.util.errors import UsageError


@dataclass
class Fallbacks:
    """Safer modes, switched on after a failed attempt."""

    plan_from_all_rows: bool = False
    read_at_one_moment: bool = False
    read_all_rows: bool = False


@dataclass(frozen=True)
class Pipeline:
    """Gives each step what it needs. No step sees this object."""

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

    def go(self, summary: Summary) -> None:
        with self.monitor.timed("plan"):
            if self._fixed:
                self._fixed.handover.check_retired_ids()
            is_begun = self.run.plan and self.run.progress
            source, plan, checkpoint = self._resume() if is_begun else self._plan()
        progress = checkpoint.progress
        progress.forced |= self.options.force
        checkpoints = RunCheckpoints(self.lease, self.run, progress, self.monitor)
        scorer = scorer_for(self._fixed.model, plan, self.options) if self._fixed else None
        is_new_fit = progress.phase is Phase.SNAPSHOT and not (self._start or scorer)
        early = starting_early(source, plan, self.options) if is_new_fit else nullcontext()
        try:
            with early as head_start:
                self._steps(summary, source, plan, scorer, checkpoint, checkpoints, head_start)
        except Paused:
            summary.rows = progress.reading.rows
            summary.passes = len(checkpoints.fit.history) if checkpoints.fit else 0
            raise

    def _steps(
        self,
        summary: Summary,
        source: Source,
        plan: Plan,
        scorer: Scorer | None,
        checkpoint: Checkpoint,
        checkpoints: Checkpoints,
        head_start: Future[HeadStart | None] | None,
    ) -> None:
        progress = checkpoint.progress
        with self.monitor.timed("snapshot"):
            snapshot = self._snapshot(source, plan, scorer, progress, checkpoints)
        if checkpoint.fit:
            checkpoints.fit = checkpoint.fit.resumed(snapshot.stats, Parameters.of(self.options))
        with self.monitor.timed("match"):
            self._match(source, snapshot, progress, checkpoints)
            known = self._known(summary, source, snapshot, progress)
        with self.monitor.timed("guards"):
            guards = self._guards(source, snapshot, progress.match)
            alarms = guards.on_source()
            self._refuse(alarms, progress)
        placement = self._place(snapshot, scorer, progress, checkpoints, head_start)
        known = with_placement(known, snapshot, placement, progress.match, self.previous)
        with self.monitor.timed("guards"):
            known = self._guarded(known, guards, placement, alarms, progress)
            panel = guards.next_panel()
        with self.monitor.timed("publish"):
            result = self._build(snapshot, scorer, placement, known, progress, checkpoints)
            result = replace(result, panel=panel)
            self._store_way_back(result.summary, snapshot, progress.match, checkpoints)
            self._publish(result, placement, checkpoints)

    @property
    def _start(self) -> Result | None:
        """The result that tonight may build on."""
        return None if self.run.full_refresh else self.previous

    @property
    def _holds(self) -> bool:
        """Whether the last model is to hold still."""
        return holds_still(self.options) and self._start is not None and not self._start.rebuilt

    @cached_property
    def _fixed(self) -> FixedRun | None:
        if not self.options.model:
            return None
        return FixedRun.of(self.lease.job, self.state, self.previous, self.options, self.file)

    @property
    def _is_asked_to_refresh(self) -> bool:
        """A promotion replaces the plan and the options as --full-refresh does, but unasked."""
        return self.run.full_refresh and (not self._fixed or bool(self.given.get("full_refresh")))

    def _plan(self) -> tuple[Source, Plan, Checkpoint]:
        job = self.lease.job
        progress = Progress()
        options = replace(self.options, full_refresh=self.run.full_refresh)
        model = self._fixed.model if self._fixed else None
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

    def _snapshot(
        self,
        source: Source,
        plan: Plan,
        scorer: Scorer | None,
        progress: Progress,
        checkpoints: Checkpoints,
    ) -> Snapshot:
        if progress.phase is not Phase.SNAPSHOT:
            return Snapshot.load(checkpoints.read, plan, progress.reading)
        start = self._start
        stored = start
        if self.run.full_refresh and not self._is_asked_to_refresh:
            stored = reusable(self.previous, plan, self.options)
        if self.fallbacks.read_all_rows:
            stored = None
        builder = read_source(
            source, plan, self.options, stored, self.executor, progress, checkpoints
        )
        if not (start or scorer):
            check_baskets(plan, progress.reading.longest)
        defined = start.model.definition.vocabulary if start and self._holds else None
        if scorer:
            defined = scorer.ranker.vocabulary
        snapshot, remarks = builder.finish(defined)
        if scorer and not (self.previous or progress.forced):  # later, the guards notice it
            unseen = UnseenColumns(scorer.ranker)
            unseen.add(snapshot.vocabulary.words)
            unseen.refuse()
        progress.remarks += remarks
        checkpoints.enter(Phase.MATCH)
        if progress.reading.reused:  # reading the changes cannot pause, so check --max-time now
            checkpoints.advance(Phase.MATCH, 0, snapshot.blocks.rows)
        return snapshot

    def _match(
        self, source: Source, snapshot: Snapshot, progress: Progress, checkpoints: Checkpoints
    ) -> None:
        is_due = progress.match.removed_blobs is None
        if is_due:
            memory = self.options.budget.database
            progress.match = match_rows(source, snapshot, self.previous, memory, checkpoints)
        start = self._start
        match = progress.match
        match.warm = bool(self._fixed)
        if start and not self._fixed and match.matched and len(start.model.definition.ids):
            reason = reason_to_refit(match, start, self.options.freeze, self._holds)
            match.warm = reason is None
            remark = f"Refitted from scratch, because {reason}."
            if reason and remark not in progress.remarks:
                progress.remarks.append(remark)
        if is_due or progress.phase is Phase.MATCH:
            checkpoints.enter(Phase.START if progress.phase is Phase.MATCH else progress.phase)

    def _known(
        self, summary: Summary, source: Source, snapshot: Snapshot, progress: Progress
    ) -> Summary:
        """With what is known once the source has been read."""
        reading = progress.reading
        is_new_plan = self._start is None
        known = with_source(summary, self.lease.job, source, snapshot, self.options, is_new_plan)
        last = self.previous.plan if self.previous else None
        known = with_survey(known, snapshot.plan, last, self.options)
        known.remarks += progress.remarks
        known.read = reading.rows - reading.reused
        if reading.stamp and reading.rows:
            known.base_run = reading.storage.base or self.run.id
        if source.numbered:
            known.source_version = reading.fingerprint
        if self.previous and not self.previous.rebuilt:
            known.replaced = self._way_back.run
        if self.previous and self.run.full_refresh and not self._fixed:
            known.remarks += on_refit(self.options, self.given, snapshot.plan, self.previous.plan)
        return known

    @cached_property
    def _way_back(self) -> WayBack:
        assert self.previous
        return way_back(self.lease.job, self.previous)

    def _place(
        self,
        snapshot: Snapshot,
        scorer: Scorer | None,
        progress: Progress,
        checkpoints: Checkpoints,
        head_start: Future[HeadStart | None] | None,
    ) -> Placement:
        match = progress.match
        start = self.previous if match.warm else None
        next_id = self.state.next_cluster_id
        with self.monitor.timed("score"):
            if self._fixed and scorer:
                settled = None if self._fixed.promotes else self._start
                placement = place_by_file(scorer, snapshot, match, settled, checkpoints)
                self._fixed.handover.check_ids(placement)
                return placement
            needs_scoring = start and self._holds and not (start.exact or self.options.freeze)
            if start and is_unchanged(snapshot, start, match) and not needs_scoring:
                return place_as_before(snapshot, start, match, checkpoints)
            if start and self._holds:
                checkpoints.fit = None
                return place_by_model(snapshot, start, match, self.options, next_id, checkpoints)
            if not snapshot.filled:
                return place_nowhere(snapshot, match, checkpoints)
            return fit_and_place(
                snapshot,
                self.options,
                self.previous,
                next_id,
                progress,
                self.executor,
                checkpoints,
                self.monitor,
                head_start,
            )

    def _guards(self, source: Source, snapshot: Snapshot, match: Match) -> Guards:
        refit = self.run.full_refresh and (not self._fixed or self._fixed.is_refit)
        return Guards(self.lease.job, self.options, refit, source, snapshot, match, self.previous)

    def _guarded(
        self,
        summary: Summary,
        guards: Guards,
        placement: Placement,
        alarms: list[Alarm],
        progress: Progress,
    ) -> Summary:
        """Refuse the placement, or else add to the summary what --force has overruled."""
        if placement.changes:
            is_asked = "max_moved" in self.given
            if self._fixed and self._fixed.promotes:  # it is meant to move rows
                guards = replace(guards, refit=True)
            alarms = [*alarms, *guards.on_clusters(summary, placement.changes, is_asked)]
            self._refuse(alarms, progress)
        forced = [f"Published because of --force: {alarm.message}" for alarm in alarms[:5]]
        return replace(summary, guards=list(map(asdict, alarms)), remarks=summary.remarks + forced)

    def _build(
        self,
        snapshot: Snapshot,
        scorer: Scorer | None,
        placement: Placement,
        summary: Summary,
        progress: Progress,
        checkpoints: Checkpoints,
    ) -> Result:
        previous = self.previous
        binned = Profiles(snapshot.vocabulary, placement.counts).in_bins(snapshot.plan).counts
        if scorer:
            origin = scorer.model.origin
        elif previous and progress.match.warm:
            origin = previous.model.origin
        else:
            at = self.run.started_at.replace(tzinfo=UTC)
            origin = new_origin(at, binned, placement.findings, snapshot.plan.survey)
        checkpoints.save("publish", 0, summary.rows)  # so that the ids can be read
        if self._fixed and scorer:
            model, examples = self._fixed.build(scorer, snapshot, placement)
            advice = self._fixed.advice(scorer, snapshot, model)
            summary = self._fixed.summarised(summary)
        else:
            model, examples = build_model(snapshot, placement, origin, self.options, previous)
            advice = refit_advice(model, snapshot) if progress.match.warm else None
        return Result(
            model=model,
            options=self.options,
            plan=snapshot.plan,
            summary=with_origin(summary, origin, binned, advice),
            blocks=snapshot.blocks,
            storage=progress.reading.storage,
            retired=previous.retired_after(binned.living_ids) if previous else [],
            exact=placement.exact,
            imposed=self._fixed.handover.imposed if self._fixed else {},
            examples=examples,
        )

    def _store_way_back(
        self, summary: Summary, snapshot: Snapshot, match: Match, checkpoints: Checkpoints
    ) -> None:
        if not (self.previous and summary.replaced):
            return
        back = self._way_back
        # Rows that a guard misses, or that are no longer asked for, may not have been deleted.
        is_whole = not summary.guards and self.options.selects_like(self.previous.options)
        if self._is_asked_to_refresh and is_whole:
            forget_in_kept_results(self.lease, snapshot)
            back = replace(back, result=forgetting(back.result, snapshot))
        if self._fixed:
            back = replace(
                back, result=replace(back.result, replaced=self._fixed.handover.replaced)
            )
        if self._fixed and self._fixed.promotes:  # so that undoing it restores the rules too
            back = replace(back, result=replace(back.result, examples=self.previous.examples))
        checkpoints.write(Part.EARLIER_MODEL, **back.to_blob(match))

    def _publish(self, result: Result, placement: Placement, checkpoints: Checkpoints) -> None:
        rows = result.summary.rows
        checkpoints.write(Part.MODEL, **flattened(StoredResult.of(result)))
        checkpoints.save("publish", 0, rows)
        report = partial(self.monitor.report, "publish", total=rows)
        loaded = self.executor.load_assignments(result)
        publish(self.lease, self.run, result, self.previous, placement.changes, report, loaded)

    def _refuse(self, alarms: list[Alarm], progress: Progress) -> None:
        if alarms and not progress.forced:
            repeatable = self.state.published and not self.run.full_refresh
            raise refusal(alarms, self.lease.job.name if repeatable else None)
