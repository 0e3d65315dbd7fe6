"""Files as a source, with their rows numbered."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from streamclust.databases.base import Database
from streamclust.options import Options
from streamclust.source.plan import ROW_NUMBER, unclashed
from streamclust.util.errors import UsageError


def temporary_folder(database: Database) -> Path:
    """A folder that lasts while the database is open."""
    folder = tempfile.TemporaryDirectory(prefix="streamclust-")
    return Path(database.resources.enter_context(folder))


def numbered_names(own: Sequence[str], options: Options) -> list[str]:
    """Our `row_number`, and then the file's columns.

    A file's own `row_number` is renamed. An option that names it is refused, since it would get
    our column instead.
    """
    names = unclashed(own, [ROW_NUMBER.name])
    named = [*options.key, *options.columns, *options.exclude, *options.categorical, *options.edges]
    for written, renamed in zip(own, names, strict=True):
        if written != renamed and written.casefold() in (n.strip().casefold() for n in named):
            raise UsageError(
                f"The file's column {written!r} is called {renamed!r} here, since streamclust "
                "numbers the rows itself. Use that name."
            )
    return [ROW_NUMBER.name, *names]
