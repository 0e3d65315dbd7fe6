"""What the segments of some days ago went on to do, beside the bands of the RFM score."""

import datetime
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamclust.databases import scratch_database
from streamclust.databases.base import Database
from streamclust.databases.catalog import Column, Kind, Table, quote
from streamclust.engine.commands.prediction import SCORES, Predictor
from streamclust.report.published import Published
from streamclust.scoring.rows import plan_for, scored_rows
from streamclust.scoring.scorer import Scores
from streamclust.source.opening import preview_rows
from streamclust.source.orders.customers import Customers, customers_of, stored
from streamclust.util.errors import DataError, UsageError
from streamclust.util.figures import counted, percent

_CLUSTER_ID = Column("cluster_id", "integer", Kind.INTEGER)


@dataclass(frozen=True)
class Cohort:
    """Some of the earlier day's customers, and what they have done since."""

    name: str  # a segment's label, or a band's scores
    cluster_id: int | None
    customers: int
    bought_again: float  # their share
    mean_spend: float
    spend_share: float | None  # of what all these customers have spent
    now: dict[int, int]  # by cluster id, largest first


@dataclass(frozen=True)
class Backtest:
    days: int
    as_of: str  # the earlier day
    until: str
    has_hindsight: bool  # the model was fitted on later lines
    segments: list[Cohort]
    bands: list[Cohort]  # of the RFM score, best first
    # The share of the variance of the logarithm of later spend that lies between the groups.
    segments_r2: float | None
    bands_r2: float | None

    @property
    def heading(self) -> str:
        return (
            f"The customers of {self.as_of}, placed by their lines up to then, and what they did "
            f"in the {counted(self.days, 'day')} to {self.until}."
        )

    @property
    def verdict(self) -> str:
        if self.segments_r2 is None or self.bands_r2 is None:
            return "All spent the same in those days, so there is nothing to tell apart."
        figures = (
            f"The segments explain {percent(self.segments_r2)} of the differences in later spend "
            f"(R² of its logarithm), and {counted(len(self.bands), 'band')} of the RFM quintile "
            f"score {percent(self.bands_r2)}."
        )
        if not self.has_hindsight:
            return f"{figures} The model was fitted without those days."
        return (
            f"{figures} The model was fitted on later data, which may flatter it. For a strict "
            f"test, fit it with --as-of {self.as_of}, and then run with --as-of latest."
        )


class _Tally(NamedTuple):
    cluster_id: int | None
    score: int
    now: int | None
    customers: int
    buyers: int
    spend: float
    logs: float
    squared_logs: float


def run_backtest(published: Published, days: int) -> Backtest:
    recipe = published.plan.recipe
    if not (recipe and recipe.survey):
        raise UsageError("--backtest is for a job on order lines, with --date and --amount.")
    until = recipe.survey.as_of
    if not 0 < days < until.toordinal():
        raise UsageError("--backtest must be a number of days, such as 90.")
    as_of = until - datetime.timedelta(days)
    predictor = Predictor.of_job(published.job)
    cells = _cells(published, predictor, as_of, days)
    model = predictor.model
    by_segment = {n: [each for each in cells if each.cluster_id == n] for n in model.ids.tolist()}
    by_segment = {number: own for number, own in by_segment.items() if own}
    by_band = _bands(cells, len(by_segment))
    segments = [_cohort(model.label_of(n), n, own, cells) for n, own in by_segment.items()]
    return Backtest(
        days=days,
        as_of=as_of.isoformat(),
        until=until.isoformat(),
        has_hindsight=(model.origin.as_of or until) > as_of,
        segments=sorted(segments, key=lambda group: -group.mean_spend),
        bands=[_cohort(name, None, own, cells) for name, own in by_band.items()],
        segments_r2=_explained(list(by_segment.values())),
        bands_r2=_explained(list(by_band.values())),
    )


