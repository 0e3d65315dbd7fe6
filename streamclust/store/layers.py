"""Rows that runs share. A night stores only the rows that differ from those of a *base* run.

The base's rows and the night's own are two *layers*, each in key order. Counting through both gives
each stored row a number, its *origin*, and a block's LAYOUT lists the origins of its rows.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.store.blobs import Part
from streamclust.store.blocks import Block, Blocks, Place
from streamclust.store.items import Piece
from streamclust.store.reader import BlobReader
from streamclust.util.arrays import Ints, Spans, offsets_of

ROW_PARTS = {
    Part.KEYS: ("keys",),
    Part.HASHES: ("hashes", "details"),
    Part.MARKS: ("marks",),
    Part.ITEMS: ("lengths", "codes", "dictionary"),
    Part.ROW_WEIGHTS: ("row_weights",),
}
_BY_ROW = {"hashes", "details", "marks", "lengths", "row_weights"}

Sizes = Sequence[Sequence[int]]  # each block's number and rows


class Storage(NamedTuple):
    """Where a run's rows are."""

    base: int | None = None  # the run that stored most of them; None if this one stored all
    base_blocks: Sizes = ()
    own_blocks: Sizes = ()
    nights: int = 0  # since the base

    def blocks(self, read: BlobReader, sizes: Sizes) -> Blocks:
        layered = _LayeredReader(read.fetch, read.run, self, cache=read.cache)
        return Blocks.of(layered if self.base else read, sizes)


def layers_of(blocks: Blocks) -> list[Blocks]:
    """The base's rows, and then any of the run's own."""
    return blocks.read.layers if isinstance(blocks.read, _LayeredReader) else [blocks]


def origins_of(blocks: Blocks) -> Iterator[Ints]:
    if isinstance(blocks.read, _LayeredReader):
        return (Spans(**layout).numbers() for _, layout in blocks.each(Part.LAYOUT))
    return (np.arange(place.start, place.end) for place in blocks.places)


@dataclass(frozen=True)
class _LayeredReader(BlobReader):
    storage: Storage

    @property
    def layers(self) -> list[Blocks]:
        own = BlobReader(self.fetch, self.run, cache=self.cache)
        base = replace(own, run=self.storage.base or 0)
        return [Blocks.of(base, self.storage.base_blocks), Blocks.of(own, self.storage.own_blocks)]

    def each(self, blocks: Sequence[int], *parts: Part) -> Generator[Block, None, None]:
        if not (shared := ROW_PARTS.keys() & parts):
            yield from super().each(blocks, *parts)
            return
        stack = Stack(Layer.stored(layer, shared) for layer in self.layers)
        for block in super().each(blocks, Part.LAYOUT, *set(parts) - shared):
            yield block | stack.take(Spans(block["firsts"], block["sizes"]))


class Picker:
    """Reads some rows of one block after another, and only the stored blocks that hold them."""

    def __init__(self, blocks: Blocks, *parts: Part) -> None:
        self._stack = Stack(Layer.stored(layer, parts) for layer in layers_of(blocks))
        self._indices = {place: index for index, place in enumerate(blocks.places)}
        is_layered = isinstance(blocks.read, _LayeredReader)
        self._layouts = Layer.stored(blocks, [Part.LAYOUT]) if is_layered else None

    def take(self, place: Place, rows: Ints) -> Block:
        """At least one row, counted from the block's first."""
        if self._layouts is None:
            return self._stack.take(Spans.of(place.start + rows))
        firsts, sizes = Spans(**self._layouts.load(self._indices[place]))
        starts = offsets_of(sizes)
        spans = np.searchsorted(starts, rows, side="right") - 1
        return self._stack.take(Spans.of(firsts[spans] + rows - starts[spans]))


class Layer(NamedTuple):
    rows: Sequence[int]  # of each block
    load: Callable[[int], Block]

    @classmethod
    def stored(cls, blocks: Blocks, parts: Iterable[Part]) -> "Layer":
        """Blocks that are asked for one after the other share queries."""
        following = -1
        coming = iter(list[tuple[Place, Block]]())

        @lru_cache(maxsize=2)
        def load(index: int) -> Block:
            nonlocal following, coming
            if index != following:
                coming = replace(blocks, places=blocks.places[index:]).each(*parts)
            following = index + 1
            return next(coming)[1]

        return cls([place.rows for place in blocks.places], load)


class Stack:
    """Layers, from which rows are taken by their origins."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        blocks = [(each.load, *block) for each in layers for block in enumerate(each.rows)]
        self._loads = [(load, index) for load, index, _ in blocks]
        self.bounds = offsets_of(np.array([rows for *_, rows in blocks], np.int64))

    def take(self, origins: Spans) -> Block:
        """At least one row. Memory holds all the blocks that they come from."""
        (firsts, sizes), sources = self._cut(origins)
        parts = []
        places = np.empty_like(firsts)
        done = 0
        for source in np.unique(sources).tolist():
            (load, index) = self._loads[source]
            own = np.flatnonzero(sources == source)
            rows = firsts[own] - self.bounds[source]
            low = int(rows.min())
            high = int((rows + sizes[own]).max())
            parts.append(_Share(load(index), slice(low, high), own, Spans(rows, sizes[own])))
            places[own] = done + rows - low
            done = done + high - low
        rows = slice(None) if len(places) == 1 else Spans(places, sizes).numbers()
        taken = Block()
        for name in parts[0].block.keys() & _BY_ROW:
            taken[name] = np.concatenate([part.block[name][part.within] for part in parts])[rows]
        if "keys" in parts[0].block:
            keys = pa.concat_tables(part.block["keys"][part.within] for part in parts)
            taken["keys"] = keys if len(places) == 1 else keys.take(rows)
        if "lengths" in taken:
            targets = offsets_of(
                np.add.reduceat(taken["lengths"], offsets_of(sizes)[:-1], dtype=int)
            )
            taken["pieces"] = [part.piece(targets) for part in parts]
        return taken

    def _cut(self, origins: Spans) -> tuple[Spans, Ints]:
        """The same origins in spans that stay within a block, and the block of each."""
        starts = origins.firsts
        ends = origins.firsts + origins.sizes
        first, last = (np.searchsorted(self.bounds, at, "right") - 1 for at in (starts, ends - 1))
        sources = Spans(first, last + 1 - first).numbers()
        counts = last + 1 - first
        starts = np.maximum(starts.repeat(counts), self.bounds[sources])
        ends = np.minimum(ends.repeat(counts), self.bounds[sources + 1])
        return Spans(starts, ends - starts), sources


class _Share(NamedTuple):
    """What one stored block gives to the rows that are taken."""

    block: Block
    within: slice  # all its rows lie here
    own: Ints  # which of the spans are its own
    rows: Spans

    def piece(self, targets: Ints) -> Piece:
        block = self.block
        (firsts, sizes) = self.rows
        if "offsets" not in block:  # the next rows may well come from the same block
            block["offsets"] = offsets_of(block["lengths"])
        starts = block["offsets"][firsts]
        ends = block["offsets"][firsts + sizes]
        return Piece(block["codes"], block["dictionary"], starts, ends - starts, targets[self.own])


def split(block: Block) -> dict[Part, Block]:
    """A block's rows in the parts in which they are stored. It may lack marks and weights."""
    present = (part for part, names in ROW_PARTS.items() if names[0] in block)
    return {part: {name: block[name] for name in ROW_PARTS[part]} for part in present}
