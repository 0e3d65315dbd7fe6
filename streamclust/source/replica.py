"""The database that `--source-dsn` names. A job stores its address, and never its password."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from streamclust.databases import Dsn, address_of, connect
from streamclust.databases.base import Database
from streamclust.databases.foreign.urls import is_foreign
from streamclust.databases.readable import Address, ReadableDatabase
from streamclust.util.errors import DatabaseError, UsageError

if TYPE_CHECKING:
    from streamclust.databases.foreign.database import ForeignDatabase

VARIABLE = "STREAMCLUST_SOURCE_DSN"
_OPTION = "--source-dsn"


def given_address(home: Database) -> Address | None:
    """The source's address, if this command was given one by its option or by the variable."""
    dsn = _given_dsn(home)
    with reworded(_OPTION):
        return address_of(dsn) if dsn else None


def source_database(home: Database, stored: Dsn) -> ReadableDatabase:
    """The database at a stored address, with the password that this command was given, if any."""
    if not stored:
        return home
    if is_foreign(stored):
        raise UsageError(
            "The rows are in neither Postgres nor DuckDB, and SQL is written only for those. "
            "Give --dialect, or score the rows with predict."
        )
    place, dsn = _login(home, stored)
    with reworded(_OPTION), _asking_for_password(home):
        return home.companion(place, lambda: connect(dsn, read_only=True))


def foreign_database(home: Database, stored: Dsn) -> "ForeignDatabase":
    """As `source_database`, for one that is neither Postgres nor DuckDB."""
    from streamclust.databases.foreign.database import ForeignDatabase  # it loads SQLAlchemy

    assert stored
    place, dsn = _login(home, stored)
    with _asking_for_password(home):
        return home.companion(place, lambda: ForeignDatabase(dsn, _OPTION))


def _login(home: Database, stored: str | os.PathLike[str]) -> tuple[str, str]:
    """The place, and the DSN that opens it."""
    address = address_of(os.fspath(stored))
    given = given_address(home)
    if given and given.place != address.place:
        raise UsageError(
            f"The job reads from {address.place}, not from {given.place}. "
            f"Correct --source-dsn or {VARIABLE}."
        )
    return address.place, _given_dsn(home) or address.dsn


def _given_dsn(home: Database) -> str | None:
    return home.source_dsn or os.environ.get(VARIABLE)


@contextmanager
def reworded(option: str) -> Iterator[None]:
    """Errors speak of --dsn, but this option has named the database."""
    try:
        yield
    except (DatabaseError, UsageError) as error:
        raise type(error)(str(error).replace("--dsn", option)) from None


@contextmanager
def _asking_for_password(home: Database) -> Iterator[None]:
    try:
        yield
    except (DatabaseError, UsageError) as error:
        if _given_dsn(home) or "password" not in str(error):
            raise
        message = f"{error} No password is stored: give it there, or in {VARIABLE}."
        raise type(error)(message) from None
