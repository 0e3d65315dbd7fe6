"""DuckDB: embedded, columnar, one process to a file."""

import math
import os
import re
import tempfile
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb
import pyarrow as pa

from streamclust.databases.base import Database
from streamclust.databases.catalog import Column, Scan, literal, numbers_among, quote
from streamclust.databases.duckdb.dialect import DIALECT
from streamclust.databases.duckdb.home import DuckDBHome
from streamclust.databases.duckdb.reader import IN_THIS_DATABASE, DuckDBReader
from streamclust.databases.duckdb.settings import (
    fix_settings,
    memory_for,
    memory_limiter,
    most_numbers,
    threads_for,
)
from streamclust.databases.duckdb.streaming import read_in_groups
from streamclust.databases.pool import Pool
from streamclust.databases.readable import Address
from streamclust.util.errors import (
    BusyError,
    DatabaseError,
    LimitError,
    NoDatabaseError,
    RejectedError,
    StreamclustError,
    UsageError,
    redacted,
)

LOCK_WAIT_SECONDS = 10.0
_LOCK_POLL_SECONDS = 0.2
_MAX_DECIMAL_DIGITS = 38
# The first is from Unix, and the others from Windows, which translates the last.
_HELD_FILE_PHRASES = ("Could not set lock", "File is already open in", "used by another process")


class DuckDB(Database):
    shared = False
    max_columns = math.inf
    reader_class = DuckDBReader
    home_class = DuckDBHome
    dialect = DIALECT
    driver_error = duckdb.Error

    def __init__(self, dsn: str, read_only: bool, create: bool) -> None:
        super().__init__()
        path = _path_of(dsn)
        if not path.is_file() and not (create and path.parent.is_dir()):
            raise NoDatabaseError(
                f"There is no DuckDB file {redacted(str(path))!r}. "
                "Give --dsn an existing file, or a URL like postgresql://host/database."
            )
        self.location = str(path)
        self._shown: dict[str, pa.Table] = {}
        self._memory_limit = 0
        self._widest_scan = 0  # in columns
        self._open_scans: list[int] = []  # how many columns of numbers each has
        with self.translated(), ExitStack() as stack:
            self._root = stack.enter_context(_open(path.absolute(), read_only))
            self._prologue = fix_settings(self._root)
            [(catalog, file)] = self._root.execute(
                f"SELECT database_name, path FROM duckdb_databases() WHERE {IN_THIS_DATABASE}"
            ).fetchall()
            if file is None:  # DuckDB opens a CSV or Parquet file as a database in memory
                raise UsageError(
                    f"{path} is a data file, not a DuckDB database. Give it as --file."
                )
            self._set_limits = stack.enter_context(memory_limiter(self._root, file))
            if not read_only:
                stack.callback(_checkpoint, self._root)
            if read_only and not os.access(path.parent, os.W_OK):  # it would spill beside the file
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamclust-"))
                self._root.execute(f"SET temp_directory = {literal(folder)}")
            self.resources.push(stack.pop_all())
        self.pool = Pool(self._cursor, self.driver_error, catalog=catalog)

    @staticmethod
    def address(dsn: str) -> Address:
        path = _path_of(dsn)
        return Address(str(path.absolute()), str(path.resolve()))

    def type_for(self, column: Column) -> str:
        common = super().type_for(column)
        if common == "numeric":
            return _decimal_type(column)
        if common.startswith("text"):
            return common.replace("text", "varchar").upper()
        return re.sub(r" precision| without time zone", "", common).upper()

    def set_memory(self, size: int) -> None:
        with self.translated():
            self._memory_limit = size
            memory = memory_for(size, sum(self._open_scans))
            self._set_limits(memory, threads_for(size, self._widest_scan))

    def translate(self, error: BaseException) -> StreamclustError:
        if "transaction is aborted" in str(error) and isinstance(error.__context__, duckdb.Error):
            error = error.__context__  # the statement that failed, not the clean-up after it
        cause = str(error).strip().partition("\n")[0]
        if "No space left" in cause:
            cause += ". Free some space and run again: the run resumes from its checkpoint."
        if cause.startswith("Out of Memory"):  # in mid-stream, only the text says so
            return LimitError(f"DuckDB ran out of its share of the memory. Raise --memory. {cause}")
        if isinstance(error, duckdb.TransactionException) and "conflict" in cause.lower():
            return BusyError(f"Another connection is writing the same rows. Run again. {cause}")
        rejected = isinstance(error, duckdb.DataError | duckdb.IntegrityError)
        kind = RejectedError if rejected else DatabaseError
        return kind(f"DuckDB failed on {self.location}: {cause}")

    def stream(self, scan: Scan) -> Generator[pa.Table, None, None]:
        with self._room_for(scan), self.reading() as reader:
            try:
                yield from read_in_groups(reader.driver, scan, self.most_scanned_numbers)
            except OSError as error:  # how Arrow passes on an error in mid-stream
                raise self.translate(error) from None

    @property
    def most_scanned_numbers(self) -> float:
        return most_numbers(self._memory_limit) if self._memory_limit else math.inf

    def show(self, name: str, rows: pa.Table) -> None:
        """As a view, which takes no copy and works only while this object is open."""
        registered = f"streamclust_{name}"
        self._shown[registered] = rows
        self.pool.clear()  # only new connections register the rows
        with self.transaction() as home:
            home.run(f"CREATE VIEW {quote(name)} AS FROM {quote(registered)}")

    def alembic_dialect(self) -> str:
        import duckdb_sqlalchemy.alembic_impl  # noqa: F401

        return "duckdb"

    @contextmanager
    def _room_for(self, scan: Scan) -> Iterator[None]:
        """A wider scan needs more memory for each thread, and so may allow fewer threads."""
        share = self._memory_limit
        numbers = max(numbers_among(read.column for read in scan.reads), scan.hashed_numbers)
        columns = max(len(scan.reads), numbers)
        has_too_many = threads_for(share, columns) < threads_for(share, self._widest_scan)
        borrows = memory_for(share, numbers) > share
        self._widest_scan = max(self._widest_scan, columns)
        self._open_scans.append(numbers)
        try:
            if has_too_many or borrows:
                self.set_memory(share)
            yield
        finally:
            self._open_scans.remove(numbers)
            if borrows:
                with suppress(LimitError):  # a transaction may still hold more than the share
                    self.set_memory(self._memory_limit)

    def _cursor(self) -> duckdb.DuckDBPyConnection:
        cursor = self._root.cursor()
        cursor.execute(self._prologue)
        for name, rows in self._shown.items():
            cursor.register(name, rows)
        return cursor


