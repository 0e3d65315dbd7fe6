"""DuckDB's settings. The calling program may have the same file open, and then shares them.

Those that could change a result are fixed for our own connections alone. Memory and threads can
only be set for the whole database, so they are put back when the last command on it ends.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import duckdb

from streamclust.databases.catalog import literal
from streamclust.util.threads import thread_count

_FIXED = {
    "arrow_large_buffer_size": "false",
    "arrow_lossless_conversion": "false",
    "arrow_output_list_view": "false",
    "arrow_output_version": "1.0",
    "Calendar": "gregorian",
    "default_collation": "",
    "default_null_order": "NULLS_LAST",
    "default_order": "ASCENDING",
    "disable_timestamptz_casts": "false",
    "enable_optimizer": "true",
    "enable_progress_bar": "false",
    "enable_view_dependencies": "false",
    "errors_as_json": "false",
    "ieee_floating_point_ops": "true",
    "immediate_transaction_mode": "false",
    "integer_division": "false",
    "max_execution_time": "0",
    "max_expression_depth": "1000",
    "preserve_identifier_case": "preserve_case",
    "preserve_insertion_order": "true",
}
_MIN_BYTES_PER_THREAD = 60 * 10**6
_SCAN_BYTES_PER_COLUMN = 2**19  # each thread holds two of DuckDB's blocks
_BYTES_BESIDE_SCAN = 20 * 10**6
_BORROWS_FROM_BYTES = 150 * 10**6

_lock = threading.Lock()
_commands = Counter[str]()  # how many are using each file
_originals: dict[str, tuple[str, int]] = {}  # each file's memory limit and threads


def fix_settings(connection: duckdb.DuckDBPyConnection) -> str:
    """Apply the fixed settings. Return the SQL that does the same for another connection."""
    try:
        connection.execute(_statements(_FIXED))
    except duckdb.InvalidInputException:
        # The configuration is locked. Keep only the settings that differ and matter, so that
        # opening a connection fails if there are any.
        differing = {
            name: value for name, value in _FIXED.items() if _current(connection, name) != value
        }
        differing.pop("enable_progress_bar", None)
        return _statements(differing)
    return _statements(_FIXED)


@contextmanager
def memory_limiter(
    connection: duckdb.DuckDBPyConnection, file: str
) -> Iterator[Callable[[int, int], None]]:
    """A function that holds the database to so many bytes and threads, until the context ends."""

    def apply(memory: str, threads: int) -> None:
        with suppress(duckdb.InvalidInputException):  # the configuration is locked
            connection.execute(f"SET memory_limit = '{memory}'; SET threads = {threads}")

    def limit(size: int, threads: int) -> None:
        _, original_threads = _originals[file]
        apply(f"{size}B", min(threads, original_threads))

    with _lock:
        if not _commands[file]:
            _originals[file] = _limits(connection)
        _commands[file] += 1
    try:
        yield limit
    finally:
        with _lock:
            _commands[file] -= 1
            if not _commands[file]:
                del _commands[file]
                with suppress(duckdb.FatalException):  # DuckDB has shut the database down
                    apply(*_originals.pop(file))


def _statements(settings: dict[str, str]) -> str:
    return "".join(f"SET SESSION {name} = {literal(value)};" for name, value in settings.items())


def _limits(connection: duckdb.DuckDBPyConnection) -> tuple[str, int]:
    """DuckDB shows the memory limit rounded down, so restoring what it shows would lower it."""
    number, _, unit = _current(connection, "memory_limit").partition(" ")
    return f"{float(number) + 0.05} {unit}", int(_current(connection, "threads"))


def _current(connection: duckdb.DuckDBPyConnection, name: str) -> str:
    return str(connection.execute(f"SELECT current_setting('{name}')::text").fetchall()[0][0])


def memory_for(share: int, numbers: int) -> int:
    """For scans of so many columns of numbers. Other columns are packed far more tightly."""
    needed = _BYTES_BESIDE_SCAN + numbers * _SCAN_BYTES_PER_COLUMN
    return max(share, min(needed, _most_memory(share)))


def most_numbers(share: int) -> int:
    """How many columns of numbers one scan may have."""
    return max((_most_memory(share) - _BYTES_BESIDE_SCAN) // _SCAN_BYTES_PER_COLUMN, 1)


def _most_memory(share: int) -> int:
    """Where the budget is not small, a wide scan can borrow from the later steps."""
    return 2 * share if share >= _BORROWS_FROM_BYTES else share


def threads_for(memory: int, columns: int = 0) -> int:
    """Each thread has buffers that cannot spill, so too many threads run out of memory."""
    bytes_per_thread = max(_MIN_BYTES_PER_THREAD, columns * _SCAN_BYTES_PER_COLUMN)
    return max(1, min(memory // bytes_per_thread, thread_count()))
