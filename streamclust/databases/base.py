"""An open database that can be a job's home, as well as its source."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import ClassVar, Protocol, TypeVar, cast

import pyarrow as pa

from streamclust.databases.catalog import Column, Kind
from streamclust.databases.home import BLOBS, BUCKET_SHIFT, Home
from streamclust.databases.readable import ReadableDatabase
from streamclust.options import FrameOptions, Options
from streamclust.util.memory import watched
from streamclust.util.streams import release_unused
from streamclust.util.threads import limited

__all__ = ["BLOBS", "BUCKET_SHIFT", "Database", "Home"]


class _SharesMemory(Protocol):
    shared: ClassVar[bool]

    def set_memory(self, size: int) -> None: ...


Companion = TypeVar("Companion", bound=_SharesMemory)

_MAX_BUSY_DATABASES = 2  # one that is read, and one that is written


class Database(ReadableDatabase):
    home_class: ClassVar[type[Home]]
    max_columns: ClassVar[float]  # of a table

    def __init__(self) -> None:
        super().__init__()
        self.source_dsn: str | None = None  # may hold a password, so it is never stored
        self._companions: dict[str, _SharesMemory] = {}
        self._memory = Options().budget.database

    @contextmanager
    def transaction(self, schema: str | None = None, name: str = "") -> Iterator[Home]:
        """Commit on leaving, unless there was an error. `schema` holds streamclust's tables.

        A transaction that changes a job has a `name`, for the log and for the crash tests.
        """
        with self.translated(), self.pool.connection(commit=True) as connection:
            home = self.home_class(connection)
            if schema is not None:
                home.use(schema)
            yield home
        if name:
            logging.getLogger("streamclust").debug("Committed: %s", name)

    def companion(
        self, name: str, opening: Callable[[], AbstractContextManager[Companion]]
    ) -> Companion:
        """Another database, opened on first use and closed with this one."""
        if name not in self._companions:
            self._companions[name] = self.resources.enter_context(opening())
            self.limit_memory(self._memory)
        return cast(Companion, self._companions[name])

    def keep_to(self, options: FrameOptions) -> None:
        """Apply --threads and --memory to this command, until the database is closed."""
        self.resources.enter_context(limited(options.threads))
        self.resources.enter_context(watched(options.budget.tight, release_unused))
        self.limit_memory(options.budget.database)

    def limit_memory(self, size: int) -> None:
        """Divide so many bytes among the embedded databases: this one and its companions."""
        self._memory = size
        embedded = [each for each in (self, *self._companions.values()) if not each.shared]
        for database in embedded:
            database.set_memory(size // min(len(embedded), _MAX_BUSY_DATABASES))

    def type_for(self, column: Column) -> str:
        """The type that holds the values of a column of another database."""
        if column.array:
            return "text[]"
        if column.kind is Kind.INTEGER:
            return "bigint"
        if column.common_type == "real":
            return "double precision"
        return column.common_type

    def show(self, name: str, rows: pa.Table) -> None:
        """Let SQL read rows that are in memory, under this name."""
        raise NotImplementedError

    @abstractmethod
    def alembic_dialect(self) -> str:
        """Alembic's name for this database, which is taught to it if need be."""
