"""Turning source rows into a block: transactions as small integer codes.

A block carries its own dictionary, so it can be made anywhere and in any order. An item is known
across blocks by the hash of its column and value. A transaction's hash is the sum of its values',
so it stays the same while a number moves within its bin.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.databases.catalog import Kind, Read
from streamclust.source.flags import as_flags
from streamclust.source.hashing import distinct, hash_numbers, hash_text, salt_of
from streamclust.source.missing import without_codes
from streamclust.source.plan import Field, Plan, Use
from streamclust.source.reading import SourceRows, key_text
from streamclust.source.row_weights import checked_weights
from streamclust.source.spelling import elements_of, spelled_alike, split_text
from streamclust.source.times import as_days
from streamclust.util.arrays import Narrow, narrow
from streamclust.util.compiled import lean_kernel
from streamclust.util.compiled.signatures import Layout
from streamclust.util.errors import DataError, LimitError
from streamclust.util.hashes import Hashes
from streamclust.util.streams import in_one_chunk

__all__ = ["MAX_ITEMS", "Encoded", "encode", "spelled_alike"]

MAX_ITEMS = 100_000  # in one transaction

Places = NDArray[np.int32]
_AnyPlaces = Annotated[Narrow, Layout()]  # its type need not be that of the codes


class Encoded(NamedTuple):
    keys: pa.Table  # what the assignments copy from the source
    hashes: Hashes  # of each transaction's items; without a key, of all that is copied
    details: NDArray[Any]  # of its values, where numbers can change within their bins; else 0
    lengths: NDArray[Any]
    codes: NDArray[Any]  # rows of `words`, transaction after transaction
    words: pa.Table  # hash, attribute, value, count
    numbers: pa.Table  # the values of `plan.measures`
    longest: int  # the most items that `--items` gives one transaction
    marks: Hashes | None  # the source's
    row_weights: NDArray[np.float64] | None

    def stored(self) -> dict[str, Any]:
        """The fields by name, as a stored block has them."""
        present = {name: value for name, value in self._asdict().items() if value is not None}
        return present | {"dictionary": self.words["hash"].to_numpy()}


class _Items(NamedTuple):
    """One field's items: item i is `values[places[i]]`, in transaction `owners[i]`."""

    owners: Places
    places: NDArray[Any]
    values: pa.StringArray
    hashes: Hashes  # of the items
    contents: Hashes  # of the values; the cells of one bin are different items with one value

    @property
    def unsigned_places(self) -> Narrow:
        return self.places.view(f"u{self.places.itemsize}")


