"""Which values set a cluster apart, and the short label made of them.

Values are ranked by Cohen's h, the effect size for two proportions:

    h = 2·asin(√share) − 2·asin(√overall_share)

Lift alone would crown a value that occurs once in the whole table, and share alone a value that
every cluster has. h is large only for a value that is both common here and rarer elsewhere.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

LABEL_TERMS = 3
SPARE_TERMS = 9  # further down the ranking, to tell equal labels apart
TERM_CHARACTERS, NAME_CHARACTERS = 40, 24


def distinction(profiles: pa.Table) -> NDArray[np.float64]:
    """Each profile row's h. Half a row is taken off the count, so that one-offs weigh little."""
    count, share, overall = (
        profiles[name].to_numpy().astype(np.float64) for name in ("count", "share", "overall_share")
    )
    cautious = np.maximum(share * (1 - 0.5 / count), (share + overall) / 2)
    h: NDArray[np.float64] = 2 * (np.arcsin(np.sqrt(cautious)) - np.arcsin(np.sqrt(overall)))
    return h.round(9)  # equal values tie, whichever database divided them


def distinctive(profiles: pa.Table, limit: int) -> pa.Table:
    """Each cluster's `limit` most distinctive profile rows, best first, with `distinction`."""
    h = distinction(profiles)
    ranked = profiles.append_column("distinction", pa.array(h)).filter(h > 0)
    order = [("cluster_id", "ascending"), ("distinction", "descending")]
    ranked = ranked.sort_by([*order, ("attribute", "ascending"), ("value", "ascending")])
    ids = ranked["cluster_id"].to_numpy()
    rank = np.arange(len(ids)) - np.searchsorted(ids, ids)
    return ranked.filter(rank < limit)


def term(attribute: str, value: str | None, bare: Collection[str] = ()) -> str:
    """A value in the user's words: `age: 28–37`, or just `milk` for an attribute in `bare`."""
    if value is None:
        return f"{attribute}: (missing)"
    if not value.strip():
        return f"{attribute}: (blank)"
    return value if attribute in bare else f"{attribute}: {value}"


def default_labels(profiles: pa.Table, bare: Collection[str] = ()) -> dict[int, str]:
    """A short label for every cluster in `profiles`, whatever the order of its rows."""
    ids = np.unique(profiles["cluster_id"].to_numpy()).tolist()
    if len(ids) == 1:
        return {ids[0]: "all rows"}
    ranked: dict[int, dict[str, float]] = {cluster: {} for cluster in ids}
    best = distinctive(profiles, LABEL_TERMS + SPARE_TERMS)
    columns = (
        best[name].to_pylist() for name in ("cluster_id", "attribute", "value", "distinction")
    )
    for cluster, attribute, value, h in zip(*columns, strict=True):
        ranked[cluster].setdefault(brief(attribute, value, bare), h)

    chosen = {cluster: _leading(terms) for cluster, terms in ranked.items()}
    for _ in range(2):
        _tell_apart(chosen, ranked)
    labels = {
        cluster: ", ".join(terms) or "nothing distinctive" for cluster, terms in chosen.items()
    }
    uses = Counter(labels.values())  # a dashboard that groups by label must not merge clusters
    return {c: label if uses[label] == 1 else f"{label} (#{c})" for c, label in labels.items()}


def brief(attribute: str, value: str | None, bare: Collection[str] = ()) -> str:
    """A `term` for one line. A long name loses its middle: questions often differ at the end."""
    if len(attribute) > NAME_CHARACTERS and len(term(attribute, value, bare)) > TERM_CHARACTERS:
        name = f"{attribute[:8]}…{attribute[9 - NAME_CHARACTERS :]}"
        attribute, bare = name, [name] * (attribute in bare)
    text = " ".join(term(attribute, value, bare).split())
    return text if len(text) <= TERM_CHARACTERS else text[: TERM_CHARACTERS - 1] + "…"


def _leading(terms: dict[str, float]) -> list[str]:
    """The first few terms, without those that are faint beside the best."""
    floor = max(terms.values(), default=0) / 4
    return [text for text, h in terms.items() if h >= floor][:LABEL_TERMS]


def _tell_apart(chosen: dict[int, list[str]], ranked: dict[int, dict[str, float]]) -> None:
    """Give clusters with the same terms one more each: the best that not all of them have."""
    alike = defaultdict(list)
    for cluster, terms in chosen.items():
        alike[frozenset(terms)].append(cluster)
    for terms_in_use, clusters in alike.items():
        shared = terms_in_use.union(set.intersection(*(set(ranked[c]) for c in clusters)))
        for cluster in clusters:
            chosen[cluster] += [text for text in ranked[cluster] if text not in shared][:1]
