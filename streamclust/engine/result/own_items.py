"""Naming a cluster by what is most its own, where no trait is true of most of its rows.

Lift is weighed against frequency by the Poisson divergence. With r occurrences in a row of the
cluster and o in another row, that is r·ln(r ÷ o) − (r − o). It holds for a word as for an item,
though a basket can have a word several times.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamclust.engine.result.attributes import Attribute, Test, words_in
from streamclust.engine.result.counts import Ints, ProfileIndex
from streamclust.engine.result.terms import Condition, rates, relative_length, term_of
from streamclust.engine.result.traits import Traits
from streamclust.model.calibration import Floats
from streamclust.model.labels import Claim, Term

_NAMES = 3
_ITEMS_CONSIDERED = 12
_LABEL_CHARACTERS = 64
_MIN_RELATIVE_STRENGTH = 0.2  # a further name has at least this much of the first one's strength

# An item is a cluster's own if it is so many times as common as in the other rows,
_LEAST_RATIO = 1.5
_LEAST_STANDARD_ERRORS = 4  # by far more than chance gives.
# In a basket, one with this lift and share always is.
_SURE_LIFT = 2
_SURE_SHARE = 0.05

_ITEMS_FOR_WORDS = 300  # words are looked for in so many of a cluster's own items
_LEAST_ITEMS_WITH_WORD = 3
_LEAST_WORD_RATIO = 2


class _Name(NamedTuple):
    strength: float
    items: Ints
    term: Term


def own_traits(counts: ProfileIndex, traits: Traits) -> Traits:
    """Those that are their clusters' own, by slot and falling strength."""
    sizes = counts.sizes[traits["slot"]]
    share, others = _shares(counts, traits)
    standard_errors = traits["h"] / np.sqrt(
        counts.unit / sizes + counts.unit / (counts.rows - sizes)
    )
    is_clear = (share >= _LEAST_RATIO * others) & (standard_errors >= _LEAST_STANDARD_ERRORS)
    has_lift = traits["count"] * float(counts.rows) >= _SURE_LIFT * traits["overall_count"] * sizes
    is_sure = counts.has_items[traits["column"]] & has_lift & (share >= _SURE_SHARE)
    strength = _divergence(share, others + counts.unit / counts.rows).round(9)
    order = np.lexsort((-strength, traits["slot"]))
    is_own = (traits["test"] == Test.IS) & (is_clear | is_sure)
    return np.asarray(traits[order[is_own[order]]])


def own_terms(counts: ProfileIndex, own: Traits) -> list[Term]:
    """From a cluster's `own_traits`. All are of one column, or of the flags of a one-hot table."""
    if not len(own):
        return []
    slot = int(own["slot"][0])
    attribute = counts.attributes[own["column"][0]]
    is_flag = np.array([bool(each.yes) for each in counts.attributes])[own["column"]]
    own = own[is_flag if attribute.yes else own["column"] == own["column"][0]]
    names = list(_items(counts, own[:_ITEMS_CONSIDERED]))
    if attribute.items and not attribute.yes:
        names += _words(counts, attribute, own)
    names.sort(key=lambda name: -round(name.strength, 9))
    chosen = names[:1]
    for name in names[1:]:
        if len(chosen) == _NAMES or name.strength < _MIN_RELATIVE_STRENGTH * names[0].strength:
            break
        unnamed = np.setdiff1d(name.items, np.concatenate([each.items for each in chosen]))
        is_news = rates(counts, slot, unnamed)[0] > name.term.share / 2
        if is_news and sum(len(each.term.text) for each in (*chosen, name)) <= _LABEL_CHARACTERS:
            chosen.append(name)
    return [name.term for name in chosen]


def _items(counts: ProfileIndex, own: Traits) -> Iterator[_Name]:
    shares, others = _shares(counts, own)
    strengths = _divergence(shares, others + counts.unit / counts.rows)
    for trait, share, strength in zip(own, shares.tolist(), strengths.tolist(), strict=True):
        condition = Condition.of(trait)
        term = term_of(counts, condition, Claim.OWN, share)
        yield _Name(strength, np.arange(condition.start, condition.end), term)


def _words(counts: ProfileIndex, attribute: Attribute, own: Traits) -> Iterator[_Name]:
    """The words that many of the cluster's own items share, and few of its other items."""
    slot = int(own["slot"][0])
    spellings = defaultdict(list)
    for item in own["start"][:_ITEMS_FOR_WORDS].tolist():
        for word in words_in(attribute.values[item - attribute.start]):
            spellings[word.casefold()].append(word)
    shared = [each[0] for each in spellings.values() if len(each) >= _LEAST_ITEMS_WITH_WORD]
    length = relative_length(counts, slot, attribute) if shared else 1
    for word in shared:
        items = np.array(attribute.items_with(word))
        rate, others = rates(counts, slot, items)
        expected = others * length + counts.unit / counts.rows
        rate_of_own = own["count"][np.isin(own["start"], items)].sum() / counts.sizes[slot]
        if rate_of_own > rate / 2 and rate >= _LEAST_WORD_RATIO * expected:
            claim = int(Claim.OWN)
            term = Term(word, claim, attribute.name, int(Test.HAS_WORD), [word], round(rate, 4))
            yield _Name(_divergence(rate, expected), items, term)


def _shares(counts: ProfileIndex, traits: Traits) -> tuple[Floats, Floats]:
    """Of all the cluster's rows, and of all others."""
    sizes = counts.sizes[traits["slot"]]
    others = traits["overall_count"] - traits["count"]
    return traits["count"] / sizes, others / (counts.rows - sizes)


def _divergence(rate: Any, expected: Any) -> Any:
    return rate * np.log(np.maximum(rate, 1e-300) / expected) - (rate - expected)