@contextmanager
def scratch(memory: int) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private DuckDB that spills to a temporary folder, for sorts larger than memory."""
    with tempfile.TemporaryDirectory(prefix="streamclust-") as folder:
        settings = {
            "memory_limit": f"{memory}B",
            "temp_directory": folder,
            "threads": str(threads_for(memory)),
        }
        try:
            with duckdb.connect(config={**settings}) as connection:
                connection.execute("SET enable_progress_bar = false")
                yield connection
        except (duckdb.Error, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise LimitError(
                f"Sorting the rows failed: {cause}. Raise --memory, or free some space in "
                f"{tempfile.gettempdir()}."
            ) from None


def as_text(values: pa.Array) -> pa.Array:
    """Arrow values as DuckDB spells them, in UTC."""
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        rows = connection.from_arrow(pa.table({"v": values}).__arrow_c_stream__())
        return rows.select("v::VARCHAR").to_arrow_table()[0].combine_chunks().cast(pa.string())


def _decimal_type(column: Column) -> str:
    """DuckDB has no decimals of unlimited length, so those are kept as text."""
    if size := re.search(r"\((\d+), ?(\d+)\)", column.element_type):
        digits, decimals = map(int, size.groups())
        if decimals <= digits <= _MAX_DECIMAL_DIGITS:
            return f"DECIMAL({digits},{decimals})"
    return "VARCHAR"


def _checkpoint(connection: duckdb.DuckDBPyConnection) -> None:
    """Closing checkpoints too, but by then our memory limit has been lifted."""
    with suppress(duckdb.Error):  # the calling program may be writing
        connection.execute("CHECKPOINT")


def _path_of(dsn: str) -> Path:
    return Path(re.sub(r"^duckdb:///?", "", dsn, flags=re.IGNORECASE)).expanduser()


def means_held_file(message: str, path: Path) -> bool:
    """Whether an error from opening a file says that another process has it open."""
    cause = message.replace(str(path), "")
    return any(phrase in cause for phrase in _HELD_FILE_PHRASES)


def _open(path: Path, read_only: bool) -> duckdb.DuckDBPyConnection:
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            return duckdb.connect(path, read_only=read_only)
        except duckdb.ConnectionException:
            if not read_only:
                raise BusyError(
                    f"This program has {path} open read-only or with a config, and DuckDB allows "
                    "no other connection beside that. Close it, or open it plainly and use SET."
                ) from None
            read_only = False  # the calling program has it open for writing already
        except duckdb.IOException as error:
            if not means_held_file(str(error), path):
                raise
            if time.monotonic() > deadline:
                raise BusyError(
                    f"Another process holds {path}, and DuckDB allows only one. "
                    "Close it or wait for it, then run again."
                ) from None
            time.sleep(_LOCK_POLL_SECONDS)
