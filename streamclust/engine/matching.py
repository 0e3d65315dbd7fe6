"""Finding tonight's rows among those of the last published run.

Rows are matched by key, or by content where there is no key. Both sides come from stored blocks,
so neither the source nor the assignments table is read again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streamclust.compiled import lean_kernel
from streamclust.databases.duckdb import scratch
from streamclust.engine.cursor import Place, places_of, stored_blocks
from streamclust.engine.model import Model
from streamclust.engine.work import Work
from streamclust.source.encoding import narrow
from streamclust.store.blobs import Part
from streamclust.streams import ahead

# With less of the last result left than this, it is no place to start from.
WARM_SHARE = 0.1


class Match(NamedTuple):
    """What the last result says of a block's rows."""

    place: Place
    found: NDArray[np.bool_]
    unchanged: NDArray[np.bool_]
    ids: NDArray[np.int64]  # 0 for NULL, and for a row that is new
    row_numbers: NDArray[np.int64] | None = None  # of a source without a key


def match(work: Work) -> None:
    progress, previous = work.progress, work.previous
    progress.new, progress.changed, progress.deleted = progress.rows, 0, 0
    if previous is None or not _comparable(work, previous):
        return
    carried = 0

    def deleted_keys(results: Iterator[Match | pa.Table]) -> Iterator[pa.Table]:
        """Store the matches among the results, and pass on the rest."""
        nonlocal carried
        done = 0
        for result in results:
            if isinstance(result, Match):
                place, found, unchanged, ids, row_numbers = result
                before = {"found": found, "unchanged": unchanged, "old_ids": narrow(ids)}
                work.write(Part.BEFORE, place.number, **before, row_numbers=row_numbers)
                progress.new -= int(np.count_nonzero(found))
                progress.changed += int(np.count_nonzero(found & ~unchanged))
                carried += int(np.count_nonzero(ids * unchanged))
                done += place.rows
            else:
                progress.deleted += len(result)
                yield result
            work.advance("match", done, progress.rows, resumable=False)

    compare = _by_key if work.plan.key else _by_content
    work.spool(Part.DELETED, deleted_keys(compare(work, previous)))
    progress.matched = True
    enough = carried >= WARM_SHARE * previous.assigned or work.options.freeze
    progress.warm = carried > 0 and enough and not work.run.full_refresh


def _comparable(work: Work, previous: Model) -> bool:
    """A refit may have changed what tells rows apart."""
    return work.plan.identity() == previous.plan.identity()


@dataclass
class _Side:
    """A block's keys, ready to be looked up."""

    keys: pa.Table
    hashes: NDArray[np.uint64]
    single: pa.Array  # the key as one value

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "_Side":
        columns = [column.combine_chunks() for column in stored["keys"].columns]
        if len(columns) > 1:  # each part after its length, so that parts cannot run together
            texts = [column.cast(pa.string()) for column in columns]
            parts = [p for text in texts for p in (pc.binary_length(text).cast(pa.string()), text)]
            columns = [pc.binary_join_element_wise(*parts, ":")]
        return cls(stored["keys"], stored["hashes"], columns[0])

    @property
    def last(self) -> list[Any]:
        return [column[-1].as_py() for column in self.keys.columns]


def _by_key(work: Work, previous: Model) -> Iterator[Match | pa.Table]:
    """Merge the two sequences of blocks. Yields matches, and tables of deleted keys."""

    def published(number: int) -> tuple[_Side, NDArray[np.int64], NDArray[np.bool_]]:
        block = previous.read(Part.KEYS, Part.IDS, block=number)
        return _Side.of(block), block["ids"], np.ones(len(block["ids"]), np.bool_)

    olds = ahead(published(number) for number, _ in previous.blocks)
    news = ((place, _Side.of(block)) for place, block in stored_blocks(work, Part.KEYS))
    current = next(olds, None)
    for place, new in news:
        found, unchanged = np.zeros(place.rows, np.bool_), np.zeros(place.rows, np.bool_)
        ids = np.zeros(place.rows, np.int64)
        while current:
            old, old_ids, gone = current
            here, there = _pairs(new.single, old.single)
            found[here], ids[here], gone[there] = True, old_ids[there], False
            unchanged[here] = new.hashes[here] == old.hashes[there]
            if gone[-1] and not _in_order(work, old.last, new.last):
                break
            yield old.keys.filter(gone)
            current = next(olds, None)
        yield Match(place, found, unchanged, ids)
    while current:
        yield current[0].keys.filter(current[2])
        current = next(olds, None)


