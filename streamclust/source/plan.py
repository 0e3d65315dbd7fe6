"""The column plan: which columns identify a transaction, and how the others become items."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from streamclust.databases.catalog import Column, Form, Kind, Read, Table
from streamclust.source.bins import Bins
from streamclust.source.flags import Flag
from streamclust.source.hashing import hash_text, salt_of
from streamclust.source.reasons import Reason
from streamclust.source.recipe import Recipe, Survey
from streamclust.source.times import Unit
from streamclust.util.errors import UsageError
from streamclust.util.hashes import GOLDEN, Hashes

ROW_NUMBER = Column("row_number", "bigint", Kind.INTEGER)
RESULT_COLUMNS = ("cluster_id",)
_FLAG_KINDS = (Kind.BOOLEAN, Kind.INTEGER, Kind.NUMBER, Kind.TEXT)
_CAPTION_CHARACTERS = 40


class Use(StrEnum):
    CATEGORY = "category"  # the value is the item
    BINS = "bins"  # the number's bin is the item
    ELEMENTS = "elements"  # each element of the array is an item
    SPLIT = "split"  # each part of the text is an item


@dataclass(frozen=True)
class Field:
    """A column that gives items."""

    column: Column
    use: Use
    reason: Reason
    bins: Bins | None = None
    # Planned from the first rows alone: right only if there are no more distinct values than this.
    at_most: int | None = None
    caption: str | None = None  # the column's comment, if that is short enough to be its name
    separator: str | None = None  # between its parts, if that is not the plan's
    missing: tuple[str, ...] = ()  # values that count as NULL
    flag: Flag | None = None  # its words for yes and no, which other spellings become

    @property
    def unit(self) -> Unit | None:
        return self.bins.unit if self.bins else None

    @property
    def is_moment(self) -> bool:
        return self.unit not in (None, Unit.DURATION)

    @cached_property
    def cells(self) -> tuple[pa.StringArray, Hashes, Hashes]:
        """For each cell of a binned column, then for NULL: its value, its hash and its bin's."""
        assert self.bins
        bins, positions = self.bins.cells
        values = pa.array([*(self.bins.names[at] for at in bins), None], pa.string())
        contents = hash_text(values, salt_of(self.column.name))
        steps = np.append(positions + 1, 0).astype(np.uint64) * np.uint64(bool(self.bins.steps))
        return values, contents + steps * GOLDEN, contents

    @property
    def is_list(self) -> bool:
        return self.use in (Use.ELEMENTS, Use.SPLIT)

    @property
    def is_measure(self) -> bool:
        """Whether its values are numbers."""
        return bool(self.bins) or self.reason is Reason.FEW_NUMBERS

    @cached_property
    def read(self) -> Read:
        if self.use is Use.ELEMENTS:
            return Read(self.column, Form.LIST)
        is_written = self.column.kind is Kind.TEXT or (
            self.unit and self.column.kind is not Kind.TIME
        )
        if self.use is Use.BINS and not is_written:
            return Read(self.column, Form.NUMBER)
        return Read.exact(self.column) if self.use is Use.CATEGORY else Read(self.column, Form.TEXT)


