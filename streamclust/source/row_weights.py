"""The column of `--row-weight`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.databases.catalog import Kind, Table
from streamclust.source.numerals import as_numbers
from streamclust.source.plan import Field, Plan, Use
from streamclust.source.reading import key_text
from streamclust.source.reasons import Reason
from streamclust.util.errors import DataError, UsageError

MAX_WEIGHT = 1e30  # so that sums of squares stay finite


def weight_field(table: Table, name: str) -> Field:
    column = table.column(name, "--row-weight")
    if column.array or column.kind not in (Kind.INTEGER, Kind.NUMBER, Kind.TEXT):
        raise UsageError(
            f"--row-weight: column {column.name!r} is {column.full_type}. Give a column of numbers."
        )
    return Field(column, Use.BINS, Reason.ROW_WEIGHT)


def as_weights(values: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """NaN for what is no weight."""
    if values.type == pa.string():
        weights = as_numbers(pc.utf8_trim(values, " "))
    else:
        weights = values.to_numpy(zero_copy_only=False)
    return np.where((weights >= 0) & (weights <= MAX_WEIGHT), weights, np.nan)


def checked_weights(values: pa.Array, rows: pa.Table, plan: Plan) -> NDArray[np.float64]:
    """`rows` has the plan's reads, and names the row of a value that is no weight."""
    assert plan.row_weight
    weights = as_weights(values)
    if len(wrong := np.flatnonzero(np.isnan(weights))):
        row = int(wrong[0])
        shown = repr(values[row].as_py()).removesuffix(".0") if values[row].is_valid else "NULL"
        raise DataError(
            f"--row-weight: {plan.row_weight.column.name!r} is {shown} in the row with "
            f"{key_text(rows, row, plan)}. A weight must be a number from 0 to {MAX_WEIGHT:g}. "
            "Correct it, or leave such rows out with --where."
        )
    return weights