def _in_order(work: Work, first: list[Any], second: list[Any]) -> bool:
    """Only the database knows the order of its keys, unless they are integers."""
    if all(isinstance(part, int) for part in first):
        return first <= second
    with work.lease.job.database.transaction() as session:
        return session.in_order(work.table, work.plan.key, first, second)


def _pairs(new: pa.Array, old: pa.Array) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The places, in each, of the keys that both have."""
    if pa.types.is_integer(new.type):  # ascending in any database, so no hashing is needed
        here, there = np.empty((2, len(new)), np.intp)
        count = _merge(new.to_numpy(), old.to_numpy(), here, there)
        return here[:count], there[:count]
    there = pc.index_in(new, old)
    return np.flatnonzero(there.is_valid()), there.drop_null().to_numpy().astype(np.intp)


@lean_kernel
def _merge(
    new: NDArray[np.int64], old: NDArray[np.int64], here: NDArray[np.intp], there: NDArray[np.intp]
) -> int:
    """Walk two ascending arrays, note where they hold the same key, and return how often."""
    ours = theirs = count = 0
    while ours < len(new) and theirs < len(old):
        here[count], there[count] = ours, theirs
        count += new[ours] == old[theirs]
        ours, theirs = ours + (new[ours] <= old[theirs]), theirs + (old[theirs] <= new[ours])
    return count


def _by_content(work: Work, previous: Model) -> Iterator[Match | pa.Table]:
    """Pair the n-th row of each content with the n-th before, in a join that may spill to disk.

    A row keeps its row number, and a new row gets the next that is free.
    """
    with scratch(work.budget.database) as duck:
        duck.execute("CREATE TABLE old (hash UBIGINT, row_number BIGINT, id BIGINT)")
        duck.execute("CREATE TABLE new (hash UBIGINT, row_number BIGINT)")
        for number, _ in previous.blocks:
            old = previous.read(Part.KEYS, Part.IDS, block=number)
            rows = pa.table({name: old[name] for name in ("hashes", "row_numbers", "ids")})
            duck.from_arrow(rows).insert_into("old")
        for place in places_of(work):
            positions = np.arange(place.start, place.start + place.rows)
            hashes = work.read(Part.KEYS, block=place.number)["hashes"]
            duck.from_arrow(pa.table([hashes, positions], ["h", "n"])).insert_into("new")
        nth = "SELECT *, row_number() OVER (PARTITION BY hash ORDER BY row_number) AS nth FROM"
        duck.execute(
            "CREATE TABLE pairs AS SELECT n.row_number AS position, "
            "coalesce(o.row_number, 0) AS row_number, coalesce(o.id, 0) AS id "
            f"FROM ({nth} new) n FULL JOIN ({nth} old) o USING (hash, nth) ORDER BY position"
        )
        [(highest,)] = duck.execute("SELECT coalesce(max(row_number), 0) FROM old").fetchall()
        for place in places_of(work):
            inside = f"position >= {place.start} AND position < {place.start + place.rows}"
            block = duck.sql(f"SELECT row_number, id FROM pairs WHERE {inside}").to_arrow_table()
            row_numbers = block["row_number"].to_numpy().copy()
            found = row_numbers > 0
            row_numbers[~found] = highest + 1 + np.arange(place.rows - found.sum())
            highest = max(highest, row_numbers.max())
            yield Match(place, found, found, block["id"].to_numpy(), row_numbers)
        deleted = duck.sql("SELECT row_number FROM pairs WHERE position IS NULL")
        yield from (pa.Table.from_batches([batch]) for batch in deleted.to_arrow_reader(65_536))
