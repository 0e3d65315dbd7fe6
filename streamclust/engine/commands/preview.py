"""`--dry-run`: the plan that a run would follow."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from streamclust.databases.base import Database
from streamclust.engine.executor import Executor
from streamclust.engine.fit import set_up
from streamclust.engine.monitor import Monitor
from streamclust.engine.observer import Observer
from streamclust.engine.progress import Progress
from streamclust.engine.reading import read_source
from streamclust.engine.setup import preflight
from streamclust.engine.setup.locating import place_job
from streamclust.engine.setup.settings import resolve
from streamclust.engine.snapshot import Snapshot, check_baskets
from streamclust.engine.starting import start_anew
from streamclust.engine.summarising import new_summary
from streamclust.engine.trial import TemporaryCheckpoints
from streamclust.model.file import read_model_file
from streamclust.options import Given, Options
from streamclust.source.opening import preview_source
from streamclust.store.summary import Summary
from streamclust.util.compiled import on_first_compile


def dry_run(database: Database, given: Given, observer: Observer) -> Summary:
    job, given = place_job(database, given)
    state = job.state()
    monitor = Monitor(observer, None)
    file = read_model_file(given["model"]) if "model" in given else None
    model = file.model if file else None
    options = resolve(given, state.latest, file=file)
    preflight.check(job, options, state, model)
    summary = new_summary(job, options)
    loading = partial(monitor.report, "load")
    last = preflight.last_plan(state, options) or (model.plan if model else None)
    source = preview_source(database, options, last, summary.remarks.append, loading)
    plan = preflight.plan_of(job, state, source, options, monitor, exact=True, model=model)
    if model:
        summary.weights = model.origin.findings.weights if model.origin.findings else {}
    elif state.published and state.published.summary and not options.full_refresh:
        summary.weights = state.published.summary.weights
    elif options.algorithm == "auto" and (options.columns or not plan.baskets):
        with on_first_compile(observer.note), tempfile.TemporaryFile() as blobs:
            progress = Progress()
            checkpoints = TemporaryCheckpoints(blobs, job, options, progress, monitor)
            steps = Executor(), progress, checkpoints
            builder = read_source(source, plan, options, None, *steps, marked=False)
            check_baskets(plan, progress.reading.longest)
            summary = _with_trial(summary, builder.finish()[0], options)
    fields = {field.column.name: field for field in plan.fields}
    summary.skipped = plan.skipped_texts
    summary.plan = []
    positions = defaultdict(list)
    for each in plan.fields:
        if each.column.position:
            positions[each.column.stored_name].append(each.column)
    for column in chain(*(positions[c.name] or [c] for c in source.table.columns)):
        bins = None
        if field := fields.get(column.name):
            use = field.use.value
            reason = field.reason.text
            if field.bins:
                bins = list(field.bins.names[: len(field.bins.edges) + 1])
        elif column in plan.key:
            use = "key"
            reason = "identifies a basket" if plan.baskets else "identifies a row"
        else:
            unasked = "not chosen" if column.name in plan.known else "new since the job was planned"
            use = "skipped"
            reason = plan.skipped_texts.get(column.name, unasked)
        summary.plan.append(
            {
                "column": column.name,
                "type": column.type,
                "use": use,
                "reason": reason,
                "bins": bins,
                "weight": summary.weights.get(column.name),
            }
        )
    return summary


def _with_trial(summary: Summary, snapshot: Snapshot, options: Options) -> Summary:
    """Add the weights. They depend on the clusters, so cluster a sample as a run would."""
    if not snapshot.filled:
        return summary
    algorithm, cursor = set_up(snapshot, options, None)
    state = start_anew(algorithm, cursor, Executor())
    found = algorithm.findings(state, ids=np.zeros(0, np.int64))
    assert found
    return replace(
        summary, structure=found.structure, stability=found.stability, weights=found.weights
    )
