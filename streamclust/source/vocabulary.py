"""All items of a snapshot: the sum of its blocks' dictionaries."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.algorithms.core.cursor import DataStats
from streamclust.source.plan import Plan
from streamclust.util.errors import LimitError
from streamclust.util.hashes import Hashes, find

# Beside its text, an item takes room here, in the features' index and while arrays are copied.
_ITEM_BYTES = 100


class VocabularyBuilder:
    """A vocabulary while it grows. Only hashes and counts are kept in order."""

    def __init__(self, plan: Plan, memory: int) -> None:
        self._plan = plan
        self._memory = memory
        self._hashes: Hashes = np.empty(0, np.uint64)
        self._counts = np.empty(0, np.int64)
        schema = pa.schema({"hash": pa.uint64(), "attribute": pa.int32(), "value": pa.string()})
        self._words = [schema.empty_table()]
        self._bytes = 0
        self._values = np.zeros(len(plan.fields), np.int64)  # distinct, NULL aside

    def add(self, words: pa.Table) -> None:
        words = words.take(np.argsort(words["hash"].to_numpy()))
        hashes, counts = words["hash"].to_numpy(), words["count"].to_numpy()
        places, known = find(self._hashes, hashes)
        self._counts[places[known]] += counts[known]
        if known.all():
            return
        self._hashes = np.insert(self._hashes, places[~known], hashes[~known])
        self._counts = np.insert(self._counts, places[~known], counts[~known])
        fresh = words.drop_columns("count").filter(~known)
        self._words.append(fresh)
        self._bytes += fresh["value"].nbytes + _ITEM_BYTES * len(fresh)
        np.add.at(self._values, fresh.drop_null()["attribute"].to_numpy(), 1)

    @property
    def breaks_plan(self) -> bool:
        """Whether a column has more values than the plan assumed."""
        pairs = zip(self._plan.fields, self._values, strict=True)
        return any(field.at_most and values > field.at_most for field, values in pairs)

    def check_memory(self) -> None:
        if self._bytes > self._memory:
            name = self._plan.fields[int(self._values.argmax())].column.name
            raise LimitError(
                f"Column {name!r} has over {self._values.max():,} distinct values, and the items "
                "no longer fit in memory. Leave it out, group its values, or raise --memory."
            )

    def finish(self, kept_counts: tuple[float, float]) -> "Vocabulary":
        """Number the items whose counts lie in the given range, commonest first."""
        words = pa.concat_tables(self._words).sort_by("hash").append_column("count", [self._counts])
        kept = np.flatnonzero((self._counts >= kept_counts[0]) & (self._counts <= kept_counts[1]))
        return Vocabulary(words.take(kept[np.argsort(-self._counts[kept], kind="stable")]))

    def __len__(self) -> int:
        return len(self._hashes)


class Vocabulary:
    """Row i of `words` is the item with the canonical code i."""

    def __init__(self, words: pa.Table) -> None:
        self.words = words.combine_chunks()
        self.hashes: Hashes = self.words["hash"].to_numpy()
        self._order = np.argsort(self.hashes).astype(np.int32)
        self._sorted = self.hashes[self._order]

    def __len__(self) -> int:
        return len(self.hashes)

    def codes(self, hashes: Hashes) -> NDArray[np.int32]:
        """The code of each item, or -1."""
        places, known = find(self._sorted, hashes)
        codes = np.full(len(hashes), -1, np.int32)
        codes[known] = self._order[places[known]]
        return codes

    def stats(self, plan: Plan, rows: int, filled: int) -> DataStats:
        counts, attributes = (self.words[name].to_numpy() for name in ("count", "attribute"))
        names = [field.column.name for field in plan.fields]
        return DataStats(rows, filled, counts, attributes, np.array(plan.multivalued), names)
