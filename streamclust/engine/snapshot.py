"""The snapshot: the source, read once in key order and stored as blocks of item codes."""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.core.batches import take, unlabelled
from streamclust.algorithms.core.cursor import Batch, DataStats
from streamclust.engine.loading import load_snapshot
from streamclust.engine.progress import Reading, StoredSnapshot
from streamclust.engine.row_sample import SPARE, Floats, RowSample, sample_rate
from streamclust.engine.weighting import Weighting
from streamclust.options import Options
from streamclust.source.base import Source
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import Encoded
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary, VocabularyBuilder
from streamclust.store.blobs import Part
from streamclust.store.blocks import Block, Blocks, Place
from streamclust.store.items import decode
from streamclust.store.layers import Picker, split
from streamclust.store.reader import BlobReader
from streamclust.store.records import flattened
from streamclust.util.arrays import Ints
from streamclust.util.errors import LimitError, UsageError
from streamclust.util.streams import release_unused
from streamclust.util.threads import ahead

MAX_TRANSACTIONS = 4_000_000_000  # Occ has 32 bits


class PlanBroken(Exception):
    """A column holds more values than its first rows suggested, or is not as it was planned."""


class Drawn(NamedTuple):
    """At least one row of a block. All have items."""

    place: Place
    rows: Ints  # counted from the block's first
    batch: Batch
    numbers: Floats  # by row, and by column of `plan.measures`; NaN where they are unknown
    draws: Floats


@dataclass(frozen=True)
class Snapshot:
    plan: Plan
    vocabulary: Vocabulary
    blocks: Blocks
    filled: int  # rows with items
    left_out: pa.Table  # the words that --min-support and --max-support keep out of the vocabulary
    kept_sample: RowSample

    @classmethod
    def load(cls, read: BlobReader, plan: Plan, reading: Reading) -> Self:
        return cls.of(load_snapshot(read, plan), read, plan, reading)

    @classmethod
    def of(cls, stored: StoredSnapshot, read: BlobReader, plan: Plan, reading: Reading) -> Self:
        blocks = reading.storage.blocks(read, reading.blocks)
        vocabulary = Vocabulary(stored.words)
        plan = vocabulary.with_flags(plan.confirmed())
        return cls(plan, vocabulary, blocks, reading.filled, stored.left_out, stored.sample)

    @cached_property
    def numbers(self) -> RowSample:
        return RowSample.joined([self.kept_sample], sample_rate(self.blocks.rows, self.plan))

    @cached_property
    def stats(self) -> DataStats:
        return self.vocabulary.stats(self.plan, self.blocks.rows, self.filled)

    @cached_property
    def list_items(self) -> int:
        """How many items all baskets and lists have together, or lines all customers."""
        if survey := self.plan.survey:
            return survey.lines
        stats = self.stats
        kept = stats.counts[stats.multivalued[stats.attributes]].sum()
        return int(kept + self.left_out["count"].to_numpy().sum())

    def items(self, block: Block) -> tuple[Ints, NDArray[np.uint32]]:
        """The offsets and item codes of a block's ITEMS."""
        return decode(block, self.vocabulary.codes)

    @cached_property
    def weighting(self) -> Weighting | None:
        if not self.plan.row_weight:
            return None
        return Weighting.of(block["row_weights"] for _, block in self.blocks.each(Part.ROW_WEIGHTS))

    def choose(self, places: Sequence[Place], wanted: int) -> dict[Place, RowSample]:
        """About so many rows of these blocks, evenly spread. A heavy row can come several times."""
        rate = wanted * self.blocks.rows / self.filled / sum(place.rows for place in places)
        if not (weighting := self.weighting):
            return {place: self._among(place, rate) for place in places}
        by_weight = min(rate * self.blocks.rows, weighting.rows) / weighting.total
        chosen = {}
        for place, block in replace(self.blocks, places=places).each(Part.ROW_WEIGHTS):
            rows = self._among(place, 1)
            weights = block["row_weights"][rows.positions - place.start]
            chosen[place] = rows.by_weight(weights * by_weight)
        return chosen

    def _among(self, place: Place, rate: float) -> RowSample:
        if len(self.numbers.positions):
            return self.numbers.between(place.start, place.end).below(rate)
        return RowSample.by_position(self.plan, place.start, place.rows, rate)

    def draw(self, chosen: Mapping[Place, RowSample]) -> Iterator[Drawn]:
        """Those of the chosen rows that have items."""
        picker = Picker(self.blocks, Part.ITEMS)
        for place, sample in chosen.items():
            rows = sample.positions - place.start
            if not len(rows):
                continue
            batch = unlabelled(*self.items(picker.take(place, rows)))
            if len(filled := np.flatnonzero(np.diff(batch.offsets))):
                kept = sample.take(filled)
                yield Drawn(place, rows[filled], take(batch, filled), kept.values, kept.draws)


