"""Labels as rules: traits that are true together of a cluster's rows, and of few others.

A label's *coverage* is the share of the cluster that meets it, and its *precision* the share of the
rows that meet it that are in the cluster. A beam search over the examples looks for the best
harmonic mean of the two, F, less a cost for each term and one for fitting much of a neighbour.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.engine.result.attributes import Test
from streamclust.engine.result.counts import Ints, ProfileIndex
from streamclust.engine.result.examples import Bits, Examples, RowSets
from streamclust.engine.result.terms import (
    NO_CLAIM,
    Condition,
    claims_of,
    condition_of,
    items_of,
    term_of,
)
from streamclust.engine.result.traits import Traits, conditions, measured, strength
from streamclust.model.labels import Claim, Term

TERMS = 3

_FEWEST_EXAMPLES = 20  # of a cluster, unless they are all its rows
_CANDIDATES = 40  # against all other rows, and as many again against the nearest neighbour
_BEAM = 12
_LEAST_COVERAGE = 0.6  # of several terms together
# A label is a name too. A term must add so much to F, and up to so much more if it is a weak trait.
_TERM_COST = 0.02
_WEAKNESS_COST = 0.06
_CONFUSION_COST = 0.3  # of a label that fits all of another cluster, however small that is
_STRAY_ROWS = 5
_MOST_RANGE_ENDS = 21


class Reach(NamedTuple):
    coverage: float
    precision: float

    @property
    def f(self) -> float:
        return 2 * self.coverage * self.precision / (self.coverage + self.precision or 1)


class Matcher:
    """Finds which examples meet conditions in the items of `counts`."""

    def __init__(self, counts: ProfileIndex, examples: Examples) -> None:
        self._counts = counts
        self._sets = RowSets(examples)
        self._place_of = {number: at for at, number in enumerate(self._sets.ids.tolist())}
        self._rows: dict[Condition, Bits] = {}

    def can_judge(self, slot: int) -> bool:
        place = self._place_of.get(int(self._counts.ids[slot]))
        enough = min(_FEWEST_EXAMPLES, self._counts.sizes[slot] // self._counts.unit)
        return place is not None and bool(self._sets.sizes[place] >= enough)

    def can_measure(self, slot: int, terms: Sequence[Term]) -> bool:
        """Not if a term's column or value is gone, or the terms are those of "mixed"."""
        counts = self._counts
        found = (condition_of(counts, term) or len(items_of(counts, term)) for term in terms)
        is_rule = any(term.claim != Claim.OFTEN for term in terms)
        return is_rule and self.can_judge(slot) and all(found)

    def fit(self, slot: int, terms: Sequence[Term]) -> Reach:
        counts = self._counts
        if terms[0].claim == Claim.OWN:
            rows = reduce(np.bitwise_or, map(self._having, terms))
        else:
            found = (condition_of(counts, term) for term in terms if term.claim != Claim.OFTEN)
            rows = reduce(np.bitwise_and, map(self._meeting, filter(None, found)))
        by_cluster = self._sets.count(rows)
        place = self._place(slot)
        own = int(by_cluster[place])
        return Reach(own / int(self._sets.sizes[place]), own / max(int(by_cluster.sum()), 1))

    def best_terms(self, slot: int, with_lacks: bool) -> list[Term]:
        """Empty if no trait is true of most of the cluster's rows and of fewer of the others."""
        counts = self._counts
        traits = measured(counts, conditions(slot, *self._conditions))
        claims = claims_of(counts, traits)
        is_item = counts.has_items[traits["column"]]
        is_allowed = with_lacks | ~is_item | (traits["test"] != Test.IS_NOT)
        order = np.lexsort((-strength(traits), claims))
        order = order[(is_allowed & (claims != NO_CLAIM))[order]]
        traits = traits[order]
        claims = claims[order]
        leading = min(int((claims != Claim.NARROWS).sum()), _CANDIDATES)
        if not leading:
            return []
        candidates = np.arange(leading)
        chosen, rows = self._search(slot, traits[candidates], leading)
        if (neighbour := self._neighbour(slot, rows)) is not None:
            wanted = conditions(neighbour, *(traits[name] for name in Condition._fields))
            theirs = measured(counts, wanted)["count"] / counts.sizes[neighbour]
            excess = traits["count"] / counts.sizes[slot] - theirs
            candidates = np.union1d(candidates, np.argsort(-excess, kind="stable")[:_CANDIDATES])
            chosen, rows = self._search(slot, traits[candidates], leading)
        chosen = self._with_companions(traits[:leading], chosen, rows, slot)
        shares = (traits["count"] / counts.sizes[slot]).tolist()
        places = candidates[sorted(chosen)]
        return [term_of(counts, Condition.of(traits[at]), claims[at], shares[at]) for at in places]

    def _search(self, slot: int, traits: Traits, leading: int) -> tuple[list[int], Bits]:
        """The best few of these traits, and their rows. One is among the first `leading`."""
        place = self._place(slot)
        size = self._sets.sizes[place]
        sets = np.array([self._meeting(Condition.of(trait)) for trait in traits])
        weakness = 1 - strength(traits).clip(min=0) / strength(traits).max()
        costs = _TERM_COST + _WEAKNESS_COST * weakness
        is_single = np.array([each.single for each in self._counts.attributes])[traits["column"]]
        clashes = (traits["column"][:, None] == traits["column"]) & is_single
        clashes |= np.eye(len(traits), dtype=np.bool_)
        beam = np.arange(leading)[:, None]
        best_score = -np.inf
        best = [0]
        for length in range(1, TERMS + 1):
            by_cluster = self._sets.count(np.bitwise_and.reduce(sets[beam], axis=1))
            own = by_cluster[:, place]
            f = 2 * own / (by_cluster.sum(axis=1) + size)
            confusion = self._shares_of_others(slot, by_cluster).max(axis=1) ** 2
            scores = (f - costs[beam].sum(axis=1) - _CONFUSION_COST * confusion).round(9)
            if length > 1:
                scores[own < _LEAST_COVERAGE * size] = -np.inf
            if scores.max(initial=-np.inf) > best_score:
                best_score = scores.max()
                best = beam[scores.argmax()].tolist()
            if best_score >= 1 - (length + 1) * _TERM_COST:
                break
            beam = beam[np.argsort(-scores, kind="stable")[:_BEAM]]
            parents, additions = np.nonzero(~clashes[beam].any(axis=1))
            beam = np.unique(np.sort(np.column_stack([beam[parents], additions])), axis=0)
        return best, np.bitwise_and.reduce(sets[best])

    def _neighbour(self, slot: int, rows: Bits) -> int | None:
        """The slot of the other cluster that these rows are the greatest share of."""
        shares = self._shares_of_others(slot, self._sets.count(rows))
        slots = np.flatnonzero(self._counts.ids == self._sets.ids[shares.argmax()])
        return int(slots[0]) if shares.any() and len(slots) else None

    def _shares_of_others(self, slot: int, by_cluster: Ints) -> NDArray[np.float64]:
        """Taken as if each cluster had a few more rows, so that a stray one weighs little."""
        shares = by_cluster / (self._sets.sizes + _STRAY_ROWS)
        shares[..., self._place(slot)] = 0
        return np.asarray(shares)

    def _with_companions(
        self, traits: Traits, chosen: list[int], rows: Bits, slot: int
    ) -> list[int]:
        """Things that are bought together are each worth naming, if that costs no coverage."""
        place = self._place(slot)
        least = (1 - _TERM_COST) * self._sets.count(rows)[place]
        chosen = list(chosen)
        for at, trait in enumerate(traits):
            is_item = self._counts.attributes[trait["column"]].items and trait["test"] == Test.IS
            if is_item and at not in chosen and len(chosen) < TERMS:
                fewer = rows & self._meeting(Condition.of(trait))
                if self._sets.count(fewer)[place] >= least:
                    chosen.append(at)
                    rows = fewer
        return chosen

    def _place(self, slot: int) -> int:
        return self._place_of[int(self._counts.ids[slot])]

    def _having(self, term: Term) -> Bits:
        column = self._counts.column_of[term.attribute]
        attribute = self._counts.attributes[column]
        places = items_of(self._counts, term) - attribute.start
        return self._sets.having(column, (attribute.values[at] for at in places))

    def _meeting(self, condition: Condition) -> Bits:
        if condition not in self._rows:
            column, test, start, end = condition
            attribute = self._counts.attributes[column]
            if test == Test.IS:
                rows = self._sets.having(column, attribute.between(start, end))
            elif test == Test.PRESENT:
                rows = self._sets.known(column) if attribute.single else self._sets.everyone
            else:
                present = self._meeting(Condition(column, Test.PRESENT, 0, 0))
                if test == Test.MISSING:
                    rows = self._sets.everyone & ~present
                else:
                    rows = present & ~self._meeting(condition._replace(test=Test.IS))
            self._rows[condition] = rows
        return self._rows[condition]

    @cached_property
    def _conditions(self) -> Ints:
        """All that could be true of most of a cluster's rows: their columns, tests and spans."""
        counts = self._counts
        slots, items = np.divmod(counts.keys, max(len(counts.totals), 1))
        common = np.unique(items[counts.counts > counts.sizes[slots] / 4])
        found = []
        for column, attribute in enumerate(counts.attributes):
            if counts.all_known[column] < counts.rows:
                found += [(column, Test.PRESENT, 0, 0), (column, Test.MISSING, 0, 0)]
            if attribute.has_ranges:
                ends = attribute.start + _spread(attribute.ordered)
                spans = [span for span in combinations(ends, 2) if span != (ends[0], ends[-1])]
                found += [(column, Test.IS, *span) for span in spans]
        for test, is_possible in ((Test.IS, counts.stand_alone), (Test.IS_NOT, counts.lackable)):
            own = common[is_possible[common]]
            found += [(counts.columns[item], test, item, item + 1) for item in own]
        return np.array(found, np.int64).reshape(-1, 4).T


def _spread(values: int) -> NDArray[np.int64]:
    """Where a range of so many values may begin or end."""
    return np.unique(np.linspace(0, values, _MOST_RANGE_ENDS).round().astype(np.int64))
