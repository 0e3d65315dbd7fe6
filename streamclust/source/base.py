"""What the rest of streamclust knows of a source. Only `opening` knows which kind it is."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from streamclust.databases.catalog import Column, Key, Read, Table
from streamclust.databases.readable import ReadableDatabase
from streamclust.source.recipe import Recipe
from streamclust.util.hashes import Hashes

Choice = Callable[[Table], Sequence[Column]]  # picks columns of a source that is yet to be read
KeyRange = tuple[Key | None, Key | None]  # after this key, and up to that one


class Marks(NamedTuple):
    """A number with each row. A row that has the same mark as before has the same values."""

    read: Read
    stamp: str  # marks can be compared only while this stays the same
    lookups: float  # up to so many reads by key cost less than reading all rows
    complete: Callable[[Hashes], Hashes] | None  # applied to what `read` gives
    numbers: int  # how many columns of numbers they stand for


class Extent(NamedTuple):
    rows: int
    total: float  # of their weights, or else their number again
    lowest: int  # of their keys


class Source(Protocol):
    """Rows to cluster or to score. A source never writes. As text, it is its name in messages."""

    @property
    def table(self) -> Table:
        """Its columns, its own key and its estimated length."""

    @property
    def database(self) -> ReadableDatabase:
        """Where `table` can be named in SQL."""

    @property
    def numbered(self) -> bool:
        """Whether its own key is a row number that streamclust added."""

    @property
    def untyped(self) -> bool:
        """Whether all its columns are text, so that text may hold numbers."""

    @property
    def marks(self) -> Marks | None:
        """None unless `marked` has found some."""

    @property
    def recipe(self) -> Recipe | None:
        """How its rows were made from order lines, if they were."""

    def read(
        self,
        reads: Sequence[Read],
        key: Sequence[Column] = (),
        bounds: KeyRange = (None, None),
        *,
        limit: int | None = None,
        rows: int = 65_536,
        coded: Sequence[Read] = (),
    ) -> Generator[pa.Table, None, None]:
        """Batches of about so many rows, in key order. `coded` reads may come as dictionaries."""

    def marked(self, key: Sequence[Column], columns: Sequence[Column]) -> "Source":
        """The same source with marks for these columns, if there are sure and cheap ones."""

    def among(self, keys: pa.Table) -> "Source":
        """Only the rows with these keys, when it is read in key order."""

    def distinct(self, columns: Sequence[Column]) -> "Source":
        """One row for each combination of these columns' values."""

    def extent(self, key: Column, weight: Column | None = None) -> Extent:
        """The key is an integer, and the weight a number."""

    def sample(
        self, key: Column, lowest: int, rate: float, weight: Column | None = None
    ) -> "Source":
        """The rows whose draws are below `rate` times their weight. See `source.sampling`."""

    def check_key(self, key: Sequence[Column]) -> None:
        """Refuse what reading cannot notice: a NULL key, and one key in two spellings."""

    def in_order(self, key: Sequence[Column], first: Key, second: Key) -> bool:
        """Whether `first <= second` in the order of `read`."""

    def ranges(
        self, key: Sequence[Column], after: Key | None, rows: int
    ) -> Iterator[KeyRange] | None:
        """Key ranges of so many rows each. None if reading one range would read everything."""

    def fingerprint(self, key: Sequence[Column]) -> Any:
        """JSON for `was_replaced`. It can be empty if `read` sees all rows at one moment."""

    def was_replaced(self, fingerprint: Any) -> bool:
        """Whether much has changed since the fingerprint, as when a load replaces the rows."""

    def at_one_moment(self) -> "Source":
        """The same source, with a `read` that sees all rows as they are at one moment."""

    def remarks(self) -> list[str]:
        """What the summary should say about it."""
