"""The sample of a large source, from which its bins are planned and `auto` is fitted.

Each row has a *draw* between 0 and 1, and the sample is the rows with the lowest. A draw follows
from the row's number: its key less the lowest, if that is one integer, and else its position. With
such a key, a database can hand over the sample alone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.databases.catalog import Column, Kind

# A sample has at least so many rows, and under twice as many. A wide table's has fewer.
_MOST_ROWS = 65_536
_FEWEST_ROWS = 8192
_ITEMS = 1_500_000
_LARGE_FROM_SAMPLES = 16  # a smaller source is used whole

# Every product stays within a bigint. Steps of the golden ratio spread serial keys evenly.
_PRIME = 2**31 - 1
_STEP = 1_327_217_884


def sample_rate(total: float, width: float) -> float:
    """The copies that a weight of 1 gets, among rows of `width` items that weigh `total` together.

    It is a power of two, so that a few more rows seldom change it.
    """
    wanted = min(max(_ITEMS / width, _FEWEST_ROWS), _MOST_ROWS)
    return float(2.0 ** math.ceil(math.log2(wanted / total)))


def is_large(rows: int, width: float) -> bool:
    return rows > 0 and sample_rate(rows, width) <= 1 / _LARGE_FROM_SAMPLES


def numbering_key(key: Sequence[Column]) -> Column | None:
    """The column that gives the rows their numbers, if there is one."""
    is_one_integer = len(key) == 1 and key[0].kind is Kind.INTEGER and not key[0].array
    return key[0] if is_one_integer else None


def draws_of(numbers: NDArray[Any], lowest: int = 0) -> NDArray[np.float64]:
    return np.asarray((numbers % _PRIME + -lowest % _PRIME) * _STEP % _PRIME / _PRIME)


def is_drawn_sql(number: str, lowest: int, copies: str) -> str:
    """Whether a row's draw is below the `copies` that it is expected to have."""
    # The remainder of a negative number is negative in SQL.
    from_lowest = f"{number}::bigint % {_PRIME} + {_PRIME + -lowest % _PRIME}"
    return f"({from_lowest}) * {_STEP} % {_PRIME} < {copies} * {_PRIME}"
