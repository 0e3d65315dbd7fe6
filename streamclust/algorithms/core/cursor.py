"""The forward-only cursor: the only way an algorithm sees data.

Item codes are canonical: 0 is the commonest item, and the codes and their order inside a
transaction depend only on the data's content, never on row order, batch size or database.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int32]

UNASSIGNED = -1


class Batch(NamedTuple):
    """Consecutive transactions. Transaction i is `items[offsets[i]:offsets[i + 1]]`.

    A transaction holds no item twice. One without items is never assigned.
    """

    start: int  # position of the first transaction in the whole cursor
    offsets: NDArray[np.int64]  # begins with 0
    items: NDArray[np.uint32]
    labels: Labels  # each transaction's cluster slot, or UNASSIGNED; a sweep writes here
    pinned: NDArray[np.bool_]  # transactions that must keep their label


@dataclass(frozen=True)
class DataStats:
    """What is known of the data before the first pass."""

    rows: int  # transactions, with or without items
    filled: int  # transactions with at least one item
    counts: NDArray[np.int64]  # transactions per item code, in falling order
    attributes: NDArray[np.int32]  # the column that each item code comes from
    multivalued: NDArray[np.bool_]  # per column: can one transaction hold several of its items?
    names: Sequence[str] = ()  # of the columns, for remarks
    # Where each item lies on its column's scale, in equal steps from 0; −1 if it is no number.
    positions: NDArray[np.int32] | None = None
    measures: Sequence[int] = ()  # columns whose numbers surely have an order; others may be codes

    @property
    def column_names(self) -> Sequence[str]:
        return self.names or [str(column) for column in range(len(self.multivalued))]

    def positions_of(self, codes: NDArray[np.intp]) -> NDArray[np.int32]:
        if self.positions is None:
            return np.full(len(codes), -1, np.int32)
        return self.positions[codes]

    @property
    def baskets(self) -> bool:
        """Whether transactions vary freely in length, unlike the rows of a plain table."""
        return bool(self.multivalued.any())


class Cursor(Protocol):
    """Every iteration reads all transactions once, in the same order, with their labels."""

    @property
    def stats(self) -> DataStats: ...

    def __iter__(self) -> Iterator[Batch]: ...
