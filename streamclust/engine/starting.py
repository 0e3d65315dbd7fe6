"""How a fit from nothing begins.

`auto` is fitted to a sample if the rows are many or weighted. Where the database can hand over that
sample alone, the fit runs while all rows are being read. That only saves time: the snapshot gives
the same sample.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.algorithms.auto.auto import Auto
from streamclust.algorithms.base import Algorithm, Arrays, Parameters, State
from streamclust.algorithms.core import batches
from streamclust.databases.catalog import Column, Form
from streamclust.engine.cursor import BlockCursor
from streamclust.engine.executor import Executor
from streamclust.engine.row_sample import repeated
from streamclust.engine.sample_fit import SampleFit, rate_of, sampled
from streamclust.engine.weighing import weightless
from streamclust.options import Options
from streamclust.source.base import Source
from streamclust.source.encoding import encode
from streamclust.source.plan import Plan
from streamclust.source.reading import SourceRows
from streamclust.source.sampling import draws_of, is_large, numbering_key, sample_rate
from streamclust.source.vocabulary import VocabularyBuilder
from streamclust.store.items import decode
from streamclust.util.errors import StreamclustError
from streamclust.util.threads import in_background

_REPORT_EVERY_SECONDS = 0.1


class HeadStart(NamedTuple):
    """A fit that was begun before the rows were read."""

    rate: float  # of its sample
    fit: SampleFit


class _Abandoned(Exception):
    """The run has ended, and needs no fit."""


def start_anew(
    algorithm: Algorithm[Any],
    cursor: BlockCursor,
    executor: Executor,
    head_start: Future[HeadStart | None] | None = None,
) -> State[Any]:
    snapshot = cursor.snapshot
    plan = snapshot.plan
    weighting = snapshot.weighting
    if not isinstance(algorithm, Auto) or not (weighting or _is_sampled(plan, cursor.stats.rows)):
        return executor.start(algorithm, cursor)
    total = weighting.total if weighting else cursor.stats.rows
    if not total:
        raise weightless(snapshot)
    rate = rate_of(snapshot, total)
    while head_start and wait([head_start], _REPORT_EVERY_SECONDS).not_done:
        cursor.report(0)
    if head_start and (begun := head_start.result()) and begun.rate == rate:
        fit = begun.fit
    elif len((rows := sampled(snapshot, rate)).labels):
        stands_for = weighting.rows if weighting else total
        parameters = algorithm.parameters
        fit = SampleFit.of(rows, snapshot.vocabulary, plan, parameters, stands_for, algorithm.step)
    elif weighting:
        raise weightless(snapshot)
    else:
        return executor.start(algorithm, cursor)
    if not weighting and fit.state.features.clusters < (algorithm.parameters.clusters or 0):
        return executor.start(algorithm, cursor)  # it looks among all rows for more kinds
    return fit.followed_by(algorithm, snapshot)


@contextmanager
def starting_early(
    source: Source, plan: Plan, options: Options
) -> Iterator[Future[HeadStart | None] | None]:
    """None if there can be no head start, or no core or memory is spare for it."""
    key = numbering_key(plan.key)
    is_worth_it = _is_sampled(plan, source.table.estimated_rows or 0)
    is_worth_it &= options.budget.allows_head_start
    is_weighed_in_sql = not plan.row_weight or plan.row_weight.read.form is Form.NUMBER
    # How much a --min-size in rows is depends on whether all weights are whole.
    is_sized = not (plan.row_weight and (options.min_size or 0) >= 1)
    if not (key and options.algorithm == "auto" and is_worth_it and is_weighed_in_sql and is_sized):
        yield None
        return
    is_over = threading.Event()
    with in_background(partial(_fit_early, source, plan, key, options, is_over)) as head_start:
        try:
            yield head_start
        finally:
            is_over.set()


def _is_sampled(plan: Plan, rows: int) -> bool:
    """Baskets are not, since most of their items are too rare for a sample."""
    return not any(plan.multivalued) and is_large(rows, len(plan.fields))


def _fit_early(
    source: Source, plan: Plan, key: Column, options: Options, is_over: threading.Event
) -> HeadStart | None:
    def step(name: str, compute: Callable[[], Arrays], replaces: str = "") -> Arrays:
        if is_over.is_set():
            raise _Abandoned
        return compute()

    # Whatever is wrong with the source, the snapshot meets it too.
    with suppress(StreamclustError, _Abandoned):
        extent = source.extent(key, *plan.weight_columns)
        if not (0 < extent.total < np.inf and _is_sampled(plan, extent.rows)):
            return None
        rate = sample_rate(extent.total, len(plan.fields))
        drawn = source.sample(key, extent.lowest, rate, *plan.weight_columns)
        with closing(drawn.read(plan.reads, rows=options.batch_rows(len(plan.reads)))) as chunks:
            encoded = (encode(SourceRows(each, np.arange(len(each))), plan) for each in chunks)
            blocks = [block._replace(numbers=pa.table({})) for block in encoded]
        if not any(len(block.codes) for block in blocks):
            return None
        builder = VocabularyBuilder(plan, options.budget.vocabulary)
        for block in blocks:
            builder.add(block.words)
        vocabulary, _ = builder.finish((0, np.inf))
        decoded = (decode(block.stored(), vocabulary.codes) for block in blocks)
        rows = batches.join([batches.unlabelled(*each) for each in decoded])
        keys = np.concatenate([block.keys.column(0).to_numpy() for block in blocks])
        weights = np.ones(len(keys))
        if plan.row_weight:
            weights = np.concatenate([block.stored()["row_weights"] for block in blocks])
        order = np.argsort(keys)
        order = order[np.diff(rows.offsets)[order] > 0]
        chosen = order[repeated(draws_of(keys[order], extent.lowest), rate * weights[order])]
        rows = batches.take(rows, chosen)
        fit = SampleFit.of(rows, vocabulary, plan, Parameters.of(options), extent.total, step)
        return HeadStart(rate, fit)
    return None
