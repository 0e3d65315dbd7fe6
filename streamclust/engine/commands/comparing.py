"""`compare`: what publishing a model file would do. It takes a run's steps, short of the last."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum, auto

import pyarrow as pa

from streamclust.databases.catalog import Column
from streamclust.engine.commands.fitting import trial_summary
from streamclust.engine.guards import Guards
from streamclust.engine.holding.fixed import place_by_file
from streamclust.engine.joining import Joined
from streamclust.engine.loading import load_result
from streamclust.engine.monitor import Monitor
from streamclust.engine.placement import Placement
from streamclust.engine.promotion.fixed_run import FixedRun
from streamclust.engine.result import Result, assignment_rows
from streamclust.engine.setup.settings import resolve
from streamclust.engine.trial import Trial, Trials
from streamclust.model import Model
from streamclust.model.file import ModelFile
from streamclust.options import Given
from streamclust.source.base import Choice
from streamclust.source.vocabulary import Profiles
from streamclust.store.blobs import Part
from streamclust.store.jobs import Job
from streamclust.store.summary import Summary
from streamclust.util.errors import UsageError


class Fate(StrEnum):
    STAYS = auto()  # no row moves in or out
    CHANGES = auto()
    APPEARS = auto()
    GOES = auto()


@dataclass(frozen=True)
class SegmentChange:
    id: int
    fate: Fate
    label: str
    label_before: str | None
    description: str | None
    description_before: str | None
    parent_id: int | None
    size: int
    size_before: int
    moved_in: int
    moved_out: int


@dataclass(frozen=True)
class Proposal:
    """Today's rows, placed by the file. It can be used until `tried` ends."""

    summary: Summary  # as publishing would give it
    segments: list[SegmentChange]
    flows: Counter[tuple[int, int]]  # by old and new id; 0 is none
    refusals: list[str]
    trial: Trial

    def beside_source(self, job: Job, columns: Sequence[Column], *, before: bool) -> Joined:
        """Today's rows with the file's ids, or with those that they had `before`."""
        trial = self.trial
        plan = trial.snapshot.plan
        match = trial.progress.match
        parts = [Part.KEYS, Part.IDS, *([Part.MATCH] if before else [])]
        old_ids = "start_ids" if match.by_number else "old_ids"

        def assignments() -> Iterator[pa.Table]:
            for _, block in trial.snapshot.blocks.ahead(*parts):
                yield assignment_rows(plan, block | {"ids": block[old_ids if before else "ids"]})

        return Joined.of_rows(job.database, plan, assignments(), trial.source, columns)


@contextmanager
def tried(
    job: Job, file: ModelFile, given: Given, monitor: Monitor, also: Choice | None = None
) -> Iterator[Proposal]:
    state = job.state()
    previous = load_result(job, job.published_run())
    options = resolve(given | {"name": job.name}, state.published, file=file)
    fixed = FixedRun.of(job, state, previous, options, file)
    trials = Trials(job, replace(state, pending=None), previous, options, monitor)
    with trials.reading(fixed.model, also) as trial:
        assert trial.scorer
        snapshot = trial.snapshot
        match = trial.progress.match
        with monitor.timed("score"):
            settled = None if fixed.promotes else previous
            placement = place_by_file(trial.scorer, snapshot, match, settled, trial.checkpoints)
        model = replace(
            trial.scorer.model, profiles=Profiles(snapshot.vocabulary, placement.counts)
        )
        summary = fixed.summarised(trial_summary(trials, trial, placement, model))
        summary = replace(
            summary, refit=False, refit_advised=fixed.advice(trial.scorer, snapshot, model)
        )
        if not match.matched:
            summary.remarks.append(
                "The file's rows have another key or other columns than the job's, so no move "
                "can be followed. Publishing it would start the job's history anew."
            )
        guards = Guards(job, options, fixed.is_refit, trial.source, snapshot, match, previous)
        with monitor.timed("guards"):
            refusals = _refusals(guards, fixed, summary, placement)
        flows = placement.changes.flows if placement.changes else Counter()
        segments = list(
            _segments(fixed, previous, replace(model, segments=file.model.segments), flows)
        )
        yield Proposal(summary, segments, flows, refusals, trial)


def _refusals(guards: Guards, fixed: FixedRun, summary: Summary, placement: Placement) -> list[str]:
    alarms = guards.on_source()
    if placement.changes and not (alarms or fixed.promotes):
        alarms = guards.on_clusters(summary, placement.changes, is_asked=False)
    messages = [alarm.message for alarm in alarms]
    try:
        fixed.handover.check_ids(placement)
    except UsageError as error:
        messages.append(str(error))
    return messages


def _segments(
    fixed: FixedRun, previous: Result, after: Model, flows: Counter[tuple[int, int]]
) -> Iterator[SegmentChange]:
    before = replace(previous.model, segments=dict(fixed.handover.used))
    old_sizes = previous.summary.sizes
    new_sizes = after.sizes
    moved_out = Counter[int]()
    moved_in = Counter[int]()
    for (old, new), rows in flows.items():
        moved_out[old] += rows
        moved_in[new] += rows
    for number in sorted(old_sizes.keys() | new_sizes.keys()):
        if number not in old_sizes:
            fate = Fate.APPEARS
        elif number not in new_sizes:
            fate = Fate.GOES
        else:
            fate = Fate.CHANGES if moved_in[number] or moved_out[number] else Fate.STAYS
        latest = before if fate is Fate.GOES else after
        was_there = fate is not Fate.APPEARS
        yield SegmentChange(
            id=number,
            fate=fate,
            label=latest.label_of(number),
            label_before=before.label_of(number) if was_there else None,
            description=latest.segments[number].description,
            description_before=before.segments[number].description if was_there else None,
            parent_id=latest.segments[number].parent_id,
            size=new_sizes.get(number, 0),
            size_before=old_sizes.get(number, 0),
            moved_in=moved_in[number],
            moved_out=moved_out[number],
        )
