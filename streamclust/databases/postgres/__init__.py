"""Postgres, as a good neighbour: short transactions, bounded lock waits, no session state.

Everything is set with SET LOCAL and nothing is prepared, so PgBouncer's transaction mode works.
"""

import logging
from collections.abc import Generator, Sequence
from dataclasses import replace

import psycopg
import pyarrow as pa
from psycopg import errors

from streamclust.databases.base import Database
from streamclust.databases.catalog import Column, Read, Scan
from streamclust.databases.pool import Pool
from streamclust.databases.postgres.copy import copy_out, is_packable, packed_out
from streamclust.databases.postgres.dialect import DIALECT
from streamclust.databases.postgres.dsn import parse_dsn, without_secrets
from streamclust.databases.postgres.home import PostgresHome
from streamclust.databases.postgres.reader import PostgresReader
from streamclust.databases.readable import Address
from streamclust.databases.reader import Reader
from streamclust.util.errors import (
    BusyError,
    CancelledError,
    ConnectionLostError,
    DatabaseError,
    LimitError,
    LockWaitError,
    RejectedError,
    StreamclustError,
)

PAGE_ROWS = 262_144

_CONNECTION_DEFAULTS = {
    "application_name": "streamclust",
    "connect_timeout": "10",
    # A connection that is cut without a reset is noticed in a minute, not in two hours.
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
# Connection errors, a shutdown or termination, and the idle timeout.
_LOST_CONNECTION_STATES = ("08", "57P", "25P03")

# Without a handler, what the driver logs of a broken connection would be printed.
logging.getLogger("psycopg").addHandler(logging.NullHandler())


class Postgres(Database):
    shared = True
    max_columns = 1600
    reader_class = PostgresReader
    home_class = PostgresHome
    dialect = DIALECT
    driver_error = psycopg.Error

    def __init__(self, dsn: str, read_only: bool, create: bool) -> None:
        super().__init__()
        settings = _CONNECTION_DEFAULTS | parse_dsn(dsn) | {"client_encoding": "UTF8"}
        self._settings = settings
        conninfo = psycopg.conninfo.make_conninfo(**settings)
        self.location = "/".join(settings.get(part, "") for part in ("host", "dbname"))
        self.pool = Pool(lambda: _connect(conninfo), self.driver_error)
        try:
            with self.transaction():
                pass
        except (ConnectionLostError, BusyError) as error:
            _, _, cause = str(error).partition(": ")
            raise DatabaseError(
                f"Cannot connect to Postgres: {cause} "
                "Check the host, port, database, user and password in --dsn."
            ) from None

    @staticmethod
    def address(dsn: str) -> Address:
        settings = parse_dsn(dsn)
        server = settings.get("host") or settings.get("hostaddr") or settings.get("service", "")
        place = f"{server}:{settings.get('port', 5432)}/{settings.get('dbname', '')}"
        return Address(without_secrets(settings) or "postgresql://", place)

    def portable_dsn(self) -> str:
        """It includes what the PG* variables supplied, except for a password."""
        with self.reading() as reader:
            info = reader.driver.info
            found = {"host": info.host, "port": info.port, "dbname": info.dbname, "user": info.user}
        return psycopg.conninfo.make_conninfo(**found | self._settings)

    def alembic_dialect(self) -> str:
        return "postgresql"

    def translate(self, error: BaseException) -> StreamclustError:
        cause = _cause_of(error)
        if isinstance(error, errors.SerializationFailure):  # only a standby raises it for us
            self.pool.clear()  # it may have ended the connection too
            return CancelledError(f"The standby cancelled a query: {cause} Run again.")
        if isinstance(error, errors.LockNotAvailable | errors.DeadlockDetected):
            return LockWaitError(f"Another session holds a lock that is needed: {cause} Run again.")
        if _is_lost_connection(error):
            self.pool.clear()  # the idle connections have most likely gone too
            return ConnectionLostError(f"The connection to Postgres was lost: {cause}")
        if isinstance(error, psycopg.DataError | psycopg.IntegrityError):
            return RejectedError(f"Postgres refused: {cause}")
        if isinstance(error, errors.ProgramLimitExceeded | errors.TooManyColumns):
            return LimitError(
                f"Past a limit of Postgres: {cause} Use fewer columns, or give a --key."
            )
        if isinstance(error, errors.DiskFull):
            cause += " Free some space and run again: the run resumes from its checkpoint."
        return DatabaseError(f"Postgres refused: {cause}")

    def stream(self, scan: Scan) -> Generator[pa.Table, None, None]:
        """In pages where an index makes them cheap, since a long snapshot holds up vacuum."""
        with self.reading() as reader:
            # A view or a policy may depend on the time zone, so it keeps the user's.
            keeps_zone = scan.table.is_view or reader.hides_rows(scan.table)
            settings = "" if keeps_zone else "SET LOCAL TimeZone = 'UTC';"
            page_key = _page_key(reader, scan)
            if not page_key:
                if scan.among is None:  # with its usual costs, a view keeps its usual plan
                    settings += "SET LOCAL random_page_cost TO DEFAULT"
                reader.run(settings)
                yield from copy_out(reader.driver, scan)
                return
        yield from self._pages(replace(scan, order=page_key), settings)

    def _pages(self, scan: Scan, settings: str) -> Generator[pa.Table, None, None]:
        """Each page is one transaction, and begins after the last key of the one before."""
        key = list(map(Read.exact, scan.order))
        reads = [*scan.reads, *(read for read in key if read not in scan.reads)]
        wanted = range(len(scan.reads))
        page = replace(scan, reads=reads, limit=PAGE_ROWS)
        rows_of = packed_out if all(map(is_packable, reads)) else copy_out
        while True:
            rows = 0
            with self.reading() as reader:
                reader.run(settings)
                for batch in rows_of(reader.driver, page):
                    rows += len(batch)
                    yield batch.select(wanted)
            if rows < PAGE_ROWS:
                return
            last_key = [batch[reads.index(read)][-1].as_py() for read in key]
            page = replace(page, after=last_key)


def _connect(conninfo: str) -> psycopg.Connection:
    connection = psycopg.connect(conninfo, prepare_threshold=None)
    connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
    return connection


def _page_key(reader: Reader, scan: Scan) -> Sequence[Column]:
    """The columns to page by, or none if the scan should be one query."""
    if not scan.paged or scan.limit is not None or scan.among is not None:
        return ()
    key = scan.order
    # A standby cancels long queries, so there even an unordered scan is paged.
    if not key and reader.value("SELECT pg_is_in_recovery()"):
        key = list(filter(None, map(scan.table.find, scan.table.primary_key)))
    return key if reader.can_page(scan.table, key) else ()


def _cause_of(error: BaseException) -> str:
    """The error as a sentence on one line, without the SQL that it quotes."""
    message = str(error).partition("\nLINE ")[0].partition("\nCONTEXT")[0]
    sentence = " ".join(message.split())
    return sentence if sentence.endswith("?") else sentence.rstrip(".") + "."


def _is_lost_connection(error: BaseException) -> bool:
    state: str | None = getattr(error, "sqlstate", None)
    if state is None:
        return isinstance(error, psycopg.OperationalError)
    return state.startswith(_LOST_CONNECTION_STATES)
