"""Each cluster's median in every column of numbers, from a sample that the snapshot keeps.

Every row has a fixed draw between 0 and 1, and the sample is the rows with the lowest draws. A
block cannot know how many rows will follow it, so it keeps enough for the case that none does.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.source.plan import Plan
from streamclust.source.vocabulary import as_numbers
from streamclust.store.blobs import Part
from streamclust.store.blocks import Blocks
from streamclust.util.hashes import GOLDEN

SAMPLE_ROWS, SAMPLE_VALUES = 100_000, 2_000_000

Floats = NDArray[np.float64]


def sample_of(numbers: pa.Table, block: int) -> dict[str, Any]:
    """What is stored of the numbers of the block with this number."""
    if not numbers.num_columns:
        return {}
    rate = sample_rate(block + len(numbers), numbers.num_columns)
    return {"numbers": numbers.filter(draws(block, len(numbers)) < rate), "rate": rate}


def measure_medians(blocks: Blocks, plan: Plan, ids: NDArray[np.int64]) -> Floats:
    """A row for each of `ids`, then one for all clusters; a column for each of `plan.measures`."""
    medians = np.full((len(ids) + 1, len(plan.measures)), np.nan)
    sample = _sample(blocks, len(plan.measures)) if plan.measures and blocks.rows else None
    if sample is None:
        return medians
    cluster_ids = sample["cluster_id"].to_numpy()
    for at in range(len(plan.measures)):
        values = sample.column(at)
        numbers = as_numbers(values) if values.type == pa.string() else values.to_numpy() * 1.0
        usable = np.isfinite(numbers) & (cluster_ids > 0)
        medians[:, at] = _medians(numbers[usable], cluster_ids[usable], ids)
    return medians


def is_exact(rows: int, plan: Plan) -> bool:
    return sample_rate(rows, max(len(plan.measures), 1)) >= 1


def _sample(blocks: Blocks, columns: int) -> pa.Table | None:
    parts, kept, rate = [], [], sample_rate(blocks.rows, columns)
    for place, block in blocks.each(Part.DICTIONARY, Part.IDS):
        if "numbers" not in block:  # a snapshot in format 1
            return None
        own, rate = draws(place.number, place.rows), min(rate, block["rate"])
        rows = block["numbers"].filter(own[own < block["rate"]] < rate)
        rows = rows.rename_columns(list(map(str, range(columns))))
        parts.append(rows.append_column("cluster_id", [block["ids"][own < rate].astype(np.int64)]))
        kept.append(own[own < rate])
    return pa.concat_tables(parts).filter(np.concatenate(kept) < rate)


def _medians(numbers: Floats, groups: NDArray[np.int64], ids: NDArray[np.int64]) -> Floats:
    order = np.argsort(numbers)
    by_group = order[np.argsort(groups[order], kind="stable")]
    # The groups in turn, then all numbers, then a NaN for groups that have none.
    ordered = np.concatenate([numbers[by_group], numbers[order], [np.nan]])
    starts, ends = (np.searchsorted(groups[by_group], ids, side) for side in ("left", "right"))
    starts, ends = np.append(starts, len(numbers)), np.append(ends, 2 * len(numbers))
    low, high = (np.where(ends > starts, (starts + ends - odd) // 2, -1) for odd in (1, 0))
    return np.asarray(ordered[low] / 2 + ordered[high] / 2)


def sample_rate(rows: int, columns: int) -> float:
    return min(SAMPLE_ROWS, SAMPLE_VALUES // columns) / max(rows, 1)


def draws(block: int, rows: int) -> Floats:
    """Evenly spread, so that neither the order of the rows nor a period in them biases a sample."""
    return (np.arange(block, block + rows, dtype=np.uint64) * GOLDEN >> np.uint64(11)) / 2**53
