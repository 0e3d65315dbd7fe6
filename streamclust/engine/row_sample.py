"""The sample of a snapshot's rows: for medians, for calibration and for finding new groups.

Each row has a *draw* between 0 and 1, and a sample is the rows with the lowest draws. Where there
are numbers, the snapshot keeps the sample with them, and a row's draw follows from its key. So the
sample is the same whether a night reads all rows or only the changed ones.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.source.encoding import Encoded
from streamclust.source.hashing import hash_text
from streamclust.source.plan import Plan
from streamclust.source.vocabulary import numbers_in
from streamclust.store.blobs import with_prefix, without_prefix
from streamclust.util.arrays import Ints
from streamclust.util.hashes import GOLDEN, Hashes, scramble

SAMPLE_ROWS = 100_000
SAMPLE_VALUES = 2_000_000  # so a table with many numbers has fewer rows in it
SPARE = 1.25  # more is kept than is used, so that the table may shrink

Floats = NDArray[np.float64]


class RowSample(NamedTuple):
    positions: Ints
    draws: Floats
    values: Floats  # by row, and by column of `plan.measures`
    rate: float  # it has every row with a lower draw

    @classmethod
    def empty(cls, plan: Plan, rate: float = 1) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros(0), np.zeros((0, len(plan.measures))), rate)

    @classmethod
    def of(cls, block: Encoded, plan: Plan, start: int, rate: float) -> Self:
        """Positions count from the block's first row. Without a key, draws follow from `start`."""
        if not plan.measures:
            return cls.empty(plan)
        draws = key_draws(block.keys) if plan.key else _position_draws(start, len(block.lengths))
        rows = np.flatnonzero(draws < rate)
        return cls(rows, draws[rows], numbers_in(block.numbers.take(rows)).T.copy(), rate)

    @classmethod
    def by_position(cls, plan: Plan, start: int, rows: int, rate: float) -> Self:
        """Of some rows whose numbers are not at hand."""
        draws = _position_draws(start, rows)
        drawn = np.flatnonzero(draws < rate)
        return cls.unknown(plan, start + drawn)._replace(draws=draws[drawn], rate=rate)

    @classmethod
    def unknown(cls, plan: Plan, positions: Ints) -> Self:
        """Just these rows, without their numbers."""
        values = np.broadcast_to(np.nan, (len(positions), len(plan.measures)))
        return cls(positions, np.zeros(len(positions)), values, 1)

    @classmethod
    def joined(cls, samples: Sequence[Self], rate: float = 1) -> Self:
        rate = min(rate, *(sample.rate for sample in samples))
        parts = (sample.below(rate)[:-1] for sample in samples)
        positions, draws, values = map(np.concatenate, zip(*parts, strict=True))
        joined = cls(positions, draws, values, rate)
        return joined.take(np.argsort(positions)) if (np.diff(positions) < 0).any() else joined

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(self.positions[rows], self.draws[rows], self.values[rows], self.rate)

    def below(self, rate: float) -> Self:
        return self.take(self.draws < rate)

    def by_weight(self, expected: Floats) -> Self:
        """Each row of the whole table so often on average. The copies get draws of their own."""
        copies = self.take(repeated(self.draws / self.rate, expected / self.rate))
        first = int(self.positions[0]) if len(self.positions) else 0
        return copies._replace(draws=_position_draws(first, len(copies.draws)))

    def between(self, start: int, end: int) -> Self:
        return self.take(slice(*np.searchsorted(self.positions, [start, end])))

    def to_blob(self) -> dict[str, Any]:
        """For a block's DICTIONARY."""
        return with_prefix("sample.", self._asdict()) if self.values.shape[1] else {}

    @classmethod
    def from_blob(cls, stored: dict[str, Any], plan: Plan) -> Self:
        own = without_prefix("sample.", stored)
        return cls(**own) if own else cls.empty(plan, rate=0)


def repeated(draws: Floats, expected: Floats | float) -> NDArray[np.intp]:
    """Each row's index so often on average. Its draw decides which way that number is rounded."""
    excess = expected - draws
    rows = np.flatnonzero(excess > 0)
    return rows.repeat(np.ceil(excess[rows]).astype(np.intp))


def sample_rate(rows: int, plan: Plan, factor: float = 1) -> float:
    """For a table of so many rows. A block goes by the fewest that there can be."""
    wanted = min(SAMPLE_ROWS, SAMPLE_VALUES // max(len(plan.measures), 1))
    return min(factor * wanted / max(rows, 1), 1)


def _position_draws(start: int, rows: int) -> Floats:
    """Evenly spread, so that neither the order of the rows nor a period in them biases a sample."""
    return _as_draws(np.arange(start, start + rows, dtype=np.uint64) * GOLDEN)


def key_draws(keys: pa.Table) -> Floats:
    hashes = np.zeros(len(keys), np.uint64)
    for column in keys.columns:
        values = column.combine_chunks()
        is_text = values.type == pa.string()
        own = hash_text(values, GOLDEN) if is_text else values.to_numpy().view(np.uint64)
        hashes = scramble(hashes) + own * GOLDEN  # spreads serial keys evenly
    return _as_draws(hashes)


def _as_draws(hashes: Hashes) -> Floats:
    return (hashes >> np.uint64(11)).view(np.int64) / 2**53
