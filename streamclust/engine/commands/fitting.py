"""`fit`: a new model for a file. It reads the source, and the job whose ids it carries on."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from streamclust.databases.base import Database
from streamclust.engine.building import build_model
from streamclust.engine.executor import Executor
from streamclust.engine.fit import fit_and_place
from streamclust.engine.loading import load_result
from streamclust.engine.models import used_segments, with_its_options
from streamclust.engine.monitor import Monitor
from streamclust.engine.origin import new_origin, time_text
from streamclust.engine.placement import Placement
from streamclust.engine.result.examples import Examples
from streamclust.engine.setup.locating import place_job
from streamclust.engine.setup.settings import resolve
from streamclust.engine.summarising import new_summary, with_origin, with_placement
from streamclust.engine.trial import Trial, Trials
from streamclust.model import Model
from streamclust.model.segment import Segment
from streamclust.options import Given, Options
from streamclust.source.vocabulary import Profiles
from streamclust.store.jobs import JobState
from streamclust.store.summary import Summary
from streamclust.util.errors import DataError


class Fitted(NamedTuple):
    model: Model
    summary: Summary  # of today's rows, beside the job's last result
    options: Options
    examples: Examples | None


def fit_model(database: Database, given: Given, monitor: Monitor) -> Fitted:
    """Without a --name it starts from nothing, even if a job has the source's name."""
    is_named = "name" in given
    job, given = place_job(database, given)
    state = job.state() if is_named else JobState()
    refit = {"full_refresh": True, "forget": (*given.get("forget", ()), "model", "adapt")}
    options = resolve(given | refit, state.latest)
    previous = load_result(job, state.published) if state.published else None
    trials = Trials(job, state, previous, options, monitor, starts_early=True)
    at = datetime.now(UTC)
    with trials.reading() as trial:
        snapshot = trial.snapshot
        if not snapshot.filled:
            raise DataError(f"No row of {trial.source} has any item. Check the source.")
        steps = trial.progress, Executor(), trial.checkpoints, monitor, trial.head_start
        placement = fit_and_place(snapshot, options, previous, state.next_cluster_id, *steps)
        binned = Profiles(snapshot.vocabulary, placement.counts).in_bins(snapshot.plan).counts
        origin = new_origin(at, binned, placement.findings, snapshot.plan.survey)
        model, examples = build_model(snapshot, placement, origin, options, previous)
    used = used_segments(job, state, previous)
    segments = {number: used.get(number, Segment(time_text(at))) for number in model.ids.tolist()}
    model = with_its_options(replace(model, segments=segments), options)
    summary = trial_summary(trials, trial, placement, model)
    if is_named and not previous:
        summary.remarks.append(
            f"Job {job.name!r} has no result, so no id or label was carried over."
        )
    summary.remarks += [
        f"Cluster {number}, which you have labelled {label!r}, was not found again."
        for number in sorted(previous.summary.sizes.keys() - segments.keys() if previous else ())
        if (label := used[number].label)
    ]
    return Fitted(model, summary, options, examples)


def trial_summary(trials: Trials, trial: Trial, placement: Placement, model: Model) -> Summary:
    """As a run's, but nothing was published."""
    snapshot = trial.snapshot
    progress = trial.progress
    summary = replace(
        new_summary(trials.job, trials.options),
        read=progress.reading.rows - progress.reading.reused,
        skipped=snapshot.plan.skipped_texts,
        remarks=list(progress.remarks),
        seconds={phase: round(seconds, 3) for phase, seconds in trials.monitor.seconds.items()},
        tables=[],
    )
    summary = with_placement(summary, snapshot, placement, progress.match, previous=None)
    return with_origin(summary, model.origin, model.profiles.in_bins(model.plan).counts, None)
