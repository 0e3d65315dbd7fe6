"""What the weights of a snapshot's rows come to.

Whole numbers are counts, so the table stands for as many rows as they add up to. Weights with
fractions are a survey's: only their ratios matter, and the table stands for its own rows.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from streamclust.engine.row_sample import Floats

# Weights are rounded to so many bits of their total. Any sum of them is then exact, in any order.
GRAIN_BITS = 44


class Weighting(NamedTuple):
    total: float
    unit: float  # the weight that counts as one row
    effective_rows: float  # (Σw)² ÷ Σw²: so many equal rows give as precise a mean (Kish 1965)

    @classmethod
    def of(cls, blocks: Iterable[Floats]) -> Self:
        total = 0.0
        squares = 0.0
        rows = 0
        are_counts = True
        for weights in blocks:
            total += weights.sum()
            squares += np.square(weights).sum()
            rows += int(np.count_nonzero(weights))
            are_counts = are_counts and np.array_equal(weights, weights.round())
        if not squares:
            return cls(0, 1, 0)
        unit = 1 if are_counts else total / rows
        # Fewer digits, so that the size of the blocks leaves no trace.
        return cls(*(float(f"{figure:.12g}") for figure in (total, unit, total**2 / squares)))

    @property
    def rows(self) -> float:
        """How many the table stands for."""
        return self.total / self.unit

    def in_grains(self, weights: Floats) -> Floats:
        grain = 2.0 ** (math.frexp(self.total)[1] - GRAIN_BITS)
        return np.asarray((weights / grain).round() * grain)
