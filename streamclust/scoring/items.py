"""Rows in the model's terms."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.core.batches import unlabelled
from streamclust.algorithms.core.cursor import Batch
from streamclust.source.encoding import Block, decode
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import Vocabulary, as_numbers

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Items(NamedTuple):
    batch: Batch  # of the items that the model knows
    unseen: tuple[Indices, Indices]  # the row and the column of each other item
    numbers: Floats  # by binned column and row; NaN for a gap

    @classmethod
    def of(cls, block: Block, vocabulary: Vocabulary, plan: Plan) -> Self:
        codes = vocabulary.codes(block.words["hash"].to_numpy())
        places = np.flatnonzero((codes < 0)[block.codes] if (codes < 0).any() else [])
        rows = np.searchsorted(block.lengths.cumsum(dtype=np.int64), places, side="right")
        columns = block.words["attribute"].to_numpy()[block.codes[places]]
        batch = unlabelled(*decode(block.lengths, block.codes, codes))
        return cls(batch, (rows, columns), binned_numbers(block.numbers, plan, len(block.lengths)))


def binned_numbers(measures: pa.Table | None, plan: Plan, rows: int) -> Floats:
    """From the values of `plan.measures`. A snapshot in format 1 has none."""
    names = [field.column.name for field in plan.fields if field.bins]
    numbers = np.full((len(names), rows), np.nan)
    for at, values in enumerate(measures.select(names).columns if measures else ()):
        numbers[at] = as_numbers(values) if values.type == pa.string() else values.to_numpy()
    return numbers
