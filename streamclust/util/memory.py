"""Keeping the process within its budget, by doing without what only saves time."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import psutil

_CHECK_EVERY_SECONDS = 0.02
_RELEASE_EVERY_SECONDS = 0.2
_OWN_BYTES_AT_START = 350 * 10**6


@dataclass
class _Watch:
    limit: int
    release: Callable[[], None]
    is_tight: bool = False
    checked_at: float = 0
    released_at: float = 0


_watch = ContextVar[_Watch | None]("memory", default=None)


@contextmanager
def watched(limit: int, release: Callable[[], None]) -> Iterator[None]:
    """Memory that the calling program already holds does not count towards the limit."""
    callers_bytes = max(_resident() - _OWN_BYTES_AT_START, 0)
    token = _watch.set(_Watch(limit + callers_bytes, release))
    try:
        yield
    finally:
        _watch.reset(token)


def is_tight() -> bool:
    """Whether the process is above the limit, even after it has released unused memory."""
    if (watch := _watch.get()) is None:
        return False
    if (now := time.monotonic()) > watch.checked_at + _CHECK_EVERY_SECONDS:
        watch.checked_at = now
        if _resident() > watch.limit and now > watch.released_at + _RELEASE_EVERY_SECONDS:
            watch.released_at = now
            watch.release()
        watch.is_tight = _resident() > watch.limit
    return watch.is_tight


def make_room() -> None:
    """Before a step that needs much at once: release unused memory, if the process is large."""
    if (watch := _watch.get()) and _resident() > watch.limit:
        watch.release()


def _resident() -> int:
    return int(psutil.Process().memory_info().rss)
