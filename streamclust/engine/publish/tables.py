"""Publication: one transaction makes the result tables show a Result."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa

from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.databases.base import Home
from streamclust.engine.loading import load_plan, load_publication
from streamclust.engine.origin import time_text
from streamclust.engine.publish.changes import Changes, Reversal
from streamclust.engine.result import Result
from streamclust.engine.result.profiles import cluster_rows, profile_rows
from streamclust.engine.result.publication import Publication
from streamclust.model import Model
from streamclust.model.segment import Segment
from streamclust.source.plan import Plan
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.features import FEATURES, empty_features, write_features
from streamclust.store.jobs import Job, JobState, Run, now
from streamclust.store.lease import Lease
from streamclust.store.moves import MOVES, RESERVED, Moves, Prepared
from streamclust.store.records import flattened, plain
from streamclust.store.result_tables import ResultTables
from streamclust.store.summary import Summary
from streamclust.util.errors import RejectedError

Report = Callable[[int], None]


def publish(
    lease: Lease,
    run: Run,
    result: Result,
    previous: Result | None,
    changes: Changes | None,
    report: Report,
    loaded: str | None = None,
) -> None:
    """Make `result` that of `run` and of its job. The table `loaded` has its assignments."""
    job = lease.job
    state = lease.job.state()
    try:
        with lease.commit("publish") as session:
            summary = write_result(
                session, job, state, run, result, previous, changes, report, loaded
            )
            job.record(session, run, summary=summary, plan=plain(result.plan), progress=None)
    except RejectedError:
        if not (changes and changes.match.deleted):
            raise
        # A key that has gone may be no value of its type any more. A full comparison names none.
        publish(lease, run, result, previous, None, report, loaded)


def write_result(
    session: Home,
    job: Job,
    state: JobState,
    run: Run,
    result: Result,
    previous: Result | None,
    changes: Changes | Reversal | None = None,
    report: Report = lambda done: None,
    loaded: str | None = None,
) -> Summary:
    """Return its summary with what was written. `changes` give the moves, and save comparing."""
    last = load_plan(state.published) if state.published else None
    publication = load_publication(job, state)
    tables = ResultTables(session, job, run.id, loaded)
    plan = result.plan
    at = now()
    summary = replace(
        result.summary, remarks=list(result.summary.remarks), tables=result.summary.tables[:3]
    )
    moves = Moves(
        tables, plan.identity()[: plan.key_width], plan.identity(RESERVED)[: plan.key_width]
    )
    prepared = moves.prepare(last.identity(RESERVED)[: last.key_width] if last else None)
    summary.remarks += prepared.remarks
    if prepared.is_ours:
        summary.tables.append(f"{job.schema}.{job.table(MOVES)}")
    is_unmatched = not changes and state.published and run.id > state.published.id
    moves_since = _trim(moves, prepared, at if is_unmatched else publication.moves_since, at)
    if not last and (name := session.publication(job.schema)):
        summary.remarks.append(
            f"Publication {name!r} includes this job's tables and the streamclust_* tables. "
            "Create them on its subscribers too."
        )

    # In this order, the user may give the other tables foreign keys to the clusters.
    shown = previous.model if previous else None
    created = dict.fromkeys(result.model.ids.tolist(), Segment(time_text(at.replace(tzinfo=UTC))))
    segments = created | publication.captioned(tables, shown) | dict(result.imposed)
    binned = result.model.profiles.in_bins(plan)
    clusters = captioned_rows(replace(result.model, segments=segments), binned.counts, shown)
    summary.remarks += tables.write_clusters(clusters, overwrite=bool(result.imposed))
    checksum = _write_assignments(
        moves, prepared, at, result, last, changes, publication.checksum, summary, report
    )
    profiles = profile_rows(binned, plan, result.model.medians)
    summary.remarks += tables.write_profiles(profiles)
    if plan.recipe:
        write_features(session, job, run, [column.name for column in plan.key])
        summary.tables.append(f"{job.schema}.{job.table(FEATURES)}")
    elif last and last.recipe:
        empty_features(session, job)
    tables.keep_clusters(result.ids.tolist())
    summary.remarks += [
        f"Your label {label!r} has left with cluster {number}. It comes back if the cluster does."
        for number in (previous.summary.sizes.keys() - summary.sizes.keys() if previous else ())
        if number in segments and (label := segments[number].label)
    ]

    record = flattened(Publication(checksum, segments, moves_since))
    session.put_blobs(blobs.packed(run.id, Part.PUBLICATION, 0, record))
    next_id = max(state.next_cluster_id, max(segments, default=0) + 1)
    job.set(session, published_run=run.id, next_cluster_id=next_id)
    return summary


def captioned_rows(model: Model, binned: ClusterCounts, shown: Model | None) -> pa.Table:
    """The tables show the model `shown`."""
    rows = cluster_rows(binned, model.label_texts, shown.label_texts if shown else {})
    segments = [model.segments[number] for number in rows["cluster_id"].to_pylist()]
    descriptions = pa.array([each.description for each in segments], pa.string())
    parents = pa.array([each.parent_id for each in segments], pa.int32())
    return rows.append_column("description", descriptions).append_column("parent_id", parents)


def _trim(
    moves: Moves, prepared: Prepared, since: datetime | None, at: datetime
) -> datetime | None:
    """Remove the moves that have expired or are undone. Return since when all are listed."""
    tables = moves.tables
    if not prepared.is_dated:
        if prepared.is_ours:
            moves.keep_only(tables.job.first_in_history(tables.session).id, tables.run)
        return None
    if prepared.is_new:
        return at
    if since is None:
        moves.date_older_rows()
        since = tables.job.first_in_history(tables.session).updated_at
    moves.keep_only(moves.first_run_to_keep(at), tables.run)
    return since


def _write_assignments(
    moves: Moves,
    prepared: Prepared,
    at: datetime,
    result: Result,
    last: Plan | None,
    changes: Changes | Reversal | None,
    last_checksum: int | None,
    summary: Summary,
    report: Report,
) -> int:
    """Write the assignments and the moves, count them into the summary, and return the checksum."""
    tables = moves.tables
    identity = result.plan.identity()
    width = result.plan.key_width
    exists = tables.has_assignments(identity, last.identity() if last else [])
    added = 0
    undoing = isinstance(changes, Reversal)
    differs = undoing or summary.new or summary.moved or summary.deleted
    has_left = exists and (undoing or summary.deleted > 0)
    if changes and differs:
        record = prepared.is_ours and not undoing
        moved_at = at if prepared.is_dated else None
        added = moves.apply(changes.moves(), record=record, at=moved_at, delete=has_left)

    def all_rows() -> Generator[pa.Table, None, None]:
        for place, rows in zip(result.blocks.places, result.assignments(), strict=True):
            report(place.start)
            yield rows

    summary.written = summary.rows
    before = None
    with closing(all_rows()) as rows:
        if changes and exists:
            if differs:
                tables.update_assignments(identity, width, changes.differing(), whole=False)
            summary.written = summary.new + summary.moved
            before = tables.checksum(moves.key)
            if last_checksum is not None and before == (summary.rows, last_checksum + added):
                return before[1]
        if exists:
            tables.update_assignments(identity, width, rows, whole=True)
        else:
            tables.create_assignments(identity, width, rows)
    after = tables.checksum(moves.key)
    if before and before != after:
        summary.written = summary.rows
        summary.remarks.append("Someone else had changed the assignments, so they were repaired.")
    return after[1]
