"""Rebuilding a Result whose stored form is damaged from the result tables, so that ids stay.

The tables do not say what each row held. So a row is taken to have held what it holds now.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.algorithms.base import Parameters
from streamclust.algorithms.core.counts import ClusterCounts
from streamclust.databases.catalog import Column, Kind, Read, listed
from streamclust.engine.joining import Joined
from streamclust.engine.loading import load_plan, load_publication, load_summary
from streamclust.engine.origin import origin_of
from streamclust.engine.result import StoredResult
from streamclust.engine.result.history import split_block
from streamclust.engine.result.profiles import generate_labels
from streamclust.engine.setup.preflight import REFIT
from streamclust.model import Model
from streamclust.model.definition import NO_SCORES, Definition
from streamclust.options import Options
from streamclust.source.blocks import read_blocks
from streamclust.source.hashing import hash_text, salt_of
from streamclust.source.opening import reopen_source
from streamclust.source.plan import Plan
from streamclust.source.table import TableSource
from streamclust.source.vocabulary import Profiles, VocabularyBuilder
from streamclust.store import blobs
from streamclust.store.blobs import Part
from streamclust.store.blocks import Block
from streamclust.store.jobs import Job, Run
from streamclust.store.layers import Storage
from streamclust.store.lease import Lease
from streamclust.store.records import flattened
from streamclust.store.result_tables import ResultTables
from streamclust.store.summary import Summary
from streamclust.util.errors import DamagedStateError
from streamclust.util.streams import RowQueue


def rebuild(lease: Lease, run: Run) -> None:
    """Store the published run's Result anew, in one transaction."""
    job = lease.job
    plan = load_plan(run)
    summary = load_summary(job, run)
    with job.reading() as session:
        assignments, profiles = map(ResultTables(session, job).find, ("assignments", "profiles"))
    if not (assignments and profiles):
        raise DamagedStateError(
            "The job's stored state is damaged, and its result tables are gone too. "
            "Run it with --full-refresh, which gives new ids."
        )
    model = _model(job, profiles.sql, plan, summary, run.options)
    publication = flattened(load_publication(job, job.state()))
    sizes = []
    rows = 0
    with lease.commit("rebuild") as session:
        blobs.delete(session, run.id)
        for block in _blocks(job, run, assignments.sql, plan, list(summary.sizes)):
            session.put_blobs(blobs.packed_parts(run.id, rows, split_block(block)))
            sizes.append((rows, len(block["ids"])))
            rows += len(block["ids"])
        stored = StoredResult(model, sizes, Storage(), retired=[], exact=False, rebuilt=True)
        session.put_blobs(blobs.packed(run.id, Part.MODEL, 0, flattened(stored)))
        session.put_blobs(blobs.packed(run.id, Part.PUBLICATION, 0, publication))
        job.record(session, run, summary=replace(summary, replaced=None, base_run=None))


