"""How far to trust what a fit by `auto` found, and whether tonight's rows still bear it out."""

import numpy as np

from streamclust.algorithms.auto.choice import given_weights
from streamclust.algorithms.auto.columns import Columns
from streamclust.algorithms.auto.constants import FIRM_CLUSTER
from streamclust.algorithms.auto.sampling import sample_rows
from streamclust.algorithms.base import Findings
from streamclust.algorithms.core import batches
from streamclust.engine.holding.scoring import held_scores
from streamclust.engine.snapshot import Snapshot
from streamclust.model import Model
from streamclust.util.figures import first_few, percent

# The clusters' information, as a multiple of that at the fit. On real tables, other rows of the
# same kind give 0.7 to 1.15, and the same values dealt out at random give at most 0.5.
LEAST_INFORMATION = 0.6
MOST_INFORMATION = 1.5
LEAST_SUPPORT = 0.6  # of all rows together; ordinary tables have 0.85 to 1.2
SIGMAS = 3.0  # the limits are wider by so many times 1 / √rows, for chance


def refit_advice(model: Model, snapshot: Snapshot) -> str | None:
    """The reason that the model no longer suits the snapshot's rows, if it does not."""
    origin = model.origin
    if not (origin.findings and origin.information and snapshot.filled):
        return None
    had_none = origin.findings.structure == "none"
    ratio = model.profiles.in_bins(model.plan).counts.information() / origin.information
    chance = 1 + SIGMAS / np.sqrt(min(origin.rows, snapshot.filled))
    if ratio > MOST_INFORMATION * chance:
        return f"The clusters differ {ratio:.1f} times as much as when they were fitted."
    if had_none:  # it claims nothing that could fade
        return "The columns are now related." if _has_ties(model, snapshot) else None
    if ratio < LEAST_INFORMATION / chance:
        return f"The clusters differ only {percent(ratio)} as much as when they were fitted."
    held = held_scores(model.definition, snapshot)
    if held.mean_support(model.profiles.counts.weighted) < LEAST_SUPPORT / chance:
        return "Many rows have values that are not typical of any cluster."
    return None


def _has_ties(model: Model, snapshot: Snapshot) -> bool:
    """By the test that the fit used."""
    chosen = snapshot.choose(snapshot.blocks.places, sample_rows(model.parameters, snapshot.stats))
    if not (parts := [each.batch for each in snapshot.draw(chosen)]):
        return False
    sample = batches.join(parts)
    shuffled = batches.take(sample, np.random.default_rng(0).permutation(len(sample.labels)))
    weights = given_weights(model.parameters, snapshot.stats)
    return Columns(shuffled, snapshot.stats, weights, rarest=1).related


def on_weak_clusters(findings: Findings | None) -> list[str]:
    """A remark that names them, unless the verdict warns of all the clusters already."""
    if not findings or findings.structure not in ("natural", "reproducible"):
        return []
    by_id = sorted(findings.cluster_stability.items())
    weak = [f"{number} ({own:.2f})" for number, own in by_id if own < FIRM_CLUSTER]
    if not weak:
        return []
    noun, pronoun = ("cluster", "it") if len(weak) == 1 else ("clusters", "them")
    return [f"Refits do not find {noun} {first_few(weak, 8)} again, so do not build on {pronoun}."]
