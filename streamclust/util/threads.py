"""How many threads a command may keep busy. No result depends on it."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, Generic, TypeVar

from streamclust.util.memory import is_tight

Item = TypeVar("Item")
Made = TypeVar("Made")

_THREAD_ADDITIONS = 5 * 10**6  # the least work that repays starting a thread

# The limit, and a permit for each thread beside the caller's.
_limit = ContextVar[tuple[int, threading.Semaphore] | None]("threads", default=None)


def cores() -> int:
    """How many cores the process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    return limit[0] if (limit := _limit.get()) else cores()


@contextmanager
def limited(threads: int | None) -> Iterator[None]:
    """Permits are needed only where fewer threads are allowed than there are cores, or only one."""
    limit = None
    if threads and (threads < cores() or threads == 1):
        limit = threads, threading.Semaphore(threads - 1)
    token = _limit.set(limit)
    try:
        yield
    finally:
        _limit.reset(token)


def ahead(items: Generator[Item, None, None], depth: int = 2) -> Generator[Item, None, None]:
    """The same items, made on another thread, at most `depth` before they are asked for."""
    with _helpers(1) as (count, submit):
        if not count:
            yield from items
            return
        coming = deque([submit(lambda: next(items, None))])
        try:
            while (item := coming.popleft().result()) is not None:
                while len(coming) < (1 if is_tight() else depth):
                    coming.append(submit(lambda: next(items, None)))
                yield item
        finally:
            for future in coming:
                future.cancel()
            submit(items.close)


def in_parallel(
    function: Callable[[Item], Made], items: Iterable[Item], most: int
) -> Generator[Made, None, None]:
    """As `map`, with up to `most` calls running on other threads."""
    with _helpers(min(most, thread_count())) as (count, submit):
        if not count:
            yield from map(function, items)
            return
        coming = deque[Future[Made]]()
        try:
            for item in items:
                coming.append(submit(partial(function, item)))
                while len(coming) > (0 if is_tight() else count):
                    yield coming.popleft().result()
            while coming:
                yield coming.popleft().result()
        finally:
            for future in coming:
                future.cancel()


def all_at_once(tasks: Sequence[Callable[[], Made]]) -> list[Made]:
    """The result of each task. The caller's thread runs its share of them."""
    if len(tasks) == 1:
        return [tasks[0]()]
    with _helpers(min(len(tasks), thread_count()) - 1) as (count, submit):
        others = {at: submit(task) for at, task in enumerate(tasks) if at % (count + 1)}
        own = {at: task() for at, task in enumerate(tasks) if at not in others}
        return [own[at] if at in own else others[at].result() for at in range(len(tasks))]


@contextmanager
def in_background(task: Callable[[], Made]) -> Iterator[Future[Made] | None]:
    """The task on another thread, which the context waits for; None if no thread is spare."""
    with _helpers(min(1, thread_count() - 1)) as (count, submit):
        yield submit(task) if count else None


class Lookahead(Generic[Made]):
    """Numbered tasks, most of which will be asked for in turn. Spare threads do the next ones."""

    def __init__(self, tasks: Sequence[Callable[[], Made]], most: int) -> None:
        self._tasks = tasks
        self._width = min(most, thread_count())
        self._ready: dict[int, Made] = {}

    def take(self, number: int) -> Made:
        if number not in self._ready:
            width = 1 if is_tight() else self._width
            made = all_at_once(self._tasks[number : number + width])
            self._ready = dict(enumerate(made, number))
        return self._ready.pop(number)


def share_out(function: Callable[[slice], None], length: int, additions: int) -> None:
    """Call a function on equal parts of a range, in as many threads as `additions` will repay."""
    count = max(min(additions // _THREAD_ADDITIONS, thread_count()), 1)
    parts = (slice(length * at // count, length * (at + 1) // count) for at in range(count))
    all_at_once([partial(function, part) for part in parts])


@contextmanager
def _helpers(wanted: int) -> Iterator[tuple[int, Callable[[Callable[[], Any]], Future[Any]]]]:
    """As many threads as there are permits for, and a way to give them work under the limit."""
    limit = _limit.get()
    wanted = max(wanted, 0)
    count = sum(limit[1].acquire(blocking=False) for _ in range(wanted)) if limit else wanted
    try:
        with ThreadPoolExecutor(max(count, 1), "streamclust") as pool:
            yield count, lambda work: pool.submit(copy_context().run, work)
    finally:
        if limit and count:
            limit[1].release(count)
