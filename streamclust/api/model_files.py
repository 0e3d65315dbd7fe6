"""`save`, `fit` and `compare`. None of them writes to a database."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from streamclust.api.admin import open_job
from streamclust.api.describe import Against, choice_of
from streamclust.api.keywords import keywords_of
from streamclust.databases import Dsn
from streamclust.databases.base import Database
from streamclust.engine.commands.comparing import Proposal, tried
from streamclust.engine.commands.fitting import Fitted, fit_model
from streamclust.engine.commands.revising import revise_model
from streamclust.engine.loading import load_result
from streamclust.engine.models import published_model
from streamclust.engine.monitor import Monitor, retrying
from streamclust.engine.observer import Observer
from streamclust.engine.setup.locating import with_source_address
from streamclust.model import Model
from streamclust.model.file import model_bytes, read_model_file
from streamclust.options import FOR_PUBLISHING, Given, Options, flags, normalise
from streamclust.options.parsing import cluster_ids, groups_of_ids
from streamclust.report.comparison import Comparison, OutcomeChange
from streamclust.report.flows import Flow
from streamclust.report.outcomes import Outcome, measure
from streamclust.report.output import check_output, replacing
from streamclust.rulebook.making import with_rules
from streamclust.source.base import Choice
from streamclust.source.opening import home_database, input_files
from streamclust.source.plan import caption_of
from streamclust.store.jobs import Job
from streamclust.store.summary import Summary
from streamclust.util.compiled import on_first_compile
from streamclust.util.errors import UsageError
from streamclust.util.streams import release_unused
from streamclust.util.typecheck import checked

FilePath = str | os.PathLike[str]


@checked
def save(
    dsn: Dsn = None, *, output: FilePath, name: str | None = None, output_schema: str | None = None
) -> Path:
    """Write a job's published model to a file, with the labels that its tables have."""
    with open_job(dsn, name, output_schema) as job:
        run = job.published_run()
        model = published_model(job)
        if model.rulebook is None:
            model = with_rules(model, load_result(job, run).examples)
        return write_model(model, output, _inputs(job.database, run.options))


@keywords_of(Options)
def fit(
    dsn: Dsn = None,
    observer: Observer | None = None,
    *,
    output: FilePath,
    split: int | str | Iterable[int | str] = (),
    merge: str | Iterable[int | str | Iterable[int]] = (),
    given: Given,
) -> Summary:
    """Fit a model and write it to a file. With a job's `name`, keep to that job's ids and labels.

    >>> streamclust.fit("shop.duckdb", table="customers", clusters=6, output="segments.json")
    >>> streamclust.fit("shop.duckdb", name="customers", split=3, merge=[2, 5], output="new.json")
    """
    observer = observer or Observer()
    splits = cluster_ids("--split", split)
    merges = groups_of_ids("--merge", merge)
    given = _for_fit(given, observer, is_revision=bool(splits or merges))
    with home_database(dsn, given, observer.note, writes=False) as database:
        check_output(Path(output), _inputs(database, Options(**given)))

        def attempt() -> Fitted:
            monitor = Monitor(observer, None)
            if splits or merges:
                return revise_model(database, given, splits, merges, monitor)
            return fit_model(database, given, monitor)

        with on_first_compile(observer.note):
            fitted = retrying(attempt, observer)
        inputs = _inputs(database, fitted.options)
    release_unused()  # a large model's text needs the room that the database had
    write_model(with_rules(fitted.model, fitted.examples), output, inputs)
    return fitted.summary


@checked
def compare(
    dsn: Dsn = None,
    *,
    model: FilePath,
    name: str | None = None,
    against: Against = None,
    output: FilePath | None = None,
    source_dsn: Dsn = None,
    output_schema: str | None = None,
    observer: Observer | None = None,
) -> Comparison:
    """What publishing a model file would do to a job, on today's rows. `output` is an HTML page."""
    observer = observer or Observer()
    file = read_model_file(model)
    with open_job(dsn, name, output_schema, source_dsn) as job, on_first_compile(observer.note):
        run = job.published_run()
        inputs = _inputs(job.database, run.options) | {os.fspath(model): "model file"}
        if output:
            check_output(Path(output), inputs)
        given = with_source_address(job.database, normalise({"source_dsn": source_dsn}), run)

        chosen = None if against is None else choice_of(against)

        def attempt() -> Comparison:
            with tried(job, file, given, Monitor(observer, None), chosen) as proposal:
                return _comparison(job, proposal, chosen, in_file=bool(run.options.file))

        comparison = retrying(attempt, observer)
    if output:
        from streamclust.report import comparison_page  # only HTML needs the template library

        comparison_page.write(Path(output), inputs, comparison, Path(model).name)
    return comparison


def write_model(model: Model, output: FilePath, inputs: Mapping[str, str]) -> Path:
    if not model.sizes:
        raise UsageError("The model has no clusters: its source had no items.")
    content = model_bytes(model)
    with replacing(Path(output), inputs) as scratch:
        scratch.write_bytes(content)
    return Path(output)


def _inputs(database: Database, options: Options) -> dict[str, str]:
    return dict.fromkeys(input_files(options), "source file") | {database.location: "database"}


def _for_fit(given: Given, observer: Observer, is_revision: bool) -> Given:
    """A command that was written for `run` will do."""
    if given.get("dry_run"):
        raise UsageError("--dry-run is for run, where it shows how each column would be used.")
    if "model" in given and not is_revision:
        raise UsageError("fit takes a --model only to --split or --merge its segments.")
    if idle := FOR_PUBLISHING & given.keys() - {"full_refresh"}:
        observer.note(f"fit publishes nothing, so it does without {flags(idle)}.")
    return {name: value for name, value in given.items() if name not in idle}


def _comparison(job: Job, proposal: Proposal, chosen: Choice | None, in_file: bool) -> Comparison:
    flows = [
        Flow(old or None, new or None, rows) for (old, new), rows in sorted(proposal.flows.items())
    ]
    flows.sort(key=lambda flow: -flow.rows)
    comparison = Comparison(proposal.summary, proposal.segments, flows, proposal.refusals)
    if chosen is None:
        return comparison
    columns = chosen(proposal.trial.source.table)
    rows = proposal.summary.rows

    def outcomes(before: bool) -> list[Outcome]:
        found, _ = measure(proposal.beside_source(job, columns, before=before), rows, in_file)
        pairs = zip(found, columns, strict=True)
        return [replace(outcome, caption=caption_of(column)) for outcome, column in pairs]

    has_before = proposal.summary.new < rows
    before = outcomes(before=True) if has_before else [None] * len(columns)
    changes = list(map(OutcomeChange, before, outcomes(before=False)))
    return replace(comparison, outcomes=changes)