@dataclass(frozen=True)
class Plan:
    key: Sequence[Column]  # empty for a source without one
    fields: Sequence[Field]
    skipped: dict[str, Reason]  # by column
    known: Sequence[str]  # all columns that the source had
    baskets: bool
    separator: str | None
    keep_missing: bool
    rows_seen: int = 0  # by planning, so the snapshot can expect at least so many transactions
    # Whether a row has a hash of its values that no edge of a bin affects. Older plans have none.
    hashes_values: bool = False
    item_columns: int = 1  # how many of the first fields hold a basket's items
    recipe: Recipe | None = None  # if the rows are customers, made from order lines
    row_weight: Field | None = None  # it is read as a field of numbers is, and gives no items

    @property
    def survey(self) -> Survey | None:
        return self.recipe.survey if self.recipe else None

    @property
    def skipped_texts(self) -> dict[str, str]:
        return {name: reason.text for name, reason in self.skipped.items()}

    @property
    def copied(self) -> Sequence[Column]:
        """The source's columns that stand in the assignments."""
        return self.key or [*(field.column for field in self.fields), *self.weight_columns]

    @property
    def copy_reads(self) -> list[Read]:
        return list(map(Read.exact if self.key else Read.copy, self.copied))

    @cached_property
    def reads(self) -> list[Read]:
        fields = filter(None, [*self.fields, self.row_weight])
        return list(dict.fromkeys([*self.copy_reads, *(field.read for field in fields)]))

    @property
    def weight_columns(self) -> list[Column]:
        """That of `--row-weight`, or none."""
        return [self.row_weight.column] if self.row_weight else []

    @cached_property
    def multivalued(self) -> list[bool]:
        return [at < len(self.items) or field.is_list for at, field in enumerate(self.fields)]

    @property
    def titles(self) -> list[str]:
        """What users read for each field. A caption must tell its column from all others."""
        wanted = [field.caption or field.column.name for field in self.fields]
        uses = Counter(wanted)
        pairs = zip(wanted, self.fields, strict=True)
        return [title if uses[title] == 1 else field.column.name for title, field in pairs]

    @property
    def items(self) -> Sequence[Field]:
        """The fields of `--items`. Any others are the baskets' attributes."""
        return self.fields[: self.item_columns] if self.baskets else []

    @cached_property
    def measures(self) -> list[Field]:
        return [field for field in self.fields if field.is_measure]

    def separator_of(self, field: Field) -> str | None:
        return field.separator or self.separator if field.use is Use.SPLIT else None

    def hashes_like(self, other: "Plan") -> bool:
        """Whether a row's hashes under both plans tell if its values are the same."""

        def hashed(plan: Plan) -> list[object]:
            own = [(f.column.name, f.use, not plan.hashes_values and f.bins) for f in plan.fields]
            codes = [field.missing for field in plan.fields]
            weight = plan.row_weight and plan.row_weight.column.name
            return [own, codes, weight, plan.separator, plan.keep_missing, plan.hashes_values]

        return hashed(self) == hashed(other)

    def is_in_lines(self, table: Table) -> bool:
        """Whether a transaction may be several of the table's rows."""
        key = {column.name for column in self.key}
        return self.baskets and bool(key) and key != set(table.primary_key)

    def identity(self, beside: Sequence[str] = RESULT_COLUMNS) -> list[Column]:
        """The leading columns of a result table, renamed where they clash with those beside."""
        own = [] if self.key else [ROW_NUMBER]
        reserved = [*beside, *(column.name for column in own)]
        names = unclashed([column.name for column in self.copied], reserved)
        pairs = zip((column.copied for column in self.copied), names, strict=True)
        return own + [replace(c, name=name, nullable=True, comment=None) for c, name in pairs]

    @property
    def key_width(self) -> int:
        """How many of the identity's columns tell rows apart."""
        return len(self.key) or 1

    def on(self, table: Table, cure: str, copying: bool = True) -> Self:
        """The same plan for a table as it is now. A column that is gone or retyped is an error.

        Another type of the same kind will do, except where the assignments are `copying` it.
        """

        copied = set(self.copied)

        def current(planned: Column, is_flag: bool = False) -> Column:
            column = table.find(planned.name)
            if column is None:
                raise UsageError(f"Column {planned.name!r} is missing from {table}. {cure}")
            if column.has_type_of(planned):  # a model may have its numbers read from text
                column = replace(column, kind=planned.kind)
            same_kind = (column.kind, column.array) == (planned.kind, planned.array)
            same_kind |= is_flag and column.kind in _FLAG_KINDS and not column.array
            exactly = copying and planned in copied
            if not same_kind or (exactly and not column.copied.has_type_of(planned.copied)):
                raise UsageError(
                    f"Column {planned.name!r} of {table} has changed its type from "
                    f"{planned.full_type} to {column.full_type}. {cure}"
                )
            return column

        fields = [replace(f, column=current(f.column, bool(f.flag))) for f in self.fields]
        weight = self.row_weight
        if weight:
            weight = replace(weight, column=current(weight.column))
        key = list(map(current, self.key))
        return replace(self, key=key, fields=fields, row_weight=weight).captioned()

    def captioned(self) -> Self:
        """With the captions that the columns' comments give."""
        fields = [replace(field, caption=caption_of(field.column)) for field in self.fields]
        return replace(self, fields=fields)

    def confirmed(self) -> Self:
        """The plan once a snapshot has borne out what it assumed."""
        fields = [replace(field, at_most=None) for field in self.fields]
        return replace(self, fields=fields, rows_seen=0)

    def portable(self) -> Self:
        """Without the rows' weight, and what only one database can know of its columns."""

        def plain(column: Column) -> Column:
            return Column(
                column.name,
                column.kind.value,
                column.kind,
                column.array,
                levels=column.levels,
                position=column.position,
            )

        fields = [replace(field, column=plain(field.column)) for field in self.fields]
        return replace(self, key=list(map(plain, self.key)), fields=fields, row_weight=None)


def caption_of(column: Column) -> str | None:
    text = " ".join((column.comment or "").split()).removesuffix(".")
    return text if 0 < len(text) <= _CAPTION_CHARACTERS else None


def unclashed(names: Sequence[str], reserved: Sequence[str]) -> list[str]:
    """The names, with `_source` after each that is reserved."""
    taken = {name.casefold() for name in (*names, *reserved)}

    def free(name: str) -> str:
        while name.casefold() in taken:
            name += "_source"
        return name

    return [free(name) if name.casefold() in reserved else name for name in names]
