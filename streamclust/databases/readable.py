"""An open database that we only read. Driver errors are translated here, once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import ClassVar, NamedTuple, Self

import pyarrow as pa

from streamclust.databases.catalog import Access, Scan
from streamclust.databases.dialect import Dialect
from streamclust.databases.pool import Pool
from streamclust.databases.reader import Reader
from streamclust.util.errors import DatabaseError, StreamclustError


class Address(NamedTuple):
    """What a job may store of a DSN."""

    dsn: str  # without any secret
    place: str  # the same for every role and setting


class ReadableDatabase(ABC):
    """Enough to be a source. Transactions and streams may run on several threads at once."""

    shared: ClassVar[bool]  # whether processes on several machines can use it at the same time
    reader_class: ClassVar[type[Reader]]
    dialect: ClassVar[Dialect]
    driver_error: ClassVar[type[Exception]]
    pool: Pool
    location: str  # for messages; holds no password

    def __init__(self) -> None:
        self.resources = ExitStack()  # closed with the database

    @staticmethod
    @abstractmethod
    def address(dsn: str) -> Address: ...

    @abstractmethod
    def translate(self, error: BaseException) -> StreamclustError: ...

    @abstractmethod
    def stream(self, scan: Scan) -> Generator[pa.Table, None, None]:
        """The rows of a scan in batches of bounded size, with one column for each read."""

    @property
    def most_scanned_numbers(self) -> float:
        """How many columns of numbers one query can read within the budget."""
        return math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.pool.clear()
        with self.translated():
            self.resources.close()

    @contextmanager
    def reading(self) -> Iterator[Reader]:
        """A read-only transaction, in which a user's SQL may run."""
        # The rollback undoes what even a read-only transaction can write, such as large objects.
        with self.translated(), self.pool.connection(commit=False) as connection:
            reader = self.reader_class(connection)
            reader.forbid_writes()
            yield reader

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except self.driver_error as error:
            # The driver's own exception stays out of tracebacks, since it may quote the DSN.
            raise self.translate(error) from None

    def check_access(self, access: Access) -> None:
        with self.reading() as reader:
            grants = reader.missing_grants(access)
        if not grants:
            return
        statements = "".join(f"\n    {grant}" for grant in grants)
        message = f"This role lacks a permission. Ask the owner to run:{statements}"
        if "CREATE" in statements:
            message += "\nOr choose another --output-schema."
        raise DatabaseError(message)

    def portable_dsn(self) -> str:
        """How a process on another machine reaches a shared database."""
        return self.location

    def set_memory(self, size: int) -> None:
        """Hold an embedded database to so many bytes."""
        return