def _blocks(job: Job, run: Run, assignments: str, plan: Plan, known: list[int]) -> Iterator[Block]:
    """The assignments, hashed as a snapshot would. An unknown id counts as none."""
    database = job.database
    rows = f"{assignments} a"
    values = []
    if plan.key:
        plan = replace(plan, row_weight=None)  # a row that has left the source has none
        source = reopen_source(job, run, plan)
        fields = [field.column for field in plan.on(source.table, REFIT).fields]
        joined = Joined.of(job, plan, assignments, source, fields)
        database = joined.database
        assignments = joined.assignments
        rows = joined.rows(fields)
        plan = plan.on(joined.source, REFIT, copying=False)
        values = [f"s.{f.column.sql}" for f in plan.fields if f.column not in plan.key]
    identity = plan.identity()
    key = identity[: plan.key_width]
    pairs = zip(identity[-len(plan.copied) :], plan.copied, strict=True)
    values += [f"a.{a.sql} AS {s.sql}" for a, s in pairs]
    order = f"ORDER BY {listed(key, 'a')}"
    columns = list(dict.fromkeys(read.column.copied for read in plan.reads))
    held = TableSource.of_query(
        database, f"SELECT {', '.join(values)} FROM {rows} {order}", columns
    )
    numbers = [Column(name, "bigint", Kind.INTEGER) for name in ("id", "number")]
    row_number = "0" if plan.key else "row_number"
    query = (
        f"SELECT coalesce(cluster_id, 0) AS id, {row_number} AS number FROM {assignments} a {order}"
    )
    published = TableSource.of_query(database, query, numbers)
    ids = RowQueue(published.read(list(map(Read.exact, numbers))))
    for block in read_blocks(held, plan, run.options.batch_rows(len(plan.reads))):
        taken = ids.take(len(block.hashes))
        cluster_ids, row_numbers = (column.to_numpy() for column in taken.columns)
        yield block._asdict() | {
            "ids": np.where(np.isin(cluster_ids, known), cluster_ids, 0),
            "row_numbers": None if plan.key else row_numbers,
        }


def _model(job: Job, table: str, plan: Plan, summary: Summary, options: Options) -> Model:
    """A model without scores. The next run computes them from the rows and their published ids."""
    profiles = _profiles(job, table, plan, summary, options.budget.vocabulary)
    counts = profiles.counts
    notes = {"choice": summary.choice} if summary.choice else None
    rows = int(counts.sizes.sum())
    return Model(
        plan=plan.portable(),
        options=asdict(Parameters.of(options)),
        origin=origin_of(summary, counts),
        definition=Definition(counts.ids, profiles.vocabulary, rows, NO_SCORES, notes),
        profiles=profiles,
        labels=generate_labels(profiles, plan, {}),
        medians=None,
    )


def _profiles(job: Job, profiles: str, plan: Plan, summary: Summary, memory: int) -> Profiles:
    """Read the counts back from the result table named `profiles`."""
    kinds = {
        "cluster_id": Kind.INTEGER,
        "attribute": Kind.TEXT,
        "value": Kind.TEXT,
        "count": Kind.INTEGER,
    }
    columns = [Column(name, "", kind) for name, kind in kinds.items()]
    ids = np.array(sorted(summary.sizes), np.int64)
    query = f"SELECT * FROM {profiles} WHERE cluster_id IN ({', '.join(map(str, [0, *ids]))})"
    stored = TableSource.of_query(job.database, query, columns).read(list(map(Read.exact, columns)))
    types = {name: "string" if kind is Kind.TEXT else "int64" for name, kind in kinds.items()}
    empty = pa.schema(types).empty_table()
    rows = pa.concat_tables([empty, *(each.rename_columns(list(kinds)) for each in stored)])
    parts = []
    for place, field in enumerate(plan.fields):
        own = rows.filter(pc.equal(rows["attribute"], field.column.name))
        hashes = hash_text(own["value"].combine_chunks(), salt_of(field.column.name))
        own = own.set_column(1, "attribute", [np.full(len(own), place, np.int32)])
        parts.append(own.append_column("hash", [hashes]))
    rows = pa.concat_tables(parts).sort_by("cluster_id")
    words = rows.group_by(["hash", "attribute", "value"]).aggregate([("count", "sum")])
    builder = VocabularyBuilder(plan, memory)
    builder.add(words.rename_columns({"count_sum": "count"}))
    vocabulary, _ = builder.finish((0, np.inf))
    slots = np.searchsorted(ids, rows["cluster_id"].to_numpy())
    counts = ClusterCounts(
        ids=ids,
        sizes=np.array([summary.sizes[number] for number in ids], np.int64),
        widths=np.bincount(slots, minlength=len(ids)),
        items=vocabulary.codes(rows["hash"].to_numpy()),
        counts=rows["count"].to_numpy(),
    )
    return Profiles(vocabulary, counts)
