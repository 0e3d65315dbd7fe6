"""From a placement to its Model, with labels, medians and calibration, and to its examples."""

import math
from contextlib import nullcontext
from dataclasses import asdict, replace

import numpy as np

from streamclust.algorithms.auto.spec import ModelSpec
from streamclust.algorithms.base import Parameters
from streamclust.engine.calibrating import calibrate
from streamclust.engine.drawing import draw_examples, inherited_examples
from streamclust.engine.medians import measure_medians
from streamclust.engine.origin import spec_of
from streamclust.engine.placement import Placement
from streamclust.engine.result import Result
from streamclust.engine.result.examples import Examples
from streamclust.engine.result.labels import label_clusters
from streamclust.engine.result.level_labels import level_labels
from streamclust.engine.result.profiles import index_for_labels
from streamclust.engine.result.terms import still_true
from streamclust.engine.row_sample import Floats
from streamclust.engine.snapshot import Snapshot
from streamclust.model import Model, Origin
from streamclust.model.definition import Definition
from streamclust.model.labels import Label
from streamclust.options import Options
from streamclust.source.vocabulary import Profiles
from streamclust.util.memory import is_tight, make_room
from streamclust.util.threads import in_background


def build_model(
    snapshot: Snapshot,
    placement: Placement,
    origin: Origin,
    options: Options,
    previous: Result | None,
) -> tuple[Model, Examples | None]:
    """The rows' ids must be stored already, since the samples read them."""
    parameters = asdict(Parameters.of(options))
    last = previous.model if previous else None
    examples = inherited_examples(snapshot, placement, previous)
    is_same = last and examples and last.profiles.counts is placement.counts
    if last and is_same and last.definition.calibration and last.medians is not None:
        return replace(last, options=parameters), examples
    make_room()
    profiles = Profiles(snapshot.vocabulary, placement.counts)
    spec = spec_of(origin.findings.choice if origin.findings else None)

    def measured() -> tuple[Definition, Floats]:
        definition = _calibrated(placement, snapshot, spec, last)
        return definition, measure_medians(snapshot, placement.counts.ids)

    with nullcontext() if is_tight() else in_background(measured) as measuring:
        labels, examples = _labels(profiles.in_bins(snapshot.plan), snapshot, previous, examples)
        definition, medians = measuring.result() if measuring else measured()
    known = last.labels if last else {}
    labels |= level_labels(placement.counts, snapshot.stats, spec, options.budget.features, known)
    model = Model(
        plan=snapshot.plan.portable(),
        options=parameters,
        origin=origin,
        definition=definition,
        profiles=profiles,
        labels=labels,
        medians=medians,
    )
    return model, examples


def _calibrated(
    placement: Placement, snapshot: Snapshot, spec: ModelSpec, last: Model | None
) -> Definition:
    """One that holds still keeps its calibration. One that has gained keeps its temperature."""
    definition = placement.definition
    known = definition.calibration
    if not snapshot.filled or (known and last and definition is last.definition):
        return definition
    if weights := placement.counts.weights:  # what is rare or usual is so by weight
        codes = definition.vocabulary.codes(snapshot.vocabulary.hashes)
        defined = placement.counts.recoded(codes).weighted
        counts = np.bincount(defined.items, defined.counts, len(definition.vocabulary))
        rows = math.ceil(weights.sizes.sum() / weights.unit)
        definition = definition.recounted(np.ceil(counts / weights.unit).clip(1, rows), rows)
    calibration = calibrate(definition, snapshot, spec, known.temperature if known else None)
    return replace(definition, calibration=calibration)


def _labels(
    binned: Profiles, snapshot: Snapshot, previous: Result | None, examples: Examples | None
) -> tuple[dict[int, Label], Examples | None]:
    """With the examples that they rest on. Retired clusters keep theirs, in case they return."""
    last = previous.model.labels if previous else {}
    labels = {}
    if binned.counts.sizes.any():
        index = index_for_labels(binned, snapshot.plan)
        kept = still_true(index, last)
        # Where a label has stopped being true, the examples of that cluster are out of date too.
        lost = (last.get(number) for number in index.ids.tolist() if number not in kept)
        if examples is None or any(label and label.terms for label in lost):
            examples = draw_examples(snapshot)
        labels = label_clusters(index, kept, last, examples)
    retired = previous.retired_after(binned.counts.living_ids) if previous else []
    numbers = (number for each in retired for number in each.counts.ids.tolist())
    return {number: last[number] for number in numbers if number in last} | labels, examples
