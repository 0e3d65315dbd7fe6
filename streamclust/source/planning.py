"""Deciding each column's treatment, from its type, the options and its statistics."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import cast

from streamclust.algorithms.base import algorithm_class
from streamclust.databases.catalog import Column, Kind
from streamclust.options import Options
from streamclust.source.base import Source
from streamclust.source.bins import Bins, bins_at, quantile_bins
from streamclust.source.identifiers import is_id, is_named_code
from streamclust.source.inspecting import inspect_columns
from streamclust.source.missing import codes_by_column
from streamclust.source.plan import Field, Plan, Use
from streamclust.source.reasons import Reason
from streamclust.source.restating import restating
from streamclust.source.row_weights import weight_field
from streamclust.source.scales import step_edges
from streamclust.source.statistics import Statistics, gather
from streamclust.source.treatments import FEW_NUMBERS, SKIP, treatment_of
from streamclust.source.vectors import positions_of
from streamclust.util.errors import LimitError, UsageError

MAX_COLUMNS = 1600

_SKIPPED_KINDS = {Kind.TIME: Reason.TIMES, Kind.BINARY: Reason.BINARY, Kind.NESTED: Reason.NESTED}
_IDENTIFYING = (Reason.IDS, Reason.PERSONAL)
# What tools that load tables add to each row. It changes with every load.
_LOADER_NAME = re.compile(
    r"(?i)__?(dlt|sling|airbyte|ab_cdc|fivetran|sdc|hevo|peerdb|rivery|etl|dbt)_|"
    r"dbt_(scd_id|updated_at|valid_from|valid_to)$|_(load|batch)_id$|_(loaded|ingested|synced)_at$|"
    r"__index_level_\d+__$"
)


def outline(
    source: Source, options: Options, default_key: Sequence[str], owned: Collection[str]
) -> Plan:
    """The plan as far as it follows from the catalog. `owned` columns hold cluster ids."""
    table = source.table
    options = _with_features(options, source)
    items = ["items"] if options.baskets else options.items or []
    key = table.select(options.key or default_key, "--key")
    baskets = table.select(items, "--items")
    named = baskets + table.select(options.columns, "--columns")
    excluded = table.select(options.exclude, "--exclude")
    categorical = table.select(options.categorical, "--categorical")
    binned = [table.column(name, "--bins") for name in options.edges]
    row_weight = weight_field(table, options.row_weight) if options.row_weight else None
    for column in (*key, *named, *categorical, *binned):
        if column.name in owned:
            raise UsageError(f"Column {column.name!r} holds streamclust's own ids. Leave it out.")
    for basket in set(baskets) & set(key):
        raise UsageError(
            f"--items {basket.name!r} is part of the key, so no basket has two items. "
            "Give --key with the column(s) that rows of one basket share."
        )

    if row_weight and row_weight.column in baskets:
        raise UsageError("--row-weight and --items name the same column. Give each its own.")

    fields = []
    skipped = {}
    chosen = set(named)
    for column in (*table.columns, *(each for each in named if each.position)):
        wanted = column in chosen or column in (*categorical, *binned)
        if row_weight and column == row_weight.column:
            skipped[column.name] = Reason.ROW_WEIGHT
            continue
        if column in excluded or (named and column not in chosen):
            continue
        is_row_number = source.numbered and column.name in default_key
        if not wanted and (column in key or is_row_number):
            continue
        if column.name in owned:
            skipped[column.name] = Reason.CLUSTER_IDS
        elif not wanted and [column.name] == list(default_key):
            skipped[column.name] = Reason.PRIMARY_KEY
        elif not wanted and _LOADER_NAME.match(column.name):
            skipped[column.name] = Reason.LOADER
        elif not wanted and column.kind in _SKIPPED_KINDS and not _is_duration(column):
            skipped[column.name] = _SKIPPED_KINDS[column.kind]
        elif column.array:
            fields.append(Field(column, Use.ELEMENTS, Reason.ARRAY))
        elif column in baskets:
            use = Use.SPLIT if options.separator else Use.CATEGORY
            fields.append(Field(column, use, Reason.BASKET_ITEMS))
        else:
            fields.append(Field(column, Use.CATEGORY, Reason.AS_ASKED))
    codes = codes_by_column(table, options.missing_value)
    fields = [replace(field, missing=codes.get(field.column, ())) for field in fields]
    fields.sort(key=lambda field: field.column not in baskets)  # the basket's items come first
    _check_width(fields)
    known = [column.name for column in table.columns]
    keep_missing = options.missing == "value"
    plan = Plan(
        key,
        fields,
        skipped,
        known,
        bool(items),
        options.separator,
        keep_missing,
        hashes_values=True,
        item_columns=len(baskets) or 1,
        recipe=source.recipe,
        row_weight=row_weight,
    )
    _check_has_fields(plan)
    return plan


def make_plan(
    source: Source,
    options: Options,
    plan: Plan,
    *,
    exact: bool,
    progress: Callable[[int], None],
) -> Plan:
    """Complete an outline. Unless `exact`, fields may carry bounds for the snapshot to check."""
    table = source.table
    options = _with_features(options, source)
    categorical = table.select(options.categorical, "--categorical")
    plan = _with_positions(plan, source, options)
    attributes = plan.fields[len(plan.items) :]
    columns = [field.column for field in attributes if field.column not in categorical]
    if not columns:
        _check_weights(plan, source, options)
        return plan.captioned()
    edges = {table.column(name, "--bins"): at for name, at in options.edges.items()}
    codes = {field.column: field.missing for field in plan.fields}

    def blank(column: Column) -> Statistics:
        is_named = bool(options.columns) or column in edges
        return Statistics(column, is_named, codes[column], options.bin_count)

    def is_guessed(head: Statistics) -> bool:
        return not (exact or head.column in edges or _is_feature(head, source))

    found = inspect_columns(source, plan, columns, blank, is_guessed, progress)

    fields = {field.column: field for field in plan.fields}
    skipped = dict(plan.skipped)
    for seen in found.statistics:
        column = seen.column
        use, reason, _ = treatment_of(seen, may_skip=not options.columns)
        if column in edges:
            use = Use.BINS
            reason = Reason.GIVEN_EDGES
        elif _is_feature(seen, source):
            use = Use.BINS
            reason = Reason.MANY_NUMBERS
        if use is SKIP:
            skipped[column.name] = reason
            del fields[column]
            continue
        gaps = seen.gaps if seen.numeric or seen.unit else set()
        if use is Use.BINS and column.kind is Kind.TEXT and not source.untyped:
            gaps = gaps | {""}  # even if there is no blank today
        bins = None
        if use is Use.BINS:
            sample = found.samples.get(column, seen)
            is_alike = (sample.numeric, sample.unit) == (seen.numeric, seen.unit)
            bins = _bins(sample if is_alike else seen, edges.get(column), options, len(plan.fields))
        fields[column] = Field(
            column,
            use,
            reason,
            bins,
            at_most=found.bounds.get(column),
            separator=seen.separator if use is Use.SPLIT else None,
            missing=(*seen.missing, *sorted(gaps)),
        )
    plan = replace(plan, fields=list(fields.values()), skipped=skipped, rows_seen=found.rows)
    if not options.columns:
        plan = _without_restated_ids(plan, source, found.statistics)
    _check_has_fields(plan)
    _check_weights(plan, source, options)
    return plan.captioned()


def _with_positions(plan: Plan, source: Source, options: Options) -> Plan:
    """A field for each number of a vector. One that is too long stays an array, unless named."""
    categorical = source.table.select(options.categorical, "--categorical")
    excluded = source.table.select(options.exclude, "--exclude")
    fields = list(plan.items)
    for field in plan.fields[len(plan.items) :]:
        positions = [] if field.column in categorical else positions_of(source, field.column)
        if positions and (options.columns or len(plan.fields) + len(positions) <= MAX_COLUMNS):
            wanted = (column for column in positions if column not in excluded)
            fields += (replace(field, column=column, use=Use.CATEGORY) for column in wanted)
        else:
            fields.append(field)
    _check_width(fields)
    return replace(plan, fields=fields)


def _bins(seen: Statistics, edges: Sequence[float] | None, options: Options, width: int) -> Bins:
    histogram = (seen.days if seen.unit else seen.histogram).in_rows(seen.filled)
    if edges is None:
        bins = quantile_bins(histogram, options.bin_count, seen.unit)
        if algorithm_class(options.algorithm).measures_numbers:
            bins = replace(bins, steps=step_edges(histogram, width))
    elif seen.numeric or seen.unit:
        bins = bins_at(edges, histogram.whole, seen.unit)
    else:
        raise UsageError(f"--bins: column {seen.column.name!r} does not hold only numbers.")
    return replace(bins, written_unit=seen.column.written_unit)


def _without_restated_ids(plan: Plan, source: Source, statistics: Sequence[Statistics]) -> Plan:
    seen = {each.column: each for each in statistics}
    categories = {}
    for field in plan.fields:
        count = seen[field.column].distinct.count if field.reason is Reason.REPEATED_VALUES else 0
        if count > FEW_NUMBERS:
            categories[field.column] = range(count, (field.at_most or count) + 1)
    if not categories:
        return plan
    ids = [each for each in statistics if plan.skipped.get(each.column.name) in _IDENTIFYING]
    # Ids that --exclude names, or that are a part of the key.
    unseen = [c for c in source.table.columns if c not in seen and [c] != list(plan.key)]
    if others := [Statistics(column) for column in unseen if is_named_code(column)]:
        gather(source, others, lambda rows: None)
        ids += filter(is_id, others)
    found = restating(source, ids, categories)
    skipped = {column.name: Reason.RESTATES_ID for column in categories if column in found}
    fields = [field for field in plan.fields if field.column not in found]
    return replace(plan, fields=fields, skipped=plan.skipped | skipped)


def _is_duration(column: Column) -> bool:
    return column.common_type == "interval" and not column.array


def _with_features(options: Options, source: Source) -> Options:
    return replace(options, columns=source.recipe.clustered) if source.recipe else options


def _is_feature(seen: Statistics, source: Source) -> bool:
    return bool(seen.filled and source.recipe and source.recipe.is_measure(seen.column.name))


def _check_width(fields: Sequence[Field]) -> None:
    if len(fields) > MAX_COLUMNS:
        raise LimitError(
            f"{len(fields):,} columns are above the limit of {MAX_COLUMNS:,}. "
            "Choose some with --columns, or store the values as an array and use --items."
        )


def _check_has_fields(plan: Plan) -> None:
    if not plan.fields:
        reasons = "".join(
            f" {name!r} is skipped: {why}." for name, why in plan.skipped_texts.items()
        )
        raise UsageError(f"No column is left to cluster.{reasons} Name some with --columns.")


def _check_weights(plan: Plan, source: Source, options: Options) -> None:
    clustered = {field.column.name: 1.0 for field in plan.fields}
    for typed, weight in cast(Mapping[str, float], options.weight).items():
        name = source.table.column(typed, "--weight").name
        if name not in clustered:
            why = f" ({plan.skipped[name].text})" if name in plan.skipped else ""
            raise UsageError(
                f"--weight: column {name!r} is not clustered{why}. "
                "Name it in --columns, or leave its weight out."
            )
        clustered[name] = weight
    if not any(clustered.values()):
        raise UsageError("--weight is 0 for every column. Give at least one a higher weight.")
