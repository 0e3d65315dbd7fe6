"""Which rows differ from those of the last result, by their keys and marks alone."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.engine.matching.keys import Aligned, Passed, align
from streamclust.engine.matching.pairs import Places
from streamclust.engine.result import Result
from streamclust.engine.row_sample import RowSample
from streamclust.source.base import Source
from streamclust.source.plan import Plan
from streamclust.source.reading import read_transactions
from streamclust.store.blobs import Part
from streamclust.store.blocks import Block, Place
from streamclust.store.layers import origins_of
from streamclust.util.arrays import Ints, Spans
from streamclust.util.threads import ahead

MOST_CHANGED = 0.2  # of the rows; beyond that, looking them up costs more than reading all
_TELLING_ROWS = 250_000  # from so many on, the share so far stands for the whole
_MOST_SOURCES = 16  # stored blocks from which a block takes its rows
_LISTED_AHEAD = 16  # blocks, so that the database goes on while rows are merged


class ReadEverything(Exception):
    """Reading only the changes would not be sure, or not be worth it."""


class Delta(NamedTuple):
    """A block of tonight's keys, in little space. A *stale* row is new or has a new mark."""

    place: Place
    positions: Spans  # in the last result
    origins: Spans  # where the other rows are stored
    ids: NDArray[Any]
    sample: RowSample  # of the other rows
    stale: Places
    keys: pa.Table  # of the stale rows
    replaced: Ints  # their origins; -1 for one that is new


class Gone(NamedTuple):
    """Rows of the last result whose keys are no longer there."""

    positions: Ints
    origins: Ints
    keys: pa.Table
    ids: NDArray[Any]


def compare(
    source: Source, plan: Plan, previous: Result, sample: RowSample, size: int
) -> Generator[Delta | Gone, None, None]:
    """`sample` is the last result's, and `size` the rows of a block."""
    carried = ["marks", "origins", "ids"]
    if plan.measures:
        carried.append("sampled")
    stale = 0
    telling = min(previous.blocks.rows, _TELLING_ROWS)
    with (
        closing(ahead(_listed(source, plan, size), _LISTED_AHEAD)) as news,
        closing(align(source, plan.key, news, _stored(previous, sample), carried)) as steps,
    ):
        for step in steps:
            if isinstance(step, Passed):
                place, block, rows = step
                keys = block["keys"].take(rows)
                ids = block["ids"][rows]
                yield Gone(place.start + rows, block["origins"][rows], keys, ids)
                continue
            delta = _delta(step, sample)
            if (stale := stale + len(delta.stale)) > MOST_CHANGED * max(delta.place.end, telling):
                raise ReadEverything
            if len(np.unique(delta.origins.firsts // size)) > _MOST_SOURCES:
                raise ReadEverything  # so few rows are left that their blocks would fill the memory
            yield delta


def _listed(source: Source, plan: Plan, size: int) -> Generator[tuple[Place, Block], None, None]:
    keys_only = replace(plan, fields=[], row_weight=None)
    start = 0
    with closing(read_transactions(source, keys_only, size)) as batches:
        for rows, starts, marks in batches:
            keys = rows.take(starts) if len(starts) < len(rows) else rows
            yield Place(start, start, len(starts)), {"keys": keys, "marks": marks}
            start += len(starts)


def _stored(previous: Result, sample: RowSample) -> Iterator[tuple[Place, Block]]:
    """`sampled` is a row's place in the sample, from 1."""
    blocks = previous.blocks.each(Part.KEYS, Part.MARKS, Part.IDS)
    for (place, block), origins in zip(blocks, origins_of(previous.blocks), strict=True):
        first, end = np.searchsorted(sample.positions, [place.start, place.end])
        sampled = np.zeros(place.rows, np.uint32)
        sampled[sample.positions[first:end] - place.start] = np.arange(first, end) + 1
        yield place, block | {"origins": origins, "sampled": sampled}


def _delta(aligned: Aligned, sample: RowSample) -> Delta:
    place, block, positions, before = aligned
    is_same = (block["marks"] == before["marks"]) & (positions >= 0)
    stale = np.flatnonzero(~is_same)
    origins = before["origins"].astype(np.int64, copy=False)
    sampled = before.get("sampled", stale[:0])
    rows = np.flatnonzero(sampled)
    rows = rows[is_same[rows]]
    return Delta(
        place,
        Spans.of(positions),
        Spans.of(origins),
        before["ids"],
        sample.take(sampled[rows] - 1)._replace(positions=place.start + rows),
        stale,
        block["keys"].take(stale),
        np.where(positions[stale] >= 0, origins[stale], -1),
    )
