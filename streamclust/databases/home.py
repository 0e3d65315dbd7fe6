"""A transaction in the database where a job's state and results live.

A `Home` reads like any `Reader`, and adds the three interfaces below. Methods that are not abstract
do nothing by default, which suits an embedded database with one user and one process.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from streamclust.databases.catalog import Column, ColumnFill, Table
from streamclust.databases.reader import Reader, TableName
from streamclust.databases.transaction import Transaction

BLOBS = "streamclust_blobs"
BUCKET_SHIFT = 40  # a blob's bucket is `address >> BUCKET_SHIFT`


class BlobStore(Transaction):
    """Byte strings by address. The blobs of one bucket are dropped together."""

    def create_blob_store(self) -> None:
        """Prepare a new schema for them."""

    @abstractmethod
    def put_blobs(self, blobs: Mapping[int, pa.Buffer]) -> None:
        """Store or replace them. Their lengths are multiples of 16."""

    @abstractmethod
    def get_blobs(self, addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        """Addresses without a blob are left out."""

    @abstractmethod
    def bucket_bytes(self, bucket: int) -> int: ...

    @abstractmethod
    def drop_bucket(self, bucket: int) -> None: ...


class TableWriter(Transaction):
    """Creating and filling tables, and what has to be checked before that."""

    @abstractmethod
    def create(self, table: str, schema: pa.Schema) -> None:
        """Create an empty table that can hold Arrow data of this schema."""

    @abstractmethod
    def insert(self, table: str, batches: Iterable[pa.Table], fresh: bool = False) -> None:
        """Append rows to the columns of the same names. Text is cast to the columns' types.

        `fresh` says that the table was created in this transaction.
        """

    def load(self, table: str, batches: Iterable[pa.Table]) -> None:
        """Fill a table that was created in this transaction, in any order."""
        self.insert(table, batches, fresh=True)

    def add_key(self, table: str, columns: Sequence[str]) -> None:
        """Give a newly filled table its primary key, where an index costs no memory."""

    def analyze(self, table: str) -> None:
        """Update the planner's statistics."""

    def run_in_key_order(self, sql: str) -> None:
        """Run a statement that joins by a table's key, and may write a large share of its rows."""
        self.run(sql)

    def unlog(self, table: str) -> None:
        """Keep a new, empty table out of replication. A crash of the server empties it."""

    @abstractmethod
    def fill_column(self, fill: ColumnFill, wait: bool) -> tuple[int, int]:
        """Return how many rows differed, and how many of them were written.

        Locked rows are skipped: waiting for one while holding another could deadlock with an
        application. With `wait`, it waits for a single row before it locks any other.
        """

    @abstractmethod
    def hash_of(self, key: Sequence[Column], number: str) -> str:
        """SQL for a 64-bit hash of the key of row `t` together with a whole number."""

    @abstractmethod
    def commented_columns(self, text: str) -> list[TableName]:
        """The tables that have a column whose comment contains this text."""

    def child_with_column(self, table: Table, name: str, unless_marked: str) -> str | None:
        """A table that inherits from this one, and declares a column of that name itself."""
        return None

    def publication(self, schema: str) -> str | None:
        """A publication that sends each new table of the schema to its subscribers."""
        return None

    def is_replicated(self, table: Table) -> bool:
        """Whether a publication sends the table's rows to subscribers."""
        return False

    def table_bytes(self, table: Table) -> int:
        """The space that a table takes, or 0 if the database cannot tell."""
        return 0

    def missing_symbols(self) -> dict[str, str]:
        """Our own symbols that the database's encoding lacks, each with its replacement."""
        return {}


class Locks(Transaction):
    """What leases need, to keep several processes out of each other's way."""

    def take_turn(self, topic: str) -> None:
        """Wait for an exclusive lock on the topic, and hold it until this transaction ends."""

    def mark(self, token: int) -> None:
        """Tag this transaction with a lease's token, so that `evict` can find it."""

    def evict(self, token: int) -> None:
        """End the transactions with this tag. Their run has frozen, and may be holding locks."""


class Home(Reader, TableWriter, BlobStore, Locks):
    @abstractmethod
    def has_table(self, schema: str, name: str) -> bool:
        """Or a view. It is quicker than `describe`."""

    @abstractmethod
    def use(self, schema: str, alone: bool = False) -> None:
        """Look for streamclust's own tables in this schema first, or in it `alone`."""
