"""The conditions that set each cluster apart, strongest first.

Strength is Cohen's h between the cluster and the other rows:

    h = 2·asin(√share) − 2·asin(√share of the others)

Lift alone would crown a value that occurs once in the whole table, and share alone a value that
every cluster has. h is large only for what is both common here and rarer elsewhere. Values are
compared among the rows that have one in that column; having one is a condition of its own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.engine.result.attributes import Test
from streamclust.engine.result.counts import Ints, ProfileIndex

_CONDITION = ("slot", "column", "test", "start", "end")
_FIGURES = ("count", "among", "overall_count", "overall_among")
_TRAIT = np.dtype([*((name, np.int64) for name in (*_CONDITION, *_FIGURES)), ("h", np.float64)])

Traits = NDArray[Any]  # records with these fields

_NEGATION_WEIGHT = 0.6  # what rows have says more than what they lack
_MIN_SHARE_RATIO = 1.15  # h makes much of 100% against 95%, and a reader does not
_CELLS_AT_ONCE = 150_000


def find_traits(counts: ProfileIndex, slots: Ints) -> Iterator[Traits]:
    """The traits of these clusters, by slot and falling strength, some clusters at a time."""
    lacked = _often_lacked(counts)
    with_gaps = np.flatnonzero(counts.all_known < counts.rows)
    with_ranges = [at for at, attribute in enumerate(counts.attributes) if attribute.has_ranges]
    width = len(lacked) + sum(2 + each.ordered for each in counts.attributes)
    cells = len(slots) * (width + len(counts.keys) // len(counts.ids))
    for part in np.array_split(slots, min(cells // _CELLS_AT_ONCE, len(slots)) + 1):
        each = part[:, None]
        found = [
            _values(counts, part),
            *(_ranges(counts, part, column) for column in with_ranges),
            conditions(each, counts.columns[lacked], Test.IS_NOT, lacked, lacked + 1),
            conditions(each, with_gaps, Test.PRESENT, 0, 0),
            conditions(each, with_gaps, Test.MISSING, 0, 0),
        ]
        traits = measured(counts, np.hstack(found))
        others = _share_of_others(traits)
        clear = (traits["h"] > 0) & (traits["count"] >= _MIN_SHARE_RATIO * others * traits["among"])
        # A lack is worth a mention only if most other rows do not share it.
        lack = np.isin(traits["test"], (Test.IS_NOT, Test.MISSING))
        traits = traits[clear & ~(lack & (others >= 0.5))]
        order = traits["start"], traits["column"], -strength(traits), traits["slot"]
        yield traits[np.lexsort(order)]


def conditions(slots: Any, columns: Any, tests: Any, starts: Any, ends: Any) -> Ints:
    """One row for each of the arguments, which broadcast, and a column for each condition."""
    rows = np.broadcast_arrays(slots, columns, tests, starts, ends)
    return np.array(rows, np.int64).reshape(len(_CONDITION), -1)


def measured(counts: ProfileIndex, wanted: Ints) -> Traits:
    """Conditions with their figures."""
    slots, columns, tests, starts, ends = wanted
    on_values = tests <= Test.IS_NOT
    negated = np.isin(tests, (Test.IS_NOT, Test.MISSING))
    sizes = counts.sizes[slots]

    def figures(within: Ints, known: Ints, rows: Ints | int) -> tuple[Ints, Ints]:
        """How many rows meet each condition, and among how many."""
        count = np.where(on_values, within, known)
        among = np.where(on_values, known, rows)
        return np.where(negated, among - count, count), among

    count, among = figures(counts.within(slots, starts, ends), counts.known[slots, columns], sizes)
    overall_count, overall_among = figures(
        counts.overall(starts, ends), counts.all_known[columns], counts.rows
    )
    fields = [*wanted, count, among, overall_count, overall_among, np.zeros(len(slots))]
    traits = np.asarray(np.rec.fromarrays(fields, _TRAIT))
    share = count / among.clip(1)
    others = _share_of_others(traits)
    # Half a row is taken off, so that one-offs weigh little.
    cautious = np.maximum(share - 0.5 * counts.unit / among.clip(1), (share + others) / 2)
    # Where few rows have a value, a difference among them says little of the cluster.
    rest = (overall_among - among) / (counts.rows - sizes).clip(1)
    coverage = np.minimum(among / sizes, 4 * rest)
    h = cohens_h(cautious, others) * np.sqrt(coverage)
    traits["h"] = h.round(9)  # so that equal figures tie
    return traits


def cohens_h(
    shares: NDArray[np.float64], others: NDArray[np.float64] | float
) -> NDArray[np.float64]:
    return np.asarray(2 * (np.arcsin(np.sqrt(shares)) - np.arcsin(np.sqrt(others))))


def strength(traits: Traits) -> NDArray[np.float64]:
    return np.asarray(np.where(traits["test"] == Test.IS_NOT, _NEGATION_WEIGHT, 1) * traits["h"])


def leading(traits: Traits, count: int) -> NDArray[np.bool_]:
    """Which are among the first `count` of their cluster."""
    return np.arange(len(traits)) - np.searchsorted(traits["slot"], traits["slot"]) < count


def _share_of_others(traits: Traits) -> NDArray[np.float64]:
    others = (traits["overall_among"] - traits["among"]).clip(1)
    return np.asarray(((traits["overall_count"] - traits["count"]) / others).clip(0, 1))


def _values(counts: ProfileIndex, wanted: Ints) -> Ints:
    alone = counts.stand_alone
    slots, items = np.divmod(counts.keys, max(len(alone), 1))
    chosen = alone[items] & np.isin(slots, wanted)
    slots = slots[chosen]
    items = items[chosen]
    return conditions(slots, counts.columns[items], Test.IS, items, items + 1)


def _often_lacked(counts: ProfileIndex) -> Ints:
    """The items whose lack could be a trait."""
    fewest_others = (counts.all_known - counts.known.max(axis=0))[counts.columns]
    common = (counts.totals > fewest_others / 2) & (counts.totals >= 0.01 * counts.rows)
    return np.flatnonzero(counts.lackable & common)


def _ranges(counts: ProfileIndex, slots: Ints, column: int) -> Ints:
    """For each cluster, the run of neighbouring values in which it most exceeds the other rows."""
    attribute = counts.attributes[column]
    ends = attribute.start + np.arange(attribute.ordered + 1)
    own = counts.within(slots[:, None], attribute.start, ends)
    others = counts.overall(attribute.start, ends) - own
    known = counts.known[slots, column, None]
    known_in_others = counts.all_known[column] - known
    # Both shares are cumulative, so the best run is the greatest rise in their difference.
    excess = (own / known.clip(1) - others / known_in_others.clip(1)).round(12)
    last = (excess - np.minimum.accumulate(excess, axis=1)).argmax(axis=1)
    first = np.where(np.arange(len(ends)) <= last[:, None], excess, np.inf).argmin(axis=1)
    found = conditions(slots, column, Test.IS, ends[first], ends[last])
    return found[:, (first < last) & (last - first < attribute.ordered)]
