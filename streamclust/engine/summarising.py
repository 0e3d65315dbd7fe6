"""A run's summary: its figures, and the sentences that explain them."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from streamclust.algorithms.base import algorithm_class
from streamclust.algorithms.core.counts import ClusterCounts, WeightSums
from streamclust.engine.origin import time_text
from streamclust.engine.placement import Placement
from streamclust.engine.progress import Match
from streamclust.engine.remarks import on_missing_codes, on_personal_columns
from streamclust.engine.result import Result
from streamclust.engine.setup.preflight import owned
from streamclust.engine.setup.settings import shown
from streamclust.engine.snapshot import Snapshot
from streamclust.model import Origin
from streamclust.options import Given, Options, flag
from streamclust.options.base import Scope
from streamclust.source.base import Source
from streamclust.source.orders.surveying import on_survey
from streamclust.source.plan import Plan
from streamclust.source.reasons import Reason
from streamclust.source.skipped import no_longer_unique
from streamclust.source.treatments import FEW_NUMBERS
from streamclust.store.column import owned_columns
from streamclust.store.jobs import Job
from streamclust.store.moves import MOVES
from streamclust.store.result_tables import KINDS
from streamclust.store.summary import RowWeights, Summary
from streamclust.util.figures import first_few


def new_summary(job: Job, options: Options) -> Summary:
    return Summary(
        "complete",
        name=job.name,
        schema=job.schema,
        source=options.source,
        algorithm=options.algorithm,
        model=str(options.model) if options.model else None,
        score_name="information"
        if options.model
        else algorithm_class(options.algorithm).score_name,
        tables=[f"{job.schema}.{job.table(kind)}" for kind in (*KINDS, MOVES)],
    )


def with_source(
    summary: Summary,
    job: Job,
    source: Source,
    snapshot: Snapshot,
    options: Options,
    is_new_plan: bool,
) -> Summary:
    """Add where the source has grown away from the job's plan."""
    plan = snapshot.plan
    table = source.table
    remarks = list(summary.remarks)
    known = {*plan.known, *owned(job, table)}
    refit = "A new fit" if options.model else "--full-refresh"
    new = [column.name for column in table.columns if column.name not in known]
    if names := ", ".join(map(repr, new)):
        remarks.append(f"New in the source and not used: {names}. {refit} adds them.")
    for name in [] if is_new_plan else no_longer_unique(source, plan):
        remarks.append(
            f"Column {name!r} was skipped because it hardly repeated at the last refit, and now it "
            f"does. {refit} adds it."
        )
    values = np.bincount(snapshot.stats.attributes, minlength=len(plan.fields))
    for field, count in zip(plan.fields, values, strict=True):
        if field.reason is Reason.FEW_NUMBERS and count > 2 * FEW_NUMBERS:
            remarks.append(
                f"Column {field.column.name!r} had few distinct numbers at the last refit, and now "
                f"has {count:,}. {refit} would cut them into ranges."
            )
    if options.row_weight and not plan.row_weight:
        remarks.append(
            f"The model was fitted with the weight {options.row_weight!r}, which this source "
            "lacks. Here each row counts once."
        )
    remarks += on_personal_columns(snapshot)
    if is_new_plan:
        remarks += on_missing_codes(snapshot)
    for column in owned_columns(table, job):
        if column != table.find(options.write_column or ""):
            remarks.append(
                f"Column {column.name!r} is no longer written, and holds old ids. Drop it."
            )
    return replace(
        summary, skipped=plan.skipped_texts, new_columns=new, remarks=remarks + source.remarks()
    )


def with_survey(summary: Summary, plan: Plan, last: Plan | None, options: Options) -> Summary:
    """Add what a job on order lines has found of them."""
    if not (survey := plan.survey):
        return summary
    remarks = on_survey(survey, last.survey if last else None, bool(options.fixed_day))
    return replace(
        summary,
        as_of=survey.as_of.isoformat(),
        lines_left_out=survey.without_customer + survey.without_date,
        remarks=[*remarks, *summary.remarks],
    )


def with_placement(
    summary: Summary,
    snapshot: Snapshot,
    placement: Placement,
    match: Match,
    previous: Result | None,
) -> Summary:
    """Add where the rows have gone."""
    sizes = placement.counts.sizes_by_id
    remarks = [*summary.remarks, *placement.remarks]
    if previous:
        remarks += _on_ids(sizes.keys(), placement.counts.ids.tolist(), previous)
    if (weights := placement.counts.weights) and (field := snapshot.plan.row_weight):
        summary = replace(summary, row_weights=weights_summary(field.column.name, weights))
    return replace(
        summary,
        rows=snapshot.blocks.rows,
        items=snapshot.list_items,
        unassigned=snapshot.blocks.rows - sum(sizes.values()),
        new=match.new,
        changed=match.changed,
        deleted=match.deleted,
        moved=placement.changes.moved if placement.changes else 0,
        refit=not match.warm,
        passes=len(placement.history),
        history=placement.history,
        converged=placement.converged,
        score=placement.score,
        clusters=len(sizes),
        sizes=sizes,
        remarks=remarks,
    )


def weights_summary(column: str, weights: WeightSums) -> RowWeights:
    total = float(weights.sizes.sum())
    return RowWeights(
        column=column, total=total, unit=weights.unit, effective_rows=weights.effective_rows
    )


def with_origin(
    summary: Summary, origin: Origin, binned: ClusterCounts, advice: str | None
) -> Summary:
    """Add what the fit found. Advice to refit withdraws its claims."""
    summary = replace(summary, fitted_at=time_text(origin.at), refit_advised=advice)
    if binned.sizes.any():
        summary.fit = binned.fit()
        summary.drift = summary.fit / origin.fit - 1 if origin.fit else None
    if findings := origin.findings:
        summary.choice = findings.choice
        summary.weights = findings.weights
    if findings and not advice:
        summary.structure = findings.structure
        summary.stability = findings.stability
        by_cluster = findings.cluster_stability
        summary.cluster_stability = {n: by_cluster[n] for n in summary.sizes if n in by_cluster}
    return summary


def on_refit(options: Options, given: Given, plan: Plan, last: Plan) -> Iterator[str]:
    naming_the_source = {"table", "query", "file"}
    if names := options.chosen(Options.names(Scope.RESULT) - naming_the_source - given.keys()):
        used = ", ".join(f"{flag(name)} {shown(getattr(options, name))}" for name in sorted(names))
        yield f"The refit used these remembered options: {used}. --forget resets one."
    if plan.key and plan.key == last.key and not plan.hashes_like(last):
        yield "The columns are used in another way than before, so changed rows were not counted."


def _on_ids(living: Collection[int], defined: Collection[int], previous: Result) -> Iterator[str]:
    left = previous.summary.sizes.keys() - living
    if gone := sorted(left.difference(defined)):
        yield f"These clusters no longer exist: {first_few(gone, 10)}."
    if emptied := sorted(left.intersection(defined)):
        yield f"These clusters are empty, until rows return to them: {first_few(emptied, 10)}."
    if back := sorted(set(previous.retired_ids).intersection(living)):
        yield f"These clusters are back: {first_few(back, 10)}."
