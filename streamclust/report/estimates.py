"""Figures with their 95% intervals, as if a cluster's rows were a random sample of its kind."""

from dataclasses import dataclass
from math import sqrt

_Z_95 = 1.959964  # a two-sided 95% interval reaches so many standard errors to either side
_MIN_ROWS_FOR_INTERVAL = 4


@dataclass(frozen=True)
class Tally:
    """Some rows. Unless they have weights, all three figures are their number."""

    rows: int = 0
    weight: float = 0
    squares: float = 0  # of the weights

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows, self.weight + other.weight, self.squares + other.squares
        )

    @property
    def effective(self) -> float:
        """So many rows of equal weight would give as precise a figure."""
        return self.weight * (self.weight / self.squares)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None  # too few rows give no interval
    high: float | None = None

    def differs_from(self, other: "Estimate") -> int:
        """1 if it is above the other's value beyond chance, −1 if below, else 0."""
        if self.low is None or self.high is None:
            return 0
        if self.low > other.value:
            return 1
        return -1 if self.high < other.value else 0


def rate(part: float, among: Tally) -> Estimate:
    """Wilson's interval, which holds near 0 and 1 too."""
    share = min(part / among.weight, 1)
    rows = among.effective
    centre = share * rows + _Z_95**2 / 2
    spread = _Z_95 * sqrt(rows * share * (1 - share) + _Z_95**2 / 4)
    low = (centre - spread) / (rows + _Z_95**2) if share else 0
    high = (centre + spread) / (rows + _Z_95**2) if share < 1 else 1
    return Estimate(share, low, high)


def mean(total: float, deviation: float | None, among: Tally) -> Estimate:
    return _around(total / among.weight, deviation or 0, among.effective)


def median(quartiles: list[float], among: Tally) -> Estimate:
    """Its standard error is 1.25 σ ÷ √n, with σ from the quartiles (McGill, Tukey, Larsen 1978)."""
    lower, middle, upper = quartiles
    return _around(middle, 1.25 * (upper - lower) / 1.35, among.effective)


def share_of_total(total: float, squares: float, all_total: float, all_squares: float) -> Estimate:
    """A ratio of two sums, with the error of its linear approximation."""
    share = total / all_total
    variance = squares * (1 - share) ** 2 + max(all_squares - squares, 0) * share**2
    reach = _Z_95 * sqrt(variance) / all_total
    return Estimate(share, share - reach, share + reach)


def _around(value: float, deviation: float, rows: float) -> Estimate:
    if rows < _MIN_ROWS_FOR_INTERVAL:
        return Estimate(value)
    free = rows - 1
    student = _Z_95 + 2.372 / free + 2.823 / free**2 + 2.556 / free**3  # Fisher's expansion of t
    reach = student * deviation / sqrt(rows)
    return Estimate(value, value - reach, value + reach)
