"""The cursor over a run's stored blocks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamclust.algorithms.core.batches import relabelled
from streamclust.algorithms.core.cursor import UNASSIGNED, Batch, DataStats, Labels
from streamclust.engine.work import Work
from streamclust.source.encoding import decode
from streamclust.source.vocabulary import Vocabulary
from streamclust.store.blobs import Part, Reader
from streamclust.util.streams import ahead


class Place(NamedTuple):
    """Where a block lies."""

    number: int
    start: int
    rows: int


Blocks = Generator[tuple[Place, dict[str, Any]], None, None]


class Visit(NamedTuple):
    place: Place
    batch: Batch
    stored: Labels | None  # the labels as the database has them, if it has any


@dataclass(frozen=True)
class Decoder:
    """All that it takes, beside a block's blobs, to make a batch of it in this pass."""

    vocabulary: Vocabulary
    swept: bool  # whether a pass has stored labels
    relabel: Labels | None
    carried: Labels | None  # on a later night, the slot of each published id
    freeze: bool

    @classmethod
    def of(cls, work: Work) -> Self:
        warm = work.progress.warm
        return cls(
            work.vocabulary,
            swept=bool(work.progress.history),
            relabel=work.relabel,
            carried=_slots_by_id(carried_ids(work)) if warm else None,
            freeze=warm and work.options.freeze,
        )

    @property
    def label_parts(self) -> set[Part]:
        """Where the labels come from."""
        if self.swept:
            return {Part.LABELS}
        return set() if self.carried is None else {Part.BEFORE}

    def visits(self, read: Reader, places: Sequence[Place]) -> Generator[Visit, None, None]:
        parts = self.label_parts | ({Part.BEFORE} if self.freeze else set())
        return (self._visit(*found) for found in _blocks(read, places, Part.ITEMS, *parts))

    def _visit(self, place: Place, block: dict[str, Any]) -> Visit:
        canonical = self.vocabulary.codes(block["dictionary"])
        offsets, codes = decode(block["lengths"], block["codes"], canonical)
        labels, stored = self.labels(block, place)
        pinned = np.zeros(place.rows, np.bool_)
        if self.carried is not None:
            # An unchanged row can lose its last item to --min-support.
            filled = offsets[1:] > offsets[:-1]
            labels[~filled] = UNASSIGNED
            if self.freeze:
                pinned = filled & (self.carried.take(block["carried"]) != UNASSIGNED)
        return Visit(place, Batch(place.start, offsets, codes, labels, pinned), stored)

    def labels(self, block: dict[str, Any], place: Place) -> tuple[Labels, Labels | None]:
        """A block's labels now, and as stored."""
        if self.swept:
            stored = block["slots"].astype(np.int32) - 1
            now = stored.copy() if self.relabel is None else relabelled(stored, self.relabel)
            return now, stored
        if self.carried is None:
            return np.full(place.rows, UNASSIGNED, np.int32), None
        return self.carried.take(block["carried"]), None


class BlockCursor:
    """Reads and decodes the next blocks on another thread while the algorithm works."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._places = places_of(work)
        self._decoder = Decoder.of(work)

    @property
    def stats(self) -> DataStats:
        return self._work.stats

    def __iter__(self) -> Iterator[Batch]:
        with closing(self.visits()) as visits:
            for place, batch, _ in visits:
                yield batch
                self._work.pace.report("start", place.start + place.rows, self._work.progress.rows)

    def visits(self, first: int = 0) -> Generator[Visit, None, None]:
        return ahead(self._decoder.visits(self._work.read, self._places[first:]))


def stored_blocks(work: Work, *parts: Part) -> Blocks:
    """These parts of every block, read on another thread."""
    return ahead(_blocks(work.read, places_of(work), *parts))


def _blocks(read: Reader, places: Sequence[Place], *parts: Part) -> Blocks:
    yield from zip(places, read.each([place.number for place in places], *parts), strict=True)


def places_of(work: Work) -> list[Place]:
    places, start = [], 0
    for number, rows in work.progress.blocks:
        places.append(Place(number, start, rows))
        start += rows
    return places


def carried_ids(work: Work) -> NDArray[np.int64]:
    """The published ids in the order of their slots, which is their age."""
    assert work.previous
    features = work.previous.features
    ids: NDArray[np.int64] = features["ids"][features["sizes"] > 0]
    return ids


def _slots_by_id(ids: NDArray[np.int64]) -> Labels:
    slots = np.full(ids.max(initial=0) + 1, UNASSIGNED, np.int32)
    slots[ids] = np.arange(len(ids))
    return slots
