"""On a worker: sweeping one shard from the state at the start of its round."""

import threading
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.base import Algorithm, State
from streamclust.algorithms.core.features import Difference
from streamclust.databases.catalog import Table
from streamclust.engine.cursor import Decoder, Place
from streamclust.engine.model import Model
from streamclust.engine.pace import Pace
from streamclust.engine.parallel.ticket import Ticket
from streamclust.engine.passes import algorithm_of
from streamclust.engine.settings import options_of
from streamclust.engine.summary import Observer
from streamclust.engine.work import Work
from streamclust.source.encoding import narrow
from streamclust.source.plan import Plan
from streamclust.store import blobs
from streamclust.store.lease import Lease
from streamclust.util.errors import BusyError


class Round(NamedTuple):
    """Names a checkpoint."""

    ticket: Ticket
    passes: int
    position: int
    table: Table  # a pass does not read it, so it may be away


class Swept(NamedTuple):
    labels: dict[int, NDArray[Any]]  # slot + 1, for each block whose labels changed
    difference: Difference
    moved: int
    tally: dict[str, float]


class _Outset(NamedTuple):
    algorithm: Algorithm
    state: State
    decoder: Decoder


# A worker loads each round's checkpoint once, for all its shards.
_outsets: dict[Round, _Outset] = {}
_loading = threading.Lock()


def sweep_shard(turn: Round, places: list[Place]) -> Swept:
    """Writes nothing, so Dask may run it any number of times."""
    with turn.ticket.redeemed() as lease:
        algorithm, outset, decoder = _outset(turn, lease)
        read = blobs.Reader(lease.reading, turn.ticket.run)
        notes: dict[str, Any] = deepcopy(outset.notes) | {"tally": {}}
        state = replace(outset, features=outset.features.copy(), notes=notes)
        labels, moved = {}, 0
        for place, batch, stored in decoder.visits(read, places):
            state.apply_presets(batch)
            moved += int(algorithm.sweep(state, batch))
            if stored is None or not np.array_equal(stored, batch.labels):
                labels[place.number] = narrow(batch.labels + 1)
    return Swept(labels, state.features.since(outset.features), moved, state.notes["tally"])


def _outset(turn: Round, lease: Lease) -> _Outset:
    with _loading:
        if turn not in _outsets:
            _outsets.clear()
            _outsets[turn] = _load(turn, lease)
        return _outsets[turn]


def _load(turn: Round, lease: Lease) -> _Outset:
    job, job_state = lease.job, lease.job.state()
    over = BusyError(f"Job {job.name!r} has moved on since this round began. Run again.")
    run = job_state.pending
    if not run or not run.plan or run.id != turn.ticket.run:
        raise over
    warm = job_state.published and not run.full_refresh
    previous = Model.load(job, job_state.published) if job_state.published and warm else None
    plan, pace = Plan.from_json(run.plan), Pace(Observer(), None)
    work = Work(lease, run, options_of(run), turn.table, plan, previous, pace)
    work.restore()
    reached = len(work.progress.history), work.progress.position
    if not work.state or reached != (turn.passes, turn.position):
        raise over
    return _Outset(algorithm_of(work), work.state, Decoder.of(work))