def encode(rows: SourceRows, plan: Plan) -> Encoded:
    columns = {
        read: in_one_chunk(values)
        for read, values in zip(plan.reads, rows.table.columns, strict=True)
    }
    size = len(rows.starts)
    transactions = np.arange(size, dtype=np.int32)
    line_owners = np.repeat(transactions, np.diff(rows.starts, append=len(rows.table)))
    has_lines = size < len(rows.table)

    hashes = np.zeros(size, np.uint64)
    bin_hashes = np.zeros(size, np.uint64)
    details = np.zeros(size, np.uint64)
    lengths = np.zeros(size, np.int64)
    longest = 0
    values_by_name = {}
    field_items = []
    field_counts = []
    for attribute, field in enumerate(plan.fields):
        salt = salt_of(field.column.name)
        values = columns[field.read]
        if not field.is_list:
            values = without_codes(values, field.missing)
        owners = line_owners
        if has_lines and attribute >= len(plan.items):
            values = _of_baskets(values, line_owners, rows, field, plan)
            owners = transactions
        if field.use is Use.BINS:
            values = _numbers(values, field)

        # Hash what the items lose. Without a key, that is part of the row's identity.
        if plan.key and field.use is Use.BINS:
            details += hash_numbers(values.to_numpy(zero_copy_only=False), salt)
        if not plan.key and (field.use is not Use.CATEGORY or field.missing):
            hashes += hash_text(_text(columns[Read.copy(field.column)]), salt)

        items = _items(values, owners, field, plan)
        if field.flag and not (flags := as_flags(items.values, field.flag)).equals(items.values):
            values = flags.take(items.places)
            items = _items(values, owners, field, plan)
        values_by_name[field.column.name] = values
        if plan.multivalued[attribute]:
            items = _as_sets(items)
        kept = plan.keep_missing | items.values.is_valid().to_numpy(zero_copy_only=False)
        counts = np.zeros(len(kept), np.int64)
        sums = bin_hashes if field.bins else hashes
        _tally(items.owners, items.unsigned_places, kept, items.contents, counts, lengths, sums)
        if attribute < plan.item_columns:
            longest = int(lengths.max())
        field_items.append(items)
        field_counts.append(counts)
    if lengths.max() > MAX_ITEMS:
        raise LimitError(
            f"A transaction has {lengths.max():,} items, above the limit of {MAX_ITEMS:,}. "
            "Check --key and --separator."
        )
    if plan.hashes_values and plan.key and any(field.bins for field in plan.fields):
        details += hashes
    if plan.key or not plan.hashes_values:
        hashes += bin_hashes

    words, codes = _coded(field_items, field_counts, lengths)
    keys = pa.table([columns[read] for read in plan.copy_reads], [c.name for c in plan.copied])
    if has_lines:
        keys = keys.take(rows.starts)
    weights = None
    if weight := plan.row_weight:
        values = columns[weight.read]
        if has_lines:
            values = _of_baskets(values, line_owners, rows, weight, plan)
        weights = checked_weights(values, keys, plan)
        sums = details if plan.key else hashes
        sums += hash_numbers(weights, salt_of(weight.column.name))
    measures = (field.column.name for field in plan.measures)
    return Encoded(
        keys=keys,
        hashes=hashes,
        details=narrow(details),
        lengths=narrow(lengths),
        codes=codes,
        words=words,
        numbers=pa.table({name: values_by_name[name] for name in measures}),
        longest=longest,
        marks=rows.marks,
        row_weights=weights,
    )


def _numbers(values: pa.Array, field: Field) -> pa.Array:
    if isinstance(values, pa.DoubleArray):
        return values
    try:
        is_date = field.unit and values.type == pa.string()
        return as_days(values, field.unit) if is_date else values.cast(pa.float64())
    except pa.ArrowInvalid as error:
        expected = "dates" if field.is_moment else "numbers"
        raise DataError(
            f"Column {field.column.name!r} was clustered as {expected} "
            f"and now holds text. {error}. "
            "Fix the value, or refit with --full-refresh."
        ) from None


def _of_baskets(
    values: pa.Array, owners: Places, rows: SourceRows, field: Field, plan: Plan
) -> pa.Array:
    """An attribute's value for each basket, which all lines that have one must agree on."""
    if field.use is Use.ELEMENTS:
        spelled = _text(values)
    elif field.use is Use.CATEGORY and field.column.kind is Kind.NUMBER:
        spelled = spelled_alike(values)
    else:
        spelled = values
    codes = spelled.dictionary_encode().indices.fill_null(-1).to_numpy()
    last = len(codes) - 1
    filled = np.where(codes >= 0, np.arange(len(codes)), last)
    ends = np.append(rows.starts[1:] - 1, last)
    firsts = np.minimum(np.minimum.reduceat(filled, rows.starts), ends)  # filled, if any line is
    differs = (codes >= 0) & (codes != codes[firsts][owners])
    if differs.any():
        line = int(differs.argmax())
        first_line = int(firsts[owners[line]])
        one = _shown(values[first_line], field)
        other = _shown(values[line], field)
        raise DataError(
            f"Column {field.column.name!r} is both {one} and {other} in the basket "
            f"{key_text(rows.table, line, plan)}. An attribute needs one value for each key. "
            "Correct the rows, or leave it out of --columns."
        )
    return values.take(firsts)


def _shown(value: pa.Scalar, field: Field) -> str:
    return field.unit.text(value.as_py()) if field.unit else repr(value.as_py())


def _text(values: pa.Array) -> pa.StringArray:
    """One text for each value or list, to compare or hash it by."""
    if pa.types.is_list(values.type):
        filled = pa.ListArray.from_arrays(values.offsets, values.values.fill_null("\0"))
        return pc.if_else(values.is_valid(), pc.binary_join(filled, "\x1f"), None)
    return values if values.type == pa.string() else values.cast(pa.string())


