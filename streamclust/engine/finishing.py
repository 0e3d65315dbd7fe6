"""A run's last steps: building its Result, storing the way back, and publishing."""

from dataclasses import replace
from datetime import UTC
from functools import partial

from streamclust.engine.advice import refit_advice
from streamclust.engine.building import build_model
from streamclust.engine.checkpoint import Checkpoints
from streamclust.engine.forgetting import forget_in_kept_results, forgetting
from streamclust.engine.origin import new_origin
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Match, Progress
from streamclust.engine.publish.tables import publish
from streamclust.engine.result import Result, StoredResult
from streamclust.engine.run_context import RunContext
from streamclust.engine.snapshot import Snapshot
from streamclust.engine.summarising import (
    with_origin,
)
from streamclust.scoring.scorer import Scorer
from streamclust.source.vocabulary import Profiles
from streamclust.store.blobs import Part
from streamclust.store.records import flattened
from streamclust.store.summary import Summary
from streamclust.util.memory import make_room


def build_result(
    context: RunContext,
    snapshot: Snapshot,
    scorer: Scorer | None,
    placement: Placement,
    summary: Summary,
    progress: Progress,
    checkpoints: Checkpoints,
) -> Result:
    previous = context.previous
    binned = Profiles(snapshot.vocabulary, placement.counts).in_bins(snapshot.plan).counts
    if scorer:
        origin = scorer.model.origin
    elif previous and progress.match.warm:
        origin = previous.model.origin
    else:
        at = context.run.started_at.replace(tzinfo=UTC)
        origin = new_origin(at, binned, placement.findings, snapshot.plan.survey)
    checkpoints.save("publish", 0, summary.rows)  # so that the ids can be read
    if context.fixed and scorer:
        model, examples = context.fixed.build(scorer, snapshot, placement)
        advice = context.fixed.advice(scorer, snapshot, model)
        summary = context.fixed.summarised(summary)
    else:
        model, examples = build_model(snapshot, placement, origin, context.options, previous)
        advice = refit_advice(model, snapshot) if progress.match.warm else None
    return Result(
        model=model,
        options=context.options,
        plan=snapshot.plan,
        summary=with_origin(summary, origin, binned, advice),
        blocks=snapshot.blocks,
        storage=progress.reading.storage,
        retired=previous.retired_after(binned.living_ids) if previous else [],
        exact=placement.exact,
        imposed=context.fixed.handover.imposed if context.fixed else {},
        examples=examples,
    )


def store_way_back(
    context: RunContext,
    summary: Summary,
    snapshot: Snapshot,
    match: Match,
    checkpoints: Checkpoints,
) -> None:
    if not (context.previous and summary.replaced):
        return
    back = context.way_back
    # Rows that a guard misses, or that are no longer asked for, may not have been deleted.
    is_whole = not summary.guards and context.options.selects_like(context.previous.options)
    if context.is_asked_to_refresh and is_whole:
        forget_in_kept_results(context.lease, snapshot)
        back = replace(back, result=forgetting(back.result, snapshot))
    if context.fixed:
        back = replace(back, result=replace(back.result, replaced=context.fixed.handover.replaced))
    if context.fixed and context.fixed.promotes:  # so that undoing it restores the rules too
        back = replace(back, result=replace(back.result, examples=context.previous.examples))
    make_room()
    checkpoints.write(Part.EARLIER_MODEL, **back.to_blob(match))
    checkpoints.advance("publish", 0, summary.rows, resumable=False)  # it saves a large one now


def store_and_publish(
    context: RunContext, result: Result, placement: Placement, checkpoints: Checkpoints
) -> None:
    rows = result.summary.rows
    make_room()
    checkpoints.write(Part.MODEL, **flattened(StoredResult.of(result)))
    make_room()
    checkpoints.save("publish", 0, rows)
    make_room()
    report = partial(context.monitor.report, "publish", total=rows)
    loaded = context.executor.load_assignments(result)
    publish(context.lease, context.run, result, context.previous, placement.changes, report, loaded)
