"""Reading a run's blobs."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.databases.base import Home
from streamclust.store.blobs import Part, address, unpack
from streamclust.util.arrays import read_only

_READ_BYTES = 2**22
_READ_BLOCKS = 16
_NOTHING = pa.py_buffer(b"")
_READ_OFTEN = {Part.ITEMS, Part.ROW_WEIGHTS, Part.LABELS, Part.MATCH, Part.LAYOUT, Part.IDS}


class Cache:
    """The first blobs that fit. Each pass reads all in turn, so no later one is worth more."""

    def __init__(self, room: int = 0) -> None:
        self._room = room
        self.contents: dict[int, dict[str, Any]] = {}  # by address

    def clear(self, room: int = 0) -> None:
        self._room = room
        self.contents = {}

    def offer(self, at: int, part: Part, content: dict[str, Any]) -> None:
        """It takes the place of any earlier content."""
        self._room += _size(self.contents.pop(at, {}))
        if part in _READ_OFTEN and (size := _size(content)) < self._room:
            self.contents[at] = {name: _kept(value) for name, value in content.items()}
            self._room -= size


@dataclass(frozen=True)
class BlobReader:
    fetch: Callable[[Iterable[int]], Mapping[int, pa.Buffer]]
    run: int
    cache: Cache = field(default_factory=Cache, kw_only=True)

    def __call__(self, *parts: Part, block: int = 0) -> dict[str, Any]:
        """The content of these parts together."""
        return next(self.each([block], *parts))

    def each(self, blocks: Sequence[int], *parts: Part) -> Generator[dict[str, Any], None, None]:
        """The same for many blocks. Small ones share a query, which costs as much as megabytes."""
        done = 0
        count = 1
        while group := blocks[done : done + count]:
            addresses = [{address(self.run, part, n): part for part in parts} for n in group]
            known = {at: self.cache.contents.get(at) for own in addresses for at in own}
            missing = [at for at, content in known.items() if content is None]
            stored = self.fetch(missing) if missing else {}
            for own in addresses:
                contents = (known[at] or self._unpack(at, own[at], stored) for at in own)
                yield {name: value for content in contents for name, value in content.items()}
            # It grows slowly, since one small block says little about the next.
            fitting = _READ_BYTES * count // (1 + sum(blob.size for blob in stored.values()))
            done += count
            count = max(1, min(fitting, 2 * count, _READ_BLOCKS)) if missing else 1

    def _unpack(self, at: int, part: Part, stored: Mapping[int, pa.Buffer]) -> dict[str, Any]:
        self.cache.offer(at, part, content := unpack(at, stored.get(at, _NOTHING)))
        return content


def reader(
    transaction: Callable[[], AbstractContextManager[Home]], run: int, cached_bytes: int = 0
) -> BlobReader:
    """It reads from the database, each time in a short transaction."""

    def fetch(addresses: Iterable[int]) -> dict[int, pa.Buffer]:
        with transaction() as session:
            return session.get_blobs(addresses)

    return BlobReader(fetch, run, cache=Cache(cached_bytes))


def spooled(read: BlobReader, part: Part, count: int) -> Iterator[pa.Table]:
    """The rows that `Checkpoints.spool` wrote."""
    return (blob["rows"] for blob in read.each(range(count), part))


def _size(content: dict[str, Any]) -> int:
    return sum(getattr(value, "nbytes", 0) + 200 for value in content.values())


def _kept(value: Any) -> Any:
    """As `unpack` gives it. A small view would hold on to all that was fetched with it."""
    if isinstance(value, np.ndarray):
        return read_only(value if value.nbytes > _READ_BYTES // 8 else value.copy())
    return value
