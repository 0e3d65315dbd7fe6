"""Publication: one transaction brings the three result tables up to date."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import asdict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.features import Features
from streamclust.background import ahead
from streamclust.engine.cursor import BlockCursor, places_of
from streamclust.engine.identity import assign_ids
from streamclust.engine.model import with_prefix
from streamclust.engine.passes import algorithm_of
from streamclust.engine.profiles import cluster_rows, generate_labels, profile_rows
from streamclust.engine.work import Work
from streamclust.source.encoding import narrow
from streamclust.source.plan import Plan
from streamclust.store.blobs import Part
from streamclust.store.jobs import Standing
from streamclust.store.results import Results
from streamclust.summary import Summary


def publish(work: Work, standing: Standing, summary: Summary) -> None:
    """Publish the run, and fill in the summary."""
    assert work.state
    job, previous, features = work.lease.job, work.previous, work.state.features
    ids = assign_ids(work, features, standing.next_cluster_id)
    _summarise(work, features, ids, summary)
    _store_ids(work, ids, summary)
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

    with work.lease.commit() as session:
        results = Results(session, job, work.run.id)
        last_plan = standing.published and standing.published.plan
        _write_assignments(work, results, Plan.from_json(last_plan) if last_plan else None, summary)
        results.write_profiles(profile_rows(arrays, work.vocabulary, work.plan))
        results.write_clusters(cluster_rows(arrays, labels, previous.labels if previous else {}))
        next_id = max(standing.next_cluster_id, int(ids.max(initial=0)) + 1)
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
            summary.remarks.append(
                f"Stopped at --max-passes ({work.options.max_passes}) "
                f"with {progress.history[-1]['moved']:,} rows still moving."
            )
    elif previous and progress.warm:
        summary.score = previous.summary.score


def _store_ids(work: Work, ids: NDArray[np.int64], summary: Summary) -> None:
    """Turn slots into ids, which is what the next run will compare with."""
    cursor, id_of = BlockCursor(work), narrow(np.append(ids, 0))

    def labelled() -> Generator[tuple[NDArray[np.int32], dict[str, NDArray[np.int64]]], None, None]:
        for place in cursor.places:
            before = work.read(Part.BEFORE, place.number) if work.progress.matched else {}
            yield cursor.decoder.labels(work.read, place)[0], before

    with closing(ahead(labelled())) as blocks:
        for place, (labels, before) in zip(cursor.places, blocks, strict=True):
            row_numbers = None
            if not work.plan.key:
                row_numbers = before.get("row_numbers", place.start + 1 + np.arange(place.rows))
            work.write(Part.IDS, place.number, ids=id_of[labels], row_numbers=row_numbers)
            if before:
                summary.moved += int((before["found"] & (before["ids"] != id_of[labels])).sum())
            work.advance("ids", place.start + place.rows, summary.rows, resumable=False)


def _write_assignments(work: Work, results: Results, last: Plan | None, summary: Summary) -> None:
    plan, progress = work.plan, work.progress
    identity, width = plan.identity(), plan.key_width
    summary.written = summary.rows
    if not results.has_assignments(identity, last.identity() if last else []):
        with closing(ahead(_assignments(work, everything=True))) as rows:
            results.create_assignments(identity, width, rows)
        return
    if progress.matched:
        summary.written = summary.new + summary.moved
        if summary.written or summary.deleted:
            names = [column.name for column in identity[:width]]
            deleted = (work.read(Part.DELETED, n)["keys"] for n in range(progress.deleted_blocks))
            with closing(ahead(_assignments(work, everything=False))) as rows:
                results.update_assignments(
                    identity, width, rows, (keys.rename_columns(names) for keys in deleted)
                )
        expected = summary.sizes | ({None: summary.unassigned} if summary.unassigned else {})
        if results.assigned_sizes() == expected:
            return
        summary.written = summary.rows
        summary.remarks.append("The assignments had been changed by someone else, and were mended.")
    with closing(ahead(_assignments(work, everything=True))) as rows:
        results.update_assignments(identity, width, rows, deleted=None)


def _assignments(work: Work, everything: bool) -> Generator[pa.Table, None, None]:
    """All rows of the assignments table, or those that differ from the last published."""
    names = [*(column.name for column in work.plan.identity()), "cluster_id"]
    for place in places_of(work):
        work.pace.report("publish", place.start, work.progress.rows)
        published = work.read(Part.IDS, place.number)
        ids, differs = published["ids"], None
        if not everything:
            before = work.read(Part.BEFORE, place.number)
            if not (differs := ~before["found"] | (before["ids"] != ids)).any():
                continue
        numbers = [] if work.plan.key else [published["row_numbers"]]
        keys = work.read(Part.KEYS, place.number)["keys"].columns
        rows = pa.table([*numbers, *keys, pa.array(ids.astype(np.int32), mask=ids == 0)], names)
        yield rows if differs is None else rows.filter(differs)
