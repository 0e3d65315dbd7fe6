"""A run's steps in order, from wherever its checkpoint left it.

source ─▶ plan ─▶ snapshot ─▶ match ─▶ guards ─▶ fit or score ─▶ guards ─▶ Result ─▶ publish
"""

from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace

from streamclust.algorithms.base import Parameters
from streamclust.engine.checkpoint import Checkpoints, RunCheckpoints
from streamclust.engine.finishing import build_result, store_and_publish, store_way_back
from streamclust.engine.fit import fit_and_place
from streamclust.engine.guards import Guards
from streamclust.engine.guards.alarm import Alarm, refusal
from streamclust.engine.holding import place_by_model
from streamclust.engine.holding.fixed import place_by_file, scorer_for
from streamclust.engine.idle import is_unchanged, place_as_before, place_nowhere
from streamclust.engine.matching import match_rows, reason_to_refit
from streamclust.engine.monitor import Paused
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Phase, Progress, StoredFit
from streamclust.engine.reading import read_source, reusable
from streamclust.engine.run_context import RunContext
from streamclust.engine.snapshot import Snapshot, check_baskets
from streamclust.engine.starting import HeadStart, starting_early
from streamclust.engine.summarising import (
    on_refit,
    with_placement,
    with_source,
    with_survey,
)
from streamclust.scoring.scorer import Scorer
from streamclust.scoring.unseen import UnseenColumns
from streamclust.source.base import Source
from streamclust.source.plan import Plan
from streamclust.store.summary import Summary


def run_pipeline(context: RunContext, summary: Summary) -> None:
    """`summary` is what is known of the run before it starts, and gets its rows if it pauses."""
    options = context.options
    with context.monitor.timed("plan"):
        source, plan, checkpoint = context.begin()
    progress = checkpoint.progress
    progress.forced |= options.force
    checkpoints = RunCheckpoints(context.lease, context.run, progress, context.monitor)
    scorer = scorer_for(context.fixed.model, plan, options) if context.fixed else None
    is_new_fit = progress.phase is Phase.SNAPSHOT and not (context.start or scorer)
    try:
        with starting_early(source, plan, options) if is_new_fit else nullcontext() as head_start:
            steps = _Steps(context, source, plan, scorer, head_start, progress, checkpoints)
            steps.take(summary, checkpoint.fit)
    except Paused:
        summary.rows = progress.reading.rows
        summary.passes = len(checkpoints.fit.history) if checkpoints.fit else 0
        raise


