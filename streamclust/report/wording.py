"""Outcomes and rankings in words, for the terminal and the page alike."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

from streamclust.report.estimates import Estimate
from streamclust.report.outcomes import Measure, Outcome
from streamclust.report.overview import Cluster, Overview
from streamclust.util.figures import amount, percent

Spelling = Callable[[float], str]


_DAYS_WITHOUT_HOURS = 30  # times that lie further apart than this are shown as days
_MINUTES_A_DAY = 1440


class Noun(NamedTuple):
    """What a reader calls the rows."""

    plural: str

    @classmethod
    def of(cls, overview: Overview, given: str | None = None) -> Self:
        return cls((given or "").strip() or ("baskets" if overview.baskets else "rows"))

    def counted(self, number: int) -> str:
        """A word that is no regular English plural stays as it is."""
        singular = re.sub(r"(?<=[^aeiou])ies$", "y", self.plural)
        singular = re.sub(r"(?<=ss|ch|sh)es$|(?<!s)s$", "", singular)
        return f"1 {singular}" if number == 1 else f"{number:,} {self.plural}"

    def put_into(self, text: str) -> str:
        """One of our own sentences, which speaks of rows."""
        return re.sub(r"\brows\b", lambda _: self.plural, text)


class Finding(NamedTuple):
    """The cluster in which an outcome stands out most."""

    subject: str
    cluster_id: int
    own: str
    overall: str


def spelling(outcome: Outcome) -> Spelling:
    if unit := outcome.unit:
        steps = 1 if (outcome.overall.deviation or 0) > _DAYS_WITHOUT_HOURS else _MINUTES_A_DAY
        return lambda days: unit.text(round(days * steps) / steps)
    return amount if outcome.kind is Measure.NUMBER else share


def share(value: float) -> str:
    """A share of a total can lie outside 0 to 1, where some of the numbers are negative."""
    return percent(value) if 0 <= value <= 1 else f"{value:.0%}"


def interval(estimate: Estimate, spell: Spelling) -> str:
    if estimate.low is None or estimate.high is None:
        return "too few rows"
    return f"{spell(estimate.low)} to {spell(estimate.high)}"


def subject(outcome: Outcome) -> str:
    """What was counted or measured."""
    if outcome.yes:
        return f"{outcome.title} = {outcome.yes}"
    return f"{outcome.title}, summed over each basket" if outcome.summed else outcome.title


def title(outcome: Outcome) -> str:
    if outcome.kind is Measure.NUMBER:
        return f"Mean {subject(outcome)}"
    return f"{outcome.title} rate" if outcome.kind is Measure.FLAG else outcome.title


def finding(outcome: Outcome) -> Finding | None:
    """What lies furthest above the overall figure, beyond chance: for a category, of any value."""
    overall = outcome.overall
    spell = spelling(outcome)
    found = []
    for number, figures in outcome.clusters.items():
        pairs = {title(outcome): (figures.headline, overall.headline)}
        for value, own in (figures.mix or {}).items():
            pairs[f"{outcome.title} = {value}"] = own, (overall.mix or {})[value]
        for what, (here, whole) in pairs.items():
            if here and whole and here.differs_from(whole) > 0:
                # Among a category's many values, a small cluster has some by chance.
                excess = ((here.low or 0) if figures.mix else here.value) - whole.value
                found.append((excess, Finding(what, number, spell(here.value), spell(whole.value))))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def label_fit(cluster: Cluster, rows: str = "rows") -> str:
    """How well the generated label does as a rule. Empty if that is not known."""
    if cluster.label_coverage is None or cluster.label_precision is None:
        return ""
    name = "The label" if cluster.has_generated_label else f"“{cluster.generated_label}”"
    return (
        f"{name} covers {percent(cluster.label_coverage)} of these {rows}, "
        f"and {percent(cluster.label_precision)} of what it covers is here."
    )


def for_its_level(cluster: Cluster, most: int | None = None) -> str:
    """Empty without a shared level."""
    terms = [f"{each.text} ({each.distance:+.1f})" for each in cluster.leanings[:most]]
    return f"For its level, in standard deviations: {', '.join(terms)}" if terms else ""


def idle_columns(overview: Overview) -> list[str]:
    """The columns whose mix of values is about the same in every cluster."""
    if overview.ranks_items:
        return []
    return [each.title for each in overview.ranking if not each.matters]
