"""The snapshot: the source, read once in key order, stored as blocks."""

import math
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.engine.cursor import BlockCursor
from streamclust.engine.work import Progress, Work
from streamclust.options import Options
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import Block
from streamclust.source.plan import Plan
from streamclust.source.reading import check_keys
from streamclust.source.vocabulary import VocabularyBuilder
from streamclust.store.blobs import Part
from streamclust.util.errors import LimitError, RefusedError, UsageError

MAX_TRANSACTIONS = 4_000_000_000  # Occ has 32 bits


class PlanBroken(Exception):
    """A column holds more values than its first rows suggested, or is not as it was planned."""


def take_snapshot(work: Work) -> VocabularyBuilder:
    database, plan, progress = work.lease.job.database, work.plan, work.progress
    if not plan.key:  # there is no telling where it stopped
        progress = work.progress = Progress(remarks=progress.remarks)
    tally = restore_tally(work)
    total = None if plan.baskets else work.table.estimated_rows
    source = read_blocks(
        database,
        work.table,
        plan,
        work.options.batch_size,
        progress.last_key,
        position=progress.rows,
    )
    with closing(source) as blocks:
        for block in blocks:
            # Numbered by position, so that `number // SHARD` does not depend on the batch size.
            number = max(progress.rows, progress.blocks[-1][0] + 1 if progress.blocks else 0)
            for part, content in parts_of(block).items():
                work.write(part, number, **content)
            count_block(work, tally, number, outline_of(block, len(plan.key)), block.words)
            work.advance("snapshot", progress.rows, total, resumable=bool(plan.key))
    return tally


def restore_tally(work: Work) -> VocabularyBuilder:
    """The vocabulary so far, once the source has been found fit to read."""
    if not work.plan.baskets:
        check_rows(work.table.estimated_rows or 0)
    check_keys(work.lease.job.database, work.table, work.plan)
    tally = VocabularyBuilder(work.plan, work.budget.vocabulary)
    for block in work.read.each([number for number, _ in work.progress.blocks], Part.WORDS):
        tally.add(block["words"])
    return tally


def parts_of(block: Block) -> dict[Part, dict[str, Any]]:
    """A block is stored in parts, so that a pass reads neither keys nor text."""
    dictionary = block.words["hash"].to_numpy()
    return {
        Part.KEYS: {"keys": block.keys},
        Part.HASHES: {"hashes": block.hashes, "details": block.details},
        Part.WORDS: {"words": block.words},
        Part.ITEMS: {"lengths": block.lengths, "codes": block.codes, "dictionary": dictionary},
    }


def outline_of(block: Block, key_width: int) -> dict[str, Any]:
    return {
        "rows": len(block.lengths),
        "filled": int(np.count_nonzero(block.lengths)),
        "longest": int(block.lengths.max()),
        "last_key": [column[-1].as_py() for column in block.keys.columns[:key_width]] or None,
    }


def count_block(
    work: Work, tally: VocabularyBuilder, number: int, outline: dict[str, Any], words: Any
) -> None:
    """Add a stored block to the run."""
    tally.add(words)
    if tally.breaks_plan:
        raise PlanBroken
    tally.check_memory()
    progress = work.progress
    progress.blocks.append((number, outline["rows"]))
    progress.last_key = outline["last_key"]
    progress.rows += outline["rows"]
    progress.filled += outline["filled"]
    progress.longest = max(progress.longest, outline["longest"])
    check_rows(progress.rows)


def finish_snapshot(work: Work, tally: VocabularyBuilder) -> None:
    """Number the items, and let the guards look at what was read."""
    progress, options = work.progress, work.options
    if not work.previous or work.run.full_refresh:
        check_baskets(work.plan, progress.longest)
    work.vocabulary = vocabulary = tally.finish(support_range(options, progress.filled))
    work.write(Part.VOCABULARY, words=vocabulary.words)
    filled = progress.filled
    if len(vocabulary) < len(tally):
        work.checkpoint({"phase": "snapshot", "done": progress.rows, "total": progress.rows})
        filled = sum(int(np.count_nonzero(np.diff(batch.offsets))) for batch in BlockCursor(work))
        progress.remarks.append(
            f"{len(tally) - len(vocabulary):,} of {len(tally):,} items were left out "
            "by --min-support or --max-support."
        )
    progress.filled = filled
    pa.default_memory_pool().release_unused()  # the passes need little from Arrow
    if not options.force:
        _guard(work)


def support_range(options: Options, transactions: int) -> tuple[float, float]:
    """The counts of the items to keep. A support is a share of the transactions, or a count."""
    low, high = options.min_support or 0, options.max_support or math.inf
    low, high = low * transactions if low < 1 else low, high * transactions if high <= 1 else high
    return low - 1e-6, high + 1e-6  # 7% of 100 is 7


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
            "Cluster a part of it through a view, and place the rest with predict."
        )


def _guard(work: Work) -> None:
    """A source that has lost its rows is more often a broken load than the truth."""
    progress = work.progress
    before = work.previous.assigned if work.previous else 0
    if progress.filled and progress.filled >= before / 2:
        return
    source = work.options.file or work.table
    if not progress.rows:
        problem = f"{source} is empty."
    elif not progress.filled:
        problem = f"No row of {source} has any item: all values are NULL or were left out."
    else:
        problem = (
            f"{source} has {progress.filled:,} rows with items, under half of the last {before:,}."
        )
    kept = "The last result stays." if work.previous else "Nothing was published."
    raise RefusedError(f"{problem} {kept} Check the source, or publish anyway with --force.")