def _items(values: pa.Array, owners: Places, field: Field, plan: Plan) -> _Items:
    salt = salt_of(field.column.name)
    if field.bins:
        places = field.bins.locate(values.to_numpy(zero_copy_only=False))
        words, hashes, contents = field.cells
        if values.null_count:
            places[values.is_null().to_numpy(zero_copy_only=False)] = len(words) - 1
        return _Items(owners, places, words, hashes, contents)
    if field.use is not Use.CATEGORY:
        separator = plan.separator_of(field)
        values, rows = split_text(values, separator) if separator else elements_of(values)
        values = without_codes(values, field.missing)
        owners = owners[rows]
    if field.column.kind is Kind.NUMBER:
        values = spelled_alike(values)
    if values.type == pa.string():
        hashes = hash_text(values, salt)
        firsts, places = distinct(hashes)
        return _Items(owners, places, values.take(firsts), hashes[firsts], hashes[firsts])
    # Integers, or text that arrived as codes. Spell only the distinct values.
    encoded = values.dictionary_encode()
    words = pa.concat_arrays([_text(encoded.dictionary), pa.nulls(1, pa.string())])
    places = encoded.indices
    if places.null_count:
        places = places.cast(pa.uint32()).fill_null(len(words) - 1)
    hashes = hash_text(words, salt)
    return _Items(owners, places.to_numpy(), words, hashes, hashes)


def _as_sets(items: _Items) -> _Items:
    """Drop each transaction's repeats, and sort its items by hash, whatever the source's order."""
    order = np.argsort(items.hashes)
    ranks = np.argsort(order)[items.places]
    pairs = items.owners.astype(np.int64) << 32 | ranks
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    owners = (pairs >> 32).astype(np.int32)
    places = pairs.astype(np.int32)
    return _Items(
        owners, places, items.values.take(order), items.hashes[order], items.contents[order]
    )


def _coded(
    fields: list[_Items], counts: list[NDArray[np.int64]], lengths: NDArray[np.int64]
) -> tuple[pa.Table, NDArray[Any]]:
    """The `words` and `codes` of a block. Values with a count of 0 get no word."""
    sizes = [len(items.hashes) for items in fields]
    columns = {
        "hash": np.concatenate([items.hashes for items in fields]),
        "attribute": np.repeat(np.arange(len(fields), dtype=np.int32), sizes),
        "value": pa.concat_arrays([items.values for items in fields]),
        "count": np.concatenate(counts),
    }
    used = columns["count"] > 0
    words = pa.table(columns).filter(used)

    code_of = np.where(used, used.cumsum() - 1, -1)
    codes = np.empty(lengths.sum(), np.min_scalar_type(len(words)))
    ends = np.cumsum(lengths) - lengths  # of what each transaction has so far
    first = 0
    for items in fields:
        _scatter(items.owners, items.unsigned_places, code_of[first:], ends, codes)
        first += len(items.hashes)
    return words, codes


@lean_kernel
def _tally(
    owners: Places,
    places: _AnyPlaces,
    kept: NDArray[np.bool_],
    value_hashes: Hashes,
    counts: NDArray[np.int64],
    lengths: NDArray[np.int64],
    hashes: Hashes,
) -> None:
    """Count the kept items by value and by transaction, and add them to the content hashes."""
    for item in range(len(places)):
        owner = np.uint32(owners[item])
        place = np.uint32(places[item])
        if kept[place]:
            counts[place] += 1
            lengths[owner] += 1
            hashes[owner] += value_hashes[place]


@lean_kernel
def _scatter(
    owners: Places,
    places: _AnyPlaces,
    code_of: NDArray[np.int64],
    ends: NDArray[np.int64],
    codes: Narrow,
) -> None:
    """Append each item that has a code to its transaction."""
    for item in range(len(places)):
        owner = np.uint32(owners[item])
        code = code_of[np.uint32(places[item])]
        if code >= 0:
            codes[np.uint64(ends[owner])] = code
            ends[owner] += 1
