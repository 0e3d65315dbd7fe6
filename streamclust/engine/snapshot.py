"""The snapshot: the source, read once in key order and stored as blocks of item codes."""

import math
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from streamclust.algorithms.core.cursor import DataStats
from streamclust.engine.medians import sample_of
from streamclust.engine.progress import Reading
from streamclust.options import Options
from streamclust.source.base import Source
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import Block, decode
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary, VocabularyBuilder
from streamclust.store.blobs import Part, Reader
from streamclust.store.blocks import Blocks
from streamclust.util.errors import LimitError, UsageError

MAX_TRANSACTIONS = 4_000_000_000  # Occ has 32 bits


class PlanBroken(Exception):
    """A column holds more values than its first rows suggested, or is not as it was planned."""


@dataclass(frozen=True)
class Snapshot:
    plan: Plan
    vocabulary: Vocabulary
    blocks: Blocks
    filled: int  # rows with items

    @classmethod
    def load(cls, read: Reader, plan: Plan, reading: Reading) -> Self:
        vocabulary = Vocabulary(read(Part.VOCABULARY)["words"])
        return cls(plan.confirmed(), vocabulary, Blocks.of(read, reading.blocks), reading.filled)

    @cached_property
    def stats(self) -> DataStats:
        return self.vocabulary.stats(self.plan, self.blocks.rows, self.filled)

    def items(self, block: dict[str, Any]) -> tuple[Any, Any]:
        """The offsets and item codes of a block's ITEMS."""
        return decode(block["lengths"], block["codes"], self.vocabulary.codes(block["dictionary"]))


class Writer(Protocol):
    """Where a snapshot goes: a run's `Checkpoints`, or the temporary file of `tune`."""

    read: Reader

    def write(self, part: Part, number: int = 0, /, **content: Any) -> None: ...

    def advance(self, label: str, done: int, total: int | None, resumable: bool = True) -> None: ...

    def save(self, label: str, done: int, total: int | None) -> None: ...


class SnapshotBuilder:
    """A snapshot while it grows. It goes on from `reading`, and keeps that up to date."""

    def __init__(
        self, source: Source, plan: Plan, options: Options, reading: Reading, writer: Writer
    ) -> None:
        self.source, self.plan, self.reading, self.writer = source, plan, reading, writer
        self._options, self._total = options, None if plan.baskets else source.table.estimated_rows
        _check_rows(self._total or 0)
        source.check_key(plan.key)
        self._vocabulary = VocabularyBuilder(plan, options.budget.vocabulary)
        for _, block in Blocks.of(writer.read, reading.blocks).each(Part.DICTIONARY):
            self._vocabulary.add(block["words"])

    def read_rest(self) -> None:
        reading, size = self.reading, self._options.batch_size
        rest = read_blocks(self.source, self.plan, size, (reading.last_key, None), reading.rows)
        with closing(rest) as blocks:
            for block in blocks:
                # Numbered by position, so that `number // SHARD` does not depend on the batch size.
                number = max(reading.rows, reading.blocks[-1][0] + 1 if reading.blocks else 0)
                for part, content in parts_of(block, number).items():
                    self.writer.write(part, number, **content)
                self.add(number, outline_of(block, len(self.plan.key)), block.words)
                self.advance(resumable=bool(self.plan.key))

    def add(self, number: int, outline: dict[str, Any], words: pa.Table) -> None:
        """Count a block that has been written."""
        self._vocabulary.add(words)
        if self._vocabulary.breaks_plan:
            raise PlanBroken
        self._vocabulary.check_memory()
        reading = self.reading
        reading.blocks.append((number, outline["rows"]))
        reading.last_key = outline["last_key"]
        reading.rows += outline["rows"]
        reading.filled += outline["filled"]
        reading.longest = max(reading.longest, outline["longest"])
        _check_rows(reading.rows)

    def advance(self, resumable: bool) -> None:
        self.writer.advance("snapshot", self.reading.rows, self._total, resumable)

    def finish(self) -> tuple[Snapshot, list[str]]:
        """Number the items. Return the snapshot, and remarks on it."""
        reading, seen, remarks = self.reading, len(self._vocabulary), []
        vocabulary = self._vocabulary.finish(_support_range(self._options, reading.filled))
        self.writer.write(Part.VOCABULARY, words=vocabulary.words)
        blocks = Blocks.of(self.writer.read, reading.blocks)
        snapshot = Snapshot(self.plan.confirmed(), vocabulary, blocks, reading.filled)
        if len(vocabulary) < seen:
            self.writer.save("snapshot", reading.rows, reading.rows)
            offsets = (snapshot.items(block)[0] for _, block in blocks.ahead(Part.ITEMS))
            reading.filled = sum(int(np.count_nonzero(np.diff(each))) for each in offsets)
            remarks.append(
                f"{seen - len(vocabulary):,} of {seen:,} items were left out "
                "by --min-support or --max-support."
            )
        pa.default_memory_pool().release_unused()  # the passes need little from Arrow
        return replace(snapshot, filled=reading.filled), remarks


def parts_of(block: Block, number: int) -> dict[Part, dict[str, Any]]:
    """A block is stored in parts, so that a pass reads neither keys nor text."""
    dictionary = block.words["hash"].to_numpy()
    return {
        Part.KEYS: {"keys": block.keys},
        Part.HASHES: {"hashes": block.hashes, "details": block.details},
        Part.DICTIONARY: {"words": block.words, **sample_of(block.numbers, number)},
        Part.ITEMS: {"lengths": block.lengths, "codes": block.codes, "dictionary": dictionary},
    }


def outline_of(block: Block, key_width: int) -> dict[str, Any]:
    return {
        "rows": len(block.lengths),
        "filled": int(np.count_nonzero(block.lengths)),
        "longest": block.longest,
        "last_key": [column[-1].as_py() for column in block.keys.columns[:key_width]] or None,
    }


def check_baskets(plan: Plan, longest: int) -> None:
    if plan.baskets and longest == 1:
        raise UsageError(
            "No basket has two items. If one value or line lists several items, give the "
            "--separator, like ';' or ' '. If rows that share a value are one basket, name that "
            "column with --key."
        )


def _check_rows(rows: int) -> None:
    if rows > MAX_TRANSACTIONS:
        raise LimitError(
            f"The source has more than {MAX_TRANSACTIONS:,} transactions, which is the limit. "
            "Cluster a part of it with --where, and place the rest with predict."
        )


def _support_range(options: Options, transactions: int) -> tuple[float, float]:
    """The counts of the items to keep. A support is a share of the transactions, or a count."""
    low, high = options.min_support or 0, options.max_support or math.inf
    low, high = low * transactions if low < 1 else low, high * transactions if high <= 1 else high
    return low - 1e-6, high + 1e-6  # 7% of 100 is 7