@dataclass(frozen=True)
class _Steps:
    """Gives each step what it needs."""

    context: RunContext
    source: Source
    plan: Plan
    scorer: Scorer | None  # of --model
    head_start: Future[HeadStart | None] | None
    progress: Progress
    checkpoints: Checkpoints

    def take(self, summary: Summary, stored_fit: StoredFit | None) -> None:
        context = self.context
        progress = self.progress
        checkpoints = self.checkpoints
        timed = context.monitor.timed
        with timed("snapshot"):
            snapshot = self._snapshot()
        if stored_fit:
            checkpoints.fit = stored_fit.resumed(snapshot.stats, Parameters.of(context.options))
        with timed("match"):
            self._match(snapshot)
            known = self._known(summary, snapshot)
        with timed("guards"):
            guards = self._guards(snapshot)
            alarms = guards.on_source()
            self._refuse(alarms)
        with timed("score"):
            placement = self._place(snapshot)
        known = with_placement(known, snapshot, placement, progress.match, context.previous)
        with timed("guards"):
            known = self._guarded(known, guards, placement, alarms)
            panel = guards.next_panel()
        with timed("publish"):
            result = build_result(
                context, snapshot, self.scorer, placement, known, progress, checkpoints
            )
            result = replace(result, panel=panel)
            store_way_back(context, result.summary, snapshot, progress.match, checkpoints)
            store_and_publish(context, result, placement, checkpoints)

    def _snapshot(self) -> Snapshot:
        context = self.context
        options = context.options
        plan = self.plan
        scorer = self.scorer
        progress = self.progress
        checkpoints = self.checkpoints
        if progress.phase is not Phase.SNAPSHOT:
            return Snapshot.load(checkpoints.read, plan, progress.reading)
        start = context.start
        stored = start
        if context.run.full_refresh and not context.is_asked_to_refresh:
            stored = reusable(context.previous, plan, options)
        if context.fallbacks.read_all_rows:
            stored = None
        builder = read_source(
            self.source, plan, options, stored, context.executor, progress, checkpoints
        )
        if not (start or scorer):
            check_baskets(plan, progress.reading.longest)
        defined = start.model.definition.vocabulary if start and context.holds else None
        if scorer:
            defined = scorer.ranker.vocabulary
        snapshot, remarks = builder.finish(defined)
        if scorer and not (context.previous or progress.forced):  # later, the guards notice it
            unseen = UnseenColumns(scorer.ranker)
            unseen.add(snapshot.vocabulary.words)
            unseen.refuse()
        progress.remarks += remarks
        checkpoints.enter(Phase.MATCH)
        if progress.reading.reused:  # reading the changes cannot pause, so check --max-time now
            checkpoints.advance(Phase.MATCH, 0, snapshot.blocks.rows)
        return snapshot

    def _match(self, snapshot: Snapshot) -> None:
        context = self.context
        progress = self.progress
        checkpoints = self.checkpoints
        is_due = progress.match.removed_blobs is None
        if is_due:
            memory = context.options.budget.database
            progress.match = match_rows(
                self.source, snapshot, context.previous, memory, checkpoints
            )
        start = context.start
        match = progress.match
        match.warm = bool(context.fixed)
        if start and not context.fixed and match.matched and len(start.model.definition.ids):
            reason = reason_to_refit(match, start, context.options.freeze, context.holds)
            match.warm = reason is None
            remark = f"Refitted from scratch, because {reason}."
            if reason and remark not in progress.remarks:
                progress.remarks.append(remark)
        if is_due or progress.phase is Phase.MATCH:
            checkpoints.enter(Phase.START if progress.phase is Phase.MATCH else progress.phase)

    def _known(self, summary: Summary, snapshot: Snapshot) -> Summary:
        """With what is known once the source has been read."""
        context = self.context
        source = self.source
        reading = self.progress.reading
        is_new_plan = context.start is None
        known = with_source(
            summary, context.lease.job, source, snapshot, context.options, is_new_plan
        )
        last = context.previous.plan if context.previous else None
        known = with_survey(known, snapshot.plan, last, context.options)
        known.remarks += self.progress.remarks
        known.read = reading.rows - reading.reused
        if reading.stamp and reading.rows:
            known.base_run = reading.storage.base or context.run.id
        if source.numbered:
            known.source_version = reading.fingerprint
        if context.previous and not context.previous.rebuilt:
            known.replaced = context.way_back.run
        if context.previous and context.run.full_refresh and not context.fixed:
            known.remarks += on_refit(
                context.options, context.given, snapshot.plan, context.previous.plan
            )
        return known

    def _place(self, snapshot: Snapshot) -> Placement:
        context = self.context
        options = context.options
        checkpoints = self.checkpoints
        match = self.progress.match
        start = context.previous if match.warm else None
        next_id = context.state.next_cluster_id
        if context.fixed and self.scorer:
            settled = None if context.fixed.promotes else context.start
            placement = place_by_file(self.scorer, snapshot, match, settled, checkpoints)
            context.fixed.handover.check_ids(placement)
            return placement
        needs_scoring = start and context.holds and not (start.exact or options.freeze)
        if start and is_unchanged(snapshot, start, match) and not needs_scoring:
            return place_as_before(snapshot, start, match, checkpoints)
        if start and context.holds:
            checkpoints.fit = None
            return place_by_model(snapshot, start, match, options, next_id, checkpoints)
        if not snapshot.filled:
            return place_nowhere(snapshot, match, checkpoints)
        means = self.progress, context.executor, checkpoints, context.monitor, self.head_start
        return fit_and_place(snapshot, options, context.previous, next_id, *means)

    def _guards(self, snapshot: Snapshot) -> Guards:
        context = self.context
        refit = context.run.full_refresh and (not context.fixed or context.fixed.is_refit)
        tonight = self.source, snapshot, self.progress.match
        return Guards(context.lease.job, context.options, refit, *tonight, context.previous)

    def _guarded(
        self, summary: Summary, guards: Guards, placement: Placement, alarms: list[Alarm]
    ) -> Summary:
        """Refuse the placement, or else add to the summary what --force has overruled."""
        context = self.context
        if placement.changes:
            is_asked = "max_moved" in context.given
            if context.fixed and context.fixed.promotes:  # it is meant to move rows
                guards = replace(guards, refit=True)
            alarms = [*alarms, *guards.on_clusters(summary, placement.changes, is_asked)]
            self._refuse(alarms)
        forced = [f"Published because of --force: {alarm.message}" for alarm in alarms[:5]]
        return replace(summary, guards=list(map(asdict, alarms)), remarks=summary.remarks + forced)

    def _refuse(self, alarms: list[Alarm]) -> None:
        context = self.context
        if alarms and not self.progress.forced:
            repeatable = context.state.published and not context.run.full_refresh
            raise refusal(alarms, context.lease.job.name if repeatable else None)