class Writer(Protocol):
    """Where a snapshot goes: a run's `Checkpoints`, or the temporary file of `tune`."""

    read: BlobReader

    def write(self, part: Part, number: int = 0, /, **content: Any) -> None: ...

    def pack(self, number: int, parts: Mapping[Part, dict[str, Any]]) -> dict[int, pa.Buffer]: ...

    def put(self, packed: dict[int, pa.Buffer]) -> None: ...

    def advance(self, label: str, done: int, total: int | None, resumable: bool = True) -> None: ...

    def save(self, label: str, done: int, total: int | None) -> None: ...


class SnapshotBuilder:
    """A snapshot while it grows. It goes on from `reading`, and keeps that up to date."""

    def __init__(
        self, source: Source, plan: Plan, options: Options, reading: Reading, writer: Writer
    ) -> None:
        self.source = source
        self.plan = plan
        self.reading = reading
        self.writer = writer
        self.options = options
        self._total = None if plan.baskets else source.table.estimated_rows
        check_rows(self._total or 0)
        self.vocabulary = VocabularyBuilder(plan, options.budget.vocabulary)
        self.samples = [RowSample.empty(plan)]
        for place, block in Blocks.of(writer.read, reading.blocks).each(Part.DICTIONARY):
            self._count(place.start, block)

    def read_rest(self) -> None:
        with closing(ahead(self._packed_rest(), 8)) as blocks:
            for number, packed, outline, dictionary in blocks:
                self.writer.put(packed)
                self.add(number, outline, dictionary)
                self.advance(resumable=bool(self.plan.key))

    def _packed_rest(self) -> Generator[tuple[int, Any, Any, Any], None, None]:
        reading = self.reading
        plan = self.plan
        start = reading.rows
        number = reading.blocks[-1][0] if reading.blocks else -1
        size = self.options.batch_rows(len(plan.reads))
        bounds = (reading.last_key, None)
        with closing(read_blocks(self.source, plan, size, bounds, start)) as blocks:
            for block in blocks:
                # Numbered by position, so that `number // SHARD` does not depend on the batch size.
                number = max(start, number + 1)
                parts = parts_of(block, plan, start)
                packed = self.writer.pack(number, parts)
                yield number, packed, outline_of(block, len(plan.key)), parts[Part.DICTIONARY]
                start += len(block.lengths)

    def add(self, number: int, outline: dict[str, Any], dictionary: dict[str, Any]) -> None:
        """Count a block that has been written."""
        self._count(self.reading.rows, dictionary)
        if self.vocabulary.breaks_plan:
            raise PlanBroken
        self.vocabulary.check_memory()
        reading = self.reading
        reading.blocks.append((number, outline["rows"]))
        reading.last_key = outline["last_key"]
        reading.rows += outline["rows"]
        reading.filled += outline["filled"]
        reading.longest = max(reading.longest, outline["longest"])
        reading.densest = max(reading.densest, outline["density"])
        check_rows(reading.rows)

    def advance(self, resumable: bool) -> None:
        self.writer.advance("snapshot", self.reading.rows, self._total, resumable)

    def finish(self, defined: Vocabulary | None = None) -> tuple[Snapshot, list[str]]:
        """Number the items. Return the snapshot, and remarks on it.

        Items that are `defined` by a model which holds still are never left out.
        """
        reading = self.reading
        remarks = []
        support = _support_range(self.options, reading.filled)
        vocabulary, left_out = self.vocabulary.finish(support, defined)
        sample = RowSample.joined(self.samples, sample_rate(reading.rows, self.plan, SPARE))
        stored = StoredSnapshot(
            vocabulary.words, left_out, reading.filled, reading.densest, reading.stamp, sample
        )
        self.writer.write(Part.VOCABULARY, **flattened(stored))
        snapshot = Snapshot.of(stored, self.writer.read, self.plan, reading)
        if len(left_out):
            self.writer.save("snapshot", reading.rows, reading.rows)
            offsets = (snapshot.items(block)[0] for _, block in snapshot.blocks.ahead(Part.ITEMS))
            reading.filled = sum(int(np.count_nonzero(np.diff(each))) for each in offsets)
            remarks.append(
                f"{len(left_out):,} of {len(left_out) + len(vocabulary):,} items were left out "
                "by --min-support or --max-support."
            )
        release_unused()  # the passes need little from Arrow
        return replace(snapshot, filled=reading.filled), remarks

    def _count(self, start: int, dictionary: dict[str, Any]) -> None:
        self.vocabulary.add(dictionary["words"])
        if self.plan.measures:
            sample = RowSample.from_blob(dictionary, self.plan)
            self.samples.append(sample._replace(positions=sample.positions + start))
            if sample.rate < self.samples[0].rate * 0.7:  # so they hold under half as much again
                self.samples = [RowSample.joined(self.samples)]