def _cells(
    published: Published, predictor: Predictor, as_of: datetime.date, days: int
) -> list[_Tally]:
    """The customers meet in a private DuckDB, which spills to disk, wherever their lines are."""
    home = published.job.database
    plan = published.plan
    assert plan.recipe
    lines = preview_rows(home, published.run.options, plan, lambda _: None, lambda _: None)
    try:
        earlier = customers_of(lines, plan.recipe, as_of)
    except DataError:
        raise UsageError(
            f"No customer has a line up to {as_of}. Give a shorter --backtest."
        ) from None
    since = replace(plan.recipe, window=days, category=None, categories=(), columns=())
    later = customers_of(lines, since, as_of + datetime.timedelta(days))
    keys = ", ".join(column.sql for column in plan.key)
    query = f"SELECT {keys}, cluster_id FROM {published.sql('assignments')}"
    now = replace(later, database=home, table=Table.of_query(query, [*plan.key, _CLUSTER_ID]))
    with scratch_database() as scratch:
        scratch.keep_to(published.run.options)
        _store_scores(predictor, _copy(earlier, scratch, "earlier"), scratch)
        _copy(later, scratch, "later")
        _copy(now, scratch, "now")
        with scratch.reading() as reader:
            return [_Tally(*row) for row in reader.rows(_counting(keys))]


def _copy(customers: Customers, scratch: Database, name: str) -> Customers:
    return stored(customers, scratch, "main", name, scratch.transaction, lambda _: None)


def _store_scores(predictor: Predictor, earlier: Customers, scratch: Database) -> None:
    plan = plan_for(predictor.plan, earlier.table, (), earlier.untyped)
    columns = [*plan.identity(Scores._fields), *SCORES]
    size = predictor.options.batch_rows(len(plan.reads))
    scores = scored_rows(predictor.scorer(plan), earlier, plan, size)
    with closing(scores), scratch.transaction() as session:
        session.run(f"CREATE TABLE placed ({', '.join(column.definition for column in columns)})")
        session.insert("placed", scores)


def _counting(keys: str) -> str:
    orders = ("days_since_last DESC NULLS FIRST", "orders", "spend")
    quintiles = (f"least(floor(5 * percent_rank() OVER (ORDER BY {by})), 4) + 1" for by in orders)
    log = "ln(1 + greatest(l.spend, 0))"
    return (
        f"SELECT p.cluster_id, streamclust_score, n.cluster_id, count(*), count_if(l.orders > 0), "
        f"sum(l.spend), sum({log}), sum({log} ^ 2) "
        f"FROM (SELECT {keys}, ({' + '.join(quintiles)})::integer AS streamclust_score "
        f"FROM earlier) e JOIN placed p USING ({keys}) JOIN later l USING ({keys}) "
        f"LEFT JOIN {quote('now')} n USING ({keys}) GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
    )


def _bands(cells: Sequence[_Tally], wanted: int) -> dict[str, list[_Tally]]:
    """As equal in size as they can be without dividing a score."""
    scores = sorted({cell.score for cell in cells}, reverse=True)
    sizes = [sum(cell.customers for cell in cells if cell.score == score) for score in scores]
    above = np.cumsum([0, *sizes]) / sum(sizes)
    count = min(wanted, len(scores))
    cuts = [0]
    for band in range(1, count):
        possible = range(cuts[-1] + 1, len(scores) - (count - band) + 1)
        cuts.append(min(possible, key=lambda cut: abs(above[cut] - band / count)))
    bands = {}
    for start, end in pairwise([*cuts, len(scores)]):
        own = scores[start:end]
        name = f"{own[-1]}–{own[0]}" if len(own) > 1 else str(own[0])
        bands[name] = [cell for cell in cells if cell.score in own]
    return bands


def _cohort(
    name: str, number: int | None, own: Sequence[_Tally], every: Sequence[_Tally]
) -> Cohort:
    customers = sum(cell.customers for cell in own)
    spend = sum(cell.spend for cell in own)
    total = sum(cell.spend for cell in every)
    now = Counter[int]()
    for cell in own:
        if cell.now is not None:
            now[cell.now] += cell.customers
    return Cohort(
        name=name,
        cluster_id=number,
        customers=customers,
        bought_again=sum(cell.buyers for cell in own) / customers,
        mean_spend=spend / customers,
        spend_share=spend / total if total > 0 else None,
        now=dict(now.most_common()),
    )


def _explained(groups: Sequence[Sequence[_Tally]]) -> float | None:
    sums = np.array([np.sum([cell[3:] for cell in group], axis=0) for group in groups])
    customers, _, _, logs, squared_logs = sums.T
    of_the_mean = logs.sum() ** 2 / customers.sum()
    variance = squared_logs.sum() - of_the_mean
    return (
        float(((logs**2 / customers).sum() - of_the_mean) / variance) if variance > 1e-9 else None
    )
