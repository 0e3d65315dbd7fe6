"""Publication: one transaction brings the three result tables up to date."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.base import Arrays
from streamclust.algorithms.core.features import Features
from streamclust.engine.assignments import store_ids, write_assignments
from streamclust.engine.identity import assign_ids
from streamclust.engine.model import with_prefix
from streamclust.engine.passes import algorithm_of
from streamclust.engine.profiles import cluster_rows, generate_labels, profile_rows
from streamclust.engine.summary import Summary
from streamclust.engine.work import Work
from streamclust.source.plan import Plan
from streamclust.store.blobs import Part
from streamclust.store.jobs import JobState
from streamclust.store.results import Results
from streamclust.util.errors import RejectedError


def publish(work: Work, job_state: JobState, summary: Summary) -> None:
    """Publish the run, and fill in the summary."""
    assert work.state
    previous, features = work.previous, work.state.features
    ids = assign_ids(work, features, job_state.next_cluster_id)
    _summarise(work, features, ids, summary)
    store_ids(work, ids, summary)
    arrays = features.to_arrays() | {"ids": ids}
    labels = generate_labels(arrays, work.vocabulary, work.plan)
    refit_fit = previous.refit_fit if previous and work.progress.warm else summary.fit
    summary.drift = summary.fit / refit_fit - 1 if summary.fit and refit_fit else None
    work.write(
        Part.MODEL,
        blocks=np.array(work.progress.blocks, np.int64).reshape(-1, 2),
        words=work.vocabulary.words,
        notes=work.state.notes,
        labels=labels,
        refit_fit=refit_fit,
        **with_prefix("features.", arrays),
    )
    work.checkpoint({"phase": "publish", "done": 0, "total": summary.rows})

    clusters = cluster_rows(arrays, labels, previous.labels if previous else {})
    try:
        _publish(work, job_state, summary, arrays, clusters)
    except RejectedError:
        if not work.progress.deleted:
            raise
        # A key that has gone may be no value of its type any more. A full comparison names none.
        work.progress.matched = False
        _publish(work, job_state, summary, arrays, clusters)


def _publish(
    work: Work, job_state: JobState, summary: Summary, arrays: Arrays, clusters: pa.Table
) -> None:
    job, last_plan = work.lease.job, job_state.published and job_state.published.plan
    with work.lease.commit("publish") as session:
        # In this order, the user may give the other two tables foreign keys to the clusters.
        results = Results(session, job, work.run.id)
        results.write_clusters(clusters)
        write_assignments(work, results, Plan.from_json(last_plan) if last_plan else None, summary)
        results.write_profiles(profile_rows(arrays, work.vocabulary, work.plan))
        results.retire_clusters(clusters)
        next_id = max(job_state.next_cluster_id, int(arrays["ids"].max(initial=0)) + 1)
        job.set(session, published_run=work.run.id, next_cluster_id=next_id)
        job.record(
            session, work.run, summary=summary.to_json(), plan=asdict(work.plan), progress=None
        )


def _summarise(work: Work, features: Features, ids: NDArray[np.int64], summary: Summary) -> None:
    assert work.state
    progress, previous, taken = work.progress, work.previous, features.sizes > 0
    for name in ("rows", "new", "changed", "deleted", "converged", "history"):
        setattr(summary, name, getattr(progress, name))
    summary.passes, summary.refit = len(progress.history), not progress.warm
    summary.clusters, summary.unassigned = features.clusters, progress.rows - progress.filled
    sizes = zip(ids[taken].tolist(), features.sizes[taken].tolist(), strict=True)
    summary.sizes = dict(sorted(sizes, key=lambda pair: (-pair[1], pair[0])))
    summary.choice = work.state.notes.get("choice")
    summary.remarks += progress.remarks
    if taken.any():
        expected = features.squares[taken] / features.sizes[taken]
        summary.fit = float(expected.sum() / features.areas.sum())
    if progress.history:
        summary.score = progress.history[-1]["score"]
        summary.remarks += algorithm_of(work).remarks(work.state)
        if not progress.converged:
            moved = progress.history[-1]["moved"]
            state = f"with {moved:,} rows still moving" if moved else "before it had settled"
            summary.remarks.append(f"Stopped at --max-passes ({work.options.max_passes}) {state}.")
    elif previous and progress.warm:
        summary.score = previous.summary.score
    if retired := sorted(set(previous.summary.sizes if previous else ()) - set(summary.sizes)):
        shown = ", ".join(map(str, retired[:10])) + ", …" * (len(retired) > 10)
        summary.remarks.append(f"Retired, with their labels: cluster ids {shown}.")
