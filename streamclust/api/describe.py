"""`describe` and `report` as functions."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from streamclust.api.jobs import open_published
from streamclust.api.models import ModelPath, open_model
from streamclust.databases import Dsn
from streamclust.databases.catalog import Column, Table
from streamclust.engine.monitor import retrying
from streamclust.engine.result.examples import Examples
from streamclust.options import DEFAULT_LIMIT, DEFAULT_REPORT
from streamclust.options.parsing import names_in
from streamclust.report.agreement import Agreement
from streamclust.report.backtest import Backtest, run_backtest
from streamclust.report.flows import read_flows
from streamclust.report.of_model import model_overview
from streamclust.report.outcomes import MAX_OUTCOMES, Outcome, compare
from streamclust.report.overview import PAGE_CLUSTERS, PAGE_NIGHTS, PAGE_TRAITS, Overview
from streamclust.report.overviewing import LEAST_SHARE
from streamclust.report.published import Published
from streamclust.report.typical import Row, typical_rows
from streamclust.rulebook.making import FEWEST_ROWS, make_rules
from streamclust.rulebook.reading import Rules
from streamclust.source.plan import Plan
from streamclust.util.errors import UsageError
from streamclust.util.typecheck import checked

TRAITS = 5
DEEP_TRAITS = 20
TYPICAL_ROWS = 3

_MOST_CLUSTERS_WITH_RULES = 30

Against = str | Iterable[str] | None


@dataclass(frozen=True)
class Description:
    overview: Overview
    typical_rows: list[Row] | None = None  # with `cluster`
    outcomes: Sequence[Outcome] = ()  # with `against`
    agreement: Agreement | None = None  # if that is one column with few values
    backtest: Backtest | None = None

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from streamclust.report import page  # only HTML needs the template library

        return page.notebook_view(self.overview, self.outcomes, self.typical_rows)

    def to_json(self) -> dict[str, Any]:
        overview = self.overview
        agreement = self.agreement
        whole = ("name", "rows", "unassigned", "cluster_count", "medians", "sampled_medians")
        trust = ("fitted_at", "refit_advised", "structure", "stability")
        facts = ("column", "rows", "unlabelled", "purity", "mixed", "ari", "counts")
        return {
            **{fact: getattr(overview, fact) for fact in (*whole, *trust)},
            "row_weights": overview.row_weights,
            "clusters": list(map(asdict, overview.clusters)),
            "ranking": list(map(asdict, overview.ranking)),
            "typical_rows": self.typical_rows,
            "outcomes": list(map(asdict, self.outcomes)),
            "against": agreement and {fact: getattr(agreement, fact) for fact in facts},
            "backtest": self.backtest and asdict(self.backtest),
        }


@checked
def describe(
    dsn: Dsn = None,
    *,
    name: str | None = None,
    model: ModelPath = None,
    output_schema: str | None = None,
    cluster: int | None = None,
    against: Against = None,
    backtest: int | None = None,
    limit: int = DEFAULT_LIMIT,
    source_dsn: Dsn = None,
) -> Description:
    """The `limit` largest clusters of a job or a model file, and what sets them apart.

    `cluster` goes deeper into one. `against` names columns of the source to compare them on.
    For order lines, `backtest` shows what the segments of so many days ago went on to do.
    """
    if limit < 1:
        raise UsageError("--limit must be at least 1.")
    traits = TRAITS if cluster is None else DEEP_TRAITS
    if model:
        if against is not None or backtest is not None:
            raise UsageError(
                "A model file has no rows for --against or --backtest. "
                "Describe the job that runs by it, or use compare --against."
            )
        loaded = open_model(dsn, name, output_schema, model)
        overview = model_overview(loaded, Path(model).name, limit, traits, cluster)
        return Description(overview, typical_rows=None if cluster is None else [])
    with open_published(dsn, name, output_schema, source_dsn) as published:
        overview = published.overview(limit, traits, cluster)
        rows = None
        if cluster is not None:
            own = f"WHERE cluster_id = {int(cluster)} AND share >= {LEAST_SHARE}"
            profile = published.table("profiles", own)
            rows = retrying(lambda: typical_rows(published, int(cluster), profile, TYPICAL_ROWS))
        compared = _compared(published, against)
        return Description(overview, rows, *compared, _backtest(published, backtest))


@checked
def write_report(
    dsn: Dsn = None,
    *,
    output: str | os.PathLike[str] = DEFAULT_REPORT,
    name: str | None = None,
    output_schema: str | None = None,
    against: Against = None,
    backtest: int | None = None,
    source_dsn: Dsn = None,
    title: str | None = None,
    unit: str | None = None,
) -> Path:
    """Write one HTML page about a job's clusters. It holds no row of the source.

    `unit` says what the rows are, in the plural.
    """
    from streamclust.report import page  # only HTML needs the template library

    with open_published(dsn, name, output_schema, source_dsn) as published:
        overview = published.overview(PAGE_CLUSTERS, PAGE_TRAITS)
        outcomes, _ = _compared(published, against)
        first_night = overview.nights[-PAGE_NIGHTS:][0]
        flows = read_flows(published, first_night.run)
        examples = published.result.examples if published.result else None
        rules = page_rules(overview, examples, published.plan)
        inputs = published.inputs
        parts = outcomes, flows, rules, title, unit, _backtest(published, backtest)
        return page.write(Path(output), inputs, overview, *parts)


def page_rules(overview: Overview, examples: Examples | None, plan: Plan) -> Rules | None:
    """None where a few rules could not do."""
    if examples is None or len(examples.ids) < FEWEST_ROWS:
        return None
    if not 1 < overview.cluster_count <= _MOST_CLUSTERS_WITH_RULES:
        return None
    labels = {cluster.id: cluster.label for cluster in overview.clusters}
    return Rules(make_rules(examples, plan), plan, labels)


def _backtest(published: Published, days: int | None) -> Backtest | None:
    return None if days is None else retrying(lambda: run_backtest(published, int(days)))


def _compared(published: Published, against: Against) -> tuple[list[Outcome], Agreement | None]:
    if against is None:
        return [], None
    chosen = choice_of(against)
    published = replace(published, chosen=chosen)
    return compare(published, chosen(published.source.table))


def choice_of(against: str | Iterable[str]) -> Callable[[Table], list[Column]]:
    names = against if isinstance(against, str) else list(against)
    return partial(columns_against, against=names)


def columns_against(table: Table, against: str | Iterable[str]) -> list[Column]:
    # A column's own name may contain a comma, so look for it before splitting.
    is_one = isinstance(against, str) and table.find(against)
    names = (str(against),) if is_one else names_in(against)
    if not names:
        raise UsageError("--against needs the name of a column.")
    columns = table.select(names, "--against")
    if len(columns) > MAX_OUTCOMES:
        raise UsageError(f"--against takes at most {MAX_OUTCOMES} columns. Name fewer.")
    return columns
