"""Scoring the rows of a source, which need not be the one that was clustered."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.databases.catalog import Kind, Table
from streamclust.scoring.scorer import Scorer, Scores
from streamclust.scoring.unseen import UnseenColumns
from streamclust.source.base import Source
from streamclust.source.blocks import read_blocks
from streamclust.source.encoding import Encoded
from streamclust.source.plan import ROW_NUMBER, Field, Plan, Use
from streamclust.source.reasons import Reason
from streamclust.source.times import Unit
from streamclust.util.errors import UsageError
from streamclust.util.threads import in_parallel

_MAX_SCORING_THREADS = 3  # each holds a batch
_SPELLED_AS_TEXT = {Kind.TEXT, Kind.INTEGER, Kind.UUID, Kind.BOOLEAN}  # so one can replace another
_NUMBERS = {Kind.INTEGER, Kind.NUMBER}


def scored_rows(
    scorer: Scorer, source: Source, plan: Plan, batch_size: int
) -> Generator[pa.Table, None, None]:
    """Each transaction's identity and scores, in key order. `plan` comes from `plan_for`."""
    names = [*(column.name for column in plan.identity(Scores._fields)), *Scores._fields]
    start = 1
    source.check_key(plan.key)

    unseen = UnseenColumns(scorer.ranker)

    def scored(block: Encoded) -> tuple[pa.Table, list[Any]]:
        return block.words, [*block.keys.columns, *scorer.score_block(block).columns()]

    with (
        closing(read_blocks(source, plan, batch_size)) as blocks,
        closing(in_parallel(scored, blocks, _MAX_SCORING_THREADS)) as results,
    ):
        for words, columns in results:
            unseen.add(words)
            numbers = [] if plan.key else [start + np.arange(len(columns[-1]))]
            yield pa.table([*numbers, *columns], names)
            start += len(columns[-1])
    unseen.refuse()


def plan_for(planned: Plan, table: Table, key: Sequence[str], untyped: bool = False) -> Plan:
    """A model's plan on another table. Its key: the one given, the plan's, or the table's own."""
    own = [column.name for column in planned.key if column.name != ROW_NUMBER.name]
    if key:
        names = key
    elif own and all(map(table.find, own)):
        names = own
    else:
        names = table.primary_key
    fields = [_adapted(field, table, untyped) for field in planned.fields]
    plan = replace(planned, key=[], fields=fields, row_weight=None)
    plan = plan.on(table, "The rows need the columns that the model was fitted on.", copying=False)
    in_lines = not all(field.is_list for field in plan.items)
    if in_lines and not key and (not names or list(names) != own):
        raise UsageError(
            f"{table} lacks the model's key, by which its rows are gathered into baskets. "
            "Give --key with the column(s) that rows of one basket share."
        )
    pairs = zip(plan.fields, planned.fields, strict=True)
    fields = [_as_numbers(own) if _holds_numbers(own, model) else own for own, model in pairs]
    return replace(plan, key=table.select(names, "--key"), fields=fields)


def _adapted(field: Field, table: Table, untyped: bool) -> Field:
    """Another type will do if it gives the same items. A file's columns are all text."""
    column = table.find(field.column.name)
    if column is None or column.array:
        return field
    if field.column.array:
        raise UsageError(
            f"The model takes lists, and column {column.name!r} of {table} is not an array. "
            "Make it one in a view, with string_to_array()."
        )
    if untyped:
        fits = True
    elif field.unit:
        is_day_number = field.unit is Unit.DAY_NUMBER and column.kind in _NUMBERS
        fits = is_day_number or column.kind in (Kind.TIME, Kind.TEXT)
    elif field.use is Use.BINS or (
        field.reason is Reason.FEW_NUMBERS and column.kind is not Kind.TEXT
    ):
        fits = column.kind in (*_NUMBERS, Kind.TEXT)
    else:
        kinds = {column.kind, field.column.kind}
        fits = kinds <= _SPELLED_AS_TEXT or kinds <= _NUMBERS
    return replace(field, column=column) if fits else field


def _holds_numbers(own: Field, planned: Field) -> bool:
    is_text = own.column.kind is Kind.TEXT and own.use is Use.CATEGORY
    return is_text and planned.column.kind in _NUMBERS


def _as_numbers(field: Field) -> Field:
    """Read a text column as numbers, so that `1.50` and `1.5` are the same item."""
    return replace(field, column=replace(field.column, kind=Kind.NUMBER))
