"""Cutting numbers into bins with round edges and readable names."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_FLOOR, Decimal
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamclust.source.sketches import Histogram
from streamclust.source.times import Unit, readable_unit, roundest_moment
from streamclust.util.searching import count_up_to

_NOT_FINITE = ("-inf", "inf", "NaN")
_SPIKE_SHARE = 0.3  # a value this common would swallow several quantiles
_EDGE_LEEWAY = 0.05  # of a bin's rows: how far an edge may miss its quantile to be a round number
_MAX_EXACT_INTEGER = 2**53  # in a double


@dataclass(frozen=True)
class Bins:
    """Bin i holds `edges[i - 1] <= x < edges[i]`; the first and the last are open-ended."""

    edges: Sequence[float]
    names: Sequence[str]  # one for each bin, then for -inf, inf and NaN
    # The edges of a finer scale, for an algorithm that measures numbers. An item is then a *cell*:
    # the part of a bin that lies in one step. Users see only the bins.
    steps: Sequence[float] = field(default=(), compare=False)
    unit: Unit | None = None  # of dates and times
    written_unit: str | None = None  # such as `kg` or `$`, which a text file had with its numbers

    def locate(self, numbers: NDArray[np.float64]) -> NDArray[np.int32]:
        """Each number's cell. Without steps, that is its place in `names`."""
        places = count_up_to(self.cell_edges, numbers)
        odd = np.flatnonzero(~np.isfinite(numbers))
        if len(odd):
            finite_cells = len(self.cell_edges) + 1
            is_infinite = [numbers[odd] < 0, numbers[odd] > 0]
            places[odd] = finite_cells + np.select(is_infinite, [0, 1], default=2)
        return places

    @cached_property
    def cells(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each cell, its place in `names` and its position on the scale.

        The position is its step, or without steps its bin. It is −1 for -inf, inf and NaN.
        """
        lows = np.append(-np.inf, self.cell_edges)
        bins = np.searchsorted(self.edges, lows, side="right")
        positions = np.searchsorted(self.steps or self.edges, lows, side="right")
        special = len(self.edges) + 1 + np.arange(len(_NOT_FINITE))
        return np.append(bins, special), np.append(positions, np.full_like(special, -1))

    @cached_property
    def cell_edges(self) -> NDArray[np.float64]:
        return np.union1d(self.edges, self.steps)


def bins_at(edges: Sequence[float], whole: bool, unit: Unit | None = None) -> Bins:
    """Name the bins between given edges."""
    if not edges:
        return Bins([], ["any time" if unit else "any number", *_NOT_FINITE], unit=unit)
    whole &= all(float(edge).is_integer() for edge in edges)
    first = edges[0]
    last = edges[-1]
    text = unit.text if unit else number_text
    names = [
        f"≤ {text(_before(first))}" if _is_nudged(first) else f"< {text(first)}",
        *(_range(low, high, whole, unit) for low, high in pairwise(edges)),
        f"> {text(_before(last))}" if _is_nudged(last) else f"≥ {text(last)}",
    ]
    return Bins(list(edges), [*names, *_NOT_FINITE], unit=unit)


def quantile_bins(histogram: Histogram, count: int, unit: Unit | None = None) -> Bins:
    """About `count` bins of equal share. A value that fills much of the column stands alone."""
    lows = histogram.lows
    highs = histogram.highs
    counts = histogram.counts.copy()
    whole = histogram.whole and bool((np.abs(highs) < _MAX_EXACT_INTEGER).all())
    edges: set[float] = set()
    spikes = np.flatnonzero(counts >= max(_SPIKE_SHARE * counts.sum(), 2))
    for spike in spikes:
        high = float(highs[spike])
        just_above = high + 1 if whole else math.nextafter(high, math.inf)
        edges |= {float(lows[spike]), just_above}
    counts[spikes] = 0
    # Between spikes, each stretch gets bins by its share of the other values.
    bins_per_value = max(count - len(spikes), 1) / max(counts.sum(), 1)
    for start, stop in pairwise([-1, *spikes, len(counts)]):
        part = slice(start + 1, stop)
        bins = round(float(counts[part].sum() * bins_per_value))
        gaps = _gaps(lows[part], highs[part], counts[part], bins)
        edges.update(roundest_in(unit, *gap) for gap in gaps)
    return bins_at(sorted(filter(math.isfinite, edges)), whole, unit)


def _gaps(
    lows: NDArray[np.float64], highs: NDArray[np.float64], counts: NDArray[np.float64], bins: int
) -> Iterator[tuple[float, float]]:
    """For each quantile, the numbers between which an edge is near enough to it."""
    if len(counts) < 2:
        return
    below = np.cumsum(counts)[:-1] / max(counts.sum(), 1)  # the share left of each gap
    for quantile in range(1, bins):
        distances = np.abs(below - quantile / bins)
        near = np.flatnonzero(distances <= max(distances.min(), _EDGE_LEEWAY / bins))
        yield float(highs[near[0]]), float(lows[near[-1] + 1])


def roundest(above: float, at_most: float) -> float:
    """The number in (above, at_most] with the fewest digits."""
    top = Decimal(repr(at_most))
    exponent = Decimal(repr(max(abs(above), abs(at_most)))).adjusted() + 1
    while True:
        candidate = float(top.scaleb(-exponent).to_integral_value(ROUND_FLOOR).scaleb(exponent))
        if candidate > above:
            return candidate + 0.0  # never -0.0
        exponent -= 1


def roundest_in(unit: Unit | None, above: float, at_most: float) -> float:
    if unit is None:
        return roundest(above, at_most)
    if unit is not Unit.DURATION:
        return roundest_moment(above, at_most)
    _, seconds = readable_unit(at_most)
    low = round(above * 86400 / seconds, 9)
    high = round(at_most * 86400 / seconds, 9)
    days = roundest(low, high) * seconds / 86400 if low < high else at_most
    return days if above < days <= at_most else at_most


def _range(low: float, high: float, whole: bool, unit: Unit | None) -> str:
    text = unit.text if unit else number_text
    if whole and abs(high) < _MAX_EXACT_INTEGER:
        top = high - 1
    elif _is_nudged(high):
        top = _before(high)
    else:
        top = high
    if low in (top, _before(high)):  # the bin holds one value
        return text(low)
    if _is_nudged(low):
        return f"> {text(_before(low))} to {text(top)}"
    dash = " to " if unit or low < 0 else "–"
    return f"{text(low)}{dash}{text(top)}"


def _before(edge: float) -> float:
    return math.nextafter(edge, -math.inf)


def _is_nudged(edge: float) -> bool:
    """Whether an edge is the float just after a rounder one, and so means "above it"."""
    return len(repr(_before(edge))) < len(repr(edge)) - 2


def number_text(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")
