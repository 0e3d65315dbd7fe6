"""The driver's connections, kept open between transactions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any


@dataclass
class Connection:
    driver: Any
    info: dict[str, Any]  # notes that last as long as it does


class Pool:
    """Each transaction has a connection to itself, so threads need no lock."""

    def __init__(
        self, connect: Callable[[], Any], driver_error: type[Exception], **info: Any
    ) -> None:
        """`info` is what each new connection begins with."""
        self._connect = connect
        self._driver_error = driver_error
        self._info = info
        self._idle: list[Connection] = []

    @contextmanager
    def connection(self, commit: bool) -> Iterator[Connection]:
        """For one transaction. It is rolled back after an error, or unless it is to `commit`."""
        idle = self._idle
        connection = _taken_from(idle) or Connection(self._connect(), dict(self._info))
        is_clean = False
        try:
            yield connection
            if commit:
                connection.driver.commit()
            else:
                connection.driver.rollback()
            is_clean = True
        except (Exception, GeneratorExit):
            with suppress(self._driver_error):  # the first error says what went wrong
                connection.driver.rollback()
                is_clean = True
            raise
        finally:
            if is_clean and idle is self._idle:
                idle.append(connection)
            else:
                connection.driver.close()

    def clear(self) -> None:
        """Close the idle connections now, and the others when their transactions end."""
        idle = self._idle
        self._idle = []
        while connection := _taken_from(idle):
            connection.driver.close()


def _taken_from(idle: list[Connection]) -> Connection | None:
    try:
        return idle.pop()
    except IndexError:
        return None
