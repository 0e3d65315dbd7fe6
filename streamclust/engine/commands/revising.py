"""`fit --split` and `--merge`: a job's model, with some of its segments divided or joined."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from streamclust.algorithms.base import Findings, Parameters
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.databases.base import Database
from streamclust.engine.building import build_model
from streamclust.engine.commands.fitting import Fitted, trial_summary
from streamclust.engine.dividing import split
from streamclust.engine.holding.fixed import place_by_file
from streamclust.engine.loading import load_result
from streamclust.engine.models import published_model
from streamclust.engine.monitor import Monitor
from streamclust.engine.origin import new_origin, time_text
from streamclust.engine.placement import Placement
from streamclust.engine.result import Result
from streamclust.engine.result.examples import Examples
from streamclust.engine.setup.locating import place_job
from streamclust.engine.setup.settings import resolve
from streamclust.engine.snapshot import Snapshot
from streamclust.engine.trial import Trials
from streamclust.model import Model, Origin
from streamclust.model.file import FILE_OPTIONS, model_bytes, model_file_of, read_model_file
from streamclust.model.revisions import Revision
from streamclust.model.segment import Segment
from streamclust.options import Given, Options, flags
from streamclust.scoring.scorer import Scorer
from streamclust.source.vocabulary import Profiles
from streamclust.util.errors import UsageError
from streamclust.util.figures import first_few

SPLIT_OPTIONS = frozenset({"clusters", "min_size", "weight", "seed"})  # which shape the parts


def revise_model(
    database: Database,
    given: Given,
    splits: Sequence[int],
    merges: Sequence[Sequence[int]],
    monitor: Monitor,
) -> Fitted:
    """With --model, it revises that file in place of the job's model."""
    _check_options(given, splits)
    job, given = place_job(database, given)
    state = job.state()
    previous = load_result(job, job.published_run())
    if "model" in given:
        file = read_model_file(given["model"])
    else:
        file = model_file_of(model_bytes(published_model(job)))
    base = file.model
    _check_ids(base, splits, merges)
    for_parts = {name: given.pop(name) for name in SPLIT_OPTIONS & given.keys()}
    options = resolve(given | {"full_refresh": True}, state.published, file=file)
    parameters = Parameters.of(Options(weight=options.weight, memory=options.memory))
    parameters = replace(parameters, **for_parts)
    trials = Trials(job, state, previous, options, monitor)
    with trials.reading(base) as trial, monitor.timed("split"):
        assert trial.scorer
        snapshot = trial.snapshot
        match = trial.progress.match
        before = place_by_file(trial.scorer, snapshot, match, None, trial.checkpoints)
        model = replace(trial.scorer.model, segments=base.segments)
        next_id = max(state.next_cluster_id, int(model.ids.max()) + 1)
        remarks = []
        for number in splits:
            found = split(trial.scorer, snapshot, before.counts, number, next_id, parameters)
            model = _with_revision(model, found.revision, found.findings)
            remarks.append(_on_split(found.revision, found.findings))
            next_id += len(found.revision.new_ids)
        for number, old_ids in enumerate(merges, next_id):
            model = _with_revision(model, Revision(old_ids, [number]), None)
            remarks.append(f"Clusters {first_few(old_ids, 20)} are merged into {number}.")
        after = place_by_file(Scorer(model), snapshot, match, None, trial.checkpoints)
        model, examples = _described(model, snapshot, before, after, options, previous)
    summary = replace(trial_summary(trials, trial, after, model), refit=False)
    summary.remarks += remarks
    return Fitted(model, summary, options, examples)


def _check_options(given: Given, splits: Sequence[int]) -> None:
    if "name" not in given:
        raise UsageError("--split and --merge work on a job's segments. Give its --name.")
    allowed = SPLIT_OPTIONS if splits else frozenset()
    if others := (FILE_OPTIONS - allowed) & given.keys():
        action = "--split" if splits else "--merge"
        raise UsageError(
            f"{flags(others)} cannot go with {action}, which leaves all other segments as they "
            "are. Leave it out, or fit anew without it."
        )
    if given.get("clusters") == 1:
        raise UsageError("A split needs at least two parts. Raise -k, or leave it out.")


def _check_ids(model: Model, splits: Sequence[int], merges: Sequence[Sequence[int]]) -> None:
    named = Counter([*splits, *(number for ids in merges for number in ids)])
    known = sorted(model.ids.tolist())
    if any(len(ids) < 2 for ids in merges):
        raise UsageError("--merge needs at least two ids, like 2,5.")
    for number, times in named.items():
        if number not in known:
            raise UsageError(f"There is no cluster {number}. Choose from {first_few(known, 20)}.")
        if times > 1:
            raise UsageError(
                f"Cluster {number} is named twice. Split or merge it once in a command."
            )


def _with_revision(model: Model, revision: Revision, findings: Findings | None) -> Model:
    """Its profiles have the new ids, and are yet to be counted."""
    old = revision.old_ids
    parents = {model.segments[number].parent_id for number in old}
    parent_id = old[0] if revision.division else parents.pop() if len(parents) == 1 else None
    new = dict.fromkeys(revision.new_ids, Segment(time_text(datetime.now(UTC)), parent_id))
    segments = {number: each for number, each in model.segments.items() if number not in old} | new
    ids = np.array(sorted(segments), np.int64)
    counts = ClusterCounts(ids, np.zeros_like(ids), np.zeros_like(ids), ids[:0], ids[:0])
    origin = model.origin
    if origin.findings and findings:
        stability = origin.findings.cluster_stability | findings.cluster_stability
        origin = replace(origin, findings=replace(origin.findings, cluster_stability=stability))
    return replace(
        model,
        origin=origin,
        profiles=replace(model.profiles, counts=counts),
        revisions=[*model.revisions, revision],
        segments=segments,
    )


def _on_split(revision: Revision, findings: Findings | None) -> str:
    parts = first_few(sorted(revision.new_ids), 20)
    text = f"Cluster {revision.old_ids[0]} is split into {parts}."
    if findings and findings.structure in ("none", "weak"):
        text += " Its rows show no clear groups, so other rows would give other borders."
    return text


def _described(
    model: Model,
    snapshot: Snapshot,
    before: Placement,
    after: Placement,
    options: Options,
    previous: Result,
) -> tuple[Model, Examples | None]:
    """With today's profiles, and labels for the new segments. The others keep theirs."""
    last = replace(previous, model=model, retired=[], examples=None)
    built, examples = build_model(snapshot, after, model.origin, options, last)
    described = replace(
        model,
        origin=_rescaled(model.origin, snapshot, before, after),
        profiles=built.profiles,
        labels=built.labels | model.labels,
        medians=built.medians,
    )
    return described, examples


def _rescaled(origin: Origin, snapshot: Snapshot, before: Placement, after: Placement) -> Origin:
    """More segments fit the rows better, which later nights must not report as drift.

    The fit's information was that of other segments, so no advice can rest on it any more.
    """
    old, new = (
        new_origin(
            origin.at,
            Profiles(snapshot.vocabulary, each.counts).in_bins(snapshot.plan).counts,
            None,
        )
        for each in (before, after)
    )
    fit = origin.fit * new.fit / old.fit if origin.fit and new.fit and old.fit else None
    return replace(origin, fit=fit, information=None)