def parts_of(block: Encoded, plan: Plan, start: int) -> dict[Part, dict[str, Any]]:
    """A block is stored in parts, so that a pass reads neither keys nor text."""
    rate = sample_rate(max(start + len(block.lengths), plan.rows_seen), plan, SPARE)
    sample = RowSample.of(block, plan, start, rate)
    return split(block.stored()) | {Part.DICTIONARY: {"words": block.words, **sample.to_blob()}}


def outline_of(block: Encoded, key_width: int) -> dict[str, Any]:
    return {
        "rows": len(block.lengths),
        "filled": int(np.count_nonzero(block.lengths)),
        "longest": block.longest,
        "density": density_of(block.stored()),
        "last_key": [column[-1].as_py() for column in block.keys.columns[:key_width]] or None,
    }


def density_of(block: dict[str, Any]) -> float:
    """Items for each row. A few long rows at the end of a table say little."""
    return len(block["codes"]) / max(len(block["lengths"]), 512)


def check_baskets(plan: Plan, longest: int) -> None:
    if plan.baskets and longest == 1:
        raise UsageError(
            "No basket has two items. If one value or line lists several items, give the "
            "--separator, like ';' or ' '. If rows that share a value are one basket, name that "
            "column with --key."
        )


def check_rows(rows: int) -> None:
    if rows > MAX_TRANSACTIONS:
        raise LimitError(
            f"The source has more than {MAX_TRANSACTIONS:,} transactions, which is the limit. "
            "Cluster a part of it with --where, and place the rest with predict."
        )


def _support_range(options: Options, transactions: int) -> tuple[float, float]:
    """The counts of the items to keep. A support is a share of the transactions, or a count."""
    low = options.min_support or 0
    high = options.max_support or math.inf
    low = low * transactions if low < 1 else low
    high = high * transactions if high <= 1 else high
    return low - 1e-6, high + 1e-6  # 7% of 100 is 7
